package command

import (
	"context"
	"io"
	"strconv"
	"time"

	"xops/internal/base/fault"
	"xops/sshx"
)

const (
	// defaultAwayLimit is how long a node may stay away, once the command's own
	// time is up, before the outcome is called unknown.
	defaultAwayLimit = 15 * time.Minute

	firstRetryPause = 100 * time.Millisecond // it doubles
	maxRetryPause   = 3 * time.Second
	// maxRefusals is how often in a row a node that answers may fail to run
	// follow.sh. That takes 45 s, in which an upgrade may bring its shell back,
	// or sudo its directory server.
	maxRefusals = 20

	// voidLife is less than the week after which spool.sh sweeps.
	voidLife = 6 * 24 * time.Hour
	// collectPatience bounds the wait for Collect, and each try at it.
	collectPatience = 30 * time.Second
)

// follow reads the spool over new sessions until it learns how the command ended.
func (s *shielded) follow() Result {
	p := s.process
	lastHeard := time.Now()
	pause := firstRetryPause
	refusals := 0
	for !isClosed(p.done) {
		from := s.stream.newSource()
		follower := s.runFollower(from)
		switch {
		case from.verdict.event == frameExit:
			return s.resultOfExit()
		case from.verdict.event == frameAbsent && !isClosed(s.stream.exited):
			return failedWith(s.explainAbsence(from.verdict))
		case from.wasHeard && from.verdict.event == "":
			lastHeard = time.Now()
			pause = firstRetryPause
			refusals = 0
		case follower.isRefused():
			refusals++
		}

		isLost := refusals == maxRefusals || s.isFinal(follower.Err) || time.Now().After(s.giveUpTime(lastHeard))
		if isClosed(s.stream.exited) && (isLost || !from.wasHeard || from.verdict.event != "") {
			return s.resultOfExit() // at most a child's output is missing
		}
		if isLost {
			return failedWith(s.errStayedAway(follower.Err))
		}
		awaitAny(pause, p.done, nil)
		pause = min(2*pause, maxRetryPause)
	}
	return failedWith(errAbandoned())
}

// An ownRun is how a script of ours ended.
type ownRun struct {
	Result
	started    bool
	shellEnded bool // by itself, and not with the link
}

// isRefused reports whether a script that did not do its work had reached the node.
func (r ownRun) isRefused() bool { return r.shellEnded || fault.Is(r.Err, fault.SudoFailed) }

// runOwn runs a script of ours until it ends, or ctx does.
func (s *shielded) runOwn(ctx context.Context, req request, output io.Writer) ownRun {
	p, err := s.process.runner.start(ctx, s.node, req, output)
	if err != nil {
		return ownRun{Result: failedWith(err)}
	}
	result := p.resultWithin(ctx)
	run := ownRun{Result: result, started: isClosed(p.started)}
	if ctx.Err() == nil {
		run.shellEnded = p.attempt().shellEnded || (result.Outcome == Completed && !result.Cut)
	}
	return run
}

func (s *shielded) runFollower(from *source) ownRun {
	ifAbsent := "void"
	if s.spoolWasSeen {
		ifAbsent = "seen"
	}
	offset := strconv.FormatInt(s.stream.position(), 10)
	req := s.ownRequest(scriptArgv(followScript(), s.handle.ID, offset, ifAbsent))

	ended := make(chan ownRun)
	go func() { ended <- s.runOwn(s.process.watched, req, from) }()
	found := s.stream.found
	for {
		select {
		case <-found:
			found = nil
			s.noteStart()
		case run := <-ended:
			s.spoolWasSeen = s.spoolWasSeen || isClosed(s.stream.found)
			return run
		}
	}
}

// isFinal reports whether trying again cannot help.
func (s *shielded) isFinal(err error) bool {
	return s.process.runner.pool.Context().Err() != nil ||
		fault.Is(err, fault.NodeChanged) || fault.Is(err, fault.InvalidCommand)
}

func (s *shielded) giveUpTime(lastHeard time.Time) time.Time {
	timeIsUp := s.handle.Made.Add(time.Duration(s.handle.TimeoutSeconds) * time.Second)
	if timeIsUp.Before(lastHeard) {
		timeIsUp = lastHeard
	}
	return timeIsUp.Add(s.process.runner.awayLimit)
}

func (s *shielded) errStayedAway(last error) error {
	const format = "%s could not be asked how the command ended (%s); it may have run or may still be running, " +
		"so check its effects before repeating it"
	if last == nil || fault.EffectOf(last) == fault.UnknownEffect {
		return fault.Unknown(format, s.node.ID, "it gave no answer")
	}
	return fault.Unknown(format, s.node.ID, fault.CodeOf(last))
}

// explainAbsence takes a missing spool to show that nothing ran only if none can
// come any more, and neither a reboot nor a sweep can have removed one.
func (s *shielded) explainAbsence(absent frame) error {
	seconds, _ := strconv.ParseInt(absent.b, 10, 32)
	uptime := time.Duration(seconds) * time.Second
	age := time.Since(s.handle.Made)
	if absent.a == "yes" && !s.spoolWasSeen && age >= 0 && age < min(uptime, voidLife) {
		return s.errNeverStarted()
	}
	return fault.Unknown("%s has no trace of the command, as after a reboot; it may have run, "+
		"so check its effects before repeating it", s.node.ID)
}

// awaitDetached reports whether the command is to be stopped through its shield.
func (s *shielded) awaitDetached() bool {
	select {
	case <-s.detached:
		return true
	case <-s.attached:
	case <-s.process.done:
	}
	return isClosed(s.detached)
}

// stop is Process.Stop for a command that has a spool, or may have.
func (s *shielded) stop() (needed, confirmed bool) {
	p := s.process
	select {
	case <-s.stream.found:
	case <-p.done:
	}
	mayBeSignalled := false
	for pause := firstRetryPause; !isClosed(s.stream.exited) && !isClosed(p.done); pause = min(2*pause, maxRetryPause) {
		run := s.runStopScript()
		switch {
		case run.exitedWith(stopEnded):
			<-p.done
			return true, true
		case run.exitedWith(stopNotFound):
			awaitAny(stopTimeout, p.done, nil)
		case run.isRefused() || s.isFinal(run.Err):
			// The password of a stop waits for no turn, so more tries could lock the account.
			awaitAny(stopSettle, p.done, nil)
			return true, false
		default:
			mayBeSignalled = mayBeSignalled || run.started
			awaitAny(pause, p.done, nil)
		}
	}
	<-p.done
	return mayBeSignalled || p.result.Outcome == Unknown, false
}

// runStopScript is not ended by the command's end, since its children may be left.
func (s *shielded) runStopScript() ownRun {
	p := s.process
	ctx, cancel := context.WithTimeout(s.callerContext(), stopTimeout)
	defer cancel()
	go func() { // ends with ctx
		select {
		case <-p.done:
			if p.result.Outcome == Unknown {
				cancel()
			}
		case <-ctx.Done():
		}
	}()
	req := s.ownRequest(append(stopArgv(s.stream.pid, p.runner.killAfter, s.handle.ID), "shielded"))
	req.isStop = true
	return s.runOwn(ctx, req, io.Discard)
}

// callerContext outlasts the Process, and ends with the pool.
func (s *shielded) callerContext() context.Context {
	return sshx.WithCaller(s.process.runner.pool.Context(), sshx.CallerOf(s.process.watched))
}
