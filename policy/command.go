package policy

import "xops/policy/harm"

// The values of Command.Dialect that a rating tells apart. Any other may be any shell.
const (
	dialectPOSIX      = "posix"
	dialectCsh        = "csh"
	dialectFish       = "fish"
	dialectPowerShell = "powershell"
	dialectCmd        = "cmd"
)

// A Command is what a caller asks to run, and what is known of the shell that would read it.
type Command struct {
	Text  string
	Stdin string
	Cwd   string
	Sudo  bool
	RunAs string // the account that Sudo leads to, if not root

	Interpreter string // such as bash; "server" hands Text to whatever the server starts
	Dialect     string // what Text is read as: posix, csh, fish, powershell, cmd or unknown
	Vouched     bool   // the dialect comes from the configuration or the probe
	Probed      bool   // the probe has seen the node's system; otherwise it may be a BSD
	BSD         bool   // the probe found one of the BSDs
}

// Block reports whether c is blocked before its dialect is known. It reads
// c as POSIX; RateCommand may still block it under another dialect.
func (r *Rules) Block(c Command) (Rating, bool) {
	rating := r.findHarm(c, harm.POSIX)
	return rating, r.Enabled && rating.Risk == Blocked
}

// RateCommand is the rating that Judge gives c.
func (r *Rules) RateCommand(c Command) Rating { return r.Judge(c).Rating }

// AsRoot reports whether Sudo is set, or the text runs something through
// sudo, doas, su or their like. Without a Dialect, it is read as POSIX.
func (c Command) AsRoot() bool {
	if c.Sudo {
		return true
	}
	if c.Dialect == "" {
		return harm.ChangesUser(c.forSearch(), harm.POSIX)
	}
	for _, syntax := range c.syntaxes() {
		if harm.ChangesUser(c.forSearch(), syntax) {
			return true
		}
	}
	return false
}

var syntaxOfDialect = map[string]harm.Syntax{
	dialectPOSIX:      harm.POSIX,
	dialectCsh:        harm.POSIX, // close enough for a lenient search
	dialectFish:       harm.Fish,
	dialectPowerShell: harm.PowerShell,
	dialectCmd:        harm.Cmd,
}

// syntaxes returns every way in which the text of c may come to be read.
func (c Command) syntaxes() []harm.Syntax {
	own, known := syntaxOfDialect[c.Dialect]
	switch {
	case !known, c.Interpreter == "server" && !c.Vouched:
		return []harm.Syntax{harm.POSIX, harm.Fish, harm.PowerShell, harm.Cmd}
	case !c.Vouched && own != harm.POSIX:
		return []harm.Syntax{harm.POSIX, own}
	}
	return []harm.Syntax{own}
}

func (c Command) forSearch() harm.Command {
	return harm.Command{Text: c.Text, Stdin: c.Stdin, Cwd: c.Cwd, Sudo: c.Sudo}
}

// findHarm returns the zero Rating if it finds none.
func (r *Rules) findHarm(c Command, syntax harm.Syntax) Rating {
	found := harm.Search(c.forSearch(), syntax, harm.Rules{
		BlockedPatterns: r.BlockedPatterns,
		Writes:          writeRater{rules: r},
		WriteCost:       len(r.ProtectedPaths) + len(r.OwnPaths),
	})
	switch found.Level {
	case harm.Blocked:
		return Rating{Risk: Blocked, Reason: found.Reason}
	case harm.Dangerous:
		return Rating{Risk: Dangerous, Reason: found.Reason}
	}
	return Rating{}
}

var accessOfChange = map[harm.Change]Access{
	harm.WriteFile:  Write,
	harm.WriteTree:  WriteTree,
	harm.RemoveTree: Remove,
}

// A writeRater rates the writes that the search finds, as those of a file operation are rated.
type writeRater struct{ rules *Rules }

func (w writeRater) RateWrite(change harm.Change, name string) harm.Finding {
	rating := w.rules.rateChange(accessOfChange[change], name)
	switch rating.Risk {
	case Blocked:
		return harm.Finding{Level: harm.Blocked, Reason: rating.Reason}
	case Dangerous:
		return harm.Finding{Level: harm.Dangerous, Reason: rating.Reason}
	}
	return harm.Finding{}
}
