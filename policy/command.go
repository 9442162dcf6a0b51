package policy

// A Command is what a caller asks to run.
type Command struct {
	Text, Stdin, Cwd string
	Sudo             bool
	Dialect          string // of the interpreter that reads Text: posix, fish, powershell, cmd or unknown
	Vouched          bool   // the dialect comes from the configuration or the probe
	BSD              bool   // the node is known to run one of the BSDs
}

// Block reports whether c is blocked before its dialect is known. It reads
// c as POSIX; RateCommand may still block it under another dialect.
func (r *Rules) Block(c Command) (Rating, bool) {
	rating := r.findHarm(c, posix)
	return rating, r.Enabled && rating.Risk == Blocked
}

// RateCommand rates c by the worst harm found in it. If there is none, it is
// safe when that can be proven, and otherwise moderate.
func (r *Rules) RateCommand(c Command) Rating {
	rating := Rating{Safe, "only reads, and names no secret"}
	if err := r.prove(c); err != nil {
		rating = Rating{Moderate, err.Error()}
	}
	own := syntaxes[c.Dialect]
	for _, s := range []*syntax{posix, fish, powershell, cmdExe} {
		if s == own || own == nil || s == posix && !c.Vouched {
			rating = rating.Max(r.findHarm(c, s))
		}
	}
	return rating
}
