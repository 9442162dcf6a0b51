package main

// The campaign adds this file to the binary, which has no debugging aids of its own.

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"syscall"
)

var leaked []any

// SIGUSR1 logs what the process holds, and SIGUSR2 leaks some of each.
func init() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		for s := range signals {
			if s == syscall.SIGUSR2 {
				f, _ := os.Open(os.DevNull)
				leaked = append(leaked, f, make([]byte, 8<<20))
				go func() { select {} }()
				continue
			}
			runtime.GC() // a sync.Pool outlives one collection
			debug.FreeOSMemory()
			var m runtime.MemStats
			var stacks strings.Builder
			runtime.ReadMemStats(&m)
			pprof.Lookup("goroutine").WriteTo(&stacks, 1)
			fmt.Fprintf(os.Stderr, "gauge: %d %d %q\n", runtime.NumGoroutine(), m.HeapAlloc, stacks.String())
		}
	}()
}
