package transfer

import (
	"context"
	"errors"
	"time"

	"xops/sshx/files"
)

const (
	cleanupTries = 3
	cleanupTime  = 10 * time.Second
	cleanupPause = 500 * time.Millisecond
	cleanupEvery = 5 * time.Minute
)

func (r *record) tempPath() string {
	if r.Spec.Direction != Upload {
		return ""
	}
	return files.TempPath(r.Spec.RemotePath, r.ID)
}

// cleanUp removes a temporary file that is known to be the task's.
func (s *Service) cleanUp(ctx context.Context, t *task, remote *files.Files) (err error) {
	ctx, cancel := context.WithTimeout(ctx, cleanupTime)
	defer cancel()
	for try := 1; ; try++ {
		if err = remote.Remove(ctx, t.Load().tempPath()); err == nil {
			return s.update(t, "cleaned", (*record).cleaned)
		}
		if try == cleanupTries || ctx.Err() != nil {
			return err
		}
		time.Sleep(cleanupPause)
	}
}

func (r *record) cleaned() error {
	if !r.CleanupPending {
		return errors.New("it was cleaned meanwhile")
	}
	r.CleanupPending, r.Warning = false, ""
	return nil
}

// retryCleanups goes after the temporary files that a crash or a cut link left.
// One that we never saw created is only looked for. What fails stays pending.
func (s *Service) retryCleanups() {
	for _, t := range s.matching(func(r *record) bool { return r.State.final() && r.CleanupPending && !r.inDoubt() }) {
		r := t.Load()
		n, err := s.node(r)
		if err != nil || s.life.Err() != nil {
			continue
		}
		remote := s.opts.Files.On(n, false)
		if r.TempOwned {
			s.cleanUp(s.life, t, remote)
			continue
		}
		ctx, cancel := context.WithTimeout(s.life, cleanupTime)
		if loc, err := remote.Recheck(ctx, r.tempPath()); err == nil && loc.Info == nil {
			s.update(t, "cleaned", (*record).cleaned)
		}
		cancel()
	}
}
