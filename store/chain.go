package store

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"xops/internal/base/digest"
)

// Every audit line ends with its seal:
//
//	,"seq":N,"prev":"HASH OF LINE N-1","hash":"SHA-256 OF ALL BEFORE THIS KEY"}
const (
	seqKey, prevKey, hashKey, sealEnd = `,"seq":`, `,"prev":"`, `,"hash":"`, `"}`

	hashDigits    = 64
	maxSeal       = 256
	rotatedDigits = 12
)

var linePrefix = fmt.Appendf(nil, `{"v":%d,`, auditVersion)

// A link is one line's place in the chain.
type link struct {
	seq  int64
	hash string
}

var origin = link{0, strings.Repeat("0", hashDigits)}

// seal appends body, a JSON object, to out as the line that follows l.
func (l link) seal(out, body []byte) ([]byte, link) {
	start := len(out)
	out = fmt.Appendf(append(out, body[:len(body)-1]...), `%s%d%s%s"`, seqKey, l.seq+1, prevKey, l.hash)
	next := link{l.seq + 1, digest.Sum(out[start:])}
	return append(out, hashKey+next.hash+sealEnd+"\n"...), next
}

// unseal checks a line against its own hash, and returns the hash it follows.
func unseal(line []byte) (l link, prev string, ok bool) {
	hashAt := len(line) - len(hashKey) - hashDigits - len(sealEnd)
	prevAt := hashAt - len(prevKey) - hashDigits - 1
	if prevAt < 0 || !bytes.HasPrefix(line, linePrefix) {
		return l, "", false
	}
	l.hash = digest.Sum(line[:hashAt])
	seq := line[bytes.LastIndexByte(line[:prevAt], ':')+1 : prevAt]
	l.seq, _ = strconv.ParseInt(string(seq), 10, 64)
	ok = l.seq > 0 && string(line[hashAt:]) == hashKey+l.hash+sealEnd
	return l, string(line[prevAt+len(prevKey) : hashAt-1]), ok
}

// isTorn reports whether a crash can have left this much of a line. Some file
// systems leave zeros where data never arrived.
func isTorn(rest []byte) bool {
	rest = bytes.TrimRight(rest, "\x00")
	return bytes.HasPrefix(rest, linePrefix) || bytes.HasPrefix(linePrefix, rest)
}

// rotated lists the older files of the log, oldest first.
func rotated(path string) ([]string, error) {
	dir, base := filepath.Dir(path), filepath.Base(path)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var old []string
	for _, e := range entries {
		if n, ok := strings.CutPrefix(e.Name(), base+"."); ok && len(n) == rotatedDigits && strings.Trim(n, "0123456789") == "" {
			old = append(old, filepath.Join(dir, e.Name()))
		}
	}
	return old, err
}

// scan visits every whole line of the log, oldest first, without locking it.
func scan(path string, visit func(line []byte) error) error {
	// The current file is opened first, as it may be rotated while we read.
	var current fs.FileInfo
	live, err := os.Open(path)
	if err == nil {
		defer live.Close()
		current, err = live.Stat()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	old, err := rotated(path)
	if err != nil {
		return err
	}
	for _, name := range old {
		if info, err := os.Stat(name); err == nil && os.SameFile(info, current) {
			break
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(scanFile(f, false, visit), f.Close()); err != nil {
			return err
		}
	}
	if current == nil {
		return nil
	}
	return scanFile(live, true, visit)
}

func scanFile(f *os.File, mayBeTorn bool, visit func(line []byte) error) error {
	r := bufio.NewReaderSize(f, maxAuditLine)
	for n := 1; ; n++ {
		line, err := r.ReadSlice('\n')
		switch {
		case err == io.EOF && (len(line) == 0 || mayBeTorn && isTorn(line)):
			return nil
		case err == io.EOF:
			err = errors.New("it is cut short")
		case err == nil:
			err = visit(line[:len(line)-1])
		}
		if err != nil {
			return fmt.Errorf("%s line %d: %w", f.Name(), n, err)
		}
	}
}

// ReadAudit visits every entry, oldest first, with the line it came from.
func ReadAudit(path string, visit func(e Entry, line []byte) error) error {
	return scan(path, func(line []byte) error {
		var e Entry
		if err := json.Unmarshal(line, &e); err != nil {
			return err
		}
		if e.Version != auditVersion {
			return fmt.Errorf("format version %d is not one that this xops reads", e.Version)
		}
		return visit(e, line)
	})
}

// VerifyAudit checks the chain and returns its length and last hash. It must
// start at the very first line, or after the hash from if older files were
// archived. If kept is set, some line must have that hash: that is how a cut
// or rewritten end shows.
func VerifyAudit(path, from, kept string) (lines int64, head string, err error) {
	head = origin.hash
	if from != "" {
		head = from
	}
	found := kept == "" || kept == head
	err = scan(path, func(line []byte) error {
		l, prev, ok := unseal(line)
		switch {
		case !ok:
			return errors.New("it does not match its hash, so it was changed or is in another format")
		case prev != head && lines == 0:
			return fmt.Errorf("it is entry %d and the lines before it are missing; if they were archived, pass their last hash as --from", l.seq)
		case prev != head:
			return errors.New("it does not follow the line before, so lines were removed, added or moved here")
		}
		lines, head, found = lines+1, l.hash, found || l.hash == kept
		return nil
	})
	if err == nil && !found {
		err = fmt.Errorf("no line of %s has the kept hash, so its end was cut off or rewritten", path)
	}
	return lines, head, err
}
