package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"xops/internal/base/digest"
	"xops/sshx/sshtest"
	"xops/transfer"
)

// deployFile is a file of docs/deploy, with each old text replaced by a new one.
func deployFile(t *testing.T, name string, oldNew ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("../../docs/deploy", name))
	check(t, err)
	for i := 0; i < len(oldNew); i += 2 {
		wantText(t, string(data), oldNew[i])
	}
	return strings.NewReplacer(oldNew...).Replace(string(data))
}

// A proxied is a gateway behind docs/deploy/nginx.conf, of which only the
// addresses and the certificate's place are changed.
type proxied struct {
	web    *http.Client
	caFile string
}

func serveBehindNginx(t *testing.T, m *mover) proxied {
	front, back := freeAddress(t), freeAddress(t)
	m.serve("http", "--listen", back, "--public-url", "https://"+front)
	nginx := startNginx(t, deployFile(t, "nginx.conf", "127.0.0.1:8080", back, "127.0.0.1:8081", freeAddress(t)), front)
	m.Client = HTTPClientVia(nginx.Web, m.URL+"/mcp", m.Token).Answering(Yes)
	return proxied{nginx.Web, nginx.CAFile}
}

func startNginx(t *testing.T, site, front string) *Nginx {
	nginx, err := StartNginx(sshtest.Need(t, "nginx"), t.TempDir(), site, front)
	check(t, err)
	t.Cleanup(func() {
		if log := nginx.Stop(); t.Failed() {
			t.Logf("nginx logged:\n%s", log)
		}
	})
	return nginx
}

func freeAddress(t *testing.T) string {
	address, err := FreeAddress()
	check(t, err)
	return address
}

func (p proxied) post(t *testing.T, url, token, body string, header ...string) *http.Response {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), "POST", url, strings.NewReader(body))
	check(t, err)
	header = append(header, "Content-Type", "application/json", "Accept", "application/json, text/event-stream", "Authorization", "Bearer "+token)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := p.web.Do(req)
	check(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	return resp
}

// awaitEvent reads a stream up to the line that holds part.
func awaitEvent(t *testing.T, stream *bufio.Reader, part string) string {
	t.Helper()
	for seen := ""; ; {
		line, err := stream.ReadString('\n')
		if seen += line; strings.Contains(line, part) {
			return line
		} else if err != nil {
			t.Fatalf("no %s came: %v after\n%s", part, err, seen)
		}
	}
}

func TestDeployedBehindNginx(t *testing.T) {
	t.Parallel()
	const endpoints = "endpoints:\n  read_only-1: {packages: [%s], token_env: READER_TOKEN}\n"
	m, reader := newMover(t, fmt.Sprintf(endpoints, "ssh")), digest.Random(32)
	m.Env = []string{"READER_TOKEN=" + reader}
	p := serveBehindNginx(t, m)
	named := m.URL + "/read_only-1/mcp"
	curl := func(task *prepared, file string) (string, error) {
		return task.shell(strings.Replace(task.Run.Curl, "| curl ", "| curl --cacert "+p.caFile+" ", 1), file)
	}

	t.Run("routes", func(t *testing.T) {
		for path, want := range map[string]int{"/mcp": 401, "/read_only-1/mcp": 401, "/healthz": 200, "/": 404, "/mcp/": 404, "/absent/mcp": 404} {
			resp, err := p.web.Get(m.URL + path)
			check(t, err)
			if resp.Body.Close(); resp.StatusCode != want {
				t.Errorf("%s answers %d, want %d", path, resp.StatusCode, want)
			}
		}
		if code := p.post(t, named, m.Token, "{}").StatusCode; code != 401 {
			t.Errorf("another endpoint's token got %d", code)
		}
		if code := p.post(t, named, reader, "{}", "Origin", "https://other.example").StatusCode; code != 403 {
			t.Errorf("a foreign origin got %d", code)
		}
	})
	m.sub("a call", func(t *testing.T, m *mover) {
		r, err := HTTPClientVia(p.web, named, reader).Result(t.Context(), "xops_ssh_query", Args{"nodeID": "n", "command": "cat " + m.plant("note", []byte("seen through nginx"))})
		check(t, err)
		wantText(t, string(r.StructuredContent), "seen through nginx")
	})
	m.sub("a call over nginx's default size", func(t *testing.T, m *mover) {
		content := strings.Repeat("x", 2<<20)
		m.call("write_file", Args{"nodeID": "n", "path": m.at("large"), "content": content}, nil)
		wantFile(t, m.at("large"), []byte(content))
	})
	m.sub("an approval", func(t *testing.T, m *mover) {
		m.call("ssh_run", Args{"nodeID": "n", "command": "touch " + m.at("made")}, nil)
		wantFile(t, m.at("made"), []byte{})
	})
	// Here the form comes down a stream that stays open, so buffering would stall it.
	m.sub("an approval of 2025", func(t *testing.T, m *mover) {
		send := p.legacySession(t, m)
		stream := bufio.NewReader(send(touchCall(m.at("made"))))
		var form struct{ ID json.RawMessage }
		check(t, json.Unmarshal([]byte(strings.TrimPrefix(awaitEvent(t, stream, "elicitation/create"), "data: ")), &form))
		wantFile(t, m.at("made"), nil)
		send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"accept","content":{"approved":true}}}`, form.ID))
		awaitEvent(t, stream, "structuredContent")
		wantFile(t, m.at("made"), []byte{})
	})
	t.Run("a subscription", func(t *testing.T) {
		stream := bufio.NewReader(p.post(t, named, reader, `{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},
			"_meta":{"io.modelcontextprotocol/protocolVersion":"`+protocolVersion+`","io.modelcontextprotocol/clientCapabilities":{}}}}`,
			"Mcp-Protocol-Version", protocolVersion, "Mcp-Method", "subscriptions/listen").Body)
		awaitEvent(t, stream, "notifications/subscriptions/acknowledged")
		check(t, errors.Join(m.Configure(m.nodes+fmt.Sprintf(endpoints, "ssh, files")), m.Reload()))
		awaitEvent(t, stream, "notifications/tools/list_changed")
	})

	data := randomBytes(11 << 20) // over the limit for calls
	m.sub("xops transfer", func(t *testing.T, m *mover) {
		up := m.prepare(uploadArgs(m.at("copy"), data, false))
		_, stderr := up.xops(1, "upload", "--file", m.local("sent", data))
		wantText(t, stderr, "certificate")
		up.xops(0, "upload", "--file", "sent", "--ca-file", p.caFile)
		wantFile(t, m.at("copy"), data)
		m.prepare(downloadArgs(m.at("copy"))).xops(0, "download", "--file", "saved", "--ca-file", p.caFile)
		wantFile(t, m.local("saved", nil), data)
	})
	m.sub("curl", func(t *testing.T, m *mover) {
		if out, err := curl(m.prepare(uploadArgs(m.at("copy"), data, false)), m.plant("sent", data)); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		if out, err := curl(m.prepare(downloadArgs(m.at("copy"))), m.at("saved")); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		wantFile(t, m.at("saved"), data)
	})
	m.sub("an upload streams", func(t *testing.T, m *mover) {
		task, h := m.prepare(uploadArgs(m.at("copy"), data, false)), m.tap.hold("write")
		rest, never := io.Pipe()
		defer never.Close()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		req := task.request("PUT", "/content", io.MultiReader(bytes.NewReader(data[:1<<20]), rest)).WithContext(ctx)
		req.ContentLength = int64(len(data))
		go p.web.Do(req)
		h.wait() // the node gets bytes before nginx has them all
		h.pass()
	})
	m.sub("a source that changes", func(t *testing.T, m *mover) {
		task, h := m.prepare(downloadArgs(m.plant("file", data[:striped]))), m.tap.hold(lateRead)
		go func() {
			<-h.reached
			os.Chtimes(m.at("file"), time.Time{}, time.Now().Add(time.Hour))
			h.pass()
		}()
		if out, err := curl(task, m.at("saved")); err == nil || !strings.Contains(out, "curl: (") {
			t.Errorf("curl saw no failure: %v, %s", err, out)
		}
		wantFile(t, m.at("saved"), nil)
		var st transfer.Status
		for deadline := time.Now().Add(patience); st.State != transfer.Failed && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
			m.call("transfer_status", Args{"transferID": task.Task.ID}, &st)
		}
		wantText(t, st.Error, "file_changed")
	})
}

func TestRefusalsOfLargeBodiesArriveThroughNginx(t *testing.T) { wantRefusalsThroughNginx(t, 10) }

func TestHostsRefusalsOfLargeBodiesArriveThroughNginx(t *testing.T) {
	if os.Getenv("XOPS_HOSTS") == "" {
		t.Skip("set XOPS_HOSTS=1 to run this test")
	}
	wantRefusalsThroughNginx(t, 200)
}

// nginx reports 502 if the service closes while a body is being sent, which is a
// race. So each refusal is tried many times, with bodies of several sizes.
func wantRefusalsThroughNginx(t *testing.T, tries int) {
	t.Parallel()
	m := newMover(t, "mcp: {max_requests: 1, max_body_bytes: 2000000}\n")
	p := serveBehindNginx(t, m)
	wantEachTime := func(status int, path, token string, sizes []int, header ...string) {
		t.Helper()
		for _, size := range sizes {
			body := strings.Repeat(" ", size)
			got := map[int]int{}
			for range tries {
				reply := p.post(t, m.URL+path, token, body, header...)
				reply.Body.Close()
				got[reply.StatusCode]++
			}
			if got[status] != tries {
				t.Errorf("%s with %d bytes: got the statuses %v, want only %d", path, size, got, status)
			}
		}
	}
	sizes := []int{100_000, 1_000_000}
	wantEachTime(401, "/mcp", "wrong", sizes)
	wantEachTime(401, "/v1/transfers/"+digest.Random(16)+"/content", "wrong", sizes)
	wantEachTime(403, "/mcp", m.Token, sizes, "Origin", "https://other.example")
	wantEachTime(404, "/absent/mcp", m.Token, sizes)
	wantEachTime(413, "/mcp", m.Token, []int{3_000_000})
	wantEachTime(421, "/mcp", m.Token, sizes, "Host", "other.example")

	// An open form holds the only slot.
	send := p.legacySession(t, m)
	awaitEvent(t, bufio.NewReader(send(touchCall(m.at("made")))), "elicitation/create")
	wantEachTime(429, "/mcp", m.Token, sizes)
}

// legacySession initializes a client of 2025 that has forms, and returns how it sends.
func (p proxied) legacySession(t *testing.T, m *mover) (send func(body string) io.Reader) {
	hello := p.post(t, m.URL+"/mcp", m.Token, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":
		{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}},"clientInfo":{"name":"old","version":"1"}}}`)
	session := hello.Header.Get("Mcp-Session-Id")
	return func(body string) io.Reader {
		return p.post(t, m.URL+"/mcp", m.Token, body, "Mcp-Session-Id", session, "Mcp-Protocol-Version", "2025-11-25").Body
	}
}

func touchCall(path string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":
		{"name":"xops_ssh_run","arguments":{"nodeID":"n","command":%q}}}`, "touch "+path)
}
