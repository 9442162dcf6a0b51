package transfer

import (
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
)

// replyTime bounds writing a short reply, and net/http's draining of a body that
// we refused to read.
const replyTime = 5 * time.Second

var httpStatus = map[fault.Code]int{
	fault.InvalidTransferBody:       http.StatusBadRequest,
	fault.InvalidTransferCredential: http.StatusUnauthorized,
	fault.MethodNotAllowed:          http.StatusMethodNotAllowed,
	fault.TransferConflict:          http.StatusConflict,
	fault.TransferBindingStale:      http.StatusConflict,
	fault.CommitOutcomeUnknown:      http.StatusConflict,
	fault.TransferExpired:           http.StatusGone,
	fault.TransferBusy:              http.StatusTooManyRequests,
	fault.TransferFailed:            http.StatusBadGateway,
	fault.TransferUnavailable:       http.StatusServiceUnavailable,
}

var errCredential = fault.New(fault.InvalidTransferCredential, "the address or credential is not that of a task on record; use those of the latest prepare result, since repeating it replaces the credential")

// ServeHTTP is the data plane. Only a task's own credential opens it.
func (s *Service) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	id, content := strings.CutSuffix(strings.TrimPrefix(req.URL.EscapedPath(), PathPrefix), "/content")
	t := s.get(id)
	if t == nil || !t.Load().authorizes(req) {
		reply(w, nil, errCredential)
		return
	}
	direction := t.Load().Spec.Direction
	switch {
	case content && req.Method != direction.Method():
		reply(w, t, wrongMethod(w, direction.Method()))
	case content && direction == Upload:
		reply(w, t, s.serveUpload(w, req, t))
	case req.ContentLength != 0 && (req.Method == http.MethodGet || req.Method == http.MethodDelete):
		reply(w, t, fault.New(fault.InvalidTransferBody, "this request takes no body"))
	case content:
		if err := s.serveDownload(w, req, t); err != nil {
			reply(w, t, err)
		}
	case req.Method == http.MethodGet:
		reply(w, t, nil)
	case req.Method == http.MethodDelete:
		reply(w, t, s.cancel(t))
	default:
		reply(w, t, wrongMethod(w, "GET, DELETE"))
	}
}

func wrongMethod(w http.ResponseWriter, allowed string) error {
	w.Header().Set("Allow", allowed)
	return fault.New(fault.MethodNotAllowed, "use %s", allowed)
}

// authorizes reports whether req bears the task's credential, and nothing in its URL.
func (r *record) authorizes(req *http.Request) bool {
	scheme, credential, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	return subtle.ConstantTimeCompare([]byte(digest.Sum([]byte(credential))), []byte(r.TokenDigest)) == 1 &&
		strings.EqualFold(scheme, "Bearer") && len(req.Header["Authorization"]) == 1 &&
		req.URL.RawQuery == "" && !req.URL.ForceQuery && time.Now().Before(r.StatusExpiresAt)
}

func reply(w http.ResponseWriter, t *task, err error) {
	var body Reply
	if t != nil && err != errCredential {
		body.Task = new(t.status())
	}
	rc, h, status := http.NewResponseController(w), w.Header(), http.StatusOK
	rc.SetWriteDeadline(time.Now().Add(replyTime))
	h.Set("Content-Type", "application/json")
	if err != nil {
		code := fault.CodeOf(err)
		if httpStatus[code] == 0 {
			code = fault.TransferFailed
		}
		body.Error = code.String()
		body.Message, status = strings.TrimPrefix(err.Error(), body.Error+": "), httpStatus[code]
		rc.SetReadDeadline(time.Now().Add(replyTime))
		h.Set("Connection", "close")
	}
	switch status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", `Bearer realm="xops"`)
	case http.StatusTooManyRequests:
		h.Set("Retry-After", "1")
	}
	line, _ := text.JSON(body) // a Reply always encodes
	h.Set("Content-Length", strconv.Itoa(len(line)+1))
	w.WriteHeader(status)
	w.Write(append(line, '\n'))
	rc.Flush()
}

// accept starts the task for a data request.
func (s *Service) accept(w http.ResponseWriter, req *http.Request, t *task) (*run, error) {
	rc := http.NewResponseController(w)
	rc.SetReadDeadline(time.Time{}) // the run has limits of its own
	rc.SetWriteDeadline(time.Time{})
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.Load().authorizes(req) { // replaced while we waited for the lock
		return nil, errCredential
	}
	return s.start(req.Context(), t, func(int64) {})
}

func (s *Service) serveUpload(w http.ResponseWriter, req *http.Request, t *task) (err error) {
	size := t.Load().Spec.Size
	if media, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type")); media != "application/octet-stream" || req.Header.Get("Content-Encoding") != "" {
		return fault.New(fault.InvalidTransferBody, "send the file's bytes as they are, with Content-Type: application/octet-stream")
	}
	if req.ContentLength >= 0 && req.ContentLength != size {
		return fault.New(fault.InvalidTransferBody, "Content-Length is %d, but the task is for %d bytes; send the file that it was prepared for", req.ContentLength, size)
	}
	r, err := s.accept(w, req, t)
	if err != nil {
		return err
	}
	// Only a deadline wakes a read. It must not fire after the body's end, where
	// net/http would take it for a disconnect.
	disarm := context.AfterFunc(r.ctx, func() { http.NewResponseController(w).SetReadDeadline(time.Now()) })
	err = r.do(func() error {
		defer disarm()
		return r.upload(endReader{req.Body, func() error { disarm(); return nil }})
	})
	if err != nil && t.Load().State == Unknown {
		return fault.New(fault.CommitOutcomeUnknown, "%w; %s", errors.Unwrap(err), unknownAdvice)
	}
	return err
}

// An endReader calls atEnd on reaching the end, which an error from it replaces.
type endReader struct {
	io.Reader
	atEnd func() error
}

func (e endReader) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if err == io.EOF {
		if err := e.atEnd(); err != nil {
			return n, err
		}
	}
	return n, err
}

// serveDownload returns an error only while a reply can still carry it.
func (s *Service) serveDownload(w http.ResponseWriter, req *http.Request, t *task) error {
	if req.Header.Get("Range") != "" {
		return fault.New(fault.InvalidTransferBody, "a download cannot resume; ask for the whole file, without Range")
	}
	r, err := s.accept(w, req, t)
	if err != nil {
		return err
	}
	body := &contentWriter{w: w, run: r}
	err = r.do(func() error { return r.download(body, body.flush) })
	if err != nil && body.begun {
		panic(http.ErrAbortHandler) // the body falls short of its Content-Length
	}
	return err
}

// A contentWriter sends the headers of success only with the first byte.
type contentWriter struct {
	w     http.ResponseWriter
	run   *run
	begun bool
}

func (c *contentWriter) Write(p []byte) (int, error) {
	if !c.begun {
		c.begun = true
		h := c.w.Header()
		h.Set("Content-Type", "application/octet-stream")
		h.Set("Content-Length", strconv.FormatInt(c.run.Size, 10))
		h.Set("X-Accel-Buffering", "no") // or nginx takes the file, and "streamed" would come early
		h.Set("Connection", "close")     // the deadline below outlives the request
		context.AfterFunc(c.run.ctx, func() { http.NewResponseController(c.w).SetWriteDeadline(time.Now()) })
	}
	return c.w.Write(p)
}

func (c *contentWriter) flush() error {
	c.Write(nil) // an empty file has only its headers
	return http.NewResponseController(c.w).Flush()
}
