package files

import (
	"context"
	"io"
	"sync"
	"time"

	"xops/internal/base/fault"
	"xops/sshx"
)

const (
	smallFile = 4 << 20 // up to here, a second connection costs more than it gains
	maxLanes  = 8       // for data, and one more for fsyncs; sshd allows ten on a connection

	sharedIdle  = 5 * time.Minute // how long an unused shared channel stays open
	costlyIdle  = time.Minute     // the same for lanes, and for a channel as root
	lanesRecent = 5 * time.Second // lanes opened this recently need no check that they live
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
// lanes of one large transfer at a time.
type channelSet struct {
	ready    chan struct{} // closed once the next four are set
	clients  []*client
	ownConns []*sshx.Conn // connections that only these channels use
	opened   time.Time
	err      error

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
	if !set.isReady() {
		return true
	}
	for _, c := range set.clients {
		if !c.usable() {
			return false
		}
	}
	return set.err == nil
}

func (set *channelSet) await(ctx context.Context) error {
	select {
	case <-set.ready:
		return set.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// alive checks lanes that have lain idle, since a transfer is never repeated.
func (set *channelSet) alive(ctx context.Context) bool {
	if time.Since(set.opened) < lanesRecent {
		return true
	}
	_, err := set.clients[0].realpath(".").name(ctx)
	return !fault.Is(err, fault.ConnectionLost)
}

func (set *channelSet) close() {
	<-set.ready
	for _, c := range set.clients {
		c.close(io.ErrClosedPipe)
	}
	for _, conn := range set.ownConns {
		conn.Close()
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
	if set == nil || !set.usable() || bulk && set.users > 0 {
		set = cache.replace(key)
		go f.open(set, bulk)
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

// lacksSubsystem says that the node's shared channel had to be started by a
// shell. Lanes only ask for the subsystem, and would wait for it in vain.
func (cache *channelCache) lacksSubsystem(n *sshx.Node) bool {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	set := cache.sets[channelKey{nodeDigest: n.Digest()}]
	return set != nil && set.isReady() && set.err == nil && set.clients[0].startedByShell
}

// A route is the channel for a file's requests, and any more for its data.
// Until it is released, their connections neither idle nor retire.
type route struct {
	client  *client
	lanes   []*client
	release func()
}

func newRoute(set *channelSet, releaseSet func()) *route {
	releases := []func(){releaseSet}
	for _, c := range set.clients {
		releases = append(releases, c.session.Conn.Hold())
	}
	releaseAll := func() {
		for _, release := range releases {
			release()
		}
	}
	return &route{client: set.clients[0], lanes: set.clients[1:], release: releaseAll}
}

// sharedRoute is the one channel that all calls to the node share.
func (f *Files) sharedRoute(ctx context.Context) (*route, error) {
	set, release := f.holdChannels(false)
	if err := set.await(ctx); err != nil {
		release()
		return nil, err
	}
	return newRoute(set, release), nil
}

// routeFor keeps a large file off the connection that commands use, unless the
// server allows no other.
func (f *Files) routeFor(ctx context.Context, size int64) (*route, error) {
	for f.wantsLanes(size) {
		set, release := f.holdChannels(true)
		err := set.await(ctx)
		if err == nil && set.alive(ctx) {
			return newRoute(set, release), nil
		}
		release()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			break
		}
	}
	return f.sharedRoute(ctx)
}

func (f *Files) wantsLanes(size int64) bool {
	return size > smallFile && !f.sudo && !f.service.channels.lacksSubsystem(f.node)
}
