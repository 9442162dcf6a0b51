package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/web"
	"xops/sshx/sshtest"
	"xops/transfer"
)

// striped is a size for which a transfer opens several channels.
const striped = 9 << 20

// A mover is a gateway with a real sshd as node "n", behind a link that can be
// cut and a tap. Node "twin" is the same account under another name.
type mover struct {
	*rig
	link  *sshtest.Link
	tap   *tap
	nodes string // their configuration
	dir   string // on the node
}

// newMover installs but does not serve. wrap goes before the SFTP server's command.
func newMover(t *testing.T, config string, wrap ...string) *mover {
	t.Helper()
	servers, _ := filepath.Glob("/usr/lib*/*ssh/sftp-server")
	others, _ := filepath.Glob("/usr/libexec/sftp-server")
	if servers = append(servers, others...); len(servers) == 0 {
		sshtest.Lacks(t, "OpenSSH's sftp-server")
	}
	m := &mover{tap: newTap(t, append(wrap, servers[0])...)}
	m.link = sshtest.Via(t, sshtest.OpenSSH(t, "Subsystem sftp "+m.tap.subsystem()), 0, 0)
	m.nodes = "nodes:\n" + m.link.YAML("n") + m.link.YAML("twin")
	var err error
	m.dir, err = filepath.EvalSymlinks(t.TempDir())
	check(t, errors.Join(err, os.Chmod(m.dir, 0o700)))
	m.rig = install(t, m.nodes+config)
	return m
}

func serveMover(t *testing.T, config string) *mover {
	t.Helper()
	m := newMover(t, config)
	m.serve("http")
	return m
}

// sub is the same mover, reporting to a subtest and with an empty directory.
func (m *mover) sub(name string, test func(t *testing.T, m *mover)) {
	m.t.Run(name, func(t *testing.T) {
		r, copied, tap := *m.rig, *m, m.tap.t
		r.t, copied.rig, m.tap.t = t, &r, t
		defer func() { m.tap.t = tap }()
		var err error
		copied.dir, err = os.MkdirTemp(m.dir, "")
		check(t, err)
		test(t, &copied)
	})
}

func (m *mover) at(name string) string { return filepath.Join(m.dir, name) }

func (m *mover) plant(name string, data []byte) string {
	m.t.Helper()
	check(m.t, os.WriteFile(m.at(name), data, 0o644))
	return m.aged(name)
}

// aged spares a download the wait for a file's second to end.
func (m *mover) aged(name string) string {
	m.t.Helper()
	check(m.t, os.Chtimes(m.at(name), time.Time{}, time.Now().Add(-time.Hour)))
	return m.at(name)
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(data)
	return data
}

func uploadArgs(path string, data []byte, overwrite bool) Args {
	return Args{"requestID": digest.Random(8), "nodeID": "n", "remotePath": path, "size": len(data), "sha256": digest.Sum(data), "overwrite": overwrite}
}

func downloadArgs(path string) Args {
	return Args{"requestID": digest.Random(8), "nodeID": "n", "remotePath": path}
}

// A prepared is a task as its client holds it.
type prepared struct {
	transfer.Prepared
	m   *mover
	raw json.RawMessage
}

func (m *mover) prepare(args Args) *prepared {
	m.t.Helper()
	p, tool := &prepared{m: m}, "prepare_download"
	if _, ok := args["size"]; ok {
		tool = "prepare_upload"
	}
	m.call(tool, args, &p.raw)
	check(m.t, json.Unmarshal(p.raw, &p.Prepared))
	return p
}

// An exchange is the end of one request to the data plane.
type exchange struct {
	transfer.Reply
	code   int
	header http.Header
	body   []byte
	err    error
}

func (p *prepared) request(method, suffix string, body io.Reader) *http.Request {
	// A restarted service has another port.
	req, _ := http.NewRequest(method, p.m.URL+web.TransferPrefix+p.Task.ID+suffix, body)
	for key, value := range p.Headers {
		req.Header.Set(key, value)
	}
	return req
}

func exchangeOf(req *http.Request) (x exchange) {
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if x.err = err; err == nil {
		defer resp.Body.Close()
		x.code, x.header = resp.StatusCode, resp.Header
		if x.body, x.err = io.ReadAll(resp.Body); x.header.Get("Content-Type") == "application/json" {
			x.err = errors.Join(x.err, json.Unmarshal(x.body, &x.Reply))
		}
	}
	return x
}

// begin makes the data request in the background; a nil body is a download.
func (p *prepared) begin(body io.Reader) (end func() exchange) {
	done, req := make(chan exchange, 1), p.request(p.Method, "/content", body)
	go func() { done <- exchangeOf(req) }()
	return func() exchange { return <-done }
}

func (p *prepared) put(data []byte) exchange { return p.begin(bytes.NewReader(data))() }
func (p *prepared) get() exchange            { return p.begin(nil)() }

// stalled starts an upload whose body waits for the test.
func (p *prepared) stalled() (body *io.PipeWriter, end func() exchange) {
	p.m.t.Helper()
	r, body := io.Pipe()
	p.m.t.Cleanup(func() { body.CloseWithError(io.ErrClosedPipe) })
	end = p.begin(r)
	p.until(func(st transfer.Status) bool { return st.TempOwned })
	return body, end
}

func (x exchange) want(t *testing.T, code int, name string, parts ...string) {
	t.Helper()
	if x.err != nil || x.code != code || x.Error != name {
		t.Fatalf("got %d %.600q (%v), want %d %s", x.code, x.body, x.err, code, name)
	}
	wantText(t, x.Message, parts...)
}

func (p *prepared) status() transfer.Status {
	p.m.t.Helper()
	x := exchangeOf(p.request("GET", "", nil))
	x.want(p.m.t, 200, "")
	return *x.Task
}

func (p *prepared) until(done func(transfer.Status) bool) transfer.Status {
	p.m.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if st := p.status(); done(st) {
			return st
		} else if time.Now().After(deadline) {
			p.m.t.Fatalf("the task stays at %+v", st)
		}
	}
}

// ends waits for the last state, and for any cleanup that is allowed.
func (p *prepared) ends(want transfer.State, cause ...string) transfer.Status {
	p.m.t.Helper()
	st := p.until(func(st transfer.Status) bool {
		if st.State == transfer.Ready && want != transfer.Ready {
			return false // what ends it may still be on its way
		}
		return !st.State.Running() && (!st.CleanupPending || !st.TempOwned || st.State == transfer.Unknown)
	})
	if st.State != want {
		p.m.t.Fatalf("the task ended as %+v, want %s", st, want)
	}
	wantText(p.m.t, st.Error, cause...)
	return st
}

// xops runs `xops transfer` on the task, and decodes what it prints.
func (p *prepared) xops(exit int, action string, args ...string) (out struct {
	transfer.Status
	LocalSaved bool
}, stderr string) {
	p.m.t.Helper()
	file := filepath.Join(p.m.t.TempDir(), "task.json")
	check(p.m.t, os.WriteFile(file, p.raw, 0o600))
	stdout, stderr := p.m.cli(exit, append([]string{"transfer", action, "--server", p.m.URL, "--task", file}, args...)...)
	if exit == 0 {
		check(p.m.t, json.Unmarshal([]byte(stdout), &out))
	}
	if strings.Count(stdout, "\n") != map[bool]int{true: 1}[exit == 0] || strings.Contains(stdout+stderr, p.credential()) {
		p.m.t.Errorf("xops transfer printed:\n%s%s", stdout, stderr)
	}
	return out, stderr
}

func (p *prepared) credential() string {
	return strings.TrimPrefix(p.Headers["Authorization"], "Bearer ")
}

// shell runs one of the task's own commands.
func (p *prepared) shell(command, file string) (string, error) {
	sshtest.Need(p.m.t, "curl")
	cmd := exec.Command("sh", "-c", strings.Replace(command, "LOCAL_FILE", file, 1))
	cmd.Dir, cmd.Env = p.m.WorkDir(), []string{"HOME=" + p.m.Home, "PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// wantFile checks a file's content; nil means that it must not exist.
func wantFile(t *testing.T, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	if want == nil && !errors.Is(err, fs.ErrNotExist) || want != nil && (err != nil || !bytes.Equal(got, want)) {
		t.Errorf("%q holds %d bytes %.20q (%v), want %d bytes %.20q", path, len(got), got, err, len(want), want)
	}
}

func wantNoTemp(t *testing.T, dir string) {
	t.Helper()
	if left, _ := filepath.Glob(filepath.Join(dir, ".xops-*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func (m *mover) recover(exit int, args ...string) (reports []transfer.Report, stderr string) {
	m.t.Helper()
	stdout, stderr := m.cli(exit, append([]string{"mcp", "recover"}, args...)...)
	if exit == 0 || stdout != "" {
		check(m.t, json.Unmarshal([]byte(stdout), &reports))
	}
	return reports, stderr
}

// outcomes lists the audit lines of the task's operation.
func (p *prepared) outcomes() string {
	var list []string
	for _, e := range p.m.audit() {
		if e.OpID == p.Task.OperationID {
			list = append(list, e.Outcome)
		}
	}
	return strings.Join(list, " ")
}

// behindNginx puts an nginx with these directives before the service, and returns its socket.
func (m *mover) behindNginx(directives string) (socket string) {
	m.t.Helper()
	nginx := sshtest.Need(m.t, "nginx")
	dir := filepath.Dir(m.tap.socket)
	socket = filepath.Join(dir, "nginx")
	config := fmt.Appendf(nil, `daemon off; master_process off; pid pid; error_log log; events {}
		http { access_log off; client_body_temp_path t; proxy_temp_path t;
		fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
		server { listen unix:%s; location / { %s proxy_pass %s; } } }`, socket, directives, m.URL)
	check(m.t, os.WriteFile(filepath.Join(dir, "nginx.conf"), config, 0o600))
	proxy := exec.Command(nginx, "-p", dir, "-e", "log", "-c", "nginx.conf")
	check(m.t, proxy.Start())
	m.t.Cleanup(func() { proxy.Process.Kill(); proxy.Wait() })
	awaitCondition(m.t, "nginx's start", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	return socket
}

// awaitCondition polls for what another process does and gives no signal of.
func awaitCondition(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain for %s", patience, what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// A smallDisk is a file system of 1 MiB in a mount namespace of its own.
type smallDisk struct {
	inside, outside string   // its path for programs under enter, and for all others
	enter           []string // goes before a command
}

func newSmallDisk(t *testing.T) smallDisk {
	sshtest.Need(t, "unshare")
	sshtest.Need(t, "nsenter")
	dir := t.TempDir()
	holder := exec.Command("unshare", "-rm", "sh", "-c", `mount -t tmpfs -o size=1m,mode=700 none "$0" && echo && exec cat`, dir)
	in, _ := holder.StdinPipe()
	out, _ := holder.StdoutPipe()
	check(t, holder.Start())
	t.Cleanup(func() { in.Close(); holder.Wait() })
	if _, err := out.Read(make([]byte, 1)); err != nil {
		t.Skip("this machine allows no private mount, so no disk can be filled")
	}
	pid := fmt.Sprint(holder.Process.Pid)
	return smallDisk{dir, "/proc/" + pid + "/root" + dir, []string{"nsenter", "-t", pid, "-U", "-m", "--preserve-credentials"}}
}
