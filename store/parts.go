package store

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"xops/internal/base/order"
)

// rotatedDigits is the width of the number in the names that Audit gives.
const rotatedDigits = 12

// A part is one file of the log. Names do not tell the order, since logrotate
// counts backwards or uses dates; the first line does.
type part struct {
	path  string
	info  fs.FileInfo
	first position
	began time.Time // when the first line was written
}

// findRotated lists the rotated files of a log, oldest first. They lie beside it
// or in oldDir. Files that have such a name and cannot be read as audit lines
// are returned as unusable, each with the reason.
func findRotated(logPath, oldDir string) (parts []part, unusable []error, err error) {
	dirs := []string{filepath.Dir(logPath)}
	if oldDir != "" {
		dirs = append(dirs, oldDir)
	}
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		for _, entry := range entries {
			if !isRotatedName(entry.Name(), filepath.Base(logPath)) {
				continue
			}
			p, err := readPart(filepath.Join(dir, entry.Name()))
			switch {
			case err == nil:
				parts = append(parts, p)
			case err != errNoLines:
				unusable = append(unusable, err)
			}
		}
	}
	order.Sort(parts, compareParts)
	// A file and its copy lie side by side while logrotate compresses.
	parts = slices.CompactFunc(parts, func(a, b part) bool { return a.first == b.first })
	return parts, unusable, nil
}

// compareParts orders by first line, and puts the largest of copies first.
func compareParts(a, b part) int {
	return cmp.Or(
		cmp.Compare(a.first.seq, b.first.seq),
		a.began.Compare(b.began),
		cmp.Compare(b.info.Size(), a.info.Size()),
	)
}

// isRotatedName accepts the log's name with a number or a date added, at the end
// or before the extension: audit.log.1, audit.log-20270131.gz, audit.1.log.
func isRotatedName(name, logName string) bool {
	if rest, ok := strings.CutPrefix(name, logName); ok {
		return startsWithNumber(rest)
	}
	extension := filepath.Ext(logName)
	rest, ok := strings.CutPrefix(name, strings.TrimSuffix(logName, extension))
	// Another gateway's log may well be called audit-2.log, so only a dot counts here.
	return ok && strings.HasPrefix(rest, ".") && startsWithNumber(rest) && strings.Contains(rest, extension)
}

func startsWithNumber(suffix string) bool {
	return len(suffix) >= 2 && strings.Contains(".-_", suffix[:1]) && strings.Contains("0123456789", suffix[1:2])
}

var (
	errNoLines  = errors.New("the file has no whole line")
	errStopScan = errors.New("enough was read")
	errBadSeal  = errors.New("it does not match its hash, so it was changed or is in another format")
)

// readPart reads the first line of a rotated file.
func readPart(path string) (part, error) {
	info, err := os.Stat(path)
	if err != nil {
		return part{}, err
	}
	if !info.Mode().IsRegular() { // opening a FIFO would hang
		return part{}, fmt.Errorf("%s is not an ordinary file", path)
	}
	p := part{path: path, info: info}
	err = p.scan(func(line []byte) error {
		first, _, ok := unseal(line)
		if !ok {
			return errBadSeal
		}
		entry, err := newDecoder().decode(line)
		if err != nil {
			return err
		}
		p.first = first
		p.began = entry.Time
		return errStopScan
	})
	switch {
	case errors.Is(err, errStopScan):
		return p, nil
	case err == nil:
		return part{}, errNoLines
	}
	return part{}, err
}

func (p part) scan(visit func(line []byte) error) error {
	f, err := os.Open(p.path)
	if err != nil {
		return err
	}
	defer f.Close()
	return scanFile(f, visit)
}

// scanFile visits the whole lines of a file from its start. The file may be
// compressed with gzip.
func scanFile(f *os.File, visit func(line []byte) error) error {
	const toTheEnd = 1 << 62
	var content io.Reader = io.NewSectionReader(f, 0, toTheEnd)
	if strings.HasSuffix(f.Name(), ".gz") {
		unzipped, err := gzip.NewReader(content)
		if err != nil {
			return fmt.Errorf("%s: %w", f.Name(), err)
		}
		content = unzipped
	}
	lines := bufio.NewReaderSize(content, maxAuditLine)
	for n := 1; ; n++ {
		line, err := lines.ReadSlice('\n')
		switch {
		case err == nil:
			err = visit(line[:len(line)-1])
		case err == io.EOF && isTorn(line):
			return nil
		case err == io.EOF:
			err = errors.New("it is no audit line")
		case err == bufio.ErrBufferFull:
			err = errors.New("it is over 2 MiB, which no audit line is")
		}
		if err != nil {
			return fmt.Errorf("%s line %d: %w", f.Name(), n, err)
		}
	}
}
