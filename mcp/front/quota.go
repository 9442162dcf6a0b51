package front

import (
	"context"
	"sync"

	"xops/mcp"
)

// extraReaders keeps a small max_requests from refusing bodies that are merely on their way.
const extraReaders = 64

// quotas bound what authenticated requests hold. They are apart so that what ends
// work, such as an answer to a form, never waits behind the work.
type quotas struct {
	reading       *quota // small bodies on their way
	waiting       *quota // large bodies that wait for largeBytes
	largeBytes    *quota // bytes of the large bodies whose requests have not ended
	ordinary      *quota // requests, transfers included
	stops         *quota // requests that stop work, once ordinary is full
	control       *quota // answers to forms, and notifications
	subscriptions *quota // each of which is also an ordinary request
}

func newQuotas(o Options) quotas {
	requests := int64(o.MaxRequests)
	return quotas{
		reading:       newQuota(2*requests + extraReaders),
		waiting:       newQuota(requests),
		largeBytes:    newQuota(mcp.ByteBudget(o.MaxBodyBytes)),
		ordinary:      newQuota(requests),
		stops:         newQuota(mcp.StopReserve),
		control:       newQuota(requests),
		subscriptions: newQuota(min(int64(o.MaxSubscriptions), requests/2)),
	}
}

func (q quotas) shareAmong(endpoints []string) {
	for _, each := range []*quota{q.reading, q.waiting, q.largeBytes, q.ordinary, q.stops, q.control, q.subscriptions} {
		each.shareAmong(endpoints)
	}
}

// A quota is a semaphore of which no endpoint can take all. Half of the limit is
// divided into equal shares, one for each endpoint. A holder may go past its own
// share only as long as every other endpoint could still fill its share.
type quota struct {
	limit int64

	mu        sync.Mutex
	endpoints []string
	taken     int64
	held      map[string]int64 // by holder: an endpoint, or transferHolder, which has no share kept for it
	freed     chan struct{}    // while anyone waits; closed when something is given back
}

func newQuota(limit int64) *quota { return &quota{limit: limit, held: map[string]int64{}} }

func (q *quota) shareAmong(endpoints []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.endpoints = endpoints
}

// take returns nil if there is no room.
func (q *quota) take(holder string, amount int64) *lease {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.takeLocked(holder, amount)
}

// await is take, but waits for room until ctx ends.
func (q *quota) await(ctx context.Context, holder string, amount int64) *lease {
	for {
		taken, freed := q.takeOrWatch(holder, amount)
		if taken != nil {
			return taken
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil
		}
	}
}

// takeOrWatch returns a lease, or else a channel that is closed when to try again.
func (q *quota) takeOrWatch(holder string, amount int64) (*lease, <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if taken := q.takeLocked(holder, amount); taken != nil {
		return taken, nil
	}
	if q.freed == nil {
		q.freed = make(chan struct{})
	}
	return nil, q.freed
}

func (q *quota) takeLocked(holder string, amount int64) *lease {
	share := max(q.limit/2/int64(len(q.endpoints)), 1)
	var keptForOthers int64
	if q.held[holder]+amount > share {
		for _, endpoint := range q.endpoints {
			if endpoint != holder {
				keptForOthers += max(share-q.held[endpoint], 0)
			}
		}
	}
	if q.taken+amount+keptForOthers > q.limit {
		return nil
	}
	q.taken += amount
	q.held[holder] += amount
	return &lease{quota: q, holder: holder, amount: amount}
}

// A lease is what one request holds of a quota.
type lease struct {
	quota  *quota
	holder string
	amount int64
}

// release gives all of it back. It may be called twice, and on nil.
func (l *lease) release() {
	if l != nil {
		l.shrinkTo(0)
	}
}

func (l *lease) shrinkTo(amount int64) {
	q := l.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	returned := l.amount - amount
	l.amount = amount
	q.taken -= returned
	q.held[l.holder] -= returned
	if q.freed != nil {
		close(q.freed)
		q.freed = nil
	}
}
