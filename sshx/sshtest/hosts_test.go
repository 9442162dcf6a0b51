package sshtest

import (
	"io"
	"os"
	"testing"

	"github.com/pkg/sftp"
)

// Each starter is checked without XOps, so that a failure elsewhere is ours.
func TestHostsServeTheirHome(t *testing.T) {
	if os.Getenv("XOPS_HOSTS") == "" {
		t.Skip("set XOPS_HOSTS=1 to start every kind of server")
	}
	starters := map[string]func(testing.TB) *Host{
		"newest OpenSSH": func(t testing.TB) *Host { return NewestOpenSSH(t) },
		"chroot":         Chroot,
		"Dropbear":       Dropbear,
		"BusyBox":        BusyBox,
		"ProFTPD":        ProFTPD,
		"rclone":         func(t testing.TB) *Host { return Rclone(t) },
		"newest rclone":  func(t testing.TB) *Host { return NewestRclone(t, "--vfs-cache-mode=writes") },
	}
	for name, start := range starters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := start(t)
			check(t, os.WriteFile(h.Local("note"), []byte(name), 0o644))
			for _, user := range []string{h.User, "trusted"} {
				for _, path := range []string{"note", h.Remote(h.Local("note"))} {
					if got := fetch(t, h.As(user), path); got != name {
						t.Errorf("%s read %q from %s, want %q", user, got, path, name)
					}
				}
			}
		})
	}
}

func fetch(t *testing.T, h *Host, path string) string {
	t.Helper()
	conn, err := h.Dial()
	check(t, err)
	defer conn.Close()
	client, err := sftp.NewClient(conn)
	check(t, err)
	file, err := client.Open(path)
	check(t, err)
	content, err := io.ReadAll(file)
	check(t, err)
	return string(content)
}
