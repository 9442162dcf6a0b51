package store

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
)

// The head is the position of the last line written. This file finds it: at the
// end of the log, or elsewhere once the log has been rotated.

const firstTailRead = 4 << 10 // holds most lines

// A logEnd is how the log ends.
type logEnd struct {
	size int64    // up to the end of the last whole line; 0 if there is none
	head position // that line
	torn bool     // part of a line follows, for which no Write has returned nil
}

// readEnd refuses a log that ends in anything but an audit line, whole or torn.
func readEnd(log *os.File) (logEnd, error) {
	tail, offset, err := readTail(log)
	if err != nil {
		return logEnd{}, err
	}
	wholeLines := bytes.LastIndexByte(tail, '\n') + 1
	rest := tail[wholeLines:]
	if !isTorn(rest) {
		return logEnd{}, fmt.Errorf("%s ends in text that is no audit line; move the file away", log.Name())
	}
	end := logEnd{size: offset + int64(wholeLines), torn: len(rest) > 0}
	if wholeLines == 0 {
		return end, nil
	}
	lines := tail[:wholeLines-1]
	head, _, ok := unseal(lines[bytes.LastIndexByte(lines, '\n')+1:])
	if !ok {
		return logEnd{}, fmt.Errorf("the last line of %s is damaged or in another format; "+
			"check it with `xops audit verify`, then move the file away", log.Name())
	}
	end.head = head
	return end, nil
}

// readTail returns enough of the end of a file to hold its last whole line.
func readTail(f *os.File) (tail []byte, offset int64, err error) {
	info, err := f.Stat()
	if err != nil {
		return nil, 0, err
	}
	// The most that is needed is one whole line and one torn line.
	for length := int64(firstTailRead); length <= 2*maxAuditLine; length *= 4 {
		offset = max(info.Size()-length, 0)
		tail = make([]byte, info.Size()-offset)
		n, err := f.ReadAt(tail, offset)
		if err == io.EOF {
			return readTail(f) // it was truncated just now
		}
		if err != nil {
			return nil, 0, err
		}
		if offset == 0 || bytes.Count(tail[:n], []byte("\n")) >= 2 {
			return tail, offset, nil
		}
	}
	return nil, 0, fmt.Errorf("%s ends in a line of over 2 MiB; move the file away", f.Name())
}

func lockPath(logPath string) string { return logPath + ".lock" }

// The note in the lock file has a fixed length, so that it is replaced in place,
// even on a full disk.
const (
	noteFormat = "%020d %s\n"
	noteLength = 20 + len(" ") + hashDigits + len("\n")
)

// noteHead writes the head into the lock file. The note is not synced, which
// would double the cost of a line: after a power cut the log itself tells.
func noteHead(lock *os.File, head position) error {
	_, err := lock.WriteAt(fmt.Appendf(nil, noteFormat, head.seq, head.hash), 0)
	return err
}

// notedHead reads the note, and returns chainStart if there is none.
func notedHead(lock *os.File) position {
	var head position
	note := io.NewSectionReader(lock, 0, int64(noteLength))
	_, err := fmt.Fscanf(note, "%d %s\n", &head.seq, &head.hash)
	if err != nil || len(head.hash) != hashDigits {
		return chainStart
	}
	return head
}

// rotatedHead returns the last sound line of the newest rotated file, or
// chainStart. A file that cannot be read must not stop the log, and is left for
// VerifyAudit to report.
func rotatedHead(logPath string) position {
	head := chainStart
	parts, _, _ := findRotated(logPath, "")
	if len(parts) == 0 {
		return head
	}
	newest := slices.MaxFunc(parts, func(a, b part) int { return a.began.Compare(b.began) })
	newest.scan(func(line []byte) error {
		if at, _, ok := unseal(line); ok {
			head = at
		}
		return nil
	})
	return head
}
