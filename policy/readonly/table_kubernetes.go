package readonly

import (
	"errors"
	"slices"
	"strings"
)

func init() {
	allForms = append(allForms, clusterForms...)
	addEffectOnly(moreClusterForms)
}

// These are written for kubectl 1.32, Helm 3 and etcdctl 3.5. They ask the cluster of the
// account's own configuration: --kubeconfig, --server, --raw, -f and -k are left out.

const (
	kubectls = "kubectl, oc, k3s kubectl, microk8s kubectl"
	// clusterValued may stand before or after the subcommand.
	clusterValued = "-n --namespace --context --request-timeout"
	// clusterComputed can only narrow what is shown.
	clusterComputed = "-c -l -n --container --selector --namespace --field-selector --tail --since"
)

var (
	kubectlGlobals = &form{names: kubectls, valued: clusterValued, computedValues: "-n --namespace"}
	helmGlobals    = &form{valued: "-n --namespace --kube-context"}
)

// clusterForms may be rated safe.
var clusterForms = []form{
	{
		names:   under(kubectls, "get"),
		globals: kubectlGlobals,
		flags: "-A -w --show-labels --show-kind --no-headers --ignore-not-found --watch " +
			"--watch-only",
		valued:         clusterValued + " -l -L -o --selector --label-columns --output --sort-by --field-selector",
		optional:       "--all-namespaces",
		computed:       many,
		computedValues: clusterComputed,
		operands:       kubectlGet,
	},
	{
		names:          under(kubectls, "logs"),
		globals:        kubectlGlobals,
		flags:          "-f -p",
		valued:         clusterValued + " -c -l --container --selector --tail --since --since-time --limit-bytes",
		optional:       "--follow --previous --timestamps --prefix --all-containers --all-pods --ignore-errors",
		computed:       many,
		computedValues: clusterComputed,
		operands:       resourceNames,
	},
	{
		names: under(kubectls, "version, cluster-info, config current-context, config get-contexts, "+
			"config get-clusters, api-versions"),
		globals:  kubectlGlobals,
		flags:    "--client --short",
		valued:   "-o --output",
		operands: plainFormat(none),
	},
	{
		names:          under(kubectls, "top"),
		globals:        kubectlGlobals,
		flags:          "-A --all-namespaces --containers --no-headers --sum",
		valued:         clusterValued + " -l --selector --sort-by",
		computedValues: clusterComputed,
		operands:       identifiers,
	},
	{
		names:   "helm list, helm ls",
		globals: helmGlobals,
		flags: "-a -A -d -q -r --all --all-namespaces --date --short --reverse --deployed --failed --pending " +
			"--superseded --uninstalled --no-headers",
		valued: "-f -l -m -n -o --filter --selector --max --namespace --output --kube-context",
	},
}

var moreClusterForms = []form{
	{
		names:          under(kubectls, "describe"),
		globals:        kubectlGlobals,
		flags:          "-A --all-namespaces",
		valued:         clusterValued + " -l --selector",
		optional:       "--show-events",
		computed:       many,
		computedValues: clusterComputed,
		operands:       kubectlDescribe,
	},
	{
		names:          under(kubectls, "events"),
		globals:        kubectlGlobals,
		flags:          "-A -w --all-namespaces --watch --no-headers",
		valued:         clusterValued + " --for --types",
		computedValues: clusterComputed,
		operands:       resourceNames,
	},
	{
		names:    under(kubectls, "rollout status, rollout history"),
		globals:  kubectlGlobals,
		valued:   clusterValued + " --timeout --revision",
		flags:    "-w", // what follows it in the same word is more options, not a value
		optional: "--watch",
		computed: many,
		operands: resourceNames,
	},
	{
		names:    under(kubectls, "auth can-i, auth whoami, explain, api-resources"),
		globals:  kubectlGlobals,
		flags:    "-A -q --all-namespaces --quiet --list --recursive --no-headers",
		valued:   clusterValued + " -o --output --as --api-group --api-version --verbs --subresource",
		optional: "--namespaced",
		operands: plainFormat(eachMatches(`[\w*][\w./*-]*`)),
	},
	{
		names:    under(kubectls, "config view"),
		flags:    "--minify --raw --flatten",
		operands: printsSecret("it may print credentials", none),
	},
	{names: "oc status, oc whoami, oc projects, oc project, k3s crictl ps, k3s crictl pods, k3s crictl images"},
	{names: "helm history", globals: helmGlobals, valued: "-n -o --namespace --output --max", operands: oneIdentifier},
	// As JSON or YAML, a status holds the release's values.
	{names: "helm status", globals: helmGlobals, valued: "-n --namespace --revision", operands: oneIdentifier},
	{names: "helm repo list, helm repo ls, helm plugin list, helm version", flags: "--short"},
	{names: "helm search repo", flags: "-l --versions --devel", valued: "--version", operands: imageNames},
	{
		names:    under("helm get", "values, manifest, all, hooks, notes"),
		globals:  helmGlobals,
		flags:    "-a --all",
		valued:   "-n -o --namespace --output --revision",
		operands: printsSecret("it prints a release's values", oneIdentifier),
	},
	{names: "etcdctl version"},
	{
		names:    under("etcdctl", "member list, endpoint status, endpoint health, alarm list"),
		valued:   "-w --write-out",
		operands: asksLocalAgent,
	},
}

var (
	resourceNames = objectNames(`\w[\w./:@-]*`)

	// plainKinds hold no environment and no credential.
	plainKinds = anyOf(`nodes? no services? svc namespaces? ns events? ev ingress(?:es)? ing endpoints ep ` +
		`endpointslices? pvc? persistentvolumes? persistentvolumeclaims? storageclass(?:es)? sc hpa ` +
		`horizontalpodautoscalers? pdb poddisruptionbudgets? networkpolic(?:y|ies) netpol resourcequotas? quota ` +
		`limitranges? serviceaccounts? sa (?:cluster)?roles? (?:cluster)?rolebindings? crds? ` +
		`customresourcedefinitions? leases? ingressclass(?:es)? priorityclass(?:es)? volumeattachments? ` +
		`apiservices? componentstatus(?:es)? cs csr certificatesigningrequests? servicemonitors? prometheusrules? ` +
		`certificates? cert gateways? httproutes? volumesnapshots?`)
	// workloadKinds hold environments, though of a Secret only the name.
	workloadKinds = anyOf(`pods? po deployments? deploy daemonsets? ds statefulsets? sts replicasets? rs jobs? `+
		`cronjobs? cj all`) + `(?:\.apps|\.batch)?`

	plainKind    = compileWhole(plainKinds)
	knownKind    = compileWhole(plainKinds + "|" + workloadKinds)
	secretKind   = compileWhole(`secrets?(\..*)?`)
	resourceList = objectNames(`\w[\w.,/:@-]*`)
)

// plainFormat rules out the formats that print a template from a file, such as go-template-file.
func plainFormat(then operandRule) operandRule {
	return valuesMatch("-o --output", `=?(json|yaml|wide|name|plaintext|plaintext-openapiv2)`, then)
}

// kindsOf returns the kinds in KIND[,KIND] NAME... or in KIND/NAME..., and the uses of computed names.
// kubectl refuses a mixture of the two.
func kindsOf(a arguments) ([]string, []Use, error) {
	if len(a.operands) == 0 {
		return nil, nil, errors.New("the kind of resource is missing")
	}
	var kinds []string
	for i, operand := range a.operands {
		kind, _, hasName := strings.Cut(operand, "/")
		if i > 0 && !hasName {
			continue // an Identifier has no slash
		}
		if isComputed(operand) {
			return nil, nil, errors.New("the kind of resource must be written out, as a word of its own")
		}
		kinds = append(kinds, strings.Split(strings.ToLower(kind), ",")...)
	}
	uses, err := resourceList(a)
	return kinds, uses, err
}

func everyMatch(words []string, matches func(string) bool) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !matches(word) })
}

// kubectlGet allows a table of any kind but secrets, and more of the kinds whose content is known.
func kubectlGet(a arguments) ([]Use, error) {
	kinds, uses, err := kindsOf(a)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(kinds, secretKind.MatchString) {
		a.showsSecret("it reads secrets")
	}
	if !everyMatch(kinds, knownKind.MatchString) {
		a.notSafe()
	}
	for _, format := range a.valuesOf("-o", "--output") {
		format = strings.TrimPrefix(format, "=")
		if format == "wide" || format == "name" {
			continue
		}
		a.notSafe()
		if !objectFormat.MatchString(format) {
			return nil, badValue(format)
		}
		onlyHarmlessFields := everyMatch(kinds, knownKind.MatchString) && harmlessFields.MatchString(format)
		if !everyMatch(kinds, plainKind.MatchString) && !onlyHarmlessFields {
			a.showsSecret("it may print environments or credentials; use describe, or a jsonpath below .status")
		}
	}
	return uses, nil
}

// kubectlDescribe allows workloads: each variable is printed beside its name, so masks can find a secret.
func kubectlDescribe(a arguments) ([]Use, error) {
	kinds, uses, err := kindsOf(a)
	if err == nil && !everyMatch(kinds, knownKind.MatchString) {
		a.showsSecret("that kind of resource may hold credentials")
	}
	return uses, err
}

const (
	jsonIndex = `(?:\[(?:\*|-?[0-9:]+|\?\(@\.(?:type|name) ?== ?["'][\w-]+["']\))\])?`
	jsonSteps = `(?:\.\w+` + jsonIndex + `)*`
	// harmlessPath ends in, or leads through, a field below which no environment lies.
	harmlessPath = jsonSteps + `\.(?:status|name|namespace|uid|labels|creationTimestamp|ownerReferences|image|` +
		`replicas|nodeName|nodeSelector|selector|tolerations|resources|ports|schedule|suspend|strategy|` +
		`serviceAccountName|volumeMounts|restartCount|ready|state|lastState|type|reason)` + jsonIndex + jsonSteps
	jsonAction = `\{(?:` + harmlessPath + `|range ` + jsonSteps + `|end|"(?:[\w :,/=-]|\\[nt])*")\}`
	jsonColumn = `[\w -]+:` + harmlessPath
)

var (
	// objectFormat lacks the formats that read a template from a file.
	objectFormat   = compileWhole(`json|yaml|(jsonpath|custom-columns|go-template)=(?s:.*)`)
	harmlessFields = compileWhole(`jsonpath=[^{]*(?:` + jsonAction + `[^{]*)+|` +
		`custom-columns=` + jsonColumn + `(?:,` + jsonColumn + `)*`)
)
