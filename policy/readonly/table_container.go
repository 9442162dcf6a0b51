package readonly

import (
	"slices"
)

func init() { addEffectOnly(moreContainerForms) }

// These are written for Docker 28, Compose 2, Podman 4, nerdctl 1.7 and crictl 1.30.
// No option may stand before the subcommand: those choose another engine or configuration.
// The functions of a --format template only shape text.

const engines = "docker, podman, nerdctl"

// containerForms are the queries of container engines.
var containerForms = []form{
	{
		names:          under(engines, "ps, container ls, container ps, container list"),
		flags:          "-a -l -q -s --all --latest --quiet --size --no-trunc",
		valued:         "-f -n --filter --format --last",
		computedValues: "-f --filter",
	},
	{
		names:    under(engines, "images, image ls, image list"),
		flags:    "-a -q --all --quiet --digests --no-trunc",
		valued:   "-f --filter --format",
		computed: one,
		operands: imageNames,
	},
	{
		names:          under("docker, nerdctl", "logs, container logs") + ", docker service logs",
		flags:          "-f -t --follow --timestamps",
		valued:         "-n --tail --since --until",
		computed:       one,
		computedValues: "-n --tail --since --until",
		operands:       oneIdentifier,
	},
	{
		names:          under("podman", "logs, container logs"),
		flags:          "-f -n -t --follow --names --timestamps", // here -n takes no value
		valued:         "--tail --since --until",
		computed:       one,
		computedValues: "--tail --since --until",
		operands:       oneIdentifier,
	},
	{
		names:    under(engines, "stats, container stats"),
		flags:    "-a --all --no-stream --no-trunc",
		valued:   "--format",
		computed: many,
		operands: identifiers,
	},
	{names: under(engines, "version, info, system info"), valued: "-f --format"},
	{names: under("docker, podman", "system df"), flags: "-v --verbose", valued: "--format"},
	{
		names: under(engines, "volume ls, volume list, network ls, network list") + ", " +
			under("docker", "service ls, node ls, stack ls, context ls, context show, plugin ls, config ls") + ", " +
			under("podman pod", "ps, ls, list"),
		flags:  "-q --quiet --no-trunc",
		valued: "-f --filter --format",
	},
	// What follows the container would be options of ps.
	{names: under(engines, "top, container top"), computed: one, operands: oneIdentifier},
	{names: under(engines, "port, container port"), computed: one, operands: objectNames(`\w[\w./-]*`)},
	{
		names:    under(composers, "ps"),
		globals:  composeGlobals,
		flags:    "-a -q --all --quiet --services --no-trunc",
		valued:   "--filter --format --status",
		computed: many,
		operands: composeQuery,
	},
	{names: "virsh list", globals: virshGlobals, flags: "--all --inactive --name --uuid --title --autostart"},
	{
		names:  "crictl ps, crictl pods, crictl images",
		flags:  "-a -q -v --all --quiet --verbose --no-trunc --latest",
		valued: "-o -p -s --output --id --image --label --name --namespace --pod --state",
	},
}

var moreContainerForms = []form{
	{
		names:    under(engines, "inspect, container inspect, image inspect"),
		flags:    "-s --size",
		valued:   "-f --format --type",
		computed: many,
		operands: inspectedFields,
	},
	{
		names:    under(engines, "network inspect, volume inspect") + ", docker node inspect",
		flags:    "-v --verbose --pretty",
		valued:   "-f --format",
		computed: many,
		operands: identifiers,
	},
	{
		names:    under(engines, "history, image history") + ", " + under("docker, podman", "diff, container diff"),
		flags:    "-q --quiet --no-trunc",
		valued:   "--format",
		computed: one,
		operands: imageNames,
	},
	{
		names:    under("docker", "service ps, node ps, stack ps, stack services"),
		flags:    "-q --quiet --no-trunc",
		valued:   "-f --filter --format",
		computed: many,
		operands: identifiers,
	},
	{
		names:          under("docker, podman", "events, system events"),
		valued:         "-f --filter --format --since --until",
		computedValues: "--since --until",
	},
	{
		names:          under(composers, "logs"),
		globals:        composeGlobals,
		flags:          "-f -t --follow --timestamps --no-color --no-log-prefix",
		valued:         "-n --tail --since --until",
		computed:       many,
		computedValues: "-n --tail --since --until",
		operands:       composeQuery,
	},
	{
		names:    under(composers, "top, images, port, ls, version"),
		globals:  composeGlobals,
		flags:    "-a -q --all --quiet --short",
		valued:   "--format",
		operands: composeQuery,
	},
	{
		names:    under(composers, "config"),
		globals:  composeGlobals,
		flags:    "-q --quiet --services --volumes --profiles --images",
		operands: composeConfig,
	},
	{
		names:    "crictl logs",
		flags:    "-f -p -t --follow --previous --timestamps",
		valued:   "--tail --since",
		computed: one,
		operands: oneIdentifier,
	},
	{names: "crictl stats, crictl statsp, crictl version, crictl imagefsinfo", flags: "-a --all"},
	{
		names:    "crictl inspect, crictl inspectp, crictl info, docker service inspect",
		operands: printsSecret("it prints environments or credentials", identifiers),
	},
	{
		names:   under("ctr", "containers ls, containers list, images ls, images list, tasks ls, namespaces ls, version"),
		globals: &form{valued: "-n --namespace"},
		flags:   "-q --quiet",
	},
}

var imageNames = objectNames(`\w[\w./:@*-]*`)

const composers = "docker compose, docker-compose"

var composeGlobals = &form{
	names:     composers,
	valued:    "-p --project-name --profile --ansi",
	readsFile: "-f --file",
	// Compose would fetch a file that is a URL, or a repository such as git@host:path or github.com/a/b.
	operands: valuesMatch("-f --file", `(\.{0,2}/[\w./-]*|[\w-]+/[\w./-]*)?[\w.-]+\.ya?ml`, none),
}

// withoutRemoteIncludes keeps a Compose file from having others fetched.
var withoutRemoteIncludes = []string{
	"env", "COMPOSE_EXPERIMENTAL_GIT_REMOTE=false", "COMPOSE_EXPERIMENTAL_OCI_REMOTE=false",
}

// composeQuery allows the names of services. Only the project in the login directory is trusted.
func composeQuery(a arguments) ([]Use, error) {
	namesFile := a.global.has("-f", "--file")
	if namesFile {
		a.prints(lines) // of that file, at most a line in an error
	}
	if namesFile || !a.inLoginDirectory {
		a.notSafe()
		a.runAs(slices.Concat(withoutRemoteIncludes, a.name, a.words)...)
	}
	return identifiers(a)
}

func composeConfig(a arguments) ([]Use, error) {
	if len(a.options) == 0 {
		a.showsSecret("it prints the services' environments")
	}
	return composeQuery(a)
}

// harmlessTemplate matches templates whose every field holds no environment, command line or
// options of a log driver. A bare . or $, and so the whole object, is not among them.
var harmlessTemplate = func() func(string) bool {
	field := `\.` + anyOf(`Id ID Name Image Created State RestartCount Driver Platform LogPath Mounts NetworkSettings `+
		`Size SizeRw SizeRootFs RepoTags RepoDigests Architecture Os `+
		`Config\.(?:Image|Hostname|User|WorkingDir|ExposedPorts|Volumes|StopSignal) `+
		`HostConfig\.(?:RestartPolicy|Memory\w*|NanoCpus|Cpu\w+|Binds|PortBindings|NetworkMode|Privileged|`+
		`CapAdd|CapDrop|Devices|Dns|Ulimits|ShmSize|Runtime|LogConfig\.Type) `+
		// These are the fields of what the others are ranged over.
		`IPAddress Gateway MacAddress NetworkID Aliases HostIp HostPort Source Destination Type RW Mode `+
		`ExitCode Output Start End`) + `(?:\.\w+)*`
	word := `(?:` + field + `|\$\w+(?:\.\w+)*|"[\w ./:,%\\-]*"|[0-9]+|:=|` +
		anyOf("json range end if else with index len print printf println join upper lower eq ne not and or") + `)`
	action := `\{\{-?[ (]*` + word + `(?:[ (),|]+` + word + `)*[ )]*-?\}\}`
	return compileWhole(`[^{]*(?:` + action + `[^{]*)+`).MatchString
}()

func inspectedFields(a arguments) ([]Use, error) {
	formats := a.valuesOf("-f", "--format")
	if len(formats) == 0 || slices.ContainsFunc(formats, func(format string) bool { return !harmlessTemplate(format) }) {
		a.showsSecret("it may print a container's environment; name fields, as in -f '{{json .State}}'")
	}
	return imageNames(a)
}
