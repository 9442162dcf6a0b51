package sshx

import (
	"context"
	"fmt"
	"io"

	"golang.org/x/crypto/ssh"

	"xops/sshx/hostkey"
)

const clientVersion = "SSH-2.0-xops"

// A login is one attempt to connect to a node. It keeps what happened on the
// way, since the library's error says little.
type login struct {
	pool *Pool
	node *Node

	auth     *authenticator
	hostKey  *hostkey.Check
	sock     *socket
	greeting *greetingConn

	dropped bool // the server hung up before the key exchange, as it does when it is busy
}

func (l *login) run(ctx context.Context, via *Conn) (*Conn, error) {
	p, n := l.pool, l.node
	release, err := p.reserveDescriptors(ctx, n)
	if err != nil {
		return nil, err
	}
	timeout := p.options.DialTimeout
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no login within %s", timeout))
	defer cancel()

	if err := l.open(ctx, via); err != nil {
		release()
		return nil, err
	}
	l.sock.onClose(release)

	client, err := l.handshake(ctx)
	if err != nil {
		l.sock.Close()
		return nil, l.explain(ctx, err)
	}
	c := p.adopt(n, client, l.sock, via)
	if p.outdated(n) { // Retire came too soon to see this connection
		c.drop()
		return nil, errOutdated(n)
	}
	return c, nil
}

// open gathers the credentials, and then opens the socket.
func (l *login) open(ctx context.Context, via *Conn) error {
	p, n := l.pool, l.node
	if p.outdated(n) { // its host key may be revoked by now
		return errOutdated(n)
	}
	l.auth = newAuthenticator(ctx, n)
	if l.auth.missing != nil && !l.mayNeedNoCredential() {
		return l.auth.missing
	}
	sock, err := p.openSocket(ctx, n, via)
	if ctx.Err() != nil && err != nil {
		return errUnreachable(n, context.Cause(ctx))
	}
	if err != nil {
		return errUnreachable(n, err)
	}
	l.sock = sock
	return nil
}

// mayNeedNoCredential reports whether to connect with nothing to offer. Some
// hosts let us in that way, as those with Tailscale SSH do. Each is asked only
// once, since sshd penalises connections that never try a credential. A node
// that names a password or demands the agent is known to need it.
func (l *login) mayNeedNoCredential() bool {
	g, unlock := l.pool.lockGroup(l.node)
	defer unlock()
	mayAsk := l.node.Password == nil && l.node.AuthType != AuthAgent
	return mayAsk && !g.needsCredential
}

func (l *login) noteCredentialNeeded() {
	g, unlock := l.pool.lockGroup(l.node)
	defer unlock()
	g.needsCredential = true
}

// nextAuthMethod offers nothing on a broken link, where the password would count as sent and refused.
func (l *login) nextAuthMethod(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	method, err := l.auth.nextMethod(state)
	if method != nil && l.sock.broken.Load() {
		return nil, io.ErrUnexpectedEOF // with no error, the library would report a refusal
	}
	return method, err
}

// handshake runs the key exchange and the authentication until ctx ends. The
// library has no timeout for them, so the socket is closed under it.
func (l *login) handshake(ctx context.Context) (*ssh.Client, error) {
	trust := l.node.hostTrust()
	l.hostKey = &hostkey.Check{Trust: trust}
	l.greeting = &greetingConn{Conn: l.sock}
	algorithms := algorithmsFor(l.node.LegacyAlgorithms)
	config := &ssh.ClientConfig{
		Config: ssh.Config{
			KeyExchanges: algorithms.KeyExchanges,
			Ciphers:      algorithms.Ciphers,
			MACs:         algorithms.MACs,
		},
		ClientVersion:     clientVersion,
		User:              l.node.User,
		HostKeyAlgorithms: trust.Prefer(algorithms.HostKeys),
		HostKeyCallback:   l.hostKey.Verify,
		AuthCallback:      l.nextAuthMethod,
		BannerCallback:    l.auth.noteBanner,
	}

	stop := context.AfterFunc(ctx, func() { l.sock.Close() })
	conn, channels, requests, err := ssh.NewClientConn(l.greeting, l.node.HostPort(), config)
	if err != nil {
		stop()
		return nil, err
	}
	client := ssh.NewClient(conn, channels, requests)
	if !stop() {
		return nil, context.Cause(ctx)
	}
	return client, nil
}
