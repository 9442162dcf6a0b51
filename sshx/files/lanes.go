package files

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"xops/sshx"
)

// One channel carries 2 MiB a round trip, and one TCP connection far less where
// packets are lost. So large files move over several channels, called lanes, on
// several sockets, called trunks.
const (
	firstLanes = 8 // on the first trunk, with one more for fsyncs; sshd allows ten
	laterLanes = 2 // on each further one, which is what its socket's buffers can fill
	jumpLanes  = 4 // on the first trunk inside a jump, where each costs a login

	trunksAtOnce = 6 // that log in; sshd starts to drop connections at ten

	lanesRecent = 5 * time.Second // a lane heard from this recently needs no check that it lives
)

// A trunk is one TCP connection that only lanes use.
type trunk struct {
	resting atomic.Bool  // it did not help, and gets no more data
	window  atomic.Int64 // of the last flow on it, so that the next file need not find it out again
}

// windowOr is the window with which a flow starts on t, which may be nil.
func (t *trunk) windowOr(least int) int {
	if t == nil {
		return least
	}
	return max(int(t.window.Load()), least)
}

// A lane is one channel of a trunk.
type lane struct {
	client   *client
	trunk    *trunk
	forSyncs bool // it carries no data, so that an fsync holds none up
}

// A laneSet is the lanes that all large transfers to one node share. It starts
// with one trunk, and its users report what they move, by which it adds more.
type laneSet struct {
	files *Files
	ctx   context.Context // ends when the set is closed
	stop  context.CancelFunc

	mu       sync.Mutex // guards the rest
	like     *client    // the shared channel; lanes are started as it was
	lanes    []lane     // in the order in which they came
	trunks   []*trunk
	resting  int // of the trunks, the last
	conns    []*sshx.Conn
	added    chan struct{} // closed and replaced with each new lane
	turn     int           // of readyLane
	opening  bool          // further trunks are on their way
	growth   growth
	expected int64 // bytes that have been announced, and have not moved
}

func newLaneSet(f *Files) *laneSet {
	ctx, stop := context.WithCancel(f.service.pool.Context())
	return &laneSet{files: f, ctx: ctx, stop: stop, added: make(chan struct{})}
}

// sharedChannel returns the channel that lanes are started like.
func (ls *laneSet) sharedChannel(ctx context.Context) (*client, error) {
	shared, err := ls.files.sharedRoute(ctx)
	if err != nil {
		return nil, err
	}
	shared.release()
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.like == nil {
		ls.like = shared.client
	}
	return ls.like, nil
}

// openFirst returns once the first trunk has a lane. The others follow.
func (ls *laneSet) openFirst(ctx context.Context) (*client, error) {
	// The shared channel goes first: the server may allow one login, or a password be wrong.
	if _, err := ls.sharedChannel(ctx); err != nil {
		return nil, err
	}
	conns, err := ls.files.service.pool.Bulk(ctx, ls.files.node, jumpLanes)
	if err != nil {
		ls.endGrowth()
		return nil, err
	}

	count := firstLanes
	if ls.files.node.Jump != nil {
		count = len(conns)
	}
	_, added := ls.from(0)
	ended := make(chan error, 1)
	go func() { ended <- ls.openLanes(conns, count, true) }()
	select {
	case <-added:
	case err = <-ended:
	}
	lanes, _ := ls.from(0)
	if len(lanes) == 0 {
		return nil, err
	}
	return lanes[0].client, nil
}

// openLanes makes a trunk of conns, and opens as many of its lanes as the server
// gives. It fails only if there are none.
func (ls *laneSet) openLanes(conns []*sshx.Conn, count int, withSyncLane bool) error {
	t := ls.addTrunk(conns)
	if t == nil {
		return io.ErrClosedPipe
	}
	ctx, cancel := context.WithTimeoutCause(ls.ctx, greetTimeout, errNoGreeting)
	defer cancel()
	if withSyncLane {
		count++
	}
	if !ls.like.isOpenSSH { // it cannot have a file open twice
		count = 1
	}
	var opened atomic.Int64
	var starting errgroup.Group
	for i := range count {
		starting.Go(func() error {
			c, err := ls.startLane(ctx, conns[i%len(conns)])
			if err != nil {
				return err
			}
			isLast := opened.Add(1) == int64(count)
			ls.add(lane{client: c, trunk: t, forSyncs: withSyncLane && isLast && count > 1})
			return nil
		})
	}
	err := starting.Wait()
	if opened.Load() > 0 {
		return nil
	}
	ls.endGrowth()
	return err
}

func (ls *laneSet) startLane(ctx context.Context, conn *sshx.Conn) (*client, error) {
	if ls.like.program != nil {
		return ls.files.startProgramOn(ctx, conn, ls.like.program)
	}
	session, err := requestKnownSubsystem(ctx, conn)
	if err != nil {
		return nil, err
	}
	return startClient(ctx, session, session, io.Discard)
}

// requestKnownSubsystem is for a node that has been seen to have SFTP. OpenSSH
// takes requests in order, so there the greeting need not wait for its yes.
func requestKnownSubsystem(ctx context.Context, conn *sshx.Conn) (*sshx.Session, error) {
	if !conn.IsOpenSSH() {
		return requestSubsystem(ctx, conn.Session, io.Discard)
	}
	session, err := conn.Session(ctx)
	if err != nil {
		return nil, err
	}
	go ssh.DiscardRequests(session.Requests)
	go io.Copy(io.Discard, session.Stderr())
	if _, err := session.SendRequest("subsystem", false, sftpSubsystem()); err != nil {
		go session.Close() // may block behind a full socket
		return nil, err
	}
	return session, nil
}

// addTrunk takes over connections. If the set is closed, it closes them and returns nil.
func (ls *laneSet) addTrunk(conns []*sshx.Conn) *trunk {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.ctx.Err() != nil {
		closeAll(conns)
		return nil
	}
	t := new(trunk)
	ls.trunks = append(ls.trunks, t)
	ls.conns = append(ls.conns, conns...)
	return t
}

func closeAll(conns []*sshx.Conn) {
	for _, conn := range conns {
		conn.Close()
	}
}

func (ls *laneSet) add(l lane) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.ctx.Err() != nil {
		l.client.close(io.ErrClosedPipe)
		return
	}
	ls.lanes = append(ls.lanes, l)
	close(ls.added)
	ls.added = make(chan struct{})
}

// from returns the lanes after the first n, and a channel that is closed at the next.
func (ls *laneSet) from(n int) ([]lane, <-chan struct{}) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.lanes[n:], ls.added
}

// readyLane returns, in turn, the lanes that are known to live.
func (ls *laneSet) readyLane() (ready lane, found bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for range ls.lanes {
		l := ls.lanes[ls.turn%len(ls.lanes)]
		ls.turn++
		if !l.forSyncs && !l.trunk.resting.Load() && l.client.heardWithin(lanesRecent) {
			return l, true
		}
	}
	return lane{}, false
}

// usable passes over the lane for fsyncs, whose replies may well take long.
func (ls *laneSet) usable() bool {
	lanes, _ := ls.from(0)
	return !slices.ContainsFunc(lanes, func(l lane) bool { return !l.forSyncs && !l.client.usable() })
}

func (ls *laneSet) expect(bytes int64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.expected += bytes
}

// foresee reports bytes that have yet to start, with the round trip of the shared channel.
func (ls *laneSet) foresee(bytes int64) {
	shared, err := ls.sharedChannel(ls.ctx)
	if err != nil || !shared.isOpenSSH { // others keep a file on one lane
		return
	}
	if _, err := shared.homePath.name(ls.ctx); err != nil {
		return
	}
	if r := (report{left: bytes, roundTrip: shared.homePath.took}); r.needsNoTrial() {
		ls.moved(r)
	}
}

// moved takes a transfer's report, and adds or rests trunks as growth says.
func (ls *laneSet) moved(r report) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.expected = max(ls.expected-int64(r.moved), 0)
	r.left = max(r.left, ls.expected)
	// Those that need no trial log in beside the first, and not after it.
	tooSoon := len(ls.trunks) == 0 && (ls.like == nil || !r.needsNoTrial())
	if ls.opening || tooSoon {
		return
	}
	opened := max(len(ls.trunks), 1)
	have := opened - ls.resting
	want := ls.growth.next(time.Now(), r, have, ls.files.service.spreading.trunksEach())
	if want == have {
		return
	}
	for i, t := range ls.trunks {
		t.resting.Store(i >= want)
	}
	ls.resting = max(opened-want, 0)
	if want > opened {
		ls.opening = true
		go ls.openMore(want - opened)
	}
}

// openMore adds trunks. At the first failure it starts no more, now or later.
func (ls *laneSet) openMore(count int) {
	ctx, cancel := context.WithTimeout(ls.ctx, openTimeout)
	defer cancel()
	var failed atomic.Bool
	var opening errgroup.Group
	opening.SetLimit(trunksAtOnce)
	for range count {
		opening.Go(func() error {
			if !failed.Load() && ls.openAnother(ctx) != nil {
				failed.Store(true)
			}
			return nil
		})
	}
	opening.Wait()
	if failed.Load() {
		ls.endGrowth()
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.opening = false
}

func (ls *laneSet) endGrowth() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.growth.ended = true
}

func (ls *laneSet) openAnother(ctx context.Context) error {
	conns, err := ls.files.service.pool.MoreBulk(ctx, ls.files.node, laterLanes)
	if err != nil {
		return err
	}
	return ls.openLanes(conns, laterLanes, false)
}

func (ls *laneSet) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.stop()
	for _, l := range ls.lanes {
		l.client.close(io.ErrClosedPipe)
	}
	closeAll(ls.conns)
}
