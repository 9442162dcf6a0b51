package cli

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

func TestTheMemoryLimitFollowsWhatIsInUse(t *testing.T) {
	awaitLimit := func(want int64) {
		t.Helper()
		deadline := time.Now().Add(time.Minute)
		for debug.SetMemoryLimit(-1) != want {
			if time.Now().After(deadline) {
				t.Fatalf("got a limit of %d, want %d", debug.SetMemoryLimit(-1), want)
			}
			runtime.GC()
		}
	}
	followHeap(mostMemoryLimit)
	awaitLimit(leastMemoryLimit)
	burst := make([]byte, mostMemoryLimit)
	awaitLimit(mostMemoryLimit)
	runtime.KeepAlive(burst)
	awaitLimit(leastMemoryLimit)
}
