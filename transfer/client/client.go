package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/transfer"
	"xops/transfer/meter"
)

const (
	statusTimeout  = 10 * time.Second
	outcomeTimeout = 45 * time.Second // for the last state, once the data request has ended
	firstPollPause = time.Millisecond
	maxPollPause   = 100 * time.Millisecond
	// pollsPerIdle is how often the status is asked for within one idle timeout.
	pollsPerIdle = 4

	copyBuffer = 256 << 10
	maxMessage = 2000 // of the server's error
)

// A Client runs one task. It never repeats a data request.
type Client struct {
	Task     *Task
	Idle     time.Duration     // without progress
	Timeout  time.Duration     // for the whole data request
	Roots    *x509.CertPool    // nil for the system's
	Progress func(bytes int64) // may be nil
}

// A Result is the status that confirmed a transfer.
type Result struct {
	transfer.Status
	LocalSaved     bool   `json:"localSaved,omitempty"`
	CleanupPending bool   `json:"clientCleanupPending,omitempty"`
	TemporaryPath  string `json:"temporaryPath,omitempty"`
}

// Status asks once.
func (c *Client) Status(ctx context.Context) (transfer.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	return c.ask(ctx, http.MethodGet, c.Task.statusURL, nil)
}

func (c *Client) contentURL() string { return c.Task.statusURL + transfer.ContentSuffix }

// send makes one request on a connection of its own: net/http may repeat a GET
// on a reused one. A bare Transport follows no redirect and uses no proxy.
func (c *Client) send(ctx context.Context, method, url string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Authorization": {c.Task.authorization}, "User-Agent": nil}
	if method == http.MethodPut {
		req.Header.Set("Content-Type", transfer.ContentType)
		req.ContentLength = c.Task.Size
		if c.Task.Size == 0 { // or net/http would take the length for unknown
			req.Body = http.NoBody
		}
	}
	transport := &http.Transport{
		TLSClientConfig:    &tls.Config{RootCAs: c.Roots},
		DisableKeepAlives:  true,
		DisableCompression: true,
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fault.New(fault.ConnectionFailed, "%w; check the address, network permission and --ca-file", err)
	}
	return resp, nil
}

// ask makes a request whose reply is the task's status.
func (c *Client) ask(ctx context.Context, method, url string, body io.Reader) (transfer.Status, error) {
	resp, err := c.send(ctx, method, url, body)
	if err != nil {
		return transfer.Status{}, err
	}
	defer resp.Body.Close()
	return c.readReply(resp)
}

var errServerBusy = fault.New(fault.RequestLimit, "the server has too many open requests (HTTP 429); try again shortly")

// readReply returns an error for all but this task's status, sent with HTTP 200.
func (c *Client) readReply(resp *http.Response) (transfer.Status, error) {
	var reply transfer.Reply
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxJSON))
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	switch {
	case err == nil && reply.Error != "":
		return transfer.Status{}, refusalOf(reply, resp.StatusCode)
	case resp.StatusCode == http.StatusTooManyRequests:
		return transfer.Status{}, errServerBusy
	case resp.StatusCode != http.StatusOK:
		return transfer.Status{}, fault.New(fault.BadReply,
			"HTTP %d %q; check --server and any proxy before it (redirects are not followed)",
			resp.StatusCode, text.Clip(strings.TrimSpace(string(body)), maxQuoted))
	case err != nil || reply.Task == nil || reply.Task.ID != c.Task.ID:
		return transfer.Status{}, fault.New(fault.BadReply,
			"the reply is not this task's status in at most 64 KiB; check --server and any proxy before it")
	}
	return *reply.Task, nil
}

func refusalOf(reply transfer.Reply, httpStatus int) error {
	message := reply.Message
	code, known := fault.Lookup(reply.Error)
	if !known { // a later release may have more
		code = fault.TransferFailed
		message = text.Clip(reply.Error, maxQuoted) + ": " + message
	}
	return fault.New(code, "%s (HTTP %d)", text.Clip(message, maxMessage), httpStatus)
}

// awaitOutcome asks until the task no longer runs.
func (c *Client) awaitOutcome(ctx context.Context) (transfer.Status, error) {
	deadline := time.Now().Add(outcomeTimeout)
	pause := firstPollPause
	for {
		status, err := c.Status(ctx)
		if err != errServerBusy && !status.State.Running() {
			return status, err
		}
		if time.Now().After(deadline) {
			if err == nil {
				err = fmt.Errorf("the task is still %s after %v", status.State, outcomeTimeout)
			}
			return status, err
		}
		time.Sleep(pause)
		pause = min(2*pause, maxPollPause)
	}
}

// confirm checks that a status is the success wanted, of the bytes that we hold.
func (c *Client) confirm(status transfer.Status, want transfer.State, sha256 string) error {
	if status.State != want {
		return unwantedState(status)
	}
	if status.Bytes != c.Task.Size || status.SHA256 != sha256 {
		return fault.New(fault.DigestMismatch,
			"the server moved %d bytes with SHA-256 %s, but the local file has %d with %s; prepare a new task",
			status.Bytes, status.SHA256, c.Task.Size, sha256)
	}
	return nil
}

func unwantedState(status transfer.Status) error {
	reason := cmp.Or(status.Error, "the server gives no reason")
	return fmt.Errorf("the task is %s: %s\n%s", status.State, reason, status.Next())
}

func (c *Client) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("not done within --timeout (%v)", c.Timeout))
}

func (c *Client) stallError() error {
	return fmt.Errorf("no progress within --idle-timeout (%v)", c.Idle)
}

// watch calls stalled once neither side has seen progress for c.Idle. Behind a
// slow link to the node, the server receives for long before it has a block for us.
func (c *Client) watch(ctx context.Context, progress *meter.Meter, stalled func()) (stop func()) {
	ctx, stopAsking := context.WithCancel(ctx)
	stopWatch := progress.Watch(c.Idle, stalled)
	go c.followServerProgress(ctx, progress)
	return func() {
		stopWatch()
		stopAsking()
	}
}

// followServerProgress asks for the status while no bytes move here, and counts
// a later updatedAt as progress.
func (c *Client) followServerProgress(ctx context.Context, progress *meter.Meter) {
	period := c.Idle / pollsPerIdle
	var lastUpdate time.Time
	for {
		select {
		case <-time.After(period):
		case <-ctx.Done():
			return
		}
		if time.Since(progress.LastActive()) < period {
			continue
		}
		status, err := c.Status(ctx)
		if err != nil || !status.State.Running() {
			continue
		}
		if !lastUpdate.IsZero() && status.UpdatedAt.After(lastUpdate) {
			progress.Touch()
		}
		lastUpdate = status.UpdatedAt
	}
}
