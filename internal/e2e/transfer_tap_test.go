package e2e

import (
	wire "encoding/binary"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// A tap sits between a real sshd and its real sftp-server, where a test can
// hold one request or its reply for as long as it likes. sshd runs this test
// binary as the subsystem, and that passes the stream to the test's socket.
type tap struct {
	t       *testing.T
	socket  string
	command []string // starts the SFTP server

	mu    sync.Mutex
	holds []*hold
}

const relayFlag = "-relay-sftp"

func init() {
	if len(os.Args) != 3 || os.Args[1] != relayFlag {
		return
	}
	if conn, err := net.Dial("unix", os.Args[2]); err == nil {
		go func() { io.Copy(conn, os.Stdin); os.Exit(0) }()
		io.Copy(os.Stdout, conn)
	}
	os.Exit(0)
}

func newTap(t *testing.T, command ...string) *tap {
	dir, err := os.MkdirTemp("", "tap") // t.TempDir can be too long for a socket
	check(t, err)
	p := &tap{t: t, socket: filepath.Join(dir, "s"), command: command}
	ln, err := net.Listen("unix", p.socket)
	check(t, err)
	t.Cleanup(func() { ln.Close(); os.RemoveAll(dir) })
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			go p.serve(conn)
		}
	}()
	return p
}

// subsystem is the command for sshd's configuration.
func (p *tap) subsystem() string {
	self, err := os.Executable()
	check(p.t, err)
	return self + " " + relayFlag + " " + p.socket
}

// A hold stops the next request of one kind, or with " reply" its answer.
type hold struct {
	t       *testing.T
	at      string
	reached chan struct{}
	decided chan struct{}
	passes  bool // set before decided is closed

	reach, decide sync.Once
}

// lateRead is of a striped file's content, just before the end that samples read.
// XOps asks another lane for a read that lags, so a hold stops each repeat too.
const (
	lateRead   = "late read"
	lateOffset = striped - 4096 - 1
)

func (p *tap) hold(at string) *hold {
	h := &hold{t: p.t, at: at, reached: make(chan struct{}), decided: make(chan struct{})}
	p.t.Cleanup(h.drop)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds = append(p.holds, h)
	return h
}

// clear withdraws the holds that nothing has reached.
func (p *tap) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds = nil
}

func (h *hold) wait() {
	h.t.Helper()
	select {
	case <-h.reached:
	case <-time.After(patience):
		h.t.Fatalf("no %s ever came", h.at)
	}
}

// pass lets the packet through; drop ends its channel instead.
func (h *hold) pass() { h.settle(true) }
func (h *hold) drop() { h.settle(false) }

func (h *hold) settle(passes bool) {
	h.decide.Do(func() {
		h.passes = passes
		close(h.decided)
	})
}

func (h *hold) isOver() bool { return isClosed(h.reached) && (h.at != lateRead || isClosed(h.decided)) }

func isClosed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (p *tap) allows(at string) bool {
	p.mu.Lock()
	p.holds = slices.DeleteFunc(p.holds, (*hold).isOver)
	i := slices.IndexFunc(p.holds, func(h *hold) bool { return h.at == at })
	if i < 0 {
		p.mu.Unlock()
		return true
	}
	h := p.holds[i]
	h.reach.Do(func() { close(h.reached) })
	p.mu.Unlock()
	<-h.decided
	return h.passes
}

func (p *tap) serve(conn net.Conn) {
	defer conn.Close()
	server := exec.Command(p.command[0], p.command[1:]...)
	server.Dir = filepath.Dir(p.socket) // stands in for the home, whose owner XOps takes for the account
	in, _ := server.StdinPipe()
	out, _ := server.StdoutPipe()
	if server.Start() != nil {
		return
	}
	var kinds sync.Map // by request ID
	go func() {
		defer in.Close()
		relayPackets(in, conn, func(packet []byte) bool {
			kind := requestKind(packet)
			kinds.Store(string(packet[1:5]), kind)
			return p.allows(kind)
		})
	}()
	relayPackets(conn, out, func(packet []byte) bool {
		kind, _ := kinds.LoadAndDelete(string(packet[1:5]))
		name, _ := kind.(string)
		return p.allows(name + " reply")
	})
	server.Process.Kill()
	server.Wait()
}

func relayPackets(to io.Writer, from io.Reader, allow func(packet []byte) bool) {
	for buf := make([]byte, 1<<20); ; {
		if _, err := io.ReadFull(from, buf[:4]); err != nil {
			return
		}
		packet := buf[:4+wire.BigEndian.Uint32(buf)]
		if _, err := io.ReadFull(from, packet[4:]); err != nil || !allow(packet[4:]) {
			return
		}
		to.Write(packet)
	}
}

// requestKind names the steps of a transfer that tests stop at.
func requestKind(packet []byte) string {
	if len(packet) < 9 {
		return "init"
	}
	end := 9 + wire.BigEndian.Uint32(packet[5:])
	switch first, rest := string(packet[9:end]), packet[end:]; {
	case packet[0] == 3 && rest[3]&0x20 != 0:
		return "create"
	case packet[0] == 3:
		return "open"
	case packet[0] == 5 && readsLate(rest):
		return lateRead
	case packet[0] == 5:
		return "read"
	case packet[0] == 6:
		return "write"
	case packet[0] == 11:
		return "opendir"
	case packet[0] == 13 && first != "": // XOps tries the request out on the empty path
		return "remove"
	case first == "fsync@openssh.com":
		return "fsync"
	case first == "hardlink@openssh.com", first == "posix-rename@openssh.com":
		return "publish"
	}
	return "other"
}

func readsLate(request []byte) bool {
	offset, length := wire.BigEndian.Uint64(request), wire.BigEndian.Uint32(request[8:])
	return offset <= lateOffset && lateOffset < offset+uint64(length)
}
