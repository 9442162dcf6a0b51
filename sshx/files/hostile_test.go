//go:build unix

package files

import (
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"xops/sshx/sshtest"
)

// scripted is a server that answers each request as it is told.
func scripted(t *testing.T, answer func(kind byte) request) site {
	return siteOn(t, sshtest.InProcess(t, sshtest.Options{SFTP: func(channel ssh.Channel) {
		for packet, err := readPacket(channel); err == nil; packet, err = readPacket(channel) {
			answered := reply(fxpVersion)
			if packet[0] != fxpInit {
				answered = answer(packet[0])
			}
			answered.finish(binary.BigEndian.Uint32(packet[idAt:])) // the ID, or the version
			channel.Write(answered.head)
		}
	}}).Host)
}

func reply(kind byte) request { return newRequest(kind, "") }

func modeReply(bits uint32) request { return reply(fxpAttrs).uint32(attrMode).uint32(bits) }

func TestAServerCannotResolveToWhatIsNoPath(t *testing.T) {
	for _, name := range []string{"relative", "/a\x00b", "/" + strings.Repeat("a", 100_000)} {
		s := scripted(t, func(kind byte) request {
			if kind == fxpRealpath || kind == fxpReadlink {
				return reply(fxpName).uint32(1).string(name)
			}
			return modeReply(0o120777)
		})
		_, err := s.Resolve(t.Context(), "/link/file", false)
		s.fails(err, "sftp_failed", "malformed")
	}
}

func TestAListingIsBoundedInBytes(t *testing.T) {
	for id, code := range map[string]string{"h": "too_large", strings.Repeat("h", maxHandle+1): "sftp_failed"} {
		name := strings.Repeat("n", 200_000)
		s := scripted(t, func(kind byte) request {
			switch kind {
			case fxpOpendir:
				return reply(fxpHandle).string(id)
			case fxpReadlink:
				return reply(fxpStatus).uint32(uint32(statusInvalid))
			case fxpReaddir:
				return reply(fxpName).uint32(1).string(name).string("").attrs(attrs{})
			}
			return modeReply(0o40755)
		})
		_, err := s.List(t.Context(), Location{Path: "/d"})
		s.fails(err, code)
	}
}

func TestATreeThatHasANameTwiceIsRefused(t *testing.T) {
	var listed atomic.Bool
	s := scripted(t, func(kind byte) request {
		switch {
		case kind == fxpOpendir:
			return reply(fxpHandle).string("h")
		case kind == fxpReadlink:
			return reply(fxpStatus).uint32(uint32(statusInvalid))
		case kind == fxpReaddir && listed.Swap(true):
			return reply(fxpStatus).uint32(uint32(statusEOF))
		case kind == fxpReaddir:
			return reply(fxpName).uint32(2).string("x").string("").attrs(attrs{}).string("x").string("").attrs(attrs{})
		}
		return modeReply(0o40755)
	})
	batch, err := s.Batch(t.Context())
	s.must(err)
	defer batch.Close()
	_, err = batch.List(t.Context(), "/d", FileInfo{Mode: os.ModeDir}, ListOptions{
		Limit: 10,
		Skip:  func(Entry) bool { return false },
		Enter: func(string) bool { return true },
	})
	s.fails(err, "file_changed", "/d/x")
}

func TestAListingFollowsNoLinkThatCameLater(t *testing.T) {
	onEachServer(t, func(s site) {
		s.put("open/a", nil)
		s.put("vault/key", nil)
		l := s.at("open")
		s.must(errors.Join(os.RemoveAll(l.Path), os.Symlink("vault", l.Path)))
		_, err := s.List(s.Context(), l)
		s.fails(err, "file_changed")
	})
}

func TestAReplyLostOverATemporaryFileIsNotUnknown(t *testing.T) {
	s := siteOn(t, tap(t, func(kind byte, packet []byte, hangUp func()) {
		if (kind == fxpOpen || kind == fxpMkdir) && strings.Contains(string(packet), ".xops-transfer-") {
			hangUp()
		}
	}))
	s.put("tree/f", nil)
	s.fails(s.Write(t.Context(), s.at("new"), []byte("x"), WriteOptions{Mode: 0o600}), "connection_lost", "may remain")
	_, err := s.Copy(t.Context(), s.at("tree"), s.at("new"), false)
	s.fails(err, "connection_lost", "may remain")
	if s.at("new").Info != nil {
		t.Error("the destination exists")
	}
}

func TestATreeOfLargeFilesIsCopiedAFewAtATime(t *testing.T) {
	var open, most atomic.Int64
	s := siteOn(t, tap(t, func(kind byte, _ []byte, _ func()) {
		if kind == fxpOpen {
			most.Store(max(most.Load(), open.Add(1)))
		} else if kind == fxpClose && open.Load() > 0 {
			open.Add(-1)
		}
	}))
	const atOnce = maxWindow / firstWindow
	for _, name := range "abcdefghijklmnop" {
		s.must(os.Truncate(s.put("tree/"+string(name), nil), firstWindow))
	}
	_, err := s.Copy(t.Context(), s.at("tree"), s.at("copy"), false)
	s.must(err)
	if most.Load() > 2*atOnce {
		t.Errorf("%d files were open at once", most.Load())
	}
	s.holds("copy/p", make([]byte, firstWindow))
}
