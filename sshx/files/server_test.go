//go:build linux

package files

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

func (s site) named(name string) Location {
	s.Helper()
	l, err := s.Resolve(s.Context(), s.remote(name), false)
	s.must(err)
	return l
}

func (s site) hasMode(name string, want fs.FileMode) {
	s.Helper()
	info, err := os.Lstat(s.path(name))
	s.must(err)
	if info.Mode() != want {
		s.Errorf("%s has mode %v, want %v", name, info.Mode(), want)
	}
}

func (s site) lacks(name string) {
	s.Helper()
	if _, err := os.Lstat(s.path(name)); err == nil {
		s.Errorf("%s exists, want it absent", name)
	}
}

func TestOnlyOpenSSHGreetsAsOpenSSH(t *testing.T) {
	for name, c := range map[string]struct {
		extensions []string
		want       bool
	}{
		"today":        {openSSHExtensions, true},
		"6.5":          {openSSHExtensions[:5], true},
		"less one":     {openSSHExtensions[1:], true},
		"a later one":  {append(openSSHExtensions[:9:9], "new@openssh.com"), true},
		"none":         {nil, false},
		"pkg/sftp":     {[]string{extLink, extRename, "statvfs@openssh.com"}, false},
		"its own list": {append([]string{"versions"}, openSSHExtensions...), false},
		"reordered":    {[]string{extRename, extLink, extSync, extLimits, "statvfs@openssh.com"}, false},
	} {
		if got := greetsAsOpenSSH(c.extensions); got != c.want {
			t.Errorf("%s: taken for OpenSSH: %t, want %t", name, got, c.want)
		}
	}
}

func TestAServerThatEmptiesWhatItOpensLosesNothing(t *testing.T) {
	s := siteOn(t, sshtest.Rclone(t))
	var warning string
	s.Files = s.WithWarnings(func(w string) { warning = w })
	s.must(s.write("f", "one", WriteOptions{Mode: ordinaryMode}))
	s.holds("f", []byte("one"))
	s.must(s.write("f", "two", WriteOptions{Expect: []byte("one")}))
	if !strings.Contains(warning, "not kept") {
		t.Errorf("the warning is %q, want one about what a new file does not keep", warning)
	}
	s.must(s.write("f", " three", WriteOptions{Append: true}))
	s.fails(s.write("f", "four", WriteOptions{InPlace: true}), "sftp_failed", "leave out inPlace")
	s.fails(s.write("f", "secret", WriteOptions{Mode: privateMode}), "not_private")
	s.fails(s.write("key", "secret", WriteOptions{Mode: privateMode}), "not_private")
	s.lacks("key")
	s.must(s.Move(t.Context(), s.at("f"), s.at("g")))
	s.holds("g", []byte("two three"))
	s.tidy()

	s.roundTrip("large", noise(large))
	if warning := s.filled("up", nil, false).Warning(); !strings.Contains(warning, "ignored mode 0600") {
		t.Errorf("an upload warns %q, want a word about its mode", warning)
	}
}

func TestAServerThatFollowsLinksHarmsNoTarget(t *testing.T) {
	s := siteOn(t, sshtest.ProFTPD(t))
	ctx := t.Context()
	s.put("vault/key", []byte("secret"))
	s.put("tree/f", nil)
	for link, to := range map[string]string{"door": "vault", "innocent": "vault/key", "tree/rel": "f", "tree/out": "../vault"} {
		s.must(os.Symlink(to, s.path(link)))
	}
	for _, name := range []string{"innocent", "door/key", "tree/out/key", "tree/out/../innocent"} {
		if got := s.at(name).Path; got != s.remote("vault/key") {
			t.Errorf("%s resolves to %s, want the key", name, got)
		}
	}
	_, err := s.Read(ctx, Location{Path: s.remote("innocent"), Info: s.at("tree/f").Info}, 0, 10)
	s.fails(err, "not_regular_file")
	_, err = s.List(ctx, Location{Path: s.remote("door")})
	s.fails(err, "file_changed")
	s.fails(s.Move(ctx, s.named("door"), s.named("moved")), "sftp_failed", "symbolic link")
	s.fails(s.Move(ctx, s.named("tree/f"), s.named("innocent")), "sftp_failed", "symbolic link")
	_, err = s.Copy(ctx, s.at("tree"), s.at("copy"), false)
	s.fails(err, "sftp_failed", "symbolic link")
	s.lacks("copy")
	for _, name := range []string{"door", "tree"} {
		_, err = s.RemoveAll(ctx, s.named(name))
		s.must(err)
		s.lacks(name)
	}
	s.holds("vault/key", []byte("secret"))
	s.tidy()
}

func TestAServerWithoutAUmaskWidensNothing(t *testing.T) {
	s := siteOn(t, sshtest.ProFTPD(t))
	ctx := t.Context()
	s.must(s.write("new", "a long line", WriteOptions{Mode: ordinaryMode}))
	s.must(s.write("key", "x", WriteOptions{Mode: privateMode}))
	s.must(s.Touch(ctx, s.at("empty"), ordinaryMode))
	s.must(os.Chmod(s.put("tree/open", nil), 0o777))
	for from, to := range map[string]string{"tree": "copy", "tree/open": "one"} {
		_, err := s.Copy(ctx, s.at(from), s.at(to), false)
		s.must(err)
	}
	s.must(s.write("new", "short", WriteOptions{}))
	s.must(s.write("new", "er", WriteOptions{Append: true}))
	s.holds("new", []byte("shorter"))
	for name, want := range map[string]fs.FileMode{"new": 0o644, "key": 0o600, "empty": 0o644, "copy/open": 0o755, "one": 0o755} {
		s.hasMode(name, want)
	}
	s.roundTrip("large", noise(large))
}

func TestWhatSftpDoesWithoutARequestWorks(t *testing.T) {
	for _, request := range []string{"fstat", "lstat", "stat", "fsetstat", "remove", "rename"} {
		t.Run(request, func(t *testing.T) {
			s := siteOn(t, sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -P "+request))
			s.roundTrip("f", []byte("a long line"))
			s.must(os.Symlink("f", s.path("link")))
			s.must(s.write("link", "shorter", WriteOptions{Expect: []byte("a long line")}))
			s.must(s.write("f", "short", WriteOptions{InPlace: true}))
			s.must(s.Move(t.Context(), s.at("f"), s.at("g")))
			s.holds("g", []byte("short"))
			s.lacks("f")
			s.tidy()
		})
	}
}

func TestARefusedRequestIsNamedBeforeAnyChange(t *testing.T) {
	shorten := func(s site) error { return s.write("tree/f", "new", WriteOptions{InPlace: true}) }
	remove := func(s site) error {
		_, err := s.RemoveAll(s.Context(), s.at("tree"))
		return err
	}
	for requests, change := range map[string]func(site) error{
		"setstat,fsetstat": shorten, "write": shorten, "rmdir": remove, "remove": remove,
	} {
		s := siteOn(t, sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -P "+requests))
		s.put("tree/f", []byte("old and long"))
		s.must(os.Mkdir(s.path("tree/empty"), 0o700))
		err := change(s)
		first, _, _ := strings.Cut(requests, ",")
		s.fails(err, "permission_denied", "answered "+first)
		if effect := fault.EffectOf(err); effect != fault.NoEffect {
			t.Errorf("without %s the effect is %v, want none", requests, effect)
		}
		s.holds("tree/f", []byte("old and long"))
		s.hasMode("tree/empty", fs.ModeDir|0o700)
	}
}

func TestAPartlyRefusedRemovalSaysWhatIsLeft(t *testing.T) {
	s := siteOn(t, sshtest.Accounts(t).As("plain"))
	s.dir = s.host.Dir + "/files"
	s.put("tree/roots/kept", nil)
	s.put("tree/gone", nil)
	s.must(os.Chmod(s.path("tree"), 0o777))
	_, err := s.RemoveAll(t.Context(), s.at("tree"))
	s.fails(err, "permission_denied", "1 of its 4 entries are gone", "roots/kept")
	if effect := fault.EffectOf(err); effect != fault.PartEffect {
		t.Errorf("the effect is %v, want a partial one", effect)
	}
}

func TestRightsAreKnownBeforeATransfer(t *testing.T) {
	s := siteOn(t, sshtest.Accounts(t).As("trusted"))
	s.dir = s.host.Dir + "/files"
	ctx := t.Context()
	s.must(os.Chmod(s.put("roots/private", nil), 0o600))
	s.must(os.Chmod(s.put("own/private", nil), 0o600))
	s.must(os.Chown(s.path("own"), sshtest.TrustedUID, 0))
	s.must(os.Chown(s.path("own/private"), sshtest.TrustedUID, 0))
	s.fails(s.CheckWritable(ctx, s.at("roots/new")), "permission_denied")
	s.fails(s.CheckReadable(ctx, s.at("roots/private")), "permission_denied")
	s.must(s.CheckWritable(ctx, s.at("own/new")))
	s.must(s.CheckReadable(ctx, s.at("own/private")))
}

func TestAnInterruptedCopyNamesWhatItLeaves(t *testing.T) {
	s := siteOn(t, tap(t, func(_ byte, packet []byte, hangUp func()) {
		if bytes.Contains(packet, []byte(extCopy)) {
			hangUp()
		}
	}))
	s.put("tree/f", []byte("x"))
	for _, from := range []string{"tree/f", "tree"} {
		_, err := s.Copy(t.Context(), s.at(from), s.at("copy"), false)
		s.fails(err, "connection_lost", s.path(".xops-transfer-"), "may remain")
		s.lacks("copy")
	}
}

// failingToClose is OpenSSH, but answers each close with a status.
func failingToClose(t *testing.T, with status) *sshtest.Host {
	real := sshtest.OpenSSH(t)
	pool, n := nodetest.Pool(t, sshx.PoolOptions{}), nodetest.Node(t, real)
	return sshtest.InProcess(t, sshtest.Options{SFTP: func(channel ssh.Channel) {
		newSession := func(ctx context.Context) (*sshx.Session, error) { return pool.Session(ctx, n) }
		server, err := requestSubsystem(t.Context(), newSession, io.Discard)
		if err != nil {
			return
		}
		defer server.Close()
		for request, err := readPacket(channel); err == nil; request, err = readPacket(channel) {
			server.Write(framed(request))
			reply, err := readPacket(server)
			if err != nil {
				return
			}
			if request[0] == fxpClose {
				binary.BigEndian.PutUint32(reply[bodyAt:], uint32(with))
			}
			channel.Write(framed(reply))
		}
	}}).Host
}

func TestAWriteThatFailsAtItsCloseIsNoSuccess(t *testing.T) {
	for with, advice := range map[status]string{statusFailed: "full disk", statusLost: "its storage"} {
		s := siteOn(t, failingToClose(t, with))
		s.put("log", []byte("old"))
		for _, o := range []WriteOptions{{Append: true}, {InPlace: true}} {
			err := s.write("log", "new", o)
			if fault.EffectOf(err) == fault.NoEffect || !strings.Contains(err.Error(), advice) {
				t.Errorf("status %d with %+v: got %v, want a write that stopped partway, and %q", with, o, err, advice)
			}
		}
	}
}

func TestInPlaceIsAdvisedOnlyWhereItCanHelp(t *testing.T) {
	s := siteOn(t, sshtest.Chroot(t).As("trusted"))
	s.must(os.Chmod(s.put("own/read-only", []byte("old")), 0o444))
	s.put("roots/writable", []byte("old"))
	for _, name := range []string{"own", "own/read-only", "roots/writable"} {
		s.must(os.Chown(s.path(name), sshtest.TrustedUID, sshtest.TrustedGID))
	}
	s.fails(s.write("roots/writable", "new", WriteOptions{}), "permission_denied", "inPlace")
	err := s.write("own/read-only", "new", WriteOptions{})
	s.fails(err, "permission_denied", "read-only, and")
	if strings.Contains(err.Error(), "inPlace") {
		t.Errorf("%q advises inPlace, which the file's mode forbids", err)
	}
	s.holds("own/read-only", []byte("old"))
}

func TestADirectoryThatStaysIsNotBlamedOnAFullDisk(t *testing.T) {
	s := siteOn(t, tap(t, func(kind byte, packet []byte, _ func()) {
		if dir := string(packet[min(bodyAt+4, len(packet)):]); kind == fxpRmdir && dir != "" {
			os.WriteFile(dir+"/new", nil, 0o644)
		}
	}))
	s.must(os.Mkdir(s.path("dir"), 0o755))
	_, err := s.RemoveAll(t.Context(), s.at("dir"))
	s.fails(err, "sftp_failed", "may hold something")
}

func TestTheCheckOfADirectoryTakesItsNameAsText(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	r, err := s.sharedRoute(t.Context())
	s.must(err)
	defer r.release()
	touch := "touch " + s.path("ran")
	for _, name := range []string{"$(" + touch + ")", "`" + touch + "`", "';" + touch + ";'", "\n}\n" + touch + "\n", `\';` + touch} {
		dir := s.path("d" + name)
		s.must(os.MkdirAll(dir, 0o755))
		sh := s.startShell(t.Context(), r.client)
		if got := sh.run(t.Context(), rightsScript, dir); !strings.HasSuffix(got, "\nwritable\n") {
			t.Errorf("the script says %q of %q, want writable", got, name)
		}
		sh.close()
		s.lacks("ran")
	}
}
