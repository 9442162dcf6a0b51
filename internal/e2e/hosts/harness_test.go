//go:build linux

package hosts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

type args = e2e.Args

var binary string // empty unless XOPS_HOSTS is set

func TestMain(m *testing.M) {
	if os.Getenv("XOPS_HOSTS") == "" {
		m.Run()
		return
	}
	syscall.Umask(0o022) // the servers inherit it
	dir, err := os.MkdirTemp("", "xops-hosts-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary, err = e2e.Build(dir)
	if err != nil {
		panic(err)
	}
	m.Run()
}

func needHosts(t *testing.T) {
	t.Helper()
	if binary == "" {
		t.Skip("set XOPS_HOSTS=1 to run the suite against every kind of server")
	}
}

// freshNodes is how many more names the host has, each for one first call.
const freshNodes = 20

// A site is one host behind one gateway, which serves on both transports. The
// node "web" is the host as it was given, and "asked" is its account that needs
// a password for sudo. Other names of it give a behaviour a connection of its own.
type site struct {
	host    *sshtest.Host
	link    *sshtest.Link // that of the node "far"
	gateway *e2e.Gateway
	stdio   *e2e.Server
	http    *e2e.Server
	folders []string // those not used yet
}

// maxBehaviours is how many folders a site makes. It makes them all before the
// first call, because rclone remembers the listing of their parent.
const maxBehaviours = 200

func newSite(t *testing.T, host *sshtest.Host) *site {
	t.Helper()
	config := "credential: {stores: {env: {type: env}}}\nnodes:\n" + host.YAML("web")
	config += host.As("asked").YAML("asked", "privilege_password_ref: {store_id: env, item_id: SUDO_PASSWORD}")
	config += host.YAML("noisy") + host.YAML("noisy-files")
	link := sshtest.Via(t, host, 0, 0)
	config += link.YAML("far")
	for i := range freshNodes {
		config += host.YAML(fmt.Sprint("fresh", i))
	}
	gateway, err := e2e.Install(binary, t.TempDir(), config)
	check(t, err)
	t.Cleanup(func() { showLogs(t, host) })
	gateway.Env = append(gateway.Env, "SUDO_PASSWORD="+sshtest.UserPassword)
	s := &site{host: host, link: link, gateway: gateway, stdio: serve(t, gateway.Stdio), http: serve(t, gateway.HTTP)}
	if s.hasAccounts() && host.Root != "" { // with no shell, only its home tells who the account is
		check(t, os.Chown(host.Home, sshtest.TrustedUID, sshtest.TrustedGID))
	}
	for i := range maxBehaviours {
		folder := host.Local(fmt.Sprint("w", i))
		check(t, os.Mkdir(folder, 0o755))
		s.folders = append(s.folders, folder)
	}
	return s
}

// showLogs adds the end of the server's log to a test that failed.
func showLogs(t *testing.T, host *sshtest.Host) {
	const shownBytes = 2000
	if !t.Failed() {
		return
	}
	paths, _ := filepath.Glob(filepath.Join(host.Dir, "*.log"))
	for _, path := range paths {
		log, _ := os.ReadFile(path)
		t.Logf("%s ends:\n%s", filepath.Base(path), log[max(0, len(log)-shownBytes):])
	}
}

func serve(t *testing.T, start func(...string) (*e2e.Server, error)) *e2e.Server {
	t.Helper()
	server, err := start()
	check(t, err)
	server.Form = e2e.Yes
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Errorf("stopping the gateway: %v\n%s", err, server.Log())
		}
	})
	return server
}

// hasAccounts says that files are to be given to "trusted". Elsewhere the
// server runs as the test does.
func (s *site) hasAccounts() bool {
	return s.host.User == "trusted"
}

// A behaviour is one thing that a user does, and what must come of it.
type behaviour struct {
	name string
	run  func(n *node)
}

// A node is what one behaviour works on: a site, and an empty folder there.
type node struct {
	*site
	t      *testing.T
	dir    string // on this machine
	expect outcome
}

// refusedAsExpected is the panic that ends a behaviour at the refusal that the
// table predicts, so that each behaviour can be written as if it worked.
type refusedAsExpected struct{}

// try runs a behaviour as a subtest.
func (s *site) try(t *testing.T, b behaviour, expect outcome) {
	t.Run(b.name, func(t *testing.T) {
		if len(s.folders) == 0 {
			t.Fatal("raise maxBehaviours")
		}
		dir := s.folders[0]
		s.folders = s.folders[1:]
		defer os.RemoveAll(dir)
		n := &node{site: s, t: t, dir: dir, expect: expect}
		n.plant(tree{".": directory})
		defer func() {
			if r := recover(); r != nil && r != (refusedAsExpected{}) {
				panic(r)
			}
		}()
		b.run(n)
		if expect.isRefusal() {
			t.Errorf("it worked, but the table says %s", expect)
		}
	})
}

// path is the node's name for an entry of its folder.
func (n *node) path(name string) string {
	return n.host.Remote(filepath.Join(n.dir, name))
}

// A reply has the fields of any tool's result that the suite looks at.
type reply struct {
	Status        string
	Outcome       string
	ExitCode      int
	Output        string
	Error         string
	JobID         string
	StopConfirmed bool
	Durable       bool
	Signal        string
	Content       string
	Encoding      string
	Warning       string
	Files         []struct {
		Name  string
		Size  int
		Mode  string
		IsDir bool
	}
}

// An action is one call or transfer.
type action func(n *node) (reply, error)

// tool returns the action of calling xops_NAME on stdio, by default for "web".
// Arguments that hold a path are taken from the node's folder.
func tool(name string, given args) action {
	return func(n *node) (reply, error) {
		var r reply
		err := n.stdio.Call(n.t.Context(), "xops_"+name, n.complete(given), &r)
		return r, err
	}
}

func (n *node) complete(given args) args {
	all := args{}
	if given["jobID"] == nil {
		all["nodeID"] = "web"
	}
	for key, value := range given {
		switch key {
		case "path", "oldPath", "newPath", "srcPath", "destPath", "remotePath", "cwd":
			all[key] = n.path(value.(string))
		default:
			all[key] = value
		}
	}
	return all
}

// do returns what an action gave. If the action is refused as the table says,
// the folder must be as it was, and the behaviour ends.
func (n *node) do(act action) reply {
	n.t.Helper()
	before := n.survey()
	r, err := act(n)
	if err != nil {
		n.refused(err, before)
	}
	return r
}

func (n *node) refused(err error, before tree) {
	n.t.Helper()
	n.t.Logf("refused: %v", err)
	if n.expect == worksOrRefuses {
		n.refusedForLackOfRequest(err, before)
		panic(refusedAsExpected{})
	}
	n.holds(before)
	if codeOf(err) != string(n.expect) {
		n.t.Fatalf("got that refusal; the table says %s", n.expect)
	}
	panic(refusedAsExpected{})
}

func (n *node) call(name string, given args) reply {
	n.t.Helper()
	return n.do(tool(name, given))
}

// codeOf returns the code that starts a tool's error, or "" for any other error.
func codeOf(err error) string {
	refusal, _ := errors.AsType[e2e.ToolError](err)
	code, _, _ := strings.Cut(string(refusal), ":")
	return code
}

func ownerOf(info fs.FileInfo) uint32 {
	return info.Sys().(*syscall.Stat_t).Uid
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.500q, want %.500q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}
