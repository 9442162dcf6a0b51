package readonly

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"xops/internal/base/text"
	"xops/policy/internal/show"
)

// allForms is every command that can be proven. It is filled in init, since
// the forms of wrappers refer back to it. A table in a file of its own may
// append to it in an init of its own.
var allForms []form

func init() {
	allForms = slices.Concat(allForms,
		shellForms,
		testForms,
		metadataForms,
		contentForms,
		machineForms,
		processForms,
		accountForms,
		storageForms,
		networkForms,
		packageForms,
		containerForms,
		versionForms,
	)
}

// maxNameWords is the length of the longest name of a form.
const maxNameWords = 4

var formsByName = sync.OnceValue(func() map[string]*form {
	index := map[string]*form{}
	for i := range allForms {
		for name := range strings.SplitSeq(allForms[i].names, ", ") {
			index[name] = &allForms[i]
		}
	}
	return index
})

// FormNames returns the name of every form, such as "ls" and "docker ps", in order.
func FormNames() []string {
	return slices.Sorted(maps.Keys(formsByName()))
}

// globalsByName has the options that may follow a program, or a program and a subcommand.
var globalsByName = sync.OnceValue(func() map[string]*form {
	index := map[string]*form{}
	for name, f := range formsByName() {
		if f.globals == nil {
			continue
		}
		program, _, _ := strings.Cut(name, " ")
		for before := range strings.SplitSeq(cmp.Or(f.globals.names, program), ", ") {
			index[before] = f.globals
		}
	}
	return index
})

// A Row is a form, for tests that compare the tables with the programs.
type Row struct {
	Names     []string
	Flags     []string
	Valued    []string
	Optional  []string
	ReadsFile []string
	Env       []string
	Raw       bool // its options are in its rule, and not in these lists
	Globals   *Row
}

// Rows returns every form.
func Rows() []Row {
	var rows []Row
	for i := range allForms {
		rows = append(rows, allForms[i].row())
	}
	return rows
}

func (f *form) row() Row {
	row := Row{
		Names:     strings.Split(f.names, ", "),
		Flags:     strings.Fields(f.flags),
		Valued:    strings.Fields(f.valued),
		Optional:  strings.Fields(f.optional),
		ReadsFile: strings.Fields(f.readsFile),
		Env:       strings.Fields(f.env),
		Raw:       f.raw,
	}
	if f.globals != nil {
		row.Globals = new(f.globals.row())
	}
	return row
}

// programDirectories are where the system's own programs lie.
var programDirectories = []string{"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/local/bin/", "/usr/local/sbin/"}

// maxDepth bounds programs inside programs.
const maxDepth = 6

// proveWords checks words against the form with the longest name that starts them.
func proveWords(words []string, where setting) (call, error) {
	p := where.prover
	if len(words) == 0 {
		return call{}, errors.New("a program is missing")
	}
	if p.depth == maxDepth {
		return call{}, fmt.Errorf("it has more than %d programs inside one another", maxDepth)
	}
	p.depth++
	defer func() { p.depth-- }()

	program := words[0]
	if isComputed(program) {
		return call{}, fmt.Errorf("the program %s is known only on the node", show.Text(program))
	}
	if dir, name := path.Split(program); slices.Contains(programDirectories, dir) {
		program = name
		p.Basic = false
	}
	found, err := findForm(program, words[1:])
	if err != nil {
		return call{}, err
	}
	nameWords := words[:len(words)-len(found.rest)]
	proven, err := found.form.prove(nameWords, found.rest, found.globals, where)
	if err != nil {
		return call{}, fmt.Errorf("%s: %w", found.name, err)
	}
	for _, word := range proven.argv {
		p.size += len(word)
	}
	if p.size > maxDepth*maxScriptBytes { // each level of quoting may make it four times as long
		return call{}, errTooLong
	}
	return proven, nil
}

// A match is a form, and the words around its name.
type match struct {
	form    *form
	name    string
	globals []globalOptions
	rest    []string
}

// globalOptions are the options that stand at one place before a subcommand.
type globalOptions struct {
	form *form
	arguments
}

func findForm(program string, rest []string) (match, error) {
	var longest match
	var failure error
	next := match{name: program, rest: rest}
	for length := 1; joinable([]string{program}); length++ {
		next.form = formsByName()[next.name]
		if next.form != nil && (len(next.globals) == 0 || next.form.globals != nil) {
			longest = next
		}
		failure = next.skipGlobals()
		if failure != nil || length == maxNameWords || len(next.rest) == 0 || !joinable(next.rest[:1]) {
			break
		}
		next.name += " " + next.rest[0]
		next.rest = next.rest[1:]
	}
	switch {
	case longest.form != nil:
		return longest, nil
	case failure != nil:
		return match{}, fmt.Errorf("%s: %w", next.name, failure)
	}
	return match{}, unknownProgram(program)
}

// skipGlobals reads the options that may follow the name so far.
func (m *match) skipGlobals() error {
	f := globalsByName()[m.name]
	if f == nil || len(m.rest) == 0 || !isDashed(m.rest[0]) || formsByName()[m.name+" "+m.rest[0]] != nil {
		return nil
	}
	read, err := f.read(m.rest, true)
	if err != nil {
		return err
	}
	read.words = m.rest[:len(m.rest)-len(read.operands)]
	if slices.Contains(read.words, "--") {
		return errors.New("-- cannot stand before the subcommand")
	}
	m.rest = read.operands
	read.operands = nil
	m.globals = append(slices.Clone(m.globals), globalOptions{form: f, arguments: read})
	return nil
}

// maxListedBytes bounds the subcommands in an error.
const maxListedBytes = 400

// unknownProgram names the subcommands of program that do have a form, if any.
func unknownProgram(program string) error {
	var subcommands []string
	for name := range formsByName() {
		if subcommand, found := strings.CutPrefix(name, program+" "); found {
			subcommands = append(subcommands, subcommand)
		}
	}
	if len(subcommands) == 0 {
		return fmt.Errorf("%s is not a known read-only program", show.Text(program))
	}
	slices.Sort(subcommands)
	listed := text.Clip(strings.Join(subcommands, ", "), maxListedBytes)
	return fmt.Errorf("%s is read-only only with: %s", program, listed)
}
