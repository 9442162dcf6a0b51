package command

import (
	"context"
	"errors"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/sshx"
)

const (
	sudoAuto   = "auto"
	sudoNone   = "none"
	sudoRoot   = "root"   // the account is root already
	sudoSudoer = "sudoer" // sudo, which must not ask for a password
	sudoSudo   = "sudo"
	sudoDoas   = "doas"
	sudoSu     = "su"

	findRootTimeout = 30 * time.Second

	// Exit codes of find_root.sh.
	foundRoot    = 10
	foundSudo    = 11
	foundDoas    = 12
	foundNeither = 13
	foundNothing = 14
)

// SudoModes are the values of Node.SudoMode. Empty means auto.
var SudoModes = []string{sudoAuto, sudoNone, sudoRoot, sudoSudoer, sudoSudo, sudoDoas, sudoSu}

// programOf names the program behind a mode.
func programOf(mode string) string {
	if mode == sudoSudoer {
		return "sudo"
	}
	return mode
}

func errSudoNone(n *sshx.Node) error {
	return fault.New(fault.SudoUnavailable, "%s has sudo_mode none; do without sudo", n.ID)
}

func errNoShellForSudo(n *sshx.Node) error {
	return fault.New(fault.SudoUnavailable, "%s has no known shell to start sudo in; do without sudo", n.ID)
}

// CheckFileSudo returns an error if n is set up so that SFTP cannot run as root.
func CheckFileSudo(n *sshx.Node) error {
	if n.SudoMode == sudoNone || n.SudoMode == sudoSu {
		return fault.New(fault.SudoUnavailable, "%s has sudo_mode %s, under which files cannot be reached as root; "+
			"do without sudo, or use a command", n.ID, n.SudoMode)
	}
	return nil
}

// SudoMode returns how n becomes root. For auto it asks the node, once for each
// connection. It tries no password, so the way that it finds may yet fail.
func (r *Runner) SudoMode(ctx context.Context, n *sshx.Node) (string, error) {
	if n.SudoMode == sudoNone {
		return "", errSudoNone(n)
	}
	if n.SudoMode != "" && n.SudoMode != sudoAuto {
		return n.SudoMode, nil
	}
	conn, err := r.pool.Conn(ctx, n)
	if err != nil {
		return "", err
	}
	find := func(ctx context.Context) (string, error) { return r.findSudoMode(ctx, n) }
	return sshx.Remember(ctx, conn, "sudo", find, fault.SudoUnavailable, fault.SudoFailed)
}

func (r *Runner) findSudoMode(ctx context.Context, n *sshx.Node) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, findRootTimeout)
	defer cancel()
	said, result := r.run(ctx, n, request{argv: scriptArgv(findRootScript)})
	switch {
	case result.Outcome == NotStarted:
		return "", result.Err
	case result.Outcome == Unknown:
		return "", r.explainNoAnswer(ctx, n)
	case result.exitedWith(foundNothing):
		return "", fault.New(fault.SudoUnavailable, "%s has no sudo, doas or su, so nothing was run; "+
			"do without sudo, or log in as root", n.ID)
	case result.exitedWith(foundRoot):
		return sudoRoot, nil
	case result.exitedWith(foundSudo) && passwordFor(n, sudoSudo) != nil:
		return sudoSudo, nil
	case result.exitedWith(foundSudo):
		return sudoSudoer, nil
	case result.exitedWith(foundDoas):
		return sudoDoas, nil
	case result.exitedWith(foundNeither) && hasSeparatePassword(n):
		// The account has no use for it with sudo or doas, so it is meant for su.
		return sudoSu, nil
	}
	return "", fault.New(fault.SudoFailed, "the account on %s may use neither sudo nor doas, so nothing was run: %s; "+
		"do without sudo, or have an operator allow it or set privilege_password_ref for su", n.ID, excerpt(said))
}

// explainNoAnswer is for a search whose end was not seen. If the account has no
// usable shell, the probe says so, and what the node said.
func (r *Runner) explainNoAnswer(ctx context.Context, n *sshx.Node) error {
	if _, err := r.probe(ctx, n); fault.Is(err, fault.ShellUnknown) {
		return err
	}
	return fault.New(fault.SudoUnavailable, "%s did not answer the search for a way to root, so nothing was run; "+
		"try again, or set its sudo_mode", n.ID)
}

// hasSeparatePassword reports whether n has a privilege password that is not its login password.
func hasSeparatePassword(n *sshx.Node) bool {
	if n.PrivilegePassword == nil {
		return false
	}
	return n.Password == nil || sourceOf(n.Password) != sourceOf(n.PrivilegePassword)
}

// SudoAccess is a way to root that was seen to work.
type SudoAccess struct {
	Mode      string // one of SudoModes, but neither auto nor none
	Terminal  bool   // sudo or doas needs a terminal
	NamedOnly bool   // sudoers allows some commands, and no shell
}

func (a SudoAccess) String() string {
	switch {
	case a.NamedOnly:
		return a.Mode + " (named commands only)"
	case a.Terminal:
		return a.Mode + " (on a terminal)"
	}
	return a.Mode
}

// CheckSudo becomes root as a command would, and changes nothing. Its error has
// the code fault.SudoUnavailable if the node is set up to have no way to root.
func (r *Runner) CheckSudo(ctx context.Context, n *sshx.Node) (SudoAccess, error) {
	shell, err := r.Shell(ctx, n, sshx.Execution{})
	if err != nil {
		return SudoAccess{}, err
	}
	if !shell.hasPrologue() {
		return SudoAccess{}, errNoShellForSudo(n)
	}
	// Every Unix shell reads this alike.
	req := request{Command: Command{Shell: shell, Sudo: true, Text: systemShell + ` -c 'echo uid=$(id -u)'`}}
	said, result := r.run(ctx, n, req)
	m, err := r.methodFor(ctx, n, req)
	if err != nil {
		return SudoAccess{}, err
	}

	access := SudoAccess{Mode: m.mode, Terminal: m.terminal && m.mode != sudoSu}
	switch {
	case r.allowsNamedCommands(ctx, n, result.Err):
		access.NamedOnly = true
	case result.Err != nil:
		return SudoAccess{}, result.Err
	case !result.OK():
		return SudoAccess{}, fault.New(fault.SudoFailed, "%s does not start as root on %s: %s; check root's PATH",
			shell.Interpreter, n.ID, excerpt(said))
	case !strings.Contains(said, "uid=0\n"):
		return SudoAccess{}, fault.New(fault.SudoFailed, "with sudo_mode %s, commands on %s do not run as root but "+
			"as %s; choose another mode", m.mode, n.ID, excerpt(said))
	}
	return access, nil
}

// allowsNamedCommands reports whether a sudo that has refused a shell has rules
// that we can use.
func (r *Runner) allowsNamedCommands(ctx context.Context, n *sshx.Node, refusal error) bool {
	blocked, ok := errors.AsType[*obstacleError](refusal)
	if !ok || blocked.obstacle != shellRefused {
		return false
	}
	// sudo says this only to an account that it knows, and whose password it has taken.
	if strings.Contains(refusal.Error(), "not allowed to execute") {
		return true
	}
	// It lists rules without a password if one of them needs none.
	_, listing := r.run(ctx, n, request{argv: []string{"sudo", "-n", "-l"}})
	return listing.OK()
}
