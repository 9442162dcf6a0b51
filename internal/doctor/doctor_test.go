package doctor

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"xops/internal/config"
	"xops/sshx/sshtest"
	"xops/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configure(t *testing.T, yaml string) *config.Config {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("SSH_AUTH_SOCK", "")
	c, err := config.Parse(filepath.Join(t.TempDir(), "xops_config.yaml"), []byte(yaml), config.Flags{})
	check(t, err)
	return c
}

// A row is what a test expects of a node. fix is a part of its advice.
type row struct{ status, shell, sftp, sudo, fix string }

func wantRows(t *testing.T, c *config.Config, rows map[string]row) {
	t.Helper()
	findings := examineNodes(t.Context(), c.Nodes.All())
	if len(findings) != len(rows) {
		t.Fatalf("got %d findings, want %d", len(findings), len(rows))
	}
	for _, f := range findings {
		want := rows[f.Node]
		got := row{status: f.Status, shell: f.Shell, sftp: f.SFTP, sudo: f.Sudo, fix: strings.Join(f.Fixes, " | ")}
		if want.fix != "" && strings.Contains(got.fix, want.fix) {
			got.fix = want.fix
		}
		if got != want {
			t.Errorf("%s:\n got %+v\nwant %+v", f.Node, got, want)
		}
	}
}

const allExtensions = "posix-rename,hardlink,fsync"

func TestSudoIsShownOnlyWhereItLeadsToRoot(t *testing.T) {
	h := sshtest.Accounts(t)
	t.Setenv("DOCTOR_TEST_RIGHT", sshtest.UserPassword)
	t.Setenv("DOCTOR_TEST_WRONG", "not it")
	password := func(item string) string {
		return "privilege_password_ref: {store_id: env, item_id: DOCTOR_TEST_" + item + "}"
	}
	c := configure(t, "credential: {stores: {env: {type: env}}}\nnodes:\n"+
		h.As("root").YAML("root")+
		h.As("trusted").YAML("trusted")+
		h.As("trusted").YAML("off", "sudo_mode: none")+
		h.As("trusted").YAML("device", "sudo_mode: sudoer", "execution: {interpreter: server}")+
		h.As("asked").YAML("right", password("RIGHT"))+
		h.As("asked").YAML("wrong", "sudo_mode: sudo", password("WRONG"))+
		h.As("asked").YAML("no-password", "sudo_mode: sudoer")+
		h.As("plain").YAML("not-root", "sudo_mode: root")+
		h.As("plain").YAML("never-meant"))
	works := func(sudo string) row { return row{status: OK, shell: "bash", sftp: allExtensions, sudo: sudo} }
	fails := func(fix string) row {
		return row{status: Fail, shell: "bash", sftp: allExtensions, sudo: Fail, fix: fix}
	}
	wantRows(t, c, map[string]row{
		"root":        works("root"),
		"trusted":     works("sudoer"),
		"off":         works(noSudo),
		"right":       works("sudo"),
		"device":      {status: Warn, shell: "server", sftp: allExtensions, sudo: Warn, fix: "sudo"},
		"wrong":       fails("password"),
		"no-password": fails("password"),
		"not-root":    fails("sudo_mode"),
		"never-meant": {status: OK, shell: "bash", sftp: allExtensions, sudo: noSudo, fix: "if it should have sudo"},
	})
}

func TestAHostWithOnlyCommandsOrOnlyFilesIsAWarning(t *testing.T) {
	hangUp := func(channel ssh.Channel) { channel.Close() }
	noSFTPServer := func(ctx context.Context, h *sshtest.Host, line string, channel ssh.Channel) int {
		if strings.Contains(line, "sftp-server") {
			return 127
		}
		return sshtest.Shell(ctx, h, line, channel)
	}
	const sh = "execution: {interpreter: sh, launch_dialect: posix}"
	c := configure(t, "nodes:\n"+
		sshtest.OpenSSH(t, "ForceCommand internal-sftp").YAML("files")+
		sshtest.InProcess(t, sshtest.Options{Exec: noSFTPServer, SFTP: hangUp}).YAML("commands", "sudo_mode: none", sh)+
		// This one ends every command with status 0, and runs none.
		sshtest.InProcess(t, sshtest.Options{SFTP: hangUp}).YAML("neither", sh))
	wantRows(t, c, map[string]row{
		"files":    {status: Warn, shell: Warn, sftp: allExtensions, sudo: notTried, fix: "file tools only"},
		"commands": {status: Warn, shell: "sh", sftp: Warn, sudo: noSudo, fix: "no file tools"},
		"neither":  {status: Fail, shell: Fail, sftp: Fail, sudo: notTried, fix: "SFTP"},
	})
}

func TestADeviceIsSentNoCommand(t *testing.T) {
	device := sshtest.InProcess(t, sshtest.Options{})
	c := configure(t, "nodes:\n"+device.YAML("switch", "execution: {interpreter: server}"))
	examineNodes(t.Context(), c.Nodes.All())
	if sent := device.Commands(); len(sent) > 0 {
		t.Errorf("the device was sent %q", sent)
	}
}

func TestTheDoctorLeavesNoFile(t *testing.T) {
	c := configure(t, "")
	if report := Examine(t.Context(), c, nil); report.Failed() {
		t.Errorf("a new installation failed: %+v", report)
	}
	if left, _ := os.ReadDir(filepath.Dir(c.Path)); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
}

func TestALogThatStopsWorkFailsAndAGapWarns(t *testing.T) {
	c := configure(t, "")
	write := func() { check(t, store.NewAudit(c.AuditLog, c.AuditMaxBytes).Write(store.Entry{})) }
	want := func(status, details string) {
		t.Helper()
		if got := checkAuditLog(c); got.Status != status || !strings.Contains(got.Details, details) {
			t.Errorf("got %+v, want %s with %q", got, status, details)
		}
	}
	write()
	want(OK, "lines: 1")
	check(t, os.Remove(c.AuditLog))
	write()
	want(Warn, "entry 1 is missing")
	check(t, os.WriteFile(c.AuditLog, []byte("another program's line\n"), 0o600))
	want(Fail, "move the file away")
}
