package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
)

const (
	nodesAtOnce = 64
	nodeTimeout = 90 * time.Second
	maxQuoted   = 200 // bytes of what a node printed

	notTried = "-" // an earlier failure kept us from this step
	noSudo   = "none"
)

// A NodeFinding has a cell for each step. A cell holds a status, or for a step
// that works, what was found: the interpreter, the SFTP extensions, the way to root.
type NodeFinding struct {
	Node      string   `json:"node"`
	Status    string   `json:"status"` // the worst of its steps
	Reachable string   `json:"reachable"`
	HostKey   string   `json:"hostKey"`
	Login     string   `json:"login"`
	Shell     string   `json:"shell"`
	SFTP      string   `json:"sftp"`
	Sudo      string   `json:"sudo"`
	Fixes     []string `json:"fixes,omitempty"`
}

// problem records what is wrong, and returns the status for the step's cell.
func (f *NodeFinding) problem(status, format string, args ...any) string {
	f.Fixes = append(f.Fixes, fmt.Sprintf(format, args...))
	if f.Status != Fail {
		f.Status = status
	}
	return status
}

// An examiner is shared by all nodes, so that a wrong sudo password is guarded
// as it is in the server, and not tried on every node.
type examiner struct {
	pool     *sshx.Pool
	commands *command.Runner
	files    *files.Service
}

func examineNodes(ctx context.Context, nodes []*sshx.Node) []NodeFinding {
	pool := sshx.NewPool(sshx.PoolOptions{})
	defer pool.Close()
	commands := command.NewRunner(pool)
	x := examiner{pool: pool, commands: commands, files: files.NewService(pool, commands, files.Options{})}

	findings := make([]NodeFinding, len(nodes))
	var group errgroup.Group
	group.SetLimit(nodesAtOnce)
	for i, n := range nodes {
		group.Go(func() error {
			findings[i] = x.examine(ctx, n)
			return nil
		})
	}
	group.Wait()
	return findings
}

func (x examiner) examine(ctx context.Context, n *sshx.Node) NodeFinding {
	ctx, cancel := context.WithTimeoutCause(ctx, nodeTimeout,
		fmt.Errorf("%s did not get through the checks in %v; try it with ssh", n.ID, nodeTimeout))
	defer cancel()
	f := NodeFinding{
		Node:      n.ID,
		Status:    OK,
		Reachable: notTried,
		HostKey:   notTried,
		Login:     notTried,
		Shell:     notTried,
		SFTP:      notTried,
		Sudo:      notTried,
	}
	x.checkLogin(ctx, n, &f)
	if f.Login == OK {
		x.checkAccount(ctx, n, &f)
	}
	return f
}

// checkLogin fills in the three steps of a login, of which the error tells the last.
func (x examiner) checkLogin(ctx context.Context, n *sshx.Node, f *NodeFinding) {
	if n.Jump != nil { // its failure would otherwise be put in this node's columns
		if err := x.pool.Connect(ctx, n.Jump); err != nil {
			f.Reachable = f.problem(Fail, "its jump host failed: %v", err)
			return
		}
	}
	err := x.pool.Connect(ctx, n)
	switch {
	case err == nil:
		f.Reachable = OK
		f.HostKey = OK
		f.Login = OK
	case fault.Is(err, fault.LoginFailed):
		f.Reachable = OK
		f.HostKey = OK
		f.Login = f.problem(Fail, "%v", err)
	case fault.Is(err, fault.HostKeyUnknown, fault.HostKeyChanged, fault.HostKeyRevoked):
		f.Reachable = OK
		f.HostKey = f.problem(Fail, "%v", err)
	case fault.Is(err, fault.CredentialUnavailable):
		f.Login = f.problem(Fail, "%v", err)
	default:
		f.Reachable = f.problem(Fail, "%v", err)
	}
}

// checkAccount only warns if one of commands and SFTP works: devices and
// SFTP-only accounts are like that.
func (x examiner) checkAccount(ctx context.Context, n *sshx.Node, f *NodeFinding) {
	shell, shellErr := x.tryShell(ctx, n)
	has, lacks, sftpErr := x.files.On(n, false).Extensions(ctx)
	if shellErr != nil && sftpErr != nil {
		f.Shell = f.problem(Fail, "%v", shellErr)
		f.SFTP = f.problem(Fail, "%v", sftpErr)
		return
	}

	if sftpErr != nil {
		f.SFTP = f.problem(Warn, "no file tools or transfers: %v", sftpErr)
	} else {
		f.noteExtensions(has, lacks)
	}
	if shellErr != nil {
		f.Shell = f.problem(Warn, "file tools only, with no commands, inspect or sudo: %v", shellErr)
		return
	}
	f.Shell = shell.Interpreter
	x.checkSudo(ctx, n, f)
}

func (f *NodeFinding) noteExtensions(has, lacks []string) {
	f.SFTP = strings.Join(has, ",")
	if len(has) == 0 {
		f.SFTP = "basic"
	}
	if len(lacks) > 0 {
		f.problem(Warn, "SFTP lacks %s, so some writes are refused or not synced; OpenSSH 6.5 or later has them",
			strings.Join(lacks, ", "))
	}
}

// tryShell wants to see a command's output, since an account that runs one
// fixed program may end every command with status 0.
func (x examiner) tryShell(ctx context.Context, n *sshx.Node) (command.Shell, error) {
	shell, err := x.commands.Shell(ctx, n, sshx.Execution{})
	if err != nil || shell.Interpreter == sshx.InterpreterServer { // a device would act on any text
		return shell, err
	}
	const word = "xops-doctor"
	output, result := x.commands.Run(ctx, n, command.Command{Shell: shell, Text: "echo " + word})
	if result.Err != nil {
		return shell, result.Err
	}
	if !result.OK() || !strings.Contains(output, word) {
		return shell, fmt.Errorf("%s ran no command, and the node said \"%s\"; install it, or change the node's execution",
			shell, text.Visible(text.Clip(strings.TrimSpace(output), maxQuoted)))
	}
	return shell, nil
}

func (x examiner) checkSudo(ctx context.Context, n *sshx.Node, f *NodeFinding) {
	f.Sudo = noSudo
	if n.SudoMode == "none" {
		return
	}
	hasMode := n.SudoMode != "" && n.SudoMode != "auto"
	meantToHaveIt := hasMode || n.PrivilegePassword != nil

	access, err := x.commands.CheckSudo(ctx, n)
	switch {
	case err == nil:
		f.Sudo = access.String()
	case meantToHaveIt && fault.Is(err, fault.SudoUnavailable): // such as a device among servers with one setting
		f.Sudo = f.problem(Warn, "%v", err)
	case meantToHaveIt:
		f.Sudo = f.problem(Fail, "%v", err)
	default: // no fault, but the operator may wonder why
		f.Fixes = append(f.Fixes, fmt.Sprintf("if it should have sudo: %v", err))
	}
}
