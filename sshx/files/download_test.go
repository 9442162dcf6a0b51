//go:build unix

package files

import (
	"bytes"
	"io"
	"os"
	"runtime"
	"sync/atomic"
	"testing"

	"xops/sshx/sshtest"
)

func (s site) appendTo(name, text string) {
	s.Helper()
	log, err := os.OpenFile(s.path(name), os.O_WRONLY|os.O_APPEND, 0)
	s.must(err)
	defer log.Close()
	_, err = log.WriteString(text)
	s.must(err)
}

func TestAGrowingLogComesAsLongAsItWas(t *testing.T) {
	onEachServer(t, func(s site) {
		for _, size := range []int{0, 10, large} {
			start := noise(size)
			source, err := s.Sample(s.Context(), s.put("log", start))
			s.must(err)
			s.appendTo("log", "before\n")
			var got bytes.Buffer
			grew, err := s.Fetch(s.Context(), source, writerFunc(func(p []byte) (int, error) {
				s.appendTo("log", "during\n")
				return got.Write(p)
			}), nil)
			s.must(err)
			if !grew {
				s.Errorf("a log of %d bytes was not reported as grown", size)
			}
			if !bytes.Equal(got.Bytes(), start) {
				s.Errorf("got %d bytes, want the first %d", got.Len(), size)
			}
		}
	})
}

func TestALongerRewriteIsNoAppend(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	sampled, err := s.Sample(t.Context(), s.put("f", []byte("first")))
	s.must(err)
	s.put("f", []byte("another, longer"))
	unsampled := Source{Path: sampled.Path, Size: sampled.Size, ModTime: sampled.ModTime}
	for _, source := range []Source{sampled, unsampled} {
		_, err := s.Fetch(t.Context(), source, io.Discard, nil)
		s.fails(err, "file_changed")
	}
}

func TestPartOfABlockIsProgress(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	source, err := s.Sample(t.Context(), s.put("f", noise(maxBlock)))
	s.must(err)
	reply := newRequest(fxpData, "").string(string(noise(maxBlock)))
	reply.finish(1)
	var heard atomic.Int64
	progress := func() { heard.Add(1) }
	c := &client{pending: map[uint32]*call{1: {request: request{progress: progress}}}}
	if err := c.readReply(bytes.NewReader(reply.head[:1000])); err == nil {
		t.Fatal("the start of a reply passed for all of it")
	}
	if heard.Swap(0) == 0 {
		t.Error("the start of a block was not reported as progress")
	}
	_, err = s.Fetch(t.Context(), source, io.Discard, progress)
	s.must(err)
	if heard.Load() == 0 {
		t.Error("a download reported no progress")
	}
}

func TestALargeEditHoldsNoSecondCopy(t *testing.T) {
	const size = 32 << 20
	s := siteOn(t, sshtest.OpenSSH(t))
	data := noise(size)
	l := s.at("f")
	s.must(s.Write(t.Context(), l, data, WriteOptions{Mode: privateMode}))
	l = s.at("f")
	// The SSH library allocates each packet anew, so count what is live, not what was allocated.
	var peak int64
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := live()
	done := make(chan error, 1)
	go func() { done <- s.Write(t.Context(), l, data, WriteOptions{Expect: data}) }()
	for len(done) == 0 {
		peak = max(peak, live()-before)
	}
	s.must(<-done)
	if peak > size*3/4 {
		t.Errorf("the edit held %d MiB beside its data, want under 24", peak>>20)
	}
	chunk, err := s.Read(t.Context(), l, 0, size)
	s.must(err)
	if extra := cap(chunk.Data) - size; extra > 1<<20 {
		t.Errorf("the read holds %d bytes beside its data, want under 1 MiB", extra)
	}
}
