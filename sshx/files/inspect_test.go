//go:build linux

package files

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"xops/sshx/sshtest"
)

func TestAFileMountedInAContainerIsNotReplaced(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	source := s.put("app conf", []byte("old"))
	inside := s.put("container/conf", nil)
	s.put("other/app conf", []byte("old"))
	container := exec.Command(sshtest.Need(t, "unshare"), "--mount", "--map-root-user", "sh", "-c",
		`mount --bind "$1" "$2" && echo mounted && read line; cat "$2"`, "sh", source, inside)
	stdin, err := container.StdinPipe()
	s.must(err)
	stdout, err := container.StdoutPipe()
	s.must(err)
	s.must(container.Start())
	defer container.Wait()
	defer stdin.Close()
	said := bufio.NewReader(stdout)
	if line, _ := said.ReadString('\n'); line != "mounted\n" {
		sshtest.Lacks(t, "a mount namespace")
	}

	s.fails(s.write("app conf", "new", WriteOptions{}), "not_atomic", "bind mount", "inPlace")
	upload := s.filled("app conf", nil, true)
	if warning := upload.Warning(); !strings.Contains(warning, "bind mount") {
		t.Errorf("an upload warns %q, want a word about the mount", warning)
	}
	s.must(s.write("other/app conf", "new", WriteOptions{}))
	s.must(s.write("app conf", "new", WriteOptions{InPlace: true}))
	stdin.Close()
	if seen, _ := said.ReadString(0); seen != "new" {
		t.Errorf("the container sees %q, want the new content", seen)
	}
}

func TestAFileMountedBesideTheServerIsNotReplaced(t *testing.T) {
	sshtest.Need(t, "sshd")
	if err := exec.Command("unshare", "--mount", "true").Run(); err != nil {
		t.Skipf("this test needs a mount namespace: %v", err)
	}
	source, point := t.TempDir()+"/source", t.TempDir()+"/point"
	setUp := `touch "$1" "$2" && mount --bind "$1" "$2" && shift 2 && exec "$@"`
	h, err := sshtest.StartOpenSSH(t.TempDir(), []string{"unshare", "--mount", "sh", "-c", setUp, "sh", source, point})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	s := siteOn(t, h)
	for _, name := range []string{source, point} {
		at, err := s.Resolve(t.Context(), name, true)
		s.must(err)
		s.fails(s.Write(t.Context(), at, []byte("new"), WriteOptions{}), "not_atomic", "bind mount")
	}
}

// pathWithout returns a directory that has the programs of inspect.sh, but for one.
func pathWithout(t *testing.T, left string) string {
	dir := t.TempDir()
	for _, program := range []string{"sh", "ls", "cat", "cp", "stat", "grep", "sort", "getfattr"} {
		if program != left {
			os.Symlink(sshtest.Need(t, program), dir+"/"+program)
		}
	}
	return dir
}

func TestExtendedAttributesAreKeptOrTheWriteIsRefused(t *testing.T) {
	for _, left := range []string{"nothing", "getfattr"} {
		t.Run("without "+left, func(t *testing.T) {
			h := sshtest.OpenSSH(t)
			s := siteOn(t, h)
			s.must(os.WriteFile(h.Home+"/.bashrc", []byte("PATH="+pathWithout(t, left)), 0o644))
			if syscall.Setxattr(s.put("tagged", []byte("old")), "user.origin", []byte("ops"), 0) != nil {
				sshtest.Lacks(t, "extended attributes")
			}
			err := s.write("tagged", "new", WriteOptions{})
			if left == "getfattr" {
				s.must(err)
				s.holds("tagged", []byte("new"))
			} else {
				s.fails(err, "not_atomic", "user.origin", "inPlace")
			}
			if _, err := syscall.Getxattr(s.path("tagged"), "user.origin", nil); err != nil {
				t.Errorf("the attribute is gone: %v", err)
			}

			// A plain file is still replaced by one rename.
			reader, err := os.Open(s.put("plain", []byte("old")))
			s.must(err)
			defer reader.Close()
			s.must(s.write("plain", "new", WriteOptions{}))
			if seen, _ := bufio.NewReader(reader).ReadString(0); seen != "old" {
				t.Errorf("an open reader sees %q, want the old file untouched", seen)
			}

			if os.Geteuid() == 0 {
				s.run("setcap", "cap_net_raw+p", s.put("ping", []byte("old")))
				s.fails(s.write("ping", "new", WriteOptions{}), "not_atomic", "capabilities")
				s.must(syscall.Setxattr(s.put("page", nil), labelAttribute, []byte("system_u:object_r:own_t:s0\x00"), 0))
				if err := s.write("page", "new", WriteOptions{}); err != nil {
					s.fails(err, "not_atomic", "SELinux")
				}
				_, err := syscall.Getxattr(s.path("page"), labelAttribute, nil)
				s.must(err)
			}
			s.tidy()
		})
	}
}

// replaceTogether writes the files in one go, and returns the first error that is a file's own.
func (s site) replaceTogether(names ...string) error {
	var writes []Write
	for _, name := range names {
		writes = append(writes, Write{At: s.at(name), Data: []byte("new")})
	}
	for _, err := range s.WriteAll(s.Context(), writes) {
		if err != nil && err != ErrNotTried {
			return err
		}
	}
	return nil
}

func TestFilesThatAreInspectedTogetherAreToldApart(t *testing.T) {
	names := []string{"z", "a b", "b", "new\nline", `back\012slash`, "größe", "caf\xe9", "what?!", "# file: b", "ends ", "== next"}
	for _, left := range []string{"nothing", "getfattr"} {
		t.Run("without "+left, func(t *testing.T) {
			h := sshtest.OpenSSH(t)
			s := siteOn(t, h)
			s.must(os.WriteFile(h.Home+"/.bashrc", []byte("export QUOTING_STYLE=c PATH="+pathWithout(t, left)), 0o644))
			before := map[string]os.FileInfo{}
			for _, name := range names {
				file, err := os.Open(s.put(name, []byte("old"))) // which keeps its inode from being used again
				s.must(err)
				defer file.Close()
				before[name], _ = file.Stat()
			}
			s.must(s.replaceTogether(names...))
			for _, name := range names {
				if now, _ := os.Stat(s.path(name)); os.SameFile(before[name], now) {
					t.Errorf("%q was rewritten, want it seen to be plain and replaced by one rename", name)
				}
			}

			for _, name := range names {
				s.must(os.Link(s.path(name), s.path("second")))
				s.fails(s.replaceTogether(names...), "not_atomic", "hard links", strconv.Quote(s.path(name)))
				s.must(os.Remove(s.path("second")))

				if syscall.Setxattr(s.path(name), "user.origin", []byte("ops"), 0) != nil {
					sshtest.Lacks(t, "extended attributes")
				}
				if err := s.replaceTogether(names...); left == "getfattr" {
					s.must(err)
				} else {
					s.fails(err, "not_atomic", "user.origin", strconv.Quote(s.path(name)))
				}
				s.must(syscall.Removexattr(s.path(name), "user.origin")) // so it was still there
			}
			s.tidy()
		})
	}
}

func TestNamesThatLsShowsAlikeLoseNoLink(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	for _, linked := range []string{"配置", "日志"} {
		s.put("配置", []byte("old"))
		s.put("日志", []byte("old"))
		s.must(os.Link(s.path(linked), s.path("second")))
		s.must(s.replaceTogether("配置", "日志"))
		s.holds("second", []byte("new"))
		s.must(os.Remove(s.path("second")))
	}
}

// inspectHere runs inspect.sh on this machine, after a wrapper such as setpriv.
func inspectHere(t *testing.T, programs string, target inspectionTarget, wrapper ...string) hiddenMetadata {
	argv := append(wrapper, "/bin/sh", "-c", inspectScript, "sh", "/unmounted ", target.name, target.temp)
	script := exec.Command(argv[0], argv[1:]...)
	script.Env = []string{"PATH=" + programs}
	output, _ := script.Output()
	return judgeInspection(string(output), []inspectionTarget{target})[target.name]
}

func TestWhatAProgramCouldNotTellIsNotSeen(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this test needs root, to act as another account")
	}
	dir, err := os.MkdirTemp("", "inspect") // which another account can reach
	s := site{T: t, dir: dir}
	s.must(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	s.must(os.Chmod(dir, 0o755))
	target := inspectionTarget{name: s.put("f", nil), temp: s.put("temp", nil)}
	asNobody := []string{sshtest.Need(t, "setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"}
	if got := inspectHere(t, "/usr/bin:/bin", target, asNobody...); !got.seen {
		t.Fatalf("a plain file counts as %+v", got)
	}

	failing := pathWithout(t, "getfattr")
	s.must(os.WriteFile(failing+"/getfattr", []byte("#!/bin/sh\nexit 1\n"), 0o755))
	if inspectHere(t, failing, target).seen {
		t.Error("a file is seen although getfattr failed")
	}
	if inspectHere(t, pathWithout(t, "grep"), target).seen {
		t.Error("a file is seen although no mount was looked at")
	}

	s.must(syscall.Setxattr(target.name, "user.origin", []byte("ops"), 0))
	s.must(os.Chmod(target.name, 0o200))
	if inspectHere(t, "/usr/bin:/bin", target, asNobody...).seen {
		t.Error("a file is seen although its attribute could not be read")
	}

	target.name = s.put("c\n== no attributes\ntrue\n== capabilities\nlisted\n== z", nil)
	s.must(exec.Command(sshtest.Need(t, "setcap"), "cap_net_raw+p", target.name).Run())
	if got := inspectHere(t, pathWithout(t, "getfattr"), target); got.loss != lossOfCapabilities {
		t.Errorf("a program whose name looks like headings counts as %+v", got)
	}
}

func TestAnInspectionThatIsInDoubtHasSeenNothing(t *testing.T) {
	const whole = "== listing\n-rw-------. 1 0 0 3 Jan 1 /d/.tmp\n-rw-r--r--. 1 0 0 3 Jan 1 /d/f\n== attributes\nlisted\n== end\n"
	targets := []inspectionTarget{{name: "/d/f", temp: "/d/.tmp"}}
	if !judgeInspection(whole, targets)["/d/f"].seen {
		t.Fatal("a plain file is not seen")
	}
	for doubt, edit := range map[string][2]string{
		"the script was cut short":     {"== end\n", ""},
		"getfattr failed":              {"listed\n", ""},
		"getfattr names another file":  {"listed\n", "# file: d/f\nuser.origin=0x00\nlisted\n"},
		"ls names another file":        {"/d/f", "/e/d/f"},
		"ls lacks the temporary file":  {"-rw-------.", "ls:"},
		"the directory hands down ACL": {"-rw-------.", "-rw-------+"},
	} {
		if got := judgeInspection(strings.Replace(whole, edit[0], edit[1], 1), targets)["/d/f"]; got.seen {
			t.Errorf("%s, and yet the file counts as %+v", doubt, got)
		}
	}
}

func TestOnlyALabelThatWouldChangeIsALoss(t *testing.T) {
	old := map[string]string{labelAttribute: "system_u:object_r:etc_t:s0\x00", "security.ima": "old"}
	for label, want := range map[string]string{
		"unconfined_u:object_r:etc_t:s0\x00": "",
		"system_u:object_r:tmp_t:s0\x00":     lossOfLabel,
		"system_u:object_r:etc_t:s0:c1\x00":  lossOfLabel,
	} {
		if got := attributeLoss(old, map[string]string{labelAttribute: label}); got != want {
			t.Errorf("a new file with %q: the loss is %q, want %q", label, got, want)
		}
	}
}

func TestAFileThatIsAMountPointIsMounted(t *testing.T) {
	own := []string{"1 0 8:1 / / rw", "2 1 8:2 /sub /srv rw", "3 1 8:3 /c/hosts /etc/hosts rw"}
	others := []string{"9 8 8:2 /sub/conf /etc/conf rw"}
	for name, want := range map[string]bool{"/etc/hosts": true, "/srv/conf": true, "/sub/conf": false, "/conf": false} {
		if got := isMounted(name, own, others); got != want {
			t.Errorf("%s is mounted: %t, want %t", name, got, want)
		}
	}
}
