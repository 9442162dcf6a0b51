package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/digest"
)

// cleanupGrace is how long tidying up may go on once its context has ended.
const cleanupGrace = 2 * time.Second

// TempPath names a temporary file beside its destination.
func TempPath(dest, id string) string { return path.Join(path.Dir(dest), ".xops-transfer-"+id+".tmp") }

func randomTempPath(dest string) string { return TempPath(dest, digest.Random(16)) }

// tempPathOr is TempPath, with a random ID in the place of none.
func tempPathOr(dest, id string) string { return TempPath(dest, cmp.Or(id, digest.Random(16))) }

// A Staged is a temporary file or tree on its way to a destination. Every write,
// copy and upload is one: it is staged, filled, committed, and in any case ended
// by Abort. All its steps use the channel that created it.
type Staged struct {
	client *client
	dest   string
	temp   string

	file    *newFile // nil unless temp is a file that we opened
	created Location // that file, as it was at first
	tree    []Entry  // what temp holds if it is a directory, parents first

	// What the last look must find at dest.
	overwrite bool      // a file may be there
	old       *FileInfo // unless nil, a file with this owner and mode must be
	expect    []byte    // unless nil, it must hold this
	unchanged bool      // it must also have old's size and time

	mayRemove permitCheck
	exists    bool // temp may be on the node
	unknown   bool // the commit was sent, and not answered
	ended     bool

	// For uploads.
	route      *route
	size       int64
	access     Access
	replaced   *FileInfo   // the file that is replaced, if there is one
	inspection *inspection // of that file
	warnings   []string
}

// StageOptions describe an upload.
type StageOptions struct {
	ID        string // the temporary file is TempPath(dest, ID)
	Size      int64
	Overwrite bool
	Access    Access    // given to the file once it is whole, and before it is synced
	Replaces  *FileInfo // unless nil, the commit must find a file with this mode and owner
	Progress  func()    // unless nil, called from any goroutine when the node has taken data
}

// Stage creates a temporary file with mode 0600 beside a resolved path. After an
// error no file is left, unless errors.Is(err, ErrLeftover).
func (f *Files) Stage(ctx context.Context, dest string, o StageOptions) (*Staged, error) {
	r, err := f.routeFor(ctx, o.Size)
	if err != nil {
		return nil, err
	}
	if r.startsTooSoon() && !r.client.isOpenSSH {
		r.release()
		return f.stageOnOneLane(ctx, dest, o)
	}
	s, err := f.stageOn(ctx, r, dest, o)
	if err != nil || !r.startsTooSoon() || s.canSpread() {
		return s, err
	}
	// Only now is the directory known. If the server removes nothing, the file stays where it is.
	if s.removeTemp(ctx) != nil {
		return s, nil
	}
	s.leave(ctx)
	return f.stageOnOneLane(ctx, dest, o)
}

func (f *Files) stageOnOneLane(ctx context.Context, dest string, o StageOptions) (*Staged, error) {
	r, err := f.oneLaneRoute(ctx)
	if err != nil {
		return nil, err
	}
	return f.stageOn(ctx, r, dest, o)
}

// stageOn takes over the route.
func (f *Files) stageOn(ctx context.Context, r *route, dest string, o StageOptions) (*Staged, error) {
	var existing lookup
	var inspecting *inspection
	if o.Overwrite {
		existing = r.client.look(dest)
		inspecting = f.beginInspection(ctx, r.client)
	}
	s, err := r.client.stage(ctx, dest, TempPath(dest, o.ID), privateMode)
	if err != nil {
		inspecting.stop()
		r.release()
		return nil, err
	}
	s.route = r
	s.size = o.Size
	s.access = o.Access
	s.old = o.Replaces
	s.overwrite = o.Overwrite
	s.file.first.progress = o.Progress
	s.file.stripes = newStripes(s.file.first)
	if mode := s.created.Info.Mode; !isPrivate(mode) && o.Access.Mode == nil {
		s.warn("the server ignored mode 0600, so %q has mode %04o", dest, mode.Perm())
	}
	if !o.Overwrite {
		return s, nil
	}
	s.replaced, err = existing.info(ctx)
	if err != nil {
		inspecting.stop() // nothing is there to lose
		return s, nil
	}
	inspecting.examine(inspectionTarget{name: dest, temp: s.temp})
	s.inspection = inspecting
	return s, nil
}

// staging is a Staged whose temp the caller creates.
func (c *client) staging(dest, temp string) *Staged {
	return &Staged{client: c, dest: dest, temp: temp, exists: true}
}

// stage creates temp as an empty file.
func (c *client) stage(ctx context.Context, dest, temp string, mode fs.FileMode) (*Staged, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if !c.isOpenSSH { // it may ignore "exclusive", and empty what is there
		if err := c.absent(ctx, temp); err != nil {
			return nil, err
		}
	}
	open := c.create(temp, mode)
	if !c.isOpenSSH { // it may take the look below before the open
		open.handle(ctx)
	}
	created, pathErr := c.recheck(ctx, temp)
	// Learn whether the file was made even if the caller has given up.
	patient, cancel := withGrace(ctx)
	defer cancel()
	h, err := open.handle(patient)
	if refused(err) && created.Info != nil {
		return nil, ErrExists(temp)
	}
	if err != nil {
		return nil, explainTemp(open.call.outcome(err), "create a file in", path.Dir(temp), temp)
	}
	s := c.staging(dest, temp)
	s.file = newFileOf(h)
	s.created = created
	if pathErr == nil && created.Info == nil { // some servers show a file only once it is closed
		s.created.Info, pathErr = h.look().info(ctx)
	}
	if pathErr != nil {
		return nil, s.end(ctx, explain(pathErr, "look at", temp))
	}
	return s, nil
}

// Fill writes exactly the declared number of bytes from r, syncs them and closes
// the file. It reads r on the caller's goroutine.
func (s *Staged) Fill(ctx context.Context, r io.Reader) error {
	if err := s.send(ctx, r); err != nil {
		return err
	}
	return s.complete(ctx)
}

// send is the part of Fill that needs r, and keeps the link busy.
func (s *Staged) send(ctx context.Context, r io.Reader) error {
	if s.canSpread() {
		return explain(s.file.storeSpread(ctx, s.route, r, headBytes, s.size), "write", s.temp)
	}
	return explain(s.file.stripes.store(ctx, r, 0, s.size), "write", s.temp)
}

// complete is the rest of Fill, which only waits for the node.
func (s *Staged) complete(ctx context.Context) error {
	if err := s.sealUpload(ctx); err != nil {
		return explain(err, "write", s.temp)
	}
	if s.inspection == nil {
		return nil
	}
	hidden := s.inspection.wait(ctx, s.dest)
	switch {
	case hidden.loss != "":
		s.warn("%q was replaced, which is bound to %s", s.dest, hidden.loss)
	case hidden.mayHaveCapabilities(s.replaced):
		s.warn(capabilitiesWarning, s.dest)
	}
	return nil
}

func (s *Staged) sealUpload(ctx context.Context) error {
	if s.access.IsZero() {
		return s.seal(ctx, s.size)
	}
	if !s.overwrite {
		s.mayRemove = s.client.checkPermit(s.client.remove)
	}
	like := s.access.Over(s.created.Info)
	adopted, err := s.file.sealAs(ctx, s.size, s.created.Info, like)
	if err == nil && !adopted {
		return errAccessRefused(s.dest, like)
	}
	return err
}

func (s *Staged) canSpread() bool { return s.route.canSpread(s.created, s.created.Info.UID) }

// fillWith is Fill for content that is at hand.
func (s *Staged) fillWith(ctx context.Context, with content) error {
	if err := with.put(ctx, s.file.stripes, 0, with.size); err != nil {
		return err
	}
	return s.seal(ctx, with.size)
}

func (s *Staged) seal(ctx context.Context, size int64) error {
	if !s.overwrite {
		s.mayRemove = s.client.checkPermit(s.client.remove)
	}
	return s.file.seal(ctx, size)
}

// Commit takes a last look at the destination, and gives the filled file its
// name in one step. If the error's effect is unknown, that may have happened;
// after any other error it has not. The caller holds the destination's Lock.
func (s *Staged) Commit(ctx context.Context) error {
	commit, action := s.commitNew, "create"
	if s.overwrite {
		commit, action = s.commitOver, "replace"
	}
	err := commit(ctx)
	s.unknown = isUnanswered(err)
	return explain(err, action, s.dest)
}

func (s *Staged) commitOver(ctx context.Context) error {
	if err := s.lastLook(ctx); err != nil {
		return err
	}
	err := s.client.renameOver(ctx, s.temp, s.dest)
	s.exists = err != nil
	return err
}

// awaitRename is the end of a Commit whose rename has been sent.
func (s *Staged) awaitRename(ctx context.Context, rename *call) error {
	err := rename.changed(ctx)
	s.exists = err != nil
	s.unknown = isUnanswered(err)
	return explain(err, "replace", s.dest)
}

func (s *Staged) lastLook(ctx context.Context) error {
	if err := s.client.checkContent(ctx, Location{Path: s.dest, Info: s.old}, s.expect); err != nil {
		return err
	}
	return s.checkDest(ctx)
}

// lookThrough is lastLook in one round trip, for a destination that is open.
func (s *Staged) lookThrough(ctx context.Context, dest *openFile) error {
	var byName errgroup.Group
	byName.Go(func() error { return s.checkDest(ctx) })
	contentErr := dest.compare(ctx, s.expect)
	return firstError(byName.Wait(), contentErr)
}

func (s *Staged) checkDest(ctx context.Context) error {
	now, err := s.client.recheck(ctx, s.dest)
	switch {
	case err != nil:
		return err
	case s.old == nil && now.Info == nil:
		return nil
	case s.old == nil:
		return now.Regular()
	case now.Info == nil || !now.Info.sameAccess(s.old),
		s.expect != nil && now.Info.Size != int64(len(s.expect)),
		s.unchanged && *now.Info != *s.old:
		return ErrChanged(s.dest)
	}
	return nil
}

// commitNew prefers a hard link, which is sure to fail if the name is taken. It
// leaves the temporary name to Abort.
func (s *Staged) commitNew(ctx context.Context) error {
	if s.file != nil && s.mayRemove.refusal(ctx) == nil {
		linked, err := s.client.link(ctx, s.temp, s.dest)
		if linked || err != nil {
			return err
		}
	}
	err := s.client.renameToNew(ctx, s.temp, s.dest)
	s.exists = err != nil
	return err
}

// Abort ends the staged write, committed or not, and must always be called. It
// removes the temporary file and says whether that may remain. After a commit
// with an unknown outcome it removes nothing, since the file is the evidence.
// Calling it again only repeats the answer.
func (s *Staged) Abort(ctx context.Context) (leftover bool) {
	if s.ended {
		return s.exists
	}
	s.ended = true
	if s.route != nil {
		defer s.route.release()
	}
	s.inspection.stop()
	ctx, cancel := withGrace(ctx)
	defer cancel()
	if s.file != nil {
		closes := s.file.stripes.close()
		if !s.client.isOpenSSH { // it may create the file only as it is closed
			awaitAll(ctx, closes)
		}
	}
	if s.exists && !s.unknown {
		s.exists = s.removeTemp(ctx) != nil
	}
	return s.exists
}

func (s *Staged) removeTemp(ctx context.Context) error {
	if s.tree != nil {
		return s.client.removeTree(ctx, s.temp, s.tree)
	}
	return s.client.removeFile(ctx, s.temp)
}

// end is Abort for a write that failed with err, or succeeded. The error that it
// returns names what may remain.
func (s *Staged) end(ctx context.Context, err error) error {
	leftover := s.Abort(ctx)
	if leftover && err != nil {
		return withLeftover(err, s.temp)
	}
	return err
}

func (s *Staged) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

// Warning says what a committed upload is not, though the caller may expect it.
func (s *Staged) Warning() string { return strings.Join(s.warnings, "; ") }

// withGrace returns a context that ends cleanupGrace after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(cleanupGrace, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}
