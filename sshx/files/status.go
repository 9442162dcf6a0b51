package files

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/text"
)

// A status is the number with which a server answers a request.
type status uint32

const (
	statusOK           status = 0
	statusEOF          status = 1
	statusMissing      status = 2
	statusDenied       status = 3
	statusFailed       status = 4
	statusInvalid      status = 5
	statusNoConnection status = 6
	statusLost         status = 7
	statusUnsupported  status = 8
)

// A refusal is any status but success. It does not leave the package: see explain.
type refusal struct {
	status  status
	request string
	message string // the server's own words
}

func (r *refusal) Error() string {
	request, _, _ := strings.Cut(r.request, "@")
	if r.message == "" {
		return fmt.Sprintf("the server answered %s with status %d", request, r.status)
	}
	return fmt.Sprintf(`the server answered %s with "%s"`, request, text.Clip(text.Visible(r.message), maxSaid))
}

func hasStatus(err error, statuses ...status) bool {
	r, ok := err.(*refusal)
	return ok && slices.Contains(statuses, r.status)
}

func missing(err error) bool { return hasStatus(err, statusMissing) }

// forbidden says that the server may not take this kind of request at all.
func forbidden(err error) bool { return hasStatus(err, statusDenied, statusUnsupported) }

// refused says that the server answered no. A proxy that lost its own
// connection answers too, but knows no more than we do.
func refused(err error) bool {
	_, answered := err.(*refusal)
	return answered && !hasStatus(err, statusNoConnection, statusLost)
}

// unanswered is the error of a change that was sent, and whose outcome was not heard.
type unanswered struct{ cause error }

func (u *unanswered) Error() string { return u.cause.Error() }

func isUnanswered(err error) bool {
	_, ok := err.(*unanswered)
	return ok
}

var errMalformed = fault.New(fault.SFTPFailed, "the SFTP server sent a malformed reply; check the node with xops doctor")

// explain turns the failure of an action on a path into a fault.
func explain(err error, action, name string) error {
	if isUnanswered(err) {
		return fault.Unknown("no reply came to the request to %s %q, so the change may or may not have been made; "+
			"look at the path before trying again", action, name)
	}
	r, ok := err.(*refusal)
	if !ok {
		return err
	}
	cannot := fmt.Sprintf("cannot %s %q", action, name)
	switch r.status {
	case statusMissing:
		return errNotFound(action, name)
	case statusDenied:
		return fault.New(fault.PermissionDenied, "%s: permission denied (%v); it takes an account that may, "+
			"sudo where that is offered, or a server that allows the request", cannot, r)
	case statusFailed:
		if r.request == "rmdir" {
			return fault.New(fault.SFTPFailed, "%s: %v; it may hold something that is new or that the server does not "+
				"list, or be a mount point or on a read-only file system", cannot, r)
		}
		return fault.New(fault.SFTPFailed, "%s: %v; check for a full disk, a quota or a read-only file system", cannot, r)
	case statusNoConnection, statusLost:
		return fault.New(fault.SFTPFailed, "%s: %v; it has lost the connection to its storage, so try again", cannot, r)
	case statusInvalid:
		return fault.New(fault.SFTPFailed, "%s: %v; check for a name that is too long", cannot, r)
	}
	return fault.New(fault.SFTPFailed, "%s: %v; it does not allow or support that, so use a command instead", cannot, r)
}

// halfDone is explain for work that takes several steps, once one has been taken.
func halfDone(err error, action, name string) error {
	if err == nil {
		return nil
	}
	const format = "the work on %q stopped partway, so look at it before trying again: %v"
	cause := explain(err, action, name)
	if refused(err) {
		return fault.Partial(fault.CodeOf(cause), format, name, cause)
	}
	return fault.Unknown(format, name, cause)
}

func errNotFound(action, name string) error {
	return fault.New(fault.NotFound, "cannot %s %q: no such file or directory; check the path by listing its parent",
		action, name)
}

// ErrChanged is the error for a file that is no longer as it was seen.
func ErrChanged(name string) error {
	return fault.New(fault.FileChanged, "%q changed meanwhile; look at it again and start over", name)
}

// ErrExists is the error for a destination that may not be overwritten.
func ErrExists(name string) error {
	return fault.New(fault.FileExists, "%q already exists and was left alone; "+
		"choose another name, or pass overwrite: true", name)
}

// ErrLeftover marks a failure after which a temporary file may exist.
var ErrLeftover = errors.New("may remain on the node")

// withLeftover adds to err that a temporary file may exist.
func withLeftover(err error, temp string) error {
	if errors.Is(err, ErrLeftover) {
		return err
	}
	return fmt.Errorf("%w; %q %w", err, temp, ErrLeftover)
}

// explainTemp is explain for making a temporary file. A reply that is lost there
// leaves no doubt about the destination.
func explainTemp(err error, action, name, temp string) error {
	if isUnanswered(err) {
		return fault.New(fault.ConnectionLost, "the node stopped answering before the destination was touched, "+
			"and %q %w; try again", temp, ErrLeftover)
	}
	return explain(err, action, name)
}
