package client

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/web"
	"xops/transfer"
	"xops/transfer/local"
)

const content = "the content\n"

var id, credential = strings.Repeat("a", 32), strings.Repeat("b", 64)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func taskFile(server string, d transfer.Direction) string {
	return fmt.Sprintf(`{"task":{"transferID":%q,"direction":%q,"state":"ready","size":%d,"later":1},"url":"%s/v1/transfers/%[1]s/content","method":%[5]q,`+
		`"headers":{"Authorization":"Bearer %s","Cookie":"x"},"statusURL":"%[4]s/v1/transfers/%[1]s","later":[]}`, id, d, len(content), server, d.Method(), credential)
}

func TestReadTask(t *testing.T) {
	server, err := ParseServer("https://MCP.example.com:443/")
	check(t, err)
	good := taskFile("https://mcp.example.com", transfer.Upload)
	edit := func(old, new string) string { return strings.Replace(good, old, new, 1) }
	for _, c := range []struct{ name, file, code string }{
		{"as returned", good, ""},
		{"saved by a Windows editor", "\uFEFF" + strings.ReplaceAll(good, ",", ",\r\n") + "\r\n", ""},
		{"64 KiB", good + strings.Repeat(" ", maxJSON-len(good)), ""},
		{"the largest size", edit(`"size":12`, `"size":1125899906842624`), ""},
		{"over 64 KiB", good + strings.Repeat(" ", maxJSON), "invalid_task"},
		{"empty", "", "invalid_task"},
		{"cut short", good[:len(good)/2], "invalid_task"},
		{"in an MCP envelope", `{"structuredContent":` + good + `}`, "invalid_task"},
		{"an upper-case ID", strings.ReplaceAll(good, id, strings.ToUpper(id)), "invalid_task"},
		{"a short credential", edit(credential, credential[1:]), "invalid_task"},
		{"no size", edit(`"size":12,`, ""), "invalid_task"},
		{"a fractional size", edit(`"size":12`, `"size":1.5`), "invalid_task"},
		{"a size too large", edit(`"size":12`, `"size":1125899906842625`), "invalid_task"},
		{"a query", edit("/content", "/content?"), "invalid_task"},
		{"a fragment", edit("/content", "/content#x"), "invalid_task"},
		{"an escaped path", edit("/content", "/%63ontent"), "invalid_task"},
		{"a user", edit("https://", "https://u@"), "invalid_task"},
		{"another task's address", edit(id+"/content", strings.Repeat("c", 32)+"/content"), "invalid_task"},
		{"no url", edit(`"url"`, `"uri"`), "invalid_task"},
		{"another host", edit("mcp.example.com", "other.example.com"), "wrong_server"},
		{"another port", edit(".com", ".com:8443"), "wrong_server"},
		{"another scheme", edit("https", "http"), "wrong_server"},
		{"a status elsewhere", edit(`"statusURL":"https://mcp`, `"statusURL":"https://other`), "wrong_server"},
	} {
		_, err := ReadTask(strings.NewReader(c.file), server)
		if fault.CodeOf(err).String() != c.code || err != nil && strings.Contains(err.Error(), credential[1:]) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.code)
		}
	}
	for _, bad := range []string{"", "example.com", "ftp://example.com", "https://example.com/mcp", "https://u:p@example.com", "https://example.com?x", "https://"} {
		if _, err := ParseServer(bad); err == nil {
			t.Errorf("--server %q was accepted", bad)
		}
	}
}

func TestAMangledTaskIsRefusedByItsCause(t *testing.T) {
	server, err := ParseServer("https://mcp.example.com")
	check(t, err)
	good := taskFile(server.String(), transfer.Upload)
	for file, want := range map[string]string{
		"\r\n":                       "the task is empty",
		"```json\n" + good + "\n```": "Markdown fence",
		strings.Replace(good, `"size":12`, `"size":"12"`, 1): "task.size cannot be a JSON string",
		strings.Replace(good, `"size":12`, `"size":12.0`, 1): "task.size cannot be a JSON number 12.0",
	} {
		if _, err := ReadTask(strings.NewReader(file), server); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzTask(f *testing.F) {
	const origin = "https://mcp.example.com"
	server, err := ParseServer(origin)
	check(f, err)
	f.Add([]byte(taskFile(origin, transfer.Upload)))
	f.Add([]byte(taskFile(origin+":443", transfer.Download)))
	f.Fuzz(func(t *testing.T, data []byte) {
		task, err := ReadTask(bytes.NewReader(data), server)
		if err != nil {
			if fault.CodeOf(err).String() == "" {
				t.Fatalf("no code: %v", err)
			}
			return
		}
		if !transfer.IsID(task.ID) || task.statusURL != origin+web.TransferPrefix+task.ID ||
			!transfer.IsCredential(strings.TrimPrefix(task.authorization, "Bearer ")) || task.Size < 0 || task.Size > transfer.MaxSize {
			t.Fatalf("accepted %+v", task)
		}
	})
}

// A mock is a server whose two answers a test sets.
type mock struct {
	*Client
	local        local.File
	dataRequests atomic.Int32
}

func newMock(t *testing.T, d transfer.Direction, data, status http.HandlerFunc) *mock {
	m := new(mock)
	srv := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		want := []string{"Authorization", "Connection"}
		if r.Method == http.MethodPut {
			want = append(want, "Content-Length", "Content-Type")
		}
		if got := slices.Sorted(maps.Keys(r.Header)); !slices.Equal(got, want) {
			t.Errorf("sent the headers %v, want %v", got, want)
		}
		switch r.URL.Path {
		case web.TransferPrefix + id + "/content":
			m.dataRequests.Add(1)
			data(w, r)
		case web.TransferPrefix + id:
			status(w, r)
		default:
			t.Errorf("asked for %s", r.URL)
		}
	}))
	t.Cleanup(func() {
		if srv.Close(); m.dataRequests.Load() > 1 {
			t.Error("the data request was repeated")
		}
	})
	server, err := ParseServer(srv.URL)
	check(t, err)
	m.Client = &Client{Idle: time.Minute, Timeout: time.Minute, Roots: x509.NewCertPool(), Progress: func(int64) {}}
	m.Roots.AddCert(srv.Certificate())
	m.Task, err = ReadTask(strings.NewReader(taskFile(srv.URL, d)), server)
	check(t, err)
	dir, err := os.OpenRoot(t.TempDir())
	check(t, err)
	t.Cleanup(func() { dir.Close() })
	if m.local = (local.File{Dir: dir, Name: "a file"}); d == transfer.Upload {
		check(t, dir.WriteFile(m.local.Name, []byte(content), 0o600))
	}
	return m
}

// states answers with each state in turn, and then with the last.
func states(sum string, list ...transfer.State) http.HandlerFunc {
	var asked atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		state := list[min(int(asked.Add(1)), len(list))-1]
		json.NewEncoder(w).Encode(transfer.Reply{Task: &transfer.Status{ID: id, State: state, Bytes: int64(len(content)), SHA256: sum, Error: "the cause"}})
	}
}

func answer(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(code)
		io.WriteString(w, body)
	}
}

func once(first, then http.HandlerFunc) http.HandlerFunc {
	var asked atomic.Bool
	return func(w http.ResponseWriter, r *http.Request) {
		if asked.Swap(true) {
			then(w, r)
		} else {
			first(w, r)
		}
	}
}

func hangUp(_ http.ResponseWriter, r *http.Request) {
	io.Copy(io.Discard, r.Body)
	panic(http.ErrAbortHandler)
}

func silent(_ http.ResponseWriter, r *http.Request) {
	io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if part == "" && err != nil || part != "" && (err == nil || !strings.Contains(err.Error(), part)) {
		t.Errorf("got %v, want %q", err, part)
	}
}

func TestUploadBelievesOnlyTheStatus(t *testing.T) {
	sum := digest.Sum([]byte(content))
	for name, c := range map[string]struct {
		data, status http.HandlerFunc
		want         string
	}{
		"completed":                   {states(sum, transfer.Completed), answer(500, ""), ""},
		"reply lost, then completed":  {hangUp, states(sum, transfer.Transferring, transfer.Verifying, transfer.Committing, transfer.Completed), ""},
		"proxy error, then completed": {answer(504, "<html>"), states(sum, transfer.Completed), ""},
		"another digest":              {states(digest.Sum(nil), transfer.Completed), nil, "digest_mismatch"},
		"200 from something else":     {answer(200, "ok"), states("", transfer.Ready), "did not start"},
		"busy":                        {answer(429, `{"error":"transfer_busy","message":"two are running"}`), states("", transfer.Ready), "transfer_busy: two are running"},
		"a replaced credential":       {answer(401, `{"error":"invalid_transfer_credential"}`), nil, "did not start"},
		"status is busy at first":     {hangUp, once(answer(429, "request_limit"), states(sum, transfer.Completed)), ""},
		"redirected":                  {answer(307, ""), states("", transfer.Ready), "HTTP 307"},
		"failed":                      {hangUp, states("", transfer.Failed), "failed: the cause"},
		"unknown":                     {hangUp, states(sum, transfer.Unknown), "is unknown"},
		"a state from the future":     {hangUp, states(sum, "resting"), "is resting"},
		"no status":                   {hangUp, hangUp, "outcome_unknown"},
		"another task's status":       {hangUp, answer(200, `{"task":{"transferID":"c","state":"completed"}}`), "outcome_unknown"},
		"a status over 64 KiB":        {hangUp, answer(200, strings.Repeat(" ", maxJSON)+`{"task":{"transferID":"`+id+`","state":"failed"}}`), "outcome_unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, transfer.Upload, c.data, c.status)
			_, err := m.Upload(t.Context(), m.local)
			wantError(t, err, c.want)
		})
	}
}

func TestUploadKeepsItsRequestOpenDuringASlowCommit(t *testing.T) {
	t.Parallel()
	var put atomic.Pointer[http.Request]
	var asked atomic.Int32
	sum := digest.Sum([]byte(content))
	m := newMock(t, transfer.Upload, func(w http.ResponseWriter, r *http.Request) { put.Store(r); silent(w, r) },
		func(w http.ResponseWriter, r *http.Request) {
			// No more than pollsPerIdle questions come before the client stops waiting for its request.
			if asked.Add(1) <= pollsPerIdle+2 {
				states(sum, transfer.Verifying)(w, r)
				return
			}
			if r := put.Load(); r == nil || r.Context().Err() != nil {
				t.Error("the client hung up, which cancels a verification")
			}
			states(sum, transfer.Completed)(w, r)
		})
	m.Idle = 3 * time.Second // which the handshake and the body must fit in
	_, err := m.Upload(t.Context(), m.local)
	check(t, err)
}

func TestDownloadWaitsWhileTheServerShowsProgress(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	arrived := make(chan struct{})
	m := newMock(t, transfer.Download, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-arrived:
			io.WriteString(w, content)
		case <-r.Context().Done():
		}
	}, func(w http.ResponseWriter, r *http.Request) {
		const lastRunning = pollsPerIdle + 1 // so more than the idle timeout has passed
		count := asked.Add(1)
		if count > lastRunning {
			states(digest.Sum([]byte(content)), transfer.Streamed)(w, r)
			return
		}
		status := transfer.Status{ID: id, State: transfer.Transferring, UpdatedAt: time.Unix(int64(count), 0)}
		json.NewEncoder(w).Encode(transfer.Reply{Task: &status})
		if count == lastRunning {
			close(arrived)
		}
	})
	m.Idle = 3 * time.Second
	_, err := m.Download(t.Context(), m.local, false)
	check(t, err)
}

func TestDownloadSavesOnlyWhatTheStatusConfirms(t *testing.T) {
	sum := digest.Sum([]byte(content))
	short := func(then http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			io.WriteString(w, content[:5])
			w.(http.Flusher).Flush()
			then(w, r)
		}
	}
	for name, c := range map[string]struct {
		data, status http.HandlerFunc
		want         string
	}{
		"streamed":       {answer(200, content), states(sum, transfer.Verifying, transfer.Streamed), ""},
		"another digest": {answer(200, strings.ToUpper(content)), states(sum, transfer.Streamed), "digest_mismatch"},
		"another length": {answer(200, content+"x"), nil, "Content-Length"},
		"short":          {short(hangUp), states("", transfer.Failed), "the cause"},
		"stalled":        {short(silent), states("", transfer.Cancelled), "--idle-timeout"},
		"failed":         {answer(200, content), states(sum, transfer.Failed), "the cause"},
		"no status":      {answer(200, content), hangUp, "nothing was saved"},
		"expired":        {answer(410, `{"error":"transfer_expired","message":"too late"}`), nil, "transfer_expired: too late"},
		"redirected":     {answer(302, ""), nil, "HTTP 302"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, transfer.Download, c.data, c.status)
			if name == "stalled" {
				m.Idle = time.Second
			}
			check(t, m.local.Dir.WriteFile(m.local.Name, []byte("old"), 0o600))
			res, err := m.Download(t.Context(), m.local, true)
			wantError(t, err, c.want)
			got, _ := os.ReadFile(m.local.Path())
			files, _ := os.ReadDir(m.local.Dir.Name())
			if want := map[bool]string{true: content, false: "old"}[c.want == ""]; string(got) != want || len(files) != 1 || res.LocalSaved != (err == nil) {
				t.Errorf("the file holds %q among %v; result %+v", got, files, res)
			}
		})
	}
}

func TestDownloadSparesAFileThatAppearsMeanwhile(t *testing.T) {
	var m *mock
	m = newMock(t, transfer.Download, func(w http.ResponseWriter, _ *http.Request) {
		m.local.Dir.WriteFile(m.local.Name, []byte("theirs"), 0o600)
		io.WriteString(w, content)
	}, states(digest.Sum([]byte(content)), transfer.Streamed))
	_, err := m.Download(t.Context(), m.local, false)
	wantError(t, err, "file_exists")
	if got, _ := os.ReadFile(m.local.Path()); string(got) != "theirs" {
		t.Errorf("the file holds %q", got)
	}
}

func TestLocalMistakesDoNotSpendTheTask(t *testing.T) {
	up, down := newMock(t, transfer.Upload, nil, nil), newMock(t, transfer.Download, nil, nil)
	at := func(name string) local.File { return local.File{Dir: up.local.Dir, Name: name} }
	check(t, up.local.Dir.WriteFile("longer", []byte(content+"x"), 0o600))
	check(t, up.local.Dir.Mkdir("dir", 0o700))
	check(t, os.Symlink(up.local.Path(), filepath.Join(up.local.Dir.Name(), "link")))
	for name, code := range map[string]string{"longer": "size_mismatch", "dir": "not_regular_file", "link": "not_regular_file", "none": "not_found"} {
		_, err := up.Upload(t.Context(), at(name))
		wantError(t, err, code)
	}
	for name, code := range map[string]string{"longer": "file_exists", "dir": "not_regular_file", "link": "not_regular_file"} {
		_, err := down.Download(t.Context(), at(name), name != "longer")
		wantError(t, err, code)
	}
	_, err := down.Upload(t.Context(), up.local)
	wantError(t, err, "not a task to upload")
	up.Task.State = transfer.Completed
	_, err = up.Upload(t.Context(), up.local)
	wantError(t, err, "not saved as ready")
	if up.dataRequests.Load()+down.dataRequests.Load() > 0 {
		t.Error("a data request was sent")
	}
}

func TestAnUntrustedCertificateGetsNoCredential(t *testing.T) {
	m := newMock(t, transfer.Upload, nil, func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") })
	m.Roots = x509.NewCertPool()
	_, err := m.Status(t.Context())
	wantError(t, err, "certificate")
	_, err = m.Upload(t.Context(), m.local)
	wantError(t, err, "did not start")
}
