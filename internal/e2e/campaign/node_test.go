//go:build linux

package campaign

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"xops/sshx/sshtest"
)

// A node is an SSH server that runs nothing: it plays a POSIX shell's part, and
// enters each command and each change to a file in the ledger.
type node struct {
	id      string
	ledger  *ledger
	link    *sshtest.Link
	blind   bool // it cannot run ls, so files are replaced the careful way
	lastPID atomic.Int64
	running sync.Map // PID to *process
	busy    atomic.Int64
}

type process struct {
	stop context.CancelFunc
	gone chan struct{}
}

const terminated = 143

var (
	prologue = regexp.MustCompile(`echo "(xops-[0-9a-f]+:ready):`)
	stopping = regexp.MustCompile(`pid=(\d+) parent=`)
)

func (n *node) exec(ctx context.Context, _ *sshtest.Host, line string, channel ssh.Channel) int {
	n.busy.Add(1)
	defer n.busy.Add(-1)
	o, pid := n.ledger.find(line), fmt.Sprint(n.lastPID.Add(1)+1)
	if o != nil {
		n.ledger.record(o, n.id, true)
	}
	ctx, stop := context.WithCancel(ctx)
	p := &process{stop, make(chan struct{})}
	n.running.Store(pid, p)
	defer func() { n.running.Delete(pid); stop(); close(p.gone) }()
	if m := prologue.FindStringSubmatch(line); m != nil {
		fmt.Fprintf(channel, "%s:%s:1\n", m[1], pid)
	}

	switch m := stopping.FindStringSubmatch(line); {
	case o != nil:
		status := o.exit
		select {
		case <-time.After(o.lasts):
			io.WriteString(channel, o.output())
		case <-ctx.Done():
			status = terminated
		}
		o.with(func() { o.ended[n.id] = status })
		return status
	case m != nil:
		target, ok := n.running.Load(m[1])
		if !ok {
			return 3
		}
		target.(*process).stop()
		<-target.(*process).gone
	case strings.Contains(line, "xops-probe"):
		io.WriteString(channel, "xops-probe:42: bash sh:/bin/bash:\n")
	case line == "sh" && !n.blind: // asked whether a file has links or an ACL
		bufio.NewReader(channel).ReadString('\n')
		io.WriteString(channel, "\n-rw-r--r-- 1 0 0 file\ndrwxr-xr-x 2 0 0 directory\n")
	default:
		return 127
	}
	return 0
}

func (n *node) sftp(channel ssh.Channel) {
	n.busy.Add(1)
	defer n.busy.Add(-1)
	if server, err := sftp.NewServer(&tap{Channel: channel, node: n, asides: map[string]bool{}}); err == nil {
		server.Serve()
	}
}

// A tap reads each SFTP request before the server does.
type tap struct {
	ssh.Channel
	node   *node
	unread []byte
	asides map[string]bool // second names given to a destination
}

func (t *tap) Read(p []byte) (int, error) {
	if len(t.unread) == 0 {
		var head [4]byte
		if _, err := io.ReadFull(t.Channel, head[:]); err != nil {
			return 0, err
		}
		packet := append(head[:], make([]byte, binary.BigEndian.Uint32(head[:]))...)
		if _, err := io.ReadFull(t.Channel, packet[4:]); err != nil {
			return 0, err
		}
		t.note(packet[4], packet[9:])
		t.unread = packet
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

const (
	fxpOpen, fxpSetstat, fxpRemove, fxpRename, fxpExtended = 3, 9, 13, 18, 200
	openWrite, openAppend                                  = 2, 4
)

func (t *tap) note(kind byte, body []byte) {
	next := func() (s string) {
		if len(body) >= 4 {
			end := 4 + binary.BigEndian.Uint32(body)
			s, body = string(body[4:end]), body[end:]
		}
		return s
	}
	if kind == fxpExtended {
		if name := next(); name == "posix-rename@openssh.com" || name == "hardlink@openssh.com" {
			kind = fxpRename
		}
	}
	if kind != fxpOpen && kind != fxpSetstat && kind != fxpRemove && kind != fxpRename {
		return
	}
	name := next()
	o, effect := t.node.ledger.find(name), false
	if o == nil {
		return
	}
	switch kind {
	case fxpOpen:
		flags := binary.BigEndian.Uint32(body)
		if flags&openWrite == 0 && o.change {
			return // an edit reads the file to show its diff
		}
		effect = flags&openAppend != 0
	case fxpRename:
		to := next()
		if name == o.path {
			t.asides[to] = true
		}
		effect = path.Clean(to) == o.path && !t.asides[name]
	}
	t.node.ledger.record(o, t.node.id, effect)
}
