package readonly

import (
	"errors"
	"slices"

	"xops/policy/internal/pathname"
)

// maxDirectoryChanges bounds the uses of cd in one command.
const maxDirectoryChanges = 8

// unknownDirectory stands for one that only the node knows.
const unknownDirectory = "/~"

// directories tracks where the shell may be, as far as the text tells. A cd may
// fail, be skipped or run in a subshell, so that is often more than one place.
type directories struct {
	visited  []string // the start, and the target of every cd so far
	possible []string // those of visited in which the next command may run
}

func newDirectories(start string) *directories {
	return &directories{visited: []string{start}, possible: []string{start}}
}

func (d *directories) changes() int { return len(d.visited) - 1 }

// onlyLogin reports whether the shell has been nowhere but in the login directory.
func (d *directories) onlyLogin() bool {
	return slices.Equal(d.visited, []string{""})
}

// forget gives up knowing which cd has taken effect.
func (d *directories) forget() { d.possible = d.visited }

// enter follows a cd that has succeeded.
func (d *directories) enter(target string) error {
	target = pathname.InDir(d.possible[len(d.possible)-1], target)
	if d.changes() == maxDirectoryChanges || len(target) > pathname.MaxBytes {
		return errors.New("it changes directory too often or too deep to follow")
	}
	d.visited = append(d.visited, target)
	d.possible = []string{target}
	return nil
}

// place returns use once for every directory that the shell may be in.
func (d *directories) place(use Use) []Use {
	if use.Elsewhere || pathname.IsAbs(use.Path) {
		return []Use{use}
	}
	var placed []Use
	for i, dir := range d.possible {
		use.Dir = dir
		use.IfCdFails = i < len(d.possible)-1
		placed = append(placed, use)
	}
	return placed
}
