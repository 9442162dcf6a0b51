package change

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/sshx/command"
)

// An Undoing is what takes a change back on one node.
type Undoing struct {
	Node  ListedNode
	Steps []Step
	// Notes say what the steps do not take back, and Doubts what is not known.
	Notes, Doubts []string
	// WhyNot says why there are no steps, if so.
	WhyNot string
}

// CheckUndoable refuses a change that is running, or past its retention.
func (r *Record) CheckUndoable(limits Limits) error {
	switch {
	case r.Running:
		return errChangeBusy
	case time.Since(r.Updated) > limits.Retention:
		return fault.New(fault.CannotUndo, "change %s has expired, since it is older than mcp.change_retention", r.ID)
	}
	return nil
}

// Undoing returns the way back on one node of a record: its files in reverse order,
// then the undoCommand of each command that may have started. Each of these has the
// command itself as its own way back. There are no steps if nothing is left to do.
func (e *Engine) Undoing(r *Record, n *NodeRecord) (Undoing, error) {
	u := Undoing{Node: n.ListedNode}
	switch {
	case n.UndoneBy != "":
		u.WhyNot = fmt.Sprintf("it was undone by change %s; undo that one to have it back", n.UndoneBy)
		return u, nil
	case n.State == Skipped || n.State == RolledBack:
		u.WhyNot = "it did nothing, or was rolled back"
		return u, nil
	}
	var err error
	u.Steps, _, err = e.reverse(n.Entries, n.Commands != nil)
	if err != nil {
		return Undoing{}, err
	}
	for _, entry := range n.Entries {
		if entry.stands() && entry.Lost != "" {
			u.Notes = append(u.Notes, fmt.Sprintf("%q stays as it is: %s", entry.Path, entry.Lost))
		}
	}
	for _, note := range n.Commands {
		run := r.Steps[note.Run].Run
		if note.Outcome == command.Unknown {
			u.Doubts = append(u.Doubts, fmt.Sprintf("the end of step %d was not seen; if its command is still running, that is stopped first", note.Step))
		}
		switch {
		case note.Outcome == command.NotStarted || note.Undone || note.OnlyReads && run.UndoCommand == "":
		case run.UndoCommand == "":
			u.Notes = append(u.Notes, fmt.Sprintf("step %d ran a command that has no undoCommand, and so cannot be undone", note.Step))
		default:
			if n.State != Applied {
				u.Doubts = append(u.Doubts, fmt.Sprintf("a rollback or an undo may have run the undoCommand of step %d already", note.Step))
			}
			u.Steps = append(u.Steps, Run{
				Command:        run.UndoCommand,
				UndoCommand:    run.Command,
				RunAs:          run.RunAs,
				TimeoutSeconds: run.TimeoutSeconds,
			})
		}
	}
	u.WhyNot = cmp.Or(strings.Join(u.Notes, "; "), "it changed nothing")
	return u, nil
}

// markUndoing says on a claimed record that an undo is about to start. Should that
// be cut short, the record must not go on saying that the change stands.
func (r *Record) markUndoing(undo Head) error {
	var marks []event
	for _, n := range undo.Nodes {
		marks = append(marks, event{Node: n.ID, State: Unknown, Errors: []string{"change " + undo.ID + " has begun to undo it"}})
	}
	return r.amend(marks...)
}

// markUndone notes on that record what came of the undo. If the record is itself an
// undo, the change before it stands again, and so on.
func (e *Engine) markUndone(r *Record, by string, runs []*nodeRun) {
	var nodes []string
	var marks []event
	for _, n := range runs {
		was := r.Results[slices.Index(r.Nodes, ListedNode{ID: n.ID, Account: n.Account})]
		mark := event{Node: n.ID, State: was.State, Step: was.Step, Errors: was.Errors}
		switch n.result.State {
		case Applied:
			nodes = append(nodes, n.ID)
			marks = append(marks, event{Node: n.ID, UndoneBy: new(by)})
		case RollbackFailed, Unknown:
			mark.State = n.result.State
			mark.Errors = []string{"change " + by + " has undone only part of it"}
		}
		marks = append(marks, mark)
	}
	err := r.amend(marks...)
	for err == nil && nodes != nil && r.Undoes != "" {
		if by != "" {
			by = ""
		} else {
			by = r.ID
		}
		r, err = e.readAndMark(r.Undoes, nodes, by)
	}
	if err != nil && !fault.Is(err, fault.ChangeNotFound) {
		log.Printf("a journal could not be told that its change was undone: %v", err)
	}
}

func (e *Engine) readAndMark(id string, nodes []string, by string) (*Record, error) {
	r, err := e.Read(id)
	if err != nil {
		return nil, err
	}
	release, err := e.claim(context.Background(), r)
	if err != nil {
		return nil, err
	}
	defer release()
	var marks []event
	for _, node := range nodes {
		marks = append(marks, event{Node: node, UndoneBy: &by})
	}
	return r, r.amend(marks...)
}
