package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

// settings returns what follows prefix on each line of a file that starts with it.
func settings(file, prefix string) (values []string) {
	for _, m := range regexp.MustCompile(`(?m)^`+prefix+`(.*)$`).FindAllStringSubmatch(file, -1) {
		values = append(values, m[1])
	}
	return values
}

// serveAs starts a command line of docs/deploy on a free loopback port.
func (r *rig) serveAs(cmd *exec.Cmd) {
	r.t.Helper()
	cmd.Args = append(cmd.Args, "--listen", "127.0.0.1:0")
	r.Server = &Server{}
	check(r.t, r.start(cmd))
	r.t.Cleanup(func() { check(r.t, r.Stop()) })
	m, err := r.await(0, `MCP Streamable HTTP: (\S+)\n`)
	check(r.t, err)
	r.Client = HTTPClient(m[1], r.Token).Answering(Yes)
}

func TestSystemdAcceptsTheUnitAsConfined(t *testing.T) {
	t.Parallel()
	sshtest.Need(t, "/bin/kill")
	analyze, unit := sshtest.Need(t, "systemd-analyze"), filepath.Join(t.TempDir(), "xops.service")
	check(t, os.WriteFile(unit, []byte(deployFile(t, "xops.service", "/usr/local/bin/xops", binary)), 0o644))
	// A misspelt key is only a warning, so silence about the unit is wanted too.
	if out, err := exec.Command(analyze, "verify", unit).CombinedOutput(); err != nil || strings.Contains(string(out), "xops.service") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
	if out, err := exec.Command(analyze, "security", "--offline=true", "--threshold=20", unit).CombinedOutput(); err != nil {
		t.Errorf("the exposure is over 2.0 of 10: %v\n%s", err, out)
	}
}

func TestTheUnitsCommandsStartAndReloadTheService(t *testing.T) {
	t.Parallel()
	sshtest.Need(t, "/bin/kill")
	const service = "mcp: {token_file: mcp.token}\n"
	unit, r := deployFile(t, "xops.service", "/usr/local/bin/xops", binary), install(t, service)
	r.serveAs(r.Command(strings.Fields(settings(unit, "ExecStart=")[0])[1:]...))
	reload := func(config string) error {
		check(t, r.Configure(config))
		cmd := exec.Command("sh", "-ec", strings.Join(settings(unit, "ExecReload="), "\n"))
		cmd.Env = []string{"HOME=" + r.Home, fmt.Sprint("MAINPID=", r.Process.Pid)}
		return cmd.Run()
	}
	if reload(service+"nodez: {}\n") == nil {
		t.Error("the reload of a bad file succeeded")
	}
	node, config := recorder(t)
	check(t, reload(service+config))
	_, err := r.await(0, "xops: reloaded")
	check(t, err)
	r.call("ssh_run", Args{"nodeID": "web", "command": "touch x"}, nil)
	wantRuns(t, node, "touch x")
}

// No image is built: this is its last stage by hand, a root that holds the
// binary and the mounted home, with the Dockerfile's environment and command.
func TestTheImagesCommandNeedsOnlyTheBinary(t *testing.T) {
	t.Parallel()
	unshare := sshtest.Need(t, "unshare")
	if os.Getenv("XOPS_RACE") != "" || exec.Command(unshare, "-r", "true").Run() != nil {
		t.Skip("this test needs a static binary and a user namespace")
	}
	file, root := deployFile(t, "Dockerfile"), t.TempDir()
	wantText(t, file, "\nFROM scratch\nCOPY --from=build /xops /xops\nUSER 10001:10001\n")
	var entry, args []string
	check(t, errors.Join(json.Unmarshal([]byte(settings(file, "ENTRYPOINT ")[0]), &entry), json.Unmarshal([]byte(settings(file, "CMD ")[0]), &args)))

	node, config := recorder(t)
	home := settings(file, "ENV HOME=")[0]
	g, err := Install(binary, root+home, "mcp: {token_file: mcp.token}\n"+strings.ReplaceAll(config, node.Dir, "~/.ssh"))
	check(t, err)
	check(t, errors.Join(os.CopyFS(filepath.Join(g.Home, ".ssh"), os.DirFS(node.Dir)), os.Chmod(filepath.Join(g.Home, ".ssh/id"), 0o600)))
	check(t, exec.Command("cp", binary, root).Run()) // written here, it could be busy in another test's fork

	r := &rig{t: t, Gateway: g}
	cmd := exec.Command(unshare, slices.Concat([]string{"--map-user=10001", "--map-group=10001", "--root", root}, entry, args)...)
	cmd.Env = settings(file, "ENV ")
	r.serveAs(cmd)
	r.call("ssh_run", Args{"nodeID": "web", "command": "touch x"}, nil)
	if wantRuns(t, node, "touch x"); len(r.audit()) == 0 {
		t.Error("nothing was audited in the mounted directory")
	}
}
