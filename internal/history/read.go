package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"xops/store"
)

// A Scan is what a reading of the log saw beside the operations.
type Scan struct {
	Skipped  []error         // why files that are named like rotated ones were left out
	Outcomes map[string]bool // of all lines that were decoded
}

// A gathered operation is one whose lines are being collected.
type gathered struct {
	Operation
	chosen   bool
	complete bool
}

// Each visits the operations that have a line which the filter chooses, in the
// order in which they were first chosen. After an error it has visited all that
// it could read.
func Each(ctx context.Context, log store.Log, filter Filter, visit func(Operation)) (Scan, error) {
	scan := Scan{Outcomes: map[string]bool{}}
	open := map[string]*gathered{}
	var waiting []*gathered // chosen, but behind one that is not complete
	show := func(g *gathered) {
		if filter.Visible == nil || filter.Visible(g.Operation) {
			visit(g.Operation)
		}
	}

	var err error
	scan.Skipped, err = log.ReadOperations(filter.Op, func(e store.Entry, isLast bool) error {
		scan.Outcomes[e.Outcome] = true
		g := open[e.OpID]
		if g == nil {
			g = &gathered{Operation: Operation{Lines: make([]store.Entry, 0, 2)}}
			open[e.OpID] = g
		}
		g.Lines = append(g.Lines, e)
		if !g.chosen && filter.Matches(&e) {
			g.chosen = true
			waiting = append(waiting, g)
		}
		if isLast {
			g.complete = true
			delete(open, e.OpID)
		}
		for len(waiting) > 0 && waiting[0].complete {
			show(waiting[0])
			waiting[0] = nil
			waiting = waiting[1:]
		}
		return ctx.Err()
	})
	for _, g := range waiting {
		show(g)
	}
	return scan, err
}

// Latest returns the newest of the chosen operations, newest first, and how many were chosen in all.
func Latest(ctx context.Context, log store.Log, filter Filter, limit int) (latest []Operation, total int, err error) {
	scan, err := Each(ctx, log, filter, func(o Operation) {
		total++
		latest = append(latest, o)
		if len(latest) > limit {
			latest = latest[1:]
		}
	})
	slices.Reverse(latest)
	return latest, total, errors.Join(err, errors.Join(scan.Skipped...))
}

// The errors of Find.
var (
	ErrNotFound  = errors.New("the log has no such operation")
	ErrAmbiguous = errors.New("several operations have an ID that starts so")
)

// Find returns the one operation that the filter chooses.
func Find(ctx context.Context, log store.Log, filter Filter) (Operation, error) {
	found, total, err := Latest(ctx, log, filter, 1)
	switch {
	case total == 1:
		return found[0], nil
	case total > 1:
		return Operation{}, ErrAmbiguous
	case err != nil:
		return Operation{}, err
	}
	return Operation{}, ErrNotFound
}

// A Text is a diff, or the output of some nodes, as it was kept.
type Text struct {
	IsDiff  bool
	Nodes   []string // that printed this output
	SHA256  string
	Content string
	Missing string // why there is no Content
}

// Texts reads what was kept of an operation. Nodes with the same output share one Text.
func (o Operation) Texts(log store.Log) []Text {
	var texts []Text
	indexOf := map[string]int{}
	add := func(sum string, isDiff bool) int {
		if _, seen := indexOf[sum]; !seen {
			indexOf[sum] = len(texts)
			texts = append(texts, readText(log, sum, isDiff))
		}
		return indexOf[sum]
	}
	for _, line := range o.Lines {
		if line.Diff != "" {
			add(line.Diff, true)
		}
		if line.Output == "" {
			continue
		}
		i := add(line.Output, false)
		if line.Node != "" {
			texts[i].Nodes = append(texts[i].Nodes, line.Node)
		}
	}
	return texts
}

func readText(log store.Log, sum string, isDiff bool) Text {
	content, err := log.Text(sum)
	t := Text{IsDiff: isDiff, SHA256: sum, Content: content}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		t.Missing = "it has expired, or was not copied with the log"
	case err != nil:
		t.Missing = fmt.Sprintf("it cannot be read: %v", err)
	}
	return t
}
