//go:build unix

package e2e

import (
	encoding "encoding/binary"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"xops/internal/base/digest"
	"xops/sshx/sshtest"
)

// A witness is a node that serves real files, runs nothing, and notes every
// login and request.
type witness struct {
	*sshtest.Server
	dir string

	mu       sync.Mutex
	logins   int
	channels int
	requests []byte // the type of each SFTP request
}

// The SFTP requests that neither read content nor change anything: init, lstat,
// realpath, stat and readlink.
var lookingRequests = []byte{1, 7, 16, 17, 19}

func newWitness(t *testing.T) *witness {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	w := &witness{dir: dir}
	w.Server = sshtest.InProcess(t, sshtest.Options{
		SFTP: w.serveFiles,
		Configure: func(config *ssh.ServerConfig) {
			config.AuthLogCallback = func(_ ssh.ConnMetadata, _ string, err error) {
				if err == nil {
					w.note(func() { w.logins++ })
				}
			}
		},
	})
	check(t, os.WriteFile(w.dir+"/small", []byte("old"), 0o644))
	check(t, os.WriteFile(w.dir+"/large", make([]byte, largeFile), 0o644))
	return w
}

// largeFile is enough for a transfer to want connections of its own.
const largeFile = 5 << 20

func (w *witness) note(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *witness) serveFiles(channel ssh.Channel) {
	w.note(func() { w.channels++ })
	passed, pass := io.Pipe()
	go func() {
		defer pass.Close()
		for {
			var head [5]byte // the length and the type
			if _, err := io.ReadFull(channel, head[:]); err != nil {
				return
			}
			w.note(func() { w.requests = append(w.requests, head[4]) })
			pass.Write(head[:])
			io.CopyN(pass, channel, int64(encoding.BigEndian.Uint32(head[:]))-1)
		}
	}()
	server, _ := sftp.NewServer(struct {
		io.Reader
		io.WriteCloser
	}{passed, channel})
	server.Serve()
}

// tree gives the mode, time and content of everything on the node.
func (w *witness) tree(t *testing.T) map[string]string {
	tree := map[string]string{}
	check(t, filepath.Walk(w.dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path)
			tree[path] = digest.Of(info.Mode(), info.ModTime(), digest.Sum(content))
		}
		return err
	}))
	return tree
}

// callsOn has a valid call for every tool that reaches a node.
func (w *witness) callsOn(t *testing.T, r *rig) map[string]Args {
	small, large, fresh := w.dir+"/small", w.dir+"/large", w.dir+"/new"
	check(t, os.WriteFile(filepath.Join(r.WorkDir(), "local"), make([]byte, largeFile), 0o600))
	calls := map[string]Args{
		"ssh_query":        {"command": "uptime"},
		"ssh_run":          {"command": "touch x"},
		"inspect":          {"kind": "facts"},
		"read_file":        {"path": small},
		"fs_ls":            {"path": w.dir},
		"write_file":       {"path": small, "content": "new"},
		"edit_file":        {"path": small, "oldText": "old", "newText": "new"},
		"fs_mkdir":         {"path": fresh},
		"fs_touch":         {"path": small},
		"fs_mv":            {"oldPath": small, "newPath": fresh},
		"fs_cp":            {"srcPath": small, "destPath": fresh},
		"fs_rm":            {"path": small},
		"sync":             {"fromNodeID": "web", "fromPath": small, "path": fresh},
		"apply":            {"steps": []Args{{"action": "write", "path": small, "content": "new"}, {"action": "run", "command": "touch x"}}},
		"upload":           {"localPath": "local", "remotePath": fresh},
		"download":         {"localPath": "fetched", "remotePath": large},
		"prepare_upload":   {"requestID": "up", "remotePath": fresh, "size": largeFile, "sha256": digest.Sum(nil)},
		"prepare_download": {"requestID": "down", "remotePath": large},
	}
	for _, args := range calls {
		args["nodeID"] = "web"
	}
	return calls
}

// nodelessTools can reach no node, but to stop what runs there.
var nodelessTools = []string{"list_nodes", "job_status", "job_cancel", "approval_wait", "transfer_status", "transfer_cancel"}

// walkCatalog calls every listed tool that can reach a node, and wants this refusal.
func walkCatalog(t *testing.T, r *rig, w *witness, code string) {
	t.Helper()
	calls := w.callsOn(t, r)
	listed, err := r.Tools(t.Context())
	check(t, err)
	for _, name := range listed {
		name = strings.TrimPrefix(name, "xops_")
		if args := calls[name]; args != nil {
			r.refuses(name, args, code)
		} else if name == "job_input" { // no job could start; see TestEachInputPassesTheGate
			r.refuses(name, Args{"jobID": "0123456789abcdef", "text": "y"}, strings.Replace(code, "approval_required", "job_not_found", 1))
		} else if name == "undo" { // no change could be made; see TestAnUndoIsAskedAboutLikeAnyChange
			r.refuses(name, Args{"changeID": "0123456789abcdef"}, strings.Replace(code, "approval_required", "change_not_found", 1))
		} else if !slices.Contains(nodelessTools, name) {
			t.Errorf("%s is a new tool; give it a call in callsOn", name)
		}
	}
}

const witnessConfig = "execution: {interpreter: sh, launch_dialect: posix}\nnodes:\n"

func TestWithApprovalDeniedNoToolChangesOrReadsAnything(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		w := newWitness(t)
		before := w.tree(t)
		r := start(t, transport, "guardrail: {approval_threshold: safe}\n"+witnessConfig+w.YAML("web"))
		r.Form = func(string) bool { return false }
		walkCatalog(t, r, w, "approval_required")
		check(t, r.Stop())

		wantRuns(t, w.Server)
		if !maps.Equal(w.tree(t), before) {
			t.Error("the node's files changed")
		}
		w.note(func() {
			if w.logins != 1 || w.channels != 1 {
				t.Errorf("got %d logins and %d SFTP channels, want one of each", w.logins, w.channels)
			}
			if len(w.requests) == 0 {
				t.Error("the node noted no request, so this test cannot fail")
			}
			if other := slices.DeleteFunc(w.requests, func(kind byte) bool { return slices.Contains(lookingRequests, kind) }); len(other) > 0 {
				t.Errorf("got SFTP requests of the types %v, want only those that look", other)
			}
		})
	})
}

func TestWithTheLogBrokenNoToolReachesANode(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		w := newWitness(t)
		r := start(t, transport, "nodes:\n"+w.YAML("web"))
		check(t, os.Mkdir(r.Path("audit.log"), 0o700))
		walkCatalog(t, r, w, "audit_unavailable")
		r.refuses("list_nodes", Args{}, "audit_unavailable")
		check(t, r.Stop())
		w.note(func() {
			if w.logins != 0 {
				t.Errorf("got %d logins, want none", w.logins)
			}
		})
	})
}

func TestWithTheLogBrokenAStopStillWorks(t *testing.T) {
	h := sshtest.OpenSSH(t)
	r := start(t, "http", "nodes:\n"+h.YAML("web"))
	r.call("ssh_run", Args{"nodeID": "web", "command": "touch ~/up; sleep 50", "waitSeconds": 0}, nil)
	awaitCondition(t, "the start", isThere(h.Home+"/up"))
	var prepared struct{ Task struct{ TransferID string } }
	r.call("prepare_download", Args{"requestID": "1", "nodeID": "web", "remotePath": h.Home + "/up"}, &prepared)
	check(t, os.Remove(r.Path("audit.log")))
	check(t, os.Mkdir(r.Path("audit.log"), 0o700))

	id := r.command("job_status", Args{}).Jobs[0].JobID
	result, err := r.Result(t.Context(), "xops_job_cancel", Args{"jobID": id})
	check(t, err)
	var stopped commandResult
	check(t, result.Decode(&stopped))
	if !stopped.StopConfirmed {
		t.Errorf("got %+v, want a confirmed stop", stopped)
	}
	wantText(t, string(result.Meta["io.xops.audit"]), `"audit_failed":true`)
	var task struct{ State string }
	r.call("transfer_cancel", Args{"transferID": prepared.Task.TransferID}, &task)
	if task.State != "cancelled" {
		t.Errorf("the task is %s, want cancelled", task.State)
	}
}

func TestNothingNamesAToolThatTheEndpointLacks(t *testing.T) {
	node, config := recorder(t)
	for _, packages := range []string{"[ssh]", "['ssh:write']", "[files]", "['files:write']", "[transfer]", "['transfer:write']", "['change:write']"} {
		r := start(t, "http", config+"endpoints: {a: {auth: none, packages: "+packages+"}}\n").at("a", "")
		var said struct {
			Instructions string
			Tools        []struct{ Name, Description string }
		}
		check(t, r.Request(t.Context(), "server/discover", Args{}, &said))
		check(t, r.Request(t.Context(), "tools/list", Args{}, &said))
		texts, has := []string{said.Instructions}, map[string]bool{}
		for _, tool := range said.Tools {
			has[tool.Name] = true
			texts = append(texts, tool.Description)
			for _, args := range []Args{
				{"nodeID": "none", "command": "id"}, {"nodeID": "web", "command": "touch x"},
				{"nodeID": "none", "path": "/"}, {"nodeID": "web", "path": node.Home + "/no/such", "content": ""},
			} {
				if err := r.Call(t.Context(), tool.Name, args, nil); err != nil {
					texts = append(texts, err.Error())
				}
			}
		}
		for _, text := range texts {
			for _, name := range regexp.MustCompile(`xops_[a-z_]+`).FindAllString(text, -1) {
				if !has[name] && name != "xops_config" {
					t.Errorf("an endpoint with %s is told of %s: %s", packages, name, text)
				}
			}
		}
	}
}
