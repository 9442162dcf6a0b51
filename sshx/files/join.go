package files

import (
	"context"
	"errors"
	"slices"
	"sync"

	"xops/internal/base/fault"
)

// joins bring a node's lanes to a file that is already moving, each as soon as
// it is ready. A lane can only open the file by its name, so it must prove that
// it found the same one.
type joins struct {
	lanes     *laneSet
	spreading *spreadCount
	ended     chan struct{} // closed under mu

	mu      sync.Mutex // guards the rest
	joined  []joined   // not yet taken by the stripes
	err     error      // a lane has found another file
	unholds []func()
}

// A joined is a lane with its proven handle.
type joined struct {
	lane   lane
	handle handle
}

// A proof returns an error unless a lane's handle is the file that is being
// moved. It runs on a goroutine of its own.
type proof func(ctx context.Context, j *joins, h handle) error

var errTooLate = errors.New("the file takes no more lanes")

// spread has the lanes of a route open the file with flags, and take blocks once
// they have passed prove. It must come before the first block.
func (s *stripes) spread(r *route, flags openFlags, prove proof) {
	first := s.handles[0]
	s.flows[0].trunk = r.trunk
	s.flows[0].window = r.trunk.windowOr(startWindow)
	s.joins = &joins{
		lanes:     r.lanes,
		spreading: &r.lanes.files.service.spreading,
		ended:     make(chan struct{}),
	}
	s.joins.spreading.Add(1)
	j := s.joins
	go j.follow(func(l lane) {
		unwanted := l.forSyncs && flags&openWrite == 0
		if l.client != first.client && !unwanted {
			go j.try(l, first, flags, prove, s.wake)
		}
	})
}

// follow shows each lane of the set, present and future, until the joins end.
func (j *joins) follow(each func(lane)) {
	for seen := 0; ; {
		lanes, added := j.lanes.from(seen)
		seen += len(lanes)
		for _, l := range lanes {
			each(l)
		}
		select {
		case <-added:
		case <-j.ended:
			return
		}
	}
}

// try leaves out a lane that fails. Only one that finds another file fails the transfer.
func (j *joins) try(l lane, first handle, flags openFlags, prove proof, wake chan struct{}) {
	// This outlasts the transfer, since a reply that is given up spoils its channel.
	ctx := j.lanes.ctx
	h, err := l.client.open(first.path, flags, attrs{}).handle(ctx)
	if err != nil {
		return
	}
	h.progress = first.progress
	err = prove(ctx, j, h)
	taken := false
	j.unlessEnded(func() {
		switch {
		case err == nil:
			taken = true
			j.joined = append(j.joined, joined{lane: l, handle: h})
			j.unholds = append(j.unholds, l.client.session.Conn.Hold())
		case fault.Is(err, fault.FileChanged):
			j.err = err
		}
	})
	if !taken {
		h.close()
	}
	notify(wake)
}

// unlessEnded is how a proof uses the file's first handle. Once that is closed,
// the server gives its ID to another file.
func (j *joins) unlessEnded(use func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	select {
	case <-j.ended:
	default:
		use()
	}
}

func (j *joins) take() ([]joined, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	taken := j.joined
	j.joined = nil
	return taken, j.err
}

// stopJoins lets no more lanes join.
func (s *stripes) stopJoins() {
	if s.joins != nil {
		s.joins.unlessEnded(func() { close(s.joins.ended) })
	}
}

// endJoins is for stripes that are being closed.
func (s *stripes) endJoins() {
	if s.joins == nil {
		return
	}
	s.stopJoins()
	late, _ := s.joins.take()
	for _, j := range late {
		j.handle.close()
	}
	for _, unhold := range s.joins.unholds {
		unhold()
	}
	s.joins.spreading.Add(-1)
	s.joins = nil
}

// takeJoined gives the lanes that have joined their places.
func (s *stripes) takeJoined() error {
	if s.joins == nil {
		return nil
	}
	taken, err := s.joins.take()
	for _, j := range taken {
		if j.lane.forSyncs {
			s.flusher = &j.handle
			continue
		}
		f := s.flowOn(j.lane.trunk)
		f.handles = append(f.handles, j.handle)
		s.handles = append(s.handles, j.handle)
	}
	return err
}

// flowOn finds or adds a trunk's flow. The first takes over from the shared
// channel, which is then free for other calls.
func (s *stripes) flowOn(t *trunk) *flow {
	if first := s.flows[0]; first.trunk == nil {
		first.trunk = t
		first.handles = nil
	}
	at := slices.IndexFunc(s.flows, func(f *flow) bool { return f.trunk == t })
	if at >= 0 {
		return s.flows[at]
	}
	added := &flow{trunk: t, window: t.windowOr(laterWindow)}
	s.flows = append(s.flows, added)
	return added
}

// reportProgress tells the lanes what has moved.
func (s *stripes) reportProgress() {
	if s.joins == nil {
		return
	}
	s.report.roundTrip = s.handles[0].openTook
	if s.fastest > 0 {
		s.report.roundTrip = min(s.report.roundTrip, s.fastest)
	}
	s.joins.lanes.moved(s.report)
	s.report = report{left: s.report.left}
}
