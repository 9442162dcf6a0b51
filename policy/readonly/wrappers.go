package readonly

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"xops/policy/internal/show"
)

// These programs run another, which must be proven in turn. They are written for
// GNU coreutils 9, findutils 4.9, util-linux 2.38, sudo 1.9 and BusyBox 1.35.
func init() {
	wrapper := func(f form) form {
		f.stopsAtOperand = true
		f.computed = many
		f.effectOnly = true
		return f
	}
	allForms = append(allForms,
		wrapper(form{
			names:    "timeout",
			flags:    "-v --verbose --foreground --preserve-status",
			valued:   "-k -s --kill-after --signal",
			operands: timeoutOperands,
		}),
		wrapper(form{names: "nice", valued: "-n --adjustment", operands: runsOperands}),
		wrapper(form{names: "ionice", valued: "-c -n --class --classdata", operands: runsOperands}),
		wrapper(form{names: "stdbuf", valued: "-i -o -e --input --output --error", operands: runsOperands}),
		wrapper(form{names: "env", flags: "-0 --null", output: whole, operands: envOperands}),
		wrapper(form{names: "sh, bash, dash, ash, zsh, ksh", flags: "-c -e -u -l", valued: "-o", operands: shellOperands}),
		wrapper(form{names: "sudo", flags: "-n -H --non-interactive --set-home", valued: "-u --user", operands: asRootBy("sudo")}),
		wrapper(form{names: "doas", flags: "-n", valued: "-u", operands: asRootBy("doas")}),
		wrapper(form{
			names:     "xargs",
			flags:     "-0 -r -t -x -i --null --no-run-if-empty --verbose",
			valued:    "-d -I -L -n -P --delimiter --max-args --max-procs",
			readsFile: "-a --arg-file",
			output:    recodes,
			operands:  xargsOperands,
		}),
	)
}

// optionWords are the words before the operands, for a form that stops at the first.
func (a *arguments) optionWords() []string { return a.words[:len(a.words)-len(a.operands)] }

// runsAfter proves the operands after the first own ones as a command.
func (a *arguments) runsAfter(own int) error {
	inner, err := a.inner(a.operands[own:])
	if err != nil {
		return err
	}
	a.runAs(slices.Concat(a.name, a.optionWords(), a.operands[:own], inner)...)
	return nil
}

func runsOperands(a arguments) ([]Use, error) { return nil, a.runsAfter(0) }

var duration = compileWhole(`[0-9.]+[smhd]?`)

func timeoutOperands(a arguments) ([]Use, error) {
	if len(a.operands) == 0 || !duration.MatchString(a.operands[0]) {
		return nil, errors.New("give a duration, such as 5s, and then the command")
	}
	return nil, a.runsAfter(1)
}

// envOperands allows the settings that may also stand before a program.
func envOperands(a arguments) ([]Use, error) {
	settings := 0
	for settings < len(a.operands) && strings.Contains(a.operands[settings], "=") {
		setting := a.operands[settings]
		if isComputed(setting) || !harmlessSetting.MatchString(setting) {
			return nil, fmt.Errorf("the setting %s may change what the program does", show.Text(setting))
		}
		settings++
	}
	if settings == len(a.operands) {
		a.showsSecret("it prints the environment")
		return nil, nil
	}
	return nil, a.runsAfter(settings)
}

// shellOperands allows a script that is written out, and no parameters for it.
func shellOperands(a arguments) ([]Use, error) {
	switch {
	case !a.has("-c") || len(a.operands) != 1:
		return nil, errors.New("it can be proven only with -c, and nothing after the script")
	case slices.ContainsFunc(a.valuesOf("-o"), func(option string) bool { return option != "pipefail" }) || len(a.attachedValues) > 0:
		return nil, errors.New("of its -o options, only -o pipefail is known to be harmless")
	case a.has("-l") && (a.elsewhere || a.by != ""):
		return nil, errors.New("with -l it would run start-up files that are not the account's own; leave out -l")
	}
	script, err := a.innerScript(a.operands[0])
	if err != nil {
		return nil, err
	}
	a.runAs(slices.Concat(a.name, a.optionWords(), []string{script})...)
	return nil, nil
}

// asRootBy is the rule of sudo and doas. They get -n, since nobody could answer a prompt.
func asRootBy(program string) operandRule {
	return func(a arguments) ([]Use, error) {
		for _, user := range a.values {
			if !identifier.MatchString(user) {
				return nil, fmt.Errorf("%s is not plainly a user's name", show.Text(user))
			}
		}
		inner, err := a.innerAsRoot(program, a.operands)
		if err != nil {
			return nil, err
		}
		a.runAs(slices.Concat(a.name, []string{"-n"}, a.optionWords(), inner)...)
		return nil, nil
	}
}

// xargsItem is what we have xargs replace by each line. The caller's own mark
// could also occur in the script that holds the guards.
const xargsItem = "XOPS_ITEM"

// xargsOperands has xargs feed a shell, which checks the words before it runs the program.
func xargsOperands(a arguments) ([]Use, error) {
	command := a.operands
	if len(command) == 0 {
		command = []string{"echo"}
	}
	marks := a.valuesOf("-I")
	if a.has("-i") {
		marks = append(marks, "{}")
	}
	switch {
	case a.has("-i") && !slices.Contains(a.optionWords(), "-i"):
		return nil, errors.New("the letters after -i would be its mark; use -I{}")
	case len(marks) > 1 || slices.Contains(marks, "") || len(marks) == 1 && a.has("-n", "-L", "--max-args"):
		return nil, errors.New("give one -I with its mark, and neither -n nor -L beside it")
	}

	sent := slices.Concat(a.name, a.optionsExcept("-I", "-i"))
	if len(marks) == 0 {
		shell, err := a.feedAll(command)
		a.runAs(slices.Concat(sent, shell)...)
		return nil, err
	}
	shell, err := a.feedEach(command, marks[0], xargsItem)
	a.runAs(slices.Concat(sent, []string{"-I", xargsItem}, shell, []string{xargsItem})...)
	return nil, err
}

// optionsExcept writes out the options that were read, each as words of its own.
func (a *arguments) optionsExcept(left ...string) []string {
	var words []string
	for _, option := range a.options {
		if !slices.Contains(left, option) && !slices.Contains(a.valueOptions, option) {
			words = append(words, option)
		}
	}
	for i, option := range a.valueOptions {
		switch {
		case slices.Contains(left, option):
		case strings.HasPrefix(option, "--") && !isComputed(a.values[i]):
			words = append(words, option+"="+a.values[i]) // the only spelling of an optional value
		default:
			words = append(words, option, a.values[i])
		}
	}
	return words
}

// feedAll proves a command that gets any number of words at its end.
func (a *arguments) feedAll(command []string) ([]string, error) {
	if err := checkWrittenOut(command); err != nil {
		return nil, err
	}
	return a.innerFed(append(slices.Clone(command), a.fedWords()))
}

// feedEach proves a command in which one word takes the place of each mark.
// The feeding program will replace every occurrence of replaced in the result.
func (a *arguments) feedEach(command []string, mark, replaced string) ([]string, error) {
	if err := checkWrittenOut(command); err != nil {
		return nil, err
	}
	words := slices.Clone(command)
	for i, word := range words {
		before, after, found := strings.Cut(word, mark)
		if found && strings.Contains(after, mark) {
			return nil, fmt.Errorf("%s has %s more than once", show.Text(word), show.Text(mark))
		}
		if found {
			words[i] = a.fedWord(before, after)
		}
	}
	shell, err := a.innerFed(words)
	if err == nil && strings.Contains(strings.Join(shell, " "), replaced) {
		err = fmt.Errorf("its command holds %s, which would be replaced too", replaced)
	}
	return shell, err
}

// checkWrittenOut refuses words that the outer shell computes: the inner one could not.
func checkWrittenOut(command []string) error {
	if i := slices.IndexFunc(command, isComputed); i >= 0 {
		return fmt.Errorf("%s is known only on the node; write it out", show.Text(command[i]))
	}
	return nil
}
