//go:build linux

package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"xops/internal/base/fault"
	"xops/sshx/sshtest"
)

func (s site) needRoot() {
	if os.Geteuid() != 0 {
		s.Skip("this test needs root, to give files away")
	}
}

func (s site) hasOwner(name string, uid, gid uint32) {
	s.Helper()
	info, err := os.Lstat(s.path(name))
	s.must(err)
	if stat := info.Sys().(*syscall.Stat_t); stat.Uid != uid || stat.Gid != gid {
		s.Errorf("%s belongs to %d:%d, want %d:%d", name, stat.Uid, stat.Gid, uid, gid)
	}
}

func (s site) pointsTo(name, want string) {
	s.Helper()
	if got, err := os.Readlink(s.path(name)); got != want {
		s.Errorf("%s points to %q (%v), want %q", name, got, err, want)
	}
}

func (s site) capture(name string) Image {
	s.Helper()
	image, err := s.Capture(s.Context(), s.named(name), 1<<20)
	s.must(err)
	return image
}

func withMode(mode fs.FileMode) Access { return Access{Mode: &mode} }

func TestModesAndOwnersAreReadAsChmodAndChownWould(t *testing.T) {
	for text, want := range map[string]string{
		"644": "0644", "0640": "0640", "0o600": "0600", "02775": "2775", "0": "0000", "7777": "7777",
		"": "", "888": "", "17777": "", "u+x": "", "-1": "", "+644": "", " 644": "", "0x1a4": "",
	} {
		mode, err := ParseMode(text)
		if (err != nil) != (want == "") || err == nil && ModeText(mode) != want {
			t.Errorf("mode %q is read as %s (%v), want %q", text, ModeText(mode), err, want)
		}
	}
	s := siteOn(t, sshtest.OpenSSH(t))
	for text, want := range map[string]string{
		"root": "0:-", "root:root": "0:0", ":root": "-:0", "33:44": "33:44", "7:root": "7:0",
		"no-such-user": "not_found", "root:no-such-group": "not_found", "$(id -un)": "not_found", "4294967295": "not_found",
		"": "invalid_arguments", "root:": "invalid_arguments", "a:b:c": "invalid_arguments", "-r": "invalid_arguments",
	} {
		owner, err := s.LookUpOwner(t.Context(), text)
		show := func(id *uint32) string {
			if id == nil {
				return "-"
			}
			return fmt.Sprint(*id)
		}
		got := show(owner.UID) + ":" + show(owner.GID)
		if err != nil {
			got = fault.CodeOf(err).String()
		}
		if got != want {
			t.Errorf("owner %q is %s (%v), want %s", text, got, err, want)
		}
	}
}

func TestWhatIsMadeGetsItsModeAndOwner(t *testing.T) {
	onEachServer(t, func(s site) {
		s.needRoot()
		given := Access{Mode: new(fs.ModeSetgid | 0o770), UID: new(uint32(1234)), GID: new(uint32(99))}
		s.put("old", []byte("old"))
		for _, name := range []string{"new", "old"} {
			s.must(s.write(name, "text", WriteOptions{Access: given}))
			s.holds(name, []byte("text"))
			s.hasMode(name, fs.ModeSetgid|0o770)
			s.hasOwner(name, 1234, 99)
		}
		s.must(s.write("old", "more", WriteOptions{Access: Access{UID: new(uint32(7))}}))
		s.hasMode("old", 0o770) // it does not come to run as another
		s.hasOwner("old", 7, 99)

		s.must(s.MakeDirWith(s.Context(), s.at("a/b/c"), given))
		s.hasMode("a/b/c", fs.ModeDir|fs.ModeSetgid|0o770)
		s.hasOwner("a/b/c", 1234, 99)
		s.hasOwner("a/b", 0, 0)
		s.must(s.MakeDirWith(s.Context(), s.at("a/b/c"), withMode(0o700)))
		s.hasMode("a/b/c", fs.ModeDir|0o700)
		s.fails(s.MakeDirWith(s.Context(), s.at("new"), given), "file_exists")
		s.tidy()
	})
}

func TestALinkIsSwitchedWithNoMomentWithout(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	s.put("one/f", nil)
	s.put("two/f", nil)
	s.must(s.Link(t.Context(), s.named("current"), "one", Access{}))
	done := make(chan struct{})
	missed := make(chan error, 1)
	go func() {
		defer close(missed)
		for {
			select {
			case <-done:
				return
			case <-time.After(20 * time.Microsecond):
			}
			if _, err := os.Lstat(s.path("current")); err != nil {
				missed <- err
				return
			}
		}
	}()
	for i := range 20 {
		target := []string{"two", "one"}[i%2]
		s.must(s.Link(t.Context(), s.named("current"), target, Access{}))
		s.pointsTo("current", target)
	}
	close(done)
	s.must(<-missed)
	s.fails(s.Link(t.Context(), s.named("one"), "two", Access{}), "file_exists", "directory")

	free := s.named("taken")
	s.put("taken", []byte("another's"))
	s.fails(s.Link(t.Context(), free, "two", Access{}), "file_exists")
	s.tidy()
}

func TestAnImageBringsAllBack(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	s.needRoot()
	const odd = "tree/sub/a \\b\n\xff=c"
	s.put(odd, []byte("odd"))
	s.put("tree/empty", nil)
	s.must(os.Mkdir(s.path("tree/closed"), 0o500))
	s.must(os.Symlink("../nowhere", s.path("tree/link")))
	s.must(os.Lchown(s.path("tree/link"), 5, 6))
	s.must(os.Chown(s.put("tree/program", noise(300<<10)), 7, 8))
	s.must(os.Chmod(s.path("tree/program"), fs.ModeSetuid|0o750))
	s.run("setcap", "cap_net_raw+p", "tree/program")
	s.run("setfacl", "-m", "u:9:rw", odd)
	s.run("setfacl", "-d", "-m", "u:9:r", "tree/sub")
	s.run("setfattr", "-n", "user.origin", "-v", "ops", odd)
	s.run("touch", "-d", "2001-02-03", "tree/sub", "tree/empty")
	s.must(os.WriteFile(s.path("describe"), []byte(`cd tree && find . ! -type l -printf '%p %m %U:%G %Ts\n' | sort
find . -type l -printf '%p %l %U:%G\n'; find . -exec getfattr -h -d -m - {} + | sort; cksum program`), 0o644))
	before := s.run("sh", "describe")

	for _, name := range []string{"tree", "tree/link", "tree/program", odd} {
		image := s.capture(name)
		decoded, err := DecodeImage(image.Encode())
		s.must(err)
		if !reflect.DeepEqual(decoded.Encode(), image.Encode()) || len(image.Unkept) > 0 {
			t.Fatalf("%q does not survive its encoding, or lacks %q", name, image.Unkept)
		}
		s.must(s.Restore(t.Context(), s.named(name), Image{}))
		s.lacks(name)
		s.must(s.Restore(t.Context(), s.named(name), decoded))
		if got := s.capture(name).Digest(); got != image.Digest() {
			t.Errorf("%q came back as something else", name)
		}
		if after := s.run("sh", "describe"); name == "tree" && after != before {
			t.Errorf("the tree came back as\n%s\nwant\n%s", after, before)
		}
	}

	// Each kind takes the place of each other.
	images := []Image{s.capture("tree/sub"), s.capture("tree/link"), s.capture("tree/empty")}
	for _, i := range []int{0, 0, 1, 1, 2, 2, 0, 2, 1, 0} {
		s.must(s.Restore(t.Context(), s.named("place"), images[i]))
		if s.capture("place").Digest() != images[i].Digest() {
			t.Errorf("image %d was not restored", i)
		}
	}
	s.tidy()
}

func TestAnImageSaysWhatItCannotKeep(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	s.must(os.Link(s.put("tree/a", noise(2000)), s.path("b")))
	s.must(syscall.Mkfifo(s.path("tree/pipe"), 0o600))
	unkept := strings.Join(s.capture("tree").Unkept, "; ")
	if !strings.Contains(unkept, "pipes") || !strings.Contains(unkept, "hard links") {
		t.Errorf("got %q, want a word about the pipe and the hard link", unkept)
	}
	_, err := s.Capture(t.Context(), s.named("tree"), 1999)
	s.fails(err, "too_large")
}

func TestTheStoredFormOfAnImageIsPinned(t *testing.T) {
	const sample = `{"version":1,"items":[{"mode":16877,"uid":0,"gid":0,"modified":1000,"bytes":0},` +
		`{"name":"L2E=","mode":33184,"uid":33,"gid":4,"modified":2000,"bytes":3,"attributes":["dXNlci5hPTB4NjI="]},` +
		`{"name":"L2w=","mode":41471,"uid":0,"gid":0,"modified":3000,"bytes":1}]}` + "\nhi\na"
	image, err := DecodeImage([]byte(sample))
	if err != nil || string(image.Encode()) != sample {
		t.Fatalf("got %s (%v), want the sample again", image.Encode(), err)
	}
	if file := image.Items[1]; file.Name != "/a" || file.Mode != 0o640 || string(file.Data) != "hi\n" || !image.Items[2].isLink() {
		t.Errorf("the sample is read as %+v", image)
	}
	for old, damaged := range map[string]string{
		`"version":1`: `"version":2`, `"bytes":3`: `"bytes":9`, `"bytes":1`: `"bytes":0`,
		"L2E=": "Ly4u", "L2w=": "L2EvYg==", `"mode":33184`: `"mode":8630`,
	} {
		if _, err := DecodeImage([]byte(strings.Replace(sample, old, damaged, 1))); err == nil {
			t.Errorf("an image with %s was taken", damaged)
		}
	}
}

func TestFilesThatAreWrittenTogetherAllWaitForEachCheck(t *testing.T) {
	onEachServer(t, func(s site) {
		s.must(os.Symlink("one", s.path("current")))
		s.put("two/c", []byte("old"))
		for code, spoil := range map[string]func(){
			"file_changed": func() { s.put("one/c", []byte("odd")) },
			"path_changed": func() { s.run("ln", "-sfn", "two", "current") },
		} {
			s.run("ln", "-sfn", "one", "current")
			var writes []Write
			for _, name := range []string{"a", "b", "current/c"} {
				s.put(strings.Replace(name, "current", "one", 1), []byte("old"))
				writes = append(writes, Write{At: s.at(name), Data: []byte("new"), Options: WriteOptions{Expect: []byte("old")}})
			}
			spoil()
			outcomes := s.WriteAll(s.Context(), writes)
			s.fails(outcomes[2], code)
			s.holds("a", []byte("old"))
			if !errors.Is(outcomes[0], ErrNotTried) {
				s.Errorf("the first file's outcome is %v, want ErrNotTried", outcomes[0])
			}
			s.holds("two/c", []byte("old"))
			s.tidy()
		}
	})
}

func TestALackOfPermissionShowsBeforeAnyChange(t *testing.T) {
	h := sshtest.Accounts(t).As("trusted")
	s := siteOn(t, h)
	s.dir = h.Home
	mine := func(name string) { s.must(os.Chown(s.path(name), sshtest.TrustedUID, sshtest.TrustedGID)) }
	for _, name := range []string{"theirs/f", "own/f", "own/theirs", "sticky/theirs"} {
		s.put(name, []byte("old"))
	}
	mine("own")
	mine("own/f")
	s.must(os.Chmod(s.path("sticky"), fs.ModeSticky|0o777))
	root := Access{UID: new(uint32(0))}
	for _, c := range []struct {
		name    string
		options WriteOptions
		want    string
	}{
		{"own/f", WriteOptions{}, ""},
		{"own/new", WriteOptions{Access: withMode(0o600)}, ""},
		{"sticky/new", WriteOptions{}, ""},
		{"theirs/f", WriteOptions{}, "permission_denied"},
		{"theirs/f", WriteOptions{InPlace: true}, "permission_denied"},
		{"theirs/new", WriteOptions{}, "permission_denied"},
		{"own/theirs", WriteOptions{}, "not_atomic"},
		{"sticky/theirs", WriteOptions{}, "permission_denied"},
		{"own/given", WriteOptions{Access: root}, "permission_denied"},
	} {
		foreseen := s.CheckWrite(t.Context(), s.at(c.name), c.options)
		met := s.write(c.name, "new", c.options)
		if fault.CodeOf(foreseen).String() != c.want || (met == nil) != (c.want == "") {
			t.Errorf("%s: foresaw %v and met %v, want %q", c.name, foreseen, met, c.want)
		}
	}
	s.must(s.CheckChangeable(t.Context(), s.at("own/theirs"), Access{}))
	s.must(s.CheckChangeable(t.Context(), s.at("own/a/b"), Access{}))
	s.must(s.CheckChangeable(t.Context(), s.at("own"), withMode(0o700)))
	s.fails(s.CheckChangeable(t.Context(), s.at("theirs/a/b"), Access{}), "permission_denied")
	s.fails(s.CheckChangeable(t.Context(), s.at("theirs"), withMode(0o700)), "permission_denied")

	// What was another's comes back as the account's own, and says so.
	image := s.capture("own/theirs")
	s.must(s.Restore(t.Context(), s.at("own/theirs"), Image{}))
	if err := s.Restore(t.Context(), s.at("own/theirs"), image); fault.EffectOf(err) != fault.PartEffect {
		t.Errorf("got %v, want an error that says that only the content is back", err)
	}
	s.holds("own/theirs", []byte("old"))
}
