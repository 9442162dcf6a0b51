package command

import "xops/internal/base/fault"

// An Outcome is what is known of a command.
type Outcome string

const (
	NotStarted Outcome = "not_started" // nothing ran
	Completed  Outcome = "completed"   // its exit code or signal arrived
	Unknown    Outcome = "unknown"     // it may have run, and may still be running
)

// A Result is how a command ended.
type Result struct {
	Outcome  Outcome
	ExitCode *int
	Signal   string
	// Err is set unless the outcome is Completed. Its effect is
	// fault.UnknownEffect exactly when the outcome is Unknown.
	Err error
	// Cut says that the link was lost or given up after the exit, perhaps with
	// the last of the output.
	Cut bool
	// OutputOpen says that the shell has exited, but a child or a filter still
	// holds its output. What that writes from now on is not kept.
	OutputOpen bool

	// Durable says that the command ran shielded.
	Durable bool
	// TimedOut says that the node ended the command at the limit in its handle.
	TimedOut bool
	// StopSeen says that the node then saw the end of its children too.
	StopSeen bool
	// DroppedBytes counts the output that the spool had let go before it was read.
	DroppedBytes int64
}

// OK reports whether the command was seen to succeed.
func (r Result) OK() bool { return r.exitedWith(0) }

func (r Result) exitedWith(code int) bool {
	return r.Outcome == Completed && r.ExitCode != nil && *r.ExitCode == code
}

// failedWith is the result of a command whose end was not seen.
func failedWith(err error) Result {
	if fault.EffectOf(err) == fault.UnknownEffect {
		return Result{Outcome: Unknown, Err: err}
	}
	return Result{Outcome: NotStarted, Err: err}
}

func errEndUnseen(cause string) error {
	return fault.Unknown("%s before the command's end was seen; it may have run or may still be running, "+
		"so check its effects before repeating it", cause)
}

func errLinkLost() error { return errEndUnseen("the connection or its channel closed") }

func errAbandoned() error { return errEndUnseen("XOps stopped waiting") }
