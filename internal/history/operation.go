package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"xops/store"
)

// An Operation is the lines that share one ID, oldest first. It has at least one.
type Operation struct {
	Lines []store.Entry
}

// Asked is the line that says most of what was asked for, and of how it was
// allowed: the last intent, or else the last line. The outcome of one node of a
// fleet names neither the others nor all of a long command.
func (o Operation) Asked() *store.Entry { return &o.Lines[o.askedIndex()] }

func (o Operation) askedIndex() int {
	for i := len(o.Lines) - 1; i >= 0; i-- {
		switch o.Lines[i].Outcome {
		case "intent", "approval_requested", "approved", "denied":
			return i
		}
	}
	return len(o.Lines) - 1
}

// Nodes are all that the operation named.
func (o Operation) Nodes() []string {
	asked := o.Asked()
	if asked.Node != "" {
		return []string{asked.Node}
	}
	return asked.Nodes
}

// What is the paths and the command, or else the error.
func (o Operation) What() string {
	asked := o.Asked()
	paths := strings.Join(asked.Paths, " ")
	if paths != "" && asked.Command != "" && IsChange(asked) {
		return paths + "; " + asked.Command
	}
	return cmp.Or(asked.Command, paths, o.Lines[len(o.Lines)-1].Error, asked.Details)
}

// Approval says who approved, if anyone did. A client names itself, so its name is left out.
func (o Operation) Approval() string {
	asked := o.Asked()
	switch {
	case asked.Outcome == "approval_requested" || asked.Outcome == "denied":
		return ""
	case asked.Route != "form" && asked.ApprovedBy != "":
		return asked.Route + ":" + asked.ApprovedBy
	}
	return asked.Route
}

// Outcome is how far the operation has come, in the log's words. Where the
// nodes of a fleet differ, it counts them: "executed 18, failed 2".
func (o Operation) Outcome() string {
	last := o.lastState()
	nodes := o.Nodes()
	if len(nodes) < 2 || last.Node == "" {
		return outcomeOf(last)
	}
	byNode := map[string]string{}
	for _, line := range o.Lines[o.askedIndex():] {
		byNode[line.Node] = line.Outcome
	}
	counts := map[string]int{}
	var outcomes []string
	for _, node := range nodes {
		outcome := cmp.Or(byNode[node], o.Asked().Outcome)
		if counts[outcome] == 0 {
			outcomes = append(outcomes, outcome)
		}
		counts[outcome]++
	}
	if len(outcomes) == 1 {
		return outcomes[0]
	}
	slices.Sort(outcomes)
	for i, outcome := range outcomes {
		outcomes[i] = fmt.Sprintf("%s %d", outcome, counts[outcome])
	}
	return strings.Join(outcomes, ", ")
}

// lastState passes over the removal of a transfer's temporary file, which says
// nothing of how the transfer ended.
func (o Operation) lastState() *store.Entry {
	i := len(o.Lines) - 1
	for i > 0 && strings.Contains(o.Lines[i].Outcome, "clean") {
		i--
	}
	return &o.Lines[i]
}

func outcomeOf(e *store.Entry) string {
	if e.ExitCode != nil && *e.ExitCode != 0 {
		return fmt.Sprintf("%s (%d)", e.Outcome, *e.ExitCode)
	}
	return e.Outcome
}
