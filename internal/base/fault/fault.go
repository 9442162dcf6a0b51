// Package fault is the one shape of error that callers see: a stable code for
// programs, then the cause and the next move for people and models.
//
// Every code is a variable of this package, so a misspelt one does not compile.
// An error also says whether the operation took effect, which is what the audit
// log and the decision to retry rest on.
package fault

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A Code names a kind of failure. The zero Code stands for an error without one.
type Code struct{ name string }

// String is the code as callers and the manual spell it.
func (c Code) String() string { return c.name }

var codesByName = map[string]Code{}

func newCode(name string) Code {
	codesByName[name] = Code{name}
	return Code{name}
}

// Codes returns the names of all codes, sorted.
func Codes() []string { return slices.Sorted(maps.Keys(codesByName)) }

// Lookup finds the code that another xops process sent as text.
func Lookup(name string) (code Code, known bool) {
	code, known = codesByName[name]
	return code, known
}

// An Effect says what a failed operation did to its node.
type Effect int

const (
	NoEffect      Effect = iota // nothing changed
	PartEffect                  // some of it was done, and the error says how much
	UnknownEffect               // it may have been done, so it must not be repeated unseen
)

// An Error pairs a code with an explanation that holds no secret.
type Error struct {
	Code   Code
	Effect Effect
	Err    error
}

func (e *Error) Error() string { return e.Code.name + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// New is for a failure that changed nothing. It formats as fmt.Errorf does.
// Write the cause, a semicolon, the next move.
func New(code Code, format string, args ...any) error {
	return &Error{Code: code, Effect: NoEffect, Err: fmt.Errorf(format, args...)}
}

// Partial is New for a failure that was seen to come halfway through a change.
func Partial(code Code, format string, args ...any) error {
	return &Error{Code: code, Effect: PartEffect, Err: fmt.Errorf(format, args...)}
}

// Unknown is New for a failure after which the operation may have taken effect.
func Unknown(format string, args ...any) error {
	return &Error{Code: OutcomeUnknown, Effect: UnknownEffect, Err: fmt.Errorf(format, args...)}
}

// CodeOf returns the outermost code in err, or the zero Code.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Code{}
}

// Is reports whether the outermost code in err is one of codes.
func Is(err error, codes ...Code) bool { return slices.Contains(codes, CodeOf(err)) }

// HasCode reports whether err has any code.
func HasCode(err error) bool { return CodeOf(err) != Code{} }

// EffectOf returns the effect of the outermost coded error in err.
func EffectOf(err error) Effect {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Effect
	}
	return NoEffect
}
