package harm

import (
	"fmt"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
)

// A Level orders findings. The zero Level says that nothing was found.
type Level int

const (
	Dangerous Level = iota + 1 // loses data or service
	Blocked                    // destroys a machine, or the operator forbids it
)

// A Finding is a harm and its reason, which is one line and fit to print.
type Finding struct {
	Level  Level
	Reason string
}

func found(level Level, format string, args ...any) Finding {
	return Finding{Level: level, Reason: fmt.Sprintf(format, args...)}
}

// A Command is text for a shell, with its input and working directory.
type Command struct {
	Text  string
	Stdin string
	Cwd   string
	Sudo  bool // blocked patterns are also matched with "sudo " before each command
}

// A Change is what a command does to a path.
type Change int

const (
	WriteFile  Change = iota // create, replace or remove one file
	WriteTree                // move a directory away, or alter all below it
	RemoveTree               // remove a directory with all below it
)

// A WriteRater knows which paths it is harmful to change.
type WriteRater interface {
	RateWrite(change Change, name string) Finding
}

// Rules are what the operator adds to the search.
type Rules struct {
	BlockedPatterns []string
	Writes          WriteRater
	WriteCost       int // the work of one call of Writes: how many paths it compares
}

// Search returns the worst harm in c, read in the given syntax.
func Search(c Command, syntax Syntax, rules Rules) Finding {
	s := newSearch(c, syntax, rules)
	for _, glob := range rules.BlockedPatterns {
		expression, err := compilePattern(glob, syntax.isWindows())
		if err != nil {
			return found(Blocked, "the blocked pattern %s is malformed", show.Text(glob))
		}
		s.patterns = append(s.patterns, pattern{glob: glob, expression: expression})
	}
	s.matchPatterns(c.Stdin)
	s.script(c.Text, c.Stdin, syntax)
	return s.worst
}

// userChangers run a command as root, or as another user.
const userChangers = "sudo sudo-rs sudoedit doas su su-rs ksu pkexec run0 runuser pfexec dzdo pbrun runas gsudo"

var mentionOfUserChanger = lazy.Compile(`\b(` + strings.ReplaceAll(userChangers, " ", "|") + `)\b`)

// ChangesUser reports whether c runs something through sudo or its like.
func ChangesUser(c Command, syntax Syntax) bool {
	s := newSearch(c, syntax, Rules{Writes: harmlessWrites{}})
	s.script(c.Text, c.Stdin, syntax)
	if s.gaveUp && mentionOfUserChanger.MatchString(c.Text+"\n"+c.Stdin) {
		return true
	}
	return s.changesUser
}

type harmlessWrites struct{}

func (harmlessWrites) RateWrite(Change, string) Finding { return Finding{} }
