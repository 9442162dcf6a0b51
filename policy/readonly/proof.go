package readonly

import (
	"errors"
	"slices"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/shell"
)

// maxDirectoryChanges bounds the uses of cd in one command.
const maxDirectoryChanges = 8

// A Command is text for a POSIX shell or csh, and where it would run.
type Command struct {
	Text     string
	Cwd      string // empty for the login directory
	Csh      bool
	MayBeBSD bool // the node is not known to run another system
}

// A Reach is how much of a path a program shows.
type Reach int

const (
	Content      Reach = iota // the content of one file
	ContentBelow              // the content of every file below it
	Names                     // its metadata, and the names in it
	NamesBelow                // the names and metadata of everything below it
)

// A Use is a path that a command shows something of.
type Use struct {
	Reach Reach
	Path  string // as the command spells it
	Dir   string // where a relative Path starts; empty for the login directory
}

// Prove returns the paths that c uses, if c does nothing but read. Otherwise
// its error says what stands in the way.
func Prove(c Command) ([]Use, error) {
	if len(c.Cwd) > pathname.MaxBytes || c.Cwd != "" && !strings.HasPrefix(c.Cwd, "/") {
		return nil, errors.New("cwd is not an absolute path")
	}
	steps, err := shell.Parse(c.Text)
	if err != nil {
		return nil, err
	}
	var uses []Use
	if c.Cwd != "" {
		uses = append(uses, Use{Reach: Names, Path: c.Cwd})
	}
	dirs := newDirectories(c.Cwd)
	for _, step := range steps {
		if c.Csh && step.Redirects {
			return nil, errors.New("csh has no 2> redirection, and would write a file or pass on the 2; leave it out")
		}
		where := setting{mayBeBSD: c.MayBeBSD, inLoginDirectory: dirs.onlyLogin()}
		stepUses, err := proveWords(step.Words, where)
		if err != nil {
			return nil, err
		}
		uses = append(uses, dirs.place(stepUses)...)
		if err := dirs.follow(step); err != nil {
			return nil, err
		}
	}
	return uses, nil
}

// directories tracks where the shell may be. A cd may fail, be skipped or run
// in a subshell, so that is often more than one place.
type directories struct {
	visited  []string       // the start, and the operand of every cd so far
	possible []string       // those of visited in which the next step may run
	previous shell.Operator // the one before the next step
}

func newDirectories(start string) *directories {
	return &directories{visited: []string{start}, possible: []string{start}, previous: shell.Sequence}
}

// onlyLogin reports whether the next step is sure to run in the login directory.
func (d *directories) onlyLogin() bool {
	return slices.Equal(d.possible, []string{""})
}

// place returns each of uses once for every directory that the shell may be in.
func (d *directories) place(uses []Use) []Use {
	var placed []Use
	for _, use := range uses {
		for _, dir := range d.possible {
			use.Dir = dir
			placed = append(placed, use)
		}
	}
	return placed
}

// follow moves past a step that has been proven.
func (d *directories) follow(step shell.Step) error {
	if step.Words[0] == "cd" {
		target := step.Words[1] // the form of cd has exactly one operand, which is absolute
		if len(d.visited) > maxDirectoryChanges || len(target) > pathname.MaxBytes {
			return errors.New("it changes directory too often or too deep to follow")
		}
		d.visited = append(d.visited, target)
		d.possible = d.visited
		// After || the cd may be skipped, and after | it runs in a subshell.
		alwaysRuns := d.previous == shell.Sequence || d.previous == shell.And
		if alwaysRuns && step.Then == shell.And {
			d.possible = []string{target}
		}
	}
	// What follows ; or || also runs when an earlier cd has failed.
	if step.Then == shell.Sequence || step.Then == shell.Or {
		d.possible = d.visited
	}
	d.previous = step.Then
	return nil
}
