package tree

import (
	"bytes"
	"context"
	"io"
	"time"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

const fetchGrace = time.Second

// A nodeOrigin is a file or a directory on a node. Its content passes through
// memory, and touches no disk of this machine.
type nodeOrigin struct {
	remote *files.Files
	at     files.Location
	sight  *Sight
}

// OnNode is the origin at a location that has just been resolved. Before
// approval, one without Info stands for a path of which nothing may be told.
func OnNode(remote *files.Files, at files.Location, sight *Sight) Origin {
	return &nodeOrigin{remote: remote, at: at, sight: sight}
}

func (o *nodeOrigin) Path() string { return o.at.Path }

func (o *nodeOrigin) list(ctx context.Context, exclude Exclude, earlier *Source) (listing, error) {
	switch {
	case o.at.Info == nil && o.sight != nil:
		return listing{}, nil
	case o.at.Info == nil:
		return listing{}, o.at.Exists()
	case !o.at.IsDir() && !o.at.Info.Mode.IsRegular():
		return listing{}, errNotSendable(o.at.Path)
	}
	batch, err := o.remote.Batch(ctx)
	if err != nil {
		return listing{}, err
	}
	defer batch.Close()
	options := files.ListOptions{
		Limit:       MaxEntries,
		Skip:        func(e files.Entry) bool { return exclude.matches(e.Name, e.Mode.IsDir()) },
		Enter:       func(name string) bool { return o.sight.mayList(o.at.Path + name) },
		MayBeBarred: o.sight.rootFollows(),
	}
	if earlier != nil {
		options.Likely = earlier.entries.dirNames()
	}
	listed, err := batch.List(ctx, o.at.Path, *o.at.Info, options)
	if fault.Is(err, fault.TooLarge) {
		return listing{}, errTooMany()
	}
	if err != nil {
		return listing{}, err
	}

	found := listing{entries: make(entries, 0, len(listed))}
	for _, item := range listed {
		e, sendable := entryOf(item.Name, item.FileInfo)
		e.Target = item.Target
		e.Closed = item.Closed
		switch {
		case batch.MayHaveRewritten(item):
			return listing{}, fault.New(fault.SFTPFailed, "this SFTP server may not give the true text of the link %q; "+
				"exclude it, or send an archive", o.at.Path+e.Name)
		case sendable:
			found.entries = append(found.entries, e)
		default:
			found.leftOut = append(found.leftOut, LeftOut{Name: e.Name, Why: whySpecial})
		}
	}
	return found, nil
}

func (all entries) dirNames() (names []string) {
	for _, e := range all {
		if e.isDir() {
			names = append(names, e.Name)
		}
	}
	return names
}

func (o *nodeOrigin) digest(ctx context.Context, wanted []*Entry) error {
	var readable []*Entry
	var asked []files.Entry
	for _, e := range wanted {
		if o.sight.mayRead(o.at.Path + e.Name) {
			readable = append(readable, e)
			asked = append(asked, files.Entry{Name: e.Name, FileInfo: e.info()})
		}
	}
	batch, err := o.remote.Batch(ctx)
	if err != nil {
		return err
	}
	defer batch.Close()
	sums, err := batch.Digests(ctx, o.at.Path, asked, o.sight.rootFollows())
	if err != nil {
		return err
	}
	for i, e := range readable {
		e.SHA256 = sums[i]
	}
	return nil
}

func (e *Entry) info() files.FileInfo {
	return files.FileInfo{Size: e.Size, Mode: e.Mode, UID: e.uid, GID: e.gid, ModTime: e.modTime()}
}

func (o *nodeOrigin) read(ctx context.Context, wanted []*Entry, take takeFunc) error {
	batch, err := o.remote.Batch(ctx)
	if err != nil {
		return err
	}
	defer batch.Close()
	for _, e := range wanted {
		o.remote.Warm(e.Size)
	}
	return eachFile(ctx, wanted, batch.AtOnce(), func(ctx context.Context, i int) error {
		e := wanted[i]
		if e.Size > files.SmallFile {
			arriving := &nodeReader{ctx: ctx, remote: o.remote}
			arriving.start(files.Source{Path: o.at.Path + e.Name, Size: e.Size, ModTime: e.modTime()})
			defer arriving.close()
			return take(i, arriving)
		}
		return holding(ctx, readRoom, e.Size, func() error {
			content, err := batch.ReadSmall(ctx, o.at.Path+e.Name, e.info())
			if err != nil {
				return err
			}
			return take(i, bytes.NewReader(content))
		})
	})
}

// A nodeReader gives a large file as it arrives. A failure is an error of reading.
type nodeReader struct {
	ctx    context.Context
	remote *files.Files

	source  files.Source
	content *io.PipeReader
	stop    context.CancelFunc
	ended   chan struct{}
}

func (r *nodeReader) start(source files.Source) {
	ctx, stop := context.WithCancel(r.ctx)
	content, arriving := io.Pipe()
	ended := make(chan struct{})
	r.source, r.content, r.stop, r.ended = source, content, stop, ended
	go func() {
		defer close(ended)
		_, err := r.remote.Fetch(ctx, source, arriving, nil)
		arriving.CloseWithError(err)
	}()
}

func (r *nodeReader) Read(p []byte) (int, error) { return r.content.Read(p) }

func (r *nodeReader) SkipTo(offset int64) error {
	r.close()
	rest := r.source
	rest.From = offset
	r.start(rest)
	return nil
}

// close lets a fetch that is about to write fail by itself. To cancel one that
// waits for a reply costs its channel, which others may be using.
func (r *nodeReader) close() {
	r.content.Close()
	select {
	case <-r.ended:
	case <-time.After(fetchGrace):
	}
	r.stop()
	<-r.ended
}
