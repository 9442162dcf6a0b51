package policy

import (
	"errors"
	"fmt"
	"strings"

	"xops/policy/harm"
	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
	"xops/policy/readonly"
)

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

var posix = harm.Syntaxes["posix"]

// Block reports whether c is blocked before its dialect is known. It reads
// c as POSIX; RateCommand may still block it under another dialect.
func (r *Rules) Block(c Command) (Rating, bool) {
	rating, _ := r.findHarm(c, posix)
	return rating, r.Enabled && rating.Risk == Blocked
}

// RateCommand rates c by the worst harm found in it. If there is none, it is
// safe when that can be proven, and otherwise moderate.
func (r *Rules) RateCommand(c Command) Rating {
	rating := Rating{Safe, "only reads, and names no secret"}
	if err := r.prove(c); err != nil {
		rating = Rating{Moderate, err.Error()}
	}
	own := harm.Syntaxes[c.Dialect]
	anyShell := own == nil || c.Interpreter == "server" && !c.Vouched
	for _, s := range []*harm.Syntax{posix, harm.Syntaxes["fish"], harm.Syntaxes["powershell"], harm.Syntaxes["cmd"]} {
		if s == own || anyShell || s == posix && !c.Vouched {
			found, _ := r.findHarm(c, s)
			rating = rating.Max(found)
		}
	}
	if c.Dialect == "fish" && rating.Risk == Moderate {
		rating.Reason += ` (execution {"interpreter":"sh"} has it read as POSIX text)`
	}
	return rating
}

// AsRoot reports whether c runs with sudo, or its text runs something through sudo or its like.
func (c Command) AsRoot() bool {
	own := harm.Syntaxes[c.Dialect]
	if own == nil {
		own = posix
	}
	_, elevates := new(Rules).findHarm(c, own)
	return c.Sudo || elevates
}

// prove returns nil if c only reads, and reads no secret. Its error says what stands in the way.
func (r *Rules) prove(c Command) error {
	switch {
	case c.Sudo:
		return errors.New("it runs with sudo")
	case c.Dialect != "posix":
		return fmt.Errorf("only POSIX commands can be proven safe, and the dialect is %s", show.Text(c.Dialect))
	case !c.Vouched:
		return errors.New("only the caller says that the interpreter is a POSIX shell; leave out execution, or set it in the configuration")
	case len(c.Cwd) > pathname.MaxBytes || c.Cwd != "" && !strings.HasPrefix(c.Cwd, "/"):
		return errors.New("cwd is not an absolute path")
	}
	return readonly.Prove(readonly.Command{Text: c.Text, Cwd: c.Cwd, BSD: c.BSD}, r.proveUse)
}
func (r *Rules) proveUse(access readonly.Access, name string, dirs []string) error {
	for _, dir := range dirs {
		p := pathname.InDir(dir, name)
		if rating := r.RatePath(Access(access), p); rating.Risk > Safe {
			return errors.New(rating.Reason)
		}
		if pathname.Climbs(p) && (Access(access) == Read || len(r.ProtectedPaths) > 0) {
			return fmt.Errorf("a link could make the .. in %s lead anywhere; give the direct path", show.Text(p))
		}
	}
	return nil
}

type writeRater struct{ rules *Rules }

func (w writeRater) RateWrite(access harm.Access, name string) harm.Rating {
	rating := w.rules.rateWrite(Write+Access(access), name)
	return harm.Rating{Risk: harm.Risk(max(rating.Risk-Moderate, 0)), Reason: rating.Reason}
}
func (r *Rules) findHarm(c Command, in *harm.Syntax) (Rating, bool) {
	found, elevates := harm.Search(harm.Command{Text: c.Text, Stdin: c.Stdin, Cwd: c.Cwd, Sudo: c.Sudo}, in,
		&harm.Rules{BlockedPatterns: r.BlockedPatterns, Paths: len(r.ProtectedPaths) + len(r.OwnPaths), Writes: writeRater{r}})
	if found.Risk == 0 {
		return Rating{}, elevates
	}
	return Rating{Moderate + Risk(found.Risk), found.Reason}, elevates
}
