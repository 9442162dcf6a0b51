package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"sync/atomic"

	"xops/internal/base/fault"
	"xops/transfer"
	"xops/transfer/local"
	"xops/transfer/meter"
)

// Upload sends the file once, and succeeds if the server shows it in place.
func (c *Client) Upload(ctx context.Context, file local.File) (Result, error) {
	opened, err := c.openSource(file)
	if err != nil {
		return Result{}, err
	}
	defer opened.Close()
	sum := hashInBackground(io.NewSectionReader(opened, 0, c.Task.Size))

	sending, cancel := c.withTimeout(ctx)
	defer cancel()
	var connected atomic.Bool
	status, putErr := c.put(sending, io.LimitReader(opened, c.Task.Size), func() { connected.Store(true) })
	neverConnected := fault.Is(putErr, fault.ConnectionFailed) && !connected.Load()
	if neverConnected || fault.Is(putErr, fault.InvalidTransferCredential) {
		return Result{}, fmt.Errorf("the upload did not start: %w", putErr)
	}

	// The file may be in place, whatever became of the request.
	if putErr != nil || status.State.Running() {
		status, err = c.awaitOutcome(ctx)
		if err != nil {
			return Result{}, errors.Join(putErr, fault.Unknown("the upload's outcome could not be confirmed (%w); "+
				"do not send it again before `xops transfer status` shows it", err))
		}
	}
	if status.State != transfer.Completed {
		return Result{}, uploadFailure(status, putErr)
	}
	return Result{Status: status}, c.confirm(status, transfer.Completed, <-sum)
}

// openSource refuses, before the task is spent, a file that cannot be the task's.
func (c *Client) openSource(file local.File) (*os.File, error) {
	if err := c.Task.checkReadyFor(transfer.Upload); err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() != c.Task.Size {
		return nil, fault.New(fault.SizeMismatch,
			"nothing was sent: %q has %d bytes, but the task is for %d; name the right file, or prepare a new task",
			file.Path(), info.Size(), c.Task.Size)
	}
	return file.Open(info)
}

// hashInBackground reads the file on its own, so that the request never waits for
// the hash. A read error leaves a digest that matches nothing.
func hashInBackground(file io.Reader) <-chan string {
	sum := make(chan string, 1)
	go func() {
		hash := sha256.New()
		io.CopyBuffer(hash, file, make([]byte, copyBuffer))
		sum <- hex.EncodeToString(hash.Sum(nil))
	}()
	return sum
}

func uploadFailure(status transfer.Status, putErr error) error {
	switch {
	case status.State == transfer.Ready && putErr != nil:
		return fmt.Errorf("the upload did not start, and the task is still ready: %w", putErr)
	case fault.Is(putErr, fault.TransferFailed): // the status repeats it
		return unwantedState(status)
	}
	return errors.Join(putErr, unwantedState(status))
}

// put returns when the server answers or goes quiet. Once all is sent it leaves
// the request open until ctx ends, since hanging up would cancel a slow verification.
func (c *Client) put(ctx context.Context, body io.Reader, onConnect func()) (transfer.Status, error) {
	type answer struct {
		status transfer.Status
		err    error
	}
	progress := meter.New(c.Progress)
	stalled := make(chan struct{})
	stopWatch := c.watch(ctx, progress, func() { close(stalled) })
	defer stopWatch()

	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { onConnect() }}
	request, hangUp := context.WithCancel(httptrace.WithClientTrace(ctx, trace))
	answered := make(chan answer, 1)
	go func() {
		defer hangUp()
		status, err := c.ask(request, http.MethodPut, c.contentURL(), io.TeeReader(body, progress))
		answered <- answer{status: status, err: err}
	}()
	select {
	case a := <-answered:
		return a.status, a.err
	case <-stalled:
		if progress.Total() < c.Task.Size {
			hangUp()
		}
		return transfer.Status{}, c.stallError()
	}
}
