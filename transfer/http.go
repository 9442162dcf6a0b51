package transfer

import (
	"crypto/subtle"
	"net/http"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/internal/base/web"
)

// replyTimeout bounds writing a task's status.
const replyTimeout = 5 * time.Second

// httpStatus has the codes of the data plane. Any other is sent as TransferFailed.
var httpStatus = map[fault.Code]int{
	fault.InvalidTransferBody:       http.StatusBadRequest,
	fault.InvalidTransferCredential: http.StatusUnauthorized,
	fault.MethodNotAllowed:          http.StatusMethodNotAllowed,
	fault.AuthenticationRequired:    http.StatusUnauthorized,
	fault.Frozen:                    http.StatusConflict,
	fault.TransferConflict:          http.StatusConflict,
	fault.TransferBindingStale:      http.StatusConflict,
	fault.CommitOutcomeUnknown:      http.StatusConflict,
	fault.TransferExpired:           http.StatusGone,
	fault.TransferBusy:              http.StatusTooManyRequests,
	fault.TransferFailed:            http.StatusBadGateway,
	fault.TransferUnavailable:       http.StatusServiceUnavailable,
}

var (
	errCredential = fault.New(fault.InvalidTransferCredential,
		"the address or credential is not that of a task on record; "+
			"use those of the latest prepare result, since repeating it replaces the credential")
	errUnwantedBody = fault.New(fault.InvalidTransferBody, "this request takes no body")
)

// ServeHTTP is the data plane. Only a task's own credential opens it.
func (ts *Tasks) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	address := strings.TrimPrefix(req.URL.EscapedPath(), web.TransferPrefix)
	id, isContent := strings.CutSuffix(address, ContentSuffix)
	t := ts.find(id)
	if t == nil || !t.record().authorizes(req) {
		refuse(w, nil, errCredential)
		return
	}
	serve := t.serveStatus
	if isContent {
		serve = t.serveContent
	}
	err := serve(w, req)
	switch {
	case err == errCredential: // it was replaced meanwhile
		refuse(w, nil, err)
	case err != nil:
		refuse(w, new(t.status()), err)
	}
}

// authorizes reports whether req bears the task's credential, and has no query.
func (r *record) authorizes(req *http.Request) bool {
	credential, isBearer := web.Bearer(req.Header)
	hasQuery := req.URL.RawQuery != "" || req.URL.ForceQuery
	if !isBearer || hasQuery || !time.Now().Before(r.StatusExpiresAt) {
		return false
	}
	return subtle.ConstantTimeCompare([]byte(digest.Sum([]byte(credential))), []byte(r.TokenDigest)) == 1
}

// serveStatus shows the task, after cancelling it if the method is DELETE.
func (t *task) serveStatus(w http.ResponseWriter, req *http.Request) error {
	if req.Method != http.MethodGet && req.Method != http.MethodDelete {
		return wrongMethod(w, "GET, DELETE")
	}
	if req.ContentLength != 0 {
		return errUnwantedBody
	}
	if req.Method == http.MethodDelete {
		if err := t.cancel(); err != nil {
			return err
		}
	}
	sendStatus(w, t.status())
	return nil
}

func wrongMethod(w http.ResponseWriter, allowed string) error {
	w.Header().Set("Allow", allowed)
	return fault.New(fault.MethodNotAllowed, "use %s", allowed)
}

func sendStatus(w http.ResponseWriter, status Status) {
	body := Reply{Task: &status}.encode()
	control := http.NewResponseController(w)
	control.SetWriteDeadline(time.Now().Add(replyTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Write(body)
	control.Flush()
}

// refuse sends an error, with the status of the task if the request may see it.
func refuse(w http.ResponseWriter, status *Status, err error) {
	code := fault.CodeOf(err)
	if _, isOurs := httpStatus[code]; !isOurs {
		code = fault.TransferFailed
	}
	if code == fault.InvalidTransferCredential {
		w.Header().Set("WWW-Authenticate", web.Challenge)
	}
	reply := Reply{
		Task:    status,
		Error:   code.String(),
		Message: strings.TrimPrefix(err.Error(), code.String()+": "),
	}
	web.Refuse(w, httpStatus[code], "application/json", reply.encode())
}

func (r Reply) encode() []byte {
	line, _ := text.JSON(r) // a Reply always encodes
	return append(line, '\n')
}
