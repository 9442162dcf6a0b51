package command

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"xops/internal/base/panics"
	"xops/sshx"
)

const (
	maxAttempts = 8 // one for each obstacle, and more for sessions that closed before they were used

	settlePause  = 20 * time.Millisecond
	settleBytes  = 4 << 10 // sshd moves more than this in a round while it has a backlog
	settleRounds = 40      // enough for a full window and a full pipe
	quietRounds  = 2

	// Bounds on reading what a command's leftover children write.
	drainTime  = 24 * time.Hour
	drainBytes = 1 << 30
	drainCheck = time.Second

	keepaliveRequest = "keepalive@openssh.com"
)

// A Process is a command that was sent to a node. Once it may have started, it
// is never sent again.
type Process struct {
	runner   *Runner
	shielded *shielded // nil unless the command has a Shield, which may yet prove impossible

	watched context.Context // ends when the result is set
	unwatch context.CancelFunc
	wanted  context.Context // ends then too, or when Stop is called
	unwant  context.CancelFunc

	started  chan struct{} // closed when the current attempt's handshake has succeeded
	done     chan struct{} // closed after result is set
	result   Result
	received atomic.Int64 // bytes of output, kept or not

	mu      sync.Mutex
	current *attempt
	output  io.Writer // nil once done
}

func newProcess(r *Runner, first *attempt, caller string, output io.Writer) *Process {
	p := &Process{
		runner:  r,
		started: make(chan struct{}),
		done:    make(chan struct{}),
		current: first,
		output:  output,
	}
	p.watched, p.unwatch = context.WithCancel(sshx.WithCaller(context.Background(), caller))
	p.wanted, p.unwant = context.WithCancel(p.watched)
	return p
}

// Done is closed once the result is known and nothing more will be written.
func (p *Process) Done() <-chan struct{} { return p.done }

// Result waits for Done.
func (p *Process) Result() Result {
	<-p.done
	return p.result
}

// resultWithin abandons the command if ctx ends first.
func (p *Process) resultWithin(ctx context.Context) Result {
	keep := context.AfterFunc(ctx, p.Abandon)
	defer keep()
	return p.Result()
}

// Abandon stops watching the command, and does not signal it.
func (p *Process) Abandon() {
	if p.Durable() {
		p.shielded.abandon()
		return
	}
	started := isClosed(p.started)
	a := p.attempt()
	result := failedWith(errAbandoned())
	if started && isClosed(a.exited) {
		result = a.exit
		result.Cut = !isClosed(a.outputEnded)
	}
	if p.finish(result) {
		go p.attempt().session.Close() // which can block behind a full socket
	}
}

func (p *Process) attempt() *attempt {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// finish sets the result, and reports false if there was one already.
func (p *Process) finish(result Result) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.output == nil {
		return false
	}
	p.output = nil
	p.result = result
	p.unwatch()
	close(p.done)
	return true
}

func (p *Process) write(data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.output != nil {
		p.output.Write(data)
	}
	p.received.Add(int64(len(data)))
}

// spawn runs f, which handles what a node has sent, on a goroutine of its own.
func (p *Process) spawn(f func()) {
	go func() {
		defer p.containPanic()
		f()
	}()
}

// containPanic is deferred, and ends this Process in the place of the gateway.
func (p *Process) containPanic() {
	value := recover()
	if value == nil {
		return
	}
	panics.Recovered("following a command", value)
	p.finish(failedWith(errEndUnseen("XOps met a fault of its own")))
	if a := p.attempt(); a != nil {
		go a.session.Close() // which can block behind a full socket
	}
}

// run owns the session, from the request to the last byte of leftover output.
func (p *Process) run() {
	a, err := p.begin()
	if a.launch.isShielded() {
		p.shielded.run(a, err)
		return
	}
	if complaint, ok := errors.AsType[*syntaxError](err); ok {
		p.write([]byte(complaint.Error()))
		p.finish(a.exit)
		return
	}
	if err != nil {
		p.finish(failedWith(err))
		return
	}
	close(p.started)

	if a.launch.request.isStream {
		// The session is the caller's from here on, unless they have left.
		if !p.finish(Result{}) {
			a.session.Close()
		}
		return
	}
	defer a.session.Close()
	go a.writeStdin()
	p.spawn(func() { a.readStdout(p.write) })
	result := p.awaitEnd(a)
	if p.finish(result) && result.OutputOpen {
		p.drain(a)
	}
}

// begin makes attempts until the command starts, or no method is left. It
// returns the last attempt, whose session it closes after an error.
func (p *Process) begin() (*attempt, error) {
	a := p.attempt()
	req := a.launch.request
	met := map[obstacle]bool{}
	for attempts := 1; ; attempts++ {
		m, err := p.shakeHands(a)
		if err == nil {
			if req.hasPrologue() {
				p.runner.rememberMethod(a.node, req, m)
			}
			return a, nil
		}
		go a.session.Close()

		blocked, ok := errors.AsType[*obstacleError](err)
		if !ok || attempts == maxAttempts || met[blocked.obstacle] {
			return a, err
		}
		met[blocked.obstacle] = blocked.obstacle != sessionDropped // only that may come and go
		next, ok := m.around(blocked, req)
		if !ok {
			// The rights may have changed, so the next command tries the shell again.
			m.direct = false
			p.runner.rememberMethod(a.node, req, m)
			return a, err
		}
		again, err := p.runner.newAttempt(p.wanted, a.node, req, next)
		if err != nil {
			return a, err
		}
		a = again
		p.mu.Lock()
		p.current = a
		p.mu.Unlock()
	}
}

// shakeHands also returns the attempt's method, with what it has shown of the node.
func (p *Process) shakeHands(a *attempt) (method, error) {
	if p.shielded != nil && !a.launch.isShielded() {
		if err := p.shielded.goAttached(); err != nil {
			a.turn.leave()
			return a.launch.method, err
		}
	}
	ctx, cancel := context.WithTimeout(p.watched, startTimeout)
	defer cancel()
	h := &handshake{attempt: a, ctx: ctx, wanted: p.wanted}
	err := h.run(p)

	m := a.launch.method
	if a.turn != nil && a.turn.withheld != nil {
		m.mode = sudoSudo // as it was before newAttempt
	}
	a.neverRuns = h.shutGates > 0
	// A shield keeps stdin open for its own ends, and can do without.
	if err == nil && h.closedEarly && !a.launch.isShielded() {
		m.startupTime = startupTimeAfter(time.Since(h.heldSince))
	}
	return m, err
}

// awaitEnd follows a command that has started.
func (p *Process) awaitEnd(a *attempt) Result {
	if !a.awaitExit(context.Background()) {
		<-a.outputEnded
		return failedWith(errLinkLost())
	}
	p.settle(a)
	result := a.exit
	if !isClosed(a.outputEnded) {
		result.OutputOpen = true
		return result
	}
	// A lost link looks like the end of the output, but takes no more writes.
	_, _, err := a.session.Conn.SendRequest(keepaliveRequest, false, nil)
	result.Cut = err != nil
	return result
}

// settle waits for all that the shell wrote, which its exit status can
// overtake. That is the end of the output, unless a child holds it open. Then
// sshd's replies tell, since they queue behind the output that it has read:
// two round trips in a row that bring next to nothing leave no backlog.
func (p *Process) settle(a *attempt) {
	quiet := 0
	for round := 0; round < settleRounds && quiet < quietRounds; round++ {
		before := p.received.Load()
		if awaitAny(settlePause, a.outputEnded, nil) {
			return
		}
		if _, err := a.session.SendRequest(keepaliveRequest, true, nil); err != nil {
			<-a.outputEnded
			return
		}
		quiet++
		if p.received.Load()-before >= settleBytes {
			quiet = 0
		}
	}
	awaitAny(settlePause, a.outputEnded, nil) // for our reader to pass on what has arrived
}

// drain keeps the channel open while leftover children hold it, since closing
// it would end them by SIGPIPE at their next write.
func (p *Process) drain(a *attempt) {
	unpark, ok := a.session.TryPark()
	if !ok {
		return
	}
	defer unpark()
	deadline := time.Now().Add(drainTime)
	limit := p.received.Load() + drainBytes
	for p.received.Load() < limit && time.Now().Before(deadline) {
		if awaitAny(drainCheck, a.outputEnded, nil) {
			return
		}
	}
}

// awaitAny reports whether a or b was closed within the limit.
func awaitAny(limit time.Duration, a, b <-chan struct{}) bool {
	select {
	case <-a:
		return true
	case <-b:
		return true
	case <-time.After(limit):
		return false
	}
}
