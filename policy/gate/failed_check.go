package gate

import (
	"errors"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/policy"
)

// A FailedCheck is why a command that was sent unasked turned out, on its node,
// to need approval. The operation is then rated again with it. It is part of an
// approval record and of a form's ticket, so that the call which brings the
// answer need not fail the check once more.
type FailedCheck struct {
	Why    string `json:"why"`
	Secret bool   `json:"secret,omitempty"` // the command would have read one
}

// applyTo returns the verdict on a command whose check has failed.
func (c FailedCheck) applyTo(v policy.Verdict) policy.Verdict {
	failed := v.Failed(errors.New(c.Why))
	if c.Secret && v.Effect != policy.EffectChange {
		failed.Effect = policy.EffectSecret
		failed.AsRoot = v.AsRoot
		failed.Probes = v.Probes
	}
	return failed
}

// A withheldError ends a run whose check has failed.
type withheldError struct {
	check FailedCheck
	error
}

func (e *withheldError) Unwrap() error { return e.error }

func withheld(check FailedCheck) *withheldError {
	return &withheldError{check: check, error: fault.New(fault.NotSafe,
		"the read was stopped, and its output withheld: %s; to be asked about it, "+
			"repeat it for this node alone, by nodeID, with waitSeconds enough to get that far", check.Why)}
}

func isWithheld(err error) bool {
	_, is := errors.AsType[*withheldError](err)
	return is
}

// recallFailedCheck finds the check that this call has failed before, if a
// request for it still lives. That can only make the call ask.
func (l *Look) recallFailedCheck() {
	if l.summary.FailedCheck != (FailedCheck{}) {
		return
	}
	requests := l.gate.options.Requests
	ids, _ := requests.records.IDs() // without them, the check is simply made again
	if len(ids) == 0 {
		return
	}
	digits := l.callDigits()
	found, _ := requests.readAll(slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, digits) }))
	for _, r := range found {
		if !r.expired() && r.caller() == l.call.Caller && r.Tool == l.summary.Tool && r.hasCommand(l.summary.Command) {
			l.summary.FailedCheck = r.FailedCheck
		}
	}
}
