package readonly

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
)

func init() {
	for _, f := range gitForms {
		f.globals = &gitGlobals
		f.effectOnly = true
		allForms = append(allForms, f)
	}
}

var gitGlobals = form{
	flags:          "-P --no-pager --no-optional-locks",
	valued:         "-C",
	computedValues: "-C",
	operands:       unclustered(none), // or gitSubcommand would take the directory in -PC DIR for the subcommand
}

// The options that log, show and diff share. Those that search the content of
// files (-S, -G, -L) are left out, since they would answer questions about secret ones.
const (
	gitPatchFlags = "-p -u --patch"
	gitDiffFlags  = gitPatchFlags + " -b -s -w --no-patch --name-only --name-status --numstat --shortstat --summary " +
		"--raw --no-color --no-ext-diff --no-renames --ignore-all-space --ignore-space-change"
	gitDiffOptional = "-U --unified --stat --color --abbrev --diff-filter"

	gitCommitFlags = "-E -F -i --all --oneline --graph --reverse --merges --no-merges --first-parent --follow " +
		"--abbrev-commit --no-decorate --date-order --topo-order --left-right --cherry-pick --all-match " +
		"--invert-grep --regexp-ignore-case --relative-date --parents --no-walk --simplify-by-decoration"
	gitCommitValued   = "-n --max-count --skip --since --after --until --before --author --committer --grep --date"
	gitCommitOptional = "--format --pretty --decorate --branches --tags --remotes"

	// These take the next word if there is one. It then counts as an operand, which is as harmless.
	gitRefFilters = "--contains --no-contains --merged --no-merged --points-at"
)

// gitForms are written for git 2.39, and need 2.15 or later. Each is sent as
// table_git_checks.go says, so that no repository can have it start a program.
var gitForms = []form{
	{
		names:    "git status",
		flags:    "-b -s --branch --short --long --show-stash --no-renames",
		optional: "-u --untracked-files --ignored --porcelain",
		output:   facts,
		operands: gitStatus,
	},
	{
		names:    "git log, git show",
		flags:    gitDiffFlags + " " + gitCommitFlags,
		valued:   gitCommitValued,
		optional: gitDiffOptional + " " + gitCommitOptional,
		count:    true,
		operands: unclustered(gitFormats(gitHistory)),
	},
	{
		names:    "git diff",
		flags:    gitDiffFlags + " --cached --staged",
		optional: gitDiffOptional,
		operands: unclustered(gitDiff),
	},
	{
		names:    "git blame",
		flags:    "-e -l -s -t -w --show-email",
		valued:   "-L --date",
		operands: gitBlame,
	},
	{
		names:    "git rev-list, git reflog show",
		flags:    gitCommitFlags + " --count",
		valued:   gitCommitValued,
		optional: gitCommitOptional,
		count:    true,
		operands: unclustered(gitFormats(gitRefs)),
	},
	{
		// An operand would be a subcommand, such as expire.
		names:    "git reflog, git stash list",
		flags:    "--oneline",
		valued:   "-n",
		optional: "--date",
		count:    true,
		operands: gitWith(none),
	},
	{
		names:    "git shortlog",
		flags:    "-e -n -s --all --email --numbered --summary --no-merges",
		optional: "--since --until",
		operands: gitRefs,
	},
	{
		names:    "git branch",
		flags:    "-a -r -v --all --remotes --verbose --list --show-current --no-color",
		valued:   "--sort --format",
		optional: gitRefFilters + " --color",
		operands: gitFormats(gitRefListing),
	},
	{
		names:    "git tag",
		flags:    "-l --list",
		valued:   "--sort --format",
		optional: gitRefFilters + " -n",
		operands: gitFormats(gitRefListing),
	},
	{
		names:    "git for-each-ref",
		valued:   "--sort --format --count",
		optional: gitRefFilters,
		operands: gitFormats(gitRefs),
	},
	{names: "git show-ref", flags: "-d -s --head --heads --tags --hash --verify", output: facts, operands: gitRefs},
	{
		names: "git rev-parse",
		flags: "-q --quiet --verify --show-toplevel --show-prefix --git-dir --absolute-git-dir --symbolic-full-name " +
			"--is-inside-work-tree --is-bare-repository --is-shallow-repository",
		optional: "--short --abbrev-ref",
		output:   facts,
		operands: gitRefs,
	},
	{
		// --dirty writes the index.
		names:    "git describe",
		flags:    "--all --always --tags --long --exact-match --first-parent",
		valued:   "--match --exclude",
		optional: "--abbrev",
		output:   facts,
		operands: gitRefs,
	},
	{names: "git merge-base", flags: "-a --all --is-ancestor", output: facts, operands: gitRefs},
	{
		// A second operand would be the new value.
		names:    "git symbolic-ref",
		flags:    "-q --quiet --short",
		output:   facts,
		operands: gitWith(allMatch(`HEAD|refs/[\w./-]+`)),
	},
	{
		names: "git ls-files",
		flags: "-c -d -i -m -o -s -u -z --cached --deleted --ignored --modified --others --stage --unmerged " +
			"--exclude-standard --directory --full-name --error-unmatch",
		output:   facts,
		operands: gitFileListing,
	},
	{names: "git ls-tree", flags: "-d -l -r -t --long --name-only --full-tree", output: facts, operands: gitFileListing},
	{names: "git check-ignore", flags: "-q -v --verbose", operands: gitFileListing},
	{
		names:    "git cat-file",
		flags:    "-e -s -t --batch-all-objects",
		optional: "--batch-check",
		output:   cuts, // it repeats the lines of its input
		operands: needsOption("-e -s -t --batch-check", gitRefs),
	},
	{names: "git count-objects", flags: "-H -v --human-readable --verbose", output: facts, operands: gitWith(none)},
	{names: "git worktree list", flags: "-v --porcelain", output: facts, operands: gitWith(none)},
	{names: "git remote", flags: "-v --verbose", operands: gitWith(none)},
	{names: "git remote get-url", flags: "--all --push", operands: gitWith(oneIdentifier)},
	{
		names:    "git config",
		flags:    "-l --list --get --get-all --global --local --system --show-origin --show-scope",
		operands: optionsFirst(gitConfig),
	},
}

// gitRefs is for subcommands that only look up the revisions or patterns that they are given.
var gitRefs = gitWith(anyText)

// gitWith sends a subcommand that needs no check on the node, if rule allows its operands.
func gitWith(rule operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		if _, err := rule(a); err != nil {
			return nil, err
		}
		return a.runGit(gitRun{})
	}
}

var (
	builtinFormat = compileWhole(`oneline|short|medium|full|fuller|reference|email|raw|t?format:.*|.*%.*`)
	// A signature is checked by a program, and %(describe) starts another git.
	activePlaceholder = lazy.Compile(`%[-+ ]?(G|\(describe)|signature`)
)

// gitFormats allows only formats that are written out: the configuration can give any other name a meaning.
func gitFormats(then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		for _, format := range a.valuesOf("--format", "--pretty") {
			if !builtinFormat.MatchString(format) {
				return nil, fmt.Errorf("%s is not a format of git's own", show.Text(format))
			}
		}
		if slices.ContainsFunc(a.valuesOf("--format", "--pretty", "--sort"), activePlaceholder.MatchString) {
			return nil, errors.New("its format has git start a program")
		}
		return then(a)
	}
}

// gitRefListing is for branch and tag, which make what an operand names unless they are listing.
func gitRefListing(a arguments) ([]Use, error) {
	if len(a.operands) > 0 && !a.has(strings.Fields("-l --list "+gitRefFilters)...) {
		return nil, instead(errors.New("it would make a branch or tag of that name"), "--list PATTERN")
	}
	if a.has("--show-current") {
		return gitWith(none)(a)
	}
	return a.runGit(gitRun{options: []string{"--list"}})
}

func gitFileListing(a arguments) ([]Use, error) {
	return a.runGit(gitRun{showsNames: true, readsWorkTree: a.has("-d", "-m", "--deleted", "--modified")})
}

// withoutSubmodules keeps git out of a submodule's work tree, where its configuration would apply.
const withoutSubmodules = "--ignore-submodules=dirty"

func gitStatus(a arguments) ([]Use, error) {
	return a.runGit(gitRun{options: []string{withoutSubmodules}, readsWorkTree: true})
}

// harmlessGitSetting matches the settings that hold no secret but in a URL, where a mask finds it.
var harmlessGitSetting = compileWhole(`(?i)user\.(name|email)|remote\.[\w.-]+\.(url|pushurl|fetch)|` +
	`branch\.[\w./-]+\.(remote|merge|rebase)|core\.(autocrlf|bare|filemode|ignorecase|editor)|` +
	`init\.defaultbranch|pull\.(rebase|ff)|push\.default|safe\.directory`)

func gitConfig(a arguments) ([]Use, error) {
	isListing := a.has("-l", "--list") && len(a.operands) == 0
	// A second operand would be the new value, and a word without a dot a subcommand.
	isQuery := len(a.operands) == 1 && strings.Contains(a.operands[0], ".")
	if !isListing && !isQuery {
		return nil, errors.New("it is read-only only with the name of one setting")
	}
	if isListing || !harmlessGitSetting.MatchString(a.operands[0]) {
		a.showsSecret("its settings may hold tokens")
	}
	return a.runGit(gitRun{})
}
