package change

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/shellquote"
	"xops/sshx/command"
)

const (
	// guardPlaces are local and have room. A home may be on a network that the change cuts.
	guardPlaces = "/var/tmp /tmp"

	maxGuardOutput = 65536 // as in confirm_control.sh

	askTimeout   = 4 * time.Second  // for an open connection to answer
	loginTimeout = 15 * time.Second // for a new one
	holdTimeout  = 2 * time.Minute  // for the node to copy what a step changes
	// settleTime lets a server that was told to reload do so, or a login would meet its old settings.
	settleTime = time.Second
	askPause   = 250 * time.Millisecond
	// maxRefusedLogins keeps us below what fail2ban and sshd's own penalties punish.
	maxRefusedLogins = 2
	// returnPatience is how long a node may stay silent once its rollback is due.
	returnPatience = time.Minute
)

var (
	//go:embed confirm_control.sh
	guardControl string
	//go:embed confirm_watch.sh
	guardWatch string
)

// A guardState is what a node says of its guard. confirm_control.sh draws how they follow each other.
type guardState string

const (
	guardArmed          guardState = "armed"
	guardConfirmed      guardState = "confirmed"
	guardRollingBack    guardState = "rolling_back"
	guardRolledBack     guardState = "rolled_back"
	guardRollbackFailed guardState = "rollback_failed"
	guardOrphaned       guardState = "orphaned"    // armed, but its watcher is dead
	guardReleased       guardState = "released"    // it was orphaned, or an undo has done its work
	guardInterrupted    guardState = "interrupted" // its watcher died during the rollback
	guardGone           guardState = "gone"        // it was never made, or has been removed
	guardNoRoom         guardState = "no_room"
	guardCannotHold     guardState = "cannot_hold"
)

// isPending says that the node has yet to roll back, or to finish doing so.
func (s guardState) isPending() bool { return s == guardArmed || s == guardRollingBack }

// A guardReport is a state, and what the node's rollback printed.
type guardReport struct {
	state     guardState
	output    string
	hasLapsed bool // the rollback began because the time was up
}

// A guard is the means by which one node rolls itself back, unless we log in
// afresh in time. It holds nothing that a later process would lack: that finds it
// again by the change's and the node's ID.
type guard struct {
	name    string
	places  string
	seconds int
	run     func(context.Context, command.Script) (string, error)

	parts        int           // that the node holds
	undoTime     time.Duration // that its undoCommands may take in all
	stopRenewing func()

	mu          sync.Mutex
	renewed     time.Time // when the node was last seen to start its count again
	renewalSent time.Time // when that was asked for
}

func newGuard(changeID, nodeID string, seconds int, run func(context.Context, command.Script) (string, error)) *guard {
	return &guard{
		name:         ".xops-guard-" + digest.Of(changeID, nodeID)[:24],
		places:       guardPlaces,
		seconds:      seconds,
		run:          run,
		stopRenewing: func() {},
		renewed:      time.Now(),
	}
}

// wasRenewedAfter shows that no rollback had begun by then.
func (g *guard) wasRenewedAfter(moment time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.renewalSent.After(moment)
}

func (g *guard) period() time.Duration { return time.Duration(g.seconds) * time.Second }

// due is when the node has begun to roll back at the latest, if it is not overloaded.
func (g *guard) due() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.renewed.Add(g.period() + time.Second)
}

// send runs one verb of confirm_control.sh. After an error it may have taken effect.
func (g *guard) send(ctx context.Context, limit time.Duration, afresh bool, verb string, args ...string) (guardReport, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fault.New(fault.Timeout, "the node did not answer in time"))
	defer cancel()
	script := command.Script{Text: guardControl, Args: append([]string{g.places, g.name, verb}, args...), Afresh: afresh}
	printed, err := g.run(ctx, script)
	if err != nil {
		return guardReport{}, err
	}
	first, output, _ := strings.Cut(printed, "\n")
	state, answered := strings.CutPrefix(first, "guard ")
	if !answered {
		return guardReport{}, fault.New(fault.ConnectionLost, "the node gave no answer about its guard; try again")
	}
	if len(output) >= maxGuardOutput { // the last line is cut, and a secret in it would not be known as one
		output = output[:strings.LastIndexByte(output, '\n')+1]
	}
	state, hasLapsed := strings.CutSuffix(state, " lapsed")
	return guardReport{state: guardState(state), output: output, hasLapsed: hasLapsed}, nil
}

// renew sends a verb that starts the node's count again, and wants the guard armed.
func (g *guard) renew(ctx context.Context, limit time.Duration, verb string, args ...string) error {
	sent := time.Now()
	report, err := g.send(ctx, limit, false, verb, args...)
	if err != nil {
		return err
	}
	switch report.state {
	case guardArmed:
		g.mu.Lock()
		defer g.mu.Unlock()
		g.renewed = time.Now()
		g.renewalSent = sent
		return nil
	case guardNoRoom, guardCannotHold:
		return fault.New(fault.NotConfirmed, "the node cannot keep what its own rollback needs in $TMPDIR or any of %s; "+
			"check for a full disk, a missing sticky bit, a file that the account may not read, or SFTP that shows other files than the shell", g.places)
	case guardOrphaned, guardGone:
		return fault.New(fault.NotConfirmed, "the process that would roll the node back has ended; "+
			"look for a reboot, or for what ends an account's processes")
	}
	return errNotConfirmed(g.seconds, nil)
}

func errNotConfirmed(seconds int, cause error) error {
	const format = "XOps could not reach the node within confirmSeconds (%d)"
	if cause == nil {
		return fault.New(fault.NotConfirmed, format+"; see whether the change cuts it off", seconds)
	}
	return fault.New(fault.NotConfirmed, format+" by a new login (%v); see whether the change cuts it off", seconds, cause)
}

// arm starts the node's count, with nothing to roll back yet. Until confirm or
// rollBack, a goroutine renews it, so that the time is not spent on the steps.
func (g *guard) arm(ctx context.Context) error {
	if err := g.renew(ctx, loginTimeout, "arm", strconv.Itoa(g.seconds), guardWatch); err != nil {
		return err
	}
	g.keepRenewing(ctx)
	return nil
}

func (g *guard) keepRenewing(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for sleep(ctx, g.period()/3) {
			if fault.Is(g.renew(ctx, max(g.period()/3, askTimeout), "renew"), fault.NotConfirmed) {
				return
			}
		}
	})
	g.stopRenewing = func() {
		cancel()
		renewing.Wait()
	}
}

// A guardPart is one thing that the node would take back.
type guardPart struct {
	copies string   // a path that is copied first, or ""
	finds  string   // there: "present", "absent" or "either"
	call   []string // of a function of confirm_watch.sh; the copy's number is added
	takes  time.Duration
	isStop bool
}

// copyPart is for a path that is about to be written, switched or removed.
func copyPart(path string, holds Kind) guardPart {
	part := guardPart{copies: path, finds: "present", call: []string{"put_back", path}}
	switch holds {
	case "":
		part.finds = "either"
	case Absent:
		part.finds = "absent"
	}
	return part
}

// inPlacePart is for a file that must stay the same one, for the sake of its other names and mounts.
func inPlacePart(path string, old Access) guardPart {
	return guardPart{copies: path, finds: "present", call: append([]string{"write_back", path}, accessWords(old)...)}
}

func madeDirPart(path string) guardPart { return guardPart{call: []string{"remove_dir", path}} }

func accessPart(path string, old Access) guardPart {
	return guardPart{call: append([]string{"set_access", path}, accessWords(old)...)}
}

// accessWords gives the mode a fifth digit, with which GNU chmod also clears a directory's set-ID bits.
func accessWords(a Access) []string { return []string{fmt.Sprint(a.UID, ":", a.GID), "0" + a.Mode} }

func commandPart(argv []string, runAs string, timeout time.Duration) guardPart {
	call := append([]string{"undo", strconv.Itoa(int(timeout.Seconds())), runAs}, argv...)
	return guardPart{call: call, takes: timeout}
}

const stopNumber = 0

// stopPart ends a step that still runs. It takes the place of the one before.
func stopPart(handle command.Handle) guardPart {
	return guardPart{call: append([]string{"stop", handle.RunAs}, handle.StopArgv()...), isStop: true}
}

// partName pads a number, so that a listing has the parts in order.
func partName(number int) string { return fmt.Sprintf("%07d", number) }

// hold comes before each step. If it succeeds, the node would take the parts back,
// and will not begin to for another period.
func (g *guard) hold(ctx context.Context, parts ...guardPart) error {
	var args []string
	for _, part := range parts {
		number := partName(stopNumber)
		if !part.isStop {
			g.parts++
			number = partName(g.parts)
		}
		g.undoTime += part.takes
		if part.copies != "" {
			args = append(args, part.finds, number, part.copies, shellquote.Quote(append(part.call, number)...))
		} else {
			args = append(args, "call", number, "", shellquote.Quote(part.call...))
		}
	}
	return g.renew(ctx, g.period()+holdTimeout, "hold", args...)
}

// confirm logs in afresh, and through that login disarms the guard. After an
// error the guard may be in any state, confirmed too: await tells which.
func (g *guard) confirm(ctx context.Context) error {
	g.stopRenewing()
	// The last step may have used up most of a period. A node that is cut off does not hear this.
	settled := time.Now().Add(min(settleTime, g.period()/4))
	g.renew(ctx, min(askTimeout, g.period()/4), "renew", partName(stopNumber))
	sleep(ctx, time.Until(settled))

	var cause error
	for refusals := 0; refusals < maxRefusedLogins && time.Now().Before(g.due()); {
		report, err := g.send(ctx, min(loginTimeout, time.Until(g.due())), true, "confirm")
		if err == nil && report.state == guardConfirmed {
			return nil
		}
		if err == nil { // too late
			break
		}
		cause = err
		wait := time.Second // a server that is restarting is soon back
		if isRefusedLogin(err) {
			refusals++
			wait = min(time.Until(g.due())/2, loginTimeout)
		}
		if refusals < maxRefusedLogins && !sleep(ctx, wait) {
			break
		}
	}
	return errNotConfirmed(g.seconds, cause)
}

// isRefusedLogin says that the node was reached, and did not let us in or become root.
func isRefusedLogin(err error) bool {
	return fault.Is(err, fault.LoginFailed, fault.SudoFailed, fault.HostKeyChanged, fault.HostKeyUnknown, fault.HostKeyRevoked)
}

// rollBack has the node roll itself back now, without the given parts. It finishes
// that even if it cuts us off. If it cannot be told, it does so when its time is up.
func (g *guard) rollBack(ctx context.Context, needless ...int) (guardReport, error) {
	g.stopRenewing()
	var names []string
	for _, number := range needless {
		names = append(names, partName(number))
	}
	report, err := g.send(ctx, askTimeout, false, "roll_back", names...)
	if err != nil {
		return g.await(ctx)
	}
	return g.follow(ctx, report)
}

// await returns the state in which the guard ends, once its time is up.
func (g *guard) await(ctx context.Context) (guardReport, error) {
	g.stopRenewing()
	sleep(ctx, time.Until(g.due()))
	return g.follow(ctx, guardReport{state: guardArmed})
}

// follow asks until the guard is no longer pending. A node that does not answer is asked ever less often.
func (g *guard) follow(ctx context.Context, report guardReport) (guardReport, error) {
	end := time.Now().Add(g.period() + g.undoTime + returnPatience)
	heard := time.Now()
	wait := askPause
	var err error
	for report.state.isPending() {
		if time.Now().After(end) || time.Since(heard) > returnPatience || !sleep(ctx, wait) {
			return report, errGuardUnheard(report.state, err)
		}
		var now guardReport
		now, err = g.ask(ctx, "state")
		if err != nil {
			wait = min(4*wait, loginTimeout)
			continue
		}
		report = now
		heard = time.Now()
		wait = askPause
	}
	return report, nil
}

func errGuardUnheard(last guardState, cause error) error {
	if cause != nil {
		return fault.Unknown("the node should have rolled itself back, but cannot be asked (%v); "+
			"xops changes show --check asks it again", cause)
	}
	return fault.Unknown("the node's own rollback was not seen to end (it is %s); xops changes show --check asks it again", last)
}

// ask sends a verb by any way that works: the change may have cut the open
// connections, or only new ones.
func (g *guard) ask(ctx context.Context, verb string) (guardReport, error) {
	report, err := g.send(ctx, askTimeout, false, verb)
	if err == nil {
		return report, nil
	}
	return g.send(ctx, loginTimeout, true, verb)
}

// forget removes a guard whose end has been journalled. If that fails, an empty
// file and a log stay behind, which the node's cleaning of /var/tmp takes.
func (g *guard) forget(ctx context.Context) { g.ask(ctx, "forget") }
