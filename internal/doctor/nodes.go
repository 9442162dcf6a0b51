package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
)

const (
	doctorNodes   = 64 // at once
	doctorTimeout = 90 * time.Second
)

// A NodeFinding has "-" for a step that an earlier failure kept it from.
type NodeFinding struct {
	Node      string   `json:"node"`
	Status    string   `json:"status"`
	Reachable string   `json:"reachable"`
	HostKey   string   `json:"hostKey"`
	Login     string   `json:"login"`
	Shell     string   `json:"shell"`
	SFTP      string   `json:"sftp"`
	Sudo      string   `json:"sudo"`
	Fixes     []string `json:"fixes,omitempty"`
}

func examineAll(ctx context.Context, nodes []*sshx.Node) []NodeFinding {
	pool := sshx.NewPool(sshx.PoolOptions{})
	defer pool.Close()
	findings := make([]NodeFinding, len(nodes))
	var group errgroup.Group
	group.SetLimit(doctorNodes)
	for i, n := range nodes {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, doctorTimeout)
			defer cancel()
			findings[i] = NodeFinding{n.ID, statusOK, "-", "-", "-", "-", "-", "-", nil}
			findings[i].examine(ctx, pool, n)
			return nil
		})
	}
	group.Wait()
	return findings
}

func (f *NodeFinding) flag(cell *string, status string, fix error) {
	if *cell, f.Fixes = status, append(f.Fixes, fix.Error()); f.Status != statusFail {
		f.Status = status
	}
}

func (f *NodeFinding) examine(ctx context.Context, pool *sshx.Pool, n *sshx.Node) {
	if n.Jump != nil { // its failure would otherwise be put in this node's columns
		if err := pool.Connect(ctx, n.Jump); err != nil {
			f.flag(&f.Reachable, statusFail, fmt.Errorf("its jump host failed: %w", err))
			return
		}
	}
	switch err := pool.Connect(ctx, n); fault.CodeOf(err) {
	case fault.CredentialUnavailable:
		f.flag(&f.Login, statusFail, err)
	case fault.HostKeyUnknown, fault.HostKeyChanged, fault.HostKeyRevoked:
		f.Reachable = statusOK
		f.flag(&f.HostKey, statusFail, err)
	case fault.LoginFailed:
		f.Reachable, f.HostKey = statusOK, statusOK
		f.flag(&f.Login, statusFail, err)
	default:
		if err != nil {
			f.flag(&f.Reachable, statusFail, err)
			return
		}
		f.Reachable, f.HostKey, f.Login = statusOK, statusOK, statusOK
		f.examineAccount(ctx, pool, n)
	}
}

// examineAccount only warns if one of shell and SFTP works: devices and
// SFTP-only accounts are like that.
func (f *NodeFinding) examineAccount(ctx context.Context, pool *sshx.Pool, n *sshx.Node) {
	commands := command.NewRunner(pool)
	plan, errShell := commands.Shell(ctx, n, sshx.Execution{})
	if errShell == nil && plan.Interpreter != "server" { // a device would act on any text
		if _, result := commands.Run(ctx, n, command.Command{Shell: plan, Text: "exit 0"}); result.Err != nil {
			errShell = result.Err
		} else if !result.OK() {
			errShell = fmt.Errorf("%s does not start; install it, or change the node's execution", plan)
		}
	}
	has, lacks, errSFTP := files.NewService(pool, commands, files.Options{}).On(n, false).Extensions(ctx)
	status := statusWarn
	if errShell != nil && errSFTP != nil {
		status = statusFail
	}
	if f.Shell = plan.Interpreter; errShell != nil {
		f.flag(&f.Shell, status, errShell)
	}
	if f.SFTP = strings.Join(has, ","); errSFTP != nil {
		f.flag(&f.SFTP, status, errSFTP)
	} else if lacks != nil {
		f.flag(&f.SFTP, statusWarn, fmt.Errorf("SFTP lacks %s, so some writes are refused or not synced; OpenSSH 6.5 or later has them", strings.Join(lacks, ", ")))
	}

	asRoot := command.Command{Shell: plan, Text: "exit 0", Sudo: true}
	if errShell != nil {
		return
	} else if f.Sudo = "none"; asRoot.Check(n) != nil {
		return
	}
	mode, err := commands.SudoMode(ctx, n)
	if err == nil {
		if _, result := commands.Run(ctx, n, asRoot); result.OK() {
			f.Sudo = mode
			return
		} else if err = result.Err; err == nil {
			err = fmt.Errorf("%s does not start as root; check root's PATH", plan.Interpreter)
		}
	}
	// An account that was never meant to become root is no fault.
	if n.SudoMode != "auto" || n.PrivilegePassword != nil {
		f.flag(&f.Sudo, statusFail, err)
	}
}
