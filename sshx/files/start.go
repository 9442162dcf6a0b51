package files

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/sshx"
)

const (
	openTimeout  = time.Minute      // for the login, sudo and the server's greeting together
	greetTimeout = 20 * time.Second // for the subsystem and sftp-server as a command together
	maxDropped   = 8                // sessions that a server may close before they start
	maxSaid      = 300              // bytes of a node's own words in an error
)

// startWaits are for a subsystem that does not greet, and may be stuck in a start-up file.
type startWaits struct {
	secondTry  time.Duration // until sftp-server is also started through the shell
	lastChance time.Duration // for the subsystem, once that has failed
}

var defaultStartWaits = startWaits{secondTry: 2 * time.Second, lastChance: 3 * time.Second}

var (
	errSubsystemRefused = errors.New("the server refuses SFTP")
	errNoGreeting       = errors.New("no SFTP version 3 server answered")
)

func errLostAtStart(cause error) error {
	return fault.New(fault.ConnectionLost, "the connection ended while SFTP started (%v); try again", cause)
}

// open fills in a set. It has its own deadline, because several calls may be waiting for it.
func (f *Files) open(set *channelSet) {
	defer close(set.ready)
	late := fault.New(fault.SFTPUnavailable, "SFTP on %s did not start within %v; check the node with xops doctor",
		f.node.ID, openTimeout)
	ctx, cancel := context.WithTimeoutCause(f.service.pool.Context(), openTimeout, late)
	defer cancel()
	switch {
	case set.lanes != nil:
		set.client, set.err = set.lanes.openFirst(ctx)
	case f.sudo:
		set.client, set.err = f.startAsRoot(ctx)
	default:
		set.client, set.err = f.startAsAccount(ctx)
	}
}

// requestSubsystem returns a session on which the server has agreed to start SFTP.
func requestSubsystem(
	ctx context.Context, newSession func(context.Context) (*sshx.Session, error), stderr io.Writer,
) (*sshx.Session, error) {
	for dropped := 0; ; dropped++ {
		session, err := newSession(ctx)
		if err != nil {
			return nil, err
		}
		go ssh.DiscardRequests(session.Requests)
		go io.Copy(stderr, session.Stderr())
		err = untilDone(ctx, func() error { return askForSFTP(session) })
		if err == nil {
			return session, nil
		}
		go session.Close() // may block behind a full socket
		if !errors.Is(err, sshx.ErrDropped) {
			return nil, err
		}
		if dropped == maxDropped {
			return nil, errLostAtStart(err)
		}
	}
}

func sftpSubsystem() []byte { return ssh.Marshal(struct{ Name string }{"sftp"}) }

func askForSFTP(session *sshx.Session) error {
	agreed, err := session.SendRequest("subsystem", true, sftpSubsystem())
	switch {
	case errors.Is(err, sshx.ErrDropped):
		return err
	case err != nil:
		return errLostAtStart(err)
	case !agreed:
		return errSubsystemRefused
	}
	return nil
}

// untilDone waits for work that takes no context. If ctx ends first, the caller
// must end the work by closing what it waits on.
func untilDone(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// An attempt is one way of starting a server, under way.
type attempt struct {
	done   chan struct{} // closed once the next two are set
	client *client
	err    error
}

func beginAttempt(start func() (*client, error)) *attempt {
	a := &attempt{done: make(chan struct{})}
	go func() {
		defer close(a.done)
		a.client, a.err = start()
	}()
	return a
}

// discard closes the server, should the attempt still start one.
func (a *attempt) discard() {
	<-a.done
	if a.client != nil {
		a.client.close(io.ErrClosedPipe)
	}
}

// startAsAccount asks for the SFTP subsystem. If there is none, or it does not
// greet, it starts sftp-server as a command is started.
func (f *Files) startAsAccount(ctx context.Context) (*client, error) {
	said := new(firstWords)
	newSession := func(ctx context.Context) (*sshx.Session, error) { return f.service.pool.Session(ctx, f.node) }
	session, refusal := requestSubsystem(ctx, newSession, said)
	if refusal != nil && refusal != errSubsystemRefused {
		return nil, refusal
	}
	ctx, cancel := context.WithTimeoutCause(ctx, greetTimeout, errNoGreeting)
	defer cancel()
	subsystem := beginAttempt(func() (*client, error) {
		if refusal != nil {
			return nil, refusal
		}
		return startClient(ctx, session, session, said)
	})
	select {
	case <-subsystem.done:
		if subsystem.err == nil || fault.HasCode(subsystem.err) {
			return subsystem.client, subsystem.err
		}
	case <-time.After(f.service.waits.secondTry):
	}

	program := beginAttempt(func() (*client, error) { return f.startProgram(ctx, f.serverArgv()) })
	if c := firstToStart(subsystem, program, f.service.waits.lastChance, cancel); c != nil {
		return c, nil
	}
	if errors.Is(subsystem.err, context.Canceled) {
		subsystem.err = errNoGreeting
	}
	return nil, f.errCannotStart(subsystem.err, said.String(), program.err)
}

// firstToStart returns the first server that greets, or nil once both attempts
// have failed. giveUp ends them.
func firstToStart(subsystem, program *attempt, lastChance time.Duration, giveUp func()) *client {
	select {
	case <-subsystem.done:
		if subsystem.err == nil {
			go program.discard()
			return subsystem.client
		}
		<-program.done
	case <-program.done:
	}
	if program.err == nil {
		go subsystem.discard()
		return program.client
	}
	timer := time.AfterFunc(lastChance, giveUp)
	defer timer.Stop()
	<-subsystem.done
	return subsystem.client
}

func (f *Files) errCannotStart(subsystemErr error, said string, programErr error) error {
	if fault.HasCode(subsystemErr) {
		return subsystemErr
	}
	cause := subsystemErr.Error()
	if said != "" {
		cause += ` after it printed "` + said + `"`
	}
	advice := "let the account's start-up file (~/.bashrc, ~/.zshenv, ~/.config/fish/config.fish or ~/.cshrc) " +
		"ask nothing in a session without a terminal, or set `Subsystem sftp internal-sftp` in sshd_config"
	if subsystemErr == errSubsystemRefused {
		advice = "add `Subsystem sftp internal-sftp` to its sshd_config, " +
			"or give the program's path as the node's sftp_server"
	}
	return fault.New(fault.SFTPUnavailable, "on %s %s, and sftp-server did not start as a command either (%v); %s",
		f.node.ID, cause, programErr, advice)
}

// firstWords keeps the start of what a node printed on either output.
type firstWords struct {
	mu   sync.Mutex
	kept []byte
}

func (w *firstWords) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.kept = append(w.kept, p[:min(len(p), maxSaid-len(w.kept))]...)
	return len(p), nil
}

// String is safe to show.
func (w *firstWords) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return text.Visible(strings.TrimSpace(string(w.kept)))
}
