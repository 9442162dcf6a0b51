package client

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/transfer"
)

const (
	statusTimeout = 10 * time.Second
	settleTimeout = 45 * time.Second // for the outcome, once the data request has ended
	maxPollPause  = 100 * time.Millisecond
	copyBuffer    = 256 << 10
)

// A Client runs one task. It never repeats a data request.
type Client struct {
	Task          *Task
	Idle, Timeout time.Duration
	Roots         *x509.CertPool // nil for the system's
	Progress      func(bytes int64)
}

// A Result is the status that confirmed a transfer.
type Result struct {
	transfer.Status
	LocalSaved     bool   `json:"localSaved,omitempty"`
	CleanupPending bool   `json:"clientCleanupPending,omitempty"`
	TemporaryPath  string `json:"temporaryPath,omitempty"`
}

// send makes one request on a connection of its own: net/http may repeat a GET
// on a reused one. A bare Transport follows no redirect and uses no proxy.
func (c *Client) send(ctx context.Context, method, suffix string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.Task.statusURL+suffix, body)
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Authorization": {c.Task.authorization}, "User-Agent": nil}
	if method == http.MethodPut {
		req.Header.Set("Content-Type", "application/octet-stream")
		if req.ContentLength = c.Task.Size; c.Task.Size == 0 {
			req.Body = http.NoBody
		}
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: c.Roots}, DisableKeepAlives: true, DisableCompression: true}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fault.New(fault.ConnectionFailed, "%w; check the address, network permission and --ca-file", err)
	}
	return resp, nil
}

// ask makes a request whose reply is the task's status.
func (c *Client) ask(ctx context.Context, method, suffix string, body io.Reader) (transfer.Status, error) {
	resp, err := c.send(ctx, method, suffix, body)
	if err != nil {
		return transfer.Status{}, err
	}
	defer resp.Body.Close()
	return c.readReply(resp)
}

var errServerBusy = fault.New(fault.RequestLimit, "the server has too many open requests (HTTP 429); try again shortly")

func (c *Client) readReply(resp *http.Response) (transfer.Status, error) {
	var reply transfer.Reply
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxJSON))
	switch err = cmp.Or(err, json.Unmarshal(data, &reply)); {
	case err == nil && reply.Error != "":
		code, known := fault.Lookup(reply.Error)
		if !known { // a later release may have more
			code, reply.Message = fault.TransferFailed, text.Clip(reply.Error, 60)+": "+reply.Message
		}
		err = fault.New(code, "%s (HTTP %d)", text.Clip(reply.Message, 2000), resp.StatusCode)
	case resp.StatusCode == http.StatusTooManyRequests:
		err = errServerBusy
	case resp.StatusCode != http.StatusOK:
		err = fault.New(fault.BadReply, "HTTP %d %q; check --server and any proxy before it (redirects are not followed)", resp.StatusCode, text.Clip(strings.TrimSpace(string(data)), 200))
	case err != nil || reply.Task == nil || reply.Task.ID != c.Task.ID:
		err = fault.New(fault.BadReply, "the reply is not this task's status in at most 64 KiB; check --server and any proxy before it")
	default:
		return *reply.Task, nil
	}
	return transfer.Status{}, err
}

// Status asks once.
func (c *Client) Status(ctx context.Context) (transfer.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	return c.ask(ctx, http.MethodGet, "", nil)
}

// settle asks until the task no longer runs.
func (c *Client) settle(ctx context.Context) (transfer.Status, error) {
	deadline := time.Now().Add(settleTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, maxPollPause) {
		st, err := c.Status(ctx)
		if err != errServerBusy && !st.State.Running() {
			return st, err
		}
		if time.Now().After(deadline) {
			return st, cmp.Or(err, fmt.Errorf("the task is still %s after %v", st.State, settleTimeout))
		}
		time.Sleep(pause)
	}
}

// confirm checks that a status is the success wanted, of the bytes that we hold.
func (c *Client) confirm(st transfer.Status, want transfer.State, sum string) error {
	switch {
	case st.State != want:
		return fmt.Errorf("the task is %s: %s\n%s", st.State, cmp.Or(st.Error, "the server gives no reason"), st.Next())
	case st.Bytes != c.Task.Size || st.SHA256 != sum:
		return fault.New(fault.DigestMismatch, "the server moved %d bytes with SHA-256 %s, but the local file has %d with %s; prepare a new task", st.Bytes, st.SHA256, c.Task.Size, sum)
	}
	return nil
}

func (c *Client) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("not done within --timeout (%v)", c.Timeout))
}

func (c *Client) stalled() error { return fmt.Errorf("no progress within --idle-timeout (%v)", c.Idle) }

// Upload sends the file once, and succeeds if the server shows it in place.
func (c *Client) Upload(ctx context.Context, local transfer.LocalFile) (Result, error) {
	info, err := local.Stat()
	if err = cmp.Or(c.Task.fits(transfer.Upload), err); err != nil {
		return Result{}, err
	}
	if info.Size() != c.Task.Size {
		return Result{}, fault.New(fault.SizeMismatch, "nothing was sent: %q has %d bytes, but the task is for %d; name the right file, or prepare a new task", local.Path(), info.Size(), c.Task.Size)
	}
	f, err := local.Open(info)
	if err != nil {
		return Result{}, err
	}
	defer f.Close()
	// Hashing reads the file on its own, so the request never waits for it. A
	// read error leaves a digest that matches nothing.
	sum := make(chan string, 1)
	go func() {
		h := sha256.New()
		io.CopyBuffer(h, io.NewSectionReader(f, 0, info.Size()), make([]byte, copyBuffer))
		sum <- hex.EncodeToString(h.Sum(nil))
	}()

	sending, cancel := c.limit(ctx)
	defer cancel()
	var connected atomic.Bool
	sending = httptrace.WithClientTrace(sending, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	st, putErr := c.put(sending, io.LimitReader(f, info.Size()))
	if fault.Is(putErr, fault.InvalidTransferCredential) || fault.Is(putErr, fault.ConnectionFailed) && !connected.Load() {
		return Result{}, fmt.Errorf("the upload did not start: %w", putErr)
	}
	if putErr != nil || st.State.Running() {
		st, err = c.settle(ctx) // the file may be in place whatever became of the request
	}
	switch {
	case err != nil:
		return Result{}, errors.Join(putErr, fault.Unknown("the upload's outcome could not be confirmed (%w); do not send it again before xops_transfer_status shows it", err))
	case st.State == transfer.Completed:
		return Result{Status: st}, c.confirm(st, transfer.Completed, <-sum)
	case st.State == transfer.Ready && putErr != nil:
		return Result{}, fmt.Errorf("the upload did not start, and the task is still ready: %w", putErr)
	case fault.Is(putErr, fault.TransferFailed):
		putErr = nil // the status repeats it
	}
	return Result{}, errors.Join(putErr, c.confirm(st, transfer.Completed, ""))
}

// put returns when the server answers or goes quiet. Once all is sent it leaves
// the request open, since hanging up would cancel a slow verification.
func (c *Client) put(ctx context.Context, body io.Reader) (transfer.Status, error) {
	type answer struct {
		transfer.Status
		err error
	}
	ctx, hangUp := context.WithCancel(ctx)
	quiet, giveUp := context.WithCancel(context.Background())
	meter := transfer.NewMeter(c.Idle, c.Progress, giveUp)
	defer meter.Stop()
	answered := make(chan answer, 1)
	go func() {
		defer hangUp()
		st, err := c.ask(ctx, http.MethodPut, "/content", io.TeeReader(body, meter))
		answered <- answer{st, err}
	}()
	select {
	case a := <-answered:
		return a.Status, a.err
	case <-quiet.Done():
		if meter.Total() < c.Task.Size {
			hangUp()
		}
		return transfer.Status{}, c.stalled()
	}
}

// Download saves the file once the server's status matches what arrived.
func (c *Client) Download(ctx context.Context, local transfer.LocalFile, overwrite bool) (res Result, err error) {
	if err := c.Task.fits(transfer.Download); err != nil {
		return res, err
	}
	res.TemporaryPath, err = local.Save(overwrite, func(w io.Writer) error {
		var hash transfer.Hasher
		err := c.get(ctx, io.MultiWriter(w, &hash))
		if fault.HasCode(err) {
			return err
		}
		st, unsettled := c.settle(ctx)
		switch res.Status = st; {
		case err != nil && st.Error != "":
			return fault.New(fault.DownloadFailed, "nothing was saved: %w; the task is %s: %s", err, st.State, st.Error)
		case err != nil || unsettled != nil:
			return fault.New(fault.DownloadFailed, "nothing was saved: %w; prepare a new task", cmp.Or(err, unsettled))
		}
		return c.confirm(st, transfer.Streamed, hash.Sum())
	})
	res.LocalSaved, res.CleanupPending = err == nil, res.TemporaryPath != ""
	if err != nil && res.CleanupPending {
		err = fmt.Errorf("%w (also remove %q)", err, res.TemporaryPath)
	}
	return res, err
}

// get gives a coded error if no content came, and a plain one if it broke off.
func (c *Client) get(ctx context.Context, w io.Writer) error {
	ctx, cancel := c.limit(ctx)
	defer cancel()
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	meter := transfer.NewMeter(c.Idle, c.Progress, func() { hangUp(c.stalled()) })
	defer meter.Stop()
	resp, err := c.send(ctx, http.MethodGet, "/content", nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		_, err := c.readReply(resp)
		return err
	}
	if resp.ContentLength != c.Task.Size {
		return fault.New(fault.BadReply, "nothing was saved: Content-Length is %d, but the task is for %d bytes; a proxy must not compress or change the body", resp.ContentLength, c.Task.Size)
	}
	if _, err := io.CopyBuffer(io.MultiWriter(w, meter), resp.Body, make([]byte, copyBuffer)); err != nil {
		return fmt.Errorf("after %d of %d bytes: %w", meter.Total(), c.Task.Size, err)
	}
	return nil
}
