package command

import (
	"context"
	"time"

	"xops/sshx"
)

// A method is how a request is started on one node. The first attempt uses the
// cheapest, and each obstacle that it meets leads to another.
type method struct {
	mode     string // a sudo mode; sudoRoot where the account runs the command itself
	terminal bool   // sudo, doas or su gets a terminal
	direct   bool   // sudo runs the program with no shell around it
	noSpool  bool   // a shield was tried, and found no place
	// startupTime is set if the start-up files were seen to be slow, or to read
	// stdin. It is how long they may take.
	startupTime time.Duration
}

func (m method) raises() bool { return m.mode != sudoRoot }

// shields reports whether the request runs detached from its channel.
func (m method) shields(req request) bool {
	return req.Shield != nil && req.hasPrologue() && !m.direct && !m.noSpool
}

func (m method) usesSudo() bool { return m.mode == sudoSudo || m.mode == sudoSudoer }

// mayPrompt reports whether a password may be asked for.
func (m method) mayPrompt() bool {
	return m.mode == sudoSudo || m.mode == sudoSu || (m.mode == sudoDoas && m.terminal)
}

// canRunDirectly reports whether the request can do without a shell under sudo.
// On a terminal only a shell of ours can end the input.
func (m method) canRunDirectly(req request) bool {
	return m.usesSudo() && req.plainArgv() != nil && !(m.terminal && req.hasInput())
}

type methodKey struct {
	node  string // its digest
	sudo  bool
	runAs string
}

// methodFor returns the method for a first attempt.
func (r *Runner) methodFor(ctx context.Context, n *sshx.Node, req request) (method, error) {
	mode := sudoRoot
	if req.Sudo {
		var err error
		mode, err = r.SudoMode(ctx, n)
		if err != nil {
			return method{}, err
		}
	}
	if mode == sudoRoot && req.RunAs != "" {
		mode = sudoSudoer
	}
	if mode == sudoSudo && passwordFor(n, mode) == nil {
		mode = sudoSudoer
	}

	key := methodKey{node: n.Digest(), sudo: req.Sudo, runAs: req.RunAs}
	r.mu.Lock()
	m := r.methods[key]
	r.mu.Unlock()

	m.mode = mode
	m.noSpool = false // the last command may have freed the disk
	m.terminal = m.terminal || mode == sudoSu || req.Terminal
	m.direct = m.direct && m.canRunDirectly(req)
	return m, nil
}

// rememberMethod makes m the first to try for the next such request.
func (r *Runner) rememberMethod(n *sshx.Node, req request, m method) {
	if req.Terminal || req.isStop {
		return // its method may have a terminal, which the next request does not want
	}
	key := methodKey{node: n.Digest(), sudo: req.Sudo, runAs: req.RunAs}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.methods[key] = m
}

// An obstacle ended an attempt before anything ran, and may not end the next.
type obstacle int

const (
	sessionDropped obstacle = iota + 1
	startupStalled          // start-up files went on only after stdin had been closed
	terminalNeeded
	shellRefused // by sudo
	spoolRefused
)

// An obstacleError is what the caller is told if no other method is left.
type obstacleError struct {
	error
	obstacle obstacle
	took     time.Duration // of a stalled start
}

func (e *obstacleError) Unwrap() error { return e.error }

// around returns the method that may get past the obstacle, if there is one.
func (m method) around(e *obstacleError, req request) (next method, ok bool) {
	switch e.obstacle {
	case sessionDropped:
		return m, true
	case startupStalled:
		m.startupTime = startupTimeAfter(e.took)
		return m, true
	case spoolRefused:
		m.noSpool = true
		return m, true
	case terminalNeeded:
		m.terminal = true
		m.direct = m.direct && m.canRunDirectly(req)
		return m, true
	case shellRefused:
		if m.direct || !m.canRunDirectly(req) {
			return m, false
		}
		m.direct = true
		return m, true
	}
	return m, false
}

// startupTimeAfter leaves start-up files room to take as long again.
func startupTimeAfter(took time.Duration) time.Duration {
	return min(took+firstStartupTime, startTimeout)
}
