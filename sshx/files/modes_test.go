//go:build linux

package files

import (
	"encoding/binary"
	"io"
	"os"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

func TestACopyOfAPrivateDirectoryIsPrivate(t *testing.T) {
	onEachServer(t, func(s site) {
		s.put("tree/inner/f", []byte("secret"))
		s.must(os.Chmod(s.path("tree"), 0o700))
		s.must(os.Chmod(s.path("tree/inner"), 0o750))
		_, err := s.Copy(s.Context(), s.at("tree"), s.at("copy"), false)
		s.must(err)
		s.hasMode("copy", os.ModeDir|0o700)
		s.hasMode("copy/inner", os.ModeDir|0o750)
	})
}

// ignoringModes is a server that shows true modes, and turns each that it is sent into 0755.
func ignoringModes(t *testing.T) *sshtest.Host {
	return relayTo(t, sshtest.InProcess(t, sshtest.Options{}).Host, func(from io.Reader, to io.Writer, _ func()) {
		for packet, err := readPacket(from); err == nil; packet, err = readPacket(from) {
			takesMode := packet[0] == fxpOpen || packet[0] == fxpMkdir || packet[0] == fxpSetstat || packet[0] == fxpFsetstat
			if end := len(packet); takesMode && binary.BigEndian.Uint32(packet[end-8:]) == attrMode {
				if mode := packet[end-4:]; binary.BigEndian.Uint32(mode) != 0 {
					binary.BigEndian.PutUint32(mode, 0o755)
				}
			}
			to.Write(framed(packet))
		}
	})
}

func TestACopyThatWouldBeWiderIsRefused(t *testing.T) {
	s := siteOn(t, ignoringModes(t))
	s.must(os.Chmod(s.put("open/key", []byte("secret")), 0o640))
	s.must(os.Mkdir(s.path("closed"), 0o700))
	for _, from := range []string{"open/key", "open", "closed"} {
		_, err := s.Copy(t.Context(), s.at(from), s.at("copy"), false)
		s.fails(err, "not_private")
		s.lacks("copy")
		s.tidy()
	}
}

func TestACopyOnAServerThatHidesModesSaysSo(t *testing.T) {
	s := siteOn(t, sshtest.Rclone(t))
	var warning string
	s.Files = s.WithWarnings(func(w string) { warning = w })
	s.must(os.Chmod(s.put("tree/key", []byte("secret")), 0o600))
	for from, to := range map[string]string{"tree/key": "one", "tree": "all"} {
		warning = ""
		_, err := s.Copy(t.Context(), s.at(from), s.at(to), false)
		s.must(err)
		if !strings.Contains(warning, "ignores modes") {
			t.Errorf("a copy of %s warns %q, want a word about modes", from, warning)
		}
	}
}

func TestNewContentIsNotStagedInAFileWiderThanTheOld(t *testing.T) {
	s := siteOn(t, ignoringModes(t))
	s.must(os.Chmod(s.put("shadow", []byte("old")), 0o640))
	s.fails(s.write("shadow", "new", WriteOptions{}), "not_private")
	s.holds("shadow", []byte("old"))
	s.tidy()
}
