package files

import (
	"testing"
	"time"
)

func TestTrunksAreKeptOnlyWhileTheyHelp(t *testing.T) {
	const each = 700e3 // bytes a second of one connection that loses 0.5% of its packets
	lossy := func(trunks int, _ time.Duration) float64 { return each * float64(trunks) }
	fast := func(trunks int, _ time.Duration) float64 { return min(90e6*float64(trunks), 300e6) }
	for _, link := range []struct {
		name       string
		size       int64
		rate       func(trunks int, since time.Duration) float64
		idle       bool // the source is what is slow
		most, last int
	}{
		{name: "lossy", size: 30e6, rate: lossy, most: maxTrunks, last: maxTrunks},
		{name: "lossy, nearly done", size: 500e3, rate: lossy, most: 1, last: 1},
		{name: "slow source", size: 30e6, rate: lossy, idle: true, most: 1, last: 1},
		{name: "fast", size: 4e9, rate: fast, most: longTrunks, last: longTrunks},
		{name: "full", size: 30e6, rate: func(int, time.Duration) float64 { return each }, most: someTrunks, last: 1},
		{name: "lossy and narrow", size: 30e6, most: maxTrunks, last: someTrunks,
			rate: func(trunks int, _ time.Duration) float64 { return each * float64(min(trunks, 3)) }},
		{name: "lossy after a good start", size: 60e6, most: maxTrunks, last: maxTrunks,
			rate: func(trunks int, since time.Duration) float64 {
				if since < 330*time.Millisecond {
					return 10 * each
				}
				return lossy(trunks, since)
			}},
	} {
		const step = 10 * time.Millisecond
		var g growth
		start := time.Now()
		trunks, most := 1, 1
		r := report{left: link.size, roundTrip: 40 * time.Millisecond}
		for since := step; r.left > 0; since += step {
			r.moved = int(link.rate(trunks, since) * step.Seconds())
			r.left -= int64(r.moved)
			if !link.idle {
				r.waited = step
			}
			trunks = g.next(start.Add(since), r, trunks, maxTrunks)
			most = max(most, trunks)
		}
		if most != link.most || trunks != link.last {
			t.Errorf("%s: up to %d trunks and %d at the end, want %d and %d", link.name, most, trunks, link.most, link.last)
		}
	}
}

func TestWindowFollowsTheLink(t *testing.T) {
	for _, link := range []struct {
		roundTrip, perRequest time.Duration
		rate                  float64
		least, most           int
	}{
		{40 * time.Millisecond, 0, 400e6, 16e6, maxWindow},                          // full speed
		{40 * time.Millisecond, 0, 700e3, 70e3, 140e3},                              // room to repair a loss
		{50 * time.Millisecond, 0, 32e3, 0, laterWindow},                            // replies keep coming
		{200 * time.Millisecond, 0, 1.25e6, 300e3, 500e3},                           // full speed, and under a round trip of queue
		{time.Millisecond, 10 * time.Millisecond, 100e6, 2 * maxBlock, firstWindow}, // whole blocks
	} {
		f := &flow{handles: make([]handle, firstLanes), window: startWindow}
		type flying struct {
			block
			sent, answered time.Duration
		}
		var inFlight []flying
		var now, linkFree time.Duration
		for range 2000 {
			for f.bytes < f.window {
				size := f.blockSize(maxBlock)
				linkFree = max(linkFree, now) + link.perRequest + time.Duration(float64(size)/link.rate*1e9)
				inFlight = append(inFlight, flying{block{size: size, deliveredBefore: f.delivered}, now, linkFree + link.roundTrip})
				f.bytes += size
				f.blocks++
			}
			oldest := inFlight[0]
			inFlight = inFlight[1:]
			now = oldest.answered
			f.bytes -= oldest.size
			f.blocks--
			f.pace(oldest.block, now-oldest.sent, link.roundTrip+link.perRequest)
		}
		if f.window < link.least || f.window > link.most {
			t.Errorf("%+v: window %d", link, f.window)
		}
	}
}
