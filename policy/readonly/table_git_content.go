package readonly

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"xops/internal/base/shellquote"
	"xops/policy/internal/show"
)

// The subcommands here can show the content of files, past or present. Before
// they do, the node reports each file's path, and sends its text to be learned.

var withoutDiffPrograms = []string{"--no-ext-diff", "--no-textconv"}

func gitHistory(a arguments) ([]Use, error) {
	isShow := a.name[len(a.name)-1] == "show"
	if isShow && len(a.operands) == 1 && strings.Contains(a.operands[0], ":") {
		return gitFileAtRevision(a)
	}
	run := gitRun{options: withoutDiffPrograms, showsNames: true}
	switch {
	case a.showsPatch(isShow):
		return a.runGitPatch(run)
	case isShow: // it prints a blob, whatever its options
		checks, err := a.commitChecks()
		if err != nil {
			return nil, err
		}
		run.checks = checks
	}
	return a.runGit(run)
}

// showsPatch reports whether the options have git print a patch, which some subcommands do by default.
func (a *arguments) showsPatch(byDefault bool) bool {
	if a.has(strings.Fields(gitPatchFlags + " -U --unified")...) {
		return true
	}
	return byDefault && !a.has("-s", "--no-patch", "--name-only", "--name-status", "--numstat", "--shortstat",
		"--stat", "--summary", "--raw")
}

func gitDiff(a arguments) ([]Use, error) {
	// With a path outside the work tree, git compares any two files.
	for _, operand := range a.operands {
		if path.IsAbs(operand) || slices.Contains(strings.Split(operand, "/"), "..") {
			return nil, fmt.Errorf("%s may lie outside the repository", show.Text(operand))
		}
	}
	revisions := a.revisions()
	comparesCommits := a.has("--cached", "--staged") || len(revisions) == 2
	if a.has("--name-only", "--name-status", "--raw") && !a.has("--cached", "--staged") {
		// Since it may not refresh the index, it would list files that were only touched.
		if !comparesCommits {
			return nil, instead(errors.New("it would have to write the index"), "git status --short")
		}
		if !slices.Contains(a.words, "--") {
			a.words = append(slices.Clone(a.words), "--") // or the two may be files
		}
	}
	run := gitRun{options: append([]string{withoutSubmodules}, withoutDiffPrograms...), readsWorkTree: true}
	if a.showsPatch(true) {
		return a.runGitPatch(run)
	}
	return a.runGit(run)
}

// revisions returns the operands before --, with each range as its two ends. Some may be paths.
func (a *arguments) revisions() []string {
	operands := a.operands
	if i := slices.Index(a.words, "--"); i >= 0 {
		operands = operands[:len(operands)-len(a.words[i+1:])]
	}
	var revisions []string
	for _, operand := range operands {
		for end := range strings.SplitSeq(strings.Replace(operand, "...", "..", 1), "..") {
			revisions = append(revisions, strings.TrimPrefix(end, "^"))
		}
	}
	return revisions
}

// commitChecks has the node refuse an operand that names content without its path.
func (a *arguments) commitChecks() ([]string, error) {
	revisions := a.revisions()
	for _, revision := range revisions {
		if strings.Contains(revision, ":") {
			return nil, instead(fmt.Errorf("%s may name a file's content", show.Text(revision)), "git show REVISION:PATH")
		}
	}
	return []string{shellquote.Quote(append([]string{"xops_git_commits"}, revisions...)...)}, nil
}

// gitLayoutOptions change how a patch looks, but not which files it has.
const gitLayoutOptions = gitPatchFlags + " -b -s -w -U --unified --no-patch --name-only --name-status --numstat " +
	"--shortstat --stat --summary --raw --color --oneline --format --pretty --ignore-all-space " +
	"--ignore-space-change"

// runGitPatch first asks git for the names of the patch's files, and then for their whole text.
func (a *arguments) runGitPatch(run gitRun) ([]Use, error) {
	if a.has("--follow", "--graph", "--diff-filter") {
		return nil, errors.New("with --follow, --graph or --diff-filter, a patch's files cannot be told beforehand")
	}
	checks, err := a.commitChecks()
	if err != nil {
		return nil, err
	}
	selection := slices.DeleteFunc(slices.Clone(a.words), func(word string) bool {
		option, _, _ := strings.Cut(word, "=")
		return lists(gitLayoutOptions, option) || strings.HasPrefix(word, "-U")
	})
	// A renamed file is listed under both its names.
	query := slices.Concat(a.gitSubcommand(), run.options, []string{"--no-color", "--no-renames"})
	if query[0] != "diff" {
		query = append(query, "--format=")
	}
	names := slices.Concat([]string{"xops_git_names"}, query, []string{"--name-only"}, selection)
	text := slices.Concat([]string{"xops_git"}, query, []string{"--patch", "--unified=100000"}, selection)
	learnText := shellquote.Quote(text...) + " 2>/dev/null | cut -c2- | " + a.learnInput()
	run.checks = append(checks, shellquote.Quote(names...), learnText)
	return a.runGit(run)
}

// learnInput returns the end of a pipeline that shows the gateway what it is
// given. The tap sends no more than head passes, and head spares git the rest.
func (a *arguments) learnInput() string {
	return "head -c 262144 | " + a.prover.sender("xops_tap", learn) + " >/dev/null"
}

var plainRevision = compileWhole(`\w[\w./~^-]*`)

// gitFileAtRevision is git show REVISION:PATH, where the path starts at the top of the work tree.
func gitFileAtRevision(a arguments) ([]Use, error) {
	revision, name, _ := strings.Cut(a.operands[0], ":")
	isOneRevision := plainRevision.MatchString(revision) && !strings.Contains(revision, "..")
	if len(a.words) != 1 || !isOneRevision || !isPlainBelow(name) {
		return nil, errors.New("give only REVISION:PATH, with the path from the top of the repository")
	}
	return a.runGit(gitRun{options: withoutDiffPrograms, checks: []string{
		"xops_git_commits " + quote(revision),
		`xops_paths c "$xops_top"/` + quote(name),
		"xops_git cat-file blob " + quote(a.operands[0]) + " 2>/dev/null | " + a.learnInput(),
	}})
}

// isPlainBelow reports whether name leads down from a directory, without . or .. in it.
func isPlainBelow(name string) bool { return fs.ValidPath(name) && name != "." }

// gitBlame allows one file as it is in the work tree. It needs git 2.23.
func gitBlame(a arguments) ([]Use, error) {
	if len(a.operands) != 1 || !isPlainBelow(strings.TrimPrefix(a.operands[0], "./")) {
		return nil, errors.New("give one file, by its path from the working directory")
	}
	return a.runGit(gitRun{
		// An error would quote the file of revisions, which may be any file.
		options:       []string{"--no-textconv", "--no-ignore-revs-file"},
		readsWorkTree: true,
		checks: []string{
			`xops_name=$xops_top/$(xops_git rev-parse --show-prefix)` + quote(a.operands[0]),
			`xops_paths c "$xops_name"`,
			a.prover.sender("xops_files", learn) + ` "$xops_name"`,
			// If this is no file, git would take it for a revision.
			`[ -f "$xops_name" ] || xops_refuse object`,
		},
	})
}
