package readonly

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
	"xops/policy/shell"
)

// A setting is what a form may need to know of where it runs.
type setting struct {
	position
	prover *prover
	span   shell.Span // of the simple command

	mayBeBSD         bool
	inLoginDirectory bool
}

// A call is a proven program with its arguments.
type call struct {
	argv   []string // what is sent
	uses   []Use
	flow   flow
	output output
	wraps  bool // flow is that of a command inside it
	probes bool
}

// prove checks the words that follow name, and the global options within name.
func (f *form) prove(name, words []string, globals []globalOptions, where setting) (call, error) {
	p := where.prover
	where.mayBeBSD = p.command.MayBeBSD
	where.inLoginDirectory = p.dirs.onlyLogin() && !where.inLoop && !where.elsewhere
	if f.effectOnly || len(globals) > 0 {
		p.Basic = false
	}
	a, err := f.read(words, f.stopsAtOperand)
	if err != nil {
		return call{}, err
	}
	c := &call{argv: slices.Concat(name, words), output: f.output}
	a.global = &arguments{}
	var uses []Use
	for _, global := range globals {
		globalUses, err := global.form.apply(global.arguments.within(c, name, where))
		if err != nil {
			return call{}, err
		}
		uses = append(uses, globalUses...)
		a.global.options = append(a.global.options, global.options...)
		a.global.values = append(a.global.values, global.values...)
		a.global.valueOptions = append(a.global.valueOptions, global.valueOptions...)
	}
	ownUses, err := f.apply(a.within(c, name, where))
	if err != nil {
		return call{}, err
	}
	if c.probes && slices.ContainsFunc(slices.Concat(name, words), isComputed) {
		return call{}, errors.New("it would send another host a word that is known only on the node")
	}
	uses = settle(append(uses, ownUses...), f.computed, c.output, where.position)
	c.uses = append(c.uses, uses...)
	if !c.wraps {
		c.flow = flowOf(c.output, uses)
	}
	if f.env != "" {
		c.argv = slices.Concat([]string{"env"}, strings.Fields(f.env), c.argv)
		p.Rewritten = true
	}
	return *c, nil
}

func (a arguments) within(c *call, name []string, where setting) arguments {
	a.call = c
	a.name = name
	a.setting = where
	if a.global == nil {
		a.global = &arguments{}
	}
	return a
}

// apply runs the form's rule, and adds the uses of its options.
func (f *form) apply(a arguments) ([]Use, error) {
	if i := slices.IndexFunc(a.operands, isComputed); i >= 0 && f.computed == 0 {
		return nil, fmt.Errorf("%s is known only on the node; write it out", show.Text(a.operands[i]))
	}
	uses := singly(slices.Concat(usesOf(Text, a.values), usesOf(Content, a.files)))
	if f.operands == nil {
		if len(a.operands) > 0 {
			return nil, badOperands(a)
		}
		return uses, nil
	}
	operandUses, err := f.operands(a)
	return append(uses, operandUses...), err
}

// settle adds to the uses of one program what its form and its position say.
func settle(uses []Use, count operandCount, o output, at position) []Use {
	uses = slices.DeleteFunc(uses, func(use Use) bool { return !use.Reach.isPath() && !isComputed(use.Path) })
	for i := range uses {
		use := &uses[i]
		use.single = use.single || count != many || use.Reach == Text || use.Reach == Number
		use.output = o
		use.by = at.by
		use.Elsewhere = at.elsewhere
	}
	return uses
}

// What a rule can say besides its uses.

// notSafe keeps this use of the form from the rating safe.
func (a *arguments) notSafe() { a.prover.Basic = false }

// prints replaces the form's output, as for grep -o.
func (a *arguments) prints(o output) { a.call.output = o }

// showsSecret gives the command the effect secret. why is a clause, such as "it prints the environment".
func (a *arguments) showsSecret(why string) {
	a.prover.showsSecretAt(a.span, "%s: %s", a.name[0], why)
}

var hostName = lazy.Compile(`^\w[\w.-]{0,252}$`)

// probes gives the command the effect probe. host is a name or an address, without port or brackets.
func (a *arguments) probes(host string) error {
	address, err := netip.ParseAddr(host)
	isAddress := err == nil && address.Zone() == ""
	switch {
	case !isAddress && !hostName.MatchString(host):
		return fmt.Errorf("%s is not plainly the name or address of a host", show.Text(host))
	case a.hasInput:
		return errors.New("it could send its input to another host; give it </dev/null")
	}
	a.call.probes = true
	a.prover.Probes = append(a.prover.Probes, strings.ToLower(host))
	return nil
}

// runAs replaces all the words that are sent, the program's name too. Computed
// words may be among them, whole. a.name has the words before a.words.
func (a *arguments) runAs(words ...string) {
	if !slices.Equal(words, a.call.argv) {
		a.prover.Rewritten = true
	}
	a.call.argv = words
}

// exclusions are what a recursive read must leave out, for its roots to be Walked.
func (a *arguments) exclusions() Exclusions {
	if a.prover.command.Exclusions == nil {
		return Exclusions{}
	}
	return a.prover.command.Exclusions()
}
