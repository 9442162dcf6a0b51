//go:build linux

package files

import (
	"bufio"
	"os"
	"os/exec"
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
