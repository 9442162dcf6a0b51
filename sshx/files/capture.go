package files

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
)

// MaxImageItems bounds a tree that is surveyed or captured.
const MaxImageItems = 20_000

// A Survey is what a path holds, as far as shows without reading a file.
type Survey struct {
	Entries int
	Bytes   int64
	Stamp   string // a digest of the names below the path, and of kinds, modes, owners, and files' sizes and times
}

// Survey lists what is at l, and follows no link. Past MaxImageItems it fails with fault.TooLarge.
func (f *Files) Survey(ctx context.Context, l Location) (Survey, error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return Survey{}, err
	}
	defer r.release()
	entries, err := f.entriesAt(ctx, r.client, l)
	return surveyOf(entries), err
}

func surveyOf(entries []Entry) Survey {
	survey := Survey{Entries: len(entries)}
	var stamps []string
	for _, e := range entries {
		stamp := digest.Of([]byte(e.Name), e.Mode, e.UID, e.GID)
		if e.Mode.IsRegular() {
			survey.Bytes += e.Size
			stamp += digest.Of(e.Size, e.ModTime.Unix())
		}
		stamps = append(stamps, stamp)
	}
	survey.Stamp = digest.Of(stamps)
	return survey
}

func (f *Files) entriesAt(ctx context.Context, c *client, l Location) ([]Entry, error) {
	if l.Info == nil {
		return nil, nil
	}
	if !l.IsDir() {
		return []Entry{{FileInfo: *l.Info}}, nil
	}
	return f.walk(ctx, c, l, MaxImageItems)
}

// Capture reads all that is at l, and follows no link. If that is over limit bytes
// or MaxImageItems, it fails with fault.TooLarge before it has read any file.
func (f *Files) Capture(ctx context.Context, l Location, limit int64) (Image, error) {
	b, err := f.Batch(ctx)
	if err != nil {
		return Image{}, err
	}
	defer b.Close()
	c := b.client
	entries, err := f.entriesAt(ctx, c, l)
	if err != nil || len(entries) == 0 {
		return Image{}, err
	}
	if size := surveyOf(entries).Bytes; size > limit {
		return Image{}, fault.New(fault.TooLarge, "%q holds %d bytes, and only %d can be kept", l.Path, size, limit)
	}

	var image Image
	for _, e := range entries {
		if canKeep(e.Mode) {
			image.Items = append(image.Items, Item{Entry: e})
		}
	}
	var hidden parts
	var beside errgroup.Group
	beside.Go(func() error { return c.checkAsSeen(ctx, l) })
	beside.Go(func() (err error) {
		hidden, err = f.ask(ctx, captureScript, l.Path)
		return err
	})
	readErr := b.readItems(ctx, l.Path, image.Items)
	if err := firstError(beside.Wait(), readErr); err != nil {
		return Image{}, err
	}
	if special := len(entries) - len(image.Items); special > 0 {
		image.noteUnkept("devices, pipes and sockets (%d) cannot be brought back", special)
	}
	image.takeHidden(l.Path, hidden)
	image.noteRewrittenLinks(ctx, c, l.Path)
	return image, nil
}

// readItems sets the Data of each.
func (b *Batch) readItems(ctx context.Context, root string, items []Item) error {
	packed := b.readPacked(ctx, root, items)
	var rest []*Item
	for i := range items {
		content, isRead := packed[items[i].Name]
		items[i].Data = content
		if !isRead {
			rest = append(rest, &items[i])
		}
	}
	return inParallel(b.client, rest, func(item *Item) error { return b.client.readItem(ctx, root+item.Name, item) })
}

func (c *client) readItem(ctx context.Context, name string, item *Item) error {
	switch {
	case item.Mode.IsDir():
		return nil
	case item.isLink():
		target, err := c.readlink(name).name(ctx)
		item.Data = []byte(target)
		return explain(err, "read the link", name)
	}
	h, err := c.open(name, openRead, attrs{}).handle(ctx)
	if err != nil {
		return explain(err, "read", name)
	}
	defer h.close()
	look := h.look()
	data, readErr := h.readRange(ctx, 0, item.Size+1, item.Size)
	opened, lookErr := look.info(ctx)
	if err := firstError(readErr, lookErr); err != nil {
		return explain(err, "read", name)
	}
	if !opened.sameAccess(&item.FileInfo) || int64(len(data)) != item.Size {
		return ErrChanged(name)
	}
	item.Data = data
	return nil
}

func (image *Image) noteUnkept(format string, args ...any) {
	image.Unkept = append(image.Unkept, fmt.Sprintf(format, args...))
}

// noteRewrittenLinks is for ProFTPD, which gives a relative link as an absolute
// one, and shows no link to LSTAT.
func (image *Image) noteRewrittenLinks(ctx context.Context, c *client, root string) {
	isAbsoluteLink := func(item Item) bool { return item.isLink() && bytes.HasPrefix(item.Data, []byte("/")) }
	at := slices.IndexFunc(image.Items, isAbsoluteLink)
	if c.isOpenSSH || at < 0 {
		return
	}
	shown, err := c.lstat(root + image.Items[at].Name).info(ctx)
	if err != nil || !shown.isLink() {
		image.noteUnkept("this server does not show symbolic links as they are, so a relative one may come back absolute")
	}
}

//go:embed capture.sh
var captureScript string

// takeHidden adds what capture.sh printed.
func (image *Image) takeHidden(root string, hidden parts) {
	count := func(part string) int {
		n, _ := strconv.Atoi(strings.TrimSpace(strings.Join(hidden[part], "")))
		return n
	}
	if linked := count("hard links"); linked > 0 {
		image.noteUnkept("files with further hard links (%d) come back as separate files", linked)
	}
	if marked := count("marked"); marked > 0 {
		image.noteUnkept("ACLs and attributes (on %d) cannot be kept, because the node lacks getfattr", marked)
	}
	byPath := splitByFile(hidden["attributes"])
	for i := range image.Items {
		item := &image.Items[i]
		for _, line := range byPath[root+item.Name] {
			isDerived := strings.HasPrefix(line, "security.ima=") || strings.HasPrefix(line, "security.evm=")
			if !isDerived {
				item.Attributes = append(item.Attributes, line)
			}
		}
	}
}
