package readonly

import (
	_ "embed"
	"errors"
	"slices"
	"strings"

	"xops/internal/base/shellquote"
)

var (
	//go:embed guards/git.sh
	gitSource    string
	gitFunctions = commentOrIndent.ReplaceAllString(gitSource, "")
)

func init() {
	refusals["repository"] = "on the node, the repository has no work tree by which to judge its paths"
	refusals["filter"] = "on the node, git's configuration names a filter, such as git-lfs, which git would run"
	refusals["object"] = "on the node, git would show content whose path is not known"
}

// disarmedGit starts git so that a repository's configuration has it neither run a program nor write.
var disarmedGit = []string{
	"env",
	// A partial clone fetches what it lacks. Versions that ignore the first variable obey the second.
	"GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=",
	"git", "--no-pager",
	// status and diff write the index when they find it stale.
	"--no-optional-locks", "-c", "diff.autoRefreshIndex=false",
	"-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null",
	// Signatures are checked by a program.
	"-c", "log.showSignature=false", "-c", "format.pretty=medium",
	"-c", "gpg.program=false", "-c", "gpg.x509.program=false", "-c", "gpg.ssh.program=false",
	// A submodule has a configuration of its own.
	"-c", "diff.submodule=short", "-c", "status.submoduleSummary=false", "-c", "submodule.recurse=false",
	// Merging again runs merge drivers.
	"-c", "log.diffMerges=separate",
	// These would change which files a patch shows, or how their names are listed.
	"-c", "log.follow=false", "-c", "diff.renames=true", "-c", "diff.relative=false", "-c", "core.quotePath=false",
}

// A gitRun is what one subcommand needs besides disarmedGit.
type gitRun struct {
	options       []string // they go before the caller's own
	showsNames    bool     // of files anywhere in the repository
	readsWorkTree bool
	checks        []string // commands that may use guards/git.sh
}

// gitSubcommand returns the words of the form's name after git and its options.
func (a *arguments) gitSubcommand() []string {
	words := a.name[1:]
	for isDashed(words[0]) {
		if words[0] == "-C" {
			words = words[1:]
		}
		words = words[1:]
	}
	return words
}

// runGit sends the subcommand, behind a script if the node must check something first.
func (a *arguments) runGit(run gitRun) ([]Use, error) {
	dirs := orWorkingDirectory(a.global.valuesOf("-C"))
	if len(dirs) > 1 || dirs[0] == "" || dirs[0] == "-" {
		return nil, errors.New("give -C once, with a directory")
	}
	uses := singly(usesOf(NamesBelow, dirs))
	git := slices.Clone(disarmedGit)
	git[slices.Index(git, "git")] = a.name[0]
	words := slices.Concat(a.gitSubcommand(), run.options, a.words)

	checks := run.checks
	if run.readsWorkTree {
		checks = slices.Insert(checks, 0, "xops_git_no_filters")
	}
	mayShowHiddenNames := run.showsNames && a.prover.command.HidesNames
	if len(checks) == 0 && !mayShowHiddenNames {
		a.runAs(slices.Concat(git, []string{"-C", dirs[0]}, words)...)
		return uses, nil
	}
	if inner, _ := a.innerProver(""); inner.unguardable != "" {
		return nil, errors.New(inner.unguardable)
	}
	body := slices.Concat(
		[]string{gitFunctions, "xops_dir=$1", "xops_git() { " + shellquote.Quote(git...) + ` -C "$xops_dir" "$@"; }`},
		[]string{"xops_git_top"},
		checks,
		[]string{"xops_git " + shellquote.Quote(words...)},
	)
	a.runAs("sh", "-c", a.adopt(script{body: strings.Join(body, "\n"), guarded: true}), "sh", dirs[0])
	return uses, nil
}
