package tree

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"xops/internal/base/fault"
)

func indexOf(archive []byte, patterns ...string) (entries, error) {
	exclude, err := ParseExclude(patterns)
	if err != nil {
		return nil, err
	}
	index := &archiveIndex{exclude: exclude, byName: map[string]int{}, limits: tally{maxBytes: 1 << 20}}
	if err := walkArchive(context.Background(), bytes.NewReader(archive), index.add); err != nil {
		return nil, err
	}
	return index.finish(context.Background())
}

func archiveOf(members ...tar.Header) (archive []byte, err error) {
	var written bytes.Buffer
	w := tar.NewWriter(&written)
	for _, member := range members {
		if err := w.WriteHeader(&member); err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return written.Bytes(), err
}

// Whatever three members say, what is taken is a tree: clean names below real directories.
func FuzzAnArchiveGivesATree(f *testing.F) {
	f.Add("a", "a/b", "a/b/c", "/etc", uint8(0b00_10_01))
	f.Add("./", "a//b/", "a/./b", "a", uint8(0b11_01_01))
	f.Add("a/b", "a", "../c", "a/b", uint8(0b00_11_00))
	f.Add("a", "b", "b/c", "a", uint8(0b00_11_10))
	f.Fuzz(func(t *testing.T, first, second, third, target string, kinds uint8) {
		flags := []byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink}
		var members []tar.Header
		for i, name := range []string{first, second, third} {
			members = append(members, tar.Header{Name: name, Linkname: target, Typeflag: flags[kinds>>(2*i)&3]})
		}
		archive, err := archiveOf(members...)
		if err != nil {
			return
		}
		all, err := indexOf(archive)
		if err != nil {
			return
		}
		if all[0].Name != "" || !all[0].isDir() {
			t.Fatalf("got the root %+v, want a directory", all[0])
		}
		for i, e := range all[1:] {
			parent := all.find(parentOf(e.Name))
			if e.Name != path.Clean("/"+e.Name) || e.Name == all[i].Name || parent == nil || !parent.isDir() {
				t.Fatalf("%q is no entry of a tree: %+v", e.Name, all)
			}
		}
	})
}

func TestAnArchivesImpliedDirectoriesCountAsEntries(t *testing.T) {
	var members []tar.Header
	for i := range 100 {
		members = append(members, tar.Header{Name: fmt.Sprint(i, strings.Repeat("/d", 1500))})
	}
	archive, err := archiveOf(members...)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := indexOf(archive); !fault.Is(err, fault.TooLarge) {
		t.Errorf("got %v, want too_large", err)
	}
}

func TestAHardLinkDoesNotBringBackAnExcludedDevice(t *testing.T) {
	archive, err := archiveOf(tar.Header{Name: "null", Typeflag: tar.TypeChar},
		tar.Header{Name: "again", Typeflag: tar.TypeLink, Linkname: "null"})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := indexOf(archive, "null"); !fault.Is(err, fault.InvalidPath) {
		t.Errorf("got %v, want invalid_path", err)
	}
}

func TestADeepNameIsQuickToHoldToPatterns(t *testing.T) {
	archive, err := archiveOf(tar.Header{Name: strings.Repeat("d/", 1990) + "old.log/file"})
	if err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	all, err := indexOf(archive, "*.tmp", "*.bak", "*.log")
	if took := time.Since(began); err != nil || len(all) != 1991 || took > 20*time.Second {
		t.Errorf("got %d entries and %v in %v, want 1991 at once", len(all), err, took)
	}
}
