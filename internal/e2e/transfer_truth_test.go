package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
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

// moverOn is a mover for a server that has no tap.
func moverOn(t *testing.T, h *sshtest.Host, config string) *mover {
	dir, err := filepath.EvalSymlinks(h.Home)
	check(t, err)
	m := &mover{nodes: "nodes:\n" + h.YAML("n"), dir: dir}
	m.rig = install(t, m.nodes+config)
	m.serve("http")
	return m
}

func TestATransferThatTheAccountCannotMakeIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	m := moverOn(t, sshtest.Accounts(t).As("plain"), "")
	check(t, os.Mkdir(m.at("roots"), 0o755))
	private := m.plant("roots/private", oldContent)
	check(t, os.Chmod(private, 0o600))
	m.local("source", newContent)
	stdio := m.secondProcess()
	m.Form = func(form string) bool { t.Errorf("asked to approve:\n%s", form); return false }
	stdio.Form = m.Form

	m.refuses("prepare_upload", uploadArgs(m.at("roots/new"), newContent, false), "permission_denied")
	m.refuses("prepare_download", downloadArgs(private), "permission_denied")
	stdio.refuses("upload", localArgs("source", m.at("roots/new"), false), "permission_denied")
	stdio.refuses("download", localArgs("saved", private, false), "permission_denied")
	m.prepare(downloadArgs(m.plant("roots/public", oldContent))).get().want(t, 200, "")
}

func TestTheCurlCommandsShowTheServersReason(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	fails := func(t *testing.T, p *prepared, file string, reason ...string) {
		t.Helper()
		out, err := p.shell(p.Run.Curl, file)
		if err == nil {
			t.Errorf("the command succeeded, want it to fail: %s", out)
		}
		wantText(t, out, reason...)
		wantFile(t, m.local("saved", nil), nil)
		wantNoTemp(t, m.WorkDir())
	}
	m.sub("an upload fails", func(t *testing.T, m *mover) {
		p := m.prepare(uploadArgs(m.at("file"), make([]byte, len(newContent)), false))
		fails(t, p, m.local("source", newContent), "digest_mismatch", "HTTP 502")
	})
	m.sub("a large upload is refused", func(t *testing.T, m *mover) {
		p := m.prepare(uploadArgs(m.at("file"), newContent, false))
		fails(t, p, m.local("source", randomBytes(striped)), "invalid_transfer_body", "HTTP 400")
	})
	m.sub("a download is refused", func(t *testing.T, m *mover) {
		p := m.prepare(downloadArgs(m.plant("file", oldContent)))
		check(t, os.Remove(m.at("file")))
		fails(t, p, "saved", "transfer_failed", "HTTP 502")
	})
	m.sub("a download breaks off", func(t *testing.T, m *mover) {
		p := m.prepare(downloadArgs(m.plant("file", randomBytes(striped))))
		lastRead := m.tap.hold(lateRead)
		go func() {
			<-lastRead.reached
			os.Truncate(m.at("file"), striped-1)
			lastRead.pass()
		}()
		fails(t, p, "saved", "file_changed")
	})
	m.sub("an upload succeeds", func(t *testing.T, m *mover) {
		p := m.prepare(uploadArgs(m.at("file"), newContent, false))
		out, err := p.shell(p.Run.Curl, m.local("source", newContent))
		check(t, err)
		if !strings.HasSuffix(out, "}}\n") || !strings.Contains(out, `"state":"completed"`) {
			t.Errorf("printed %q, want the status alone", out)
		}
	})
}

func TestAnUploadToANameThatWasTakenEndsBeforeItsBodyDoes(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	args := uploadArgs(m.at("file"), nil, false)
	args["size"] = 1 << 30
	p := m.prepare(args)
	m.plant("file", oldContent)
	r, body := io.Pipe()
	defer body.Close()
	p.begin(r)
	awaitCondition(t, "the upload's end", func() bool {
		body.Write([]byte("x"))
		return p.status().State == transfer.Failed
	})
	p.ends(transfer.Failed, "file_exists")
	wantFile(t, m.at("file"), oldContent)
	wantNoTemp(t, m.dir)
}

func appendTo(t *testing.T, file string, data []byte) {
	t.Helper()
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0)
	check(t, err)
	_, err = f.Write(data)
	check(t, errors.Join(err, f.Close()))
}

func TestADownloadOfAGrowingLogIsTheLogAsItWasAtTheStart(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	line := []byte("one more line\n")
	// Long enough ago to spare the wait for the file's second to end.
	newLog := func(m *mover, data []byte) string {
		log := m.plant("log", data)
		check(t, os.Chtimes(log, time.Time{}, time.Now().Add(-5*time.Second)))
		return log
	}
	for _, size := range []int{0, 100, striped} {
		data := randomBytes(size)
		m.sub(fmt.Sprint("it grows before the request, from ", size), func(t *testing.T, m *mover) {
			log := newLog(m, data)
			viaCurl, viaClient := m.prepare(downloadArgs(log)), m.prepare(downloadArgs(log))
			appendTo(t, log, line)
			if out, err := viaCurl.shell(viaCurl.Run.Curl, m.at("by curl")); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			wantFile(t, m.at("by curl"), data)
			out, _ := viaClient.xops(0, "download", "--file", m.at("by xops"))
			wantFile(t, m.at("by xops"), data)
			wantText(t, out.Warning, "has grown")
		})
	}
	m.sub("it is replaced by a longer file", func(t *testing.T, m *mover) {
		p := m.prepare(downloadArgs(newLog(m, oldContent)))
		m.plant("log", newContent)
		p.get().want(t, 502, "transfer_failed", "file_changed")
	})
	stdio := m.secondProcess()
	m.sub("it grows during a copy on stdio", func(t *testing.T, m *mover) {
		data := randomBytes(striped)
		log := m.plant("log", data)
		lastRead := m.tap.hold(lateRead)
		var out struct{ Warning string }
		copied := make(chan error, 1)
		go func() { copied <- stdio.Call(t.Context(), "xops_download", localArgs("saved", log, false), &out) }()
		lastRead.wait()
		appendTo(t, log, line)
		lastRead.pass()
		check(t, <-copied)
		wantFile(t, m.local("saved", nil), data)
		wantText(t, out.Warning, "has grown")
	})
}

func TestAnUploadWarnsWhereTheServerIgnoresItsMode(t *testing.T) {
	t.Parallel()
	h := sshtest.Rclone(t)
	m := moverOn(t, h, "")
	x := m.prepare(uploadArgs("/by-http", newContent, false)).put(newContent)
	x.want(t, 200, "")
	wantText(t, x.Task.Warning, "0600")
	wantFile(t, h.Local("/by-http"), newContent)

	var out struct{ Warning string }
	m.secondProcess().call("upload", localArgs(m.local("source", newContent), "/by-stdio", false), &out)
	wantText(t, out.Warning, "0600")
}

func TestTheDataPlanesRefusalsOfALargeBodyArriveThroughNginx(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	socket := m.behindNginx("client_max_body_size 0; proxy_http_version 1.1; proxy_request_buffering off;")
	data := randomBytes(1 << 20)
	args := uploadArgs(m.at("file"), data, true)
	running, busy, cancelled := m.prepare(uploadArgs(m.at("file"), data, true)), m.prepare(args), m.prepare(uploadArgs(m.at("other"), data, true))
	running.stalled()
	exchangeOf(cancelled.request("DELETE", "", nil)).want(t, 200, "")
	stranger := *busy
	stranger.Task.ID = digest.Random(16)

	proxy := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", socket)
	}}
	for want, p := range map[int]*prepared{401: &stranger, 409: cancelled, 429: busy} {
		for try := range 20 {
			resp, err := proxy.RoundTrip(p.request("PUT", "/content", bytes.NewReader(data)))
			check(t, err)
			body, _ := io.ReadAll(resp.Body)
			resp.Body.Close()
			if resp.StatusCode != want {
				t.Fatalf("try %d: got %d %.200q, want %d", try, resp.StatusCode, body, want)
			}
		}
	}
}

// At this rate one SFTP block takes longer than either side's idle timeout.
func TestHostsTransfersFinishOnASlowLink(t *testing.T) {
	if os.Getenv("XOPS_HOSTS") == "" {
		t.Skip("takes half a minute; set XOPS_HOSTS=1")
	}
	t.Parallel()
	m := moverOn(t, sshtest.Via(t, sshtest.OpenSSH(t), 0, 32_000).Host, "mcp: {stream_idle_timeout: 5s}\n")
	data := randomBytes(400_000)
	m.prepare(downloadArgs(m.plant("file", data))).xops(0, "download", "--file", m.local("saved", nil), "--idle-timeout", "5")
	wantFile(t, m.local("saved", nil), data)
	up := m.prepare(uploadArgs(m.at("new"), data, false))
	up.xops(0, "upload", "--file", m.local("saved", nil), "--idle-timeout", "5")
	up.ends(transfer.Completed)
	wantFile(t, m.at("new"), data)
}

func TestADownloadOf6MBAt256KbitFinishes(t *testing.T) {
	if os.Getenv("XOPS_LONG") == "" {
		t.Skip("takes over three minutes; set XOPS_LONG=1")
	}
	m := moverOn(t, sshtest.Via(t, sshtest.OpenSSH(t), 40*time.Millisecond, 32_000).Host, "")
	data := randomBytes(6_000_000)
	m.prepare(downloadArgs(m.plant("file", data))).xops(0, "download", "--file", m.local("saved", nil))
	wantFile(t, m.local("saved", nil), data)
}
