package front

import (
	"errors"
	"net/http"
	"sync"
	"syscall"
	"time"

	"xops/internal/base/fault"
)

// healthInterval is the least time between two checks, since anyone can ask for one.
const healthInterval = 250 * time.Millisecond

// A healthCheck runs [Options.Health] for /healthz.
type healthCheck struct {
	check func() error // may be nil

	mu        sync.Mutex
	lastStart time.Time
	lastErr   error
}

// run returns the result of a check that began after run was called. Requests
// that arrive together share one.
func (h *healthCheck) run() error {
	if h.check == nil {
		return nil
	}
	arrived := time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lastStart.After(arrived) {
		return h.lastErr
	}
	time.Sleep(time.Until(h.lastStart.Add(healthInterval)))
	h.lastStart = time.Now()
	h.lastErr = h.check()
	return h.lastErr
}

// unhealthy shows only the system's name for the error, as its text may hold a path.
func unhealthy(err error) *refusal {
	cause := "the service cannot keep its records"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause += " (" + errno.Error() + ")"
	}
	return newRefusal(http.StatusServiceUnavailable, fault.Unhealthy, cause+"; run xops doctor on the gateway")
}
