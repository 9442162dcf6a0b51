package change

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/internal/base/text"
	"xops/policy"
	"xops/sshx/command"
	"xops/sshx/files"
)

// maxKeptOutput is what a result holds of the output of a command that succeeded.
const maxKeptOutput = 8 << 10

var (
	errStepTimeout = fault.New(fault.ToolTimeout, "a step took longer than mcp.tool_timeout")
	errPanic       = fault.Unknown("the change failed on a fault in XOps; look at the node")
)

// A nodeRun is a change on its way through one node. It belongs to one goroutine.
type nodeRun struct {
	Node
	engine  *Engine
	change  *Change
	journal *journal
	files   *files.Files
	listed  []int // for each step, its index among the record's
	owners  map[string]files.Access

	entries  []*Entry
	littered []*Entry // those that failed, and may have left a temporary file
	commands []*Command
	outcomes []Outcome
	outputs  map[int]string
	result   NodeResult
	guarding *guarding // nil without confirmSeconds
	// undoneByGuard is for an undo: the node has run its commands already, in a rollback of its own.
	undoneByGuard bool

	mu sync.Mutex // guards the warnings, and a Command while it runs
}

func (e *Engine) newNodeRun(c *Change, j *journal, node Node, listed []int) *nodeRun {
	n := &nodeRun{
		Node:     node,
		engine:   e,
		change:   c,
		journal:  j,
		listed:   listed,
		owners:   map[string]files.Access{},
		outcomes: make([]Outcome, len(node.Plan.Steps)),
		outputs:  map[int]string{},
		result:   NodeResult{Node: node.ID, State: Skipped},
	}
	n.files = node.Files.WithWarnings(n.warn)
	c.Progress.set(node.ID, Waiting)
	return n
}

func (n *nodeRun) alone() bool { return n.Plan.outlook.Alone }

func (n *nodeRun) masks() Masks { return n.Plan.outlook.Masks }

func (n *nodeRun) warn(warning string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.result.Warnings = append(n.result.Warnings, warning)
}

func (n *nodeRun) keepOutput(index int, ran Ran) {
	n.outputs[index] = text.Clip(ran.Output, maxKeptOutput)
}

// run takes the node through its steps, and back if one fails. It calls judged as
// soon as result.Err says whether other nodes may start.
func (n *nodeRun) run(ctx context.Context, judged func()) {
	defer n.forgetGuard(ctx)
	defer n.end()
	defer judged()
	defer n.survivePanic()
	unlock, err := n.start(ctx)
	if err != nil {
		n.result.Err = err
		return
	}
	defer unlock()
	endOldGuard := n.holdOffOldGuard(ctx)
	defer endOldGuard()

	if n.change.Undoes != nil {
		n.stopLeftovers(ctx)
	}
	n.applySteps(ctx)
	n.confirmGuard(ctx)
	judged()
	if !n.alone() {
		ctx = context.WithoutCancel(ctx)
	}
	switch {
	case n.result.Err == nil:
		n.result.State = Applied
		n.settle(ctx)
	case n.guarding != nil:
		n.recoverGuarded(ctx)
	case n.hasTouched():
		n.recover(ctx)
	}
}

// survivePanic is deferred. The goroutine of a node is not that of a call.
func (n *nodeRun) survivePanic() {
	if value := recover(); value != nil {
		panics.Recovered("a change on a node", value)
		n.result.State = Unknown
		n.result.Err = errPanic
	}
}

// start locks the node's paths. They stay locked until it has ended.
func (n *nodeRun) start(ctx context.Context) (unlock func(), err error) {
	if err := errInterrupted(ctx); err != nil {
		return nil, err
	}
	unlock, err = n.lock(ctx)
	if err != nil {
		return nil, err
	}
	err = n.Check()
	if err == nil {
		err = n.journal.add(event{Node: n.ID, State: Running})
	}
	if err != nil {
		unlock()
		return nil, err
	}
	n.change.Progress.set(n.ID, Running)
	return unlock, nil
}

func (n *nodeRun) lock(ctx context.Context) (unlock func(), err error) {
	var changed []string
	for _, step := range n.Plan.Steps {
		for i, place := range step.Step.Places() {
			if place.Access.Changes() {
				changed = append(changed, step.At[i].Path)
			}
		}
	}
	return n.files.Lock(ctx, changed...)
}

// end puts the node's state on disk, and then tells it.
func (n *nodeRun) end() {
	n.journal.commit(n.endEvent()) // the state stands anyway, and closing the journal reports a failure
	n.change.Progress.set(n.ID, n.result.State)
	n.change.Ended(n.result)
}

func (n *nodeRun) endEvent() event {
	line := event{Node: n.ID, State: n.result.State, Step: n.result.Step}
	for _, err := range []error{n.result.Err, n.result.RollbackErr} {
		if err != nil {
			line.Errors = append(line.Errors, text.Clip(n.change.MaskError(err).Error(), maxRecordedError))
		}
	}
	return line
}

// applySteps stops at the first step that fails, and sets the result's error.
func (n *nodeRun) applySteps(ctx context.Context) {
	steps := n.Plan.Steps
	failed, err := n.verify(ctx)
	if err == nil {
		failed, err = 0, n.armGuard(ctx)
	}
	reached := 0
	for err == nil && reached < len(steps) {
		first, end := reached, reached+n.Plan.groupAt(reached)
		failed, err = n.applyGroup(ctx, first, end)
		if err == nil {
			reached = end
		}
	}
	for index := range reached {
		n.addStepResult(index, false)
	}
	if err != nil {
		n.addStepResult(failed, true)
		n.result.Step = failed + 1
		n.result.Err = err
	}
}

func (n *nodeRun) addStepResult(index int, failed bool) {
	step := n.Plan.Steps[index]
	result := StepResult{Number: index + 1, Action: step.Step.Action(), Outcome: n.outcomes[index], Failed: failed, Output: n.outputs[index]}
	result.Path = step.Path()
	n.result.Steps = append(n.result.Steps, result)
}

// applyGroup applies the steps from first up to end, and returns the one that failed.
func (n *nodeRun) applyGroup(ctx context.Context, first, end int) (failed int, err error) {
	if err := errInterrupted(ctx); err != nil {
		return first, err
	}
	if err := n.checkUnfrozen(first); err != nil {
		return first, err
	}
	step := n.Plan.Steps[first].Step
	if _, isRun := step.(Run); !isRun && step.Action() != SyncAction {
		var cancel context.CancelFunc
		ctx, cancel = n.limited(ctx)
		defer cancel()
		defer n.noteWrite()
	}
	if _, rewrites := step.(rewriter); rewrites {
		return n.rewriteGroup(ctx, first, end)
	}
	located, _, err := n.locate(ctx, first, end)
	if err != nil {
		return first, err
	}
	w := n.work(first, located[0])
	n.outcomes[first], err = step.Apply(ctx, w)
	n.conclude(err, w.entries...)
	n.dropLeftovers(ctx)
	return first, err
}

// checkUnfrozen refuses a step that could change a node which was frozen after its start.
func (n *nodeRun) checkUnfrozen(index int) error {
	if n.OnlyReads(index) {
		return nil
	}
	if err := n.Check(); fault.Is(err, fault.Frozen) {
		return err
	}
	return nil
}

func (n *nodeRun) limited(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, n.change.Limits.StepTimeout, errStepTimeout)
}

func (n *nodeRun) work(index int, at []files.Location) *Work {
	return &Work{Files: n.files, At: at, Approved: n.Plan.Steps[index].Preview, node: n, index: index}
}

// verify looks, before anything is done, at the paths of the later steps. The
// first group looks at its own.
func (n *nodeRun) verify(ctx context.Context) (failed int, err error) {
	ctx, cancel := n.limited(ctx)
	defer cancel()
	return forSteps(n.Plan.groupAt(0), len(n.Plan.Steps), func(index int) error {
		step := n.Plan.Steps[index]
		if len(step.At) != 1 || step.At[0].planned && !step.At[0].awaited {
			return nil
		}
		at, err := n.locateStep(ctx, step)
		if err != nil {
			return err
		}
		if step.At[0].awaited {
			return n.checkExpected(ctx, at[0], []State{{Kind: Absent}})
		}
		return n.checkExpected(ctx, at[0], step.Preview.accepted())
	})
}

func (n *nodeRun) checkExpected(ctx context.Context, at files.Location, expect []State) error {
	if expect == nil {
		return nil
	}
	release, err := n.engine.reserve(ctx, expect[0].size())
	if err != nil {
		return err
	}
	defer release()
	now, _, err := observe(ctx, n.files, at, expect...)
	if err == nil && !admitsAny(expect, now) {
		return files.ErrChanged(at.Path)
	}
	return err
}

// forSteps calls do for several steps side by side, and returns the first that failed.
func forSteps(first, end int, do func(index int) error) (failed int, err error) {
	errs := make([]error, end-first)
	var underWay errgroup.Group
	underWay.SetLimit(filesAtOnce)
	for i := range errs {
		underWay.Go(func() error {
			errs[i] = do(first + i)
			return nil
		})
	}
	underWay.Wait()
	for i, err := range errs {
		if err != nil {
			return first + i, err
		}
	}
	return first, nil
}

// locate looks afresh at the places of the steps from first up to end.
func (n *nodeRun) locate(ctx context.Context, first, end int) (located [][]files.Location, failed int, err error) {
	located = make([][]files.Location, end-first)
	failed, err = forSteps(first, end, func(index int) (err error) {
		located[index-first], err = n.locateStep(ctx, n.Plan.Steps[index])
		return err
	})
	return located, failed, err
}

// locateStep refuses a place that no longer is what was rated.
func (n *nodeRun) locateStep(ctx context.Context, step PlannedStep) (at []files.Location, err error) {
	for i, place := range step.Step.Places() {
		approved := step.At[i]
		now, err := place.Resolve(ctx, n.files)
		switch {
		case err != nil:
			return nil, err
		case now.Path != approved.Path:
			return nil, place.ErrLeadsElsewhere(now.Path, approved.Path)
		case place.Access == policy.Remove && approved.RatedAsFile && now.IsDir():
			return nil, files.ErrChanged(now.Path)
		}
		at = append(at, now)
	}
	return at, nil
}

// record keeps contents, and then puts new entries on disk.
func (n *nodeRun) record(contents [][]byte, entries ...*Entry) error {
	if err := n.journal.keep(contents...); err != nil {
		return err
	}
	for _, entry := range entries {
		n.entries = append(n.entries, entry)
		entry.Number = len(n.entries)
		if entry.Lost != "" {
			n.warn(entry.cannotUndo())
		}
	}
	err := n.journal.commit(n.entryEvents(entries)...)
	if err == nil {
		err = n.guardEntries(entries)
	}
	if err != nil {
		n.conclude(err, entries...)
	}
	return err
}

func (n *nodeRun) entryEvents(entries []*Entry) (lines []event) {
	for _, entry := range entries {
		lines = append(lines, event{Node: n.ID, Entry: entry.storable()})
	}
	return lines
}

// conclude notes what came of entries. That need not reach the disk, since a look
// at their paths can tell it too.
func (n *nodeRun) conclude(outcome error, entries ...*Entry) {
	for _, entry := range entries {
		switch {
		case outcome == nil:
			entry.Stage = Done
		case fault.EffectOf(outcome) != fault.NoEffect || entry.Kind != "": // another package's step may be half done
		case errors.Is(outcome, files.ErrLeftover):
			n.littered = append(n.littered, entry)
		default:
			entry.Stage = NotDone
		}
	}
	n.journal.add(n.entryEvents(entries)...)
}

// dropLeftovers removes the temporary files of entries that came no further. Where
// that fails the entry stays begun, so that a rollback or an undo removes the file.
func (n *nodeRun) dropLeftovers(ctx context.Context) {
	littered := n.littered
	n.littered = nil
	for _, entry := range littered {
		if entry.dropTemp(ctx, n.files) != nil {
			return
		}
		entry.Stage = NotDone
		n.journal.add(event{Node: n.ID, Entry: entry.storable()})
	}
}

// hasTouched reports whether the node may be other than it was.
func (n *nodeRun) hasTouched() bool {
	return slices.ContainsFunc(n.entries, (*Entry).stands) || n.startedCommands() != nil
}

func (n *nodeRun) startedCommands() (started []*Command) {
	for _, note := range n.commands {
		if note.Outcome != command.NotStarted {
			started = append(started, note)
		}
	}
	return started
}
