package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// A Log names an audit log for reading.
type Log struct {
	Path   string
	OldDir string // where rotated files lie, if not only beside Path
}

// CheckExists returns an error if there is neither the log nor a rotated file of it.
func (l Log) CheckExists() error {
	_, err := os.Stat(l.Path)
	if errors.Is(err, fs.ErrNotExist) {
		if parts, _, _ := findRotated(l.Path, l.OldDir); len(parts) > 0 {
			return nil
		}
	}
	return err
}

// A logView is the parts of a log as they were at one moment.
type logView struct {
	noted    position // the head that the lock file had
	rotated  []part
	unusable []error
	live     *os.File // nil if there is none
}

// open goes from the newest to the oldest, as the log may be rotated meanwhile.
func (l Log) open() (*logView, error) {
	view := &logView{noted: chainStart}
	if lock, err := os.Open(lockPath(l.Path)); err == nil {
		view.noted = notedHead(lock)
		lock.Close()
	}
	if info, err := os.Stat(l.Path); err == nil && !info.Mode().IsRegular() { // opening a FIFO would hang
		return nil, fmt.Errorf("%s is not an ordinary file", l.Path)
	}
	live, err := os.Open(l.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	view.live = live
	view.rotated, view.unusable, err = findRotated(l.Path, l.OldDir)
	if err != nil {
		view.close()
		return nil, err
	}
	// A part that starts as the live file does is that file under a new name, or
	// a copy. What follows it was written after we began.
	liveFirst := view.firstLive()
	if i := slices.IndexFunc(view.rotated, func(p part) bool { return p.first == liveFirst }); i >= 0 {
		view.rotated = view.rotated[:i]
	}
	return view, nil
}

// firstLive is the first line of the live file, or zero if it has no sound one.
func (v *logView) firstLive() (first position) {
	if v.live != nil {
		scanFile(v.live, func(line []byte) error {
			first, _, _ = unseal(line)
			return errStopScan
		})
	}
	return first
}

func (v *logView) close() {
	if v.live != nil {
		v.live.Close()
	}
}

// scan visits every whole line, oldest first.
func (v *logView) scan(visit func(line []byte) error) error {
	for _, p := range v.rotated {
		if err := p.scan(visit); err != nil {
			return err
		}
	}
	if v.live == nil {
		return nil
	}
	return scanFile(v.live, visit)
}

// Read visits every entry, oldest first, with the line it came from. It also
// returns why it left out any file that is named like a rotated one.
func (l Log) Read(visit func(e Entry, line []byte) error) (skipped []error, err error) {
	view, err := l.open()
	if err != nil {
		return nil, err
	}
	defer view.close()
	decoder := newDecoder()
	return view.unusable, view.scan(func(line []byte) error {
		entry, err := decoder.decode(line)
		if err != nil {
			return err
		}
		return visit(entry, line)
	})
}

// ReadAfter visits the entries that follow line number seq of the chain, and
// returns the number of the last. That lets a reader follow a growing log.
func (l Log) ReadAfter(seq int64, visit func(e Entry)) (last int64, err error) {
	view, err := l.open()
	if err != nil {
		return seq, err
	}
	defer view.close()
	if live := view.firstLive(); live.seq > 0 && live.seq <= seq+1 {
		view.rotated = nil
	}
	for len(view.rotated) > 1 && view.rotated[1].first.seq <= seq+1 {
		view.rotated = view.rotated[1:]
	}
	decoder := newDecoder()
	last = seq
	err = view.scan(func(line []byte) error {
		n := seqOf(line)
		if n <= seq {
			return nil
		}
		entry, err := decoder.decode(line)
		if err == nil {
			visit(entry)
			last = n
		}
		return err
	})
	return last, err
}

// ReadAudit is [Log.Read] for a log whose parts must all be readable.
func ReadAudit(path string, visit func(e Entry, line []byte) error) error {
	skipped, err := Log{Path: path}.Read(visit)
	return errors.Join(err, errors.Join(skipped...))
}

// VerifyAudit is [Log.Verify] for a log whose parts lie together.
func VerifyAudit(path, from, kept string) (lines int64, head string, err error) {
	verified, err := Log{Path: path}.Verify(from, kept)
	return verified.Lines, verified.Head, err
}

// Verified is as much of a chain as was found sound.
type Verified struct {
	Lines   int64
	Head    string  // the hash of the last of them
	Skipped []error // as for [Log.Read]
}

// Verify checks the chain through all parts. It must reach back to the very
// first line or, if older parts were archived, to the hash from. If kept is set,
// some line must have that hash: that is how a cut or rewritten end shows.
func (l Log) Verify(from, kept string) (Verified, error) {
	view, err := l.open()
	if err != nil {
		return Verified{}, err
	}
	defer view.close()

	v := verifier{head: chainStart, from: from, kept: kept}
	if from != "" {
		v.head.hash = from
	}
	err = view.scan(v.next)
	if err == nil {
		err = v.finish(l.Path, view)
	}
	return Verified{Lines: v.lines, Head: v.head.hash, Skipped: view.unusable}, err
}

// A verifier follows the chain line by line.
type verifier struct {
	from, kept       string
	sawFrom, sawKept bool
	lines            int64
	head             position
}

func (v *verifier) next(line []byte) error {
	at, prevHash, ok := unseal(line)
	if !ok {
		return errBadSeal
	}
	// With from, the log may start anywhere, so long as that hash turns up.
	mayStartHere := v.lines == 0 && v.from != ""
	if prevHash != v.head.hash && !mayStartHere {
		return v.explainBreak(at, prevHash)
	}
	v.sawFrom = v.sawFrom || v.from == prevHash || v.from == at.hash
	v.sawKept = v.sawKept || v.kept == at.hash
	v.head = at
	v.lines++
	return nil
}

func (v *verifier) explainBreak(at position, prevHash string) error {
	switch {
	case v.lines == 0 && at.seq > 1:
		return fmt.Errorf("%s missing before it; put back the rotated files, or if they were archived, "+
			"check that they end in this hash and pass it: --from %s", entriesAre(1, at.seq-1), prevHash)
	case at.seq > v.head.seq+1:
		return fmt.Errorf("%s missing before it, so lines or a rotated file were removed or moved",
			entriesAre(v.head.seq+1, at.seq-1))
	case v.lines > 0 && prevHash == chainStart.hash:
		return errors.New("a second chain starts here; put each chain's files in a directory of their own to verify them")
	}
	return errors.New("it does not follow the line before, so lines were removed, added or moved here")
}

// finish checks what only the end of the chain can show.
func (v *verifier) finish(path string, view *logView) error {
	if v.lines > 0 && v.from != "" && !v.sawFrom {
		return fmt.Errorf("no line of %s has or follows the hash given as --from, so lines after it are missing", path)
	}
	// A log with lines is its own witness: after a power cut, or in a copy of a
	// busy directory, the note may be ahead of it.
	liveIsEmpty := view.firstLive() == position{}
	if liveIsEmpty && view.noted.seq > v.head.seq && view.noted.hash != v.head.hash {
		return fmt.Errorf("%s is missing or empty, and %s in no rotated file; put back the file that was moved",
			path, entriesAre(v.head.seq+1, view.noted.seq))
	}
	if v.kept != "" && v.kept != v.from && !v.sawKept {
		return fmt.Errorf("no line of %s has the kept hash, so its end was cut off or rewritten", path)
	}
	return nil
}

func entriesAre(first, last int64) string {
	if first == last {
		return fmt.Sprintf("entry %d is", first)
	}
	return fmt.Sprintf("entries %d to %d are", first, last)
}
