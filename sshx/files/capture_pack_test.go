//go:build linux

package files

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"xops/sshx/sshtest"
)

func TestALargeTreeIsCapturedAlikeWithAndWithoutTar(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	s := siteOn(t, h)
	want := map[string][]byte{"/-C": []byte("an option"), "/ a *\xff": noise(700 << 10), "/empty": nil, "/" + strings.Repeat("long", 60): noise(9)}
	for i := range maxOpen {
		want[fmt.Sprintf("/d%d/f%d", i%7, i)] = noise(i * 13)
	}
	packable := len(want)
	want["/new\nline"] = []byte("a")
	want[`/back\nslash`] = []byte("b")
	for name, content := range want {
		s.put("tree"+name, content)
	}
	s.must(os.Chmod(s.path("tree/empty"), fs.ModeSetuid|0o750))
	s.must(os.Link(s.path("tree/d1/f1"), s.path("tree/second")))
	want["/second"] = want["/d1/f1"]
	s.must(os.Symlink("empty", s.path("tree/link")))
	want["/link"] = []byte("empty")

	withTar := s.capture("tree")
	for _, item := range withTar.Items {
		if !bytes.Equal(item.Data, want[item.Name]) {
			t.Errorf("%q was kept as %.20q, want %.20q", item.Name, item.Data, want[item.Name])
		}
	}
	b, err := s.Batch(t.Context())
	s.must(err)
	defer b.Close()
	if got := len(b.readPacked(t.Context(), s.path("tree"), withTar.Items)); got != packable {
		t.Errorf("tar gave %d files, want %d", got, packable)
	}

	s.must(os.WriteFile(h.Home+"/.bashrc", []byte("PATH="+pathWithout(t, "tar")), 0o644))
	if got := b.readPacked(t.Context(), s.path("tree"), withTar.Items); got != nil {
		t.Errorf("%d files came with no tar on the node", len(got))
	}
	if s.capture("tree").Digest() != withTar.Digest() {
		t.Error("SFTP and tar give different images")
	}
}

// crowded returns a site with a tree that is deep enough for find, and large enough for tar.
func crowded(t *testing.T, startUp string) site {
	h := sshtest.OpenSSH(t)
	s := siteOn(t, h)
	for i := range maxOpen + 1 {
		s.put(fmt.Sprint("tree/a/b/c/d/e/f/g/h/i/j/k/l/", i), []byte("x"))
	}
	s.must(os.WriteFile(h.Home+"/.bashrc", []byte(startUp), 0o644))
	return s
}

func TestNoFileOfATreeRunsAsAProgram(t *testing.T) {
	t.Parallel()
	s := crowded(t, "PATH=:.:a/..:$PATH")
	for _, program := range []string{"tar", "find", "xargs", "sha256sum"} {
		s.must(os.Chmod(s.put("tree/"+program, []byte("#!/bin/sh\n: >"+s.path("ran")+"\n")), 0o755))
	}
	items := s.capture("tree").Items
	b, err := s.Batch(t.Context())
	s.must(err)
	defer b.Close()
	if len(b.readPacked(t.Context(), s.path("tree"), items)) == 0 {
		t.Error("the true tar did not run")
	}
	_, err = b.Digests(t.Context(), s.path("tree"), slices.Repeat([]Entry{items[len(items)-1].Entry}, maxOpen), false)
	s.must(err)
	s.lacks("ran")
}

func TestAChildThatHoldsTheOutputDoesNotHoldUpTar(t *testing.T) {
	t.Parallel()
	s := crowded(t, "")
	items := s.capture("tree").Items
	b, err := s.Batch(t.Context())
	s.must(err)
	defer b.Close()
	// The child ends with the test, which takes the tree away.
	child := fmt.Sprintf("while [ -d %s ]; do sleep 0.2; done &\n", s.path("tree"))
	s.must(os.WriteFile(s.host.Home+"/.bashrc", []byte(child), 0o644))
	if got := len(b.readPacked(t.Context(), s.path("tree"), items)); got != maxOpen+1 {
		t.Errorf("tar gave %d files, want all", got)
	}
	s.must(os.WriteFile(s.host.Home+"/.bashrc", []byte("("+child+"); PATH="+pathWithout(t, "tar")), 0o644))
	if got := b.readPacked(t.Context(), s.path("tree"), items); got != nil {
		t.Errorf("%d files came with no tar on the node", len(got))
	}
}

func TestAnArchiveCountsOnlyIfItIsWholeAndAsListed(t *testing.T) {
	listed := Entry{Name: "/f", FileInfo: FileInfo{Size: 3, Mode: 0o640, UID: 5, GID: 6, ModTime: time.Unix(1e9, 0)}}
	unpack := func(alter func(*tar.Header), copies int, end string) map[string][]byte {
		header := tar.Header{Typeflag: tar.TypeReg, Name: "./f", Size: 3, Mode: 0o640, Uid: 5, Gid: 6, ModTime: listed.ModTime}
		alter(&header)
		var output bytes.Buffer
		archive := tar.NewWriter(&output)
		for range copies {
			archive.WriteHeader(&header)
			archive.Write([]byte("abcd")[:header.Size])
		}
		archive.Close()
		output.WriteString("\x00\x00" + end)
		return unpackAsListed(&output, map[string]Entry{"./f": listed})
	}
	asItIs := func(*tar.Header) {}
	if got := unpack(asItIs, 1, "done\n"); string(got["/f"]) != "abc" {
		t.Fatalf("a sound archive gives %q", got)
	}
	for doubt, got := range map[string]map[string][]byte{
		"tar complained":   unpack(asItIs, 1, ""),
		"a file twice":     unpack(asItIs, 2, "done\n"),
		"another name":     unpack(func(h *tar.Header) { h.Name = "./g" }, 1, "done\n"),
		"another size":     unpack(func(h *tar.Header) { h.Size = 4 }, 1, "done\n"),
		"another mode":     unpack(func(h *tar.Header) { h.Mode = 0o4640 }, 1, "done\n"),
		"another owner":    unpack(func(h *tar.Header) { h.Uid = 0 }, 1, "done\n"),
		"another group":    unpack(func(h *tar.Header) { h.Gid = 0 }, 1, "done\n"),
		"another time":     unpack(func(h *tar.Header) { h.ModTime = time.Unix(2e9, 0) }, 1, "done\n"),
		"no ordinary file": unpack(func(h *tar.Header) { h.Typeflag = tar.TypeCont }, 1, "done\n"),
	} {
		if got != nil {
			t.Errorf("%s, and yet it gives %q", doubt, got)
		}
	}
}
