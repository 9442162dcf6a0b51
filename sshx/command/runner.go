package command

import (
	"context"
	"io"
	"sync"
	"time"

	"xops/sshx"
)

// A Runner starts commands on the pool's connections.
type Runner struct {
	pool      *sshx.Pool
	passwords passwordGuard
	killAfter time.Duration

	awayLimit time.Duration

	mu         sync.Mutex
	collecting map[*shielded]bool   // those whose spool is being removed
	methods    map[methodKey]method // the last that worked, so that attempts are not wasted again
}

// NewRunner uses no network.
func NewRunner(pool *sshx.Pool) *Runner {
	return &Runner{
		pool:       pool,
		passwords:  passwordGuard{now: time.Now, records: map[string]*passwordRecord{}},
		killAfter:  defaultKillAfter,
		awayLimit:  defaultAwayLimit,
		collecting: map[*shielded]bool{},
		methods:    map[methodKey]method{},
	}
}

// Reloaded forgets refused passwords and what nodes have shown, which may have been mended.
func (r *Runner) Reloaded() {
	r.passwords.forget()
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.methods)
}

// Start sends c to n and copies both output streams to output until Done.
// After an error nothing has run. ctx bounds only the wait for a session.
func (r *Runner) Start(ctx context.Context, n *sshx.Node, c Command, output io.Writer) (*Process, error) {
	return r.start(ctx, n, request{Command: c}, output)
}

// Run runs a short command of our own, and returns the ends of its output.
// If ctx ends first, the command is left alone and its outcome is Unknown.
func (r *Runner) Run(ctx context.Context, n *sshx.Node, c Command) (string, Result) {
	return r.run(ctx, n, request{Command: c})
}

func (r *Runner) start(ctx context.Context, n *sshx.Node, req request, output io.Writer) (*Process, error) {
	req = req.withAccount()
	// The search for a way to root must not be sent to a device.
	if err := req.validate(n, method{mode: sudoRoot}); err != nil {
		return nil, err
	}
	m, err := r.methodFor(ctx, n, req)
	if err != nil {
		return nil, err
	}
	return r.startBy(ctx, n, req, m, output)
}

func (r *Runner) startBy(ctx context.Context, n *sshx.Node, req request, m method, output io.Writer) (*Process, error) {
	if err := req.validate(n, m); err != nil {
		return nil, err
	}
	first, err := r.newAttempt(ctx, n, req, m)
	if err != nil {
		return nil, err
	}
	p := newProcess(r, first, sshx.CallerOf(ctx), output)
	if req.Shield != nil {
		p.shielded = newShielded(p, n, *req.Shield, output)
	}
	p.spawn(p.run)
	return p, nil
}

func (r *Runner) run(ctx context.Context, n *sshx.Node, req request) (string, Result) {
	output := new(outputEnds)
	p, err := r.start(ctx, n, req, output)
	if err != nil {
		return "", failedWith(err)
	}
	result := p.resultWithin(ctx)
	p.Collect()
	return output.String(), result
}
