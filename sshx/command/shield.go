package command

import (
	"context"
	"io"
	"sync"
	"time"

	"xops/internal/base/fault"
	"xops/sshx"
)

const (
	// heartbeatPause is well within the 5 s for which shield.sh waits for a line.
	heartbeatPause = 1500 * time.Millisecond
	// closePause is how long output may follow the exit before a child is taken to hold it.
	closePause = 500 * time.Millisecond
	// noteStartAfter spares a quick command the storing of its handle.
	noteStartAfter = 100 * time.Millisecond
)

// A shielded is the part of a Process that follows a command through its spool.
type shielded struct {
	process *Process
	node    *sshx.Node
	stream  *stream
	update  func(Handle) error

	// handle does not change. Its Started is what was known at first.
	handle Handle
	// Both are only for the goroutine that runs the Process.
	spoolWasSeen bool
	startIsNoted bool

	detached chan struct{} // the shield has a spool, or may have
	attached chan struct{} // the command goes without

	collect     sync.Once
	collectNow  chan struct{}
	collected   chan struct{}
	isCollected bool          // may be read after finished
	finished    chan struct{} // the goroutine that runs the Process has ended
}

func newShielded(p *Process, n *sshx.Node, s Shield, output io.Writer) *shielded {
	return &shielded{
		process:      p,
		node:         n,
		stream:       newStream(p, s.Handle, output),
		update:       s.Update,
		handle:       s.Handle,
		spoolWasSeen: s.Handle.Started,
		startIsNoted: s.Handle.Started,
		detached:     make(chan struct{}),
		attached:     make(chan struct{}),
		collectNow:   make(chan struct{}),
		collected:    make(chan struct{}),
		finished:     make(chan struct{}),
	}
}

// Attach follows a shielded command that another process has started, or may
// have. Its output is written from the start. ctx only names the caller.
func (r *Runner) Attach(ctx context.Context, n *sshx.Node, shield Shield, output io.Writer) *Process {
	p := newProcess(r, nil, sshx.CallerOf(ctx), output)
	s := newShielded(p, n, shield, output)
	p.shielded = s
	close(s.detached)
	p.spawn(func() {
		defer close(s.finished)
		if shield.Handle.Attached || shield.Handle.validate() != nil {
			p.finish(failedWith(errEndUnseen("the command had no spool, and XOps stopped")))
			return
		}
		s.conclude(s.follow(), nil)
	})
	return p
}

// Started is closed once the command is known to have started.
func (p *Process) Started() <-chan struct{} { return p.started }

// Durable reports whether the command can be found again by its handle. It may
// turn false until the command has started.
func (p *Process) Durable() bool {
	if p.shielded == nil {
		return false
	}
	a := p.attempt()
	return a == nil || a.launch.isShielded()
}

// goAttached comes before a launch without a shield. A stored handle must say
// so, or the lack of a spool would later be taken to show that nothing ran.
func (s *shielded) goAttached() error {
	if isClosed(s.attached) {
		return nil
	}
	close(s.attached)
	if s.update == nil || s.handle.Attached {
		return nil
	}
	handle := s.handle
	handle.Attached = true
	return s.update(handle)
}

// noteStart keeps a spool that is lost later from being taken for no start.
func (s *shielded) noteStart() {
	s.spoolWasSeen = true
	if s.startIsNoted || s.update == nil || isClosed(s.process.done) {
		return
	}
	handle := s.handle
	handle.Started = true
	s.startIsNoted = s.update(handle) == nil
}

// run takes over from the handshake, which has ended with err.
func (s *shielded) run(a *attempt, err error) {
	defer close(s.finished)
	switch {
	case err == nil:
		defer a.session.Close()
		close(s.detached)
		if s.watch(a) {
			s.conclude(s.resultOfExit(), a)
			return
		}
		go a.session.Close() // which can block behind a full socket
		s.noteStart()
		s.conclude(s.follow(), nil)
	case fault.EffectOf(err) != fault.UnknownEffect || a.shellEnded:
		s.process.finish(failedWith(err))
	case a.neverRuns:
		s.process.finish(failedWith(s.errNeverStarted()))
	default:
		close(s.detached)
		s.conclude(s.follow(), nil)
	}
}

// watch reads the command's own channel, and reports whether that brought the end.
func (s *shielded) watch(a *attempt) bool {
	from := s.stream.newSource()
	go func() {
		defer close(a.outputEnded)
		copyRunes(func(data []byte) { from.Write(data) }, a.stdout)
	}()
	go s.sendHeartbeats(a)

	startIsOld := time.After(noteStartAfter)
	exited := s.stream.exited
	closed := s.stream.closed
	var heldOpen <-chan time.Time
	for {
		select {
		case <-startIsOld:
			s.noteStart()
		case <-exited:
			exited = nil
			heldOpen = time.After(closePause)
		case <-closed:
			return s.hasEnded()
		case <-heldOpen:
			return true
		case <-from.gone:
			return s.hasEnded()
		case <-a.outputEnded:
			return s.hasEnded()
		case <-s.process.done:
			return false
		}
	}
}

func (s *shielded) hasEnded() bool { return isClosed(s.stream.exited) && isClosed(s.stream.closed) }

// sendHeartbeats has a goroutine of its own, since a write can block.
func (s *shielded) sendHeartbeats(a *attempt) {
	for !awaitAny(heartbeatPause, a.closed, s.process.done) {
		io.WriteString(a.session, "\n")
	}
}

func (s *shielded) resultOfExit() Result {
	// Another process has no launch, and so less to say of one that failed.
	known := &launch{mark: s.stream.mark}
	if a := s.process.attempt(); a != nil {
		known = a.launch
	}
	return s.stream.result(&handshake{
		attempt: &attempt{node: s.node, launch: known},
		stage:   stageInterpreter,
		sentEnv: true,
	})
}

// conclude sets the result, and then sees to the spool. live is the command's
// own channel, if that still works.
func (s *shielded) conclude(result Result, live *attempt) {
	result.Durable = result.Outcome != NotStarted
	s.process.finish(result)
	if live == nil {
		return
	}
	if awaitAny(collectPatience, s.collectNow, live.closed) && isClosed(s.collectNow) {
		s.collectOn(live)
	}
}

func (s *shielded) abandon() {
	result := failedWith(errAbandoned())
	if isClosed(s.stream.exited) {
		result = s.resultOfExit()
	}
	result.Durable = result.Outcome != NotStarted
	if !s.process.finish(result) {
		return
	}
	if a := s.process.attempt(); a != nil {
		go a.session.Close() // which can block behind a full socket
	}
}

func (s *shielded) errNeverStarted() error {
	return fault.New(fault.NodeUnreachable, "the link to %s was lost, or XOps stopped, before the command started; "+
		"nothing was run and nothing will be, so it is safe to repeat", s.node.ID)
}

// ownRequest runs a script of ours as the account that owns the spool.
func (s *shielded) ownRequest(argv []string) request {
	return request{Command: Command{Sudo: s.handle.Sudo, RunAs: s.handle.RunAs}, argv: argv}
}
