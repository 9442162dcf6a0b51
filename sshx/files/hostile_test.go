//go:build unix

package files

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"xops/sshx/sshtest"
)

// scripted is a server that answers each request with a type and its fields.
func scripted(t *testing.T, answer func(kind byte) (byte, []any)) site {
	return siteOn(t, sshtest.InProcess(t, sshtest.Options{SFTP: func(channel ssh.Channel) {
		for packet, err := readPacket(channel); err == nil; packet, err = readPacket(channel) {
			kind, fields := byte(fxpVersion), []any(nil)
			if packet[0] != fxpInit {
				kind, fields = answer(packet[0])
			}
			reply, _ := encodeRequest(kind, fields)
			copy(reply[5:], packet[1:5]) // the ID, or the version
			channel.Write(reply)
		}
	}}).Host)
}

var directoryAttrs = attrs{attrMode, []uint32{0o40755}}

func TestAServerCannotResolveToWhatIsNoPath(t *testing.T) {
	for _, name := range []string{"relative", "/a\x00b", "/" + strings.Repeat("a", 100_000)} {
		s := scripted(t, func(kind byte) (byte, []any) {
			if kind == fxpRealpath {
				return fxpName, []any{uint32(1), name}
			}
			return fxpAttrs, []any{attrs{attrMode, []uint32{0o120777}}}
		})
		_, err := s.Resolve(t.Context(), "/link/file", false)
		s.fails(err, "sftp_failed", "malformed")
	}
}

func TestAListingIsBoundedInBytes(t *testing.T) {
	for id, code := range map[string]string{"h": "too_large", strings.Repeat("h", maxHandle+1): "sftp_failed"} {
		name := strings.Repeat("n", 200_000)
		s := scripted(t, func(kind byte) (byte, []any) {
			switch kind {
			case fxpOpendir:
				return fxpHandle, []any{id}
			case fxpReaddir:
				return fxpName, []any{uint32(1), name, "", attrs{}}
			}
			return fxpAttrs, []any{directoryAttrs}
		})
		_, err := s.List(t.Context(), Location{Path: "/d"})
		s.fails(err, code)
	}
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
	if s.fails(err, "connection_lost", "may remain"); s.at("new").Info != nil {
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
	if s.must(err); most.Load() > 2*atOnce {
		t.Errorf("%d files were open at once", most.Load())
	}
	s.holds("copy/p", make([]byte, firstWindow))
}
