package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"xops/mcp/front"
)

// The garbage collector works harder above its soft limit, which refuses nothing.
const (
	leastMemoryLimit = 100 << 20 // so that transfers and syncs stay under 128 MiB
	mostMemoryLimit  = 192 << 20 // and a burst of large calls under 256 MiB
	// Above what is in use, so that the collector does not run without a pause.
	memoryHeadroom = 28 << 20

	// A request is held this many times over on its way to a node.
	copiesOfABody = 6
)

// limitMemory sets the runtime's soft limit, unless the operator has.
func limitMemory(maxBodyBytes int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	most := int64(mostMemoryLimit)
	if maxBodyBytes > front.DefaultOptions().MaxBodyBytes {
		most += copiesOfABody * maxBodyBytes
	}
	setMemoryLimit(leastMemoryLimit, most)
}

// setMemoryLimit holds until the next collection, after which it is set by what is in use.
func setMemoryLimit(wanted, most int64) {
	debug.SetMemoryLimit(min(max(wanted, leastMemoryLimit), most))
	garbage := new(*byte)
	runtime.AddCleanup(garbage, followHeap, most)
}

func followHeap(most int64) {
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(inUse)
	setMemoryLimit(int64(inUse[0].Value.Uint64())+memoryHeadroom, most)
}
