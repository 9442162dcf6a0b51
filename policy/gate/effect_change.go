package gate

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
	"xops/transfer/change"
)

// Change is the effect of taking nodes through steps, and back if one fails.
type Change struct {
	Nodes  []Node
	Steps  []change.Step
	Sudo   bool
	Reason string // the caller's own words for the approver
	// DryRun admits only Permit.Preview.
	DryRun         bool
	Batch          int // 0 selects the default
	StopOnly       bool
	ConfirmSeconds int
}

// A changeProposal is a change set whose steps have been rated on each node.
type changeProposal struct {
	Change
	look     *Look
	members  []*changeMember
	alone    bool           // it is the one step of a file tool
	undoes   *change.Record // nil unless it is an undo
	operator string         // who undoes it from a shell, if anyone
	judge    func(commandInShell) step
	syncs    []*changeSync
	shown    []ShownStep
	verdict  ChangeVerdict // of a dry run: what the change itself would get
}

// A changeMember is one node of a change set.
type changeMember struct {
	node     *sshx.Node
	steps    []change.Step
	undoing  change.Undoing // for an undo's notes
	plan     *change.Plan
	commands map[launchKey]step
	ratings  []rating
}

func (e Change) propose(ctx context.Context, look *Look) (*proposal, error) {
	if len(e.Nodes) == 0 || len(e.Nodes) > MaxFleetNodes {
		return nil, fault.New(fault.InvalidArguments, "that is %d nodes, and one change takes 1 to %d; split them over several",
			len(e.Nodes), MaxFleetNodes)
	}
	if len(e.Steps) == 0 || len(e.Steps) > change.MaxSteps {
		return nil, fault.New(fault.InvalidArguments, "that is %d steps, and one change takes 1 to %d", len(e.Steps), change.MaxSteps)
	}
	e.Steps = slices.Clone(e.Steps) // the tool still has its own
	c := &changeProposal{Change: e, look: look}
	for i, node := range e.Nodes {
		if slices.Contains(e.Nodes[:i], node) { // two names of one node must not change it twice
			continue
		}
		if err := c.add(node, e.Steps); err != nil {
			return nil, err
		}
	}
	return c.propose(ctx)
}

// add makes a node a member, if its steps are well formed.
func (c *changeProposal) add(node Node, steps []change.Step) error {
	c.look.summary.Sudo = c.Sudo && !c.DryRun
	n, err := c.look.target(node)
	if err != nil {
		return err
	}
	c.members = append(c.members, &changeMember{node: n, steps: steps})
	for i, step := range steps {
		err := c.checkStep(step)
		if err == nil && c.Sudo && step.Places() != nil {
			err = command.CheckFileSudo(n)
		}
		if err != nil && !c.alone {
			return change.Within(fmt.Sprintf("step %d", i+1), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkStep admits only the kinds of step that are ours, since a step is lent the node's files.
func (c *changeProposal) checkStep(step change.Step) error {
	switch step := step.(type) {
	case change.Run:
		return Run{RunAs: step.RunAs}.check()
	case change.Write, change.Edit, change.MakeDir, change.Remove, change.Link:
		return change.Check(step)
	case SyncStep:
		return nil // bindSyncs checks it
	case change.Append, change.Move, change.Copy:
		if c.alone {
			return change.Check(step)
		}
	}
	if c.undoes != nil { // whose steps come from the journal
		return nil
	}
	return fault.New(fault.InternalError, "nothing ran: the tool gave a step of an unknown kind")
}

func (c *changeProposal) onlyReads() bool { return c.DryRun }

func (c *changeProposal) propose(ctx context.Context) (*proposal, error) {
	look := c.look
	c.describeRequest()
	if blocked, is := c.blockedAsNamed(); is {
		return c.refused(blocked), nil
	}
	if !c.alone && !c.DryRun { // a full table is better found before an approval is spent
		if err := look.gate.options.Jobs.CheckRoom(look.call.Caller.owner(), look.snapshot.jobLimits(look.call.Caller)); err != nil {
			return nil, err
		}
	}
	if err := c.bindSyncs(ctx); err != nil {
		return nil, err
	}
	c.judge = onceEach(look.judgeStep)
	err := c.eachMember(ctx, c.rate)
	c.describePaths()
	if err != nil {
		return nil, err
	}
	proposed := &proposal{open: c}
	for _, m := range c.members {
		proposed.ratings = append(proposed.ratings, m.ratings...)
	}
	decision, _ := look.decide(proposed.ratings)
	if decision == policy.Deny {
		return &proposal{ratings: proposed.ratings}, nil
	}

	if err := c.preview(ctx, decision); err != nil {
		return nil, err
	}
	if c.syncs != nil {
		proposed.ratings = c.rateSyncs(proposed.ratings)
		decision, _ = look.decide(proposed.ratings)
	}
	if decision == policy.Deny {
		return &proposal{ratings: proposed.ratings}, nil
	}
	var plans []*change.Plan
	for _, m := range c.members {
		plans = append(plans, m.plan)
	}
	change.Allot(plans, look.snapshot.changeLimits())
	if err := c.describeSteps(); err != nil {
		return nil, err
	}
	if c.DryRun {
		return c.dryRun(decision), nil
	}
	if unmasked := c.unmasked(); unmasked != nil {
		revealing := look.reveal("after this change, a read may show the value of " + change.NameMasks(unmasked))
		for i := range proposed.ratings {
			proposed.ratings[i].Rating = proposed.ratings[i].Max(revealing)
		}
	}
	proposed.states = c.states(ctx)
	return proposed, nil
}

// preview works out what the steps will do on each node. The call that answers a
// form need not read again the files that were read for it.
func (c *changeProposal) preview(ctx context.Context, decision policy.Decision) error {
	gate := c.look.gate
	previewing := &change.Previewing{Engine: gate.options.Changes, Reach: c.reach(decision), Undoes: c.undoes}
	earlier := gate.changeForm.take(c.look)
	err := c.eachMember(ctx, func(ctx context.Context, m *changeMember) error {
		return previewing.Preview(ctx, m.plan, earlier[m.node.ID])
	})
	if err != nil {
		return err
	}
	// What a call has taken over is not handed on, or it could grow old without bound.
	if decision != policy.Ask || c.DryRun || c.look.call.Resumed != "" {
		return nil
	}
	read := map[string]change.Contents{}
	for _, m := range c.members {
		read[m.node.ID] = m.plan.Contents()
	}
	gate.changeForm.keep(c.look, read)
	return nil
}

// blockedAsNamed finds what is blocked as it stands. No node need be asked about that.
func (c *changeProposal) blockedAsNamed() (policy.Rating, bool) {
	rules := c.look.snapshot.Rules
	for _, step := range c.distinctSteps() {
		for _, p := range step.Places() {
			if blocked, is := blockedAsNamed(rules, p); is {
				return blocked, true
			}
		}
		run, _ := step.(change.Run)
		for _, text := range commandsOf(run) {
			if blocked, is := rules.Block(c.asked(run, text)); is {
				return blocked, true
			}
		}
	}
	return policy.Rating{}, false
}

// distinctSteps are those of all members. Only an undo has different ones on each.
func (c *changeProposal) distinctSteps() (steps []change.Step) {
	for _, m := range c.members {
		steps = append(steps, m.steps...)
		if c.undoes == nil {
			break
		}
	}
	return steps
}

// refused is the proposal for a change that is blocked. It opens nothing.
func (c *changeProposal) refused(blocked policy.Rating) *proposal {
	proposed := &proposal{}
	for _, m := range c.members {
		proposed.ratings = append(proposed.ratings, rating{Rating: blocked, node: m.node})
	}
	return proposed
}

var errSlowNode = fault.New(fault.NodeUnreachable, "it did not answer within %v; try again, or leave it out", reachTimeout)

// eachMember calls do for all nodes side by side. Its error is that of the first
// node that failed, and names the others.
func (c *changeProposal) eachMember(ctx context.Context, do func(context.Context, *changeMember) error) error {
	errs := make([]error, len(c.members))
	var underWay errgroup.Group
	underWay.SetLimit(readConcurrency)
	for i, m := range c.members {
		underWay.Go(func() error {
			defer func() {
				if value := recover(); value != nil {
					panics.Recovered("preparing a change", value)
					errs[i] = fault.New(fault.InternalError, "preparing the change failed on a fault in XOps")
				}
			}()
			errs[i] = do(ctx, m)
			return nil
		})
	}
	underWay.Wait()

	var first error
	var failed []string
	for i, err := range errs {
		if err != nil {
			failed = append(failed, c.members[i].node.ID)
		}
		if first == nil {
			first = err
		}
	}
	switch {
	case first == nil || c.alone:
		return first
	case len(failed) == 1:
		return change.Within("nothing was changed; on "+failed[0], first)
	}
	return change.Within(fmt.Sprintf("nothing was changed, since it would fail on %s; on %s", nameNodes(failed), failed[0]), first)
}

// rate finds where a node's paths lead and how it reads the commands, and rates both.
func (c *changeProposal) rate(ctx context.Context, m *changeMember) (err error) {
	if len(c.members) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, reachTimeout, errSlowNode)
		defer cancel()
	}
	masks, err := c.look.newChangeMasks(m.node)
	if err != nil {
		return err
	}

	var beside errgroup.Group
	beside.Go(func() error { return c.rateCommands(ctx, m) })
	m.plan, err = change.Locate(ctx, change.Outlook{
		Files: c.look.gate.options.Files.On(m.node, false),
		Judge: func(p change.Place, found files.Location, err error) change.Sighting {
			return c.look.judgePlace(m.node, p, found, err, c.Sudo)
		},
		Masks: masks,
		Sudo:  c.Sudo,
		Alone: c.alone,
	}, m.steps)
	commandsErr := beside.Wait()
	if err != nil || commandsErr != nil {
		return cmp.Or(err, commandsErr)
	}

	var worst policy.Rating
	for _, step := range m.plan.Steps {
		for _, at := range step.At {
			worst = worst.Max(at.Rating)
		}
		worst = worst.Max(c.rateBeyondPlaces(step))
	}
	if worst.Risk != policy.Unrated {
		m.ratings = slices.Insert(m.ratings, 0, rating{Rating: worst, node: m.node}) // of equal risks, the form gives the first
	}
	return nil
}

// rateBeyondPlaces rates what a file step does that its paths do not show.
func (c *changeProposal) rateBeyondPlaces(planned change.PlannedStep) policy.Rating {
	switch step := planned.Step.(type) {
	case change.Edit: // whether it matches gives content away
		return c.look.snapshot.Rules.RatePath(policy.Read, planned.At[0].Named, planned.At[0].Path)
	case change.Write:
		if step.Mode != nil && *step.Mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			return policy.Rating{Risk: policy.Dangerous, Reason: "makes a program that runs with its owner's or group's rights"}
		}
	}
	return policy.Rating{}
}

// reach keeps the previews from telling the caller what it could not read unasked.
// A caller that can neither read files nor approve this change could otherwise
// learn what a file holds by guessing, or from a dry run.
func (c *changeProposal) reach(decision policy.Decision) change.Reach {
	endpoint := c.look.endpoint
	switch {
	case endpoint.Offers(ToolPrefix + "read_file"):
		return change.Open
	case c.DryRun && endpoint.Offers(ToolPrefix+"ssh_run"):
		return change.Open
	case c.DryRun:
		return change.Blind
	case decision == policy.AskOperator:
		return change.Discreet
	}
	return change.Open
}

// unmasked returns, sorted, the masks that the change takes off on any node.
func (c *changeProposal) unmasked() (masks []string) {
	for _, m := range c.members {
		for _, step := range m.plan.Steps {
			masks = append(masks, step.Preview.Unmasked...)
		}
	}
	slices.Sort(masks)
	return slices.Compact(masks)
}

// states returns what the approval depends on beside the summary: the versions of
// the files, whether each can be kept, and the shells.
func (c *changeProposal) states(ctx context.Context) (states []string) {
	var common, versions []string
	for _, m := range c.members {
		versions = c.look.gate.options.Changes.Versions(ctx, m.node.Machine(), m.plan)
		if !c.alone {
			common = append(common, versions[0])
		}
		for i, step := range m.plan.Steps {
			common = append(common, fmt.Sprint(step.Preview.Lost != "", m.commands[launchKey{step: i}].command.Shell))
		}
	}
	for _, version := range versions { // only a file tool has several
		states = append(states, digest.Of(strings.Join(common, " "), version))
	}
	return states
}

// A ChangeVerdict is how the gate would treat a change that it has only previewed.
type ChangeVerdict struct {
	Risk          policy.Risk
	Reason        string
	NeedsApproval bool
}

// dryRun rates the preview itself, which has read only what may be read unasked.
func (c *changeProposal) dryRun(decision policy.Decision) *proposal {
	summary := &c.look.summary
	c.verdict = ChangeVerdict{Risk: summary.Risk, Reason: summary.Reason, NeedsApproval: decision != policy.Allow}
	if c.unmasked() != nil {
		c.verdict = ChangeVerdict{Risk: policy.Dangerous, Reason: "reveals secrets to the caller", NeedsApproval: true}
	}
	summary.needsPerson = false // which a secret in the source of a sync has set
	summary.Effect = policy.EffectRead.String()
	summary.Does = "only previews a change, and does none of it"
	proposed := &proposal{open: c}
	for _, m := range c.members {
		proposed.ratings = append(proposed.ratings, rating{Rating: policy.Rating{Risk: policy.Safe, Reason: "is a dry run"}, node: m.node})
	}
	return proposed
}

func (s *Snapshot) changeLimits() change.Limits {
	return change.Limits{Retention: s.Limits.ChangeRetention, MaxBytes: s.Limits.MaxChangeBytes, StepTimeout: s.Limits.ToolTimeout}
}
