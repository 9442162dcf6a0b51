//go:build unix

package sshx

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/fault"
	"xops/sshx/sshtest"
)

// A site is a directory on a test server, which is this machine.
type site struct {
	*testing.T
	*Files
	dir string
}

func siteOn(t *testing.T, h *sshtest.Host, changes ...func(*Node)) site {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	s := site{t, poolFor(t, PoolOptions{}).Files(nodeOf(t, h, changes...), false), dir}
	s.must(err)
	s.must(os.Chmod(dir, 0o755))
	return s
}

// onEachServer covers OpenSSH, and a server with small reads, no fsync, no link
// resolution, a rename that overwrites, and no shell.
func onEachServer(t *testing.T, test func(site)) {
	t.Run("openssh", func(t *testing.T) { test(siteOn(t, sshtest.OpenSSH(t))) })
	t.Run("in-process", func(t *testing.T) { test(siteOn(t, sshtest.InProcess(t, sshtest.Options{}).Host)) })
}

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) fails(err error, code string, parts ...string) {
	s.Helper()
	if fault.Code(err) != code {
		s.Fatalf("got %v, want %s", err, code)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			s.Fatalf("%q lacks %q", err, part)
		}
	}
}

func (s site) path(name string) string { return s.dir + "/" + name }

func (s site) put(name string, data []byte) string {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	s.must(os.WriteFile(s.path(name), data, 0o644))
	return s.path(name)
}

func (s site) holds(name string, want []byte) {
	s.Helper()
	if got, err := os.ReadFile(s.path(name)); err != nil || !bytes.Equal(got, want) {
		s.Fatalf("%q holds %d bytes %.40q (%v), want %d bytes %.40q", name, len(got), got, err, len(want), want)
	}
}

func (s site) tidy() {
	s.Helper()
	if left, _ := filepath.Glob(s.path(".xops-*")); len(left) > 0 {
		s.Fatalf("left behind: %q", left)
	}
}

func (s site) at(name string) Location {
	s.Helper()
	l, err := s.Resolve(s.Context(), s.path(name), true)
	s.must(err)
	return l
}

func (s site) staged(name string, data []byte) *Upload {
	s.Helper()
	u, err := s.Create(s.Context(), TempPath(s.path(name), "1"), int64(len(data)))
	s.must(err)
	s.Cleanup(u.Close)
	s.must(u.Fill(s.Context(), bytes.NewReader(data)))
	return u
}

func (s site) upload(name string, data []byte) {
	s.Helper()
	u := s.staged(name, data)
	defer u.Close()
	if leftover, err := u.Publish(s.Context(), s.path(name), false); err != nil || leftover {
		s.Fatalf("publish: leftover %t, %v", leftover, err)
	}
}

func (s site) download(name string, w io.Writer) error {
	l := s.at(name)
	return s.Download(s.Context(), l.Path, l.Info.Size, l.Info.ModTime, w)
}

func (s site) roundTrip(name string, data []byte) {
	s.Helper()
	s.upload(name, data)
	s.holds(name, data)
	var back bytes.Buffer
	if s.must(s.download(name, &back)); !bytes.Equal(back.Bytes(), data) {
		s.Fatalf("%d bytes came back as %d others", len(data), back.Len())
	}
	s.tidy()
}

func noise(size int) []byte {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

const large = smallFile + 3*maxBlock + 1

func TestTransfersKeepEveryByte(t *testing.T) {
	onEachServer(t, func(s site) {
		for _, edge := range []int{1, safeBlock, maxBlock, firstWindow, smallFile, large} {
			for size := edge - 1; size <= edge+1; size++ {
				s.roundTrip(fmt.Sprint(size), noise(size))
			}
		}
		for _, name := range []string{"a b", `it's "x"`, "*?[a]", "line\nbreak", "-rf", "файл 文件", "$(id)", `back\slash`, "\xff"} {
			s.roundTrip(name, []byte(name))
		}
	})
}

func TestTransfersFallBack(t *testing.T) {
	for _, config := range []string{
		"MaxSessions 1", "MaxSessions 3", "ForceCommand internal-sftp",
		"Subsystem sftp internal-sftp -P posix-rename,hardlink,fsync,limits,copy-data",
	} {
		t.Run(config, func(t *testing.T) {
			s := siteOn(t, sshtest.OpenSSH(t, config))
			s.roundTrip("small", noise(10))
			s.roundTrip("large", noise(large))
		})
	}
}

func TestLargeFilesAreStripedOnAConnectionOfTheirOwn(t *testing.T) {
	h := sshtest.OpenSSH(t)
	for _, jump := range []bool{false, true} {
		link := sshtest.Via(t, h, 0, 0)
		s := siteOn(t, link.Host)
		if jump {
			s = siteOn(t, h, func(n *Node) { n.Jump = nodeOf(t, link.Host, func(n *Node) { n.ID = "jump" }) })
		}
		if s.roundTrip("small", noise(smallFile)); link.Dials.Load() != 1 {
			t.Fatalf("a small file took %d connections", link.Dials.Load())
		}
		s.Warm(large)
		s.roundTrip("a", noise(large))
		s.must(os.Mkdir(s.path("shared"), 0o755))
		s.must(os.Chmod(s.path("shared"), 0o777))
		for dir, want := range map[string]int{"": maxLanes, "shared/": 1} {
			u, err := s.Create(t.Context(), s.path(dir+"b"), large)
			s.must(err)
			if s.must(u.spread(t.Context())); len(u.stripes.handles) != want || link.Dials.Load() != 2 {
				t.Errorf("jump %t, in %q: %d channels and %d connections, want %d and 2", jump, dir, len(u.stripes.handles), link.Dials.Load(), want)
			}
			u.Close()
		}
	}
}

// relayTo is a server whose SFTP requests reach a real one through pass.
func relayTo(t *testing.T, real *sshtest.Host, pass func(from io.Reader, to io.Writer, hangUp func())) *sshtest.Host {
	pool, n := poolFor(t, PoolOptions{}), nodeOf(t, real)
	return sshtest.InProcess(t, sshtest.Options{SFTP: func(channel ssh.Channel) {
		s, err := pool.session(t.Context(), n)
		if err != nil || s.launch(t.Context(), "subsystem", "sftp") != nil {
			return
		}
		defer s.Close()
		go io.Copy(channel, s)
		pass(channel, s, func() { channel.Close() })
	}}).Host
}

func framed(packet []byte) []byte { return ssh.Marshal(struct{ Packet []byte }{packet}) }

// tap shows each request to a function, which may change it.
func tap(t *testing.T, request func(kind byte, packet []byte, hangUp func())) *sshtest.Host {
	return relayTo(t, sshtest.OpenSSH(t), func(from io.Reader, to io.Writer, hangUp func()) {
		for packet, err := readPacket(from); err == nil; packet, err = readPacket(from) {
			request(packet[0], packet, hangUp)
			to.Write(framed(packet))
		}
	})
}

func TestShortReadsLeaveNoGaps(t *testing.T) {
	s := siteOn(t, tap(t, func(kind byte, packet []byte, _ func()) {
		if length := packet[len(packet)-4:]; kind == fxpRead && binary.BigEndian.Uint32(length) > 5000 {
			binary.BigEndian.PutUint32(length, 5000) // whatever its limits said
		}
	}))
	s.roundTrip("f", noise(large))
}

func TestSwapWhileChannelsOpen(t *testing.T) {
	var mu sync.Mutex
	var opens int
	var swap func()
	s := siteOn(t, tap(t, func(kind byte, _ []byte, _ func()) {
		mu.Lock()
		defer mu.Unlock()
		if kind == fxpOpen {
			if opens++; opens == 2 {
				swap()
			}
		}
	}))
	onSecondOpen := func(f func()) {
		mu.Lock()
		defer mu.Unlock()
		opens, swap = 0, f
	}
	victim := s.put("victim", []byte("precious"))
	for name, replace := range map[string]func(string) error{
		"link": func(temp string) error { return os.Symlink(victim, temp) },
		"twin": func(temp string) error { return os.WriteFile(temp, nil, 0o600) },
	} {
		onSecondOpen(func() { os.Remove(s.path(name)); replace(s.path(name)) })
		u, err := s.Create(t.Context(), s.path(name), large)
		s.must(err)
		s.fails(u.Fill(t.Context(), bytes.NewReader(noise(large))), codeChanged)
		u.Close()
		s.holds("victim", []byte("precious"))
	}

	s.put("source", noise(large))
	twin, when := s.put("twin2", noise(large + 1)[:large]), s.at("source").Info.ModTime
	s.must(os.Chtimes(twin, when, when))
	onSecondOpen(func() { os.Rename(twin, s.path("source")) })
	var got bytes.Buffer
	if s.fails(s.download("source", &got), codeChanged); got.Len() > 0 {
		t.Errorf("%d bytes moved before the check", got.Len())
	}
}

func TestTemporaryFileIsExclusiveAndPrivate(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -u 0"))
	u, err := s.Create(t.Context(), s.path("temp"), 1)
	s.must(err)
	defer u.Close()
	if mode := s.at("temp").Info.Mode; mode != 0o600 {
		t.Errorf("mode %v", mode)
	}
	s.must(os.Symlink("elsewhere", s.path("link")))
	_, err = s.Create(t.Context(), s.path("link"), 1)
	s.fails(err, "file_exists")

	s.must(os.Symlink(".", s.path("moved")))
	_, err = s.Create(t.Context(), s.path("moved/.xops-x"), 1)
	s.fails(err, codeChanged)
	s.tidy()

	if err := u.Fill(t.Context(), strings.NewReader("")); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a short source gave %v", err)
	}
}

func TestPublishLeavesWhatAppearedMeanwhile(t *testing.T) {
	test := func(s site) {
		u := s.staged("f", []byte("ours"))
		s.put("f", []byte("theirs"))
		_, err := u.Publish(s.Context(), s.path("f"), false)
		s.fails(err, "file_exists")
		s.holds("f", []byte("theirs"))
		s.must(os.Symlink("f", s.path("link")))
		_, err = u.Publish(s.Context(), s.path("link"), true)
		s.fails(err, "not_regular_file")
		_, err = u.Publish(s.Context(), s.path("f"), true)
		s.must(err)
		s.holds("f", []byte("ours"))
	}
	onEachServer(t, test)
	test(siteOn(t, sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -P hardlink")))
}

func TestOnlyALostReplyIsUnknown(t *testing.T) {
	s := siteOn(t, tap(t, func(_ byte, packet []byte, hangUp func()) {
		if bytes.Contains(packet, []byte(extRename)) {
			hangUp()
		}
	}))
	u := s.staged("f", []byte("new"))
	if _, err := u.Publish(t.Context(), s.path("f"), true); !errors.Is(err, ErrUnknown) || fault.Code(err) != codeOutcomeUnknown {
		t.Errorf("a lost reply gave %v", err)
	}
	if _, err := u.Publish(t.Context(), s.path("g"), false); fault.Code(err) != codeLost {
		t.Errorf("a request that was never sent gave %v", err)
	}
}

func TestChangedSourceComesShort(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	for name, change := range map[string]func(string) error{
		"grown":   func(p string) error { return os.Truncate(p, large+1) },
		"cut":     func(p string) error { return os.Truncate(p, 10) },
		"touched": func(p string) error { return os.Chtimes(p, time.Time{}, time.Unix(1, 0)) },
		"removed": os.Remove,
	} {
		p, got := s.put(name, noise(large)), 0
		err := s.download(name, writerFunc(func(data []byte) (int, error) {
			if got == 0 {
				s.must(change(p))
			}
			got += len(data)
			return len(data), nil
		}))
		if s.fails(err, codeChanged); got >= large {
			t.Errorf("%s: all %d bytes arrived", name, got)
		}
	}
}

func TestStartFailuresNameTheirCause(t *testing.T) {
	for config, want := range map[string]string{
		"Subsystem sftp echo Welcome to web-1; sleep 1": `printed "Welcome to web-1\n"`,
		"Subsystem sftp echo; sleep 1":                  `printed "\n"`,
		"Subsystem sftp true":                           "no SFTP version 3 server",
		"Subsystem other true":                          "refuses SFTP",
	} {
		s := siteOn(t, sshtest.OpenSSH(t, config))
		_, err := s.Locate(t.Context(), s.dir)
		s.fails(err, "sftp_unavailable", want)
	}
}

func TestDeadLinksNeitherHangNorLinger(t *testing.T) {
	link := sshtest.Via(t, sshtest.OpenSSH(t), 0, 0)
	s := siteOn(t, link.Host)
	s.roundTrip("a", noise(large))
	link.Cut()
	s.at("a")
	s.roundTrip("b", noise(large))

	u, err := s.Create(t.Context(), s.path("c"), 100*large)
	s.must(err)
	defer u.Close()
	link.Freeze()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := u.Fill(ctx, rand.NewChaCha8([32]byte{})); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("on a silent link: %v", err)
	}
}

func TestAStuckRequestHoldsUpNoLaterCall(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	p := s.put("f", nil)
	l := s.at("f")
	s.must(os.Remove(p))
	s.must(syscall.Mkfifo(p, 0o600))
	defer func() { // lets the server process go
		if f, err := os.OpenFile(p, os.O_RDWR, 0); err == nil {
			f.Close()
		}
	}()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := s.Read(ctx, l, 0, 1); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("opening a pipe gave %v", err)
	}
	if mode := s.at("f").Info.Mode; mode.Type() != fs.ModeNamedPipe {
		t.Errorf("mode %v", mode)
	}
}

func TestResolveAgreesWithTheKernel(t *testing.T) {
	onEachServer(t, func(s site) {
		s.put("a/b/f", nil)
		for link, to := range map[string]string{"up": "a/b/..", "deep": "a/b", "a/abs": s.path("deep/f"), "chain": "up/abs", "loop": "loop", "dangling": "deep/new"} {
			s.must(os.Symlink(to, s.path(link)))
		}
		for name, want := range map[string]string{
			"a//./b/f": "a/b/f", "deep/../b/f": "a/b/f", "chain": "a/b/f", "up/b/": "a/b", "dangling": "a/b/new", "deep/x/y": "a/b/x/y", "deep/..": "a",
		} {
			if got := s.at(name).Path; got != s.path(want) {
				s.Errorf("%s resolves to %s, want %s", name, got, want)
			}
		}
		l, err := s.Locate(s.Context(), s.path("up/abs"))
		if s.must(err); l.Path != s.path("a/abs") || l.Info.Mode.Type() != fs.ModeSymlink {
			s.Errorf("the last name was followed: %+v", l)
		}
		for name, code := range map[string]string{
			"loop/f": "invalid_path", "a/b/f/g": "not_directory", "none/f": "not_found", "none/../a": "not_found", "nul\x00": "invalid_path",
		} {
			_, err := s.Locate(s.Context(), s.path(name))
			s.fails(err, code)
		}
	})
}

func TestWindowFollowsTheLink(t *testing.T) {
	for _, link := range []struct{ roundTrip, rate, least, most float64 }{
		{0.04, 400e6, 16e6, maxWindow}, // full speed
		{0.2, 1.25e6, 0.5e6, 1.25e6},   // full speed, and under a second of queue
	} {
		s := newStripes(make([]handle, maxLanes)...)
		for i := range 500 {
			queued := min(float64(s.window), float64(i+1)*maxBlock)
			took := max(link.roundTrip+maxBlock/link.rate, queued/link.rate)
			s.pace(maxBlock, time.Duration(took*1e9))
		}
		if w := float64(s.window); w < link.least || w > link.most {
			t.Errorf("%+v: window %d", link, s.window)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add([]byte{0x80, 0, 0, 0x0f, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x81, 0xa4, 0, 0, 0, 1, 0, 0, 0, 1, 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, reply []byte) {
		d := decoder{rest: reply}
		if info := d.info(); d.err == nil && info.Size < 0 {
			t.Errorf("size %d", info.Size)
		}
	})
}

func TestFileBeyond4GiB(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	const size = 4<<30 + 5
	f, err := os.Create(s.path("sparse"))
	s.must(err)
	defer f.Close()
	_, err = f.WriteAt([]byte("start end"), size-9)
	s.must(err)
	chunk, err := s.Read(t.Context(), s.at("sparse"), -9, 9)
	if s.must(err); string(chunk.Data) != "start end" || chunk.Size != size {
		t.Errorf("%+v", chunk)
	}
	s.must(s.Write(t.Context(), s.at("sparse"), []byte("!"), WriteOptions{Append: true}))
	if got := s.at("sparse").Info.Size; got != size+1 {
		t.Errorf("size %d", got)
	}
}

func TestWriteRefusesContentThatChanged(t *testing.T) {
	onEachServer(t, func(s site) {
		s.put("f", []byte("old"))
		l := s.at("f")
		s.must(os.Chtimes(s.put("f", []byte("odd")), time.Time{}, l.Info.ModTime))
		for _, inPlace := range []bool{false, true} {
			s.fails(s.Write(s.Context(), l, []byte("new"), WriteOptions{InPlace: inPlace, Expect: []byte("old")}), codeChanged)
			s.holds("f", []byte("odd"))
			s.tidy()
		}
	})
}

func TestReadersSeeOneWholeVersion(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	versions := [][]byte{noise(300_000), noise(200_001)}
	name := s.put("f", versions[0])
	ctx, stop := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	defer reader.Wait()
	defer stop()
	reader.Go(func() {
		for ctx.Err() == nil {
			if got, err := os.ReadFile(name); !bytes.Equal(got, versions[0]) && !bytes.Equal(got, versions[1]) {
				t.Errorf("read %d bytes of neither version (%v)", len(got), err)
				return
			}
		}
	})
	for i := range 10 {
		s.must(s.Write(ctx, s.at("f"), versions[i%2], WriteOptions{}))
	}
}

// A flight is the requests that a client sends before it has to wait. This
// server answers only when none has come for a while, and counts the flights.
// A busy machine can only split one, so the least of a few tries is exact.
func TestRoundTrips(t *testing.T) {
	var flights atomic.Int64
	real := sshtest.OpenSSH(t)
	s := siteOn(t, relayTo(t, real, func(from io.Reader, to io.Writer, _ func()) {
		arrived := make(chan []byte, 1024)
		go func() {
			defer close(arrived)
			for packet, err := readPacket(from); err == nil; packet, err = readPacket(from) {
				arrived <- packet
			}
		}()
		for packet := range arrived {
			time.Sleep(25 * time.Millisecond)
			flight, counts := []byte(nil), false
			for n := len(arrived); ; n, packet = n-1, <-arrived {
				flight, counts = append(flight, framed(packet)...), counts || packet[0] != fxpClose
				if n == 0 {
					break
				}
			}
			if counts {
				flights.Add(1)
			}
			to.Write(flight)
		}
	}))
	s.put("real/small", noise(4096))
	s.must(os.Symlink("real", s.path("link")))
	for i := range 3000 {
		s.put(fmt.Sprint("wide/", i), nil)
	}
	tree := func(name string) Location {
		for i := range 100 {
			s.put(fmt.Sprint(name, "/", i%5, "/", i%4, "/", i), []byte("x"))
		}
		return s.at(name)
	}
	for _, job := range []struct {
		name string
		most int64
		do   func(fresh string) error
	}{
		{"read", 3, func(string) error { _, err := s.Read(t.Context(), s.at("link/small"), 0, 32<<10); return err }},
		{"upload", 5, func(fresh string) error { s.at(fresh); s.upload(fresh, noise(4096)); return nil }},
		{"download", 5, func(string) error { return s.download("real/small", io.Discard) }},
		{"list", 6, func(string) error { _, err := s.List(t.Context(), s.at("wide")); return err }},
		{"remove", 9, func(fresh string) error { _, err := s.RemoveAll(t.Context(), tree(fresh)); return err }},
		{"copy", 16, func(fresh string) error {
			_, err := s.Copy(t.Context(), tree(fresh), Location{Path: s.path(fresh + ".copy")}, false)
			return err
		}},
	} {
		least := int64(math.MaxInt64)
		for try := 0; try < 10 && least > job.most; try++ {
			before := flights.Load()
			s.must(job.do(fmt.Sprint(job.name, try)))
			least = min(least, flights.Load()-before)
		}
		if least > job.most {
			t.Errorf("%s took %d round trips, want at most %d", job.name, least, job.most)
		}
		t.Log(job.name, least)
	}
}
