package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"xops/internal/config"
	"xops/internal/serve"
	"xops/sshx/sshtest"
	"xops/store"
)

// inOwnMountNamespace runs the test again in a process with mounts of its own,
// and reports whether this is that process.
func inOwnMountNamespace(t *testing.T) bool {
	if os.Getenv("XOPS_TEST_OWN_MOUNTS") == t.Name() {
		return true
	}
	unshare := []string{"--user", "--map-root-user", "--mount", "--propagation", "private"}
	if os.Getuid() == 0 {
		unshare = unshare[2:]
	}
	if exec.Command("unshare", append(unshare, "true")...).Run() != nil {
		sshtest.Lacks(t, "a mount namespace")
	}
	again := exec.Command("unshare", append(unshare, os.Args[0], "-test.run=^"+t.Name()+"$")...)
	again.Env = append(os.Environ(), "XOPS_TEST_OWN_MOUNTS="+t.Name())
	if out, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

// serveHealth starts the HTTP service, and returns the URL of /healthz. Its
// state directory is on another disk, as its open lock would forbid a remount.
func serveHealth(t *testing.T) string {
	c, err := config.Load("", config.Flags{Transport: "http", Listen: "127.0.0.1:0", StateDir: filepath.Join(t.TempDir(), "state")})
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	logReader, logWriter := io.Pipe()
	go func() { logWriter.CloseWithError(serve.Run(ctx, c, serve.Options{Stderr: logWriter})) }()
	t.Cleanup(func() {
		stop()
		io.Copy(io.Discard, logReader)
	})
	line, err := bufio.NewReader(logReader).ReadString('\n')
	must(t, err)
	_, url, _ := strings.Cut(strings.TrimSpace(line), ": ")
	return strings.TrimSuffix(url, "/mcp") + "/healthz"
}

func TestDoctorAndHealthzTellOfAFullOrReadOnlyDisk(t *testing.T) {
	if !inOwnMountNamespace(t) {
		return
	}
	dir := freshConfigDir(t)
	must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=8m,mode=700"))
	t.Cleanup(func() { syscall.Unmount(dir, syscall.MNT_DETACH) })
	_, _, err := execute(t, Init)
	must(t, err)
	healthz := serveHealth(t)

	want := func(state string, status int, cause string) {
		t.Helper()
		response, err := http.Get(healthz)
		must(t, err)
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != status {
			t.Errorf("%s: /healthz gave %d %s, want %d", state, response.StatusCode, body, status)
		}
		stdout, _, err := execute(t, Doctor)
		if (err == nil) != (status == http.StatusOK) {
			t.Errorf("%s: doctor gave %v, which is not what /healthz should:\n%s", state, err, stdout)
		}
		wantIn(t, stdout, cause)
	}
	filler := filepath.Join(dir, "filler")
	for _, log := range []string{"no log yet", "a log"} {
		want(log, http.StatusOK, "")

		if err := os.WriteFile(filler, make([]byte, 9<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
		want(log+", full", http.StatusServiceUnavailable, "no space left on device")
		must(t, os.Truncate(filler, 7<<20))
		want(log+", nearly full", http.StatusOK, "")
		must(t, os.Remove(filler))

		must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
		want(log+", read-only", http.StatusServiceUnavailable, "read-only file system")
		must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT, ""))

		must(t, store.NewAudit(filepath.Join(dir, "audit.log"), store.DefaultRotateBytes).Write(store.Entry{}))
	}
}
