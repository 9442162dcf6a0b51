package gate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/internal/base/shellquote"
	"xops/policy"
	"xops/policy/mask"
	"xops/sshx"
)

const (
	envLabel       = "Sets variables"
	envValuesLabel = "Their values"

	maxVariables = 64
	// maxOrigins is how many places a form names for one mask, among the nodes of a fleet.
	maxOrigins = 3
)

var (
	variableName = lazy.Compile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)
	// startsCode matches variables by which a shell or a usual program would run
	// code of the caller's choice. Their values belong in the command, which the
	// log has in full. No such list is complete, so a form shows every value.
	startsCode = lazy.Compile(`^(` + strings.Join([]string{
		`LD_.*|DYLD_.*|GCONV_PATH|OPENSSL_CONF`,
		`BASH_.*|BASHOPTS|SHELLOPTS|ENV|ZDOTDIR|PS4|IFS|PATH|FPATH|SHELL|HOME|XDG_CONFIG_HOME`,
		`(.*_|MAN)?PAGER|(.*_)?EDITOR|VISUAL|.*_ASKPASS|LESSOPEN|LESSCLOSE|TAR_OPTIONS|RSYNC_RSH|RSYNC_CONNECT_PROG`,
		`GIT_(SSH|SSH_COMMAND|PROXY_COMMAND|EXTERNAL_DIFF|EXEC_PATH|CONFIG.*)`,
		`NODE_OPTIONS|PERL5OPT|PERL5LIB|PERL5DB|RUBYOPT|RUBYLIB|PYTHON(PATH|HOME|STARTUP)|_?(JDK_)?JAVA_(TOOL_)?OPTIONS`,
	}, "|") + `)$`)
)

// variables are the env of a Run, with the masks that its values hold.
type variables struct {
	given   map[string]string
	secrets map[*sshx.Node]map[string]shownSecret // by their masks
}

// newVariables looks up each mask on each node, and tells the approver what is
// set. A value can be code, as in `eval "$X"`, so the approver sees it as the
// caller wrote it. What a mask stands for gets into no summary and no error.
func (f *fleet) newVariables(given map[string]string) (variables, error) {
	v := variables{given: maps.Clone(given), secrets: map[*sshx.Node]map[string]shownSecret{}}
	if len(given) == 0 {
		return v, nil
	}
	if _, err := f.look.snapshot.Masks.loadedKey(); err != nil {
		return variables{}, err
	}
	f.look.summary.needsPerson = true
	if err := v.checkNames(); err != nil {
		return variables{}, err
	}
	for _, m := range f.members {
		v.secrets[m.node] = map[string]shownSecret{}
	}
	var lines []string
	for _, name := range v.names() {
		var sources []string
		for _, masked := range masksIn(v.given[name]) {
			origins, err := v.find(f, masked)
			if err != nil {
				return variables{}, err
			}
			sources = append(sources, "the secret "+masked+", from "+origins)
		}
		if own := len(v.given[name]) - len(mask.Masks(v.given[name]))*mask.Len; own > 0 || sources == nil {
			sources = append(sources, fmt.Sprintf("%d bytes of the caller's own", own))
		}
		lines = append(lines, name+": "+strings.Join(sources, "; and "))
	}
	f.look.summary.addFact(envLabel, strings.Join(lines, "\n"))
	f.look.summary.addContent(envValuesLabel, v.assignments())
	return v, nil
}

// loadedKey returns the key of the masks, which outlasts a restart as a request does.
func (m *Masks) loadedKey() ([]byte, error) {
	if _, err := m.with(nil); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.key, nil
}

func (v variables) names() []string { return slices.Sorted(maps.Keys(v.given)) }

// assignments returns the variables as the caller wrote them, in the shell's syntax.
func (v variables) assignments() string {
	var lines strings.Builder
	for _, name := range v.names() {
		lines.WriteString(name + "=" + shellquote.Quote(v.given[name]) + "\n")
	}
	return lines.String()
}

func (v variables) checkNames() error {
	if len(v.given) > maxVariables {
		return fault.New(fault.InvalidArguments,
			"env has %d variables, and %d is the limit", len(v.given), maxVariables)
	}
	for _, name := range v.names() {
		switch {
		case !variableName.MatchString(name):
			return fault.New(fault.InvalidArguments,
				"env has a name that no variable can have; use letters, digits and _")
		case startsCode.MatchString(name):
			return fault.New(fault.InvalidArguments,
				"%s decides what code runs, and the log does not keep the values of env; set it in the command", name)
		}
	}
	return nil
}

// masksIn returns each mask of a text once.
func masksIn(text string) (masks []string) {
	for _, span := range mask.Masks(text) {
		masks = append(masks, text[span.Start:span.End])
	}
	slices.Sort(masks)
	return slices.Compact(masks)
}

// find notes what a mask stands for on every node, and says where the caller saw it.
func (v variables) find(f *fleet, masked string) (string, error) {
	var origins []string
	for _, m := range f.members {
		secret, err := f.look.snapshot.Masks.shown.find(f.look.call.Caller, m.node, masked)
		if err != nil {
			return "", err
		}
		v.secrets[m.node][masked] = secret
		origin := strings.ReplaceAll(secret.origin, "\n", " ")
		if !slices.Contains(origins, origin) {
			origins = append(origins, origin)
		}
	}
	if len(origins) > maxOrigins {
		origins = append(origins[:maxOrigins], "other places")
	}
	return strings.Join(origins, " or "), nil
}

// on returns the variables as n gets them, and the secrets that they then hold.
func (v variables) on(n *sshx.Node) (env map[string]string, secrets []mask.Secret) {
	if len(v.given) == 0 {
		return nil, nil
	}
	var pairs []string
	for masked, secret := range v.secrets[n] {
		pairs = append(pairs, masked, secret.value)
		secrets = append(secrets, mask.Secret{Mask: masked, Value: secret.value})
	}
	unmask := strings.NewReplacer(pairs...)
	env = map[string]string{}
	for name, value := range v.given {
		env[name] = unmask.Replace(value)
	}
	return env, secrets
}

// rate returns the least rating of a command that has these variables. It
// searches for harm with their values filled in, and quotes none of what it finds.
func (v variables) rate(rules *policy.Rules, c policy.Command) policy.Rating {
	if len(v.given) == 0 {
		return policy.Rating{}
	}
	c.Text = v.assignments() + c.Text
	if filled, _ := rules.Block(c); filled.Risk >= policy.Dangerous {
		return policy.Rating{Risk: filled.Risk, Reason: "does harm once the values of env are filled in"}
	}
	return policy.Rating{Risk: policy.Moderate, Reason: "sets variables, which can change what any program does"}
}

// refuseMasks is for a command that could write a mask, or use it, in the place of its secret.
func refuseMasks(c policy.Command) error {
	masks := slices.Concat(masksIn(c.Text), masksIn(c.Stdin))
	if len(masks) == 0 {
		return nil
	}
	return fault.New(fault.InvalidCommand,
		"nothing ran: %s is a mask, and the node would get that text, not the secret; "+
			`give it as a value of env, such as {"PW":"%[1]s"}, and write "$PW" in the command`, masks[0])
}
