package command

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/secret"
)

// How long a verdict on a password stands.
const (
	refusedFor  = 5 * time.Minute
	acceptedFor = 5 * time.Second // it may be changed on the node at any time
)

func mayPrompt(mode string) bool { return mode == sudoSudo || mode == sudoSu }

// sudoPassword is the secret that mode would answer with, or nil. The account's
// own password is no use to su.
func sudoPassword(n *sshx.Node, mode string) *secret.Secret {
	if mode == sudoSu {
		return n.PrivilegePassword
	}
	return cmp.Or(n.PrivilegePassword, n.Password)
}

func (p *Process) sendPassword() error {
	stored := sudoPassword(p.node, p.launch.mode)
	if stored == nil {
		return fault.New(fault.SudoFailed, "%s on %s asks for a password, so nothing was run; an operator must set privilege_password_ref", p.launch.mode, p.node.ID)
	}
	password, err := stored.Read(p.wanted)
	switch {
	case p.wanted.Err() != nil:
		return fault.New(fault.Cancelled, "nothing was run: stopped at the password prompt")
	case err != nil:
		return err
	case bytes.ContainsAny(password, "\r\n\x00"):
		// The prompt would take the first line, and the command the rest.
		return fault.New(fault.SudoFailed, "the password for %s has more than one line, so nothing was run; an operator must correct it", p.node.ID)
	}
	p.password = string(password)
	io.WriteString(p.session, p.password+"\n") // a failure shows as the end of the output
	return nil
}

var suPrompt = regexp.MustCompile(`(?i)password[^\n]*: *$`)

// suPrompts reports whether su waits on an unfinished line that asks for a password.
func suPrompts(n *sshx.Node, seen []byte) bool {
	line := seen[bytes.LastIndexByte(seen, '\n')+1:]
	return len(line) > 0 && cmp.Or(n.PasswordPrompt, suPrompt).Match(line)
}

// A trial keeps a wrong password from locking the account. Calls take turns
// unless one has just got through, and after a refusal none tries for a while.
type trial struct {
	turn chan struct{}
	last atomic.Pointer[verdict] // nil before the first
}

type verdict struct {
	refusal error
	until   time.Time
}

// enterTrial waits until the password may be tried. The caller then tells leave how that went.
func (p *Process) enterTrial() (leave func(failed *Result), err error) {
	if !mayPrompt(p.launch.mode) || p.launch.stops {
		return func(*Result) {}, nil
	}
	entry, _ := p.runner.trials.LoadOrStore(p.node.Digest()+p.launch.mode, &trial{turn: make(chan struct{}, 1)})
	t := entry.(*trial)
	select {
	case t.turn <- struct{}{}:
	case <-p.wanted.Done():
		return nil, sshx.WaitError(p.wanted, p.node)
	case <-time.After(startTimeout):
		return nil, fault.New(fault.NodeBusy, "%s on %s is still busy with an earlier call, so nothing was run; try again", p.launch.mode, p.node.ID)
	}
	pass := sync.OnceFunc(func() { <-t.turn })
	if last := t.last.Load(); last != nil && time.Now().Before(last.until) {
		if pass(); last.refusal != nil {
			return nil, last.refusal
		}
	}
	return func(failed *Result) {
		defer pass()
		if failed == nil {
			t.last.Store(&verdict{nil, time.Now().Add(acceptedFor)})
		} else if p.password != "" && fault.Is(failed.Err, fault.SudoFailed) {
			failed.Err = fmt.Errorf("%w. XOps tries the password again after a reload, or in %.0f minutes", failed.Err, refusedFor.Minutes())
			t.last.Store(&verdict{failed.Err, time.Now().Add(refusedFor)})
		}
	}, nil
}
