//go:build unix

package files

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"xops/sshx/sshtest"
)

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
		l, err := s.Resolve(s.Context(), s.path("up/abs"), false)
		s.must(err)
		if l.Path != s.path("a/abs") || l.Info.Mode.Type() != fs.ModeSymlink {
			s.Errorf("the last name was followed: %+v", l)
		}
		if l = s.at("a/././new"); l.Missing != 1 || s.at("new/./f").Missing != 2 {
			s.Errorf("a dot was counted as a missing name: %+v", l)
		}
		for name, code := range map[string]string{
			"a/b/f/.": "not_directory", "none/.": "not_found",
			"loop/f": "invalid_path", "a/b/f/g": "not_directory", "none/f": "not_found", "none/../a": "not_found", "nul\x00": "invalid_path",
		} {
			l, err := s.Resolve(s.Context(), s.path(name), false)
			s.fails(cmp.Or(err, l.HasParent()), code)
		}
	})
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
	s.must(err)
	if string(chunk.Data) != "start end" || chunk.Size != size {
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
			s.fails(s.Write(s.Context(), l, []byte("new"), WriteOptions{InPlace: inPlace, Expect: []byte("old")}), "file_changed")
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
// Each try waits longer than the last.
func TestRoundTrips(t *testing.T) {
	var flights, pause atomic.Int64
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
			time.Sleep(time.Duration(pause.Load()))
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
		for try := 0; try < 7 && least > job.most; try++ {
			pause.Store(int64(time.Duration(1+try*try) * 25 * time.Millisecond))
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

// hostileDir is a server on which every directory holds one given name.
type hostileDir string

func (d hostileDir) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	if r.Method == "Readlink" {
		return nil, os.ErrInvalid
	}
	return d, nil
}

func (d hostileDir) ListAt(into []fs.FileInfo, offset int64) (int, error) {
	if offset > 0 {
		return 0, io.EOF
	}
	info, err := os.Stat(".")
	into[0] = renamed{info, string(d)}
	return 1, err
}

type renamed struct {
	fs.FileInfo
	name string
}

func (r renamed) Name() string { return r.name }

func TestAListingCannotLeadOutOfItsDirectory(t *testing.T) {
	s := siteOn(t, sshtest.InProcess(t, sshtest.Options{SFTP: func(channel ssh.Channel) {
		sftp.NewRequestServer(channel, sftp.Handlers{FileList: hostileDir("../up")}).Serve()
	}}).Host)
	_, err := s.List(t.Context(), Location{Path: "/d"})
	s.fails(err, "sftp_failed", "malformed")
}
