package transfer

import (
	"context"
	"errors"
	"mime"
	"net/http"
	"strconv"
	"time"

	"xops/internal/base/fault"
)

// serveContent is the data request. It returns an error only while a reply can
// still carry it.
func (t *task) serveContent(w http.ResponseWriter, req *http.Request) error {
	direction := t.record().Spec.Direction
	switch {
	case req.Method != direction.Method():
		return wrongMethod(w, direction.Method())
	case direction == Upload:
		return t.serveUpload(w, req)
	}
	return t.serveDownload(w, req)
}

// startFor starts the task for its data request.
func (t *task) startFor(w http.ResponseWriter, req *http.Request) (*attempt, error) {
	// A move has limits of its own.
	control := http.NewResponseController(w)
	control.SetReadDeadline(time.Time{})
	control.SetWriteDeadline(time.Time{})

	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.record().authorizes(req) { // replaced while we waited for the lock
		return nil, errCredential
	}
	return t.startLocked(req.Context())
}

func (t *task) serveUpload(w http.ResponseWriter, req *http.Request) error {
	if err := checkUploadHeaders(req, t.record().Spec.Size); err != nil {
		return err
	}
	a, err := t.startFor(w, req)
	if err != nil {
		return err
	}
	// Only a deadline wakes a read. It must not fire after the body's end, where
	// net/http would take it for a disconnect.
	disarm := context.AfterFunc(a.move.ctx, func() { http.NewResponseController(w).SetReadDeadline(time.Now()) })
	atBodyEnd := func() error {
		disarm()
		return nil
	}
	err = a.run(func() error {
		defer disarm()
		return a.move.upload(req.Body, atBodyEnd)
	})
	if a.move.outcome.state == Unknown {
		return fault.New(fault.CommitOutcomeUnknown, "%w; %s", errors.Unwrap(err), unknownAdvice)
	}
	if err != nil {
		return err
	}
	sendStatus(w, t.status())
	return nil
}

func checkUploadHeaders(req *http.Request, size int64) error {
	mediaType, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type"))
	if mediaType != ContentType || req.Header.Get("Content-Encoding") != "" {
		return fault.New(fault.InvalidTransferBody,
			"send the file's bytes as they are, with Content-Type: %s", ContentType)
	}
	if req.ContentLength >= 0 && req.ContentLength != size {
		return fault.New(fault.InvalidTransferBody,
			"Content-Length is %d, but the task is for %d bytes; send the file that it was prepared for",
			req.ContentLength, size)
	}
	return nil
}

func (t *task) serveDownload(w http.ResponseWriter, req *http.Request) error {
	if req.ContentLength != 0 {
		return errUnwantedBody
	}
	if req.Header.Get("Range") != "" {
		return fault.New(fault.InvalidTransferBody, "a download cannot resume; ask for the whole file, without Range")
	}
	a, err := t.startFor(w, req)
	if err != nil {
		return err
	}
	body := &contentWriter{w: w, move: a.move}
	err = a.run(func() error {
		if err := a.move.download(t.source, body); err != nil {
			return err
		}
		return body.flush()
	})
	if err != nil && body.begun {
		panic(http.ErrAbortHandler) // net/http hangs up, and the body falls short of its Content-Length
	}
	return err
}

// A contentWriter sends the headers of success only with the first byte.
type contentWriter struct {
	w     http.ResponseWriter
	move  *move
	begun bool
}

func (c *contentWriter) Write(p []byte) (int, error) {
	if !c.begun {
		c.begin()
	}
	return c.w.Write(p)
}

func (c *contentWriter) begin() {
	c.begun = true
	header := c.w.Header()
	header.Set("Content-Type", ContentType)
	header.Set("Content-Length", strconv.FormatInt(c.move.spec.Size, 10))
	header.Set("X-Accel-Buffering", "no") // or nginx takes the file, and "streamed" would come early
	header.Set("Connection", "close")     // the deadline below outlives the request
	// Only a deadline wakes a write.
	context.AfterFunc(c.move.ctx, func() { http.NewResponseController(c.w).SetWriteDeadline(time.Now()) })
}

func (c *contentWriter) flush() error {
	if !c.begun { // an empty file has only its headers
		c.begin()
	}
	return http.NewResponseController(c.w).Flush()
}
