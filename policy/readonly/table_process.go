package readonly

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// processForms are programs that show processes and load.
var processForms = []form{
	{
		names:    "ps",
		flags:    "-a -A -d -e -f -F -H -j -l -L -T -w -x -y --forest --no-headers --no-header",
		valued:   "-C -g -G -o -p -t -u -U --sort --pid --ppid --user --format",
		operands: onlyPlainWords(psOperands),
	},
	{
		names:    "pgrep",
		flags:    "-a -c -f -i -l -n -o -v -x --count --full --list-name --list-full --exact --newest --oldest",
		valued:   "-d -g -G -P -s -t -u -U",
		operands: anyText,
	},
	{names: "pidof", flags: "-s -x", operands: anyText},
	{names: "pstree", flags: "-a -A -c -g -h -l -n -p -s -S -t -T -u -U", operands: oneIdentifier},
	{names: "top", flags: "-1 -b -c -H -i", valued: "-d -n -o -p -u -U -w", operands: needsOption("-b", none)},
	{names: "pmap", flags: "-d -q -x -X", operands: numbers},
	{
		names:    "fuser",
		flags:    "-m -u -v",
		valued:   "-n",
		operands: separateValues(noWordMatches(`,`, "that would look up a host", paths)),
	},
	{names: "pwdx", operands: numbers},
	{
		names:    "lsof",
		flags:    "-a -l -n -P -R -t -U -w",
		valued:   "-c -d -p -s -u",
		optional: "-i",
		operands: onlyPlainWords(lsofOperands),
	},
	{names: "vmstat", flags: "-a -d -D -f -m -n -s -t -w --wide --stats", valued: "-S", operands: numbers},
	{names: "iostat", flags: "-c -d -h -k -m -N -p -t -x -y -z", operands: eachMatches(`\w+`)},
	{names: "mpstat", flags: "-A -u", valued: "-I -P", operands: separateValues(numbers)},
	{names: "pidstat", flags: "-d -h -l -r -s -t -u -w", valued: "-C -p", operands: separateValues(numbers)},
	{
		names:    "sar",
		flags:    "-b -B -d -p -q -r -S -u -w -W",
		valued:   "-n -P -s -e",
		operands: separateValues(numbers),
	},
	{names: "ipcs", flags: "-a -l -m -q -s -u", operands: none},
}

// lsofOperands rules out the options with a plus but +d, +D, +L and +L1; an
// address after @; and -s without its PROTOCOL:STATE, where it takes no value.
var lsofOperands = noWordMatches(`^\+([^dDL]|[dD].|L[^1]|L1.)|@|^-[^cipu]*s[^:]*$`,
	"that option may write or look up a host", paths)

var (
	// psBSDFlags are the flags without a dash, as in ps aux. They lack e.
	psBSDFlags = allMatch(`([auxwfjlrhcmHST]+( |$))*([auxwf]*[ok] [^ ]+)?`)
	// psDashE matches a cluster that may hold -e.
	psDashE = regexp.MustCompile(`^-[a-zA-Z]*e`)
	// psHarmless matches the options that have no part in how a line is parsed.
	psHarmless = regexp.MustCompile(` --(sort[ =][^ ]+|no-headers?)`)
	// psSystemV matches the lines with -e that procps parses at the first try.
	psSystemV = compileWhole(
		`( -[eAwfFlj]+)*( -[eAwfFlj]*[LT][eAwfFlj]*| -[eAwfFlj]*H[eAwfFlj]*| --forest)?( -w+)?|` + // ps -ef
			` -ely|` +
			`( -[eAw]+)*( -[eAw]*[LTH]?o [^ ]+)( -o [^ ]+| -w+)*`) // ps -eo pid,cmd
	// psNameAsFlags matches the names that are also BSD flags with e among them, such as axe.
	psNameAsFlags = compileWhole(`[acefghjlmnrsuvwxHLMSTVXZ]*e[acefghjlmnrsuvwxHLMSTVXZ]*([0-9]*|[kopqtOU].*)`)
)

// psOperands keeps out the BSD flag e, which prints environments. When a line
// fails to parse, as for an unknown user or clashing formats, procps reads it
// again as BSD flags: then -e, or a user named axe, turns into that flag.
func psOperands(a arguments) ([]Use, error) {
	if a.mayBeBSD && slices.ContainsFunc(a.words, psDashE.MatchString) {
		return nil, bsdError("ps -e prints process environments; use ps aux")
	}
	line := " " + strings.Join(a.words, " ")
	namesColumn := strings.Contains(strings.ToLower(line), "env")
	dashEMayBeReread := a.has("-e") && !psSystemV.MatchString(psHarmless.ReplaceAllString(line, ""))
	nameMayBeReread := a.has("-u", "-C", "-G", "-g") && slices.ContainsFunc(a.values, psNameAsFlags.MatchString)
	if namesColumn || dashEMayBeReread || nameMayBeReread {
		return nil, errors.New("these options may print process environments")
	}
	return psBSDFlags(a)
}
