package store

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"xops/internal/base/localfile"
	"xops/internal/base/text"
)

// MaxJournal is the size limit of a journal.
const MaxJournal = 32 << 20

// A Journal is a file of JSON lines that one process at a time holds and appends
// to, and that any may read. The hold ends with Close, or with the process.
type Journal struct {
	file     *os.File
	path     string // which only the holder changes, by Move
	syncName func() error

	mu   sync.Mutex
	size int64 // of the whole lines
}

func newJournal(file *os.File, size int) *Journal {
	syncName := sync.OnceValue(func() error { return SyncDir(filepath.Dir(file.Name())) })
	return &Journal{file: file, path: file.Name(), syncName: syncName, size: int64(size)}
}

// CreateJournal makes and holds an empty journal, and its directory. Until it has
// a line, another process may claim it for a moment, and must leave it alone.
func CreateJournal(path string) (*Journal, error) {
	if err := MakeDir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, privateFile)
	if err != nil {
		return nil, err
	}
	if err := waitLockFile(file); err != nil {
		file.Close()
		return nil, err
	}
	return newJournal(file, 0), nil
}

// ClaimJournal holds a journal that exists, and returns its lines. The error is
// ErrLocked if another holds it.
func ClaimJournal(path string) (*Journal, [][]byte, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, nil, err
	}
	data, err := lockAndRead(file)
	if err != nil {
		file.Close()
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return newJournal(file, bytes.LastIndexByte(data, '\n')+1), Lines(data), nil
}

func lockAndRead(file *os.File) ([]byte, error) {
	if err := tryLockFile(file); err != nil {
		return nil, err
	}
	// The last holder may have removed it since it was opened.
	info, err := os.Lstat(file.Name())
	if err != nil {
		return nil, fs.ErrNotExist
	}
	if !info.Mode().IsRegular() || info.Size() > MaxJournal {
		return nil, errors.New("not an ordinary file of at most 32 MiB")
	}
	return io.ReadAll(file)
}

// Append adds lines, over a torn one if there is that. They outlive the process
// at once, and a power cut after Sync.
func (j *Journal) Append(values ...any) error {
	lines, err := encodeLines(values)
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.size+int64(len(lines)) > MaxJournal {
		return fmt.Errorf("%s would exceed 32 MiB", j.file.Name())
	}
	if _, err := j.file.WriteAt(lines, j.size); err != nil {
		return errors.Join(err, j.file.Truncate(j.size))
	}
	j.size += int64(len(lines))
	return nil
}

func encodeLines(values []any) (lines []byte, err error) {
	for _, value := range values {
		line, err := text.JSON(value)
		if err != nil {
			return nil, err
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines, nil
}

// Sync makes the journal durable. It takes no lock, so that the kernel can serve
// many callers with one write.
func (j *Journal) Sync() error {
	if err := j.file.Sync(); err != nil {
		return err
	}
	return j.syncName()
}

// Close lets another process claim the journal.
func (j *Journal) Close() error { return j.file.Close() }

// Move gives a journal that is no longer written another path, and goes on holding it.
func (j *Journal) Move(path string) error {
	if err := MakeDir(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Rename(j.path, path); err != nil {
		return err
	}
	j.path = path
	return nil
}

// Remove deletes the journal, and closes it.
func (j *Journal) Remove() error {
	err := os.Remove(j.path)
	j.file.Close()
	if err != nil {
		return os.Remove(j.path) // Windows removes no open file
	}
	return nil
}

// ReadJournal returns the whole lines of a journal, held or not.
func ReadJournal(path string) ([][]byte, error) {
	data, err := localfile.Read(path, MaxJournal)
	if err != nil {
		return nil, err
	}
	return Lines(data), nil
}

// ReadFirstLine returns the first line of a journal, and reads little more.
func ReadFirstLine(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return bufio.NewReader(io.LimitReader(file, MaxJournal)).ReadBytes('\n')
}

// WriteJournal puts a whole journal at path in one durable step. Only one
// process may write that path at a time.
func WriteJournal(path string, values ...any) error {
	lines, err := encodeLines(values)
	if err != nil {
		return err
	}
	if err := MakeDir(filepath.Dir(path)); err != nil {
		return err
	}
	staged := path + ".new"
	file, err := os.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, privateFile)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(staged, path)
	}
	if err != nil {
		os.Remove(staged)
		return err
	}
	return SyncDir(filepath.Dir(path))
}
