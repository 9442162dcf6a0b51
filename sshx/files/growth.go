package files

import (
	"sync/atomic"
	"time"
)

const (
	someTrunks = 4  // that a first trial has
	longTrunks = 6  // fill a long link that loses nothing
	maxTrunks  = 10 // to one node

	// What all the large transfers of a process have between them.
	allTrunks  = 48
	allWindows = 40 << 20

	// A file this large on a link this long gets longTrunks without a trial. One
	// socket's buffers would hold it back, and a trial would take much of its time.
	hugeFile = 64 << 20
	longLink = 10 * time.Millisecond

	// Trunks that each carry this much in a round trip are not held back by loss.
	lossFreeWindow = 128 << 10

	// A rate is measured over this many round trips, and no less than minPeriod.
	periodTrips = 8
	minPeriod   = 200 * time.Millisecond

	periodsToOpen  = 3   // with less than this to go, a new trunk would come too late
	periodsToProve = 3   // in which new trunks must show their gain; TCP starts slowly
	leastGain      = 1.3 // by which they must multiply the rate
)

// A spreadCount is how many files are being spread over lanes.
type spreadCount struct{ atomic.Int64 }

func (c *spreadCount) share(of int) int { return of / int(max(c.Load(), 1)) }

func (c *spreadCount) trunksEach() int { return min(c.share(allTrunks), maxTrunks) }

func (c *spreadCount) windowEach() int { return min(max(c.share(allWindows), firstWindow), maxWindow) }

// A report is what one transfer has done since its last.
type report struct {
	moved     int
	waited    time.Duration // for the node, and not for the transfer's own source or reader
	left      int64
	roundTrip time.Duration
}

func (r report) needsNoTrial() bool { return r.left >= hugeFile && r.roundTrip >= longLink }

// growth decides how many trunks a node gets. Nothing tells a link that is full
// from one that loses packets, except to try: it adds trunks, and keeps them if
// the rate rises.
type growth struct {
	ended bool // a trunk was refused

	// The period that is being measured.
	began  time.Time
	moved  int
	waited time.Duration

	// The trial of new trunks, if periodsLeft is above zero.
	periodsLeft  int
	trunksBefore int
	rateBefore   float64

	rateInVain float64 // of the last trial, if that failed
}

// next returns how many trunks should carry data. It is not asked while some open.
func (g *growth) next(now time.Time, r report, have, most int) int {
	if g.ended {
		return have
	}
	tried := g.rateInVain > 0
	if have == 1 && !tried && r.needsNoTrial() {
		return max(have, min(longTrunks, most))
	}
	period := max(periodTrips*r.roundTrip, minPeriod)
	rate, measured := g.measure(now, r, period)
	if !measured {
		return have
	}

	if g.periodsLeft > 0 && rate < g.rateBefore*leastGain {
		g.periodsLeft--
		if g.periodsLeft > 0 {
			return have
		}
		g.rateInVain = rate
		return g.trunksBefore
	}
	g.periodsLeft = 0

	want := min(max(3*have, someTrunks), most)
	endsSoon := float64(r.left) < rate*(periodsToOpen*period).Seconds()
	losesLittle := have >= someTrunks && rate*r.roundTrip.Seconds() > float64(have*lossFreeWindow)
	// A trial may have failed only because TCP is fastest before its first loss.
	wasInVain := tried && g.rateInVain < rate*leastGain
	if want <= have || endsSoon || losesLittle || wasInVain {
		return have
	}
	*g = growth{periodsLeft: periodsToProve, trunksBefore: have, rateBefore: rate}
	return want
}

// measure returns the bytes per second of a period that has just ended, unless
// the transfers spent most of it on something other than the link.
func (g *growth) measure(now time.Time, r report, period time.Duration) (rate float64, measured bool) {
	if g.began.IsZero() {
		g.began = now
		return 0, false
	}
	g.moved += r.moved
	g.waited += r.waited
	took := now.Sub(g.began)
	if took < period {
		return 0, false
	}
	rate = float64(g.moved) / took.Seconds()
	measured = g.waited > took/2
	g.began = now
	g.moved = 0
	g.waited = 0
	return rate, measured
}
