package readonly

import (
	_ "embed"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"xops/policy/internal/show"
)

// The words that find's expression may have, after the manuals of GNU findutils
// 4.9, BusyBox 1.35 and FreeBSD 14. All three agree on how many values each takes.
const (
	findOperators = "( ) ! -not -a -and -o -or"
	findTests     = "-true -false -empty -readable -writable -executable -nouser -nogroup -prune -quit " +
		"-depth -daystart -follow -mount -xdev -noleaf -nowarn -ignore_readdir_race"
	findTestsOfText = "-name -iname -path -ipath -wholename -iwholename -lname -ilname -regex -iregex -regextype " +
		"-type -xtype -fstype -size -perm -user -group -uid -gid -inum -links -maxdepth -mindepth " +
		"-amin -cmin -mmin -atime -ctime -mtime -used -newerat -newerct -newermt"
	findTestsOfPath = "-newer -anewer -cnewer -samefile"
	findPrinters    = "-print -print0 -ls"

	// With these, -prune does not keep a walk out of a directory.
	findUnprunable = "-depth -mindepth -follow -L"
)

func init() {
	allForms = append(allForms, form{names: "find", raw: true, computed: many, effectOnly: true, output: facts, operands: findOperands})
}

// A findCommand is the words of find, as they are read.
type findCommand struct {
	a    *arguments
	rest []string // not read yet

	start      []string // the options and the roots
	expression []string // as it is sent
	uses       []Use
	acts       bool   // the expression prints or runs something itself
	unprunable string // a word of findUnprunable, if it has one
}

func findOperands(a arguments) ([]Use, error) {
	f := &findCommand{a: &a, rest: a.words}
	roots := f.readRoots()
	for len(f.rest) > 0 {
		if err := f.readPrimary(); err != nil {
			return nil, err
		}
	}
	reach := NamesBelow
	if f.leaveOutProtected() {
		reach = Names
	} else if a.prover.command.HidesNames && (f.unprunable == "-L" || f.unprunable == "-follow") {
		return nil, errors.New("a link could lead it into a protected path; leave out " + f.unprunable)
	}
	a.runAs(slices.Concat(a.name, f.start, f.expression)...)
	return append(f.uses, usesOf(reach, roots)...), nil
}

func (f *findCommand) next() string {
	word := f.rest[0]
	f.rest = f.rest[1:]
	return word
}

func (f *findCommand) note(word string) {
	if lists(findUnprunable, word) && f.unprunable != "-L" && f.unprunable != "-follow" {
		f.unprunable = word
	}
}

func (f *findCommand) readRoots() (roots []string) {
	for len(f.rest) > 0 && lists("-H -L -P", f.rest[0]) {
		f.note(f.rest[0])
		f.start = append(f.start, f.next())
	}
	for len(f.rest) > 0 && !strings.HasPrefix(f.rest[0], "-") && !lists("( ) ! ,", f.rest[0]) {
		roots = append(roots, f.next())
	}
	roots = orWorkingDirectory(roots)
	f.start = append(f.start, roots...)
	return roots
}

// readPrimary reads one word of the expression, with its values.
func (f *findCommand) readPrimary() error {
	word := f.next()
	f.expression = append(f.expression, word)
	f.note(word)
	f.acts = f.acts || lists(findPrinters+" -printf -exec", word)
	switch {
	case lists(findOperators, word), lists(findTests, word), lists(findPrinters, word):
		return nil
	case lists(findTestsOfText, word), word == "-printf":
		return f.readValue(word, Text)
	case lists(findTestsOfPath, word):
		return f.readValue(word, Names)
	case word == "-exec":
		return f.readCommand()
	case word == "-execdir":
		return instead(errors.New("-execdir runs its command in other directories"), "-exec")
	}
	return fmt.Errorf("%s is not among its read-only tests and actions", show.Text(word))
}

func (f *findCommand) readValue(primary string, reach Reach) error {
	if len(f.rest) == 0 {
		return fmt.Errorf("%s lacks its value", primary)
	}
	value := f.next()
	f.expression = append(f.expression, value)
	f.uses = append(f.uses, singly(usesOf(reach, []string{value}))...)
	return nil
}

// readCommand reads what follows -exec. In its place find runs a shell, which
// checks the paths that it is given before it runs the program.
func (f *findCommand) readCommand() error {
	end := slices.IndexFunc(f.rest, func(word string) bool { return word == ";" || word == "+" })
	if end < 0 {
		return errors.New(`-exec lacks its \; or +`)
	}
	command, terminator := f.rest[:end], f.rest[end]
	f.rest = f.rest[end+1:]

	var shell []string
	var err error
	switch last := len(command) - 1; {
	case terminator == ";":
		shell, err = f.a.feedEach(command, "{}", "{}")
	case last < 1 || command[last] != "{}" || strings.Contains(strings.Join(command[:last], " "), "{}"):
		err = errors.New("before the + of -exec, {} must come last, and only there")
	default:
		shell, err = f.a.feedAll(command[:last])
		if strings.Contains(strings.Join(shell, " "), "{}") { // find would refuse a second one
			err = errors.New("the checks of its command hold {}; use xargs")
		}
	}
	f.expression = slices.Concat(f.expression, shell, []string{"{}", terminator})
	return err
}

//go:embed guards/protected.sh
var protectedSource string

// leaveOutProtected puts a test before the expression that prunes the protected
// paths, if there are any and that can be done. Otherwise the roots must hold none.
func (f *findCommand) leaveOutProtected() bool {
	a := f.a
	protected := a.exclusions().Protected
	if len(protected) == 0 || f.unprunable != "" || !a.canWalk() {
		return false
	}
	names := make([]string, len(protected))
	for i, glob := range protected {
		names[i] = path.Base(glob)
	}
	test := a.ownScript(setList("xops_protected", AnyMatches("-ipath", protected)), protectedSource)
	if strings.Contains(test, "{}") {
		return false
	}
	rest := f.expression
	switch {
	case len(rest) == 0:
		rest = []string{"-print"}
	case !f.acts: // what find would add by itself, had it not seen our -exec
		rest = append(grouped(rest), "-print")
	}
	// Only an entry with the right last name costs a process.
	f.expression = slices.Concat(grouped(AnyMatches("-iname", names)), []string{"-exec", "sh", "-c", test, "sh", "{}", ";", "-prune", "-o"}, rest)
	return true
}
