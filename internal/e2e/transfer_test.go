package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"xops/internal/base/digest"
	"xops/transfer"
)

var oldContent, newContent = []byte("the old file\n"), []byte("the new file, which is longer\n")

func TestTransferSizesAndNames(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	roundTrip := func(name string, data []byte) {
		t.Helper()
		up := m.prepare(uploadArgs(m.at(name), data, false))
		x := up.put(data)
		if x.want(t, 200, ""); x.Task.State != transfer.Completed || x.Task.Bytes != int64(len(data)) || x.Task.SHA256 != digest.Sum(data) || x.Task.CleanupPending {
			t.Errorf("%q: %+v", name, x.Task)
		}
		wantFile(t, m.at(name), data)
		if info, err := os.Stat(m.at(name)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%q: %v, %v", name, info, err)
		}
		down := m.prepare(downloadArgs(m.aged(name)))
		x = down.get()
		x.want(t, 200, "")
		if st := down.ends(transfer.Streamed); !bytes.Equal(x.body, data) || x.header.Get("Content-Length") != fmt.Sprint(len(data)) || st.SHA256 != digest.Sum(data) || st.Bytes != st.Size {
			t.Errorf("%q came back as %d bytes: %+v", name, len(x.body), st)
		}
		check(t, os.Remove(m.at(name)))
	}
	// Packets of both sizes, the hash's batch, a channel's window, and striping.
	for _, edge := range []int{1, 32 << 10, 64 << 10, 255 << 10, 256 << 10, 510 << 10, 512 << 10, 1 << 20, 2 << 20, 4 << 20, 36 * 255 << 10} {
		for _, size := range []int{edge - 1, edge, edge + 1} {
			roundTrip(fmt.Sprint(size), randomBytes(size))
		}
	}
	for _, name := range []string{"two words ", `"it's"`, "*?[a]{b}", "line\nbreak\t\x1b[2J", "-rf", `back\slash`, "$(id) `id`", "%2F#?", "报告 ё 🙂\u202e", "...", strings.Repeat("n", 255)} {
		roundTrip(name, newContent)
	}
	wantNoTemp(t, m.dir)
}

func TestTransferPast4GiB(t *testing.T) {
	if os.Getenv("XOPS_LONG") == "" {
		t.Skip("moves 8 GiB; set XOPS_LONG=1")
	}
	m := serveMover(t, "")
	const size = 4<<30 + 70_001
	local, back := filepath.Join(m.WorkDir(), "big"), filepath.Join(m.WorkDir(), "back")
	f, err := os.Create(local)
	check(t, err)
	defer f.Close()
	for _, at := range []int64{0, 1<<31 - 9, 1<<32 - 9, size - 18} { // a wrapped offset would mix these up
		_, err := f.WriteAt(fmt.Appendf(nil, "%018d", at), at)
		check(t, err)
	}
	digest := func(path string) string {
		f, err := os.Open(path)
		check(t, err)
		defer f.Close()
		h := digest.NewHasher()
		_, err = io.Copy(h, f)
		check(t, err)
		return h.Sum()
	}
	args := uploadArgs(m.at("big"), nil, false)
	args["size"], args["sha256"] = int64(size), digest(local)
	m.prepare(args).xops(0, "upload", "--file", local)
	m.prepare(downloadArgs(m.at("big"))).xops(0, "download", "--file", back)
	if digest(m.at("big")) != args["sha256"] || digest(back) != args["sha256"] {
		t.Error("the file changed on its way")
	}
	if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.Process.Pid)); err == nil {
		t.Logf("the service's %s", regexp.MustCompile(`VmHWM.*`).Find(status))
	}
}

// The points that scripts written for the original XOps depend on.
func TestTransferWireFormat(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "mcp: {debug: true}\n")
	up, down := m.prepare(uploadArgs(m.at("up"), newContent, false)), m.prepare(downloadArgs(m.plant("down", oldContent)))
	keys := func(data []byte) (object map[string]json.RawMessage, names string) {
		check(t, json.Unmarshal(data, &object))
		return object, strings.Join(slices.Sorted(maps.Keys(object)), " ")
	}
	for p, want := range map[*prepared]string{up: `"upload" "PUT" 30`, down: `"download" "GET" 13`} {
		top, names := keys(p.raw)
		task, taskNames := keys(top["task"])
		if names != "cancelURL headers method next run statusURL task url" || len(p.raw) > 64<<10 || taskNames != "bytes cancelRequested cleanupPending direction "+
			"nodeID operationID remotePath resolved size startBefore state statusExpiresAt temporaryOwnershipConfirmed transferID updatedAt" {
			t.Errorf("1: the task is %s", p.raw)
		}
		if !regexp.MustCompile(`^[0-9a-f]{32} Bearer [0-9a-f]{64}$`).MatchString(p.Task.ID + " " + p.Headers["Authorization"]) {
			t.Errorf("1: ID and credential in %s", p.raw)
		}
		if url := m.URL + "/v1/transfers/" + p.Task.ID; p.URL != url+"/content" || p.StatusURL != url || p.CancelURL != url {
			t.Errorf("2: addresses in %s", p.raw)
		}
		if got := fmt.Sprintf("%s %s %s", task["direction"], top["method"], task["size"]); got != want || p.Task.State != "ready" || !bytes.HasSuffix(task["startBefore"], []byte(`Z"`)) {
			t.Errorf("3: %s", p.raw)
		}
	}
	bare := func(req *http.Request) exchange { // 4: nothing but Host, Authorization, and a PUT's type and length
		req.Header["User-Agent"], req.Header["Accept-Encoding"] = nil, []string{"identity"}
		if req.Method != "PUT" {
			req.Header.Del("Content-Type")
		}
		x := exchangeOf(req)
		if x.want(t, 200, ""); x.header.Get("Cache-Control") != "no-store" || x.header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("headers %v", x.header)
		}
		return x
	}
	sync, publish := m.tap.hold("fsync"), m.tap.hold("publish")
	done := make(chan exchange)
	go func() { done <- exchangeOf(up.request("PUT", "/content", bytes.NewReader(newContent))) }()
	for i, h := range []*hold{sync, publish} { // 5: status answers at once, with a state that means "wait"
		h.wait()
		x := bare(up.request("GET", "", nil))
		if _, names := keys(x.body); names != "task" || x.Task.ID != up.Task.ID || x.Task.State != []transfer.State{"verifying", "committing"}[i] {
			t.Errorf("5: %s", x.body)
		}
		h.pass()
	}
	(<-done).want(t, 200, "")
	if st := bare(up.request("GET", "", nil)).Task; st.State != "completed" || st.Bytes != 30 || st.SHA256 != digest.Sum(newContent) {
		t.Errorf("6: %+v", st)
	}
	bare(m.prepare(uploadArgs(m.at("bare"), newContent, false)).request("PUT", "/content", bytes.NewReader(newContent)))
	x := bare(down.request("GET", "/content", nil))
	if st := down.ends("streamed"); x.header.Get("Content-Length") != "13" || x.header.Get("Content-Type") != "application/octet-stream" || st.Bytes != 13 || st.SHA256 != digest.Sum(x.body) {
		t.Errorf("7: %v, %+v", x.header, st)
	}

	var viaTool transfer.Status
	if m.call("transfer_status", Args{"transferID": up.Task.ID}, &viaTool); viaTool != up.status() {
		t.Errorf("the tool shows %+v", viaTool)
	}
	if got := up.outcomes() + "; " + down.outcomes(); got != "approval_requested intent authorized ready started commit_started completed; intent authorized ready started streamed" {
		t.Errorf("audited: %s", got)
	}
	for _, file := range []string{"audit.log", "mcp-transfers/" + up.Task.ID + ".json"} {
		data, err := os.ReadFile(m.Path(file))
		if info, _ := os.Stat(m.Path(file)); err != nil || info.Mode() != 0o600 || strings.Contains(string(data)+m.Log(), up.credential()) {
			t.Errorf("%s is unreadable, not private or holds the credential: %v", file, err)
		}
	}
}

func TestTransferRequestsThatAreRefusedLeaveTheTaskReady(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	up, down := m.prepare(uploadArgs(m.at("up"), newContent, false)), m.prepare(downloadArgs(m.plant("down", oldContent)))
	put := func(body []byte, key string, values ...string) *http.Request {
		req := up.request("PUT", "/content", bytes.NewReader(body))
		req.Header[key] = values
		return req
	}
	stranger, ranged, own := *up, down.request("GET", "/content", nil), up.Headers["Authorization"]
	stranger.Task.ID = digest.Random(16)
	ranged.Header.Set("Range", "bytes=5-")
	for code, requests := range map[int][]*http.Request{
		401: {
			put(newContent, "Authorization"), put(newContent, "Authorization", "Bearer "+m.Token), put(newContent, "Authorization", own, own),
			put(newContent, "Authorization", down.Headers["Authorization"]), put(newContent, "Authorization", "Basic "+up.credential()),
			stranger.request("GET", "", nil), up.request("GET", "?a=1", nil), up.request("GET", "/", nil), up.request("GET", "/content/x", nil),
		},
		405: {up.request("GET", "/content", nil), up.request("POST", "", nil), down.request("PUT", "/content", nil), down.request("HEAD", "/content", nil)},
		400: {
			put(newContent[1:], "X"), put(append(newContent[:30:30], 'x'), "X"), put(newContent, "Content-Type", "text/plain"),
			put(newContent, "Content-Encoding", "gzip"), down.request("GET", "/content", strings.NewReader("x")), ranged,
		},
	} {
		name := map[int]string{401: "invalid_transfer_credential", 405: "method_not_allowed", 400: "invalid_transfer_body"}[code]
		for _, req := range requests {
			x := exchangeOf(req)
			if x.code != code || req.Method != "HEAD" && (x.Error != name || x.Message == "" || (x.Task == nil) != (code == 401)) || (x.header.Get("Allow") != "") != (code == 405) {
				t.Errorf("%s %s %v: got %d %s, want %d", req.Method, req.URL, req.Header, x.code, x.body, code)
			}
		}
	}
	up.begin(io.MultiReader(bytes.NewReader(newContent)))().want(t, 200, "") // chunked
	down.get().want(t, 200, "")
	down.ends(transfer.Streamed)
	up.put(newContent).want(t, 409, "transfer_conflict", "only once")
	down.get().want(t, 409, "transfer_conflict")
}

func TestTransferPrepareRefusals(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "mcp: {max_file_bytes: 100}\n")
	m.Form = func(message string) bool { t.Errorf("asked to approve:\n%s", message); return false }
	file := m.plant("file", oldContent)
	check(t, errors.Join(os.Symlink(file, m.at("link")), os.Symlink("nowhere", m.at("dangling")), syscall.Mkfifo(m.at("fifo"), 0o600), os.Mkdir(m.at("dir"), 0o700)))
	for path, code := range map[string]string{
		m.at("link"): "not_regular_file", m.at("dangling"): "not_regular_file", m.at("fifo"): "not_regular_file", m.at("dir"): "not_regular_file",
		m.at("none/file"): "not_found", "relative": "invalid_path", m.dir + "/": "invalid_path", "/a\x00b": "invalid_path",
		"/" + strings.Repeat("a", 4096): "invalid_path",
	} {
		m.refuses("prepare_upload", uploadArgs(path, newContent, true), code)
		m.refuses("prepare_download", downloadArgs(path), code)
	}
	m.refuses("prepare_upload", uploadArgs(file, newContent, false), "file_exists")
	m.refuses("prepare_upload", uploadArgs(m.at("new"), make([]byte, 101), false), "file_too_large")
	m.refuses("prepare_download", downloadArgs(m.plant("large", make([]byte, 101))), "file_too_large")
	m.refuses("prepare_download", downloadArgs(m.at("none")), "not_found")
	for key, value := range map[string]string{"sha256": strings.ToUpper(digest.Sum(nil)), "requestID": strings.Repeat("r", 129)} {
		args := uploadArgs(m.at("new"), nil, false)
		args[key] = value
		wantText(t, m.refuses("prepare_upload", args, "invalid_arguments"), key)
	}
	m.refuses("transfer_status", Args{"transferID": "../x"}, "transfer_not_found")
	m.refuses("transfer_cancel", Args{"transferID": digest.Random(16)}, "transfer_not_found")
}

func TestTransferApprovalJudgesTheResolvedPath(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	check(t, errors.Join(os.Mkdir(m.at(".ssh"), 0o700), os.Symlink(".ssh", m.at("plain"))))
	m.plant(".ssh/notes", oldContent)
	var shown string
	m.Form = func(message string) bool { shown = message; return false }
	m.pending("prepare_download", downloadArgs(m.at("plain/notes")))
	wantText(t, shown, m.at("plain/notes"), m.at(".ssh/notes"), "secrets")

	args := uploadArgs(m.at("new"), newContent, true)
	id := m.pending("prepare_upload", args)
	wantText(t, shown, "30 bytes", digest.Sum(newContent), "YES: an existing file is replaced")
	if reports, _ := m.recover(0); len(reports) > 0 {
		t.Errorf("tasks without approval: %+v", reports)
	}
	m.approve(id)
	m.prepare(args).put(newContent).want(t, 200, "")
}

func TestTransferRepeatedPrepare(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	args := uploadArgs(m.at("file"), newContent, false)
	var ids sync.Map
	var racers sync.WaitGroup
	for range 8 {
		racers.Go(func() {
			var p transfer.Prepared
			if err := m.Call(t.Context(), "xops_prepare_upload", args, &p); err != nil {
				t.Error(err)
			}
			ids.Store(p.Task.ID, true)
		})
	}
	racers.Wait()
	m.Form = func(string) bool { t.Error("asked for a second approval"); return false }
	first, second := m.prepare(args), m.prepare(args)
	ids.Delete(first.Task.ID)
	if ids.Range(func(id, _ any) bool { t.Errorf("a second task, %s", id); return true }); second.Task.ID != first.Task.ID || second.Task.StartBefore != first.Task.StartBefore {
		t.Errorf("%+v, then %+v", first.Task, second.Task)
	}
	first.put(newContent).want(t, 401, "invalid_transfer_credential")
	other := maps.Clone(args)
	other["overwrite"] = true
	m.refuses("prepare_upload", other, "transfer_conflict")

	// Endless repeats cannot use up the room that the outcome needs.
	err := error(nil)
	for repeats := 0; err == nil && repeats < 1000; repeats++ {
		err = m.Call(t.Context(), "xops_prepare_upload", args, &second.Prepared)
	}
	wantText(t, fmt.Sprint(err), "record_too_large")
	second.put(newContent).want(t, 200, "")

	// The task is the endpoint's, so it outlives a restart with another token.
	check(t, m.Stop())
	m.Token = digest.Random(32)
	check(t, os.WriteFile(m.Path("mcp.token"), []byte(m.Token), 0o600))
	m.serve("http")
	if last := m.prepare(args); last.Task.State != transfer.Completed || last.URL != "" || last.Headers != nil || last.Run != nil {
		t.Errorf("a repeat after the end gave %s", last.raw)
	}
	second.ends(transfer.Completed)
}

func TestTransferLimitsAndLocks(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "mcp: {max_ready_transfers: 2, max_transfer_records: 5}\n")
	viaTwin := func(name string) *prepared {
		args := uploadArgs(m.at(name), newContent, true)
		args["nodeID"] = "twin"
		return m.prepare(args)
	}
	a, same := m.prepare(uploadArgs(m.at("a"), newContent, true)), viaTwin("a")
	wantText(t, m.refuses("prepare_upload", uploadArgs(m.at("b"), nil, false), "transfer_busy"), "max_ready_transfers")
	body, end := a.stalled()
	x := same.put(newContent)
	if x.want(t, 429, "transfer_busy", "this path"); x.header.Get("Retry-After") == "" || x.Task.State != transfer.Ready {
		t.Errorf("%v %s", x.header, x.body)
	}
	viaTwin("b").stalled()
	third := viaTwin("c")
	third.put(newContent).want(t, 429, "transfer_busy", "max_transfers_per_target")
	body.Write(newContent)
	body.Close()
	end().want(t, 200, "")
	same.put(newContent).want(t, 200, "")
	third.put(newContent).want(t, 200, "")
	viaTwin("d")
	wantText(t, m.refuses("prepare_upload", uploadArgs(m.at("e"), nil, false), "transfer_busy"), "max_transfer_records")

	m = serveMover(t, "mcp: {max_active_transfers: 1, max_transfers_per_target: 1}\n")
	m.prepare(uploadArgs(m.at("a"), newContent, true)).stalled()
	m.prepare(downloadArgs(m.plant("b", nil))).get().want(t, 429, "transfer_busy", "max_active_transfers")
}

func TestTransferExpiryAndRetention(t *testing.T) {
	t.Parallel()
	const limits = "mcp: {transfer_start_window: 1ms, transfer_timeout: 1ms, commit_timeout: 1ms, " +
		"max_ready_transfers: 1, max_transfer_records: %d, transfer_retention: %s}\n"
	m := serveMover(t, fmt.Sprintf(limits, 2, "1h"))
	p := m.prepare(uploadArgs(m.at("file"), newContent, false))
	p.until(func(st transfer.Status) bool { return st.State != transfer.Ready })
	p.put(newContent).want(t, 410, "transfer_expired", "startBefore")
	wantText(t, p.outcomes(), "ready expired")
	m.prepare(uploadArgs(m.at("file"), newContent, false)) // an expired task has no ready place

	m = serveMover(t, fmt.Sprintf(limits, 1, "4ms"))
	p = m.prepare(uploadArgs(m.at("file"), newContent, false))
	awaitCondition(t, "the record's removal", func() bool {
		_, err := os.Stat(m.Path("mcp-transfers/" + p.Task.ID + ".json"))
		return err != nil
	})
	exchangeOf(p.request("GET", "", nil)).want(t, 401, "invalid_transfer_credential")
	m.refuses("transfer_status", Args{"transferID": p.Task.ID}, "transfer_not_found")
	m.prepare(uploadArgs(m.at("file"), newContent, false))
}

func TestTransferCancel(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	m.sub("ready", func(t *testing.T, m *mover) {
		p := m.prepare(uploadArgs(m.at("file"), newContent, false))
		exchangeOf(p.request("DELETE", "", nil)).want(t, 200, "")
		p.put(newContent).want(t, 409, "transfer_conflict", "cancelled")
	})
	for _, at := range []string{"create reply", "write", "fsync"} {
		m.sub(at, func(t *testing.T, m *mover) {
			p, h := m.prepare(uploadArgs(m.plant("file", oldContent), newContent, true)), m.tap.hold(at)
			end := p.begin(bytes.NewReader(newContent))
			h.wait()
			var answer transfer.Status
			cancelled := make(chan error)
			go func() {
				cancelled <- m.Call(t.Context(), "xops_transfer_cancel", Args{"transferID": p.Task.ID}, &answer)
			}()
			p.until(func(st transfer.Status) bool { return st.CancelRequested })
			h.pass()
			end().want(t, 502, "transfer_failed", "cancelled")
			if check(t, <-cancelled); answer.State != transfer.Cancelled {
				t.Errorf("the tool answered %+v", answer)
			}
			wantText(t, p.outcomes(), "started cancel_requested cancelled")
			wantFile(t, m.at("file"), oldContent)
			wantNoTemp(t, m.dir)
		})
	}
	m.sub("too late", func(t *testing.T, m *mover) {
		p, h := m.prepare(uploadArgs(m.at("file"), newContent, false)), m.tap.hold("publish")
		p.hangUpAt(h)
		exchangeOf(p.request("DELETE", "", nil)).want(t, 409, "transfer_conflict")
		var answer transfer.Status
		if m.call("transfer_cancel", Args{"transferID": p.Task.ID}, &answer); answer.State != transfer.Committing || answer.CancelRequested || answer.Warning == "" {
			t.Errorf("the tool answered %+v", answer)
		}
		h.pass()
		p.ends(transfer.Completed)
		wantFile(t, m.at("file"), newContent)
	})
	m.sub("the client hangs up before the reservation", func(t *testing.T, m *mover) {
		p, h := m.prepare(uploadArgs(m.at("file"), newContent, false)), m.tap.hold("fsync")
		p.hangUpAt(h)
		p.until(func(st transfer.Status) bool { return !st.State.Running() })
		h.pass()
		p.ends(transfer.Cancelled, "went away")
		wantFile(t, m.at("file"), nil)
	})
}

func (p *prepared) hangUpAt(h *hold) {
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	go exchangeOf(p.request("PUT", "/content", bytes.NewReader(newContent)).WithContext(ctx))
	h.wait()
}

func TestTransferAcrossAReload(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	args := uploadArgs(m.at("waiting"), newContent, false)
	waiting, running := m.prepare(args), m.prepare(uploadArgs(m.at("running"), newContent, false))
	twinArgs := downloadArgs(m.plant("other", oldContent))
	twinArgs["nodeID"] = "twin"
	unaffected := m.prepare(twinArgs)
	body, end := running.stalled()
	check(t, m.Configure(m.nodes+"guardrail: {nodes: {n: {approver: operator}}}\n"))
	check(t, m.Reload())

	waiting.put(newContent).want(t, 409, "transfer_binding_stale")
	if again := m.prepare(args); again.Task.State != transfer.Failed || again.Headers != nil {
		t.Errorf("a repeat gave %s", again.raw)
	}
	unaffected.get().want(t, 200, "")
	body.Write(newContent)
	body.Close()
	end().want(t, 200, "")
	wantFile(t, m.at("running"), newContent)
	wantFile(t, m.at("waiting"), nil)
}

func TestTransferTasksBelongToTheirEndpoint(t *testing.T) {
	t.Parallel()
	m := newMover(t, "endpoints:\n  look: {packages: [transfer], token_env: LOOK_TOKEN}\n")
	token := digest.Random(32)
	m.Env = []string{"LOOK_TOKEN=" + token}
	m.serve("http")
	args := downloadArgs(m.plant("file", oldContent))
	first := m.prepare(args)
	m.Client = HTTPClient(m.URL+"/look/mcp", token)
	m.refuses("transfer_status", Args{"transferID": first.Task.ID}, "transfer_not_found")
	m.refuses("transfer_cancel", Args{"transferID": first.Task.ID}, "transfer_not_found")
	m.prepare(args).get().want(t, 200, "")
	first.get().want(t, 200, "")
}

func TestTransferCommands(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	data, local := randomBytes(3<<20), filepath.Join(m.WorkDir(), "-a [1] file")
	run := func(p *prepared, command, file string, ok bool) {
		t.Helper()
		check(t, os.WriteFile(filepath.Join(m.WorkDir(), "task.json"), p.raw, 0o600))
		if out, err := p.shell(command, file); (err == nil) != ok {
			t.Fatalf("%s: %v\n%s", command, err, out)
		}
	}
	for name, command := range map[string]func(*prepared) string{"curl": func(p *prepared) string { return p.Run.Curl }, "xops": func(p *prepared) string { return p.Run.XOps }} {
		for _, data := range [][]byte{data, {}} {
			check(t, os.WriteFile(local, data, 0o600))
			up := m.prepare(uploadArgs(m.at(name), data, true))
			run(up, command(up), filepath.Base(local), true)
			wantFile(t, m.at(name), data)

			check(t, os.WriteFile(local, oldContent, 0o600))
			down := m.prepare(downloadArgs(m.aged(name)))
			run(down, command(down), local, false)
			run(down, command(down), m.WorkDir(), false)
			wantFile(t, local, oldContent)
			check(t, os.Remove(local))
			run(down, command(down), filepath.Base(local), true)
			wantFile(t, local, data)
			run(down, command(down), "again", false)
			wantFile(t, filepath.Join(m.WorkDir(), "again"), nil)
		}
	}
	wantNoTemp(t, m.WorkDir())

	down := m.prepare(downloadArgs(m.plant("file", data)))
	if out, _ := down.xops(0, "download", "--file", local, "--overwrite-local", "--idle-timeout", "30.5"); !out.LocalSaved || out.State != transfer.Streamed {
		t.Errorf("%+v", out)
	}
	up := m.prepare(uploadArgs(m.at("wrong"), make([]byte, len(data)), false))
	_, stderr := up.xops(1, "upload", "--file", local)
	wantText(t, stderr, "failed", "digest_mismatch", digest.Sum(data))
	status := m.Command("transfer", "status", "--server", m.URL, "--task", "-")
	status.Stdin, status.Env = bytes.NewReader(up.raw), append(status.Env, "HTTP_PROXY=http://127.0.0.1:1")
	out, err := status.Output()
	check(t, err)
	wantText(t, string(out), `"state":"failed"`)
	for _, args := range [][]string{{"upload"}, {"move", "--file", local}, {"status", "--timeout", "0"}, {"status", "--server", m.URL + "/mcp"}, {"upload", "--file", local, "--overwrite-local"}} {
		up.xops(2, args[0], args[1:]...)
	}

	check(t, os.WriteFile(m.Path("task.json"), m.prepare(uploadArgs(m.at("seen"), data, false)).raw, 0o600))
	if screen, err := m.OnTerminal("", "transfer", "upload", "--server", m.URL, "--task", m.Path("task.json"), "--file", local); !errors.Is(err, errors.ErrUnsupported) {
		wantText(t, screen, "###] 100%", `"state":"completed"`)
	}
}

func TestTransferToolsAreBrief(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		r := start(t, transport, "")
		var list struct{ Tools []json.RawMessage }
		check(t, r.Request(t.Context(), "tools/list", Args{}, &list))
		count, size := 0, 0
		for _, tool := range list.Tools {
			if regexp.MustCompile(`^\{"name":"xops_(prepare_|transfer_|upload|download)`).Match(tool) {
				count, size = count+1, size+len(tool)
			}
		}
		if t.Log(size); count != map[string]int{"http": 4, "stdio": 2}[transport] || size > 3000 {
			t.Errorf("%d tools take %d bytes", count, size)
		}
	})
}

func TestTransferTellsNothingOfASecretPathUnasked(t *testing.T) {
	t.Parallel()
	for transport, call := range map[string]func(remote string) map[string]Args{
		"http": func(remote string) map[string]Args {
			return map[string]Args{"prepare_download": downloadArgs(remote), "prepare_upload": uploadArgs(remote, nil, false)}
		},
		"stdio": func(remote string) map[string]Args {
			return map[string]Args{"download": localArgs("saved", remote, false), "upload": localArgs("source", remote, false)}
		},
	} {
		m := newMover(t, "mcp: {max_file_bytes: 100}\n")
		m.serve(transport)
		m.local("source", newContent)
		check(t, errors.Join(os.MkdirAll(m.at(".ssh/dir"), 0o700), os.Symlink(".ssh", m.at("plain"))))
		m.plant(".ssh/large", make([]byte, 101))
		m.Form = nil
		for _, name := range []string{".ssh/none", ".ssh/none/file", "plain/large", ".ssh/dir", ".ssh/large/file", ".ssh/none/../../file"} {
			for tool, args := range call(m.dir + "/" + name) {
				m.pending(tool, args)
			}
		}
		m.Form = Yes
		for tool, args := range call(m.at("plain/large")) {
			m.refuses(tool, args, map[bool]string{true: "file_exists", false: "file_too_large"}[strings.HasSuffix(tool, "upload")])
		}
		wantFile(t, m.at(".ssh/large"), make([]byte, 101))
		wantNoTemp(t, m.at(".ssh"))
	}
}

func TestTransferOfAWithdrawnToolCannotStart(t *testing.T) {
	t.Parallel()
	const endpoint = "endpoints:\n  look: {packages: [%s], token_env: LOOK_TOKEN}\n"
	m, token := newMover(t, fmt.Sprintf(endpoint, "transfer")), digest.Random(32)
	m.Env = []string{"LOOK_TOKEN=" + token}
	m.serve("http")
	m.Client = HTTPClient(m.URL+"/look/mcp", token)
	p := m.prepare(downloadArgs(m.plant("file", oldContent)))
	check(t, errors.Join(m.Configure(m.nodes+fmt.Sprintf(endpoint, "ssh")), m.Reload()))
	p.get().want(t, 409, "transfer_binding_stale", "xops_prepare_download")
}

func TestCurlTakesNoRedirectForSuccess(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/elsewhere" {
			t.Error("the redirect was followed")
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusTemporaryRedirect)
	}))
	defer proxy.Close()
	trace := filepath.Join(m.Home, "trace")
	check(t, os.WriteFile(filepath.Join(m.Home, ".curlrc"), []byte("trace-ascii = "+trace+"\n"), 0o600))
	m.local("source", newContent)
	for file, args := range map[string]Args{"source": uploadArgs(m.at("new"), newContent, false), "saved": downloadArgs(m.plant("empty", nil))} {
		p := m.prepare(args)
		if out, err := p.shell(strings.Replace(p.Run.Curl, m.URL, proxy.URL, 1), file); err == nil || !strings.Contains(out, "redirects") {
			t.Errorf("%s: %v: %s", p.Run.Curl, err, out)
		}
	}
	wantFile(t, trace, nil) // it would hold the credential
}

func TestTheCurlCommandShowsNoProxyItsCredential(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	proxy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the proxy was used") }))
	defer proxy.Close()
	m.local("source", newContent)
	p := m.prepare(uploadArgs(m.at("new"), newContent, false))
	if out, err := p.shell("unset no_proxy NO_PROXY; export http_proxy="+proxy.URL+"; "+p.Run.Curl, "source"); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	wantFile(t, m.at("new"), newContent)
}
