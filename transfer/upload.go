package transfer

import (
	"cmp"
	"context"
	"errors"
	"io"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

// upload fills a temporary file from body, and commits it if all of it is right.
func (r *run) upload(body io.Reader) error {
	// The commit has the last word on the destination. Looking now, in the same
	// round trip as the open, spares a body that is bound to fail.
	looked := meanwhile(r.lookAtDestination)
	up, err := r.remote.Create(r.ctx, r.task.Load().tempPath(), r.Size)
	if err != nil {
		r.inMemory(func(next *record) { next.CleanupPending = errors.Is(err, files.ErrLeftover) })
		return cmp.Or(looked(), err)
	}
	defer up.Close()
	in := &intake{run: r, body: body}
	err = cmp.Or(r.update(r.task, "", func(next *record) error { next.TempOwned = true; return nil }), looked())
	if err == nil && r.Size == 0 {
		err = in.complete()
	}
	if err != nil {
		return err
	}
	if err := up.Fill(r.ctx, in); err != nil {
		return cmp.Or(in.err, err)
	}

	// The reservation: a cancel either came before it, or is refused.
	if err := r.update(r.task, "commit_started", func(next *record) error {
		return cmp.Or(r.ctx.Err(), next.apply(onReserve, nil))
	}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), r.opts.Limits.Commit)
	defer cancel()
	leftover, err := up.Publish(ctx, r.RemotePath, r.Overwrite)
	if err == nil {
		r.inMemory(func(next *record) { next.CleanupPending = leftover })
	}
	return err
}

func (r *run) lookAtDestination() error {
	loc, err := r.remote.Recheck(r.ctx, r.RemotePath)
	return cmp.Or(err, r.checkDestination(loc))
}

// An intake measures a body on its way to the node, and lets the last bytes
// through only if the whole is what was declared.
type intake struct {
	*run
	body io.Reader
	err  error
}

func (in *intake) Read(p []byte) (int, error) {
	n, err := in.body.Read(p)
	in.hash.Write(p[:n])
	in.meter.Write(p[:n])
	switch total := in.meter.Total(); {
	case total == in.Size && (err == nil || err == io.EOF):
		err = in.complete()
	case err == io.EOF:
		err = fault.New(fault.SizeMismatch, "the body ended after %d of %d bytes; declare the file's true size", total, in.Size)
	}
	if in.err = err; err != nil {
		return 0, err
	}
	return n, nil
}

func (in *intake) complete() error {
	if _, err := io.ReadFull(in.body, make([]byte, 1)); err == nil {
		return fault.New(fault.SizeMismatch, "the body is longer than %d bytes; declare the file's true size", in.Size)
	} else if err != io.EOF {
		return err
	}
	in.meter.Stop() // the node may take long to sync a large file
	sum := in.hash.Sum()
	if in.SHA256 != "" && sum != in.SHA256 {
		return fault.New(fault.DigestMismatch, "the body's SHA-256 is %s, not the declared %s; hash the file again, and keep it unchanged", sum, in.SHA256)
	}
	in.verified(sum)
	return nil
}
