package readonly

import (
	"errors"
	"slices"
	"strings"

	"xops/internal/base/lazy"
)

// contentForms are programs that show files, or their lines. They are written for GNU
// coreutils 9.1, grep 3.8 and diffutils 3.8. An option is left out if it is
// known to take a value in one of GNU, BusyBox and the BSDs, and none in another.
var contentForms = []form{
	{
		names: "cat",
		flags: "-A -b -e -E -n -s -t -T -u -v --number --number-nonblank --show-all --show-ends --show-tabs " +
			"--show-nonprinting --squeeze-blank",
		computed: many,
		output:   whole,
		operands: catOperands,
	},
	{
		names:      "less, more",
		flags:      "-F -i -n -N -r -R -S -X",
		computed:   many,
		effectOnly: true,
		output:     whole,
		operands:   pagerOperands,
	},
	{
		names:          "head",
		flags:          "-q -v -z --quiet --silent --verbose --zero-terminated",
		valued:         "-c -n --lines --bytes",
		count:          true,
		computed:       many,
		computedValues: "-c -n --lines --bytes",
		output:         lines,
		operands:       printsWith("-c --bytes", cuts, files),
	},
	{
		names:          "tail",
		flags:          "-f -F -q -r -v -z --quiet --silent --verbose --retry --zero-terminated",
		valued:         "-c -n -s --lines --bytes --pid --sleep-interval",
		optional:       "--follow",
		count:          true,
		computed:       many,
		computedValues: "-c -n --lines --bytes --pid",
		output:         lines,
		operands:       printsWith("-c --bytes", cuts, files),
	},
	{names: "tac", computed: many, output: lines, operands: files},
	{
		names: "nl",
		flags: "-p --no-renumber",
		valued: "-b -i -n -s -v -w --body-numbering --line-increment --number-format --number-separator " +
			"--starting-line-number --number-width",
		computed: many,
		output:   lines,
		operands: files,
	},
	{
		names:    "wc",
		flags:    "-c -l -L -m -w --bytes --chars --lines --words --max-line-length",
		computed: many,
		output:   facts,
		operands: files,
	},
	{
		names: "grep, egrep, fgrep",
		flags: "-a -b -c -E -F -G -h -H -i -I -l -L -n -o -P -q -r -R -s -T -U -v -w -x -z -Z --extended-regexp " +
			"--fixed-strings --basic-regexp --perl-regexp --ignore-case --no-ignore-case --invert-match " +
			"--word-regexp --line-regexp --count --files-with-matches --files-without-match --only-matching " +
			"--quiet --silent --no-messages --line-number --with-filename --no-filename --text --recursive " +
			"--line-buffered --byte-offset --initial-tab --no-group-separator --binary",
		valued: "-A -B -C -e -m --regexp --max-count --after-context --before-context --context --include " +
			"--exclude --exclude-dir --binary-files --group-separator",
		optional:       "--color --colour",
		readsFile:      "-f --file",
		count:          true,
		dashedPattern:  true,
		computed:       many,
		dashedValues:   "-e --regexp",
		computedValues: "-A -B -C -e -f -m --regexp --file",
		output:         lines,
		operands:       grepOperands,
	},
	{
		names: "sort",
		flags: "-b -c -C -d -f -g -h -i -m -M -n -r -R -s -u -V -z --numeric-sort --human-numeric-sort " +
			"--general-numeric-sort --version-sort --month-sort --random-sort --reverse --unique --ignore-case " +
			"--stable --ignore-leading-blanks --dictionary-order --ignore-nonprinting --merge --zero-terminated",
		valued:   "-k -t --key --field-separator",
		optional: "--check",
		computed: many,
		output:   lines,
		operands: files,
	},
	{
		names:    "uniq",
		flags:    "-c -d -D -i -u -z --count --repeated --unique --ignore-case --zero-terminated",
		valued:   "-f -s -w --skip-fields --skip-chars --check-chars",
		optional: "--all-repeated --group",
		computed: many,
		output:   lines,
		operands: oneFile,
	},
	{names: "shuf", valued: "-n --head-count", computed: many, effectOnly: true, output: lines, operands: files},
	{
		names:    "comm",
		flags:    "-1 -2 -3 -z --check-order --nocheck-order --total",
		valued:   "--output-delimiter",
		computed: many,
		output:   lines,
		operands: files,
	},
	{
		names: "diff",
		flags: "-a -b -B -c -d -E -i -N -p -q -r -s -t -T -u -w -y -Z --brief --side-by-side --normal --text " +
			"--suppress-common-lines --left-column --ignore-all-space --ignore-case --ignore-space-change " +
			"--ignore-blank-lines --ignore-trailing-space --strip-trailing-cr --report-identical-files " +
			"--minimal --new-file --recursive --no-dereference --expand-tabs --show-c-function",
		valued:   "-C -I -U -W -x --width --label --exclude --ignore-matching-lines",
		optional: "--unified --context --color",
		computed: one,
		output:   lines,
		operands: printsWith("-t -y --expand-tabs --side-by-side -p --show-c-function", cuts, diffOperands),
	},
	{
		names:    "cmp",
		flags:    "-b -l -s --silent --quiet --print-bytes --verbose",
		valued:   "-i -n --bytes --ignore-initial",
		computed: one,
		output:   facts,
		operands: printsWith("-b -l --print-bytes --verbose", recodes, files),
	},
}

// printsWith gives a program another output if it has any of options.
func printsWith(options string, o output, then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		if a.has(strings.Fields(options)...) {
			a.prints(o)
		}
		return then(a)
	}
}

// catOperands minds that most options put marks in the text, which may part a secret from its name.
func catOperands(a arguments) ([]Use, error) {
	if len(a.options) > 0 {
		a.prints(cuts)
	}
	return files(a)
}

// pagerOperands sends cat, which is what a pager comes to without a terminal.
// The pager itself would run the programs that LESSOPEN names.
func pagerOperands(a arguments) ([]Use, error) {
	if slices.ContainsFunc(a.operands, func(operand string) bool { return strings.HasPrefix(operand, "+") }) {
		return nil, instead(errors.New("+ starts a command of the pager"), "cat, tail or grep")
	}
	a.runAs(slices.Concat([]string{"cat"}, a.operands)...)
	return files(a)
}

func grepOperands(a arguments) ([]Use, error) {
	if slices.Contains(a.words, "--context") {
		return nil, errors.New("only some versions take the word after --context; use -C")
	}
	if a.has("-o", "--only-matching") {
		a.prints(cuts)
	}
	var pattern []string
	searched := a.operands
	patternIsOption := a.has("-e", "-f", "--regexp", "--file")
	if !patternIsOption && len(searched) > 0 {
		pattern, searched = searched[:1], searched[1:]
	}
	if a.has("-r", "-R", "--recursive", "--dereference-recursive") {
		uses, err := a.walkGrep(pattern, searched)
		return append(uses, usesOf(Text, pattern)...), err
	}
	return slices.Concat(usesOf(Text, pattern), usesOf(Content, slices.Concat(searched, a.lateValues))), nil
}

// diffOperands reckons with directories, of which diff prints the files that differ.
func diffOperands(a arguments) ([]Use, error) {
	if len(a.operands) != 2 {
		return nil, errors.New("give two files")
	}
	named := slices.Concat(a.operands, a.lateValues)
	isRecursive := a.has("-r", "--recursive")
	if !a.has("-q", "--brief") {
		if isRecursive {
			return nil, instead(errors.New("it would show files that no check has seen"), "diff -rq")
		}
		return comparedFiles(a, named), nil
	}
	a.prints(facts)
	uses := usesOf(Content, named)
	if isRecursive {
		a.notSafe()
		uses = append(uses, usesOf(NamesBelow, named)...)
	}
	return uses, nil
}

// nameOfFile matches the names that directories do not have.
var nameOfFile = lazy.Compile(`(` +
	`\w\.(conf|cfg|cnf|ini|txt|log|json|ya?ml|toml|xml|csv|md|html|sh|py|php|rb|go|ts|css|c|h|sql|tf)|` +
	`\w\.(repo|rules|crt|out|list|service|properties)|` +
	`_config|^/etc/(hosts|fstab|passwd|group|crontab))$`)

// comparedFiles has the node refuse a directory. If one is named as files are, so is the other taken to be.
func comparedFiles(a arguments, named []string) []Use {
	uses := usesOf(NoDirectory, named)
	for i := range uses {
		uses[i].LooksLikeFile = slices.ContainsFunc(a.operands, nameOfFile.MatchString)
	}
	return uses
}
