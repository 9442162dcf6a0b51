package readonly

import (
	"errors"
	"regexp"
	"strings"
)

// containerForms are the queries of container engines and clusters.
var containerForms = []form{
	{
		names:    "docker ps, docker container ls, podman ps",
		flags:    "-a -l -q -s --all --quiet --size --no-trunc",
		valued:   "-f -n --filter",
		operands: none,
	},
	{
		names:    "docker images, docker image ls, podman images",
		flags:    "-a -q --all --quiet --digests",
		valued:   "-f --filter",
		operands: oneIdentifier,
	},
	{
		names:    "docker logs, podman logs",
		flags:    "-f -t --follow --timestamps",
		valued:   "-n --tail --since --until",
		operands: oneIdentifier,
	},
	{names: "docker stats, podman stats", flags: "-a --all --no-stream", operands: identifiers},
	{
		names: "docker version, docker info, docker system df, docker volume ls, docker network ls, " +
			"docker service ls, docker node ls, podman version",
		operands: none,
	},
	{names: "docker compose ps", operands: inLoginDirectory(none)},
	{names: "docker port, docker top", operands: oneIdentifier},
	{
		names:    "kubectl get",
		flags:    "-A --all-namespaces --show-labels --no-headers",
		valued:   "-l -n -o --namespace --selector --sort-by --field-selector",
		operands: onlyPlainWords(kubectlGetOperands),
	},
	{
		names:    "kubectl logs",
		flags:    "-f -p --follow --previous --timestamps",
		valued:   "-c -l -n --container --namespace --tail --since",
		operands: allMatch(`\w[\w./-]*( \w[\w-]*)?`),
	},
	{
		names:    "kubectl version, kubectl cluster-info, kubectl config current-context",
		flags:    "--client",
		operands: none,
	},
	{
		names:    "helm list, crictl ps, crictl pods, crictl images, virsh list",
		flags:    "-a -A --all",
		valued:   "-n",
		operands: none,
	},
	{
		names:    "kubectl top",
		flags:    "-A --all-namespaces --containers",
		valued:   "-n --namespace --sort-by",
		operands: identifiers,
	},
}

var (
	// workloads are kinds of resources, then names. Secrets and config maps are not among them.
	workloads = allMatch(`((pods?|po|nodes?|no|services?|svc|deployments?|deploy|namespaces?|ns|events?|` +
		`ingress(es)?|ing|endpoints|jobs?|cronjobs?|daemonsets?|ds|statefulsets?|sts|replicasets?|rs|pvc?|hpa|all),?)+` +
		`( \w[\w.-]*)*`)
	tableOutputs = strings.NewReplacer(" -o wide ", " ", " -owide ", " ", " -o name ", " ")
	outputOption = regexp.MustCompile(` -A*o`)
)

// kubectlGetOperands allows tables of workloads; their full text holds environments.
func kubectlGetOperands(a arguments) ([]Use, error) {
	line := " " + strings.Join(a.words, " ") + " "
	if outputOption.MatchString(tableOutputs.Replace(line)) {
		return nil, errors.New("only -o wide and -o name keep environments out")
	}
	return workloads(a)
}
