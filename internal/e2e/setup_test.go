package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

// fresh is a home directory in which XOps has never run.
func fresh(t *testing.T) *rig {
	r := install(t, "")
	check(t, os.RemoveAll(r.Path("")))
	return r
}

func TestInitWritesPrivateFilesAndOverwritesNothing(t *testing.T) {
	r := fresh(t)
	stdout, _ := r.cli(0, "init")
	wantText(t, stdout, "claude mcp add", "codex mcp add", "gemini mcp add", "Antigravity", "http://127.0.0.1:8080/mcp")
	for name, want := range map[string]os.FileMode{"": 0o700, "xops_config.yaml": 0o600, "mcp.token": 0o600} {
		if info, err := os.Stat(r.Path(name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%q: %v, %v", name, info, err)
		}
	}
	token, err := os.ReadFile(r.Path("mcp.token"))
	if r.Token = strings.TrimSpace(string(token)); err != nil || strings.Contains(stdout, r.Token) {
		t.Errorf("the token is missing or was printed: %v", err)
	}
	r.cli(0, "mcp", "check")
	check(t, r.Configure("# mine\n"))
	r.cli(0, "init")
	if mine, _ := os.ReadFile(r.Path("xops_config.yaml")); string(mine) != "# mine\n" {
		t.Errorf("the file became %q", mine)
	}
	r.serve("http").call("list_nodes", nil, nil) // with the first token
}

func TestInitImportsHostsAsSSHSeesThem(t *testing.T) {
	sshtest.Need(t, "ssh")
	h, r := sshtest.OpenSSH(t), fresh(t)
	dir := filepath.Join(r.Home, ".ssh")
	check(t, os.MkdirAll(filepath.Join(dir, "conf.d"), 0o700))
	check(t, os.Symlink(h.KnownHosts, filepath.Join(dir, "known hosts")))
	check(t, os.Symlink(h.KeyPath, filepath.Join(dir, h.User+"_key")))
	check(t, os.WriteFile(filepath.Join(dir, "conf.d", "db"), []byte("Host db-1 db-2 # both\n ProxyJump edge,"+h.User+"@inner\nHost db-old\n ProxyCommand nc %h %p\n"), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "config"), fmt.Appendf(nil, `Include %s/conf.d/*
Match originalhost web-1
  ForwardAgent yes
Host *
  HostName 127.0.0.1
  Port %d
  User %s
  IdentityFile ~/.ssh/%%r_key
  HostKeyAlias %s
  UserKnownHostsFile "%s/known hosts"
`, dir, h.Port, h.User, sshtest.Alias, dir), 0o600))

	_, stderr := r.cli(2, "init", "cache-*")
	wantText(t, stderr, "cache-*")
	_, stderr = r.cli(0, "init", "web-1", "db-*")
	wantText(t, stderr, "web-1: ForwardAgent")
	written, err := os.ReadFile(r.Path("xops_config.yaml"))
	check(t, err)
	wantText(t, string(written), "proxy_command: nc %h %p")
	var listed struct {
		Nodes []struct{ ID, ProxyJump string }
	}
	r.serve("stdio").call("list_nodes", nil, &listed)
	if inner := "edge+" + h.User + "@inner"; fmt.Sprint(listed.Nodes) != fmt.Sprintf("[{db-1 %s} {db-2 %[1]s} {db-old } {edge } {%[1]s edge} {web-1 }]", inner) {
		t.Errorf("imported %v", listed.Nodes)
	}
	var ran struct{ Output string }
	if r.call("ssh_query", Args{"nodeID": "db-2", "command": "echo through"}, &ran); ran.Output != "through\n" {
		t.Errorf("got %+v", ran)
	}
	if stdout, _ := r.cli(0, "init", "web-1", "web-2"); !strings.HasPrefix(stdout, "  web-2:\n    address: 127.0.0.1\n") || strings.Contains(stdout, "web-1") {
		t.Errorf("the second run printed:\n%s", stdout)
	}
}

func TestDoctorNamesEachFailureAndItsFix(t *testing.T) {
	good, other := sshtest.OpenSSH(t), sshtest.InProcess(t, sshtest.Options{})
	down, stranger, wrongKey := sshtest.Down(t), *good, *good
	stranger.KnownHosts, wrongKey.KeyPath = other.KnownHosts, other.KeyPath
	r := install(t, "credential: {stores: {vault: {type: env}}}\nmcp: {token_file: mcp.token}\nnodes:\n"+good.YAML("good", "sudo_mode: none")+
		down.YAML("down")+stranger.YAML("stranger")+wrongKey.YAML("wrong-key")+good.YAML("behind", "proxy_jump: stranger")+
		sshtest.OpenSSH(t, "ForceCommand internal-sftp").YAML("sftp-only", "privilege_password_ref: {store_id: vault, item_id: UNSET}"))
	stdout, _ := r.cli(0, "doctor", "good")
	wantText(t, stdout, "CHECK", "HOST KEY", "posix-rename,hardlink,fsync")

	check(t, os.Chmod(r.Path("mcp.token"), 0o644))
	stdout, _ = r.cli(1, "credential", "doctor", "--json")
	wantText(t, stdout, "chmod go-rwx", `{"check":"store vault","status":"FAIL"`)
	var report struct {
		Nodes []struct {
			Node, Status, Reachable, HostKey, Login string
			Fixes                                   []string
		}
	}
	check(t, json.Unmarshal([]byte(stdout), &report))
	var rows []string
	for _, n := range report.Nodes {
		rows = append(rows, fmt.Sprintln(n.Node, n.Status, n.Reachable, n.HostKey, n.Login, len(n.Fixes)))
	}
	if got := strings.Join(rows, ""); got != "behind FAIL FAIL - - 1\ndown FAIL FAIL - - 1\ngood OK OK OK OK 0\nsftp-only WARN OK OK OK 1\nstranger FAIL OK FAIL - 1\nwrong-key FAIL OK OK FAIL 1\n" {
		t.Errorf("got:\n%s", got)
	}
	wantText(t, stdout, "SHA256:")
}

func TestDoctorFindsExposedSecrets(t *testing.T) {
	h := sshtest.InProcess(t, sshtest.Options{})
	r := install(t, "credential: {stores: {files: {type: directory, path: .}}}\nmcp: {token_file: mcp.token}\n"+
		"endpoints: {observe: {packages: [ssh], token_file: mcp.token}}\nnodes:\n"+
		h.YAML("edge", "privilege_password_ref: {store_id: files, item_id: password}")+h.YAML("web", "proxy_jump: edge"))
	check(t, os.WriteFile(r.Path("password"), []byte("sesame"), 0o600))
	check(t, os.Chmod(r.Path("password"), 0o644))
	stdout, _ := r.cli(1, "doctor", "web")
	wantText(t, stdout, "chmod go-rwx "+r.Path("password"), "it also opens default")
}
