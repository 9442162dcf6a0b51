package readonly

import (
	"errors"
	"slices"
	"strings"
)

func init() { addEffectOnly(guestForms) }

// guestForms run a proven command in a container or a virtual machine. They are written for
// Docker 28, Podman 4, kubectl 1.32, Proxmox VE 8 and Incus 6. Options that set the command's
// environment or directory, or detach it, are left out.
var guestForms = []form{
	{
		names:          under(engines, "exec, container exec") + ", crictl exec",
		flags:          "-i -t --interactive --tty",
		valued:         "-u --user",
		stopsAtOperand: true,
		computed:       many,
		operands:       guestThenCommand,
	},
	{
		names:          under(composers, "exec"),
		globals:        composeGlobals,
		flags:          "-T",
		valued:         "-u --user --index",
		stopsAtOperand: true,
		computed:       many,
		operands:       composeExec,
	},
	{
		names:    under(kubectls, "exec"),
		globals:  kubectlGlobals,
		raw:      true,
		computed: many,
		operands: commandAfterDashes(&form{
			flags:          "-i -q -t --stdin --quiet --tty",
			valued:         clusterValued + " -c --container",
			computed:       one,
			computedValues: clusterComputed,
			operands:       oneGuest(`\w[\w./-]*`),
		}),
	},
	{
		names:    "pct exec, incus exec",
		raw:      true,
		computed: many,
		operands: commandAfterDashes(&form{computed: one, operands: oneGuest(`\w[\w-]*`)}),
	},
	{
		names:    "qm guest exec",
		raw:      true,
		computed: many,
		operands: commandAfterDashes(&form{valued: "--timeout", computed: one, operands: oneGuest(`\w[\w-]*`)}),
	},
}

// oneGuest allows one name. With a colon, incus would call another server.
func oneGuest(pattern string) operandRule {
	names := withoutRemote(objectNames(pattern))
	return func(a arguments) ([]Use, error) {
		if len(a.operands) != 1 {
			return nil, badOperands(a)
		}
		uses, err := names(a)
		return singly(uses), err
	}
}

func withoutRemote(then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		uses, err := then(a)
		for i := range uses {
			uses[i].Without = ":"
		}
		return uses, err
	}
}

var containerName = oneGuest(`\w[\w.-]*`)

// guestThenCommand is for programs whose options end at the name of the container.
func guestThenCommand(a arguments) ([]Use, error) {
	if len(a.operands) == 0 {
		return nil, errors.New("the container is missing")
	}
	command := a.operands[1:]
	a.operands = a.operands[:1]
	uses, err := containerName(a)
	if err != nil {
		return nil, err
	}
	return uses, a.runInGuest(a.words[:len(a.words)-len(command)], command)
}

func composeExec(a arguments) ([]Use, error) {
	a.prints(lines) // of its Compose file; the command's own output is told by its flow
	uses, err := guestThenCommand(a)
	a.runAs(slices.Concat(withoutRemoteIncludes, a.call.argv)...)
	return uses, err
}

// commandAfterDashes is for programs that take options up to --. before is the form of what precedes it.
func commandAfterDashes(before *form) operandRule {
	return func(a arguments) ([]Use, error) {
		own, command, err := splitAtDashes(a.words)
		if err != nil {
			return nil, err
		}
		read, err := before.read(own, false)
		if err != nil {
			return nil, err
		}
		uses, err := before.apply(read.within(a.call, a.name, a.setting))
		if err != nil {
			return nil, err
		}
		return uses, a.runInGuest(slices.Concat(own, []string{"--"}), command)
	}
}

// splitAtDashes does without the -- only where no word could be taken for an option.
func splitAtDashes(words []string) (own, command []string, err error) {
	if i := slices.Index(words, "--"); i >= 0 {
		return words[:i], words[i+1:], nil
	}
	mayBeOption := func(word string) bool { return strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+") }
	if len(words) == 0 || slices.ContainsFunc(words, mayBeOption) || slices.ContainsFunc(words, isComputed) {
		return nil, nil, errors.New("put -- before the command")
	}
	return words[:1], words[1:], nil
}

// runInGuest proves command, and has it sent after the wrapper's own words.
func (a *arguments) runInGuest(own, command []string) error {
	proven, err := a.innerElsewhere(command)
	if err != nil {
		return err
	}
	a.runAs(slices.Concat(a.name, own, proven)...)
	return nil
}
