package readonly

import (
	"errors"
	"path"
	"regexp"
	"slices"
)

// contentForms are programs that show the content of files.
var contentForms = []form{
	{
		names: "cat",
		flags: "-A -b -e -E -n -s -t -T -u -v --number --number-nonblank --show-all --show-ends --show-tabs " +
			"--squeeze-blank",
		computed: many,
		output:   whole,
		operands: files,
	},
	{
		names:    "head",
		flags:    "-q -v --quiet --verbose",
		valued:   "-c -n --lines --bytes",
		count:    true,
		computed: many,
		output:   lines,
		operands: files,
	},
	{
		names:    "tail",
		flags:    "-f -F -q -v --quiet --verbose --retry",
		valued:   "-c -n --lines --bytes",
		optional: "--follow",
		count:    true,
		computed: many,
		output:   lines,
		operands: files,
	},
	{names: "tac, rev, cksum, sum", computed: many, output: recodes, operands: files},
	{names: "zcat, bzcat, xzcat, zstdcat", flags: "-f", operands: files},
	{names: "nl", valued: "-b -n -s -v -w", computed: many, output: lines, operands: files},
	{names: "wc", flags: "-c -l -L -m -w --bytes --chars --lines --words --max-line-length", computed: many, output: facts, operands: files},
	{
		names: "grep, egrep, fgrep",
		flags: "-a -b -c -E -F -G -h -H -i -I -l -L -n -o -P -q -r -R -s -v -w -x -z -Z --extended-regexp " +
			"--fixed-strings --perl-regexp --ignore-case --invert-match --word-regexp --line-regexp " +
			"--count --files-with-matches --files-without-match --only-matching --quiet --silent " +
			"--no-messages --line-number --with-filename --no-filename --text --recursive --line-buffered",
		valued: "-A -B -C -e -m --regexp --max-count --after-context --before-context --context --include " +
			"--exclude --exclude-dir --binary-files",
		optional:      "--color --colour",
		readsFile:     "-f --file",
		count:         true,
		dashedPattern: true,
		computed:      many,
		output:        lines,
		operands:      grepOperands,
	},
	{
		names:    "zgrep",
		flags:    "-a -c -E -F -h -H -i -l -n -o -v -w -x",
		valued:   "-A -B -C -e -m",
		operands: onlyPlainWords(grepOperands),
	},
	{
		names:    "cut",
		flags:    "-s --complement --only-delimited",
		valued:   "-b -c -d -f --bytes --characters --delimiter --fields --output-delimiter",
		computed: many,
		output:   cuts,
		operands: files,
	},
	{
		names: "sort",
		flags: "-b -c -C -d -f -g -h -i -M -n -r -R -s -u -V --numeric-sort --human-numeric-sort " +
			"--general-numeric-sort --version-sort --reverse --unique --ignore-case --stable",
		valued:   "-k -t --key --field-separator",
		computed: many,
		output:   lines,
		operands: files,
	},
	{
		names:    "uniq",
		flags:    "-c -d -D -i -u --count --repeated --unique --ignore-case",
		valued:   "-f -s -w",
		computed: many,
		output:   lines,
		operands: oneFile,
	},
	{names: "tr", flags: "-c -C -d -s", operands: anyText},
	{names: "column", flags: "-t -x", valued: "-c -s", computed: many, output: cuts, operands: files},
	{names: "paste", flags: "-s", valued: "-d", operands: files},
	{names: "comm", flags: "-1 -2 -3", operands: files},
	{names: "join", flags: "-i", valued: "-1 -2 -a -j -t -v", operands: files},
	{names: "fold, fmt", flags: "-s", valued: "-w", operands: files},
	{names: "expand", valued: "-t", operands: files},
	{
		names: "diff",
		flags: "-a -b -B -c -i -q -s -u -w -y --brief --side-by-side --suppress-common-lines " +
			"--ignore-all-space --ignore-case",
		valued:   "-C -U -W",
		optional: "--unified --color",
		operands: diffOperands,
	},
	{names: "cmp", flags: "-b -l -s --silent", valued: "-n", operands: files},
	{
		names:    "md5sum, sha1sum, sha224sum, sha256sum, sha384sum, sha512sum, b2sum",
		flags:    "-b -t --tag",
		computed: many,
		output:   facts,
		operands: files,
	},
	{names: "shasum", valued: "-a", operands: files},
	{names: "base64", flags: "-d --decode", valued: "-w", computed: many, output: recodes, operands: oneFile},
	{
		names:    "strings",
		flags:    "-a",
		valued:   "-n -t",
		operands: noWordMatches(`^@`, "@ names a file of arguments", files),
	},
	{names: "od", flags: "-a -b -c -d -o -v -x", valued: "-A -j -N -t", operands: files},
	{names: "hexdump", flags: "-b -c -C -d -o -v -x", valued: "-n -s", operands: files},
	{names: "xxd", valued: "-c -g -l -s", operands: separateValues(oneFile)},
	{names: "jq", flags: "-c -C -e -M -r -S --raw-output --compact-output --sort-keys", operands: jqOperands},
	{
		names:     "openssl x509",
		flags:     "-noout -text -dates -enddate -startdate -subject -issuer -serial -fingerprint -sha256",
		valued:    "-checkend -ext",
		readsFile: "-in",
		operands:  noWordMatches(`:`, "a URL would be fetched", none),
	},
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

var jqSelection = compileWhole(`(\.\w*)+|keys|length`)

// jqOperands allows a filter that only selects: env, for one, would print the environment.
func jqOperands(a arguments) ([]Use, error) {
	if len(a.operands) == 0 || !jqSelection.MatchString(a.operands[0]) {
		return nil, errors.New("give a filter that only selects, such as .a.b, keys or length")
	}
	a.operands = a.operands[1:]
	return files(a)
}

// nameOfFile matches the names that directories do not have.
var nameOfFile = regexp.MustCompile(`(` +
	`\w\.(conf|cfg|cnf|ini|txt|log|json|ya?ml|toml|xml|csv|md|html|sh|py|php|rb|go|ts|css|c|h|sql|tf)|` +
	`\w\.(repo|rules|crt|out|list|service|properties)|` +
	`_config|^/etc/(hosts|fstab|passwd|group|crontab))$`)

// diffOperands reckons with two directories, of which diff prints the files that differ.
func diffOperands(a arguments) ([]Use, error) {
	if len(a.operands) != 2 {
		return nil, errors.New("give two files")
	}
	uses := usesOf(Content, slices.Concat(a.operands, a.lateValues))
	for i, operand := range a.operands {
		if nameOfFile.MatchString(operand) {
			// If the other is a directory, diff reads the file of this name in it.
			other := a.operands[1-i]
			return append(uses, Use{Reach: Content, Path: other + "/" + path.Base(operand)}), nil
		}
	}
	if a.has("-q", "--brief") {
		return uses, nil
	}
	return append(uses, usesOf(ContentBelow, a.operands)...), nil
}
