package traced

import (
	_ "embed"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"xops/policy"
	"xops/policy/readonly"
)

var (
	//go:embed testdata/operands.txt
	operandsFile string
	//go:embed testdata/samples.txt
	samplesFile string
)

// entries returns the lines of a file that are not comments.
func entries(file string) []string {
	return slices.DeleteFunc(strings.Split(file, "\n"), func(line string) bool { return line == "" || line[0] == '#' })
}

// hints returns what operands.txt has for key.
func hints(key string) []string {
	var found []string
	for _, line := range entries(operandsFile) {
		keys, words, _ := strings.Cut(line, ": ")
		if slices.Contains(strings.Split(keys, ", "), key) {
			found = append(found, strings.Split(words, " | ")...)
		}
	}
	return found
}

// The most commands that are run to find operands, or a value, that the program takes.
const (
	maxOperandTries = 4
	maxValueTries   = 3
)

// plantedRepository has a configuration that names a program wherever git takes one.
const plantedRepository = "/srv/planted"

var shellBuiltins = strings.Fields("cd command type ulimit umask : export set read exit break continue unset")

func programOf(name string) string {
	program, _, _ := strings.Cut(name, " ")
	return program
}

func isInstalled(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil || slices.Contains(shellBuiltins, program)
}

var programWord = regexp.MustCompile(`[\w.+-]+`)

// runSample runs a sample command. It may start any program that it names.
func (r *runner) runSample(command string) {
	r.results = append(r.results, runProven(command, workFolder, programWord.FindAllString(command, -1)))
}

// A trial is one name of a row, with the operands that suit it.
type trial struct {
	name     string
	operands string
	works    bool
}

// runRow runs each name of row alone, and each option with each of its programs.
func (r *runner) runRow(row readonly.Row) {
	byProgram := map[string][]trial{}
	for _, name := range row.Names {
		program := programOf(name)
		if !isInstalled(program) {
			r.results = append(r.results, result{Name: name, Ending: missing})
			continue
		}
		if t, found := r.findOperands(name, row); found {
			byProgram[program] = append(byProgram[program], t)
		}
	}
	for _, program := range slices.Sorted(maps.Keys(byProgram)) {
		trials := byProgram[program]
		r.runOptions(trials, row, false)
		if row.Globals != nil {
			r.runOptions(trials, *row.Globals, true)
		}
	}
}

// run keeps the result of a command that is proven.
func (r *runner) run(name, option, command string) ending {
	// Wrappers are given true to run.
	named := []string{programOf(name), "true"}
	res := runProven(command, workFolder, named)
	if res.Ending == unproven {
		return unproven
	}
	res.Name = name
	res.Option = option
	r.results = append(r.results, res)
	if programOf(name) == "git" {
		planted := runProven(command, plantedRepository, named)
		planted.Name = name
		planted.Option = option
		planted.Command = "cd " + plantedRepository + "; " + command
		r.results = append(r.results, planted)
	}
	return res.Ending
}

func words(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func operandChoices(name string) []string {
	choices := slices.Concat(hints(name), hints(programOf(name)), hints("any operand"))
	for i, choice := range choices {
		if choice == "none" {
			choices[i] = ""
		}
	}
	return choices
}

// findOperands runs name until it succeeds. If its row needs an option, that counts as an operand.
func (r *runner) findOperands(name string, row readonly.Row) (t trial, found bool) {
	var tried []string
	for _, needed := range slices.Concat([]string{""}, row.Flags, row.Optional) {
		for _, choice := range operandChoices(name) {
			operands := words(needed, choice)
			if len(tried) == maxOperandTries || slices.Contains(tried, operands) {
				continue
			}
			switch r.run(name, "", words(name, operands)) {
			case succeeded, stopped:
				return trial{name: name, operands: operands, works: true}, true
			case failed:
				tried = append(tried, operands)
			}
		}
		if len(tried) > 0 {
			return trial{name: name, operands: tried[0]}, true
		}
	}
	r.results = append(r.results, result{Name: name, Ending: whyUnproven(name)})
	return trial{}, false
}

func whyUnproven(name string) ending {
	for _, operands := range operandChoices(name) {
		if verdict, _ := judge(words(name, operands), workFolder); verdict.Effect == policy.EffectSecret {
			return secret
		}
	}
	return unproven
}

// runOptions hands the options of row to the names of one program in turn.
func (r *runner) runOptions(trials []trial, row readonly.Row, global bool) {
	working := slices.DeleteFunc(slices.Clone(trials), func(t trial) bool { return !t.works })
	if len(working) > 0 {
		trials = working
	}
	for i, option := range slices.Concat(row.Flags, row.Optional, row.Valued, row.ReadsFile) {
		turn := i % len(trials)
		inTurn := slices.Concat(trials[turn:], trials[:turn])
		r.runOption(inTurn, option, spellings(trials[0].name, row, option), global)
	}
}

// spellings returns option with each value that it may take.
func spellings(name string, row readonly.Row, option string) []string {
	values := slices.Concat(hints(programOf(name)+" "+option), hints(option), hints("any value"))
	separator := " "
	switch {
	case slices.Contains(row.Flags, option), slices.Contains(row.Optional, option):
		return []string{option}
	case slices.Contains(row.ReadsFile, option):
		values = slices.Concat(hints(programOf(name)+" "+option), []string{"a.txt"})
	case strings.HasPrefix(option, "--"):
		separator = "="
	}
	var all []string
	for _, value := range values {
		all = append(all, option+separator+value)
	}
	return all
}

// runOption runs option until it succeeds, or has had its tries.
func (r *runner) runOption(trials []trial, option string, spellings []string, global bool) {
	tries := 0
	for _, t := range trials {
		for _, spelled := range spellings {
			end := r.runSpelling(t, option, spelled, global)
			if end == unproven {
				continue
			}
			tries++
			if end != failed || !t.works || tries == maxValueTries {
				return
			}
		}
	}
	if tries == 0 {
		r.results = append(r.results, result{Name: trials[0].name, Option: option, Ending: unproven})
	}
}

// runSpelling takes the operands of t, or else the first with which the option is proven.
func (r *runner) runSpelling(t trial, option, spelled string, global bool) ending {
	starts := []string{words(t.name, spelled)}
	if global {
		starts = nil
		name := strings.Fields(t.name)
		for i := 1; i < max(2, len(name)); i++ {
			starts = append(starts, words(slices.Concat(name[:i], []string{spelled}, name[i:])...))
		}
	}
	for _, operands := range slices.Concat([]string{t.operands}, operandChoices(t.name)) {
		var commands []string
		for _, start := range starts {
			commands = append(commands, words(start, operands))
		}
		// Some options must follow another, as those of rpm follow -q.
		for _, command := range append(commands, words(t.name, operands, spelled)) {
			end := r.run(t.name, option, command)
			if end != unproven {
				return end
			}
		}
	}
	return unproven
}
