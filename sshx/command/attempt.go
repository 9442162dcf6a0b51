package command

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/text"
	"xops/sshx"
)

const maxSignalNameBytes = 32

// An attempt is one launch on one session.
type attempt struct {
	node    *sshx.Node
	launch  *launch
	session *sshx.Session
	turn    *passwordTurn // nil if no password may be asked for, or none is waited for

	// Set by the handshake, if it succeeds.
	stdout  io.Reader
	process processID
	// Set if it fails.
	neverRuns  bool // a gate is shut
	shellEnded bool // on a link that still works

	stderrNoise noise
	stderrEnded chan struct{}
	outputEnded chan struct{} // both streams have
	exited      chan struct{} // closed after exit is set
	exit        Result
	closed      chan struct{} // the channel is, or the link is lost
}

// newAttempt waits for all that a launch needs. The session comes last, since
// Dropbear closes one that is open but not started.
func (r *Runner) newAttempt(ctx context.Context, n *sshx.Node, req request, m method) (*attempt, error) {
	a := &attempt{
		node:        n,
		stderrEnded: make(chan struct{}),
		outputEnded: make(chan struct{}),
		exited:      make(chan struct{}),
		closed:      make(chan struct{}),
	}
	if m.mayPrompt() && !req.isStop {
		// A node that is down must not hold the turn that other nodes wait for.
		if _, err := r.pool.Conn(ctx, n); err != nil {
			return nil, err
		}
		turn, err := r.passwords.enter(ctx, n, m.mode)
		if err != nil {
			return nil, err
		}
		a.turn = turn
		if turn.withheld != nil {
			m.mode = sudoSudoer // this node may need no password
		}
	}
	if err := a.open(ctx, r.pool, req, m); err != nil {
		a.turn.leave()
		return nil, err
	}
	go a.readRequests()
	return a, nil
}

func (a *attempt) open(ctx context.Context, pool *sshx.Pool, req request, m method) error {
	openSession := pool.Session
	if req.isStop {
		openSession = pool.UrgentSession
	}
	if req.conn != nil {
		openSession = func(ctx context.Context, _ *sshx.Node) (*sshx.Session, error) { return req.conn.Session(ctx) }
	}
	session, err := openSession(ctx, a.node)
	if err != nil {
		return err
	}
	l, err := newLaunch(req, m, serverOf(session.Conn))
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		session.Close()
		return err
	}
	a.session = session
	a.launch = l
	return nil
}

// readRequests waits for the exit status, and then for the end of the channel.
func (a *attempt) readRequests() {
	defer close(a.closed)
	for req := range a.session.Requests {
		exit, isExit := parseExit(req)
		if isExit && !isClosed(a.exited) {
			a.exit = exit
			close(a.exited)
		}
	}
}

// parseExit reads the two requests of RFC 4254, section 6.10.
func parseExit(req *ssh.Request) (exit Result, isExit bool) {
	switch req.Type {
	case "exit-status":
		var status struct{ Code uint32 }
		err := ssh.Unmarshal(req.Payload, &status)
		return Result{Outcome: Completed, ExitCode: new(int(status.Code))}, err == nil
	case "exit-signal":
		var signal struct {
			Name       string
			CoreDumped bool
			Message    string
			Language   string
		}
		err := ssh.Unmarshal(req.Payload, &signal)
		name := cmp.Or(text.Clip(signal.Name, maxSignalNameBytes), "UNKNOWN")
		return Result{Outcome: Completed, Signal: name}, err == nil
	}
	return Result{}, false
}

// readStderr passes on what the command writes there, and keeps what came before.
func (a *attempt) readStderr(write func([]byte)) {
	defer close(a.stderrEnded)
	stderr := a.session.Stderr()
	if a.launch.mark == "" {
		copyRunes(write, stderr)
		return
	}
	buf := make([]byte, smallReadBytes)
	for {
		n, err := stderr.Read(buf)
		found, ok := findAnnouncement(a.stderrNoise.add(buf[:n]), a.launch.mark)
		if ok && found.event == eventStderr {
			a.stderrNoise.set(found.before)
			copyLines(write, io.MultiReader(bytes.NewReader(found.after), stderr))
			return
		}
		if err != nil {
			return
		}
	}
}

// readStdout follows a successful handshake.
func (a *attempt) readStdout(write func([]byte)) {
	defer close(a.outputEnded)
	copyRunes(write, a.stdout)
	<-a.stderrEnded
}

// writeStdin follows a successful handshake. The command need not read it all.
func (a *attempt) writeStdin() {
	if stdin := a.launch.request.Stdin; stdin != "" {
		io.WriteString(a.session, stdin)
	}
	if !a.launch.method.terminal {
		a.session.CloseWrite()
	}
}

// awaitExit reports whether the exit status came before the channel closed.
func (a *attempt) awaitExit(ctx context.Context) bool {
	select {
	case <-a.exited:
	case <-a.closed:
	case <-ctx.Done():
	}
	return isClosed(a.exited)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
