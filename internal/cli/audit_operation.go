package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/internal/history"
	"xops/store"
)

// printOperation is `xops audit show --op ID --output`. What a caller or a node
// wrote stands behind a bar, so that it cannot pose as one of our lines.
func printOperation(ctx context.Context, w io.Writer, log store.Log, filter history.Filter) error {
	o, err := history.Find(ctx, log, filter)
	switch {
	case errors.Is(err, history.ErrAmbiguous):
		return fmt.Errorf("--op %s: %w; give more digits", filter.Op, err)
	case err != nil:
		return fmt.Errorf("--op %s: %w", filter.Op, err)
	}
	var page operationPage
	page.addRequest(o)
	page.addEvents(o)
	for _, kept := range o.Texts(log) {
		page.addKept(kept)
	}
	_, err = io.WriteString(w, page.String())
	return err
}

type operationPage struct{ strings.Builder }

func (p *operationPage) addRequest(o history.Operation) {
	asked := o.Asked()
	p.addLine("Operation", asked.OpID)
	p.addLine("Person", asked.Person)
	p.addLine("Endpoint", asked.Endpoint)
	p.addLine("Client", asked.Client)
	p.addLine("Tool", asked.Tool)
	p.addLine("Nodes", strings.Join(o.Nodes(), ", "))
	p.addLine("Sudo", sudoCell(asked))
	p.addLine("Risk", strings.Trim(asked.Risk+": "+asked.Reason, ": "))
	p.addLine("Effect", asked.Effect)
	p.addLine("Approved", o.Approval())
	p.addLine("Outcome", o.Outcome())
	p.addBlock("Command", asked.Command)
	p.addBlock("Paths", strings.Join(asked.Paths, "\n"))
	p.addBlock("Details", asked.Details)
}

func (p *operationPage) addEvents(o history.Operation) {
	p.WriteString("\nEvents:\n")
	askedDetails := o.Asked().Details
	for _, line := range o.Lines {
		words := []string{line.Time.UTC().Format(time.RFC3339), line.Outcome}
		if line.Node != "" {
			words = append(words, "on "+line.Node)
		}
		if line.ExitCode != nil {
			words = append(words, fmt.Sprintf("exit code %d", *line.ExitCode))
		}
		if line.Signal != "" {
			words = append(words, "signal "+line.Signal)
		}
		if line.DurationMS != nil {
			words = append(words, fmt.Sprintf("after %s", time.Duration(*line.DurationMS)*time.Millisecond))
		}
		fmt.Fprintf(p, "  %s\n", text.Visible(strings.Join(words, "  ")))
		p.addQuoted(line.Error)
		if line.Details != askedDetails {
			p.addQuoted(line.Details)
		}
	}
}

func (p *operationPage) addKept(kept history.Text) {
	label := "Output"
	switch {
	case kept.IsDiff:
		label = "Diff"
	case len(kept.Nodes) > 0:
		label += " of " + strings.Join(kept.Nodes, ", ")
	}
	label += " (sha256 " + kept.SHA256 + ")"
	p.WriteString("\n")
	p.addLine(label, kept.Missing)
	p.addBlock(label, kept.Content)
}

func (p *operationPage) addLine(label, value string) {
	if value != "" {
		fmt.Fprintf(p, "%s: %s\n", text.Visible(label), text.Visible(value))
	}
}

func (p *operationPage) addBlock(label, value string) {
	if value != "" {
		fmt.Fprintf(p, "%s:\n", text.Visible(label))
		p.addQuoted(value)
	}
}

func (p *operationPage) addQuoted(value string) {
	for line := range strings.Lines(value) {
		fmt.Fprintf(p, "  | %s\n", text.Visible(strings.TrimSuffix(line, "\n")))
	}
}
