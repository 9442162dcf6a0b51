package job

import (
	"context"
	"time"
)

const (
	// startPatience is the least that the starting call waits for a first node,
	// so that a short wait does not call every job queued.
	startPatience = 2 * time.Second
	// silencePatience is how long a fleet's answers are held back for nodes
	// that have not even logged in.
	silencePatience = 2 * time.Second
)

// Wait returns when a job that this process follows has ended or asks a question,
// when ctx has ended, or after limit.
func (j *Job) Wait(ctx context.Context, limit time.Duration) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for !j.Asks() {
		select {
		case <-j.done:
			return
		case <-ctx.Done():
			return
		case <-timer.C:
			return
		case <-j.nextLook():
		}
	}
}

// WaitFirst is Wait for the call that started the job. It gives the job a moment
// to start whatever the limit. And it returns early from a read whose
// other nodes have answered, if the rest give no sign of life.
func (j *Job) WaitFirst(ctx context.Context, limit time.Duration) {
	began := time.Now()
	for !j.Asks() {
		count, changed := j.watch()
		wait := limit - time.Since(began)
		answered := count[Success] + count[Failed]
		switch {
		case count[Running] == 0 && answered == 0:
			wait = max(limit, startPatience) - time.Since(began)
		case count[Running] == 0 && count[Queued] == 0:
			<-j.done
			return
		case count[Running] == 0 && count[Success] > 0 && j.ReadOnly:
			wait = min(wait, silencePatience)
		}
		select {
		case <-changed:
		case <-j.nextLook():
		case <-j.done:
			return
		case <-ctx.Done():
			return
		case <-time.After(wait):
			return
		}
	}
}

// watch counts the runs by status, and returns the channel that tells of the next change.
func (j *Job) watch() (count map[Status]int, changed <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return countStatuses(j.runs), j.changed
}
