package transfer

import (
	"context"
	"errors"
	"strings"
	"time"

	"xops/policy/gate"
)

const (
	cleanupTries   = 3
	cleanupPause   = 500 * time.Millisecond // between tries
	cleanupTimeout = 10 * time.Second       // for all tries
	cleanupPeriod  = 5 * time.Minute        // between visits to what is still pending
)

// removeTemp removes a temporary file that is known to be ours.
func removeTemp(ctx context.Context, remote *gate.TransferPath, id string) error {
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	for try := 1; ; try++ {
		err := remote.RemoveTemp(ctx, id)
		if err == nil || try == cleanupTries || ctx.Err() != nil {
			return err
		}
		sleep(ctx, cleanupPause)
	}
}

// cleanupStep names the result of a clean-up in the audit log.
func cleanupStep(tempExists bool) string {
	if tempExists {
		return "cleanup_pending"
	}
	return "cleaned"
}

var errCleanedMeanwhile = errors.New("it was cleaned meanwhile")

// recordCleanup saves the result of a clean-up, unless another has succeeded first.
func (t *task) recordCleanup(tempExists bool, warning string) {
	t.update(cleanupStep(tempExists), func(next *record) error {
		if !next.CleanupPending {
			return errCleanedMeanwhile
		}
		next.CleanupPending = tempExists
		next.Warning = clipJSON(warning, maxWarning)
		return nil
	})
}

// warningAfterCleanup is the record's warning without the part about its temporary file.
func (r *record) warningAfterCleanup() string {
	rest := strings.TrimSuffix(r.Warning, leftoverWarning(r.tempPath()))
	return strings.TrimSuffix(rest, "; ")
}

// retryCleanups goes after the temporary files that a crash or a cut link left.
// What fails stays pending.
func (ts *Tasks) retryCleanups() {
	for _, t := range ts.all() {
		if ts.life.ctx.Err() != nil {
			return
		}
		r := t.record()
		if !r.State.final() || !r.CleanupPending || r.inDoubt() {
			continue
		}
		if gone := t.retryCleanup(ts.life.ctx); gone {
			t.recordCleanup(false, r.warningAfterCleanup())
		}
	}
}

// retryCleanup removes the temporary file. One that we never saw created is only
// looked for.
func (t *task) retryCleanup(ctx context.Context) (gone bool) {
	r := t.record()
	remote, err := t.permit.Open()
	if err != nil {
		return false
	}
	if r.TempOwned {
		return removeTemp(ctx, remote, r.ID) == nil
	}
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	exists, err := remote.TempExists(ctx, r.ID)
	return err == nil && !exists
}
