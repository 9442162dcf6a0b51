package sshx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/internal/base/text"
)

// maxShownBytes bounds each piece of a server's text in an error.
const maxShownBytes = 400

const checkAddress = "check its address and that its SSH server is up, then try again"

// shown makes text that is partly the server's fit for an error.
func shown(said string) string {
	return text.Visible(text.Clip(strings.Join(strings.Fields(said), " "), maxShownBytes))
}

// errUnreachable is for a failure before the server has said anything.
func errUnreachable(n *Node, cause error) error {
	advice := checkAddress
	if errors.Is(cause, syscall.EMFILE) {
		advice = "try again, or have an operator raise the gateway's limit on open files"
	}
	return errNoLogin(n, shown(cause.Error()), advice)
}

func errNoLogin(n *Node, cause, advice string) error {
	return fault.New(fault.NodeUnreachable, "%s at %s cannot be reached (%s); %s", n.ID, n.HostPort(), cause, advice)
}

// explain turns a failed handshake into an error with what the server said and
// the next move. The socket is closed by now.
func (l *login) explain(ctx context.Context, err error) error {
	if refusedKey, ok := errors.AsType[*fault.Error](err); ok {
		return refusedKey
	}
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return errNoCommonAlgorithm(l.node, mismatch)
	}
	if ctx.Err() != nil {
		return l.explainNoLogin(context.Cause(ctx))
	}
	// Some devices refuse a password by hanging up.
	if l.auth.passwordSent || l.hostKey.Offered() && !isHangUp(err) {
		return l.explainRefusal(err)
	}
	// A proxy command that complains would only fail again.
	l.dropped = isHangUp(err) && !l.hostKey.Offered() && l.proxyComplaint() == ""
	return l.explainNoLogin(err)
}

func isHangUp(err error) bool {
	_, isNetwork := errors.AsType[*net.OpError](err)
	return isNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe)
}

func (l *login) proxyComplaint() string {
	if l.sock.proxy == nil {
		return ""
	}
	return l.sock.proxy.complaint()
}

// explainNoLogin is for an attempt that ended with no verdict on the credential.
func (l *login) explainNoLogin(err error) error {
	cause := l.describe(err) + l.serverSaid()
	complaint := l.proxyComplaint()
	if complaint != "" {
		cause += "; its proxy_command " + complaint
	}

	preamble := string(l.greeting.preamble)
	advice := checkAddress
	switch {
	case strings.Contains(preamble, "Not allowed at this time"):
		advice = "its sshd is up, and turns the gateway's address away after failed logins (PerSourcePenalties) or " +
			"while too many are logging in (MaxStartups); mend any login that fails there, and wait up to 10 minutes"
	case strings.Contains(preamble, "MaxStartups"):
		advice = "its sshd is up, but too many are logging in; try again, or raise its MaxStartups"
	case l.auth.banner != "":
		advice = "do what its message asks, or look in its SSH server's log, then try again"
	case l.greeting.sawVersion:
		advice = "its SSH server is up; try again, or look in that server's log for the reason"
	case l.sock.proxy != nil:
		advice = "an operator must run the node's proxy_command by hand, as the gateway's user, and mend it"
	case preamble != "":
		advice = "act on that, or check that the port is that of an SSH server"
	}
	return errNoLogin(l.node, cause, advice)
}

// explainRefusal is for a server that did not let us in.
func (l *login) explainRefusal(err error) error {
	n, auth := l.node, l.auth
	if auth.missing != nil {
		l.noteCredentialNeeded()
		return auth.missing
	}

	cause := l.describe(err)
	if len(auth.allowed) > 0 {
		cause += "; it takes " + shown(strings.Join(auth.allowed, " or "))
	}
	if auth.question != "" {
		cause += "; it asked: " + shown(auth.withoutPassword(auth.question))
	}
	cause += l.serverSaid()
	for _, problem := range auth.problems {
		cause += "; " + problem.Error()
	}

	if len(auth.accepted) > 0 {
		return fault.New(fault.LoginFailed, "%s accepted the %s for %s, and then wanted a second factor (%s); "+
			"XOps can add only a key or a password, so an operator must give the node those, "+
			"or exempt the account or the gateway's address", n.ID, credentialName(auth.accepted[0]), n.User, cause)
	}
	return fault.New(fault.LoginFailed, "%s refused the login as %s (%s); %s", n.ID, n.User, cause, auth.advice())
}

func credentialName(method string) string {
	if method == methodKey {
		return "key"
	}
	return "password"
}

// describe rewords the library's error.
func (l *login) describe(err error) string {
	if isHangUp(err) {
		return "it hung up"
	}
	// The library has no type for a plain refusal.
	if errors.Is(err, errGaveUp) || strings.Contains(err.Error(), "no supported methods remain") {
		return l.auth.summary()
	}
	message := strings.TrimPrefix(err.Error(), "ssh: handshake failed: ")
	return shown(l.auth.withoutPassword(message))
}

// serverSaid is the server's own text as a further clause, or "".
func (l *login) serverSaid() string {
	var clauses string
	for _, said := range []string{string(l.greeting.preamble), l.auth.banner} {
		if strings.TrimSpace(said) != "" {
			clauses += fmt.Sprint("; it said: ", shown(l.auth.withoutPassword(said)))
		}
	}
	return clauses
}
