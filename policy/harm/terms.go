package harm

import (
	"slices"
	"strings"
	"sync"

	"xops/internal/base/lazy"
	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
)

// A row describes a destructive invocation.
type row struct {
	level    Level
	programs string // separated by spaces
	// when lists terms, separated by spaces, that must all hold. A term that
	// starts with ! must not. Each term lists alternatives, separated by |:
	//
	//	-f        this letter, alone or in a cluster, before any --
	//	--force   this option, also abbreviated or with =value, before any --
	//	'-word    exactly this word
	//	@root     an operand that is the root directory; @disk, a block device
	//	~name     the expression of that name in harmfulText, in arguments or input
	//	word      any argument
	//
	// A term that starts with ^ lists subcommands, one of which must follow
	// that of the previous such term. Words and subcommands may hold globs.
	when string
	does string // completes the reason, after the program's name
}

var (
	unixRows    = sync.OnceValue(func() map[string][]row { return byProgram(unixTable) })
	windowsRows = sync.OnceValue(func() map[string][]row { return byProgram(windowsTable) })
)

func byProgram(table []row) map[string][]row {
	index := map[string][]row{}
	for _, r := range table {
		for name := range strings.FieldsSeq(r.programs) {
			index[name] = append(index[name], r)
		}
	}
	return index
}

// judge raises the harm of every row that an invocation meets.
func (s *search) judge(rows []row, name string, args []string, input string) {
	for _, r := range rows {
		// What destroys a machine is not left to an option that the program may lack.
		if r.level != Blocked && isDryRun(args) {
			continue
		}
		if s.meets(r.when, args, input) {
			s.raise(found(r.level, "%s %s", show.Text(name), r.does))
		}
	}
}

func isDryRun(args []string) bool {
	if slices.Contains(args, "--") {
		return false // the option may be another program's, or a file's name
	}
	return slices.ContainsFunc(args, func(arg string) bool {
		return oneOf(arg, "--help --dry-run --dry-run=client --dry-run=server --dryrun")
	})
}

// meets reports whether an invocation meets terms, in the notation of row.when.
func (s *search) meets(terms string, args []string, input string) bool {
	afterSubcommand := args
	for term := range strings.FieldsSeq(terms) {
		term, negated := strings.CutPrefix(term, "!")
		var holds bool
		if verbs, isSubcommand := strings.CutPrefix(term, "^"); isSubcommand {
			afterSubcommand, holds = cutSubcommand(afterSubcommand, strings.Split(verbs, "|"))
		} else {
			holds = s.anyHolds(term, args, input)
		}
		if holds == negated {
			return false
		}
	}
	return true
}

// cutSubcommand looks for one of verbs at the start of args, and returns what
// follows it. A word after an option may be its value, so the search goes on past it.
func cutSubcommand(args, verbs []string) (rest []string, ok bool) {
	mayBeValue := false
	for i, arg := range args {
		if pathname.MatchAny(verbs, arg) {
			return args[i+1:], true
		}
		isOption := strings.HasPrefix(arg, "-")
		if !isOption && !mayBeValue {
			break
		}
		mayBeValue = isOption && !strings.Contains(arg, "=")
	}
	return args, false
}

func (s *search) anyHolds(term string, args []string, input string) bool {
	for alternative := range strings.SplitSeq(term, "|") {
		if s.holds(alternative, args, input) {
			return true
		}
	}
	return false
}

func (s *search) holds(alternative string, args []string, input string) bool {
	rest := alternative[1:]
	switch alternative[0] {
	case '^':
		_, ok := cutSubcommand(args, []string{rest})
		return ok
	case '~':
		return s.spend(len(input)) && harmfulText[rest].MatchString(strings.Join(args, " ")+"\n"+input)
	case '@':
		return slices.ContainsFunc(args, func(arg string) bool { return s.isPlace(rest, arg) })
	case '-':
		return slices.ContainsFunc(beforeDoubleDash(args), func(arg string) bool { return s.isOption(alternative, arg) })
	}
	glob := strings.TrimPrefix(alternative, "'")
	return slices.ContainsFunc(args, func(arg string) bool { return pathname.MatchWord(glob, arg) })
}

// isPlace reports whether arg is the place "root" or a "disk".
func (s *search) isPlace(place, arg string) bool {
	if arg == "" || arg[0] == '-' || !s.spend(len(s.cwd)) {
		return false
	}
	name := pathname.InDir(s.cwd, arg)
	if place == "root" {
		return pathname.IsRoot(name)
	}
	return pathname.IsDisk(name) || s.syntax.isWindows() && driveLetter.MatchString(arg)
}

var cluster = lazy.Compile(`^-[a-zA-Z0-9]+`)

// isOption reports whether arg gives option.
func (s *search) isOption(option, arg string) bool {
	switch {
	case strings.HasPrefix(option, "--"):
		given, _, _ := strings.Cut(arg, "=")
		isPrefix := len(given) > len("--") && strings.HasPrefix(option, given)
		return isPrefix || pathname.Match(option, given)
	case s.syntax.isWindows() && len(option) > len("-x"):
		given, _, _ := strings.Cut(arg, ":") // PowerShell's value may follow a colon
		return abbreviates(given, option)
	}
	return strings.Contains(cluster.FindString(arg), option[1:])
}
