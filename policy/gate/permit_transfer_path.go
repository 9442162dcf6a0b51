package gate

import (
	"context"
	"io"
	"strings"

	"xops/sshx"
	"xops/sshx/files"
)

// A TransferPath is the one path that a TransferPermit opens. It keeps its node,
// whatever is reloaded meanwhile. Its methods are those of [files.Files], with the
// admitted terms filled in.
type TransferPath struct {
	permit *TransferPermit
	caller Caller
	node   *sshx.Node
	remote *files.Files
}

func (t *TransferPath) asCaller(ctx context.Context) context.Context {
	return sshx.WithCaller(ctx, t.caller.Key())
}

func (t *TransferPath) checkStanding() error {
	g := t.permit.gate
	if err := g.checkPerson(t.caller, t.node); err != nil || !t.permit.terms.Upload {
		return err
	}
	return g.checkUnfrozen(t.node)
}

// MaskError masks an error of the path's or its staged file's, which may repeat
// what the node said. A transfer calls it before it keeps or tells one.
func (t *TransferPath) MaskError(err error) error { return t.permit.trail.mask.error(err) }

// MaskWarning is MaskError for a warning.
func (t *TransferPath) MaskWarning(warning string) string { return t.permit.trail.mask.text(warning) }

// Look returns what is at the path now.
func (t *TransferPath) Look(ctx context.Context) (files.Location, error) {
	return t.remote.Recheck(t.asCaller(ctx), t.permit.terms.Path)
}

// CheckDestination refuses what an upload may not take the place of.
func (t *TransferPath) CheckDestination(ctx context.Context) error {
	at, err := t.Look(ctx)
	if err != nil {
		return err
	}
	return t.permit.terms.checkDestination(at)
}

// Stage begins the upload. id names its temporary file.
func (t *TransferPath) Stage(ctx context.Context, id string, progress func()) (*StagedUpload, error) {
	p := t.permit
	if !p.terms.Upload || p.resumed || !isPlainID(id) {
		return nil, errWrongPermit
	}
	if movedBefore := p.moved.Swap(true); movedBefore {
		return nil, errWrongPermit
	}
	file, err := t.remote.Stage(t.asCaller(ctx), p.terms.Path, files.StageOptions{
		ID:        id,
		Size:      p.terms.Size,
		Overwrite: p.terms.Overwrite,
		Access:    p.terms.Access,
		Replaces:  p.terms.Replaces,
		Progress:  progress,
	})
	if err != nil {
		return nil, err
	}
	return &StagedUpload{terms: p.terms, file: file}, nil
}

// Lock takes the path's lock, for the upload's commit.
func (t *TransferPath) Lock(ctx context.Context) (unlock func(), err error) {
	if !t.permit.terms.Upload {
		return nil, errWrongPermit
	}
	unlock, err = t.remote.Lock(ctx, t.permit.terms.Path)
	if err != nil {
		return nil, err
	}
	if err := t.checkStanding(); err != nil { // the bytes may have taken hours
		unlock()
		return nil, err
	}
	return unlock, nil
}

// TempExists looks for the upload's temporary file.
func (t *TransferPath) TempExists(ctx context.Context, id string) (bool, error) {
	if !t.permit.terms.Upload || !isPlainID(id) {
		return false, errWrongPermit
	}
	at, err := t.remote.Recheck(t.asCaller(ctx), files.TempPath(t.permit.terms.Path, id))
	return at.Info != nil, err
}

// RemoveTemp removes the upload's temporary file.
func (t *TransferPath) RemoveTemp(ctx context.Context, id string) error {
	if !t.permit.terms.Upload || !isPlainID(id) {
		return errWrongPermit
	}
	return t.remote.Remove(t.asCaller(ctx), files.TempPath(t.permit.terms.Path, id))
}

// isPlainID keeps the name of a temporary file from leading to another directory.
func isPlainID(id string) bool { return id != "" && strings.Trim(id, "0123456789abcdef") == "" }

// Sample describes the download's source as it is now, or as it was a moment ago
// when it was found to hold no secret.
func (t *TransferPath) Sample(ctx context.Context) (files.Source, error) {
	if t.permit.terms.Upload {
		return files.Source{}, errWrongPermit
	}
	if t.permit.searched != nil {
		return *t.permit.searched, nil
	}
	return t.remote.Sample(t.asCaller(ctx), t.permit.terms.Path)
}

// Fetch reads the file: a download's source, or the destination of an upload that
// an operator is settling.
func (t *TransferPath) Fetch(ctx context.Context, from files.Source, w io.Writer, progress func()) (bool, error) {
	p := t.permit
	mayRead := !p.terms.Upload || p.resumed
	if !mayRead || from.Path != p.terms.Path {
		return false, errWrongPermit
	}
	if movedBefore := p.moved.Swap(true); movedBefore {
		return false, errWrongPermit
	}
	return t.remote.Fetch(t.asCaller(ctx), from, w, progress)
}
