package readonly

import (
	"fmt"
	"strings"

	"xops/policy/internal/show"
)

func init() { allForms = append(allForms, textForms...) }

// textForms are programs that cut, recode or sum up text. They are written for GNU
// coreutils 9.1, util-linux 2.38, binutils 2.40, glibc 2.36, file 5.44 and the xxd of Vim 9.
var textForms = []form{
	{
		names:          "cut",
		flags:          "-n -s -z --complement --only-delimited --zero-terminated",
		valued:         "-b -c -d -f --bytes --characters --delimiter --fields --output-delimiter",
		computed:       many,
		computedValues: "-b -c -f",
		output:         cuts,
		operands:       printsWith("--output-delimiter", recodes, files),
	},
	{
		names: "column",
		flags: "-t -x -L --table --fillrows --keep-empty-lines --table-noheadings",
		valued: "-c -H -N -o -R -s --output-width --output-separator --separator --table-columns --table-hide " +
			"--table-right",
		computed: many,
		output:   cuts,
		operands: files,
	},
	{names: "paste", flags: "-s -z --serial", valued: "-d --delimiters", computed: many, output: cuts, operands: files},
	{
		names:    "join",
		flags:    "-i --ignore-case --header --check-order --nocheck-order",
		valued:   "-1 -2 -a -e -j -o -t -v",
		computed: one,
		output:   cuts,
		operands: files,
	},
	{names: "expand, unexpand", flags: "-a -i", valued: "-t --tabs", computed: many, output: cuts, operands: files},
	{
		names:    "tr",
		flags:    "-c -C -d -s -t --complement --delete --squeeze-repeats --truncate-set1",
		computed: one,
		output:   recodes,
		operands: anyText,
	},
	{names: "rev", computed: many, output: recodes, operands: files},
	{
		names:    "fold, fmt",
		flags:    "-b -s -u --bytes --spaces",
		valued:   "-w --width",
		count:    true,
		computed: many,
		output:   recodes,
		operands: files,
	},
	// To the base64 of macOS, -i and -o name files.
	{names: "base64, base32", flags: "-d --decode", valued: "-w --wrap", computed: one, output: recodes, operands: oneFile},
	{
		names:    "strings",
		flags:    "-a -d -f -w --all --data --print-file-name",
		valued:   "-e -n -t --bytes --encoding --radix",
		count:    true,
		computed: many,
		output:   recodes,
		operands: noArgumentFiles(files),
	},
	{
		names:    "od",
		flags:    "-a -b -c -d -f -i -l -o -v -x --output-duplicates",
		valued:   "-A -j -N -t --address-radix --endian --format --read-bytes --skip-bytes",
		optional: "-w --width",
		computed: many,
		output:   recodes,
		operands: files,
	},
	{
		names:    "hexdump, hd",
		flags:    "-b -c -C -d -o -v -x --canonical --no-squeezing",
		valued:   "-e -n -s --length --skip",
		computed: many,
		output:   recodes,
		operands: files,
	},
	{
		names:    "xxd",
		flags:    "-a -b -e -i -p -ps -u",
		valued:   "-c -g -l -s",
		computed: one,
		output:   recodes,
		operands: unclustered(oneFile),
	},
	{
		names:      "iconv",
		flags:      "-c -l -s --list --silent",
		valued:     "-f -t --from-code --to-code",
		computed:   many,
		effectOnly: true,
		output:     recodes,
		// With any other slash, the name of an encoding is a file.
		operands: valuesMatch("-f -t --from-code --to-code", `\w[\w.:-]*(//(?i:TRANSLIT|IGNORE))*`, files),
	},
	// With -c, these would open the files that a list names.
	{
		names:    "md5sum, sha1sum, sha224sum, sha256sum, sha384sum, sha512sum, b2sum",
		flags:    "-b -t -z --binary --tag --text --zero",
		computed: many,
		output:   facts,
		operands: files,
	},
	{names: "shasum", flags: "-b -t --tag", valued: "-a --algorithm", computed: many, output: facts, operands: files},
	{names: "cksum, sum", computed: many, output: facts, operands: files},
	{
		// -C writes, -p sets times, -z runs programs, and -f and -m name more files.
		names: "file",
		flags: "-0 -b -h -i -k -L -N --brief --dereference --no-dereference --mime --mime-type --mime-encoding " +
			"--extension --keep-going --no-pad --print0",
		valued:     "-F --separator",
		computed:   many,
		effectOnly: true,
		output:     facts,
		operands:   files,
	},
}

// noArgumentFiles is for the programs of binutils. The guards refuse a computed word that starts with @.
func noArgumentFiles(then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		for _, word := range a.words {
			if strings.HasPrefix(word, "@") {
				return nil, fmt.Errorf("%s: @ names a file of arguments", show.Text(word))
			}
		}
		return then(a)
	}
}

// unclustered is for programs that take a word for one option, whatever follows
// its first letter: xxd -us 1 a has no -s, and writes a.
func unclustered(then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		for _, word := range a.words {
			option, _, _ := strings.Cut(word, "=")
			isWhole := word == "--" || a.has(word) || len(option) > len("-x") && a.has(option)
			if looksLikeOption(word) && !isWhole && !isNumber(word[2:]) {
				return nil, fmt.Errorf("write each option and value of %s as a word of its own", show.Text(word))
			}
		}
		return then(a)
	}
}
