package files

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
)

// This file takes one or several files through the staged write together. On
// OpenSSH that is three round trips:
//
//	open    create the temporary file, open the old one, resolve the paths again
//	fill    write, set mode and owner, fsync; compare the old one; ask the shell
//	commit  rename

const (
	// maxEarlyCompare is the size up to which the old file is compared while the
	// new one is written. A larger one would have to be read again afterwards.
	maxEarlyCompare = 256 << 10
	// freshTrips is how many round trips after its opening such a look still counts.
	freshTrips = 3
)

// ErrNotTried is the outcome of a write that was given up because of another's failure.
var ErrNotTried = fault.New(fault.Skipped, "the file was left alone, because another of the same change failed")

// A draft is new content on its way to one place.
type draft struct {
	at         Location
	with       content
	options    WriteOptions
	extendsOld bool // the content starts with the old file's, which must not change meanwhile

	staged     *Staged
	old        *openFile // what is replaced, if it is compared early
	freshUntil time.Time // how long the early look spares another
	hidden     hiddenMetadata
	keepOld    bool // see commitKeepingOld
	rename     *call
	err        error
}

func (d *draft) replaces() bool { return d.at.Info != nil }

// writeDrafts sets each draft's err. None is committed unless all are ready.
func (f *Files) writeDrafts(ctx context.Context, c *client, drafts []*draft) {
	var inspecting *inspection
	for _, d := range drafts {
		if d.replaces() && inspecting == nil {
			inspecting = f.beginInspection(ctx, c)
		}
	}
	defer inspecting.stop()

	ready := forAll(c, drafts, func(d *draft) error { return d.open(ctx, c) })
	if ready {
		inspecting.examine(inspectionTargets(drafts)...)
		ready = forAll(c, drafts, func(d *draft) error { return explain(d.fill(ctx, inspecting), "write", d.at.Path) })
	}
	if ready && len(drafts) > 1 {
		ready = forAll(c, drafts, func(d *draft) error { return explain(d.lookAgain(ctx), "write", d.at.Path) })
	}
	if ready {
		commitAll(ctx, drafts)
	}

	var ending sync.WaitGroup
	for _, d := range drafts {
		if !ready && d.err == nil {
			d.err = ErrNotTried
		}
		ending.Go(func() { d.end(ctx) })
	}
	ending.Wait()
	for _, d := range drafts {
		if d.err == nil {
			f.warnOfWrite(d)
		}
	}
}

// forAll takes all drafts one step further, and says whether all came through.
func forAll(c *client, drafts []*draft, step func(*draft) error) bool {
	err := inParallel(c, drafts, func(d *draft) error {
		d.err = step(d)
		return d.err
	})
	return err == nil
}

func inspectionTargets(drafts []*draft) (targets []inspectionTarget) {
	for _, d := range drafts {
		if d.replaces() {
			targets = append(targets, inspectionTarget{name: d.at.Path, temp: d.staged.temp})
		}
	}
	return targets
}

func (d *draft) open(ctx context.Context, c *client) error {
	if err := d.checkPossible(c); err != nil {
		return err
	}
	started := time.Now()
	var looks errgroup.Group
	var pathErr error
	looks.Go(func() error {
		pathErr = c.checkAsSeen(ctx, d.at)
		return nil
	})
	if d.comparesEarly(c) {
		looks.Go(func() (err error) {
			d.old, err = c.openToCompare(ctx, d.at)
			return err
		})
	}
	stageErr := d.stage(ctx, c)
	openErr := looks.Wait()
	if d.old != nil {
		d.freshUntil = time.Now().Add(freshTrips * time.Since(started))
	}
	if fault.Is(pathErr, fault.PathChanged, fault.FileChanged, fault.FileExists) {
		return pathErr
	}
	return firstError(stageErr, pathErr, openErr)
}

func (d *draft) comparesEarly(c *client) bool {
	expect := d.options.Expect
	isSmall := len(expect) <= maxEarlyCompare && d.with.size <= maxEarlyCompare
	return c.isOpenSSH && d.replaces() && expect != nil && isSmall
}

func (d *draft) fill(ctx context.Context, inspecting *inspection) error {
	if !d.replaces() {
		return d.fillNew(ctx)
	}
	var look errgroup.Group
	if d.old != nil {
		look.Go(func() error { return d.staged.lookThrough(ctx, d.old) })
	}
	fillErr := d.fillReplacement(ctx, inspecting)
	return firstError(look.Wait(), fillErr)
}

func (d *draft) isFresh() bool { return time.Now().Before(d.freshUntil) }

// lookAgain takes the last look at one of several files, unless the early one still counts.
func (d *draft) lookAgain(ctx context.Context) error {
	if d.isFresh() || !d.replaces() {
		return nil
	}
	started := time.Now()
	err := d.staged.lastLook(ctx)
	d.freshUntil = time.Now().Add(time.Since(started))
	return err
}

// commitAll gives the drafts their names in order, and stops at a failure.
// Renames that need no further look are sent together, so one of those may
// succeed after another has failed.
func commitAll(ctx context.Context, drafts []*draft) {
	for _, d := range drafts {
		if !d.isFresh() || d.keepOld || ctx.Err() != nil {
			break
		}
		d.rename = d.staged.client.posixRename(d.staged.temp, d.staged.dest)
	}
	failed := false
	for _, d := range drafts {
		switch {
		case d.rename != nil:
			d.err = d.staged.awaitRename(ctx, d.rename)
		case failed:
			d.err = ErrNotTried
		case d.keepOld:
			d.err = explain(d.staged.commitKeepingOld(ctx, d.with, d.options.Access), "write", d.at.Path)
		default:
			d.err = d.staged.Commit(ctx)
		}
		failed = failed || d.err != nil
	}
}

func (d *draft) end(ctx context.Context) {
	if d.old != nil {
		d.old.close()
	}
	if d.staged != nil {
		d.err = d.staged.end(ctx, d.err)
	}
}

// warnOfWrite is for a draft that was committed.
func (f *Files) warnOfWrite(d *draft) {
	switch {
	case d.staged.exists:
		f.warn("%q, a second name of the new file, %v", d.staged.temp, ErrLeftover)
	case d.keepOld:
		f.warnOfCapabilities(d.at, d.hidden)
	case d.replaces() && !d.hidden.seen:
		f.warn("this server can only replace %q by a new file; whatever it does not show of the old one "+
			"(its real mode and owner, links, mounts, attributes) was not kept", d.at.Path)
	}
}
