package files

import (
	"context"
	"io"
	"sync"
	"time"

	"xops/internal/base/fault"
)

const (
	smallFile = 4 << 20 // up to here, a second connection costs more than it gains

	sharedIdle = 5 * time.Minute // how long an unused shared channel stays open
	costlyIdle = time.Minute     // the same for lanes, and for a channel as root
)

// A channelCache holds the SFTP channels that stay open between calls.
type channelCache struct {
	mu   sync.Mutex
	sets map[channelKey]*channelSet
}

type channelKey struct {
	nodeDigest string
	sudo       bool
	bulk       bool
}

// A channelSet is either the one channel that all calls to a node share, or the
// lanes that its large transfers share.
type channelSet struct {
	lanes *laneSet // nil for the shared channel

	ready  chan struct{} // closed once the next two are set
	client *client       // the shared channel, or the first lane
	err    error

	// Guarded by channelCache.mu.
	users   int
	idle    *time.Timer
	expired bool
}

func (set *channelSet) isReady() bool {
	select {
	case <-set.ready:
		return true
	default:
		return false
	}
}

// usable says whether new work should go to the set, or wait for it to open.
func (set *channelSet) usable() bool {
	switch {
	case !set.isReady():
		return true
	case set.err != nil:
		return false
	case set.lanes != nil:
		return set.lanes.usable()
	}
	return set.client.usable()
}

func (set *channelSet) await(ctx context.Context) error {
	select {
	case <-set.ready:
		return set.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (set *channelSet) close() {
	<-set.ready
	if set.client != nil {
		set.client.close(io.ErrClosedPipe)
	}
	if set.lanes != nil {
		set.lanes.close()
	}
}

// holdChannels takes the cached set, or starts a new one in its place. A set
// that was replaced closes when its last user has finished.
func (f *Files) holdChannels(bulk bool) (set *channelSet, release func()) {
	cache := &f.service.channels
	key := channelKey{nodeDigest: f.node.Digest(), sudo: f.sudo, bulk: bulk}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	set = cache.sets[key]
	if set == nil || !set.usable() {
		set = cache.replace(key)
		if bulk {
			set.lanes = newLaneSet(f)
		}
		go f.open(set)
	}
	set.users++
	return set, sync.OnceFunc(func() { cache.release(key, set) })
}

// replace puts an unopened set under key. cache.mu is held.
func (cache *channelCache) replace(key channelKey) *channelSet {
	if old := cache.sets[key]; old != nil && old.users == 0 {
		old.idle.Reset(0)
	}
	if cache.sets == nil {
		cache.sets = map[channelKey]*channelSet{}
	}
	set := &channelSet{ready: make(chan struct{})}
	cache.sets[key] = set
	return set
}

func (cache *channelCache) release(key channelKey, set *channelSet) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	set.users--
	if set.users > 0 {
		return
	}
	wait := sharedIdle
	switch {
	case cache.sets[key] != set || !set.usable():
		wait = 0
	case key.bulk || key.sudo:
		wait = costlyIdle
	}
	if set.idle == nil {
		set.idle = time.AfterFunc(wait, func() { cache.expire(key, set) })
	} else {
		set.idle.Reset(wait)
	}
}

func (cache *channelCache) expire(key channelKey, set *channelSet) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	// A timer that is reset as it fires comes here twice. A second Close of a
	// borrowed connection would end the commands that have it back.
	if set.users > 0 || set.expired {
		return
	}
	set.expired = true
	if cache.sets[key] == set {
		delete(cache.sets, key)
	}
	go set.close()
}

// A route is the channel for a file's requests, and any lanes for its data.
// Until it is released, the channel's connection neither idles nor retires.
type route struct {
	client  *client
	trunk   *trunk   // if the channel is a lane
	lanes   *laneSet // nil if there are none to be had
	release func()
}

// newRoute holds c's connection, and takes over what else is to be released.
func newRoute(c *client, release func()) *route {
	unhold := c.session.Conn.Hold()
	releaseAll := func() {
		release()
		unhold()
	}
	return &route{client: c, release: releaseAll}
}

// sharedRoute is the one channel that all calls to the node share.
func (f *Files) sharedRoute(ctx context.Context) (*route, error) {
	set, release := f.holdChannels(false)
	if err := set.await(ctx); err != nil {
		release()
		return nil, err
	}
	return newRoute(set.client, release), nil
}

// routeFor waits for no lane. If none is ready, a large file starts on the shared
// channel, and leaves it as lanes join. If none can join it, see startsTooSoon.
func (f *Files) routeFor(ctx context.Context, size int64) (*route, error) {
	if size <= smallFile {
		return f.sharedRoute(ctx)
	}
	set, releaseLanes := f.holdChannels(true)
	if ready, found := set.lanes.readyLane(); found {
		return laneRoute(set, ready, releaseLanes), nil
	}
	shared, err := f.sharedRoute(ctx)
	if err != nil {
		releaseLanes()
		return nil, err
	}
	releaseBoth := func() {
		shared.release()
		releaseLanes()
	}
	return &route{client: shared.client, lanes: set.lanes, release: releaseBoth}, nil
}

func laneRoute(set *channelSet, l lane, release func()) *route {
	r := newRoute(l.client, release)
	r.trunk = l.trunk
	r.lanes = set.lanes
	return r
}

// canSpread says whether lanes may open the file at l by its name. owner is the
// one user besides root who is trusted not to swap it.
func (r *route) canSpread(l Location, owner uint32) bool {
	return r.lanes != nil && r.client.isOpenSSH && l.swapProof(owner)
}

// startsTooSoon says that a large file is about to move on the shared channel.
// One that cannot be spread would stay there, so it takes oneLaneRoute instead.
func (r *route) startsTooSoon() bool { return r.lanes != nil && r.trunk == nil }

// oneLaneRoute waits for a lane. It gives the shared channel if the server allows no other.
func (f *Files) oneLaneRoute(ctx context.Context) (*route, error) {
	for {
		set, release := f.holdChannels(true)
		err := set.await(ctx)
		if err == nil && set.client.alive(ctx) {
			lanes, _ := set.lanes.from(0)
			return laneRoute(set, lanes[0], release), nil
		}
		release()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			return f.sharedRoute(ctx)
		}
	}
}

// alive checks a lane that has lain idle, since a transfer is never repeated.
func (c *client) alive(ctx context.Context) bool {
	if c.heardWithin(lanesRecent) {
		return true
	}
	_, err := c.realpath(".").name(ctx)
	return !fault.Is(err, fault.ConnectionLost)
}
