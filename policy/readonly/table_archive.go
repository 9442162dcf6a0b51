package readonly

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
)

func init() { allForms = append(allForms, archiveForms...) }

// archiveForms show compressed files, and list archives. None shows a member of
// an archive, whose name no check on the node would see. They are written for gzip 1.12,
// bzip2 1.0.8, xz 5.4, zstd 1.5, GNU tar 1.34 and UnZip 6.0.
var archiveForms = []form{
	{names: "zcat, bzcat, xzcat, zstdcat", flags: "-f -q", computed: many, output: whole, operands: compressedFiles},
	{names: "zless, zmore", computed: many, effectOnly: true, output: whole, operands: compressedPagerOperands},
	{
		names:      "gzip, gunzip, xz, unxz, bzip2, bunzip2, zstd, unzstd",
		flags:      "-c -d -f -l -q -t -v --stdout --decompress --list --quiet --test --verbose",
		computed:   many,
		effectOnly: true,
		output:     whole,
		operands:   optionsFirst(compressorOperands),
	},
	{
		names:    "zgrep, zegrep, zfgrep, bzgrep, xzgrep, zstdgrep",
		flags:    "-a -c -E -F -h -H -i -l -L -n -P -q -s -v -w -x",
		valued:   "-A -B -C -e -m",
		computed: many,
		output:   lines,
		operands: optionsFirst(valuesMatch("-A -B -C -m", `[0-9]+`, compressedGrepOperands)),
	},
	{names: "tar", raw: true, computed: one, effectOnly: true, output: facts, operands: tarOperands},
	{
		names:      "unzip",
		flags:      "-l -q -t -v",
		computed:   one,
		effectOnly: true,
		output:     facts,
		operands:   optionsFirst(needsOption("-l -t -v", zipOperands)),
	},
	{
		names:      "zipinfo",
		flags:      "-1 -2 -h -l -m -s -t -T -v",
		computed:   one,
		effectOnly: true,
		output:     facts,
		operands:   optionsFirst(zipOperands),
	},
}

// optionsFirst is for programs that change files unless an option stops them.
// To some versions, an option after an operand is another operand.
func optionsFirst(then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		if !slices.Equal(a.words[len(a.words)-len(a.operands):], a.operands) {
			return nil, errors.New("put the options first")
		}
		return then(a)
	}
}

// compressedFiles minds that gzip reads NAME.gz if there is no NAME.
func compressedFiles(a arguments) ([]Use, error) {
	uses := orWithSuffix(".gz", usesOf(Content, a.operands))
	for _, operand := range a.operands {
		if !isComputed(operand) && operand != "-" && !lists(".gz .bz2 .xz .zst", path.Ext(operand)) {
			uses = append(uses, Use{Reach: Content, Path: operand + ".gz"})
		}
	}
	return uses, nil
}

// orWithSuffix has the node also report the name with suffix, where the name itself leads to no file.
func orWithSuffix(suffix string, uses []Use) []Use {
	for i := range uses {
		uses[i].suffix = suffix
	}
	return uses
}

func compressedPagerOperands(a arguments) ([]Use, error) {
	a.runAs(slices.Concat([]string{"gzip", "-cdf"}, a.operands)...)
	return compressedFiles(a)
}

// compressorOperands allows a test, a listing, or decompression to standard output.
func compressorOperands(a arguments) ([]Use, error) {
	decompresses := a.has("-d", "--decompress") || strings.Contains(path.Base(a.name[0]), "un")
	switch {
	case a.has("-l", "--list", "-t", "--test"):
		// Of several modes the last counts, so that xz -t -d replaces the file.
		if a.has("-d", "--decompress", "-f", "-c", "--stdout") {
			return nil, errors.New("give -l or -t without -c, -d and -f")
		}
		a.prints(facts)
	case !decompresses, len(a.operands) > 0 && !a.has("-c", "--stdout"):
		return nil, errors.New("it is read-only only with -dc, -l or -t")
	}
	return compressedFiles(a)
}

// unsafeInScripts are the characters that some versions of zgrep let reach eval or sed.
const unsafeInScripts = "'`\n"

var clusterWithValue = lazy.Compile(`^-[^-ABCem]+[ABCem]|^-e.`)

// compressedGrepOperands is for shell scripts around grep, which each take the words apart in their own way.
// They have no -o here, since the gateway cannot learn the secrets of a compressed file.
func compressedGrepOperands(a arguments) ([]Use, error) {
	for _, word := range a.words {
		if word == "" || word == "--" || strings.ContainsAny(word, unsafeInScripts) || clusterWithValue.MatchString(word) {
			return nil, instead(fmt.Errorf("its script may misread %s", show.Text(word)), "zcat FILE | grep")
		}
	}
	patterns := a.valuesOf("-e")
	if len(patterns) == 0 && len(a.operands) > 0 {
		patterns = a.operands[:1]
		a.operands = a.operands[1:]
	}
	if len(patterns) != 1 || isComputed(patterns[0]) {
		return nil, instead(errors.New("give one pattern, written out"), "zcat FILE | grep")
	}
	uses, err := compressedFiles(a)
	return without(unsafeInScripts+`|&\`, uses), err
}

// without bans characters from the computed words among uses.
func without(characters string, uses []Use) []Use {
	for i := range uses {
		if isComputed(uses[i].Path) {
			uses[i].Without = characters
		}
	}
	return uses
}

// tarListing is what may follow tar. The compressors that its options select are the system's own.
var tarListing = form{
	flags: "-j -J -t -v -z --list --verbose --gzip --bzip2 --xz --zstd --full-time --numeric-owner --utc " +
		"--wildcards",
	valued:         "-f --file --exclude",
	computedValues: "-f --file",
}

var (
	tarKey        = compileWhole(`[jJtvz]*f[jJtvz]*`)
	errTarListing = errors.New("it is read-only only as tar -tf ARCHIVE")
)

// tarOperands allows the listing of one archive, also in the old style: tar tvf NAME.
func tarOperands(a arguments) ([]Use, error) {
	words := slices.Clone(a.words)
	if len(words) > 0 && tarKey.MatchString(words[0]) {
		words[0] = "-" + strings.ReplaceAll(words[0], "f", "") + "f"
	}
	if len(words) == 0 || !isDashed(words[0]) {
		return nil, errTarListing
	}
	read, err := tarListing.read(words, false)
	if err != nil {
		return nil, err
	}
	archives := read.valuesOf("-f", "--file")
	// Without -f, it would open a tape or what TAPE names.
	if !read.has("-t", "--list") || len(archives) != 1 {
		return nil, errTarListing
	}
	if strings.Contains(archives[0], ":") {
		return nil, errors.New("a colon names an archive on another host")
	}
	return append(without(":", usesOf(Content, archives)), usesOf(Text, read.operands)...), nil
}

// zipOperands allows one archive, and patterns of members. unzip expands a pattern in the archive's name itself.
func zipOperands(a arguments) ([]Use, error) {
	const wildcards = "*?["
	if len(a.operands) == 0 || strings.ContainsAny(a.operands[0], wildcards) || slices.Contains(a.words, "--") {
		return nil, errors.New("give one archive, and no --, which turns an option off")
	}
	archive := orWithSuffix(".zip", usesOf(Content, a.operands[:1]))
	return append(without(wildcards, archive), usesOf(Text, a.operands[1:])...), nil
}
