package command

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
)

const (
	noiseBytes   = 4 << 10          // kept of what precedes the prologue, to explain a failure
	startTimeout = 60 * time.Second // for login scripts and sudo together
)

var (
	prologueLine = regexp.MustCompile(`^:(ready|cwd|su):(\d{1,10}):(\d{1,10})\r?\n`)
	errSilent    = errors.New("the output ended before the prologue")
)

// begin sends the line, and reads up to where the command's own output starts.
func (p *Process) begin() (stdout io.Reader, failed *Result) {
	notStarted := func(err error) (io.Reader, *Result) { return nil, &Result{Outcome: NotStarted, Err: err} }
	leave, err := p.enterTrial()
	if err != nil {
		return notStarted(err)
	}
	defer func() {
		leave(failed)
		p.password = ""
	}()
	if p.launch.mode == sudoSu {
		if ok, err := p.session.SendRequest("pty-req", true, suTerminal); !ok || err != nil {
			return notStarted(fault.New(fault.SudoFailed, "%s gave no terminal, which su needs, so nothing was run; allow PermitTTY there, or use sudo_mode sudo", p.node.ID))
		}
	}
	ok, err := p.session.SendRequest("exec", true, ssh.Marshal(struct{ Line string }{p.launch.line}))
	switch {
	case err != nil:
		return nil, new(p.unknown("the connection or its channel closed"))
	case !ok:
		return notStarted(fault.New(fault.ExecRefused, "%s refuses to run commands for this account, so nothing was run; if it is for SFTP only, use the file tools", p.node.ID))
	case p.launch.deaf():
		p.session.CloseWrite() // or a login script that reads stdin would wait
	}
	if p.launch.mark == "" {
		return p.session, nil
	}

	// Only login scripts write to stderr: the line sends all else to stdout.
	complaints := make(chan string, 1)
	go func() {
		first, _ := io.ReadAll(io.LimitReader(p.session.Stderr(), noiseBytes))
		complaints <- string(first)
		io.Copy(io.Discard, p.session.Stderr())
	}()
	timer := time.AfterFunc(startTimeout, func() {
		p.finish(p.unknown("a login script or sudo on " + p.node.ID + " was still waiting after a minute, so XOps gave up"))
		p.session.Close()
	})
	defer timer.Stop()
	seen, err := p.readPrologue()
	if err == nil {
		return io.MultiReader(bytes.NewReader(seen), p.session), nil
	} else if err != errSilent {
		return notStarted(err)
	}
	select {
	case <-p.exited:
	case <-p.closed:
	}
	if !isDone(p.exited) {
		return nil, new(p.unknown("the connection or its channel closed"))
	}
	said := p.excerpt(<-complaints + string(seen))
	// sudo and su complain where the prologue would have spoken. Any other end
	// may be that of a forced command or a login script that kept our output.
	missing := p.exit.ExitCode != nil && *p.exit.ExitCode == 127
	if p.launch.mode != "" && !p.exit.OK() && (len(seen) > 0 || missing) {
		return notStarted(fault.New(fault.SudoFailed, "could not become root on %s, so nothing was run: %s; do not retry: an operator must check its sudo_mode, its password and the account's rights", p.node.ID, said))
	}
	return nil, &Result{Outcome: Unknown, Err: fault.Unknown("the shell on %s ended with %s and no sign of whether the command started; check its effects and the execution settings, where a forced command needs interpreter server", p.node.ID, said)}
}

// excerpt quotes what preceded the prologue, where a terminal may have echoed the password.
func (p *Process) excerpt(said string) string {
	if p.password != "" {
		said = strings.ReplaceAll(said, p.password, "***")
	}
	return excerpt(said)
}

// readPrologue answers one password prompt at most, and only before the
// prologue has spoken: whatever the command prints later cannot draw it out.
// It returns what it read past the prologue or, with errSilent, before it.
func (p *Process) readPrologue() (seen []byte, err error) {
	mark, buf := []byte(p.launch.mark), make([]byte, 1<<10)
	suMayAsk, answered := false, false
	for {
		event, pid, parent, rest := findPrologue(seen, mark)
		switch {
		case event == "ready":
			p.pid, p.parent = pid, parent
			return rest, nil
		case event == "cwd":
			before, _, _ := bytes.Cut(seen, mark)
			return nil, fault.New(fault.InvalidCwd, "nothing was run on %s: %s; give a cwd that the account can enter", p.node.ID, p.excerpt(string(before)))
		case event == "su":
			suMayAsk, seen = true, rest
			continue
		case p.launch.mode == sudoSudo && bytes.Contains(seen, []byte(p.launch.mark+":%:")), suMayAsk && suPrompts(p.node, seen):
			if answered {
				return nil, fault.New(fault.SudoFailed, "sudo on %s did not accept the password, so nothing was run; do not retry, which may lock the account: an operator must correct privilege_password_ref", p.node.ID)
			}
			if err := p.sendPassword(); err != nil {
				return nil, err
			}
			// su asks once. What looks like a second prompt is root's login script.
			answered, suMayAsk, seen = true, false, nil
		}
		n, err := p.session.Read(buf)
		if n == 0 && err != nil {
			return seen, errSilent
		}
		seen = append(seen[max(len(seen)-noiseBytes, 0):], buf[:n]...)
	}
}

func findPrologue(seen, mark []byte) (event string, pid, parent int, rest []byte) {
	for found := true; found; {
		if _, seen, found = bytes.Cut(seen, mark); found {
			if m := prologueLine.FindSubmatch(seen); m != nil {
				pid, _ = strconv.Atoi(string(m[2]))
				parent, _ = strconv.Atoi(string(m[3]))
				return string(m[1]), pid, parent, seen[len(m[0]):]
			}
		}
	}
	return "", 0, 0, nil
}
