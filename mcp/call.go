package mcp

import (
	"fmt"
	"sync"
	"time"
)

const (
	// A call slower than firstBeat becomes a stream, and beats every
	// beatInterval: Claude Code gives up on one that shows no progress.
	firstBeat    = time.Second
	beatInterval = 3 * time.Second
	// progressInterval is the least time between two reports by a tool.
	progressInterval = 200 * time.Millisecond
)

// A Call is a tool's handle on the request that it serves.
type Call struct {
	// Client is the name and version that the client claims, fit to print.
	Client string

	server  *Server
	link    *link
	request *Message
	peer    peer
	tool    *Tool

	answer   *answer // that came with the request
	resumed  string
	question []byte // members of the result that asks for one

	// sending is held over a beat, so that none follows the response.
	sending sync.Mutex
	sent    progress
	value   float64 // as last sent

	// mu is never held over a write, so a client that stops reading blocks no tool.
	mu       sync.Mutex
	timer    *time.Timer // nil unless the tool is running
	reported progress
	due      bool // the timer is set for a report, or a beat is under way
	meta     map[string][]byte
}

type progress struct {
	done, total int64
	message     string
}

// Progress reports how far the call has come; total is 0 if unknown. It never
// blocks, and may be called as often as is convenient, from any goroutine.
func (c *Call) Progress(done, total int64, message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer == nil || c.request.meta.progressToken.IsNull() {
		return
	}
	c.reported = progress{done, total, message}
	if !c.due {
		c.due = true
		c.timer.Reset(progressInterval)
	}
}

func (c *Call) startProgress() {
	if c.link.send != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.timer = time.AfterFunc(firstBeat, c.beat)
	}
}

func (c *Call) beat() {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.mu.Lock()
	report, running := c.reported, c.timer != nil
	c.due = true
	c.mu.Unlock()
	if !running || c.send(report) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.due = c.reported != report; c.timer != nil && c.due {
		c.timer.Reset(progressInterval)
	} else if c.timer != nil {
		c.timer.Reset(beatInterval)
	}
}

// stopProgress returns once nothing more will be sent. With flush, the tool's
// last report goes out first.
func (c *Call) stopProgress(flush bool) {
	c.mu.Lock()
	if c.timer != nil {
		c.timer.Stop()
	}
	c.timer = nil
	report := c.reported
	c.mu.Unlock()

	c.sending.Lock()
	defer c.sending.Unlock()
	if flush && report != c.sent {
		c.send(report)
	}
}

func (c *Call) send(p progress) error {
	token := c.request.meta.progressToken
	if token.IsNull() {
		return c.link.send(nil)
	}
	c.sent, c.value = p, max(float64(p.done), c.value+1.0/1024) // it must rise every time
	params := fmt.Appendf(nil, `{"progressToken":%s,"progress":%s`, token, encode(c.value))
	if float64(p.total) >= c.value {
		params = fmt.Appendf(params, `,"total":%d`, p.total)
	}
	if p.message != "" {
		params = fmt.Appendf(params, `,"message":%s`, encode(p.message))
	}
	return c.link.send(notificationFrame("notifications/progress", append(params, '}')))
}

// SetMeta adds a member to the result's _meta.
func (c *Call) SetMeta(key string, v any) {
	value := encode(v)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.meta == nil {
		c.meta = map[string][]byte{}
	}
	c.meta[key] = value
}
