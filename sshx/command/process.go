package command

import (
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/sshx"
)

// What is known of a command.
const (
	NotStarted = "not_started"
	Completed  = "completed" // its exit code or signal arrived
	Unknown    = "unknown"   // it may have run, and may still be running
)

const (
	captureBytes = 16 << 10 // of the output of our own commands

	settlePause  = 20 * time.Millisecond
	settleBytes  = 4 << 10 // sshd moves more than this in a round while it has a backlog
	settleRounds = 40      // enough for a full window and a full pipe

	// Bounds on reading what a command's leftover children write.
	drainTime  = 24 * time.Hour
	drainBytes = 1 << 30
)

// A Result is how a command ended. Err is set unless the outcome is Completed.
type Result struct {
	Outcome  string
	ExitCode *int
	Signal   string
	Err      error
	Cut      bool // the link was lost or given up after the exit, perhaps with the last output
}

// OK reports whether the command was seen to succeed.
func (r Result) OK() bool { return r.Outcome == Completed && r.ExitCode != nil && *r.ExitCode == 0 }

// A Process is a command that was sent to a node. It is never sent again.
type Process struct {
	runner  *Runner
	node    *sshx.Node
	session *sshx.Session
	launch  launch

	// Once stopping is called, a prompt gets no password.
	wanted   context.Context
	stopping context.CancelFunc
	password string // once sent, and until begin returns

	// Each channel is closed after the fields beside it are set.
	ready       chan struct{} // the prologue has spoken, or there is none
	pid, parent int
	exited      chan struct{}
	exit        Result
	eof         chan struct{} // both output streams have ended
	closed      chan struct{} // the channel has, or the link
	done        chan struct{}
	result      Result

	received atomic.Int64
	mu       sync.Mutex
	output   io.Writer // nil once done
}

// Start sends c to n and copies both output streams to output until Done.
// After an error nothing has run. ctx bounds only the start.
func (p *Runner) Start(ctx context.Context, n *sshx.Node, c Command, output io.Writer) (*Process, error) {
	mode := sudoRoot
	if c.Sudo {
		var err error
		if mode, err = p.SudoMode(ctx, n); err != nil {
			return nil, err
		}
	}
	l, err := c.launch(n, mode)
	if err != nil {
		return nil, err
	}
	s, err := p.pool.Session(ctx, n)
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		s.Close()
		return nil, context.Cause(ctx)
	}
	return p.spawn(s, n, l, output), nil
}

// Run runs a short command of our own, and returns the ends of its output.
// If ctx ends first, the command is left alone and its outcome is Unknown.
func (p *Runner) Run(ctx context.Context, n *sshx.Node, c Command) (string, Result) {
	return collect(ctx, func(w io.Writer) (*Process, error) { return p.Start(ctx, n, c, w) })
}

// capture is Run for a launch, on a session from open.
func (p *Runner) capture(ctx context.Context, open func(context.Context, *sshx.Node) (*sshx.Session, error), n *sshx.Node, l launch) (string, Result) {
	return collect(ctx, func(w io.Writer) (*Process, error) {
		s, err := open(ctx, n)
		if err != nil {
			return nil, err
		}
		return p.spawn(s, n, l, w), nil
	})
}

func collect(ctx context.Context, start func(io.Writer) (*Process, error)) (string, Result) {
	output := new(ends)
	process, err := start(output)
	if err != nil {
		return "", Result{Outcome: NotStarted, Err: err}
	}
	defer context.AfterFunc(ctx, process.Abandon)()
	result := process.Result()
	return output.String(), result
}

func (p *Runner) spawn(s *sshx.Session, n *sshx.Node, l launch, output io.Writer) *Process {
	process := p.newProcess(s, n, l, output)
	go process.run()
	return process
}

func (p *Runner) newProcess(s *sshx.Session, n *sshx.Node, l launch, output io.Writer) *Process {
	signal := func() chan struct{} { return make(chan struct{}) }
	process := &Process{
		runner: p, node: n, session: s, launch: l, output: output,
		ready: signal(), exited: signal(), eof: signal(), closed: signal(), done: signal(),
	}
	process.wanted, process.stopping = context.WithCancel(context.Background())
	go process.readRequests()
	return process
}

// Done is closed once the result is known and nothing more will be written.
func (p *Process) Done() <-chan struct{} { return p.done }

// Result waits for Done.
func (p *Process) Result() Result {
	<-p.done
	return p.result
}

// Abandon stops watching the command, and does not signal it.
func (p *Process) Abandon() {
	result := p.unknown("XOps stopped waiting")
	if isDone(p.ready) && isDone(p.exited) {
		result = p.exit
		result.Cut = !isDone(p.eof)
	}
	if p.finish(result) {
		go p.session.Close() // which can block behind a full socket
	}
}

func (p *Process) unknown(cause string) Result {
	return Result{Outcome: Unknown, Err: fault.Unknown(
		"%s before the command's end was seen; it may have run or may still be running, so check its effects before repeating it", cause)}
}

// finish sets the result, unless there is one.
func (p *Process) finish(result Result) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.output == nil {
		return false
	}
	p.stopping()
	p.output, p.result = nil, result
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

func (p *Process) readRequests() {
	defer close(p.closed)
	for req := range p.session.Requests {
		var status struct{ Code uint32 }
		var signal struct {
			Name          string
			Core          bool
			Message, Lang string
		}
		switch {
		case isDone(p.exited):
		case req.Type == "exit-status" && ssh.Unmarshal(req.Payload, &status) == nil:
			p.exit = Result{Outcome: Completed, ExitCode: new(int(status.Code))}
			close(p.exited)
		case req.Type == "exit-signal" && ssh.Unmarshal(req.Payload, &signal) == nil:
			p.exit = Result{Outcome: Completed, Signal: cmp.Or(text.Clip(signal.Name, 32), "UNKNOWN")}
			close(p.exited)
		}
	}
}

// run owns the session, from the request to the last byte of leftover output.
func (p *Process) run() {
	defer p.session.Close()
	stdout, failed := p.begin()
	if failed != nil {
		close(p.eof)
		p.finish(*failed)
		return
	}
	close(p.ready)
	if !p.launch.deaf() {
		go func() {
			io.WriteString(p.session, p.launch.stdin) // the command need not read it
			p.session.CloseWrite()
		}()
	}
	go func() {
		var streams sync.WaitGroup
		if p.launch.mark == "" {
			streams.Go(func() { copyRunes(p.write, p.session.Stderr()) })
		}
		copyRunes(p.write, stdout)
		streams.Wait()
		close(p.eof)
	}()

	select {
	case <-p.exited:
	case <-p.closed:
	}
	if !isDone(p.exited) {
		<-p.eof
		p.finish(p.unknown("the connection or its channel closed"))
		return
	}
	p.settle()
	result := p.exit
	if isDone(p.eof) {
		// A lost link looks like the end of the output, but takes no more writes.
		_, _, err := p.session.Conn.SendRequest("keepalive@openssh.com", false, nil)
		result.Cut = err != nil
	}
	p.finish(result)
	if !isDone(p.eof) {
		p.drain()
	}
}

// settle waits for all that the shell wrote, which its exit status can
// overtake. That is the end of the output, unless a child holds it open. Then
// sshd's replies tell, since they queue behind the output that it has read:
// two round trips in a row that bring next to nothing leave no backlog.
func (p *Process) settle() {
	for round, quiet := 0, 0; round < settleRounds && quiet < 2; round++ {
		before := p.received.Load()
		select {
		case <-p.eof:
			return
		case <-time.After(settlePause):
		}
		if _, err := p.session.SendRequest("keepalive@openssh.com", true, nil); err != nil {
			<-p.eof
			return
		}
		if quiet++; p.received.Load()-before >= settleBytes {
			quiet = 0
		}
	}
	time.Sleep(settlePause) // for our reader to pass on what has arrived
}

// drain keeps the channel open while leftover children hold it, since closing
// it would end them by SIGPIPE at their next write.
func (p *Process) drain() {
	ctx, evict := context.WithTimeout(context.Background(), drainTime)
	defer evict()
	defer p.session.Park(evict)()
	for limit := p.received.Load() + drainBytes; p.received.Load() < limit; {
		select {
		case <-p.eof:
			return
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}
