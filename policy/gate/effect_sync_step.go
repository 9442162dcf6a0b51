package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
	"xops/transfer/change"
	"xops/transfer/tree"
)

// A SyncStep is a sync among the steps of a [Change]. It only names the work: the
// gate puts a step of its own in its place on each node.
type SyncStep struct{ SyncSpec }

var errUnboundSync = fault.New(fault.InternalError, "nothing ran: the source of a sync was not scanned")

func (SyncStep) Action() string { return change.SyncAction }

func (s SyncStep) Places() []change.Place { return []change.Place{s.place().exported()} }

func (SyncStep) Preview(context.Context, *change.View) (change.Preview, error) {
	return change.Preview{}, errUnboundSync
}

func (SyncStep) Apply(context.Context, *change.Work) (change.Outcome, error) {
	return change.Outcome{}, errUnboundSync
}

// A changeSync is one SyncStep on all nodes of a change.
type changeSync struct {
	*syncTask
	onNodes   []*nodeSync
	confirmed *tree.Source // set once the change is admitted
}

// A nodeSync is the step that does it on one of them.
type nodeSync struct {
	SyncStep
	sync   *changeSync
	target syncTarget
	member *changeMember
	index  int
}

// bindSyncs scans the source of each SyncStep, and gives each node its own step.
func (c *changeProposal) bindSyncs(ctx context.Context) error {
	entries := 0
	for index, step := range c.Steps {
		given, isSync := step.(SyncStep)
		if !isSync {
			continue
		}
		task, err := c.look.newSyncTask(given.SyncSpec, c.Sudo, c.DryRun)
		if err == nil {
			err = task.scan(ctx)
		}
		if err != nil {
			return change.Within(fmt.Sprintf("step %d", index+1), err)
		}
		entries += len(task.source.Entries())
		if entries > tree.MaxEntries {
			return fault.New(fault.TooLarge, "the sources are over the limit of %d entries together; make several changes", tree.MaxEntries)
		}
		task.undoable = true
		sync := &changeSync{syncTask: task}
		c.syncs = append(c.syncs, sync)
		for _, m := range c.members {
			bound := &nodeSync{SyncStep: given, sync: sync, target: syncTarget{node: m.node}, member: m, index: index}
			sync.onNodes = append(sync.onNodes, bound)
			m.steps = slices.Clone(m.steps)
			m.steps[index] = bound
		}
	}
	return nil
}

// rateSyncs adds what the previews have found: each path, and each source.
func (c *changeProposal) rateSyncs(ratings []rating) []rating {
	for _, sync := range c.syncs {
		for _, step := range sync.onNodes {
			ratings = append(ratings, rating{Rating: step.target.plan.rating, node: step.target.node})
		}
		ratings = sync.source.addRatings(c.look, ratings)
	}
	return ratings
}

// confirmSyncs sees that every source is the approved one, before any step starts.
func (c *changeProposal) confirmSyncs(ctx context.Context, permit *Permit) (err error) {
	for _, sync := range c.syncs {
		sync.confirmed, err = sync.confirmSource(ctx, permit)
		if err != nil {
			return err
		}
		if sync.source.refusal != nil {
			return sync.source.refusal
		}
	}
	return nil
}

func (c *changeProposal) closeSyncs() {
	for _, sync := range c.syncs {
		if sync.confirmed != nil {
			sync.confirmed.Close()
		}
	}
}

// Preview compares with the node as it is, unless an earlier step removes the path.
func (s *nodeSync) Preview(ctx context.Context, v *change.View) (change.Preview, error) {
	t, target := s.sync.syncTask, &s.target
	seen := s.member.plan.Steps[s.index].At[0]
	if v.At[0].Told && v.At[0].Info == nil {
		seen = v.At[0]
	}
	target.at = t.forReader(target.node, sighting{Location: seen.Location, rating: seen.Rating, told: seen.Told})
	target.unsettled = v.AfterRun || v.Touches(seen.Path)
	err := t.compare(ctx, target)
	if target.unsettled && fault.Is(err, fault.FileExists, fault.NotDirectory, fault.NotRegularFile, fault.NotFound) {
		target.at.told = false // an earlier step may see to that
		err = t.compare(ctx, target)
	}
	if err != nil {
		return change.Preview{}, err
	}

	facts := slices.Concat(t.describeSource(), target.plan.describe(""))
	if target.unsettled {
		facts = append(facts, Fact{Label: "An earlier step may change what is there", Value: "this step then adds and " +
			"replaces what differs, but deletes only what is named here"})
	}
	var shown strings.Builder
	for _, fact := range facts {
		shown.WriteString(strings.TrimSpace(fact.Label) + ":\n" + fact.Value + "\n")
	}
	if shown.Len() > maxShownBytes {
		return change.Preview{}, errUnnameable
	}
	preview := change.Preview{
		Does:      "sync: " + target.plan.Counts.String(),
		Diff:      shown.String(),
		Unchanged: target.plan.Empty() && !target.unsettled,
		Unseen:    target.plan.Unlisted != nil,
		Version:   digest.Of(t.source.Digest(), target.plan.key, target.owner),
	}
	if t.dryRun { // an approver is shown every name as it is
		preview.Diff = strings.Join(t.look.messageMask().lines(strings.Split(preview.Diff, "\n")), "\n")
	}
	target.keeping.Tell(&preview)
	return preview, nil
}

func (s *nodeSync) Apply(ctx context.Context, w *change.Work) (change.Outcome, error) {
	source := s.sync.confirmed
	if source == nil {
		return change.Outcome{}, errUnboundSync
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.sync.look.snapshot.Limits.JobTimeout, errSyncTimeout)
	defer cancel()
	outcome, err := s.sync.apply(ctx, source, &s.target, w.Files, w.At[0], w)
	done := outcome.AsStep(w)
	done.Details = syncDetails(outcome, source)
	if leftOut := s.sync.source.leftOutLines(); err == nil && leftOut != nil {
		w.Warn("paths of the source that were NOT copied: %d, such as %s", len(leftOut), leftOut[0])
	}
	return done, err
}

func (s SyncSpec) place() place { return place{name: s.Path, access: policy.Write, follow: true} }
