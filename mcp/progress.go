package mcp

import (
	"encoding/json"
	"sync"
	"time"
)

const (
	// progressInterval is the least time between two notifications of one call.
	progressInterval = 200 * time.Millisecond
	// A call slower than firstHeartbeat shows life every heartbeatInterval, even
	// with nothing to report: Claude Code gives up on one that stays silent.
	firstHeartbeat    = time.Second
	heartbeatInterval = 3 * time.Second
	// leastProgressStep is added for a heartbeat, since progress must rise each time.
	leastProgressStep = 1.0 / 1024
)

type progress struct {
	done, total int64
	message     string
}

type progressParams struct {
	Token    json.RawMessage `json:"progressToken"`
	Progress float64         `json:"progress"`
	Total    int64           `json:"total,omitempty"`
	Message  string          `json:"message,omitempty"`
}

// Progress reports how far the call has come; total is 0 if unknown. It never
// blocks, and may be called as often as is convenient, from any goroutine.
func (c *Call) Progress(done, total int64, message string) {
	if c.progressToken != nil {
		c.latestProgress.Store(&progress{done: done, total: total, message: message})
	}
}

// A progressReporter sends the progress and heartbeats of one call. It has a
// goroutine of its own, so that a client that stops reading blocks no tool.
type progressReporter struct {
	call    *Call
	stopped chan struct{}
	running sync.WaitGroup

	// These belong to the goroutine until stop has returned.
	sent      progress
	sentValue float64
}

func (c *Call) startProgress() *progressReporter {
	r := &progressReporter{call: c, stopped: make(chan struct{})}
	if c.conn.stream != nil {
		r.running.Go(r.run)
	}
	return r
}

func (r *progressReporter) run() {
	nextHeartbeat := time.Now().Add(firstHeartbeat)
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case <-r.stopped:
			return
		case now := <-ticker.C:
			if r.latest() == r.sent && now.Before(nextHeartbeat) {
				continue
			}
			if err := r.send(); err != nil {
				return
			}
			nextHeartbeat = now.Add(heartbeatInterval)
		}
	}
}

// stop returns once the goroutine has ended, so that nothing follows the response.
func (r *progressReporter) stop() {
	close(r.stopped)
	r.running.Wait()
}

// flush sends the tool's last report, if that is still to do. It follows stop.
func (r *progressReporter) flush() {
	if r.call.conn.stream != nil && r.latest() != r.sent {
		r.send()
	}
}

func (r *progressReporter) latest() progress {
	if latest := r.call.latestProgress.Load(); latest != nil {
		return *latest
	}
	return progress{}
}

func (r *progressReporter) send() error {
	c := r.call
	if c.progressToken == nil {
		return c.conn.stream.keepAlive()
	}
	r.sent = r.latest()
	r.sentValue = max(float64(r.sent.done), r.sentValue+leastProgressStep)
	params := progressParams{Token: c.progressToken, Progress: r.sentValue}
	if float64(r.sent.total) >= r.sentValue {
		params.Total = r.sent.total
	}
	if c.profile.version != oldestVersion {
		params.Message = r.sent.message
	}
	return c.conn.stream.send(notificationMessage("notifications/progress", params))
}
