package gate

import (
	"io"

	"xops/internal/base/text"
	"xops/policy/mask"
	"xops/sshx/job"
)

// maxOriginCommand is how much of a command tells an approver where a secret was seen.
const maxOriginCommand = 120

// An outlet is the one way by which a command's output gets from a node into its job.
type outlet struct {
	sink   job.Sink
	masked *mask.Writer
}

// newOutlet has the job mask the output of m before it keeps any.
func (p *Permit) newOutlet(m member, sink job.Sink) *outlet {
	o := &outlet{sink: sink}
	origin := "the output of `" + text.Clip(p.trail.entry.Command, maxOriginCommand) + "`"
	sink.SetFilter(func(kept io.Writer) job.Filter {
		o.masked = m.step.masker.NewWriter(kept)
		o.masked.Learn(m.step.secrets...)
		o.masked.OnSecret = func(secret mask.Secret) {
			p.snapshot.Masks.shown.add(p.call.Caller, m.node, origin, secret)
		}
		return o.masked
	})
	return o
}

func (o *outlet) Write(p []byte) (int, error) { return o.sink.Write(p) }

// CountMasks returns how many masks a text holds.
func CountMasks(text string) int { return len(mask.Masks(text)) }
