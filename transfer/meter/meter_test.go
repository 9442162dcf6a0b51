package meter

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWatchFiresOnlyAfterAWholeQuietPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(nil)
		var stalled atomic.Bool
		defer m.Watch(time.Minute, func() { stalled.Store(true) })()
		for _, progress := range []func(){m.Touch, func() { m.Write([]byte("abc")) }, m.Touch} {
			time.Sleep(59 * time.Second)
			progress()
		}
		time.Sleep(59 * time.Second)
		if stalled.Load() {
			t.Fatal("a stall was reported 59 s after progress, want none before 60 s")
		}
		time.Sleep(2 * time.Second)
		if !stalled.Load() {
			t.Error("no stall was reported after 61 s without progress")
		}
		if m.Total() != 3 {
			t.Errorf("counted %d bytes, want 3", m.Total())
		}
	})
}

func TestLateProgressDoesNotReviveAStoppedWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(nil)
		stop := m.Watch(time.Minute, func() { t.Error("a stall was reported after the watch was stopped") })
		stop()
		m.Touch()
		time.Sleep(time.Hour)
	})
}
