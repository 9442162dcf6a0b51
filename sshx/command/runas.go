package command

import (
	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/sshx"
)

// accountName leaves out what sudo would read as an option, a number (#0) or a group.
var accountName = lazy.Compile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}\$?$`)

// withAccount sets Sudo for any other account, and leaves RunAs empty for root.
func (r request) withAccount() request {
	r.Sudo = r.Sudo || r.RunAs != ""
	if r.RunAs == "root" {
		r.RunAs = ""
	}
	return r
}

func (r request) validateRunAs(n *sshx.Node, m method) error {
	switch {
	case r.RunAs == "":
		return nil
	case !accountName.MatchString(r.RunAs):
		return fault.New(fault.InvalidCommand, "runAs takes the name of an account, of up to 64 letters, digits "+
			"and _ . @ -; give one such as postgres")
	case m.mode == sudoSu:
		return fault.New(fault.SudoUnavailable, "%s becomes root by su, and runAs needs sudo or doas; "+
			"use sudo, and change the account in the command", n.ID)
	}
	return nil
}

// runAsOptions are for sudo or doas.
func (l *launch) runAsOptions() []string {
	switch {
	case l.request.RunAs == "":
		return nil
	case l.method.usesSudo():
		return []string{"-H", "-u", l.request.RunAs} // some sudoers keep the caller's HOME
	}
	return []string{"-u", l.request.RunAs}
}
