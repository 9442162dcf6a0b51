package command

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/lazy"
)

// What sudo, doas and su say, in English.
var (
	sudoWantsTerminal = lazy.Compile(`\btty\b`)
	sudoHasNoRule     = lazy.Compile(`not allowed to|not in the sudoers|may not run`)
	quotedScript      = lazy.Compile(`(?s)'\S*/sh -c .*' as `)
	doasWantsPassword = lazy.Compile(`Auth\w+ required`)
	suComplains       = lazy.Compile(`(?im)^(su|env): |sorry|incorrect password`)
)

// A syntaxError ends a handshake whose shell could not parse the text. That is
// a result of the command like any other.
type syntaxError struct {
	complaint string
}

func (e *syntaxError) Error() string { return e.complaint }

func errStoppedEarly() error {
	return fault.New(fault.Cancelled, "nothing was run: the command was stopped before it started")
}

// said quotes what the stage that failed has printed. A terminal may have
// echoed the password there, and a start-up file may have traced a variable.
func (h *handshake) said() string {
	said := h.stdoutText()
	if h.stage == stageAccount {
		said += h.stderrNoise.String() // later stages write both streams to stdout
	}
	secrets := []string{h.password}
	if h.sentEnv {
		secrets = slices.AppendSeq(secrets, maps.Values(h.launch.request.Env))
	}
	said = hideAll(said, secrets)
	// A shell's quotation of our line would crowd out its reason.
	var own strings.Builder
	for line := range strings.Lines(said) {
		if !strings.Contains(line, h.launch.mark) {
			own.WriteString(line)
		}
	}
	return excerpt(own.String())
}

// stdoutText leaves out our scripts and the caller's text, which sudo quotes when it refuses them.
func (h *handshake) stdoutText() string {
	return quotedScript.ReplaceAllLiteralString(h.stdoutNoise.String(), "'"+systemShell+"' as ")
}

func (h *handshake) startupFiles() string { return h.launch.request.Shell.startupFiles() }

// explainEvent is for the events that end a launch.
func (h *handshake) explainEvent(e event) error {
	switch e {
	case eventNoTerminal:
		if h.launch.request.Terminal {
			return errNoTerminal(h.node)
		}
		return fault.New(fault.SudoFailed, "%s gave no terminal, which %s needs there, so nothing was run; "+
			"an operator must allow PermitTTY, or choose another sudo_mode", h.node.ID, programOf(h.launch.method.mode))
	case eventBadEnv:
		return fault.New(fault.InvalidCommand, "%s on %s could not set the environment variables, so nothing was run: "+
			"a name is the shell's own, or its printf is not a builtin; rename the variable, or pass it as stdin",
			systemShell, h.node.ID)
	case eventBadCwd:
		if h.stage == stageAccount {
			awaitAny(stopSettle, h.stderrEnded, h.ctx.Done()) // for the shell's reason
		}
		return fault.New(fault.InvalidCwd, "nothing was run on %s: %s; give a cwd that the account can enter",
			h.node.ID, h.said())
	}
	return fault.New(fault.ShellUnknown, "a start-up file on %s (%s) starts another shell in the place of the one "+
		"that holds the command, so nothing was run; it said %s; have it do so only in interactive shells",
		h.node.ID, h.startupFiles(), h.said())
}

// errStalled is for a stage that needs stdin after we have closed it.
func (h *handshake) errStalled() error {
	err := fault.New(fault.ShellUnknown, "a start-up file on %s (%s) waits for input, and would take what is meant "+
		"for the command, so nothing was run; it said %s; have it read input only in interactive shells",
		h.node.ID, h.startupFiles(), h.said())
	return &obstacleError{error: err, obstacle: startupStalled, took: time.Since(h.heldSince)}
}

func (h *handshake) errNoSpool() error {
	err := fault.New(fault.SessionRefused, "%s has no place for a spool, so nothing was run; try again", h.node.ID)
	return &obstacleError{error: err, obstacle: spoolRefused}
}

func (h *handshake) explainTimeout() error {
	if h.ctx.Err() != context.DeadlineExceeded {
		return errAbandoned()
	}
	const format = "a start-up file (%s) or sudo on %s was still waiting after %s, and had said %s; "
	if h.shutGates > 0 {
		return fault.New(fault.ShellUnknown, format+"nothing was run, and an operator must find what it waits for",
			h.startupFiles(), h.node.ID, startTimeout, h.said())
	}
	return fault.Unknown(format+"the command may have run, so check its effects before repeating it",
		h.startupFiles(), h.node.ID, startTimeout, h.said())
}

// explainEnd is for output that ends before the command was seen to start.
func (h *handshake) explainEnd() error {
	if h.launch.isShielded() {
		go h.session.CloseWrite() // which a shield whose output was sent elsewhere waits for
	}
	if !h.awaitExit(h.ctx) {
		return errLinkLost()
	}
	<-h.stderrEnded // both streams end at once

	// Only output that is whole shows, by what it lacks, that nothing ran.
	if h.shutGates == 0 && !h.linkAnswers() {
		return errLinkLost()
	}
	h.shellEnded = true
	if h.otherShell != nil {
		return h.otherShell
	}
	if h.wasRefused() {
		return h.explainRefusal()
	}
	for _, stream := range []*noise{&h.stderrNoise, &h.stdoutNoise} {
		if complaint := h.launch.syntaxErrorIn(stream.String()); complaint != "" && !h.exit.OK() {
			return &syntaxError{complaint: complaint}
		}
	}

	return h.errShellEnded()
}

// errShellEnded is for a shell that has ended without a word of the command.
func (h *handshake) errShellEnded() error {
	const advice = "check that the interpreter is installed, and that no start-up file (%s) exits, redirects " +
		"the output or starts another shell; a forced command or a restricted shell needs interpreter server"
	if h.shutGates > 0 {
		return fault.New(fault.ShellUnknown, "the shell on %s ended with %s before it came to the command, "+
			"so nothing was run; "+advice, h.node.ID, h.said(), h.startupFiles())
	}
	return fault.Unknown("the shell on %s ended with %s and no sign of whether the command started; "+
		"check its effects, then "+advice, h.node.ID, h.said(), h.startupFiles())
}

// linkAnswers tells the end of the output from a lost link, which looks the same,
// and may come after an exit status that has overtaken the output.
func (h *handshake) linkAnswers() bool {
	replies := make(chan error, 1)
	go func() { // ends with the connection
		_, _, err := h.session.Conn.SendRequest(keepaliveRequest, true, nil)
		replies <- err
	}()
	select {
	case err := <-replies:
		return err == nil
	case <-h.ctx.Done():
		return false
	}
}

// wasRefused reports whether sudo, doas or su has provably ended without
// running anything: raise.sh has spoken, so raised.sh would have been heard too.
func (h *handshake) wasRefused() bool {
	if h.stage != stageRaise {
		return false
	}
	// A sudo that was killed may have had output left to pass on.
	if h.exit.Signal != "" {
		return false
	}
	// A refusal fails, and says why.
	if h.exit.OK() || strings.TrimSpace(h.stdoutNoise.String()) == "" {
		return false
	}
	// su runs root's start-up files in between, which may send the output elsewhere.
	return h.launch.method.mode != sudoSu || suComplains.MatchString(h.stdoutNoise.String())
}

// explainRefusal is for a sudo, doas or su that has ended without running anything.
func (h *handshake) explainRefusal() error {
	m := h.launch.method
	said := h.stdoutText()
	if h.password != "" && !sudoHasNoRule.MatchString(said) {
		return h.errWrongPassword()
	}
	if h.password != "" {
		h.turn.passed(true)
	}

	advice := "an operator must check its sudo_mode, its privilege_password_ref and the account's rights"
	if m.usesSudo() && !m.direct {
		advice += "; where sudoers names the commands it allows, send one of them alone, with no shell syntax"
		if h.launch.request.hasEnv() {
			advice += " and no environment variables"
		}
	}
	err := fault.New(fault.SudoFailed, "could not become %s on %s, so nothing was run: %s; do not retry: %s",
		cmp.Or(h.launch.request.RunAs, "root"), h.node.ID, h.said(), advice)
	if h.turn != nil && h.turn.withheld != nil {
		err = h.turn.withheld
	}

	hasPassword := passwordFor(h.node, m.mode) != nil
	sudoNeedsTerminal := m.usesSudo() && sudoWantsTerminal.MatchString(said)
	doasNeedsTerminal := m.mode == sudoDoas && hasPassword && doasWantsPassword.MatchString(said)
	switch {
	case !m.terminal && (sudoNeedsTerminal || doasNeedsTerminal):
		return &obstacleError{error: err, obstacle: terminalNeeded}
	case m.usesSudo():
		return &obstacleError{error: err, obstacle: shellRefused}
	}
	return err
}

func (h *handshake) errWrongPassword() error {
	return h.turn.refused(fault.New(fault.SudoFailed, "%s on %s did not accept the password, so nothing was run: %s; "+
		"do not retry, which may lock the account: an operator must correct privilege_password_ref",
		programOf(h.launch.method.mode), h.node.ID, h.said()))
}
