package readonly

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
	"xops/policy/shell"
)

const maxPlainDirs = 8

type Access int

const (
	Read Access = iota
	List
	ListTree
	ReadTree
)

type Command struct {
	Text, Cwd string
	BSD       bool
}

func Prove(c Command, check func(Access, string, []string) error) error {
	steps, err := shell.Parse(c.Text)
	if err != nil {
		return err
	}
	// A cd may fail or be skipped, so keep every directory the shell may be in.
	visited := []string{c.Cwd}
	dirs, before := visited, ";"
	if c.Cwd != "" {
		if err := check(List, c.Cwd, dirs); err != nil {
			return err
		}
	}
	for _, s := range steps {
		uses, err := readOnly(s.Words)
		if err != nil {
			return err
		}
		if c.BSD && s.Words[0] == "ps" && slices.ContainsFunc(s.Words, psDashE.MatchString) {
			return errors.New("on BSD, ps -e prints process environments; use ps aux")
		}
		for _, u := range uses {
			if err := check(u.access, u.path, dirs); err != nil {
				return err
			}
		}
		if s.Words[0] == "cd" {
			if len(visited) > maxPlainDirs || len(s.Words[1]) > pathname.MaxBytes {
				return errors.New("it changes directory too often or too deep to follow")
			}
			visited = append(visited, s.Words[1])
			dirs = visited
			if s.Then == "&&" && (before == ";" || before == "&&") {
				dirs = s.Words[1:]
			}
		}
		if before = s.Then; before == ";" || before == "||" {
			dirs = visited
		}
	}
	return nil
}

// A use is a path that a command touches, and how.
type use struct {
	access Access
	path   string
}

// readOnly finds words in the table of read-only programs, and returns the paths they touch.
func readOnly(words []string) ([]use, error) {
	for n := min(len(words), maxQueryWords); n > 0; n-- {
		name := strings.Join(words[:n], " ")
		if q, ok := queriesByName()[name]; ok {
			uses, err := q.check(words[n:])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			return uses, nil
		}
	}
	var known []string
	for name := range queriesByName() {
		if rest, ok := strings.CutPrefix(name, words[0]+" "); ok {
			known = append(known, rest)
		}
	}
	if slices.Sort(known); known != nil {
		return nil, fmt.Errorf("%s is read-only only with: %s", words[0], strings.Join(known, ", "))
	}
	return nil, fmt.Errorf("%s is not a known read-only program", show.Text(words[0]))
}
