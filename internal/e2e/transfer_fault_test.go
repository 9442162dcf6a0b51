package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"xops/store"
	"xops/transfer"
)

func TestTransferBodiesThatAreWrong(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	for _, size := range []int{30, striped} {
		data := randomBytes(size)
		for name, c := range map[string]struct {
			declared, sent []byte
			cause          string
		}{
			"a wrong digest":   {data, append([]byte{^data[0]}, data[1:]...), "digest_mismatch"},
			"short":            {data, data[:size-1], "ended after"},
			"long":             {data[:size-1], data, "longer than"},
			"empty":            {data, nil, "ended after 0"},
			"long for nothing": {nil, data[:1], "longer than 0"},
		} {
			m.sub(fmt.Sprint(name, " ", size), func(t *testing.T, m *mover) {
				p := m.prepare(uploadArgs(m.plant("file", oldContent), c.declared, true))
				p.begin(io.MultiReader(bytes.NewReader(c.sent)))().want(t, 502, "transfer_failed", c.cause)
				p.ends(transfer.Failed, c.cause)
				wantFile(t, m.at("file"), oldContent)
				wantNoTemp(t, m.dir)
			})
		}
	}
	m.sub("short of its Content-Length", func(t *testing.T, m *mover) {
		p := m.prepare(uploadArgs(m.plant("file", oldContent), newContent, true))
		conn := p.dial(fmt.Sprintf("Content-Type: application/octet-stream\r\nContent-Length: 30\r\n\r\n%s", newContent[:29]))
		p.until(func(st transfer.Status) bool { return st.Bytes == 29 })
		if info, err := os.Stat(m.at(".xops-transfer-" + p.Task.ID + ".tmp")); err != nil || info.Mode() != 0o600 {
			t.Errorf("the temporary file: %v, %v", info, err)
		}
		conn.Close()
		p.ends(transfer.Cancelled, "29 of 30")
		wantFile(t, m.at("file"), oldContent)
		wantNoTemp(t, m.dir)
	})
}

// dial starts the data request by hand, and reads nothing.
func (p *prepared) dial(rest string) net.Conn {
	host := strings.TrimPrefix(p.m.URL, "http://")
	conn, err := net.Dial("tcp", host)
	check(p.m.t, err)
	p.m.t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: %s\r\nAuthorization: %s\r\n%s", p.Method, strings.TrimPrefix(p.URL, p.m.URL), host, p.Headers["Authorization"], rest)
	p.until(func(st transfer.Status) bool { return st.State != transfer.Ready })
	return conn
}

func TestTransferStalls(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "mcp: {stream_idle_timeout: 4s, body_timeout: 3s, max_transfers_per_target: 4}\n")
	// Opening the channels counts as idle time. They stay open however this ends.
	warm := m.prepare(downloadArgs(m.plant("warm", randomBytes(striped))))
	warm.get()
	warm.until(func(st transfer.Status) bool { return !st.State.Running() })
	// Once the body is complete, neither the idle nor the body limit applies.
	slow, h := m.prepare(uploadArgs(m.at("slow"), randomBytes(striped), false)), m.tap.hold("fsync")
	endSlow := slow.begin(bytes.NewReader(randomBytes(striped)))
	h.wait()

	silent := m.prepare(uploadArgs(m.plant("file", oldContent), newContent, true))
	body, end := silent.stalled()
	body.Write(newContent) // all but the end of the chunks
	large := m.plant("large", nil)
	check(t, os.Truncate(large, 256<<20))
	deaf := m.prepare(downloadArgs(m.aged("large")))
	conn := deaf.dial("\r\n")

	end().want(t, 502, "transfer_failed", "stream_idle_timeout")
	silent.ends(transfer.Failed)
	wantFile(t, m.at("file"), oldContent)
	deaf.ends(transfer.Failed, "stream_idle_timeout")
	if n, _ := io.Copy(io.Discard, conn); n >= 256<<20 {
		t.Error("the failed download looks complete")
	}
	h.pass()
	endSlow().want(t, 200, "")

	mute, h := m.prepare(downloadArgs(m.at("file"))), m.tap.hold("read reply")
	mute.get().want(t, 502, "transfer_failed", "stream_idle_timeout")
	h.pass()
	wantNoTemp(t, m.dir)
}

func TestTransferDeadlines(t *testing.T) {
	t.Parallel()
	// Two services, so that the upload need not reach its commit within the other limit.
	m, hurried := serveMover(t, "mcp: {commit_timeout: 1s}\n"), serveMover(t, "mcp: {transfer_timeout: 1s}\n")
	slow := hurried.prepare(uploadArgs(hurried.at("slow"), newContent, false))
	silence, body := io.Pipe()
	defer body.Close()
	end := slow.begin(silence)
	p, h := m.prepare(uploadArgs(m.at("file"), newContent, false)), m.tap.hold("publish reply")
	p.put(newContent).want(t, 409, "commit_outcome_unknown", "xops mcp recover")
	h.pass()
	end().want(t, 502, "transfer_failed", "transfer_timeout")
	slow.ends(transfer.Failed)
	p.ends(transfer.Unknown)
}

func TestTransferWhenFilesAreSwapped(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	swaps := map[string]func(m *mover, name string) error{
		"a file": func(m *mover, name string) error { return os.Rename(m.plant("theirs", oldContent), name) },
		"a link": func(m *mover, name string) error {
			return errors.Join(os.Symlink(m.plant("target", oldContent), m.at("link")), os.Rename(m.at("link"), name))
		},
	}
	data := randomBytes(striped)
	for what, swap := range swaps {
		for _, at := range []string{"prepare", "write", "publish"} {
			for _, overwrite := range []bool{false, true} {
				if overwrite && (what == "a file" || at == "publish") {
					continue // replacing that is what was asked for
				}
				m.sub(fmt.Sprint(what, " appears at ", at, ", overwrite ", overwrite), func(t *testing.T, m *mover) {
					p := m.prepare(uploadArgs(m.at("file"), newContent, overwrite))
					end := func() exchange { return p.put(newContent) }
					if at == "prepare" {
						check(t, swap(m, m.at("file")))
					} else {
						h := m.tap.hold(at)
						end = p.begin(bytes.NewReader(newContent))
						h.wait()
						check(t, swap(m, m.at("file")))
						h.pass()
					}
					end().want(t, 502, "transfer_failed")
					p.ends(transfer.Failed)
					wantFile(t, m.at("file"), oldContent)
					wantNoTemp(t, m.dir)
				})
			}
		}
		m.sub(what+" takes the temporary name first", func(t *testing.T, m *mover) {
			p := m.prepare(uploadArgs(m.at("file"), newContent, false))
			temp := m.at(".xops-transfer-" + p.Task.ID + ".tmp")
			check(t, swap(m, temp))
			p.put(newContent).want(t, 502, "transfer_failed")
			if st := p.ends(transfer.Failed); st.CleanupPending {
				t.Errorf("%+v", st)
			}
			wantFile(t, temp, oldContent)
		})
		m.sub(what+" replaces the temporary file while channels open", func(t *testing.T, m *mover) {
			p, h := m.prepare(uploadArgs(m.at("file"), data, false)), m.tap.hold("open")
			body, _ := p.stalled() // or the file could be whole before any lane opens it
			body.Write(data[:striped/2])
			h.wait()
			kept := m.at("kept")
			temp := m.at(".xops-transfer-" + p.Task.ID + ".tmp")
			check(t, errors.Join(swap(m, temp), os.Link(temp, kept)))
			h.pass()
			body.Write(data[striped/2:])
			body.Close()
			p.ends(transfer.Failed, "file_changed")
			wantFile(t, m.at("file"), nil)
			wantFile(t, kept, oldContent)
		})
		m.sub(what+" replaces the source as it is opened", func(t *testing.T, m *mover) {
			p, h := m.prepare(downloadArgs(m.plant("file", data))), m.tap.hold("open")
			end := p.begin(nil)
			h.wait()
			check(t, swap(m, m.at("file")))
			h.pass()
			end().want(t, 502, "transfer_failed", "file_changed")
		})
		m.sub(what+" replaces the source as a lane opens it", func(t *testing.T, m *mover) {
			p := m.prepare(downloadArgs(m.plant("file", data)))
			first, lane, last := m.tap.hold("open"), m.tap.hold("open"), m.tap.hold(lateRead)
			end := p.begin(nil)
			first.pass()
			lane.wait()
			check(t, swap(m, m.at("file")))
			lane.pass()
			last.pass()
			x := end()
			if x.code == http.StatusOK && (x.err == nil || !bytes.HasPrefix(data, x.body)) {
				t.Errorf("got %d bytes and %v, want only a part of the old file", len(x.body), x.err)
			}
			p.ends(transfer.Failed, "file_changed")
			m.tap.clear()
		})
	}
	m.sub("the directory becomes a link", func(t *testing.T, m *mover) {
		check(t, errors.Join(os.Mkdir(m.at("dir"), 0o700), os.Mkdir(m.at("elsewhere"), 0o700)))
		up, down := m.prepare(uploadArgs(m.at("dir/new"), newContent, true)), m.prepare(downloadArgs(m.plant("dir/old", oldContent)))
		check(t, errors.Join(os.Rename(m.at("dir/old"), m.at("elsewhere/old")), os.Remove(m.at("dir")), os.Symlink("elsewhere", m.at("dir"))))
		up.put(newContent).want(t, 502, "transfer_failed", "file_changed")
		down.get().want(t, 502, "transfer_failed", "file_changed")
		wantFile(t, m.at("elsewhere/new"), nil)
		wantNoTemp(t, m.at("elsewhere"))
	})
}

func TestTransferSeesAnEditOfEqualSizeToAFreshSource(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	m.prepare(downloadArgs(m.plant("warm", randomBytes(striped)))).get().want(t, 200, "")
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(1050 * time.Millisecond))) // leaves room for all of it in one second
	check(t, os.WriteFile(m.at("file"), randomBytes(striped), 0o600))
	p, h := m.prepare(downloadArgs(m.at("file"))), m.tap.hold(lateRead)
	end := p.begin(nil)
	h.wait()
	check(t, os.WriteFile(m.at("file"), make([]byte, striped), 0o600))
	h.pass()
	if x := end(); x.code == http.StatusOK && x.err == nil {
		t.Error("a mix of two versions looks complete")
	}
	p.ends(transfer.Failed, "file_changed")
}

// The proxy has nginx's defaults, under which a body that merely stops looks whole.
func TestTransferOfAChangingSourceThroughNginx(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	socket := m.behindNginx("")
	data := randomBytes(striped)
	for name, change := range map[string]func(string) error{
		"unchanged": nil,
		"truncated": func(file string) error { return os.Truncate(file, striped-1) },
		"rewritten": func(file string) error { return os.WriteFile(file, make([]byte, striped+1), 0o600) },
		"touched":   func(file string) error { return os.Chtimes(file, time.Time{}, time.Now().Add(time.Hour)) },
	} {
		m.sub(name, func(t *testing.T, m *mover) {
			p, h := m.prepare(downloadArgs(m.plant("file", data))), m.tap.hold(lateRead)
			go func() {
				if <-h.reached; change != nil {
					change(m.at("file"))
				}
				h.pass()
			}()
			// The download can fail while the change is still being made. A hold that
			// was left then would be dropped, and take a lane from the next case.
			defer func() { h.wait(); <-h.decided }()
			// Bare curl, which has only the body to go by.
			saved := filepath.Join(t.TempDir(), "saved")
			out, err := p.shell(fmt.Sprintf(`echo 'Authorization: Bearer %s' | curl -fsS --unix-socket %s -H @- -o LOCAL_FILE %s`, p.credential(), socket, p.URL), saved)
			if change == nil {
				check(t, err)
				wantFile(t, saved, data)
			} else if p.ends(transfer.Failed, "file_changed"); !strings.Contains(out, "(18)") {
				t.Errorf("curl saw no partial file: %v, %s", err, out)
			}
		})
	}
}

func TestTransferToAFullDisk(t *testing.T) {
	t.Parallel()
	disk := newSmallDisk(t)
	m := newMover(t, fmt.Sprintf("mcp: {local_roots: [%q]}\n", disk.inside), disk.enter...)
	m.serve("http")
	seen := filepath.Join(disk.outside, "file")
	check(t, os.WriteFile(seen, oldContent, 0o600))
	for _, size := range []int{1 << 20, striped} {
		data := randomBytes(size)
		up := m.prepare(uploadArgs(filepath.Join(disk.inside, "file"), data, true))
		_, stderr := up.xops(1, "upload", "--file", m.plant("source", data))
		wantText(t, stderr, "the task is failed", "full")
		up.ends(transfer.Failed)
		_, stderr = m.prepare(downloadArgs(m.at("source"))).xops(1, "download", "--file", seen, "--overwrite-local")
		wantText(t, stderr, "no space left")
		wantFile(t, seen, oldContent)
		wantNoTemp(t, disk.outside)
	}

	// A stdio server has to see the disk under its own name.
	wrapper := filepath.Join(m.Home, "xops-inside")
	syscall.ForkLock.RLock() // another test's fork would inherit the open file, and make it too busy to run
	err := os.WriteFile(wrapper, fmt.Appendf(nil, "#!/bin/sh\nexec %s %s \"$@\"\n", strings.Join(disk.enter, " "), binary), 0o700)
	syscall.ForkLock.RUnlock()
	check(t, err)
	m.Binary = wrapper
	m.serve("stdio")
	wantText(t, m.refuses("download", Args{"nodeID": "n", "remotePath": m.at("source"), "localPath": filepath.Join(disk.inside, "file"), "overwrite": true}, "local_failed"), "no space left")
	wantFile(t, seen, oldContent)
	wantNoTemp(t, disk.outside)
}

func TestTransferWhenRecordsCannotBeWritten(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	// Control characters take six bytes each in a record.
	long := m.dir + strings.Repeat("/"+strings.Repeat("\x01", 250), 14)
	check(t, os.MkdirAll(long, 0o700))
	m.refuses("prepare_upload", uploadArgs(long+"/file", newContent, false), "record_too_large")

	spoil := func(p *prepared) (mend func()) {
		record := m.Path("mcp-transfers/" + p.Task.ID + ".json")
		check(t, os.Rename(record, record+".away"))
		return func() { check(t, os.Rename(record+".away", record)) }
	}
	prepare := func(name string) *prepared { return m.prepare(uploadArgs(m.plant(name, oldContent), newContent, true)) }
	before, after, waiting := prepare("before"), prepare("after"), prepare("waiting")
	body, endBefore := before.stalled()
	h := m.tap.hold("publish reply")
	endAfter := after.begin(bytes.NewReader(newContent))
	h.wait()
	mendBefore, mendAfter := spoil(before), spoil(after)
	h.pass()
	x := endAfter()
	if x.want(t, 200, ""); x.Task.State != transfer.Completed || !strings.Contains(x.Task.Warning, "from memory") {
		t.Errorf("a commit that could not be recorded: %s", x.body)
	}
	body.Write(newContent)
	body.Close()
	endBefore().want(t, 503, "transfer_unavailable")
	wantFile(t, m.at("before"), oldContent)
	waiting.put(newContent).want(t, 503, "transfer_unavailable", "restart")
	m.refuses("prepare_download", downloadArgs(m.at("after")), "transfer_unavailable")

	check(t, m.Stop())
	mendBefore()
	mendAfter()
	m.serve("http")
	before.ends(transfer.Failed)
	after.ends(transfer.Unknown)
	waiting.ends(transfer.Expired)
	prepare("waiting").put(newContent).want(t, 200, "")
}

func TestTransferDoesNothingUnaudited(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	running, waiting := m.prepare(uploadArgs(m.at("a"), newContent, false)), m.prepare(downloadArgs(m.plant("b", oldContent)))
	body, end := running.stalled()
	check(t, errors.Join(os.Remove(m.Path("audit.log")), os.Mkdir(m.Path("audit.log"), 0o700)))
	body.Write(newContent)
	body.Close()
	end().want(t, 503, "transfer_unavailable", "audit log")
	waiting.get().want(t, 503, "transfer_unavailable", "audit log")
	running.ends(transfer.Failed)
	waiting.ends(transfer.Failed)
	wantFile(t, m.at("a"), nil)
	wantNoTemp(t, m.dir)
}

// Each step of an upload, and what it leaves when nothing gets through from then on.
var uploadSteps = []struct {
	at          string
	shown       transfer.State
	cut, killed transfer.State
	inPlace     bool
}{
	{"create", "transferring", "failed", "failed", false},
	{"create reply", "transferring", "failed", "failed", false},
	{"write", "", "failed", "failed", false},
	{"fsync reply", "verifying", "failed", "failed", false},
	{"publish", "committing", "unknown", "unknown", false},
	{"publish reply", "committing", "unknown", "unknown", true},
	{"remove", "committing", "completed", "unknown", true},
}

func TestAKillNeverLeavesAnEndedTransferOutOfTheAuditLog(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	p, h := m.prepare(uploadArgs(m.plant("file", oldContent), newContent, true)), m.tap.hold("publish reply")
	end := p.begin(bytes.NewReader(newContent))
	h.wait()
	lock, err := store.Lock(m.Path("audit.log.lock"))
	check(t, err)
	h.pass()
	awaitCondition(t, "the service's turn at the log", func() bool { return hasOpen(t, m.Process.Pid, lock) })
	m.Kill()
	end()
	lock.Close()
	m.serve("http")
	if state := string(p.status().State); !strings.Contains(p.outcomes(), "commit_started "+state) {
		t.Errorf("the task is %s, and the log has: %s", state, p.outcomes())
	}
}

// hasOpen reports whether a process has the same file open.
func hasOpen(t *testing.T, pid int, file *os.File) bool {
	want, err := file.Stat()
	check(t, err)
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	if len(descriptors) == 0 {
		t.Skip("this machine does not show a process's open files")
	}
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		got, err := os.Stat(descriptor)
		return err == nil && os.SameFile(got, want)
	})
}

func TestTransferInterruptedAtEveryStep(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"cut", "killed"} {
		for _, overwrite := range []bool{false, true} {
			t.Run(fmt.Sprint(how, ", overwrite ", overwrite), func(t *testing.T) {
				t.Parallel()
				m := serveMover(t, "")
				interrupt := func(h *hold, end func() exchange) exchange {
					if how == "cut" {
						m.link.Cut()
					} else {
						m.Kill()
					}
					x := end()
					if h.drop(); how == "killed" {
						m.serve("http")
					}
					return x
				}
				data := randomBytes(map[bool]int{false: 1000, true: striped}[overwrite])
				for i, step := range uploadSteps {
					file, content, want := m.at(fmt.Sprint(i)), []byte(nil), map[string]transfer.State{"cut": step.cut, "killed": step.killed}[how]
					if overwrite && step.at == "remove" {
						continue // a rename leaves nothing to remove
					} else if overwrite {
						file, content = m.plant(fmt.Sprint(i), oldContent), oldContent
					}
					if t.Log(step.at); step.inPlace {
						content = data
					}
					p, h := m.prepare(uploadArgs(file, data, overwrite)), m.tap.hold(step.at)
					end := p.begin(bytes.NewReader(data))
					h.wait()
					if step.shown != "" { // a large upload's first fsync comes before its last bytes
						p.until(func(st transfer.Status) bool { return st.State == step.shown })
					}
					if x := interrupt(h, end); (x.code == http.StatusOK) != (want == transfer.Completed) {
						t.Errorf("the reply was %d %s", x.code, x.body)
					}
					st := p.ends(want)
					wantFile(t, file, content)
					if _, err := os.Stat(m.at(".xops-transfer-" + st.ID + ".tmp")); err == nil && !st.CleanupPending {
						t.Errorf("a temporary file remains, unreported: %+v", st)
					}
					if want == transfer.Unknown {
						wantText(t, m.refuses("prepare_upload", uploadArgs(file, data, true), "transfer_conflict"), st.ID)
						exchangeOf(p.request("DELETE", "", nil)).want(t, 409, "commit_outcome_unknown")
					}
				}

				source := m.plant("source", randomBytes(striped))
				for _, at := range []string{"open", lateRead} {
					p, h := m.prepare(downloadArgs(source)), m.tap.hold(at)
					end := p.begin(nil)
					h.wait()
					if x := interrupt(h, end); x.code == http.StatusOK && x.err == nil {
						t.Errorf("%s: the download looks complete", at)
					}
					p.ends(transfer.Failed)
				}

				ready, done := m.prepare(uploadArgs(m.at("ready"), data, false)), m.prepare(uploadArgs(m.at("done"), data, false))
				done.put(data).want(t, 200, "")
				interrupt(m.tap.hold("nothing"), func() exchange { return exchange{} })
				done.ends(transfer.Completed)
				m.prepare(downloadArgs(source)) // finds the dead link, into which an upload would rightly fail
				if x := ready.put(data); how == "cut" {
					x.want(t, 200, "")
				} else {
					ready.ends(transfer.Expired, "restarted")
				}
			})
		}
	}
}

func TestTransferShutdownFinishesOnlyCommits(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	moving, committing := m.prepare(uploadArgs(m.at("moving"), newContent, false)), m.prepare(uploadArgs(m.at("committing"), newContent, false))
	_, endMoving := moving.stalled()
	h := m.tap.hold("publish")
	endCommitting := committing.begin(bytes.NewReader(newContent))
	h.wait()
	check(t, m.Process.Signal(syscall.SIGTERM))
	awaitCondition(t, "the cancel of the running upload", func() bool { return strings.Contains(moving.outcomes(), "cancelled") })
	h.pass()
	endMoving().want(t, 503, "transfer_unavailable", "stopping")
	endCommitting().want(t, 200, "")
	<-m.exited
	wantNoTemp(t, m.dir)
	m.serve("http")
	moving.ends(transfer.Cancelled)
	committing.ends(transfer.Completed)
	wantFile(t, m.at("moving"), nil)
}
