package readonly

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"xops/policy/internal/show"
)

//go:embed guards/grep.sh
var grepSource string

// grepWalkOptions are not sent. The walk takes the place of those that choose
// files, and colour would get into the names that it passes on.
var grepWalkOptions = strings.Fields("-r -R --recursive --dereference-recursive --include --exclude --exclude-dir --color --colour")

// walkGrep sends a recursive grep as grep.sh, which finds the files itself and so
// can leave out the Exclusions. pattern is empty if an option gives it.
func (a *arguments) walkGrep(pattern, searched []string) ([]Use, error) {
	roots := orWorkingDirectory(searched)
	if !a.canWalk() || slices.Contains(roots, "-") {
		// As it is, it passes only in the trees that hold no secrets.
		named := slices.Concat(searched, a.lateValues)
		return slices.Concat(usesOf(Content, named), usesOf(ContentBelow, slices.Concat(roots, a.lateValues))), nil
	}
	if len(a.lateValues) > 0 {
		a.notSafe() // as the caller wrote it, a BSD would search those words too
	}
	choice, err := a.grepFileChoice()
	if err != nil {
		return nil, err
	}
	excluded := a.exclusions()
	variables := setList("xops_grep", a.name) +
		setList("xops_choice", choice) +
		setList("xops_secret", secretTests(excluded))
	if a.has("-R", "--dereference-recursive") {
		variables += "xops_links=l\n"
	}
	if len(searched) == 0 {
		variables += "xops_bare=yes\n"
	}
	if !a.has("-c", "-l", "-L", "-q", "--count", "--files-with-matches", "--files-without-match", "--quiet", "--silent") {
		variables += "xops_lines=yes\nxops_learn() { " + a.prover.sender("xops_files", learn) + ` "$@"; }` + "\n"
	}
	if a.has("-q", "--quiet", "--silent") {
		variables += "xops_quiet=yes\n"
	}

	options := a.optionsExcept(grepWalkOptions...)
	for _, word := range a.words {
		isContext := isDashed(word) && isNumber(word[1:]) && !slices.Contains(slices.Concat(a.values, a.operands), word)
		if isContext {
			options = append(options, "-C", word[1:])
		}
	}
	if len(pattern) > 0 {
		options = append(options, "-e", pattern[0])
	}
	shell := []string{"sh", "-c", a.ownScript(variables, grepSource), "sh", strconv.Itoa(len(options))}
	a.runAs(slices.Concat(shell, options, roots)...)
	return usesOf(Walked, roots), nil
}

// grepFileChoice turns --include and its like into the start of find's expression.
// It ends before the test for secrets, so that a file which is not wanted is not counted.
func (a *arguments) grepFileChoice() ([]string, error) {
	included, excluded, excludedDirs := a.valuesOf("--include"), a.valuesOf("--exclude"), a.valuesOf("--exclude-dir")
	for _, glob := range slices.Concat(included, excluded, excludedDirs) {
		if isComputed(glob) || glob == "" || strings.Contains(glob, "/") {
			return nil, fmt.Errorf("%s is not a glob of names that is written out", show.Text(glob))
		}
	}
	var choice []string
	if len(excludedDirs) > 0 {
		choice = slices.Concat(choice, []string{"-type", "d"}, grouped(AnyMatches("-name", excludedDirs)), []string{"-prune", "-o"})
	}
	if len(excluded) > 0 {
		choice = slices.Concat(choice, []string{"!", "-type", "d"}, grouped(AnyMatches("-name", excluded)), []string{"-o"})
	}
	if len(included) > 0 {
		choice = slices.Concat(choice, []string{"!", "-type", "d", "!"}, grouped(AnyMatches("-name", included)), []string{"-o"})
	}
	return choice, nil
}

// secretTests are the tests of find for what a walk over content must leave out.
func secretTests(excluded Exclusions) []string {
	names := append(slices.Clone(excluded.Names), "core") // its name is harmless, but it holds a process's memory
	return slices.Concat(
		AnyMatches("-iname", names), []string{"-o"},
		AnyMatches("-iname", excluded.Dirs), []string{"-o"},
		AnyMatches("-ipath", excluded.Paths), []string{"-o"},
		[]string{"!", "-type", "d"}, grouped(AnyMatches("-ipath", excluded.State)), []string{"!", "-iname", "*[!0-9]*.log"},
	)
}

func grouped(tests []string) []string { return slices.Concat([]string{"("}, tests, []string{")"}) }
