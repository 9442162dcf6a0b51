// Package fault is the one shape of error that callers see: a stable code for
// programs, then the cause and the next move for people and models.
package fault

import (
	"errors"
	"fmt"
)

// An Error pairs a stable code with an explanation that holds no secret.
type Error struct {
	Code string
	Err  error
}

func (e *Error) Error() string { return e.Code + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// New formats as fmt.Errorf does. Write the cause, a semicolon, the next move.
func New(code, format string, args ...any) error {
	return &Error{code, fmt.Errorf(format, args...)}
}

// Code returns the outermost code in err, or "" if it has none.
func Code(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}
