package tree

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/sshx/files"
)

const (
	// maxListed is how many entries the listed directories of a destination may have.
	maxListed = 150_000
	// listingSlack is how many more than its source a destination is expected to have.
	listingSlack    = 2000
	fewForOneHelper = 100
)

// listingRoom bounds the entries that the whole process compares at once.
var listingRoom = semaphore.NewWeighted(maxListed)

// A Dest is where a source is to be on one node.
type Dest struct {
	Files *files.Files
	At    files.Location // freshly resolved
	// Hidden says that nothing may be told of At before approval.
	Hidden bool
	// IsDir says that a source which is one file goes into At, even if that has to be made.
	IsDir  bool
	Owner  files.Access
	Delete bool
	// Undoable says that the sync is a step of a change.
	Undoable bool
	// BeforeCommit, if set, is asked once all has arrived. After its error nothing is changed.
	BeforeCommit func() error
}

// A comparison is a source beside what one destination holds.
type comparison struct {
	Dest
	source *Source
	batch  *files.Batch
	sight  *Sight

	wanted  entries           // the source's, as they are to lie below the root
	found   []files.TreeEntry // sorted by name
	spared  map[string]bool   // directories that are excluded, or hold something that is
	digests map[string]string // of the found files that have the size of their source
	plan    Plan
}

// Compare says what a sync to d would change. It changes nothing.
func (s *Source) Compare(ctx context.Context, d Dest, sight *Sight) (plan *Plan, keeping Keeping, err error) {
	err = s.comparing(ctx, d, sight, func(c *comparison) error {
		plan = new(c.plan) // a copy, so that the listing is not kept
		if d.Undoable {
			keeping = c.keeping()
		}
		return nil
	})
	return plan, keeping, err
}

// comparing holds room for the listing while use has it. A destination that is
// much larger than its source is listed again, alone.
func (s *Source) comparing(ctx context.Context, d Dest, sight *Sight, use func(*comparison) error) error {
	var tooLarge bool
	within := func(limit int) error {
		held := int64(limit)
		if listingRoom.Acquire(ctx, held) != nil {
			return context.Cause(ctx)
		}
		defer func() { listingRoom.Release(held) }()
		batch, err := d.Files.Batch(ctx)
		if err != nil {
			return err
		}
		defer batch.Close()
		c := &comparison{Dest: d, source: s, batch: batch, sight: sight}
		err = c.run(ctx, limit)
		tooLarge = fault.Is(err, fault.TooLarge)
		if err != nil {
			return err
		}
		// The sending may take hours, and other syncs need not wait for that.
		needed := min(int64(max(len(c.found), len(c.plan.Changes))), held)
		listingRoom.Release(held - needed)
		held = needed
		return use(c)
	}
	err := within(min(len(s.entries)*5/4+listingSlack, maxListed))
	if tooLarge {
		err = within(maxListed)
	}
	if tooLarge {
		return fault.New(fault.TooLarge, "%q is over the limit of %d entries, or their names are too long; "+
			"exclude what is no part of the source", d.At.Path, maxListed)
	}
	return err
}

func (c *comparison) path(name string) string { return path.Join(c.At.Path, name) }

func (c *comparison) run(ctx context.Context, limit int) error {
	if c.source.Hidden() || c.Hidden && c.source.IsFile() {
		c.plan.Unlisted = []string{""} // not even the root's kind is known
		return nil
	}
	if err := c.shape(); err != nil {
		return err
	}
	c.prepareHelpers(ctx)
	if err := c.list(ctx, limit); err != nil {
		return err
	}
	if err := c.digestFound(ctx); err != nil {
		return err
	}
	for i := range c.wanted {
		if err := c.compareWanted(&c.wanted[i]); err != nil {
			return err
		}
	}
	c.findDeletions()
	order.Sort(c.plan.Changes, func(a, b Change) int { return strings.Compare(a.Name, b.Name) })
	slices.Sort(c.plan.Unlisted)
	c.plan.Unlisted = slices.Compact(c.plan.Unlisted)
	return nil
}

// prepareHelpers starts what will digest the files that are there, or else unpack all.
func (c *comparison) prepareHelpers(ctx context.Context) {
	var count int
	var size int64
	for _, e := range c.wanted {
		if e.isFile() && e.Size <= files.SmallFile {
			count++
			size += e.Size
		}
	}
	switch {
	case c.Hidden:
	case c.At.Info == nil && c.sight == nil:
		c.batch.Prepare(ctx, count, size)
	case c.At.Info != nil && c.sight.mayList(c.At.Path):
		c.batch.Prepare(ctx, min(count, fewForOneHelper), 0)
	}
}

// shape puts one file into a directory, and refuses a root that cannot be what the source is.
func (c *comparison) shape() error {
	c.wanted = c.source.entries
	switch {
	case c.source.IsFile() && c.Delete:
		return fault.New(fault.InvalidArguments, "the source is one file, so there is nothing to delete beside it; leave out delete")
	case c.source.IsFile() && (c.IsDir || c.At.IsDir()):
		file := c.wanted[0]
		file.Name = "/" + c.source.BaseName()
		c.wanted = entries{impliedDir(""), file}
	case c.source.IsFile() && c.At.Info != nil:
		return c.At.Regular()
	}
	if c.At.Info != nil && !c.At.IsDir() {
		return fault.New(fault.NotDirectory, "%q is no directory, and the source is one; choose another path", c.At.Path)
	}
	return c.checkNames()
}

// checkNames refuses what Windows would read as a way up, or to another drive.
func (c *comparison) checkNames() error {
	onDrive := len(c.At.Path) > 2 && c.At.Path[2] == ':'
	for _, e := range c.wanted {
		climbs := strings.Contains(e.Name, `..\`) || strings.Contains(e.Name, `\..`)
		isTrimmed := strings.TrimRight(e.Name, ". ") != e.Name // to another name, which may be ".."
		if climbs || onDrive && (isTrimmed || strings.ContainsAny(e.Name, `\:`)) {
			return fault.New(fault.InvalidPath, "Windows would take the name %q for a path; rename or exclude it", e.Name[1:])
		}
	}
	return nil
}

func (c *comparison) list(ctx context.Context, limit int) (err error) {
	switch {
	case c.Hidden:
		c.plan.Unlisted = []string{""}
		return nil
	case c.At.Info == nil:
		return nil
	}
	leftOut := map[string]bool{}
	for _, left := range c.source.leftOut {
		leftOut[left.Name] = true
	}
	c.spared = map[string]bool{}
	c.found, err = c.batch.List(ctx, c.At.Path, *c.At.Info, files.ListOptions{
		Limit:       limit,
		Likely:      c.wanted.dirNames(),
		MayBeBarred: c.sight.rootFollows(),
		Enter: func(name string) bool {
			e := c.wanted.find(name)
			return (c.Delete || e != nil && e.isDir()) && c.sight.mayList(c.path(name))
		},
		Skip: func(e files.Entry) bool {
			if wanted := c.wanted.find(e.Name); wanted != nil {
				// "cache/" lets a file of that name through, which must not take the directory's place.
				if !wanted.isDir() && e.Mode.IsDir() && c.source.exclude.matches(e.Name, true) {
					c.spared[e.Name] = true
				}
				return false
			}
			if !leftOut[e.Name] && !c.source.exclude.matches(e.Name, e.Mode.IsDir()) {
				return !c.Delete
			}
			for dir := parentOf(e.Name); dir != ""; dir = parentOf(dir) {
				c.spared[dir] = true
			}
			return true
		},
	})
	return err
}

// old returns what the destination has under a name, or nil.
func (c *comparison) old(name string) *files.TreeEntry {
	i, found := slices.BinarySearchFunc(c.found, name, func(e files.TreeEntry, name string) int {
		return strings.Compare(e.Name, name)
	})
	if !found {
		return nil
	}
	return &c.found[i]
}

// unseen says that the destination could not be asked about a name that it has not shown.
func (c *comparison) unseen(name string) bool {
	for name != "" {
		name = parentOf(name)
		if dir := c.old(name); dir != nil {
			return dir.Closed
		}
	}
	return c.Hidden
}

// digestFound reads every file that may equal its source. Neither size nor time
// can show that it does.
func (c *comparison) digestFound(ctx context.Context) error {
	var asked []files.Entry
	for i := range c.found {
		old := &c.found[i]
		e := c.wanted.find(old.Name)
		mayEqual := e != nil && e.SHA256 != "" && old.Size == e.Size || c.source.past.mayBeAsLeft(old)
		if old.Mode.IsRegular() && mayEqual && c.sight.mayRead(c.path(old.Name)) {
			asked = append(asked, old.Entry)
		}
	}
	sums, err := c.batch.Digests(ctx, c.At.Path, asked, true)
	if err != nil {
		return err
	}
	c.digests = make(map[string]string, len(asked))
	for i, file := range asked {
		c.digests[file.Name] = sums[i]
	}
	return nil
}

func (c *comparison) compareWanted(e *Entry) error {
	old := c.old(e.Name)
	if e.Closed || old != nil && old.Closed {
		c.plan.Unlisted = append(c.plan.Unlisted, e.Name)
	}
	change := Change{Name: e.Name, IsDir: e.isDir(), SetsID: e.setsID(), Remark: remarkOn(e)}
	switch {
	case old == nil && c.unseen(e.Name):
		change.Kind = Unseen
	case old == nil:
		change.Kind = Add
	case old.Mode.IsDir() && !e.isDir() && (!c.Delete || c.spared[e.Name]):
		return fault.New(fault.FileExists, "%q is a directory, and the source's is none; to replace it, "+
			"pass delete: true and exclude neither it nor anything in it", c.path(e.Name))
	case old.Mode.Type() != e.Mode.Type():
		change.Kind = Replace
		change.Remark = joinWords(fmt.Sprintf("%s becomes %s", kindOf(old.Mode), kindOf(e.Mode)), change.Remark)
	default:
		change.Detail = c.accessChange(e, old)
		change.Kind = c.difference(e, old, change.Detail != "")
	}
	c.plan.add(change)
	return nil
}

// difference compares two entries of one kind.
func (c *comparison) difference(e *Entry, old *files.TreeEntry, accessDiffers bool) Kind {
	sameSize := e.isFile() && old.Size == e.Size
	switch {
	case sameSize && c.digests[e.Name] == "" && c.sight != nil:
		return Unseen
	case e.isFile() && c.digests[e.Name] != e.SHA256, e.isFile() && !sameSize, e.Target != old.Target:
		return Replace
	case !accessDiffers && (!e.isFile() || old.ModTime.Equal(e.modTime())):
		return same
	case old.HardLinked: // to adjust it would change its other names, which may lie outside
		return Replace
	case accessDiffers && e.isFile() && e.Name == "" && c.batch.Obeys(): // only a listing shows hard links
		return Replace
	}
	return Adjust
}

// wantedAccess is the mode and owner that an existing entry is to have. A root that
// exists keeps its mode: a source from mktemp -d must not shut out a web server.
func (c *comparison) wantedAccess(e *Entry, old *files.TreeEntry) *files.FileInfo {
	wanted := old.FileInfo
	if e.implied || e.isLink() && !c.batch.ChangesLinks() {
		return &wanted
	}
	wanted = *c.Owner.Over(&wanted)
	if c.source.past != nil {
		wanted.UID, wanted.GID = e.uid, e.gid
	}
	if e.isFile() || e.isDir() && e.Name != "" {
		wanted.Mode = e.Mode
	}
	return &wanted
}

func (c *comparison) accessChange(e *Entry, old *files.TreeEntry) string {
	wanted := c.wantedAccess(e, old)
	var mode, owner string
	if wanted.Mode != old.Mode {
		mode = fmt.Sprintf("mode %s to %s", files.ModeText(old.Mode), files.ModeText(wanted.Mode))
	}
	if wanted.UID != old.UID || wanted.GID != old.GID {
		owner = fmt.Sprintf("owner %d:%d to %d:%d", old.UID, old.GID, wanted.UID, wanted.GID)
	}
	return joinWords(mode, owner)
}

func (c *comparison) findDeletions() {
	if !c.Delete {
		return
	}
	for _, old := range c.found {
		if c.wanted.find(old.Name) != nil || c.spared[old.Name] || c.source.hides(old.Name) {
			continue
		}
		if old.Closed {
			c.plan.Unlisted = append(c.plan.Unlisted, old.Name)
		}
		c.plan.add(Change{Name: old.Name, Kind: Delete, IsDir: old.Mode.IsDir()})
	}
}

// remarkOn says what makes an entry sensitive, whatever its path.
func remarkOn(e *Entry) string {
	switch {
	case e.setsID():
		return "runs as its owner or group, with mode " + files.ModeText(e.Mode)
	case e.isLink() && leadsOut(e):
		return fmt.Sprintf("a link that may lead out of the destination, to %q", e.Target)
	}
	return ""
}

// leadsOut also counts a ".." after a name, since that name may be a link.
func leadsOut(link *Entry) bool {
	depth := strings.Count(link.Name, "/") - 1
	descended := false
	for name := range strings.SplitSeq(link.Target, "/") {
		switch {
		case name == ".." && (depth == 0 || descended):
			return true
		case name == "..":
			depth--
		case name != "." && name != "":
			descended = true
		}
	}
	return path.IsAbs(link.Target)
}

func kindOf(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "a file"
	case fs.ModeDir:
		return "a directory"
	case fs.ModeSymlink:
		return "a link"
	}
	return whySpecial
}

func joinWords(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ", " + second
}
