package gate

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
	"xops/policy/mask"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/job"
	"xops/store"
)

const (
	orphanInterval = 2 * time.Second
	tidyInterval   = time.Hour
	// clockSlack allows for a clock that was set back, and for coarse times of files.
	clockSlack = time.Hour
)

// A sequel is what another process needs to log the end of a job. It holds no
// command to send, so nothing can be started from it.
type sequel struct {
	Entry  store.Entry `json:"entry"`            // the fields that all its lines share
	Sealed []byte      `json:"sealed,omitempty"` // a maskState, with the secrets typed into the command
}

// A sending is what another process needs to follow the command on one node.
type sending struct {
	Handle command.Handle `json:"handle"`
	Target string         `json:"target"` // see targetOf
	Masked bool           `json:"masked"`
	Sealed []byte         `json:"sealed,omitempty"` // a maskState, for its output
}

// targetOf tells a node from another that has since been given its ID.
func targetOf(n *sshx.Node) string { return digest.Of(n.Machine(), n.User) }

func (p *Permit) sequel() (json.RawMessage, error) {
	entry := p.trail.entry
	entry.Details, entry.Nodes = "", nil // no closing line repeats them
	sealed, err := p.snapshot.Masks.seal(maskState{Secrets: p.trail.typed.secrets})
	if err != nil {
		return nil, err
	}
	return json.Marshal(sequel{Entry: entry, Sealed: sealed})
}

// recordSending puts into the job's record that a change is about to be sent,
// and returns its shield, or nil where it stays attached.
func (p *Permit) recordSending(n *sshx.Node, o *outlet, timeout time.Duration) (*command.Shield, error) {
	s := sending{Handle: command.NewHandle(o.step.command, timeout), Target: targetOf(n), Masked: o.step.masker != nil}
	// In a fleet it may be a read on some nodes, whose checks no other process could follow.
	if o.step.command.Terminal || o.step.effect != policy.EffectChange || o.reader != nil {
		s.Handle.Attached = true
		return nil, s.shield(o.sink).Update(s.Handle)
	}
	var err error
	s.Sealed, err = p.snapshot.Masks.seal(maskState{Patterns: p.snapshot.Rules.MaskPatternsFor(n.ID), Secrets: o.step.secrets})
	if err != nil {
		return nil, err
	}
	shield := s.shield(o.sink)
	return &shield, shield.Update(s.Handle)
}

func (s sending) shield(sink job.Sink) command.Shield {
	update := func(h command.Handle) error {
		now := s
		now.Handle = h
		return sink.Sending(now, !h.Attached)
	}
	return command.Shield{Handle: s.Handle, Update: update}
}

// FollowOrphans adopts the jobs that no process follows, until ctx ends.
func (g *Gate) FollowOrphans(ctx context.Context) {
	var tidied time.Time
	for ctx.Err() == nil {
		adopter := g.adopter()
		g.options.Jobs.AdoptOrphans(adopter)
		if time.Since(tidied) > tidyInterval {
			g.options.Jobs.Tidy(adopter.Limits)
			tidied = time.Now()
		}
		select {
		case <-ctx.Done():
		case <-time.After(orphanInterval):
		}
	}
}

func (g *Gate) adopter() job.Adopter {
	return job.Adopter{Revive: g.revive, Discard: g.discard, Limits: job.Limits{Jobs: g.Current().Limits.MaxJobs}}
}

// nodeOf returns the node that a command was sent to, or nil if that is no longer configured.
func (s *Snapshot) nodeOf(nodeID string, sent sending) *sshx.Node {
	n := s.Nodes.Get(nodeID)
	if n == nil || targetOf(n) != sent.Target {
		return nil
	}
	return n
}

// discard leaves the spool on a node that is gone to that node's own sweep.
func (g *Gate) discard(nodeID string, sent json.RawMessage) <-chan struct{} {
	var s sending
	err := json.Unmarshal(sent, &s)
	n := g.Current().nodeOf(nodeID, s)
	if err != nil || n == nil {
		nothingToDo := make(chan struct{})
		close(nothingToDo)
		return nothingToDo
	}
	return g.options.Commands.Discard(context.Background(), n, s.Handle)
}

// A revival follows a job that another process was permitted to start.
type revival struct {
	gate     *Gate
	snapshot *Snapshot
	orphan   job.Orphan
	sendings []sending    // of each run
	nodes    []*sshx.Node // nil for a run that is not under way, or whose node is gone
}

// revive needs no endpoint, since the job's may have been removed.
func (g *Gate) revive(orphan job.Orphan) (job.Spec, bool) {
	spec := job.Spec{ShutdownTimeout: g.shutdownTimeout}
	if orphan.Ended && g.options.Audit.Check() != nil {
		return spec, false // only its lines are missing, and they must wait
	}
	r := &revival{gate: g, snapshot: g.Current(), orphan: orphan}
	trail, err := r.trail()
	if err != nil || !r.findNodes() {
		return spec, false
	}
	logged := sync.OnceValue(r.loggedNodes)
	spec.Start = func(ctx context.Context, index int, sink job.Sink) (*command.Process, error) {
		return r.attach(ctx, index, sink, trail)
	}
	spec.Conclude = func(_ int, end job.End) job.End {
		end.Err = trail.mask.error(end.Err)
		return end
	}
	spec.Record = func(index int, end job.End, output *job.Output) error {
		switch {
		case orphan.IsWork:
			return trail.recordCutOff(orphan.Nodes, logged(), end.Err)
		case logged()[orphan.Nodes[index].ID]:
			return nil
		}
		return trail.recordEnd(orphan.About, index, end, output)
	}
	return spec, true
}

func (r *revival) trail() (*trail, error) {
	var s sequel
	if err := json.Unmarshal(r.orphan.Sequel, &s); err != nil {
		return nil, err
	}
	t := &trail{audit: r.gate.options.Audit, entry: s.Entry, began: r.orphan.Began}
	t.mask.snapshot = r.snapshot
	for _, node := range r.orphan.Nodes {
		t.mask.nodeIDs = append(t.mask.nodeIDs, node.ID)
	}
	t.typed.messages = t.mask
	typed, _ := r.snapshot.Masks.unseal(s.Sealed) // with another key, the usual rules must do
	if len(typed.Secrets) > 0 {
		t.typed.masker = r.snapshot.Masks.withAnyKey(nil)
		t.typed.secrets = typed.Secrets
	}
	return t, nil
}

// findNodes reports whether the job is ours to follow. One on nodes that our
// configuration lacks may be another's, and is left for as long as it can run.
func (r *revival) findNodes() bool {
	r.sendings = make([]sending, len(r.orphan.Sent))
	r.nodes = make([]*sshx.Node, len(r.orphan.Sent))
	var found, missing int
	for index, sent := range r.orphan.Sent {
		if sent == nil {
			continue
		}
		if json.Unmarshal(sent, &r.sendings[index]) != nil {
			return false
		}
		r.nodes[index] = r.snapshot.nodeOf(r.orphan.Nodes[index].ID, r.sendings[index])
		if r.nodes[index] == nil {
			missing++
		} else {
			found++
		}
	}
	return missing == 0 || found > 0 || r.orphan.Cancelled || time.Since(r.orphan.Began) > r.orphan.Timeout
}

// attach follows the command that may have been sent to one node.
func (r *revival) attach(ctx context.Context, index int, sink job.Sink, t *trail) (*command.Process, error) {
	n, s := r.nodes[index], r.sendings[index]
	switch {
	case s.Handle.Attached:
		return nil, fault.Unknown("XOps stopped while the command ran attached to its connection; check its effects before repeating it")
	case n == nil:
		return nil, fault.Unknown("the configuration no longer has the node as it was, so the command can be neither followed nor stopped; " +
			"it may still be running")
	}
	from := source{
		snapshot: r.snapshot,
		caller:   Caller{Endpoint: r.orphan.Endpoint, Person: r.orphan.Person},
		node:     n,
		command:  t.entry.Command,
	}
	masker, secrets, err := r.masking(n, s)
	if err != nil {
		// The end is still worth having, and a cancel must still get through.
		sink.Write([]byte("[the output is withheld, since it can no longer be masked as it was]\n"))
		return r.gate.options.Commands.Attach(ctx, n, s.shield(sink), io.Discard), nil
	}
	from.maskInto(sink, masker, secrets)
	return r.gate.options.Commands.Attach(sshx.WithCaller(ctx, from.caller.Key()), n, s.shield(sink), sink), nil
}

// masking hides all that the first process would have, and all that the present rules do.
func (r *revival) masking(n *sshx.Node, s sending) (*mask.Masker, []mask.Secret, error) {
	rules := r.snapshot.Rules
	if r.orphan.Revealed || !s.Masked && !rules.Masks(n.ID) {
		return nil, nil, nil
	}
	state, err := r.snapshot.Masks.unseal(s.Sealed)
	if err != nil {
		return nil, nil, err
	}
	for _, pattern := range rules.MaskPatternsFor(n.ID) {
		if !slices.Contains(state.Patterns, pattern) {
			state.Patterns = append(state.Patterns, pattern)
		}
	}
	masker, err := r.snapshot.Masks.with(state.Patterns)
	return masker, state.Secrets, err
}

// loggedNodes are those whose end the log has, though the record does not say so:
// a process may have died between the two writes.
func (r *revival) loggedNodes() map[string]bool {
	// If the log cannot be read, a second line is better than none.
	entries, _ := r.gate.options.Audit.Operation(r.orphan.OperationID, r.orphan.Began.Add(-clockSlack))
	logged := map[string]bool{}
	for _, entry := range entries {
		switch entry.Outcome {
		case outcomeIntent:
			clear(logged) // those were of a read that failed its check
		case outcomeExecuted, outcomeFailed, outcomeError, outcomeUnknown:
			for _, id := range append(entry.Nodes, entry.Node) {
				logged[id] = true
			}
		}
	}
	return logged
}
