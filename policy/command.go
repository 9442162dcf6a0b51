package policy

// A Command is what a caller asks to run, and what is known of the shell that would read it.
type Command struct {
	Text  string
	Stdin string
	Cwd   string
	Sudo  bool

	Interpreter string // such as bash; "server" hands Text to whatever the server starts
	Dialect     string // what Text is read as: posix, csh, fish, powershell, cmd or unknown
	Vouched     bool   // the dialect comes from the configuration or the probe
	Probed      bool   // the probe has seen the node's system; otherwise it may be a BSD
	BSD         bool   // the probe found one of the BSDs
}

// Block reports whether c is blocked before its dialect is known. It reads
// c as POSIX; RateCommand may still block it under another dialect.
func (r *Rules) Block(c Command) (Rating, bool) {
	rating := r.findHarm(c, posix).worst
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
	anyShell := own == nil || c.Interpreter == "server" && !c.Vouched
	for _, s := range []*syntax{posix, fish, powershell, cmdExe} {
		if s == own || anyShell || s == posix && !c.Vouched {
			rating = rating.Max(r.findHarm(c, s).worst)
		}
	}
	if c.Dialect == "fish" && rating.Risk == Moderate {
		rating.Reason += ` (execution {"interpreter":"sh"} has it read as POSIX text)`
	}
	return rating
}

// AsRoot reports whether c runs with sudo, or its text runs something through sudo or its like.
func (c Command) AsRoot() bool {
	own := syntaxes[c.Dialect]
	if own == nil {
		own = posix
	}
	return c.Sudo || new(Rules).findHarm(c, own).elevates
}
