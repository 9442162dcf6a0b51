package change

import (
	"context"
	"fmt"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
)

// A moveBack is the step that takes back a move.
type moveBack struct{ entry Entry }

func (moveBack) Action() string { return "move" }

func (s moveBack) Places() []Place {
	return []Place{{Name: s.entry.Path, Access: policy.WriteTree}, {Name: s.entry.From, Access: policy.WriteTree}}
}

// compare returns an error unless what was moved is unchanged in one of its two
// places, and can go back if it must.
func (s moveBack) compare(ctx context.Context, remote *files.Files, moved, home files.Location) (isHome bool, err error) {
	if moved.Path != s.entry.Path || home.Path != s.entry.From {
		return false, errChangedSince(s.entry.Path)
	}
	isHome = home.Info != nil
	at := moved
	if isHome {
		at = home
	}
	now, _, err := observe(ctx, remote, at, s.entry.After)
	switch {
	case err != nil:
		return false, err
	case !s.entry.After.admits(now), isHome && s.entry.Stage == Done && moved.Info != nil:
		return false, errChangedSince(at.Path)
	}
	return isHome, home.HasParent()
}

func (s moveBack) Preview(ctx context.Context, v *View) (preview Preview, err error) {
	moved, home := v.At[0], v.At[1]
	preview.Does = fmt.Sprintf("move %q back to %q", s.entry.Path, s.entry.From)
	if moved.Readable && home.Readable && !moved.planned && !home.planned {
		preview.Unchanged, err = s.compare(ctx, v.Files, moved.Location, home.Location)
	}
	if v.Sudo && fault.Is(err, fault.PermissionDenied) {
		return preview, nil
	}
	return preview, err
}

func (s moveBack) Apply(ctx context.Context, w *Work) (Outcome, error) {
	moved, home := w.At[0], w.At[1]
	isHome, err := s.compare(ctx, w.Files, moved, home)
	outcome := Outcome{Path: home.Path, Unchanged: isHome}
	if err != nil || isHome {
		return outcome, err
	}
	if err := w.Record(Entry{Path: home.Path, From: moved.Path, Before: State{Kind: Absent}, After: s.entry.After}); err != nil {
		return outcome, err
	}
	return outcome, w.Files.Move(ctx, moved, home)
}
