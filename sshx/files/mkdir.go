package files

import (
	"context"
	"path"
	"slices"
)

// MakeDir makes a located directory and any that are missing above it.
func (f *Files) MakeDir(ctx context.Context, l Location) error {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	c := r.client
	var dirs []string
	for dir := l.Path; len(dirs) < l.Missing; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	outcomes := inOrder(ctx, c, dirs, func(dir string) *call { return c.mkdir(dir, attrs{}) })
	for i, err := range outcomes {
		switch {
		case err == nil:
		case refused(err) && c.checkStillDir(ctx, dirs[i]) == nil: // someone else made it
		case i > 0:
			return halfDone(err, "create", dirs[i])
		default:
			return explain(err, "create", dirs[i])
		}
	}
	return nil
}
