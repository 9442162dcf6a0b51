package command

import (
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/sshx"
)

const (
	defaultKillAfter = 5 * time.Second  // between TERM and KILL
	stopSettle       = 3 * time.Second  // for a process to announce itself, or its end to arrive
	stopTimeout      = 25 * time.Second // for stop.sh, its session and sudo included

	// Exit codes of stop.sh.
	stopEnded    = 0
	stopNotFound = 3
	stopSurvived = 4
)

// Stop ends the command and its children by TERM, then KILL. It reports whether
// there was anything to stop, and whether its end was seen. Then Done is closed.
// For a shielded command it waits for a node that is away.
func (p *Process) Stop() (needed, confirmed bool) {
	defer p.Abandon()
	p.unwant()
	if p.shielded != nil && p.shielded.awaitDetached() {
		return p.shielded.stop()
	}
	awaitAny(stopSettle, p.started, p.done)
	a := p.attempt()
	if isClosed(a.exited) || isClosed(p.done) {
		awaitAny(stopTimeout, p.done, nil)
		return false, false
	}
	confirmed = p.kill(a)
	if confirmed || isClosed(a.closed) {
		awaitAny(stopSettle, p.done, nil) // only buffered output is left
	}
	return true, confirmed
}

// kill prefers stop.sh, which sees the processes end. The server's own signal
// is the last resort: OpenSSH refuses it for root, and Dropbear sends it to the
// shell alone.
func (p *Process) kill(a *attempt) (confirmed bool) {
	l := a.launch
	if l.method.direct {
		// Nothing of ours may run as root. A signal would end only the shell around
		// sudo, and make the command look finished.
		return false
	}
	// The server's signal ends sudo or su, and not root's children.
	signalSuffices := l.server.isOpenSSH && !l.method.raises()
	if l.mark != "" && isClosed(p.started) {
		stop := p.runStopScript(a)
		if stop.exitedWith(stopEnded) || stop.exitedWith(stopSurvived) {
			return a.awaitGone() && stop.exitedWith(stopEnded)
		}
		signalSuffices = false // a child may ignore it, and nothing is left to look for one
	}
	ended := a.signal("TERM", p.runner.killAfter) || a.signal("KILL", stopSettle)
	return ended && signalSuffices
}

// runStopScript runs it as the same user as the command.
func (p *Process) runStopScript(a *attempt) Result {
	ctx, cancel := context.WithTimeout(sshx.WithCaller(context.Background(), sshx.CallerOf(p.watched)), stopTimeout)
	defer cancel()
	req := request{
		Command: Command{Sudo: a.launch.request.Sudo, RunAs: a.launch.request.RunAs},
		argv:    stopArgv(a.process, p.runner.killAfter, a.launch.mark),
		isStop:  true,
	}
	stop, err := p.runner.startBy(ctx, a.node, req, a.launch.method, io.Discard)
	if err != nil {
		return failedWith(err)
	}
	return stop.resultWithin(ctx)
}

func stopArgv(id processID, killAfter time.Duration, mark string) []string {
	return scriptArgv(stopScript,
		strconv.Itoa(id.pid),
		strconv.Itoa(id.parent),
		strconv.Itoa(int(killAfter.Seconds())),
		strings.TrimPrefix(mark, markPrefix),
	)
}

// signal asks the server to signal the command, and reports whether it then ended.
func (a *attempt) signal(name string, limit time.Duration) bool {
	refused := make(chan struct{})
	go func() { // ends with the channel
		accepted, _ := a.session.SendRequest("signal", true, ssh.Marshal(struct{ Name string }{Name: name}))
		if !accepted {
			close(refused)
		}
	}()
	awaitAny(limit, a.exited, refused)
	return isClosed(a.exited) && a.awaitGone()
}

// awaitGone reports whether the shell has exited, and nothing holds its output open.
func (a *attempt) awaitGone() bool {
	awaitAny(stopSettle, a.exited, a.closed)
	// Both streams end at once, and stderr is read even if the command never started.
	awaitAny(stopSettle, a.stderrEnded, nil)
	return isClosed(a.exited) && isClosed(a.stderrEnded)
}
