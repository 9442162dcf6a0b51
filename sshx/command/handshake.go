package command

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/sshx"
)

const (
	startTimeout = 60 * time.Second // for start-up files and sudo together
	// firstStartupTime is how long start-up files may keep an open stdin waiting,
	// on a node where they are not known to be slow.
	firstStartupTime = 2 * time.Second
	terminalPause    = 500 * time.Millisecond // between answers to start-up files on a terminal
)

// A stage is what runs on the node during a handshake.
type stage int

const (
	stageAccount     stage = iota // the account's shell and its start-up files
	stageRaise                    // sudo, doas or su
	stageLastPrompt               // a sudo that runs the command as soon as it has the password
	stageInterpreter              // as root: the interpreter and its start-up files
	stageStarted
)

// A handshake sends a launch, and follows it to where the command's own output begins.
type handshake struct {
	*attempt
	ctx    context.Context // ends at the time limit, or when nobody waits any more
	wanted context.Context // ends when the command is to be stopped

	stage       stage
	shutGates   int
	stdoutNoise noise // since the last announcement or prompt

	password string // once it has been sent
	answered bool   // the prompt that was expected has had it
	sentEnv  bool

	otherShell error // set once a start-up file was seen to start one

	// Start-up files that read stdin to its end, or more of it than we sent, go
	// on only when it is closed.
	stalled     <-chan time.Time
	heldSince   time.Time
	closedEarly bool
}

// run returns nil when the command has started.
func (h *handshake) run(p *Process) error {
	defer h.turn.leave()
	if err := h.sendLine(); err != nil {
		return err
	}
	p.spawn(func() { h.readStderr(p.write) })
	if h.launch.mark == "" {
		h.stdout = h.session
		return nil
	}

	h.shutGates = h.launch.gates()
	h.offerStdin(h.launch.longLine != "")
	for h.stage != stageStarted {
		data, err := h.read()
		if err != nil {
			return err
		}
		if err := h.consume(data); err != nil {
			return err
		}
	}
	h.turn.passed(h.password != "")
	h.stdout = io.MultiReader(bytes.NewReader(h.stdoutNoise.add(nil)), h.session)
	return nil
}

// rawTerminal neither echoes nor changes a byte (RFC 4254, sections 6.2 and 8).
func rawTerminal() []byte {
	var modes []byte
	for _, mode := range []byte{
		ssh.ECHO, ssh.ECHONL, ssh.ICANON, ssh.ISIG, ssh.IEXTEN, ssh.OPOST,
		ssh.ICRNL, ssh.INLCR, ssh.IGNCR, ssh.ISTRIP, ssh.IXON, ssh.IXOFF, ssh.PARMRK,
	} {
		modes = append(modes, mode, 0, 0, 0, 0)
	}
	const endOfModes = 0
	return ssh.Marshal(struct {
		Term                         string
		Columns, Rows, Width, Height uint32
		Modes                        []byte
	}{Term: "dumb", Columns: 200, Rows: 50, Modes: append(modes, endOfModes)})
}

func (h *handshake) sendLine() error {
	if h.wanted.Err() != nil {
		return errStoppedEarly()
	}
	type reply struct {
		accepted bool
		err      error
	}
	replies := make(chan reply, 1)
	go func() {
		if h.launch.method.terminal {
			// Waiting for the answer would cost a round trip. raise.sh looks instead.
			h.session.SendRequest("pty-req", false, h.launch.terminalRequest())
		}
		accepted, err := h.session.SendRequest("exec", true, ssh.Marshal(struct{ Line string }{Line: h.launch.line}))
		replies <- reply{accepted: accepted, err: err}
	}()

	var got reply
	select {
	case got = <-replies:
	case <-h.ctx.Done():
		return errEndUnseen(h.node.ID + " did not answer, and XOps gave up")
	}
	switch {
	case errors.Is(got.err, sshx.ErrDropped):
		err := fault.New(fault.SessionRefused, "%s closed the session at once, so nothing was run; try again", h.node.ID)
		return &obstacleError{error: err, obstacle: sessionDropped}
	case got.err != nil:
		return errLinkLost()
	case !got.accepted:
		return fault.New(fault.ExecRefused, "%s refuses to run commands for this account, so nothing was run; "+
			"if it is for SFTP only, use files only", h.node.ID)
	}
	return nil
}

// send writes to stdin. A failure shows at the next read.
func (h *handshake) send(text string) {
	if h.ctx.Err() != nil {
		return
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		io.WriteString(h.session, text)
	}()
	select {
	case <-written:
	case <-h.ctx.Done():
	}
}

// offerStdin gives the start-up files that run next something to read, or the
// end of the input if no later stage needs it.
func (h *handshake) offerStdin(loadIsNext bool) {
	l := h.launch
	raiseIsNext := h.stage == stageAccount && l.method.raises()
	switch {
	case loadIsNext, raiseIsNext && l.hasRaiseGate():
		h.send(l.startupInput())
	case raiseIsNext && l.method.mayPrompt():
		// Without a gate, sudo would take any line for the password.
	case l.isShielded(), l.request.hasInput(), l.request.hasEnv() && !h.sentEnv:
		h.send(l.startupInput())
	case l.method.terminal:
		return // raised.sh has ended the input
	default:
		if l.request.Shell.Login {
			h.send(l.startupInput())
		}
		h.session.CloseWrite()
		return
	}

	switch {
	case l.method.terminal && h.stage == stageAccount:
		h.stalled = time.After(terminalPause)
	case l.method.terminal:
		// raised.sh counts every byte from here on.
	case !h.closedEarly:
		h.heldSince = time.Now()
		h.stalled = time.After(max(l.method.startupTime, firstStartupTime))
	}
}

// read returns more of stdout, or the reason why the command has not started.
func (h *handshake) read() ([]byte, error) {
	chunks := make(chan []byte, 1)
	go func() {
		buf := make([]byte, smallReadBytes)
		n, _ := io.ReadAtLeast(h.session, buf, 1)
		chunks <- buf[:n]
	}()
	var stopped <-chan struct{}
	if h.shutGates > 0 {
		stopped = h.wanted.Done()
	}
	for {
		select {
		case data := <-chunks:
			if len(data) == 0 {
				return nil, h.explainEnd()
			}
			return data, nil
		case <-h.stalled:
			h.endStall()
		case <-stopped:
			return nil, errStoppedEarly()
		case <-h.ctx.Done():
			return nil, h.explainTimeout()
		}
	}
}

// endStall lets a start-up file that may be waiting for input go on.
func (h *handshake) endStall() {
	if h.launch.method.terminal {
		// Its input cannot be closed, and one read may take all that waits there.
		h.send(h.launch.startupInput())
		h.stalled = time.After(terminalPause)
		return
	}
	h.closedEarly = true
	h.session.CloseWrite()
}

// consume acts on what stdout has brought, up to the start of the command.
// Whatever the command prints is not looked at, so it cannot draw out a password.
func (h *handshake) consume(data []byte) error {
	for h.stage != stageStarted {
		seen := h.stdoutNoise.add(data)
		data = nil
		found, ok := findAnnouncement(seen, h.launch.mark)
		if !ok {
			return h.answerPrompt(seen)
		}
		h.stalled = nil
		h.stdoutNoise.set(found.before) // for an error to quote
		if err := h.advance(found); err != nil {
			return err
		}
		h.stdoutNoise.set(found.after)
	}
	return nil
}

func (h *handshake) advance(found announcement) error {
	l := h.launch
	switch found.event {
	case eventLoad:
		if err := h.openGate(l.longLine + "\n"); err != nil {
			return err
		}
		h.offerStdin(false)
	case eventAccount:
		h.stage = stageRaise
		if l.hasRaiseGate() {
			return h.openGate("")
		}
	case eventAskAgain:
		h.answered = false
	case eventAskLast:
		h.answered = false
		h.stage = stageLastPrompt
	case eventRoot:
		h.stage = stageInterpreter
		h.turn.passed(h.password != "")
		h.offerStdin(false)
	case eventEnv:
		if err := h.openGate(l.request.envLine()); err != nil {
			return err
		}
		h.sentEnv = true
		h.offerStdin(false)
	case eventReady:
		if l.hasReadyGate() {
			if err := h.openGate(""); err != nil {
				return err
			}
		}
		h.process = found.process
		h.stage = stageStarted
	case eventInput:
		return h.openGate(l.inputLine())
	case eventNoSpool:
		return h.errNoSpool()
	case eventShield:
		h.stage = stageStarted
	case eventOtherShell:
		h.otherShell = h.explainEvent(found.event)
		// With no gate shut and its input closed, that shell will end, and ours may
		// then go on to the command.
		if h.shutGates > 0 || l.method.terminal {
			return h.otherShell
		}
	case eventNoTerminal, eventBadCwd, eventBadEnv:
		return h.explainEvent(found.event)
	}
	return nil
}

// openGate lets a waiting stage go on, and sends it what it waits for.
func (h *handshake) openGate(payload string) error {
	if h.closedEarly {
		return h.errStalled()
	}
	if h.wanted.Err() != nil {
		return errStoppedEarly()
	}
	h.shutGates--
	h.send(h.launch.gateLine() + payload)
	return nil
}

// answerPrompt sends the password if sudo, doas or su asks for it.
func (h *handshake) answerPrompt(seen []byte) error {
	before, asks := h.findPrompt(seen)
	if !asks {
		return nil
	}
	h.stdoutNoise.set(before)
	if h.answered {
		return h.errWrongPassword()
	}
	if h.closedEarly {
		return h.errStalled()
	}
	password, err := readPassword(h.wanted, h.node, h.launch.method.mode)
	if err != nil {
		return err
	}
	if err := h.turn.claim(h.wanted); err != nil {
		return err
	}
	h.password = password
	h.answered = true
	h.stdoutNoise.set(nil)
	h.send(password + "\n")

	if h.launch.method.mode == sudoSu {
		// Root's start-up files come next. su must have read the password before more is sent.
		h.stalled = time.After(firstStartupTime)
	}
	if h.stage == stageLastPrompt {
		h.stage = stageStarted
	}
	return nil
}

// findPrompt reports whether a password is asked for, and what was said before.
func (h *handshake) findPrompt(seen []byte) (before []byte, asks bool) {
	m := h.launch.method
	if !m.mayPrompt() || (h.stage != stageRaise && h.stage != stageLastPrompt) {
		return nil, false
	}
	if m.mode == sudoSudo {
		before, _, asks = bytes.Cut(seen, []byte(h.launch.sudoPrompt()))
		return before, asks
	}
	// su and doas ask once. What looks like a second prompt is a start-up file of root.
	return seen, !h.answered && endsInPrompt(h.node, seen)
}
