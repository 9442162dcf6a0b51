package gate

import (
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/policy"
	"xops/sshx/command"
	"xops/sshx/job"
)

const (
	// maxTypedBytes bounds all that is typed into one job, since all of it is searched each time.
	maxTypedBytes = 64 << 10
	// recentInputs is how many are also searched without those before them, of
	// which one may have left a quote open that the program took no notice of.
	recentInputs = 8
	// minPasswordBytes keeps a short password from being found in every input.
	minPasswordBytes = 4
)

// A typedInput is the keys of one input.
type typedInput struct {
	keys       string
	addedEnter bool // the last key is not the caller's
	isPassword bool
}

func (in typedInput) isControl() bool { return in.keys == keyInterrupt || in.keys == keyEndOfFile }

// ending tells an approver what the text itself does not show.
func (in typedInput) ending() string {
	switch {
	case in.keys == keyInterrupt:
		return "nothing: that is Ctrl-C"
	case in.keys == keyEndOfFile:
		return "nothing: that is Ctrl-D"
	case strings.HasSuffix(in.keys, "\n"):
		return "Enter"
	}
	return "no Enter"
}

// A transcript is all that was typed into one terminal.
type transcript struct {
	inputs      []typedInput
	bytes       int
	hasPassword bool
}

func (t *transcript) add(input typedInput) {
	t.inputs = append(t.inputs, input)
	t.bytes += len(input.keys)
	t.hasPassword = t.hasPassword || input.isPassword
}

// expectsPassword reports whether the next input is one: by its prompt, or since
// it continues or repeats one.
func (t *transcript) expectsPassword(output string) bool {
	if job.AsksForPassword(output) {
		return true
	}
	if len(t.inputs) == 0 {
		return false
	}
	last := t.inputs[len(t.inputs)-1]
	return last.isPassword && (!strings.HasSuffix(last.keys, "\n") || job.AsksAgain(output))
}

// withoutPasswords masks in a text each password that was typed before.
func (t *transcript) withoutPasswords(text string, maskOf func(string) string) string {
	var typed strings.Builder
	for _, input := range t.inputs {
		if input.isPassword {
			typed.WriteString(input.keys)
		} else {
			typed.WriteString("\n")
		}
	}
	passwords := strings.Split(typed.String(), "\n")
	order.Sort(passwords, func(a, b string) int { return len(b) - len(a) }) // one may hold another
	var pairs []string
	for _, password := range passwords {
		if len(password) >= minPasswordBytes {
			pairs = append(pairs, password, maskOf(password))
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func (t *transcript) checkRoom(input typedInput) error {
	if t.bytes+len(input.keys) > maxTypedBytes {
		return fault.New(fault.InvalidArguments, "nothing was typed: one job takes %d bytes of input in all; "+
			"cancel it, and give so much text as a command or its stdin", maxTypedBytes)
	}
	return nil
}

// received returns what a program gets of some inputs.
func received(inputs []typedInput) string {
	var keys strings.Builder
	for _, input := range inputs {
		keys.WriteString(input.keys)
	}
	// Ctrl-D hands over a line without ending it.
	return strings.NewReplacer(keyEndOfFile, "", keyInterrupt, "\n").Replace(keys.String())
}

// unfinishedLine is what the next input continues, for an approver.
func (t *transcript) unfinishedLine() string {
	shown := slices.Clone(t.inputs)
	for i, input := range shown {
		if input.isPassword && !strings.HasSuffix(input.keys, "\n") {
			shown[i].keys = passwordCommand
		} else if input.isPassword {
			shown[i].keys = "\n"
		}
	}
	return job.LastLine(received(shown))
}

// rate takes an input for a command, since what reads it may be a shell. The line
// that it completes is rated, and all that was typed is searched for a blocked command.
func (t *transcript) rate(rules *policy.Rules, into command.Command, input typedInput) policy.Rating {
	asked := func(text string) policy.Command {
		return inShell(policy.Command{Text: text, Cwd: into.Cwd, Sudo: into.Sudo || into.RunAs != ""}, into.Shell)
	}
	inputs := append(slices.Clone(t.inputs), input)
	asStdin := asked(into.Text)
	asStdin.Stdin = received(inputs)
	searched := []policy.Command{asStdin, asked(received(inputs)), asked(received(asMeant(inputs)))}
	for count := 1; count < min(recentInputs+1, len(inputs)); count++ {
		searched = append(searched, asked(received(inputs[len(inputs)-count:])))
	}
	for _, c := range searched {
		if blocked, is := rules.Block(c); is {
			return blocked
		}
	}
	line := job.LastLine(received(t.inputs)) + received([]typedInput{input})
	least := policy.Rating{Risk: policy.Moderate, Reason: "is input to a running command"}
	return least.Max(rules.RateCommand(asked(line)))
}

// asMeant leaves out each Enter of ours that the caller plainly did not expect:
// after a blank, or before text that brings its own. What it was trying to type
// is refused too, though it would not have run.
func asMeant(inputs []typedInput) []typedInput {
	meant := slices.Clone(inputs)
	unexpected := !inputs[len(inputs)-1].addedEnter
	for i := len(meant) - 2; i >= 0 && meant[i].addedEnter; i-- {
		if unexpected || strings.HasSuffix(meant[i].keys, " \n") {
			meant[i].keys = strings.TrimSuffix(meant[i].keys, "\n")
		}
	}
	return meant
}
