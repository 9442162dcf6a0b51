package harm

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
)

// A harm is a row of the table of destructive invocations.
type harm struct {
	risk     Risk
	programs string
	// when lists terms that must all hold. A term lists alternatives, with |:
	//
	//	-f        this letter, alone or in a cluster
	//	--force   this option, also abbreviated or with =value
	//	'-word    exactly this word
	//	^stop     this subcommand, after that of the previous ^ term
	//	@root     an operand that is the root directory; @disk, a block device
	//	~name     the expression of that name in harmfulText, in arguments or input
	//	word      any argument
	//
	// Words may hold *. A term that starts with ! must not hold.
	when string
	does string
}

var harmsByProgram = sync.OnceValue(func() map[string][]harm { return byProgram(harms) })

func byProgram(table []harm) map[string][]harm {
	index := map[string][]harm{}
	for _, h := range table {
		for name := range strings.FieldsSeq(h.programs) {
			index[name] = append(index[name], h)
		}
	}
	return index
}

func (s *search) judge(rows []harm, name string, args []string, input string) {
	rehearsal := slices.ContainsFunc(args, func(a string) bool { return listed("--help --dry-run --dry-run=client --dry-run=server --dryrun", a) })
	for _, h := range rows {
		if (h.risk == Blocked || !rehearsal || slices.Contains(args, "--")) && s.meets(strings.Fields(h.when), args, input) {
			s.raise(rated(h.risk, "%s %s", show.Text(name), h.does))
		}
	}
}

func (s *search) meets(terms, args []string, input string) bool {
	after := args // what follows the last subcommand that matched
	for _, term := range terms {
		term, negated := strings.CutPrefix(term, "!")
		held := false
		if verbs, ok := strings.CutPrefix(term, "^"); ok {
			var rest []string
			if rest, held = subcommand(after, strings.Split(verbs, "|")); held {
				after = rest
			}
		} else {
			held = slices.ContainsFunc(strings.Split(term, "|"), func(alt string) bool { return s.holds(alt, args, input) })
		}
		if held == negated {
			return false
		}
	}
	return true
}

// subcommand looks for one of verbs at the start of args. A word that follows
// an option may be its value, so the search goes on past it.
func subcommand(args, verbs []string) (rest []string, ok bool) {
	for i, arg := range args {
		if pathname.MatchAny(verbs, arg) {
			return args[i+1:], true
		}
		if !strings.HasPrefix(arg, "-") && (i == 0 || !strings.HasPrefix(args[i-1], "-") || strings.Contains(args[i-1], "=")) {
			break
		}
	}
	return nil, false
}

var cluster = regexp.MustCompile(`^-[a-zA-Z0-9]+`)

func (s *search) holds(alt string, args []string, input string) bool {
	switch alt[0] {
	case '^':
		_, ok := subcommand(args, []string{alt[1:]})
		return ok
	case '~':
		return s.spend(len(input)) && harmfulText[alt[1:]].MatchString(strings.Join(args, " ")+"\n"+input)
	}
	return slices.ContainsFunc(args, func(arg string) bool {
		switch option, _, _ := strings.Cut(arg, "="); {
		case alt[0] == '@':
			if arg == "" || arg[0] == '-' || !s.spend(len(s.cwd)) {
				return false
			}
			p := pathname.InDir(s.cwd, arg)
			return alt == "@root" && pathname.IsRoot(p) || alt == "@disk" && (pathname.IsDisk(p) || s.windows && driveLetter.MatchString(arg))
		case alt[0] == '\'':
			return pathname.MatchWord(alt[1:], arg)
		case s.windows && alt[0] == '-' && len(alt) > 2 && alt[1] != '-': // PowerShell takes any prefix
			option, _, _ = strings.Cut(arg, ":")
			return len(option) > 1 && strings.HasPrefix(alt, option)
		case strings.HasPrefix(alt, "--"):
			return len(option) > 2 && strings.HasPrefix(alt, option) || pathname.Match(alt, option)
		case alt[0] == '-':
			return strings.Contains(cluster.FindString(arg), alt[1:])
		}
		return pathname.MatchWord(alt, arg)
	})
}
