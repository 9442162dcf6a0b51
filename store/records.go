// Package store keeps what must outlive a crash: one small append-only file
// per task or approval, and the hash-chained audit log. A write that has
// returned is on disk, and a torn last line is the only damage tolerated.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"xops/internal/base/text"
)

// MaxRecord is the size limit of one record file.
const MaxRecord = 64 << 10

const recordSuffix = ".json"

// ErrTooLarge refuses one line before anything is written; the store is unharmed.
var ErrTooLarge = errors.New("record would exceed 64 KiB")

// Records is a directory of files named ID.json, each a list of JSON lines.
// IDs are lower-case hex. Callers let only one writer at a record at a time.
type Records struct {
	Dir     string
	Reserve int // bytes that Create keeps free for later lines
}

func (r Records) path(id string) (string, error) {
	if !isID(id) {
		return "", fmt.Errorf("no record %q: %w", text.Clip(id, 80), fs.ErrNotExist)
	}
	return filepath.Join(r.Dir, id+recordSuffix), nil
}

func isID(id string) bool {
	return id != "" && len(id) <= 64 && strings.Trim(id, "0123456789abcdef") == ""
}

// Create makes a record with its first line, in a directory that exists.
func (r Records) Create(id string, first any) error {
	line, err := text.JSON(first)
	if err != nil {
		return err
	}
	if len(line) >= MaxRecord-r.Reserve {
		return ErrTooLarge
	}
	path, err := r.path(id)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(putLine(f, 0, line), f.Close(), SyncDir(r.Dir)); err != nil {
		os.Remove(path)
		return err
	}
	return nil
}

// Append adds a line, in place of a torn one if a crash left that.
func (r Records) Append(id string, next any) error {
	line, err := text.JSON(next)
	if err != nil {
		return err
	}
	f, data, err := r.open(id, os.O_RDWR)
	if err != nil {
		return err
	}
	defer f.Close()
	end := bytes.LastIndexByte(data, '\n') + 1
	if end+len(line) >= MaxRecord {
		return ErrTooLarge
	}
	if end < len(data) {
		if err := f.Truncate(int64(end)); err != nil {
			return err
		}
	}
	return putLine(f, end, line)
}

func putLine(f *os.File, at int, line []byte) error {
	if _, err := f.WriteAt(append(line, '\n'), int64(at)); err != nil {
		return err
	}
	return f.Sync()
}

// Read returns a record's bytes; Lines splits them.
func (r Records) Read(id string) ([]byte, error) {
	f, data, err := r.open(id, os.O_RDONLY)
	if err == nil {
		f.Close()
	}
	return data, err
}

func (r Records) open(id string, flag int) (*os.File, []byte, error) {
	path, err := r.path(id)
	if err != nil {
		return nil, nil, err
	}
	// Opening a FIFO would hang, and a link could point anywhere.
	if info, err := os.Lstat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > MaxRecord) {
		return nil, nil, fmt.Errorf("%s is not an ordinary file of at most 64 KiB", path)
	}
	f, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return nil, nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, MaxRecord))
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, data, nil
}

// Lines returns the complete lines of a record. There are none if Create was
// cut short, and then nobody was ever told that the record exists.
func Lines(data []byte) [][]byte {
	lines := bytes.Split(data, []byte("\n"))
	return lines[:len(lines)-1]
}

// IDs lists the records in order. A missing directory has none, and files
// with other names are left alone.
func (r Records) IDs() ([]string, error) {
	entries, err := os.ReadDir(r.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, e := range entries {
		if id, ok := strings.CutSuffix(e.Name(), recordSuffix); ok && isID(id) {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Remove deletes records for good.
func (r Records) Remove(ids ...string) error {
	if len(ids) == 0 {
		return nil
	}
	var errs []error
	for _, id := range ids {
		path, err := r.path(id)
		if err == nil {
			err = os.Remove(path)
		}
		errs = append(errs, err)
	}
	return errors.Join(append(errs, SyncDir(r.Dir))...)
}

// MakeDir makes dir and its parents, private to this account, so that they
// survive a crash.
func MakeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	if err := MakeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(filepath.Dir(dir))
}
