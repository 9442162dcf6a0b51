package readonly

import (
	"errors"
	"slices"
	"strings"

	"xops/internal/base/lazy"
)

func init() { addEffectOnly(moreProcessForms) }

// These are written for procps-ng 4.0, psmisc 23, lsof 4.95, sysstat 12.6 and util-linux 2.38.

// processForms are programs that show processes and load.
var processForms = []form{
	{
		names:          "ps",
		flags:          "-a -A -d -e -f -F -H -j -l -L -T -w -x -y --forest --no-headers --no-header --no-heading",
		valued:         "-C -g -G -o -p -t -u -U --sort --pid --ppid --user --format",
		computedValues: "-p --pid --ppid",
		operands:       psOperands,
	},
	{
		names:          "pgrep",
		flags:          "-a -c -f -i -l -n -o -v -w -x --ignore-case --inverse --count --full --list-name --list-full --exact --newest --oldest",
		valued:         "-d -g -G -P -s -t -u -U --delimiter --parent --euid --uid",
		computed:       one,
		computedValues: "-P -u -U",
		operands:       anyText,
	},
	{names: "pidof", flags: "-s -x", computed: one, output: facts, operands: anyText},
	{names: "pstree", flags: "-a -A -c -g -h -l -n -p -s -S -t -T -u -U", computed: one, operands: oneIdentifier},
	{
		names:          "top",
		env:            "HOME=/dev/null XDG_CONFIG_HOME=/dev/null", // or it makes ~/.config/procps
		flags:          "-1 -b -c -H -i -S",
		valued:         "-d -E -n -o -p -u -U -w",
		computedValues: "-p",
		operands:       needsOption("-b", none),
	},
	{names: "pmap", flags: "-d -q -x -X", computed: many, operands: processIDs},
	{
		names:    "fuser",
		flags:    "-4 -6 -a -m -M -u -v",
		valued:   "-n",
		operands: separateValues(noWordMatches(`,`, "that would look up a host", paths)),
	},
	{names: "pwdx", computed: many, output: facts, operands: processIDs},
	{
		names:          "lsof",
		flags:          "-a -b -l -n -N -P -R -t -U -w",
		valued:         "-c -d -p -s -u",
		optional:       "-i",
		computed:       many,
		computedValues: "-p -u",
		operands:       lsofOperands,
	},
	{
		names:    "vmstat",
		flags:    "-a -d -D -f -m -n -s -t -w --active --disk --slabs --stats --timestamp --wide",
		valued:   "-p -S --unit",
		output:   facts,
		operands: numbers,
	},
	{
		names:    "iostat",
		flags:    "-c -d -h -k -m -N -p -s -t -x -y -z --human",
		output:   facts,
		operands: eachMatches(`(/dev/)?\w[\w-]*`),
	},
	{names: "mpstat", flags: "-A -u", valued: "-I -P", output: facts, operands: separateValues(numbers)},
	{
		names:          "pidstat",
		flags:          "-d -h -I -l -r -s -t -u -v -w --human",
		valued:         "-C -G -p",
		computedValues: "-p",
		operands:       separateValues(numbers),
	},
	{
		names:    "sar",
		flags:    "-A -b -B -d -F -h -H -p -q -r -S -u -v -w -W --human",
		valued:   "-f -n -P -s -e",
		output:   facts,
		operands: valuesMatch("-f", `/var/log/(sa|sysstat)/sa[0-9]+`, separateValues(numbers)),
	},
	{names: "ipcs", flags: "-a -c -l -m -p -q -s -t -u", output: facts},
}

var moreProcessForms = []form{
	{names: "slabtop", flags: "-o --once", valued: "-s --sort", output: facts, operands: needsOption("-o --once", none)},
	{
		names:    "iotop",
		flags:    "-a -b -k -o -P -q -t --accumulated --batch --only --processes",
		valued:   "-d -n -p -u",
		operands: needsOption("-b --batch", none),
	},
	// Without a value, these show a process's setting and leave it.
	{names: "prlimit", valued: "-p --pid", computedValues: "-p --pid", output: facts},
	{names: "taskset -p, taskset -cp, taskset -pc, chrt -p, getpcaps", output: facts, operands: allMatch(`[0-9]+`)},
}

// lsofOperands rules out the options with a plus but +d, +D, +L and +L1; an
// address after @; and -s without its PROTOCOL:STATE, where it takes no value.
func lsofOperands(a arguments) ([]Use, error) {
	a.words = slices.DeleteFunc(slices.Clone(a.words), isComputed)
	if slices.ContainsFunc(a.operands, startsWithPlusAndIsComputed) {
		return nil, badOperands(a)
	}
	uses, err := lsofWrittenWords(a)
	for i := range uses {
		uses[i].Without = "@"
	}
	return uses, err
}

func startsWithPlusAndIsComputed(word string) bool {
	return isComputed(word) && strings.HasPrefix(word, "+")
}

var lsofWrittenWords = onlyPlainWords(noWordMatches(`^\+([^dDL]|[dD].|L[^1]|L1.)|@|^-[^cipu]*s[^:]*$`,
	"that option may write or look up a host", paths))

var processIDs = objectNames(`[0-9]+`)

var (
	// psBSDFlags are the flags without a dash, as in ps aux. They lack e.
	psBSDFlags = allMatch(`([auxwfjlrhcmHST]+( |$))*([auxwf]*[ok] [^ ]+)?`)
	// psDashE matches a cluster that may hold -e.
	psDashE = lazy.Compile(`^-[a-zA-Z]*e`)
	// psHarmless matches the options that have no part in how a line is parsed.
	psHarmless = lazy.Compile(` --(sort[ =][^ ]+|no-headers?)`)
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
	written := a
	written.words = slices.DeleteFunc(slices.Clone(a.words), isComputed)
	if _, err := onlyPlainWords(anyText)(written); err != nil {
		return nil, err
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
