package policy

// A Command is what a caller asks to run.
type Command struct {
	Text, Stdin, Cwd string
	Sudo             bool
	Dialect          string // of the interpreter that reads Text: posix, fish, powershell, cmd or unknown
	Vouched          bool   // the dialect comes from the configuration or the probe
}

// Block reports whether text is blocked before its dialect is known.
func (r *Rules) Block(text string) (Rating, bool) { return Rating{}, false }

// RateCommand rates c.
func (r *Rules) RateCommand(c Command) Rating { return rated(Moderate, "not proven safe") }

func (r *Rules) spares(c Command) bool { return false }

func plainChar(c rune) bool { return c > ' ' && c < 127 }
