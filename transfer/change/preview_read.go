package change

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

// This file reads the files that a preview needs, and holds on to the small ones.

// maxCachedBytes bounds the small files that one change holds during its approval.
const maxCachedBytes = 16 << 20

var errTooMuchToEdit = fault.New(fault.TooLarge, "the files to rewrite hold over %d MiB together; make several changes", MaxKeptChange>>20)

type fileRead struct {
	info    files.FileInfo // what the path showed before it was read
	content []byte
	err     error
}

// Contents are the small files that a preview has read, by path. They may be out of
// date, so no file is replaced before it has been compared with them byte for byte.
type Contents map[string]fileRead

// Contents is for a plan that has been previewed.
func (p *Plan) Contents() Contents { return p.cached }

// readFiles reads at once all files that steps rewrite, as far as it may. It spares
// those that were read earlier, and still have the same size, time, mode and owner.
func (p *previewer) readFiles(ctx context.Context, earlier Contents) (release func(), err error) {
	wanted := map[string]files.Location{}
	var total int64
	for _, step := range p.plan.Steps {
		writer, rewrites := step.Step.(rewriter)
		if !rewrites || p.Reach == Blind {
			continue
		}
		at := step.At[0]
		_, isListed := wanted[at.Path]
		if !isListed && at.Readable && at.Regular() == nil && at.Info.Size <= readLimit(writer, p.plan.outlook.Masks, maxComparedBytes) {
			wanted[at.Path] = at.Location
			total += at.Info.Size
		}
	}
	if total > MaxKeptChange {
		return nil, errTooMuchToEdit
	}
	release, err = p.Engine.reserve(ctx, total)
	if err != nil {
		return nil, err
	}
	p.contents = map[string]fileRead{}
	for name, read := range earlier {
		if at, isWanted := wanted[name]; isWanted && *at.Info == read.info {
			p.contents[name] = read
			p.plan.seenSince = time.Time{}
			delete(wanted, name)
		}
	}
	maps.Copy(p.contents, readAll(ctx, p.plan.outlook.Files, wanted))
	return release, nil
}

// readAll reads files side by side.
func readAll(ctx context.Context, remote *files.Files, wanted map[string]files.Location) map[string]fileRead {
	var paths []string
	for name := range wanted {
		paths = append(paths, name)
	}
	reads := make([]fileRead, len(paths))
	var readers errgroup.Group
	readers.SetLimit(filesAtOnce)
	for i, name := range paths {
		readers.Go(func() error {
			reads[i].info = *wanted[name].Info
			reads[i].content, reads[i].err = readWhole(ctx, remote, wanted[name], maxEditBytes)
			return nil
		})
	}
	readers.Wait()
	byPath := map[string]fileRead{}
	for i, name := range paths {
		byPath[name] = reads[i]
	}
	return byPath
}

func (p *previewer) cacheSmallFiles() {
	p.plan.cached = Contents{}
	for name, read := range p.contents {
		size := int64(len(read.content))
		if read.err == nil && size <= smallFile && p.cachedBytes.Add(size) <= maxCachedBytes {
			read.content = slices.Clip(append([]byte{}, read.content...)) // a read leaves spare room
			p.plan.cached[name] = read
		}
	}
}
