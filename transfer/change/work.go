package change

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/sshx/files"
)

// An Entry says what a step does to one path. It is on disk before that is done.
type Entry struct {
	Number int    `json:"number"` // among the node's entries; a later line with the same number replaces it
	Step   int    `json:"step"`   // counted from 1; the last, if several were written as one
	Path   string `json:"path"`
	Before State  `json:"before,omitzero"`
	After  State  `json:"after,omitzero"`
	Stage  Stage  `json:"stage"`

	// One of these says how Before comes back, unless it needs no content.
	Content  string `json:"content,omitempty"`  // the digest of the kept file
	Image    string `json:"image,omitempty"`    // the digest of the kept files.Image
	From     string `json:"from,omitempty"`     // the path from which it was moved here
	Appended bool   `json:"appended,omitempty"` // the old content is the start of the new
	Lost     string `json:"lost,omitempty"`     // why it cannot come back

	InPlace bool   `json:"inPlace,omitempty"`
	TempID  string `json:"tempID,omitempty"`  // names the temporary file beside Path
	WasRead bool   `json:"wasRead,omitempty"` // the caller could read the old content unasked
	Diff    string `json:"diff,omitempty"`    // the digest of the diff that was shown, if it could not

	// These are for a step from another package. See Options.Reverse.
	Kind string          `json:"kind,omitempty"`
	Data json.RawMessage `json:"data,omitempty"`
	Kept []string        `json:"kept,omitempty"`
}

// A Stage is how far an entry has come.
type Stage string

const (
	Begun    Stage = "begun" // only a look at the path can tell more
	Done     Stage = "done"
	NotDone  Stage = "not_done"
	Restored Stage = "restored"
)

// stands reports whether there may be something to take back.
func (e *Entry) stands() bool { return e.Stage == Begun || e.Stage == Done }

func (e *Entry) cannotUndo() string {
	return fmt.Sprintf("the change of %q cannot be undone: %s", e.Path, e.Lost)
}

// storable is the entry for the journal. JSON spoils a name that is not UTF-8, and
// an undo would then go to another path.
func (e *Entry) storable() *Entry {
	stored := *e
	if !utf8.ValidString(strings.Join([]string{e.Path, e.From, e.Before.Target, e.After.Target}, " ")) {
		stored.Lost = "it has a name that is not UTF-8"
	}
	return &stored
}

const tempIDBytes = 16

// dropTemp removes what an interrupted step, or its way back, has left beside the path.
func (e *Entry) dropTemp(ctx context.Context, remote *files.Files) error {
	temp, err := remote.Recheck(ctx, files.TempPath(e.Path, e.TempID))
	if err == nil && temp.Info != nil {
		_, err = remote.RemoveAll(ctx, temp)
	}
	return err
}

// A Work is what a step's Apply works with.
type Work struct {
	Files    *files.Files     // as root, if the change is
	At       []files.Location // the step's places as they are now, and locked
	Approved Preview
	// RollingBack says that the step takes back one of the change's own. Nothing
	// is then recorded, and Approved is empty.
	RollingBack bool

	node    *nodeRun
	index   int
	entries []*Entry
}

// Keep stores content privately, and returns its digest. Past the change's limit
// it fails with fault.TooLarge.
func (w *Work) Keep(content []byte) (sum string, err error) {
	sum = digest.Sum(content)
	if err := w.node.journal.makeRoom(sum, int64(len(content))); err != nil {
		return "", err
	}
	return sum, w.node.journal.keep(content)
}

// Kept returns what the change that is being taken back has kept.
func (w *Work) Kept(sum string) ([]byte, error) {
	if w.RollingBack {
		return w.node.journal.kept.Get(sum)
	}
	return w.node.change.Undoes.kept(sum)
}

// Record puts entries on disk. They count as done if Apply then succeeds, and as
// not done if its error says that it had no effect.
func (w *Work) Record(entries ...Entry) error {
	if w.RollingBack {
		return nil
	}
	first := len(w.entries)
	var diffs [][]byte
	for _, entry := range entries {
		w.entries = append(w.entries, w.newEntry(entry))
		if entry.Kind == "" {
			diffs = append(diffs, w.node.shownDiff(w.entries[len(w.entries)-1], w.index)...)
		}
	}
	return w.node.record(diffs, w.entries[first:]...)
}

// Warn tells the caller what a step that succeeded could not do.
func (w *Work) Warn(format string, args ...any) { w.node.warn(fmt.Sprintf(format, args...)) }

func (w *Work) newEntry(entry Entry) *Entry {
	entry.Step = w.index + 1
	entry.Stage = Begun
	entry.WasRead = w.Approved.wasRead
	if entry.TempID == "" && entry.Kind == "" {
		entry.TempID = digest.Random(tempIDBytes)
	}
	return &entry
}

// staging returns Files that name a temporary file as the step's first entry does.
func (w *Work) staging() *files.Files { return w.Files.WithTempID(w.entries[0].TempID) }

// shownDiff returns the diff that the approver saw, for keeping, where an undo may
// be unable to make one from the file. The entry gets its digest.
func (n *nodeRun) shownDiff(entry *Entry, steps ...int) [][]byte {
	var diff string
	for _, index := range steps {
		diff += text.Clip(n.Plan.Steps[index].Preview.Diff, smallFile)
	}
	if diff == "" || entry.WasRead && !n.Plan.outlook.Sudo {
		return nil
	}
	entry.Diff = digest.SumString(diff)
	return [][]byte{[]byte(diff)}
}

// checkExpected refuses a main place that is no longer as the approver saw it.
func (w *Work) checkExpected(ctx context.Context) error {
	return w.node.checkExpected(ctx, w.At[len(w.At)-1], w.Approved.accepted())
}

// planToKeep finds room for a file's content, and names it in the entry. unread
// is why content is nil, if so.
func (w *Work) planToKeep(entry *Entry, content []byte, unread error) error {
	switch {
	case w.Approved.Lost != "":
		entry.Lost = w.Approved.Lost
		return nil
	case entry.Before.size() > MaxKeptFile:
		return w.lose(entry, fault.New(fault.TooLarge, "%s", lostAsTooLarge(entry.Before.size())))
	case content == nil:
		return w.lose(entry, unread)
	}
	if err := w.node.journal.makeRoom(entry.Before.SHA256, int64(len(content))); err != nil {
		return w.lose(entry, err)
	}
	entry.Content = entry.Before.SHA256
	return nil
}

// lose is for what turns out not to be keepable. A file tool goes on, if the form
// said that it might come to this or no size could have told. All else stops.
func (w *Work) lose(entry *Entry, cause error) error {
	isLarge := fault.Is(cause, fault.TooLarge)
	if !isLarge && !fault.Is(cause, fault.PermissionDenied, fault.FileChanged, fault.SFTPFailed) {
		return cause
	}
	if !w.node.alone() || isLarge && !w.Approved.Unseen && !w.node.change.Unasked {
		return Within(fmt.Sprintf("%q was left alone, because it cannot be kept for a way back and no approver was told so", entry.Path), cause)
	}
	entry.Lost = lostAsUnreadable
	if isLarge {
		entry.Lost = "what it replaced was too large to keep"
	}
	return nil
}

// keepFile starts the entry for a file whose content is about to be replaced.
// content is nil if it has not been read.
func (w *Work) keepFile(ctx context.Context, at files.Location, content []byte) (entry Entry, err error) {
	entry = Entry{Path: at.Path, Before: glance(at)}
	if content == nil && w.Approved.Lost == "" {
		content, err = readWhole(ctx, w.Files, at, MaxKeptFile)
	}
	if content != nil {
		entry.Before = fileState(at.Info, content)
	}
	if err := w.planToKeep(&entry, content, err); err != nil || entry.Content == "" {
		return entry, err
	}
	return entry, w.node.journal.keep(content)
}

// keepImage starts the entry for whatever is about to lose its name.
func (w *Work) keepImage(ctx context.Context, at files.Location) (Entry, error) {
	entry := Entry{Path: at.Path, Before: glance(at), Lost: w.Approved.Lost}
	if at.Info == nil {
		entry.Lost = ""
		return entry, nil
	}
	if entry.Lost != "" {
		return entry, nil
	}
	if entry.Before.Kind == Special {
		return entry, w.lose(&entry, fault.New(fault.SFTPFailed, "it is a device, pipe or socket"))
	}
	limit := int64(MaxKeptFile)
	if at.IsDir() {
		limit = MaxKeptChange
	}
	image, err := w.Files.Capture(ctx, at, limit)
	if err != nil {
		return entry, w.lose(&entry, err)
	}
	entry.Before = imageState(at, image)
	encoded := image.Encode()
	sum := digest.Sum(encoded)
	if err := w.node.journal.makeRoom(sum, image.Bytes()); err != nil {
		return entry, w.lose(&entry, err)
	}
	entry.Image = sum
	for _, unkept := range image.Unkept {
		w.Warn("if %q is brought back, %s", at.Path, unkept)
	}
	return entry, w.node.journal.keep(encoded)
}

// reserve takes a share of the memory for what is at a place, before it is read.
func (w *Work) reserve(ctx context.Context, at files.Location) (release func(), err error) {
	size := max(glance(at).size(), w.Approved.Keep)
	if at.IsDir() && (w.Approved.Unseen || w.RollingBack) {
		size = MaxKeptChange
	}
	if w.Approved.Lost != "" {
		size = 0
	}
	return w.node.engine.reserve(ctx, size)
}
