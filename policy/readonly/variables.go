package readonly

import (
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
	"xops/policy/shell"
)

// variablePrefix is put before the name of every variable that a command sets.
// Under that name it means nothing to the shell or to any program, and holds
// nothing of the environment. Safety rests on this, and not on steeringName.
const variablePrefix = "xops_v_"

// harmlessVariables may be read from the environment.
var harmlessVariables = strings.Fields(`? $ HOME USER LOGNAME PWD OLDPWD SHELL PATH HOSTNAME HOSTTYPE OSTYPE LANG
	LC_ALL TERM TZ UID EUID PPID RANDOM BASH_VERSION ZSH_VERSION`)

// steeringName matches variables that are set for what they do to the shell or
// a program. With the prefix they would not do it, and the caller would be misled.
var steeringName = compileWhole(`IFS|ENV|CDPATH|GLOBIGNORE|PS[0-4]|SHELLOPTS|POSIXLY_CORRECT|(READ)?NULLCMD|` +
	`TMPDIR|EDITOR|VISUAL|KUBECONFIG|(MAN|PYTHON|F|LOC|NLS|GCONV_)PATH|(cd|f)?path|` +
	`(LD|DYLD|LC|GIT|SYSTEMD|SUDO|DOCKER|XDG)_\w+|(BASH|LESS)\w*|\w*(PAGER|_OPTIONS|_PROXY|_proxy)`)

// harmlessSetting matches the assignments that may stand before a program.
var harmlessSetting = compileWhole(`(LANG|LANGUAGE|LC_[A-Z]+)=(\w[\w.@-]*)?|TZ=(\w[\w:+-]*(/[\w+-]+)*)?|` +
	`(COLUMNS|LINES|NO_COLOR|SYSTEMD_COLORS)=[0-9]{1,4}|TERM=\w[\w-]*|(SYSTEMD_|GIT_|MAN)?PAGER=(cat)?`)

// oneWord matches a value that expands to itself, even without quotes.
var oneWord = lazy.Compile(`^[^\s*?\[\\(]+$`)

// A variable is one that the command sets.
type variable struct {
	samples    []string
	isConstant bool // it is sure to hold samples[0]
}

// assign notes that the command sets name, and returns the name to use in the script.
func (p *prover) assign(name string, value variable, at position) (string, error) {
	if slices.Contains(harmlessVariables, name) || steeringName.MatchString(name) {
		return "", fmt.Errorf("setting %s changes what programs do; choose another name", show.Text(name))
	}
	old := p.variables[name]
	switch {
	case old == nil && name == strings.ToUpper(name) && name != "_" && p.unguardable == "":
		// If the node exports it, the caller may mean programs to see the new value.
		p.first = append(p.first, `[ -z "${`+name+`+set}" ] || xops_refuse variable`)
	case old != nil && old.isConstant && at.inLoop:
		// What came earlier in the loop was proven for the old value.
		return "", fmt.Errorf("%s is set both before a loop and in it; choose another name", show.Text(name))
	case old != nil && !at.certain:
		value.samples = slices.Concat(value.samples, old.samples)
	}
	value.samples = value.samples[:min(len(value.samples), maxSamples)]
	p.variables[name] = &value
	return variablePrefix + name, nil
}

// expand returns what stands for v in the script, and samples of its value.
func (p *prover) expand(v shell.Variable, span shell.Span) (shell.Part, []string) {
	set := p.variables[v.Name]
	switch {
	case set != nil && set.isConstant && (v.Quoted || oneWord.MatchString(set.samples[0])):
		return shell.Literal{Text: set.samples[0], Quoted: true}, set.samples
	case set != nil:
		return shell.Variable{Name: variablePrefix + v.Name, Quoted: v.Quoted}, set.samples
	case v.Name == "HOME":
		return v, []string{usualHome("")}
	case v.Name == "$":
		return v, []string{"1"}
	case !slices.Contains(harmlessVariables, v.Name):
		p.showsSecretAt(span, "%s comes from the environment, which may hold secrets", show.Text("$"+v.Name))
	}
	return v, nil
}

// assignments proves a command that only sets variables.
func (p *prover) assignments(simple *shell.Simple, at position) (flow, error) {
	var result flow
	for i := range simple.Assignments {
		assignment := &simple.Assignments[i]
		word, needs, err := p.word(&assignment.Value, at)
		if err != nil {
			return flow{}, err
		}
		result.needs = max(result.needs, needs)
		isShort := len(word) <= maxConstantBytes
		value := variable{samples: p.samplesOf(word), isConstant: at.certain && !isComputed(word) && isShort}
		assignment.Name, err = p.assign(assignment.Name, value, at)
		if err != nil {
			return flow{}, errorAt(assignment.Span, err)
		}
	}
	return result, nil
}

// maxConstantBytes bounds a value that is put in the place of its variable, or a script could double at each step.
const maxConstantBytes = 256

// settings proves the assignments before a program, and returns them as they are sent.
func settings(assignments []shell.Assignment, program string) (string, error) {
	var rendered strings.Builder
	for _, assignment := range assignments {
		value, isKnown := assignment.Value.Known()
		splitsInput := program == "read" && assignment.Name == "IFS"
		if !isKnown || !splitsInput && !harmlessSetting.MatchString(assignment.Name+"="+value) {
			return "", errorAt(assignment.Span,
				fmt.Errorf("setting %s may change what the program does", show.Text(assignment.Name)))
		}
		rendered.WriteString(assignment.Name + "=" + quote(value) + " ")
	}
	return rendered.String(), nil
}
