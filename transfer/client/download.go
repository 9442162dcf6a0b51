package client

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/transfer"
	"xops/transfer/local"
	"xops/transfer/meter"
)

// Download saves the file once the server's status matches what arrived.
func (c *Client) Download(ctx context.Context, file local.File, overwrite bool) (Result, error) {
	if err := c.Task.checkReadyFor(transfer.Download); err != nil {
		return Result{}, err
	}
	var status transfer.Status
	leftover, err := file.Save(overwrite, func(w io.Writer) (err error) {
		status, err = c.receive(ctx, w)
		return err
	})
	if err != nil && leftover != "" {
		err = fmt.Errorf("%w (also remove %q)", err, leftover)
	}
	return Result{
		Status:         status,
		LocalSaved:     err == nil,
		CleanupPending: leftover != "",
		TemporaryPath:  leftover,
	}, err
}

// receive writes the content to w, and returns the status that confirms it.
func (c *Client) receive(ctx context.Context, w io.Writer) (transfer.Status, error) {
	hash := digest.NewHasher()
	getErr := c.get(ctx, io.MultiWriter(w, hash))
	if fault.HasCode(getErr) {
		return transfer.Status{}, getErr
	}
	status, statusErr := c.awaitOutcome(ctx)
	switch {
	case getErr != nil && status.Error != "":
		return status, fault.New(fault.DownloadFailed,
			"nothing was saved: %w; the task is %s: %s", getErr, status.State, status.Error)
	case getErr != nil:
		return status, nothingSaved(getErr)
	case statusErr != nil:
		return status, nothingSaved(statusErr)
	}
	return status, c.confirm(status, transfer.Streamed, hash.Sum())
}

func nothingSaved(cause error) error {
	return fault.New(fault.DownloadFailed, "nothing was saved: %w; prepare a new task", cause)
}

// get makes the data request. Its error has a code if it says all there is to
// say. It has none if the content broke off, for a reason that the server may know.
func (c *Client) get(ctx context.Context, w io.Writer) error {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	progress := meter.New(c.Progress)
	stopWatch := c.watch(ctx, progress, func() { hangUp(c.stallError()) })
	defer stopWatch()

	resp, err := c.send(ctx, http.MethodGet, c.contentURL(), nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		_, err := c.readReply(resp)
		return err
	}
	if resp.ContentLength != c.Task.Size {
		return fault.New(fault.BadReply, "nothing was saved: Content-Length is %d, but the task is for %d bytes; "+
			"a proxy must not compress or change the body", resp.ContentLength, c.Task.Size)
	}
	_, err = io.CopyBuffer(io.MultiWriter(w, progress), resp.Body, make([]byte, copyBuffer))
	if err != nil {
		return fmt.Errorf("after %d of %d bytes: %w", progress.Total(), c.Task.Size, err)
	}
	return nil
}
