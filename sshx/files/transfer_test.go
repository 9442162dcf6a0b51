//go:build unix

package files

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

func TestTransfersKeepEveryByte(t *testing.T) {
	onEachServer(t, func(s site) {
		for _, edge := range []int{1, safeBlock, maxBlock, firstWindow, smallFile, large} {
			for size := edge - 1; size <= edge+1; size++ {
				s.roundTrip(fmt.Sprint(size), noise(size))
			}
		}
		for _, name := range []string{"a b", `it's "x"`, "*?[a]", "line\nbreak", "-rf", "файл 文件", "$(id)", `back\slash`, "\xff"} {
			s.roundTrip(name, []byte(name))
		}
	})
}

func TestTransfersFallBack(t *testing.T) {
	for _, config := range []string{
		"MaxSessions 1", "MaxSessions 3", "ForceCommand internal-sftp",
		"Subsystem sftp internal-sftp -P posix-rename,hardlink,fsync,limits,copy-data",
	} {
		t.Run(config, func(t *testing.T) {
			s := siteOn(t, sshtest.OpenSSH(t, config))
			s.roundTrip("small", noise(10))
			s.roundTrip("large", noise(large))
		})
	}
}

func TestShortReadsLeaveNoGaps(t *testing.T) {
	s := siteOn(t, tap(t, func(kind byte, packet []byte, _ func()) {
		if length := packet[len(packet)-4:]; kind == fxpRead && binary.BigEndian.Uint32(length) > 5000 {
			binary.BigEndian.PutUint32(length, 5000) // whatever its limits said
		}
	}))
	s.roundTrip("f", noise(large))
}

func TestTemporaryFileIsExclusiveAndPrivate(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -u 0"))
	staged := s.stage("f", StageOptions{ID: "1", Size: 1})
	if mode := s.at(TempPath("f", "1")).Info.Mode; mode != 0o600 {
		t.Errorf("mode %v, want 0600", mode)
	}
	if err := staged.Fill(t.Context(), strings.NewReader("")); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a short source gave %v, want an unexpected EOF", err)
	}
	staged.Abort(t.Context())

	s.must(os.Symlink(".", s.path("moved")))
	_, err := s.Stage(t.Context(), s.path("moved/f"), StageOptions{ID: "2"})
	s.fails(err, "file_changed")
	s.tidy()

	s.must(os.Symlink("elsewhere", TempPath(s.path("f"), "3")))
	_, err = s.Stage(t.Context(), s.path("f"), StageOptions{ID: "3"})
	s.fails(err, "file_exists")
}

func TestCommitLeavesWhatAppearedMeanwhile(t *testing.T) {
	test := func(s site) {
		staged := s.filled("f", []byte("ours"), false)
		s.put("f", []byte("theirs"))
		s.fails(staged.Commit(s.Context()), "file_exists")
		s.holds("f", []byte("theirs"))
		staged = s.filled("link", []byte("ours"), true)
		s.must(os.Symlink("f", s.path("link")))
		s.fails(staged.Commit(s.Context()), "not_regular_file")
		s.must(s.filled("f", []byte("ours"), true).Commit(s.Context()))
		s.holds("f", []byte("ours"))
	}
	onEachServer(t, test)
	test(siteOn(t, sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -P hardlink")))
}

func TestOnlyALostReplyIsUnknown(t *testing.T) {
	s := siteOn(t, tap(t, func(_ byte, packet []byte, hangUp func()) {
		if bytes.Contains(packet, []byte(extRename)) {
			hangUp()
		}
	}))
	first := s.filled("f", []byte("new"), true)
	second := s.filled("g", []byte("new"), false)
	err := first.Commit(t.Context())
	s.fails(err, "outcome_unknown")
	if effect := fault.EffectOf(err); effect != fault.UnknownEffect {
		t.Errorf("a lost reply has effect %v, want unknown", effect)
	}
	s.fails(second.Commit(t.Context()), "connection_lost") // it was never sent
}

func TestChangedSourceComesShort(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	for name, change := range map[string]func(string) error{
		"rewritten longer": func(p string) error { return os.WriteFile(p, noise(large+1), 0o644) },
		"cut":              func(p string) error { return os.Truncate(p, 10) },
		"touched":          func(p string) error { return os.Chtimes(p, time.Time{}, time.Unix(1, 0)) },
		"removed":          os.Remove,
	} {
		p, got := s.put(name, noise(large)), 0
		err := s.download(name, writerFunc(func(data []byte) (int, error) {
			if got == 0 {
				s.must(change(p))
			}
			got += len(data)
			return len(data), nil
		}))
		if s.fails(err, "file_changed"); got >= large {
			t.Errorf("%s: all %d bytes arrived", name, got)
		}
	}
}

func TestStartFailuresNameTheirCause(t *testing.T) {
	for config, want := range map[string]string{
		"Subsystem sftp echo Welcome to web-1": `printed "Welcome to web-1"`,
		"Subsystem sftp true":                  "no SFTP version 3 server",
		"Subsystem other true":                 "refuses SFTP",
	} {
		h := sshtest.OpenSSH(t, config)
		s := siteOn(t, h, func(n *sshx.Node) { n.SFTPServer = "/nowhere" })
		_, err := s.Resolve(t.Context(), s.dir, false)
		s.fails(err, "sftp_unavailable", want)
	}
}

func TestALinkCutAsSFTPStartsIsNotBlamedOnTheServer(t *testing.T) {
	links := make(chan *sshtest.Link, 1)
	server := sshtest.InProcess(t, sshtest.Options{SFTP: func(channel ssh.Channel) {
		channel.Read(make([]byte, 1))
		link := <-links
		link.Cut()
		links <- link
		io.Copy(io.Discard, channel)
	}})
	link := sshtest.Via(t, server.Host, 0, 0)
	links <- link
	s := siteOn(t, link.Host)
	_, err := s.Resolve(t.Context(), s.dir, false)
	s.fails(err, "connection_lost")
}

func TestDeadLinksNeitherHangNorLinger(t *testing.T) {
	link := sshtest.Via(t, sshtest.OpenSSH(t), 0, 0)
	s := siteOn(t, link.Host)
	s.roundTrip("a", noise(large))
	link.Cut()
	s.at("a")
	s.roundTrip("b", noise(large))

	staged := s.stage("c", StageOptions{Size: 100 * large})
	link.Freeze()
	defer link.Cut()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := staged.Fill(ctx, rand.NewChaCha8([32]byte{})); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("on a silent link: %v", err)
	}
}

func TestAStuckRequestHoldsUpNoLaterCall(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	p := s.put("f", nil)
	l := s.at("f")
	s.must(os.Remove(p))
	s.must(syscall.Mkfifo(p, 0o600))
	defer func() { // lets the server process go
		if f, err := os.OpenFile(p, os.O_RDWR, 0); err == nil {
			f.Close()
		}
	}()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := s.Read(ctx, l, 0, 1); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("opening a pipe gave %v", err)
	}
	if mode := s.at("f").Info.Mode; mode.Type() != fs.ModeNamedPipe {
		t.Errorf("mode %v", mode)
	}
}

func TestLanesShutNoOneOutOfAServerThatAllowsOneLogin(t *testing.T) {
	jump := nodetest.Node(t, sshtest.OpenSSH(t), calledJump)
	for _, via := range []*sshx.Node{nil, jump} {
		var logins atomic.Int64
		onlyTheFirst := func(ssh.ConnMetadata, ssh.PublicKey, *ssh.Permissions, string) (*ssh.Permissions, error) {
			if logins.Add(1) > 1 {
				return nil, errors.New("too many logins")
			}
			return nil, nil
		}
		server := sshtest.InProcess(t, sshtest.Options{Configure: func(c *ssh.ServerConfig) {
			c.VerifiedPublicKeyCallback = onlyTheFirst
		}})
		s := siteOn(t, server.Host, func(n *sshx.Node) { n.Jump = via })
		s.Warm(large)
		s.roundTrip("f", noise(large))
	}
}
