package sshtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Find looks for a program, also where daemons are kept.
func Find(program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return exec.LookPath("/usr/sbin/" + program)
	}
	return filepath.Abs(path)
}

// Need returns the path of a program, or ends the test as Lacks does.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := Find(program)
	if err != nil {
		Lacks(t, program)
	}
	return path
}

// NeedUnpacked is Need for a file in the folder that XOPS_SERVERS names, such
// as "openssh/bin/ssh".
func NeedUnpacked(t testing.TB, name string) string {
	t.Helper()
	folder := os.Getenv("XOPS_SERVERS")
	path := filepath.Join(folder, name)
	_, err := os.Stat(path)
	if folder == "" || err != nil {
		Lacks(t, "$XOPS_SERVERS/"+name)
	}
	return path
}

// Lacks skips the test, or under CI fails it.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s, which CI must provide", what)
	}
	t.Skipf("this test needs %s", what)
}
