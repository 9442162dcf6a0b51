package main

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

const (
	version        = "v9.8.7-test"
	maxBinaryBytes = 15_000_000
)

func TestAVersionCannotReachTheLinkerOrAPath(t *testing.T) {
	for given, want := range map[string]bool{
		"v1.0.0": true, "v1.20.3-rc.1": true,
		"": false, "--help": false, "1.0": false, "v1.0.0 -X a.b=c": false, "v1.0.0-/../..": false, "v1.0.0\n": false,
	} {
		if versionForm.MatchString(given) != want {
			t.Errorf("%q: accepted = %t", given, !want)
		}
	}
}

func TestRelease(t *testing.T) {
	if os.Getenv("XOPS_LONG") == "" {
		t.Skip("builds every target twice; set XOPS_LONG=1")
	}
	sshtest.Need(t, "git")
	sshtest.Need(t, "tar")
	origin := commitWorkingTree(t)
	first, second := clone(t, origin), clone(t, origin)
	run(t, first, nil, "go", "run", "./internal/release", version)
	dist := filepath.Join(first, "dist", version)
	sums := read(t, dist, "SHA256SUMS")

	t.Run("checksums", func(t *testing.T) {
		var want string
		for _, target := range []string{"darwin-amd64.tar.gz", "darwin-arm64.tar.gz", "linux-amd64.tar.gz", "linux-arm64.tar.gz", "windows-amd64.zip"} {
			name := "xops-" + version + "-" + target
			want += digest.Sum(read(t, dist, name)) + "  " + name + "\n"
		}
		if string(sums) != want {
			t.Errorf("SHA256SUMS holds\n%swant\n%s", sums, want)
		}
	})
	for _, arch := range []string{"amd64", "arm64"} {
		t.Run("linux-"+arch, func(t *testing.T) {
			dir := unpack(t, dist, "linux", arch)
			inspect(t, read(t, dir, "xops"))
			read(t, dir, "docs/deploy/xops.service")
			if !bytes.Contains(read(t, dir, "THIRD-PARTY.txt"), []byte("The Go Authors")) {
				t.Error("the licences are missing")
			}
		})
	}
	t.Run("windows", func(t *testing.T) {
		name := "xops-" + version + "-windows-amd64"
		archive, err := zip.OpenReader(filepath.Join(dist, name+".zip"))
		check(t, err)
		defer archive.Close()
		if exe, err := fs.ReadFile(archive, name+"/xops.exe"); err != nil || !bytes.HasPrefix(exe, []byte("MZ")) {
			t.Errorf("no Windows program in the archive: %v", err)
		}
	})
	t.Run("from the archive", func(t *testing.T) {
		binary := filepath.Join(unpack(t, dist, runtime.GOOS, runtime.GOARCH), "xops")
		if got := run(t, t.TempDir(), nil, binary, "version"); !strings.HasPrefix(got, "xops "+version+" ") {
			t.Errorf("xops version printed %q", got)
		}
		use(t, binary)
	})
	t.Run("from go install", func(t *testing.T) {
		source, bin := clone(t, origin), t.TempDir()
		run(t, source, []string{"GOBIN=" + bin}, "go", "install", ".")
		check(t, os.RemoveAll(source))
		use(t, filepath.Join(bin, "xops"))
	})
	t.Run("reproduced", func(t *testing.T) {
		// Another path, time, zone and taste in flags, a stray file, and nothing cached.
		check(t, os.WriteFile(filepath.Join(second, "docs", "notes.md~"), nil, 0o600))
		env := []string{"GOCACHE=" + t.TempDir(), "TZ=Asia/Tokyo", "GOFLAGS=-trimpath -tags=netgo", "GOARM64=v8.2"}
		run(t, second, env, "go", "run", "./internal/release", version)
		if again := read(t, second, "dist", version, "SHA256SUMS"); !bytes.Equal(again, sums) {
			t.Errorf("built\n%sand then\n%s", sums, again)
		}
	})
}

func inspect(t *testing.T, binary []byte) {
	if t.Logf("%d bytes", len(binary)); len(binary) >= maxBinaryBytes {
		t.Errorf("the binary is over %d bytes", maxBinaryBytes)
	}
	file, err := elf.NewFile(bytes.NewReader(binary))
	check(t, err)
	for _, p := range file.Progs {
		if p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC {
			t.Errorf("the binary is not static: it has %v", p.Type)
		}
	}
	// A stripped binary still names its functions, for stack traces.
	for function, want := range map[string]bool{
		"crypto/ssh.NewClientConn": true, "crypto/ssh.(*connection).clientAuthenticate": true,
		"crypto/ssh.NewServerConn": false, "crypto/ssh.(*connection).serverAuthenticate": false,
		"pkg/sftp.(*Server)": false, "pkg/sftp.(*RequestServer)": false, "xops/sshx/sshtest.": false,
	} {
		if bytes.Contains(binary, []byte(function)) != want {
			t.Errorf("%s: in the binary = %t", function, !want)
		}
	}
}

// use runs a command and a transfer each way, with nothing but the binary.
func use(t *testing.T, binary string) {
	node := sshtest.OpenSSH(t)
	g, err := e2e.Install(binary, t.TempDir(), "nodes:\n"+node.YAML("web"))
	check(t, err)
	s, err := g.HTTP()
	check(t, err)
	defer func() { check(t, s.Stop()) }()
	s.Form = e2e.Yes

	made := filepath.Join(node.Home, "made")
	check(t, s.Call(t.Context(), "xops_ssh_run", e2e.Args{"nodeID": "web", "command": "echo ran >" + made}, nil))
	if got := read(t, made); string(got) != "ran\n" {
		t.Errorf("the command wrote %q", got)
	}

	data, remote := make([]byte, 1<<20), filepath.Join(node.Home, "copy")
	rand.Read(data)
	check(t, os.WriteFile(filepath.Join(g.WorkDir(), "upload"), data, 0o600))
	move := func(direction string, args e2e.Args) {
		args["requestID"], args["nodeID"], args["remotePath"] = direction, "web", remote
		r, err := s.Result(t.Context(), "xops_prepare_"+direction, args)
		check(t, err)
		cmd := g.Command("transfer", direction, "--server", s.URL, "--task", "-", "--file", direction)
		cmd.Stdin = bytes.NewReader(r.StructuredContent)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s of %v: %v\n%s", direction, r.Content, err, out)
		}
	}
	move("upload", e2e.Args{"size": len(data), "sha256": digest.Sum(data)})
	move("download", e2e.Args{})
	if !bytes.Equal(read(t, remote), data) || !bytes.Equal(read(t, g.WorkDir(), "download"), data) {
		t.Error("the file changed on its way")
	}
}

// commitWorkingTree makes a repository of the files as they are now, so that
// uncommitted changes are tested too.
func commitWorkingTree(t *testing.T) string {
	repository := t.TempDir()
	env := []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=.", "GIT_CONFIG_GLOBAL=" + os.DevNull}
	run(t, repository, nil, "git", "init", "-q", "--bare")
	run(t, "../..", env, "git", "add", "-A")
	run(t, "../..", env, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "test")
	return repository
}

func clone(t *testing.T, origin string) string {
	dir := t.TempDir()
	run(t, dir, nil, "git", "clone", "-q", origin, ".")
	return dir
}

func unpack(t *testing.T, dist, goos, arch string) string {
	dir, name := t.TempDir(), fmt.Sprintf("xops-%s-%s-%s", version, goos, arch)
	run(t, dir, nil, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"))
	return filepath.Join(dir, name)
}

func run(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return string(out)
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return data
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
