package files

import (
	"context"

	"golang.org/x/sync/errgroup"
)

const (
	maxBatch     = 4096 // small requests in flight
	maxOpen      = 200  // files or directories being worked on; a copy has two descriptors
	maxOpenPlain = 8    // the same on a server that is not OpenSSH
)

// inParallel starts no more work after an error, and lets the rest finish.
func inParallel[T any](c *client, items []T, work func(T) error) error {
	group, failed := errgroup.WithContext(context.Background())
	if c.isOpenSSH {
		group.SetLimit(maxOpen)
	} else {
		group.SetLimit(maxOpenPlain)
	}
	for _, item := range items {
		if failed.Err() == nil {
			group.Go(func() error { return work(item) })
		}
	}
	return group.Wait()
}

// inOrder sends changes that depend on the ones before, without waiting for
// each, and returns the outcome of every one. A server that is not OpenSSH may
// take them out of order, so those that it refuses are tried again one by one,
// until one is refused twice.
func inOrder[T any](ctx context.Context, c *client, items []T, send func(T) *call) []error {
	outcomes := make([]error, len(items))
	retry := !c.isOpenSSH
	var inFlight []*call
	for i, item := range items {
		for len(inFlight) < maxBatch && i+len(inFlight) < len(items) && ctx.Err() == nil {
			inFlight = append(inFlight, send(items[i+len(inFlight)]))
		}
		if len(inFlight) == 0 {
			outcomes[i] = context.Cause(ctx)
			continue
		}
		outcomes[i] = inFlight[0].changed(ctx)
		inFlight = inFlight[1:]
		if retry && refused(outcomes[i]) {
			outcomes[i] = send(item).changed(ctx)
			retry = outcomes[i] == nil || missing(outcomes[i])
		}
	}
	return outcomes
}
