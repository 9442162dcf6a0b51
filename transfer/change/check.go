package change

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/sshx/command"
	"xops/sshx/files"
)

const (
	// endPatience is how long a command whose end was not seen gets to tell it.
	endPatience = 3 * time.Second
	// stopPatience covers TERM and then KILL.
	stopPatience = 20 * time.Second
	checkTimeout = 30 * time.Second // for one node
)

// An Attach follows a command that an earlier process sent, and drops its output.
type Attach func(context.Context, command.Handle) *command.Process

// A Witness is the means to look at one node of a change.
type Witness struct {
	Files  *files.Files
	Attach Attach
	Guard  GuardMeans
}

// A Finding is what a look shows of one node.
type Finding struct {
	Node  string   `json:"node"`
	Notes []string `json:"notes"`
}

// Check asks the nodes whose state is unknown what their paths hold and how their
// commands ended. It changes nothing there, but to remove a guard that has ended. What it learns for good goes into the
// journal and into r.
func (e *Engine) Check(ctx context.Context, r *Record, witnessOf func(ListedNode) (Witness, error)) ([]Finding, error) {
	release, err := e.claim(ctx, r)
	if err != nil {
		return nil, err
	}
	defer release()
	var unknown []*NodeRecord
	for _, n := range r.Results {
		if n.Stands() == Unknown {
			unknown = append(unknown, n)
		}
	}
	findings := make([]Finding, len(unknown))
	learned := make([][]event, len(unknown))
	afterwards := make([]func(context.Context), len(unknown))
	var underWay errgroup.Group
	underWay.SetLimit(DefaultBatch)
	for i, n := range unknown {
		underWay.Go(func() error {
			check := nodeCheck{record: r, node: n}
			witness, err := witnessOf(n.ListedNode)
			if err == nil {
				err = check.run(ctx, witness)
			}
			if err != nil {
				check.note("it could not be looked at: %v", err)
			}
			findings[i], learned[i] = Finding{Node: n.ID, Notes: check.notes}, check.learned
			afterwards[i] = check.afterwards
			return nil
		})
	}
	underWay.Wait()
	var lines []event
	for _, events := range learned {
		lines = append(lines, events...)
	}
	if lines == nil {
		return findings, nil
	}
	if err := r.amend(lines...); err != nil {
		return findings, err
	}
	for _, tidyUp := range afterwards {
		if tidyUp != nil {
			underWay.Go(func() error {
				tidyUp(ctx)
				return nil
			})
		}
	}
	return findings, underWay.Wait()
}

type nodeCheck struct {
	record  *Record
	node    *NodeRecord
	notes   []string
	learned []event
	// afterwards, if set, tidies up once what was learned is on disk.
	afterwards func(context.Context)
}

func (c *nodeCheck) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

func (c *nodeCheck) run(ctx context.Context, witness Witness) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	isFinal, err := c.askGuard(ctx, witness.Guard)
	if isFinal || err != nil {
		return err
	}
	allStand := true
	lastStep := 0
	for i, entry := range c.node.Entries {
		if entry.Stage == NotDone || isCovered(c.node.Entries, i) {
			continue
		}
		isNew, err := c.lookAt(ctx, witness.Files, entry)
		if err != nil {
			return err
		}
		allStand = allStand && isNew
		lastStep = max(lastStep, entry.Step)
	}
	for _, note := range c.node.Commands {
		if note.Outcome == command.Unknown {
			c.askAbout(ctx, witness.Attach, note)
		}
		allStand = allStand && note.ExitCode != nil && *note.ExitCode == 0 && !note.Undone
		lastStep = max(lastStep, note.Step)
	}
	// An undo has other steps on each node, and a node that had begun to fail or to
	// roll back may have run an undoCommand.
	isPlain := c.record.Undoes == "" && c.record.ConfirmSeconds == 0 && c.node.Errors == nil && !c.node.hadEnded
	if isPlain && allStand && lastStep == len(c.record.Steps) {
		c.node.State = Applied
		c.learned = append(c.learned, event{Node: c.node.ID, State: Applied})
	}
	return nil
}

func (c *nodeCheck) lookAt(ctx context.Context, remote *files.Files, entry *Entry) (isNew bool, err error) {
	if entry.Kind != "" {
		c.note("%q was not compared: it is of a %s step, which is %s", entry.Path, entry.Kind, entry.Stage)
		return entry.Stage == Done, nil
	}
	at, err := remote.Recheck(ctx, entry.Path)
	var now State
	if err == nil {
		now, _, err = observe(ctx, remote, at, entry.After, entry.Before)
	}
	switch {
	case isUnreached(err):
		return false, err
	case err != nil:
		c.note("%q could not be looked at: %v", entry.Path, err)
	case entry.Before.admits(now):
		c.note("%q is old: as before the change", entry.Path)
	case entry.After.admits(now):
		c.note("%q is new: as the change made it", entry.Path)
		return true, nil
	default:
		c.note("%q is neither old nor new: %s", entry.Path, now)
	}
	return false, nil
}

func (c *nodeCheck) askAbout(ctx context.Context, attach Attach, note *Command) {
	process := attach(ctx, note.Handle)
	end := awaitOrLeave(process, endPatience)
	if end.Outcome == command.Unknown {
		c.note("the command of step %d is still running, or the node cannot tell its end", note.Step)
		return
	}
	note.end(end)
	c.learned = append(c.learned, event{Node: c.node.ID, Command: note})
}

func awaitOrLeave(process *command.Process, patience time.Duration) command.Result {
	leave := time.AfterFunc(patience, process.Abandon)
	defer leave.Stop()
	return process.Result()
}

// stopLeftovers comes before an undo. A command of the change that still ran
// beside it could bring back what the undo takes away.
func (n *nodeRun) stopLeftovers(ctx context.Context) {
	for _, undone := range n.change.Undoes.Results {
		for _, note := range undone.Commands {
			if undone.ID == n.ID && note.Outcome == command.Unknown {
				n.stopLeftover(ctx, note)
			}
		}
	}
}

func (n *nodeRun) stopLeftover(ctx context.Context, note *Command) {
	process := n.Attach(ctx, note.Handle)
	stop := time.AfterFunc(endPatience, func() { process.Stop() })
	defer stop.Stop()
	end := awaitOrLeave(process, endPatience+stopPatience)
	if end.Outcome == command.Unknown {
		n.warn(fmt.Sprintf("the end of the command of step %d is not known, so it may still be running", note.Step))
		return
	}
	process.Collect()
}

// ErrOtherAccount refuses a node whose ID has come to stand for something else.
func (n ListedNode) ErrOtherAccount(now string) error {
	return fault.New(fault.CannotUndo, "the change was made as %s, and the node %s is now %s; leave that node out", n.Account, n.ID, now)
}
