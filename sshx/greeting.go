package sshx

import (
	"bytes"
	"errors"
	"io"
	"net"
)

const maxGreetingBytes = 64 << 10

// A greetingConn keeps the lines that a server sends before its version line
// (RFC 4253, section 4.2). They are where a server says why it turns us away.
// The library would drop them, and fails on one of over 255 bytes.
//
// Only the first Read, which the handshake makes, changes preamble and sawVersion.
type greetingConn struct {
	net.Conn
	preamble   []byte
	sawVersion bool
	unread     []byte // of the version line
}

func (g *greetingConn) Read(p []byte) (int, error) {
	if !g.sawVersion {
		if err := g.readGreeting(); err != nil {
			return 0, err
		}
	}
	if len(g.unread) == 0 {
		return g.Conn.Read(p)
	}
	n := copy(p, g.unread)
	g.unread = g.unread[n:]
	return n, nil
}

// readGreeting reads a byte at a time, so as to take nothing after the version line.
func (g *greetingConn) readGreeting() error {
	var next [1]byte
	lineStart := 0
	for len(g.preamble) < maxGreetingBytes {
		if _, err := io.ReadFull(g.Conn, next[:]); err != nil {
			return err
		}
		g.preamble = append(g.preamble, next[0])
		if next[0] != '\n' {
			continue
		}
		if line := g.preamble[lineStart:]; bytes.HasPrefix(line, []byte("SSH-")) {
			g.unread = line
			g.preamble = g.preamble[:lineStart]
			g.sawVersion = true
			return nil
		}
		lineStart = len(g.preamble)
	}
	return errors.New("it sent 64 KiB and no SSH version line")
}
