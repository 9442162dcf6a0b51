package command

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	killAfter   = 5 * time.Second  // between TERM and KILL
	stopSettle  = 3 * time.Second  // for a process to announce itself, or its end to arrive
	stopTimeout = 25 * time.Second // for the stop command, its channel and sudo included
)

// stopScript ends a command's process group, since OpenSSH refuses signals for
// root and cannot reach what sudo started. Where /proc shows sessions, it also
// ends the other groups of that session, such as the one timeout(1) makes.
//
// It signals nothing unless the command's process still has the parent it
// announced, and either leads its group or is in that of a parent named sudo or
// su. Any other parent's group could be the SSH server's own. Members are read
// from the process table: kill -0 would count zombies, and would miss those it
// may not signal. A process's name cannot forge a line as long as sed wants.
const stopScript = `pid=%d parent=%d; export LC_ALL=C; ` +
	`table() { if [ -r /proc/$$/stat ]; then cat /proc/[0-9]*/stat 2>/dev/null | sed -En 's/ \(.*\) (.{40})/ \1/p'; else ps -A -o pid= -o state= -o ppid= -o pgid=; fi; }; ` +
	`live() { table | sed -En "s/^ *$1 +[^Z ][^ ]* +$2 +($3)$4( .*)?\$/-\\1/p"; }; ` +
	`raised() { { cat /proc/$parent/comm || ps -o comm= -p $parent; } 2>/dev/null | grep -Eq '(^|/)su(do[^/]*)?$'; }; ` +
	`if [ "$(live $pid $parent $pid)" ]; then group=$pid; elif raised && [ "$(live $pid $parent $parent)" ]; then group=$parent; else exit 3; fi; ` +
	`[ "$group" -gt 1 ] || exit 3; ` +
	`groups() { { live '[0-9]+' '[0-9]+' $group; live '[0-9]+' '[0-9]+' '[1-9][0-9]*' " $group"; } | sort -u; }; ` +
	`end() { kill -s $1 -- -$group $(groups | grep -vx -- -$group); sleep $2 >/dev/null 2>&1 & ` +
	`while kill -0 $! 2>/dev/null; do [ "$(groups)" ] || exit 0; sleep 0.1 2>/dev/null || sleep 1; done; }; ` +
	`end TERM %d; end KILL 2; exit 4`

const (
	stopEnded    = 0
	stopSurvived = 4
)

// Stop ends the command's process group by TERM, then KILL. It reports whether
// there was anything to stop, and whether its end was seen. Then Done is closed.
func (p *Process) Stop() (needed, confirmed bool) {
	defer p.Abandon()
	p.stopping()
	p.await(stopSettle, p.ready, p.done)
	if isDone(p.exited) || isDone(p.done) {
		p.await(stopTimeout, p.done, nil)
		return false, false
	}
	confirmed = p.kill()
	if isDone(p.closed) || confirmed {
		p.await(stopSettle, p.done, nil) // only buffered output is left
	}
	return true, confirmed
}

func (p *Process) kill() (confirmed bool) {
	unreached := false
	if p.launch.mark != "" && isDone(p.ready) {
		code := p.killGroup()
		if code != nil && (*code == stopEnded || *code == stopSurvived) {
			return p.ended(stopSettle) && *code == stopEnded
		}
		unreached = code == nil && p.launch.mode != "" // sshd's signal ends sudo or su, not root's children
	}
	return (p.signal("TERM", killAfter) || p.signal("KILL", stopSettle)) && !unreached
}

func (p *Process) killGroup() (exitCode *int) {
	if p.pid <= 1 {
		return nil // to kill(2), groups 0 and 1 mean "mine" and "everyone"
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	script := fmt.Sprintf(stopScript, p.pid, p.parent, int(killAfter.Seconds()))
	l := wrapArgv(p.launch.mode, "", "", []string{"sh", "-c", script})
	l.stops = true
	_, result := p.runner.capture(ctx, p.runner.pool.UrgentSession, p.node, l)
	return result.ExitCode
}

// signal asks the server to signal the command, and waits for it to end.
func (p *Process) signal(name string, wait time.Duration) bool {
	refused := make(chan struct{})
	go func() { // ends with the channel
		if ok, _ := p.session.SendRequest("signal", true, ssh.Marshal(struct{ Name string }{name})); !ok {
			close(refused)
		}
	}()
	p.await(wait, p.exited, refused)
	return isDone(p.exited) && p.ended(stopSettle)
}

// ended waits until the shell has exited and nothing holds its output open.
func (p *Process) ended(wait time.Duration) bool {
	p.await(wait, p.exited, p.closed)
	p.await(wait, p.eof, nil)
	return isDone(p.exited) && isDone(p.eof)
}

// await returns when a or b is closed, or after wait.
func (p *Process) await(wait time.Duration, a, b <-chan struct{}) {
	select {
	case <-a:
	case <-b:
	case <-time.After(wait):
	}
}

func isDone(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
