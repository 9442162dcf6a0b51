package gate

import (
	"errors"
	"io"

	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/internal/base/text"
	"xops/policy"
	"xops/policy/mask"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/job"
)

const (
	// maxOriginCommand is how much of a command tells an approver where a secret was seen.
	maxOriginCommand = 120
	maxFailureBytes  = 500
)

// An outlet is the one way by which a command's output gets from a node into its job:
//
//	the process → the reader of a guarded script → the job drops terminal codes → masked → kept
type outlet struct {
	permit *Permit
	step   step
	sink   job.Sink
	masked *mask.Writer

	revealed bool // the output of its terminal is not masked

	isScript bool           // a script was sent in the place of the caller's text
	reader   *policy.Reader // nil unless that has guards
	preamble *preamble      // nil unless one has yet to end

	readerPanicked bool
}

// newOutlet has the job mask the output of m before it keeps any.
func (p *Permit) newOutlet(m member, sink job.Sink) *outlet {
	masked := p.sourceOn(m.node).maskInto(sink, m.step.masker, m.step.secrets)
	return &outlet{permit: p, step: m.step, sink: sink, masked: masked}
}

func (p *Permit) sourceOn(n *sshx.Node) source {
	return source{snapshot: p.snapshot, caller: p.call.Caller, node: n, command: p.trail.entry.Command}
}

// A source is where output comes from, and who is shown its masks.
type source struct {
	snapshot *Snapshot
	caller   Caller
	node     *sshx.Node
	command  string
}

// maskInto has all that is written to sink masked, and these secrets with it.
func (s source) maskInto(sink job.Sink, masker *mask.Masker, secrets []mask.Secret) (masked *mask.Writer) {
	origin := "the output of `" + text.Clip(s.command, maxOriginCommand) + "`"
	sink.SetFilter(func(kept io.Writer) job.Filter {
		masked = masker.NewWriter(kept)
		if len(secrets) > 0 {
			masked.Learn(secrets...)
		}
		masked.OnSecret = func(secret mask.Secret) { s.snapshot.Masks.shown.add(s.caller, s.node, origin, secret) }
		return masked
	})
	return masked
}

// learn has more secrets masked from now on.
func (o *outlet) learn(secrets ...mask.Secret) {
	o.sink.WithFilterIdle(func() { o.masked.Learn(secrets...) })
}

// guard has the output checked against the records of the script with this nonce.
func (o *outlet) guard(nonce string) {
	o.reader = o.permit.snapshot.Rules.NewReader(nonce, o.sink, o.step.masker, o.learn)
}

func (o *outlet) Write(p []byte) (int, error) {
	if o.preamble != nil {
		_, err := o.sink.Write(o.afterPreamble(p))
		return len(p), err
	}
	if o.reader == nil {
		return o.sink.Write(p)
	}
	if !o.readerPanicked {
		o.check(p)
	}
	if failure := o.failure(); failure != nil {
		o.sink.Stop(failure)
	}
	return len(p), nil
}

// check runs on a goroutine of the connection, where a panic would end the process.
func (o *outlet) check(p []byte) {
	defer func() {
		if value := recover(); value != nil {
			panics.Recovered("checking the output of a read", value)
			o.readerPanicked = true
		}
	}()
	o.reader.Write(p) // it fails only as the sink does, which is never
}

// failure is the check that has failed so far, if any.
func (o *outlet) failure() error {
	if o.readerPanicked {
		return errCheckFault
	}
	return o.reader.Failure()
}

// conclude follows the last Write, and returns how the run ended for its caller.
func (o *outlet) conclude(end job.End) job.End {
	o.permit.gate.terminals.Delete(o.sink.JobID())
	failure := o.close(end)
	if failure == nil {
		return end
	}
	// Even these could tell of a secret, as with grep -q.
	end.ExitCode = nil
	end.Signal = ""
	end.Err = withheld(FailedCheck{
		Why:    text.Clip(o.permit.trail.mask.text(failure.Error()), maxFailureBytes),
		Secret: o.step.rating.verdict.Failed(failure).Effect == policy.EffectSecret,
	})
	return end
}

// close returns the check that has failed, if any.
func (o *outlet) close(end job.End) error {
	if end.Outcome == command.NotStarted {
		if o.isScript && o.step.command.Sudo && fault.Is(end.Err, fault.SudoFailed) {
			return errNoRootScript // sudoers may yet allow the command as it was typed
		}
		return nil
	}
	if o.reader == nil {
		return nil
	}
	failure := o.failure()
	if o.readerPanicked {
		return failure
	}
	o.reader.Close()
	if end.Err != nil || end.Cut {
		return failure // records that were cut short are no failed check
	}
	return o.reader.Failure()
}

var (
	errNoRootScript = errors.New("sudo did not start the script that checks it")
	errCheckFault   = errors.New("its check failed on a fault in XOps")
)

// CountMasks returns how many masks a text holds.
func CountMasks(text string) int { return len(mask.Masks(text)) }
