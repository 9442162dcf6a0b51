// Package panics logs a recovered panic, so that a fault in one call leaves a
// trace without ending the process or revealing a secret.
package panics

import (
	"fmt"
	"log"
	"runtime"
	"runtime/debug"
)

// Recovered logs the stack and the type of value, which recover returned. Call it
// from the deferred function, while the stack still shows the place of the panic.
//
// The value itself might hold a secret, so only a runtime error is printed.
func Recovered(where string, value any) {
	kind := fmt.Sprintf("%T", value)
	if err, ok := value.(runtime.Error); ok {
		kind = err.Error()
	}
	log.Printf("panic in %s: %s\n%s", where, kind, debug.Stack())
}
