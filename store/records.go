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

const (
	recordSuffix = ".json"
	maxIDLength  = 64
)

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
		return "", fmt.Errorf("no record %q: %w", text.Clip(id, maxIDLength), fs.ErrNotExist)
	}
	return filepath.Join(r.Dir, id+recordSuffix), nil
}

func isID(id string) bool {
	return id != "" && len(id) <= maxIDLength && strings.Trim(id, "0123456789abcdef") == ""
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
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, privateFile)
	if err != nil {
		return err
	}
	defer f.Close()
	err = putLine(f, 0, line)
	if err == nil {
		err = SyncDir(r.Dir)
	}
	if err != nil {
		f.Close() // Windows removes no open file
		os.Remove(path)
	}
	return err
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
	if err != nil {
		return nil, err
	}
	f.Close()
	return data, nil
}

// open returns a record with all that it holds.
func (r Records) open(id string, flag int) (*os.File, []byte, error) {
	path, err := r.path(id)
	if err != nil {
		return nil, nil, err
	}
	// Opening a FIFO would hang, and a link could point anywhere.
	info, err := os.Lstat(path)
	if err == nil && (!info.Mode().IsRegular() || info.Size() > MaxRecord) {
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
	errs = append(errs, SyncDir(r.Dir))
	return errors.Join(errs...)
}
