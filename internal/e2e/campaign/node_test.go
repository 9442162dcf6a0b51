//go:build linux

package campaign

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os/exec"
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
	blind   bool   // it cannot run ls, so files are replaced the careful way
	program string // OpenSSH's sftp-server, or "" for pkg/sftp, which gets the plain path
	lastPID atomic.Int64
	running sync.Map // PID to *process
	spools  sync.Map // the ID of a shielded command to its *spool
	busy    atomic.Int64
}

type process struct {
	stop context.CancelFunc
	gone chan struct{}
}

// Exit statuses.
const (
	notFound   = 127
	terminated = 143
)

var (
	marked   = regexp.MustCompile(`xops-[0-9a-f]{16}`)
	guarded  = regexp.MustCompile(`xops_nonce=\W*([0-9a-f]{32})`)
	stopping = regexp.MustCompile(`' sh (\d+) \d+ \d+ ([0-9a-f]{16}|[0-9a-f]{24} shielded)$`)
)

func (n *node) exec(ctx context.Context, _ *sshtest.Host, line string, channel ssh.Channel) int {
	n.busy.Add(1)
	defer n.busy.Add(-1)
	o := n.ledger.find(line)
	if m := shielding.FindStringSubmatch(line); m != nil && o != nil {
		return n.shield(ctx, o, marked.FindString(line), m[1], channel)
	}
	if o != nil {
		n.ledger.record(o, n.id, true)
	}
	ctx, pid, end := n.spawn(ctx)
	defer end()
	asksForShell := strings.HasSuffix(line, " sh")
	if asksForShell && n.blind {
		return notFound
	}
	if mark := marked.FindString(line); mark != "" {
		fmt.Fprintf(channel, "%s:ready:%s:1\n", mark, pid)
	}
	if nonce := guarded.FindStringSubmatch(line); nonce != nil { // the record that starts a read's script
		fmt.Fprintf(channel, "\x1e%ss\n", nonce[1])
	}

	switch m := stopping.FindStringSubmatch(line); {
	case o != nil:
		return n.play(ctx, o, channel)
	case following.MatchString(line):
		n.follow(following.FindStringSubmatch(line)[1], channel)
	case collecting.MatchString(line):
		n.spools.Delete(collecting.FindStringSubmatch(line)[1])
	case m != nil:
		target, ok := n.running.Load(m[1])
		if !ok {
			return 3
		}
		target.(*process).stop()
		<-target.(*process).gone
	case strings.Contains(line, "xops-probe"):
		io.WriteString(channel, "Linux\nxops-probe:42:bash:own bash5.1:\n")
	case asksForShell:
		answerScript(channel)
	default:
		return notFound
	}
	return 0
}

// spawn makes a process that can be stopped until end is called.
func (n *node) spawn(ctx context.Context) (_ context.Context, pid string, end func()) {
	pid = fmt.Sprint(n.lastPID.Add(1) + 1)
	ctx, stop := context.WithCancel(ctx)
	p := &process{stop, make(chan struct{})}
	n.running.Store(pid, p)
	return ctx, pid, func() {
		n.running.Delete(pid)
		stop()
		close(p.gone)
	}
}

// play returns the exit status of an op's command.
func (n *node) play(ctx context.Context, o *op, output io.Writer) int {
	status := o.exit
	select {
	case <-time.After(o.lasts):
		io.WriteString(output, o.output())
	case <-ctx.Done():
		status = terminated
	}
	o.with(func() { o.ended[n.id] = status })
	return status
}

// plainFiles is what inspect.sh prints of files with no ACL, link, attribute or mount.
func plainFiles(paths []string) string {
	answer := "== listing\n"
	for _, name := range paths {
		answer += "-rw-r--r-- 1 0 0 " + name + "\n"
	}
	return answer + "== attributes\nlisted\n== end\n"
}

// answerScript plays sh for the scripts of sshx/files.
func answerScript(channel ssh.Channel) {
	lines := bufio.NewScanner(channel)
	lines.Buffer(nil, 1<<20)
	var paths []string
	answer := ""
	for lines.Scan() {
		if strings.Contains(lines.Text(), "/.xops-transfer-") {
			_, afterNames, _ := strings.Cut(lines.Text(), " ' ") // the campaign's paths need no quotes
			paths = strings.Fields(afterNames)
		}
		if strings.Contains(lines.Text(), "== listing") {
			answer = plainFiles(paths)
		}
		if strings.Contains(lines.Text(), "echo writable") {
			answer = "== answer\nwritable\n"
		}
		if lines.Text() == "exit" {
			io.WriteString(channel, answer)
			return
		}
	}
}

func (n *node) sftp(channel ssh.Channel) {
	n.busy.Add(1)
	defer n.busy.Add(-1)
	tapped := &tap{Channel: channel, node: n, asides: map[string]bool{}}
	if n.program != "" {
		server := exec.Command(n.program)
		server.Stdin = tapped
		server.Stdout = tapped
		server.Run()
		return
	}
	if server, err := sftp.NewServer(tapped); err == nil {
		server.Serve()
	}
}

// A tap reads each SFTP request before the server does.
type tap struct {
	ssh.Channel
	node   *node
	unread []byte
	asides map[string]bool // second names given to a destination

	unsent  []byte   // the start of a reply
	trials  sync.Map // the ID of a download's open request, to its *op
	handles sync.Map // the handle that such a request was given, to its *op
}

// Write notes which handle the server gives to a download.
func (t *tap) Write(p []byte) (int, error) {
	t.unsent = append(t.unsent, p...)
	for len(t.unsent) >= 4 {
		end := 4 + int(binary.BigEndian.Uint32(t.unsent))
		if len(t.unsent) < end {
			break
		}
		reply := t.unsent[4:end]
		t.unsent = t.unsent[end:]
		if reply[0] != fxpHandle {
			continue
		}
		if o, ok := t.trials.LoadAndDelete(binary.BigEndian.Uint32(reply[1:])); ok {
			t.handles.Store(string(reply[9:]), o)
		} else {
			t.handles.Delete(string(reply[9:])) // servers use a handle again
		}
	}
	return t.Channel.Write(p)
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
		t.note(packet[4], binary.BigEndian.Uint32(packet[5:]), packet[9:])
		t.unread = packet
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

const (
	fxpOpen     = 3
	fxpRead     = 5
	fxpSetstat  = 9
	fxpRemove   = 13
	fxpRename   = 18
	fxpHandle   = 102
	fxpExtended = 200

	openWrite  = 2
	openAppend = 4
)

func (t *tap) note(kind byte, id uint32, body []byte) {
	next := func() (s string) {
		if len(body) >= 4 {
			end := 4 + binary.BigEndian.Uint32(body)
			s, body = string(body[4:end]), body[end:]
		}
		return s
	}
	if kind == fxpRead {
		if o, first := t.handles.LoadAndDelete(next()); first {
			t.node.ledger.record(o.(*op), t.node.id, false)
		}
		return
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
		if flags&openWrite == 0 && (o.change || o.beingSearched.Load()) {
			return // an edit reads the file to show its diff, and a small download to find secrets
		}
		if flags&openWrite == 0 && o.kind == "download" {
			t.trials.Store(id, o) // preparing may try whether the file opens, so its reads count
			return
		}
		effect = flags&openAppend != 0 && name == o.path // and not a scratch file
	case fxpRename:
		to := next()
		if name == o.path {
			t.asides[to] = true
		}
		effect = path.Clean(to) == o.path && !t.asides[name]
	}
	t.node.ledger.record(o, t.node.id, effect)
}
