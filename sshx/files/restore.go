package files

import (
	"bytes"
	"context"
	_ "embed"
	"slices"
	"strings"
	"sync/atomic"

	"xops/internal/base/fault"
)

// Restore makes l hold what the image does, in the place of what l shows. The zero
// Image removes that. All else appears whole: in one step, unless a directory
// is to go first or to take a file's place.
//
// If the content is back but not every mode, owner and attribute, the error's
// effect is fault.PartEffect.
func (f *Files) Restore(ctx context.Context, l Location, image Image) error {
	if len(image.Items) == 0 {
		return f.removeSeen(ctx, l)
	}
	root := image.Items[0]
	if root.Mode.IsRegular() && l.Regular() == nil { // the file there keeps its attributes
		return f.Write(ctx, l, root.Data, WriteOptions{Mode: root.Mode, Access: AccessOf(&root.FileInfo), TempID: f.tempID})
	}
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	c := r.client
	if err := firstError(l.HasParent(), c.checkAsSeen(ctx, l)); err != nil {
		return err
	}
	if root.isLink() || l.Info != nil && l.Info.isLink() {
		if err := c.checkMakesLinks(ctx, l.Path); err != nil {
			return err
		}
	}
	b := &rebuild{files: f, staged: c.staging(l.Path, tempPathOr(l.Path, f.tempID)), items: image.Items}
	for _, item := range image.Items {
		b.staged.tree = append(b.staged.tree, item.Entry)
	}
	return b.staged.end(ctx, b.run(ctx, l))
}

func (f *Files) removeSeen(ctx context.Context, l Location) error {
	if l.Info == nil {
		return nil
	}
	_, err := f.RemoveAll(ctx, l)
	return err
}

// A rebuild makes an Image under a temporary name. All of it is private until it is whole.
type rebuild struct {
	files  *Files
	staged *Staged
	items  []Item

	lacking atomic.Int64 // items that did not get their mode, owner or attributes
}

func (b *rebuild) run(ctx context.Context, over Location) error {
	s := b.staged
	dirs := slices.DeleteFunc(slices.Clone(s.tree), func(e Entry) bool { return !e.Mode.IsDir() })
	if err := s.makeDirs(ctx, dirs, modeAttrs(ownerAll)); err != nil {
		return err
	}
	if err := inParallel(s.client, b.items, func(item Item) error { return b.create(ctx, item) }); err != nil {
		return err
	}
	for _, level := range deepestFirst(b.items) {
		if err := inParallel(s.client, level, func(item Item) error { return b.finish(ctx, item) }); err != nil {
			return err
		}
	}
	if err := b.setAttributes(ctx); err != nil {
		return err
	}
	if err := b.commit(ctx, over); err != nil {
		return err
	}
	if lacking := b.lacking.Load(); lacking > 0 {
		return fault.Partial(fault.PermissionDenied, "%q is back, but without the mode, owner or attributes of %d of its "+
			"%d entries, which this account or server cannot give; set them as root", s.dest, lacking, len(b.items))
	}
	return nil
}

func (b *rebuild) create(ctx context.Context, item Item) error {
	c := b.staged.client
	temp := b.staged.temp + item.Name
	dest := b.staged.dest + item.Name
	switch {
	case item.Mode.IsDir():
		return nil
	case item.isLink():
		return c.makeLink(ctx, temp, string(item.Data), dest)
	}
	h, err := c.create(temp, privateMode).handle(ctx)
	if err != nil {
		return explain(err, "create", dest)
	}
	file := newFileOf(h)
	defer file.stripes.close()
	if !c.isOpenSSH {
		made, err := h.look().info(ctx)
		if err != nil {
			return explain(err, "look at", dest)
		}
		if opensToOthers(made.Mode, item.Mode) {
			return errNotPrivate(dest, made.Mode)
		}
	}
	size := int64(len(item.Data))
	err = file.stripes.store(ctx, bytes.NewReader(item.Data), 0, size)
	if err == nil {
		err = file.seal(ctx, size)
	}
	return explain(err, "write", dest)
}

// deepestFirst groups items so that no directory is closed or given away before what it holds.
func deepestFirst(items []Item) (levels [][]Item) {
	for _, item := range items {
		depth := strings.Count(item.Name, "/")
		for len(levels) <= depth {
			levels = append(levels, nil)
		}
		levels[depth] = append(levels[depth], item)
	}
	slices.Reverse(levels)
	return levels
}

// finish gives an item its time, owner and mode.
func (b *rebuild) finish(ctx context.Context, item Item) error {
	c := b.staged.client
	temp := b.staged.temp + item.Name
	look := c.look(temp)
	if !item.isLink() {
		c.setstat(temp, timeAttrs(item.ModTime)).ok(ctx) // a server that keeps no times is no failure
	}
	made, err := look.info(ctx)
	if err != nil {
		return explain(err, "look at", temp)
	}
	like := AccessOf(&item.FileInfo).Over(made)
	if item.hasACL() { // setting that gives the group its bits
		like.Mode = withoutGroupPrivilege(like.Mode)
	}
	now, err := c.giveAccess(ctx, temp, made, like)
	if err == nil && !now.sameAccess(like) {
		b.lacking.Add(1)
		// Under another owner, it gets only what anyone had.
		safe := Access{Mode: new(withoutGroupPrivilege(like.Mode) &^ setIDBits)}
		_, err = c.giveAccess(ctx, temp, now, safe.Over(now))
	}
	return explain(err, "set the mode and owner of", temp)
}

func (item Item) hasACL() bool {
	return slices.ContainsFunc(item.Attributes, func(line string) bool { return strings.HasPrefix(line, aclAttribute+"=") })
}

//go:embed attributes.sh
var attributesScript string

var getfattrSpelling = strings.NewReplacer("\n", `\012`, "\r", `\015`, `\`, `\134`)

// setAttributes comes after the owners, since a new one clears capabilities.
func (b *rebuild) setAttributes(ctx context.Context) error {
	var list strings.Builder
	var count int64
	for _, item := range b.items {
		if len(item.Attributes) > 0 {
			count++
			list.WriteString("# file: " + getfattrSpelling.Replace(b.staged.temp+item.Name) + "\n")
			list.WriteString(strings.Join(item.Attributes, "\n") + "\n\n")
		}
	}
	if count == 0 {
		return nil
	}
	answer, err := b.files.ask(ctx, attributesScript, list.String())
	if len(answer["set"]) == 0 {
		b.lacking.Store(max(b.lacking.Load(), count))
	}
	return err
}

func (b *rebuild) commit(ctx context.Context, over Location) error {
	s := b.staged
	if over.Info == nil {
		return s.Commit(ctx)
	}
	if !over.IsDir() && !b.items[0].Mode.IsDir() {
		s.overwrite = true
		s.old = over.Info
		return s.Commit(ctx)
	}
	if err := b.files.removeSeen(ctx, over); err != nil {
		return err
	}
	return halfDone(s.Commit(ctx), "restore", s.dest)
}
