package sshtest

import (
	"path/filepath"
	"slices"
	"testing"
)

// Rclone starts `rclone serve sftp` on a folder that is both Host.Root and
// Host.Home. Flags beat the defaults; "--vfs-cache-mode=writes" gives it a
// cache. So that a test sees the same files as the server, it remembers no
// listing, and writes a cached file back as soon as that is closed.
func Rclone(t testing.TB, flags ...string) *Host {
	t.Helper()
	return startRclone(t, Need(t, "rclone"), flags)
}

// NewestRclone is Rclone with conda-forge's build.
func NewestRclone(t testing.TB, flags ...string) *Host {
	t.Helper()
	return startRclone(t, NeedUnpacked(t, "rclone/bin/rclone"), flags)
}

func startRclone(t testing.TB, program string, flags []string) *Host {
	t.Helper()
	h, err := newHost(t.TempDir(), "deploy")
	check(t, err)
	h.Root = h.Home
	serve := []string{
		program, "serve", "sftp", h.Root,
		"--config", filepath.Join(h.Dir, "rclone.conf"),
		"--cache-dir", filepath.Join(h.Dir, "cache"),
		"--key", h.hostKeyPath(),
		"--authorized-keys", h.KeyPath + ".pub",
		"--dir-cache-time", "0s",
		"--vfs-write-back", "0s",
	}
	rclone := daemon{
		name: "rclone",
		env:  []string{"HOME=" + h.Dir},
		argv: func(port int) []string {
			return slices.Concat(serve, flags, []string{"--addr", loopbackAddr(port)})
		},
		ready: logged("SFTP server listening on"),
	}
	check(t, rclone.start(h))
	t.Cleanup(h.Close)
	return h
}
