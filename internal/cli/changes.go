package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/internal/config"
	"xops/policy/gate"
	"xops/sshx/command"
	"xops/transfer/change"
)

// A changeView is a change as --json prints it.
type changeView struct {
	ChangeID string    `json:"changeID"`
	Status   string    `json:"status"`
	Began    time.Time `json:"began"`
	change.Origin
	Undoes   string              `json:"undoes,omitempty"`
	Steps    []change.ListedStep `json:"steps"`
	Results  []nodeView          `json:"results"`
	Findings []change.Finding    `json:"findings,omitempty"`
}

type nodeView struct {
	NodeID     string            `json:"nodeID"`
	State      change.NodeState  `json:"state"`
	FailedStep int               `json:"failedStep,omitempty"`
	Errors     []string          `json:"errors,omitempty"`
	UndoneBy   string            `json:"undoneBy,omitempty"`
	Entries    []*change.Entry   `json:"entries,omitempty"`
	Commands   []*change.Command `json:"commands,omitempty"`
}

func viewOf(r *change.Record, inFull bool) changeView {
	view := changeView{ChangeID: r.ID, Status: changeStatus(r), Began: r.Began, Origin: r.Origin, Undoes: r.Undoes, Steps: r.Steps}
	for _, n := range r.Results {
		node := nodeView{NodeID: n.ID, State: n.Stands(), FailedStep: n.Step, Errors: n.Errors, UndoneBy: n.UndoneBy}
		if inFull {
			node.Entries, node.Commands = n.Entries, n.Commands
		}
		view.Results = append(view.Results, node)
	}
	return view
}

// changeStatus is how the change itself ended, whether or not it was undone later.
func changeStatus(r *change.Record) string {
	switch {
	case r.Running:
		return "running"
	case slices.ContainsFunc(r.Results, func(n *change.NodeRecord) bool { return n.State != change.Applied }):
		return "failed"
	}
	return "success"
}

func maker(r *change.Record) string {
	if r.Operator != "" {
		return "operator " + r.Operator
	}
	return gate.Caller{Endpoint: r.Endpoint, Person: r.Person}.Key()
}

// ChangesList is `xops changes list`.
func ChangesList(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "changes list", "",
		"Lists the changes of all callers, oldest first, from their journals. It connects nowhere.",
		"xops changes list")
	asJSON := f.Bool("json", false, "print a JSON array")
	core, _, err := f.parseForCore(args, 0)
	if err != nil {
		return err
	}
	defer core.Close()

	records, unreadable := core.Gate.Changes()
	if !*asJSON {
		return errors.Join(printChanges(env.Stdout, records), unreadable)
	}
	views := []changeView{} // never null
	for _, r := range records {
		views = append(views, viewOf(r, false))
	}
	return errors.Join(printJSON(env.Stdout, views), unreadable)
}

func printChanges(w io.Writer, records []*change.Record) error {
	if len(records) == 0 {
		_, err := fmt.Fprintln(w, "No change is kept.")
		return err
	}
	t := newTable(w, "ID", "STARTED", "CALLER", "NODES", "STATE", "WHAT")
	for _, r := range records {
		what := describeListed(r.Steps[0])
		if len(r.Steps) > 1 {
			what += fmt.Sprintf(" +%d", len(r.Steps)-1)
		}
		if r.Undoes != "" {
			what = "undo of " + r.Undoes
		}
		what = text.Clip(cmp.Or(r.Reason, what), maxRequestCell)
		t.row(r.ID, r.Began.Format(time.RFC3339), maker(r), nodeList(r.NodeIDs()), change.CountStates(r.States()), what)
	}
	return t.Flush()
}

func describeListed(step change.ListedStep) string {
	return step.Action + " " + cmp.Or(step.Path, step.Run.Command)
}

// ChangesShow is `xops changes show`.
func ChangesShow(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "changes show", "ID",
		"Prints a change's steps, and how it stands on each node. Without --check it connects nowhere.",
		"xops changes show 3f9c2a7be01d4c55")
	asJSON := f.Bool("json", false, "print a JSON object")
	check := f.Bool("check", false, "first look at the nodes whose state is unknown, changing nothing")
	core, ids, err := f.parseForCore(args, 1)
	if err != nil {
		return err
	}
	defer core.Close()

	var findings []change.Finding
	if *check {
		findings, err = core.Gate.CheckChange(ctx, localOperator(), ids[0])
		if err != nil {
			return err
		}
	}
	r, err := core.Gate.Change(ids[0])
	if err != nil {
		return err
	}
	if *asJSON {
		view := viewOf(r, true)
		view.Findings = findings
		return printJSON(env.Stdout, view)
	}
	if !*check && slices.Contains(r.States(), change.Unknown) {
		printNote(env, "--check asks the nodes what they hold now, and `xops changes undo %s` takes back what is there", r.ID)
	}
	_, err = io.WriteString(env.Stdout, describeChange(r, findings))
	return err
}

// lines collects text for a terminal.
type lines struct{ strings.Builder }

func (l *lines) add(format string, args ...any) {
	l.WriteString(text.Visible(fmt.Sprintf(format, args...)) + "\n")
}

func describeChange(r *change.Record, findings []change.Finding) string {
	var out lines
	out.add("Change:    %s", r.ID)
	out.add("Status:    %s (%s)", changeStatus(r), change.CountStates(r.States()))
	out.add("Started:   %s by %s, with %s", r.Began.Format(time.RFC3339), maker(r), r.Tool)
	out.add("Operation: %s (`xops audit show` has its diffs and output)", r.OperationID)
	if r.Sudo {
		out.add("Sudo:      yes")
	}
	if r.Undoes != "" {
		out.add("Undoes:    %s", r.Undoes)
	}
	if r.Reason != "" {
		out.add("Reason:    %s", r.Reason)
	}
	out.add("")
	for _, step := range r.Steps {
		out.add("Step %d: %s", step.Step, describeListed(step))
		if step.Run.UndoCommand != "" {
			out.add("  undoCommand: %s", step.Run.UndoCommand)
		}
	}
	for _, n := range r.Results {
		out.add("")
		describeNode(&out, n)
		for _, finding := range findings {
			for _, note := range finding.Notes {
				if finding.Node == n.ID {
					out.add("  now: %s", note)
				}
			}
		}
	}
	return out.String()
}

func describeNode(out *lines, n *change.NodeRecord) {
	if n.UndoneBy != "" {
		out.add("%s: %s (undone by %s)", n.ID, n.Stands(), n.UndoneBy)
	} else {
		out.add("%s: %s", n.ID, n.State)
	}
	stages := map[change.Stage]string{change.Begun: "begun, and may be old or new", change.Done: "done", change.Restored: "restored"}
	for _, entry := range n.Entries {
		switch {
		case entry.Stage == change.NotDone:
		case entry.Kind != "":
			out.add("  step %d, %s: %s", entry.Step, entry.Path, stages[entry.Stage])
		case entry.From != "":
			out.add("  step %d, %s: %s; moved from %s", entry.Step, entry.Path, stages[entry.Stage], entry.From)
		default:
			out.add("  step %d, %s: %s; %s -> %s", entry.Step, entry.Path, stages[entry.Stage], entry.Before, entry.After)
		}
		if entry.Lost != "" && entry.Stage != change.NotDone {
			out.add("    cannot be undone: %s", entry.Lost)
		}
	}
	for _, note := range n.Commands {
		out.add("  step %d, the command: %s", note.Step, describeEnd(note))
	}
	for _, message := range n.Errors {
		out.add("  error: %s", message)
	}
}

func describeEnd(note *change.Command) string {
	end := "ended by a signal"
	switch {
	case note.Outcome == command.NotStarted:
		return "not started"
	case note.Outcome == command.Unknown:
		end = "sent, and its end was not seen"
	case note.ExitCode != nil:
		end = fmt.Sprintf("exit %d", *note.ExitCode)
	}
	if note.Undone {
		end += "; its undoCommand has run"
	}
	return end
}

// ChangesUndo is `xops changes undo`.
func ChangesUndo(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "changes undo", "ID",
		"Shows the way back from any caller's change, and takes it if you then type yes on the terminal.\n"+
			"It needs no running server, and refuses a file that has changed since.",
		"xops changes undo 3f9c2a7be01d4c55")
	nodes := f.nodesFlag("(default: all of the change)")
	core, ids, err := f.parseForCore(args, 1)
	if err != nil {
		return err
	}
	defer core.Close()

	progress := change.NewProgress()
	results, err := core.Gate.UndoAsOperator(ctx, localOperator(), gate.OperatorsUndo{
		Caller:   gate.Caller{Endpoint: config.DefaultEndpoint},
		ChangeID: ids[0],
		Nodes:    *nodes,
		Confirm:  func(summary gate.Summary) error { return confirmUndo(ctx, summary) },
		Progress: progress,
	})
	if err != nil {
		return err
	}
	for _, result := range results {
		printUndone(env.Stdout, result)
	}
	if slices.ContainsFunc(results, func(result change.NodeResult) bool { return result.State != change.Applied }) {
		return fmt.Errorf("change %s is not wholly undone; the attempt is change %s", ids[0], progress.ID())
	}
	_, err = fmt.Fprintf(env.Stdout, "Change %s is undone, by change %s.\n", ids[0], progress.ID())
	return err
}

func confirmUndo(ctx context.Context, summary gate.Summary) error {
	yes, err := askOnTerminal(ctx, summary.Text()+"\n"+summary.Question(nodeList(summary.Nodes)))
	if err != nil {
		return fmt.Errorf("not undone: %w", err)
	}
	if !yes {
		return errors.New("not undone, since the answer was not yes")
	}
	return nil
}

func printUndone(w io.Writer, result change.NodeResult) {
	var out lines
	state := string(result.State)
	if result.State == change.Applied {
		state = "undone"
	}
	out.add("%s: %s", result.Node, state)
	for _, err := range []error{result.Err, result.RollbackErr} {
		if err != nil {
			out.add("  error: %v", err)
		}
	}
	if result.Failing != nil {
		for line := range strings.Lines(result.Failing.Output) {
			out.add("  | %s", strings.TrimSuffix(line, "\n"))
		}
	}
	for _, warning := range result.Warnings {
		out.add("  warning: %s", warning)
	}
	io.WriteString(w, out.String())
}
