//go:build linux

package hosts

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"xops/sshx/sshtest"
)

// A tree is what a folder holds, by relative path.
type tree map[string]entry

// An entry is a file, a directory or a link. The zero value is none of them.
type entry struct {
	mode    fs.FileMode
	content string // of a link, its target
	roots   bool   // it belongs to root, and not to the account
}

var (
	gone      = entry{}
	directory = entry{mode: fs.ModeDir | 0o755}
)

func file(content string) entry {
	return entry{mode: 0o644, content: content}
}

func link(target string) entry {
	return entry{mode: fs.ModeSymlink | 0o777, content: target}
}

func (e entry) chmod(mode fs.FileMode) entry {
	e.mode = e.mode.Type() | mode
	return e
}

func (e entry) ofRoot() entry {
	e.roots = true
	return e
}

func (e entry) String() string {
	if e == gone {
		return "nothing"
	}
	return fmt.Sprintf("%v, %d bytes %.60q, root's: %t", e.mode, len(e.content), e.content, e.roots)
}

// with returns the tree after some changes.
func (t tree) with(changes tree) tree {
	next := tree{}
	maps.Copy(next, t)
	maps.Copy(next, changes)
	maps.DeleteFunc(next, func(_ string, e entry) bool { return e == gone })
	return next
}

// differences lists where t is not as wanted.
func (t tree) differences(want tree) []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(t.with(want))) {
		if t[name] != want[name] {
			lines = append(lines, fmt.Sprintf("%q is %v; want %v", name, t[name], want[name]))
		}
	}
	return lines
}

// planted is the time of every planted file. A download waits for a fresh one.
var planted = time.Date(2020, time.January, 2, 3, 4, 5, 0, time.UTC)

// plant creates entries in the node's folder. Each parent must be listed.
func (n *node) plant(entries tree) {
	n.t.Helper()
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		e := entries[name]
		path := filepath.Join(n.dir, name)
		switch e.mode.Type() {
		case fs.ModeSymlink:
			check(n.t, os.Symlink(e.content, path))
		case fs.ModeDir:
			check(n.t, os.MkdirAll(path, 0o700))
		default:
			check(n.t, os.WriteFile(path, []byte(e.content), 0o600))
			check(n.t, os.Chtimes(path, planted, planted))
		}
		if n.hasAccounts() && !e.roots {
			check(n.t, os.Lchown(path, sshtest.TrustedUID, sshtest.TrustedGID))
		}
		if e.mode.Type() != fs.ModeSymlink {
			check(n.t, os.Chmod(path, e.mode))
		}
	}
}

// survey reads the node's folder from this machine's disk.
func (n *node) survey() tree {
	n.t.Helper()
	found := tree{}
	err := filepath.WalkDir(n.dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == n.dir {
			return err
		}
		found[strings.TrimPrefix(path, n.dir+"/")], err = n.readEntry(path)
		return err
	})
	check(n.t, err)
	return found
}

func (n *node) readEntry(path string) (entry, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return gone, err
	}
	e := entry{mode: info.Mode(), roots: n.hasAccounts() && ownerOf(info) == 0}
	switch e.mode.Type() {
	case fs.ModeSymlink:
		e.content, err = os.Readlink(path)
	case 0:
		var content []byte
		content, err = os.ReadFile(path)
		e.content = string(content)
	}
	return e, err
}

// holds wants the node's folder to be exactly this, with nothing left over.
func (n *node) holds(want tree) {
	n.t.Helper()
	for _, line := range n.survey().differences(want) {
		n.t.Error(line)
	}
}
