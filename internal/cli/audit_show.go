package cli

import (
	"bufio"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/internal/history"
	"xops/policy/gate"
	"xops/store"
)

const (
	shownOpDigits = 8
	maxWhatCell   = 200 // bytes; --output has it all
	showBuffer    = 64 << 10
)

// AuditShow is `xops audit show`.
func AuditShow(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "audit show", "",
		"Prints one row for each operation in the audit log, oldest first. Times are UTC.\n"+
			"An operation is shown if one of its lines passes all filters.",
		"xops audit show --since 1d --changes --path /etc/nginx")
	findLog := f.logFlags()
	var filter history.Filter
	f.timeVar(&filter.Since, "since", "only from `TIME` on: 2h, 1d, 2w, 2027-01-31 or RFC 3339")
	f.timeVar(&filter.Until, "until", "only before `TIME`")
	f.StringVar(&filter.Person, "person", "", "only what the person with this `NAME` asked for")
	f.StringVar(&filter.Node, "node", "", "only on the node with this `ID`")
	f.StringVar(&filter.Path, "path", "", "only what names this `PATH`, or one in it")
	f.BoolVar(&filter.Changes, "changes", false, "only what could change a node")
	f.listVar(&filter.Outcomes, "outcome", "only with an outcome in this comma `LIST`")
	f.StringVar(&filter.Op, "op", "", "only the operation whose `ID` starts so")
	inFull := f.Bool("output", false, "print the operation of --op in full, with its diffs and output")
	asJSON := f.Bool("json", false, "print the stored lines that pass the filters, one JSON object each")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	switch {
	case !filter.Until.IsZero() && !filter.Since.Before(filter.Until):
		return Usagef("--since is not before --until, so no line can match; swap them")
	case *inFull && (filter.Op == "" || *asJSON):
		return Usagef("--output prints one operation as text; give --op ID, and no --json")
	}
	log, err := findLog()
	if err != nil {
		return err
	}
	if *inFull {
		return printOperation(ctx, env.Stdout, log, filter)
	}

	print := printOperationRows
	if *asJSON {
		print = printStoredLines
	}
	out := bufio.NewWriterSize(env.Stdout, showBuffer)
	scan, readErr := print(ctx, out, log, filter)
	if err := out.Flush(); err != nil {
		return err
	}
	noteSkipped(env, scan.Skipped)
	if readErr != nil {
		return readErr
	}
	noteAbsentOutcomes(env, filter.Outcomes, scan.Outcomes)
	return nil
}

func printStoredLines(ctx context.Context, out *bufio.Writer, log store.Log, filter history.Filter) (scan history.Scan, err error) {
	scan.Outcomes = map[string]bool{}
	scan.Skipped, err = log.Read(func(e store.Entry, line []byte) error {
		scan.Outcomes[e.Outcome] = true
		if filter.Matches(&e) {
			out.Write(line)
			out.WriteByte('\n')
		}
		return ctx.Err()
	})
	return scan, err
}

// noteAbsentOutcomes keeps a misspelt outcome from passing for a clean record.
func noteAbsentOutcomes(env *Env, wanted []string, inLog map[string]bool) {
	absent := slices.DeleteFunc(slices.Clone(wanted), func(outcome string) bool { return inLog[outcome] })
	if len(absent) > 0 && len(inLog) > 0 {
		printNote(env, "no line of the log has the outcome %s; it has %s",
			strings.Join(absent, " or "), strings.Join(slices.Sorted(maps.Keys(inLog)), ", "))
	}
}

// The widths are fixed: to align by content, the whole log would have to be held.
var (
	auditHeader = []string{"TIME", "OP", "PERSON", "ENDPOINT", "NODE", "TOOL", "RISK", "OUTCOME", "SUDO", "APPROVED", "WHAT"}
	auditWidths = []int{20, shownOpDigits, 8, 8, 14, 14, 9, 18, 4, 14}
)

func printOperationRows(ctx context.Context, out *bufio.Writer, log store.Log, filter history.Filter) (history.Scan, error) {
	printAuditRow(out, auditHeader...)
	return history.Each(ctx, log, filter, func(o history.Operation) { printOperationRow(out, o) })
}

// printOperationRow gives sudo and the approval columns of their own, before the
// command, which therefore cannot imitate them.
func printOperationRow(out *bufio.Writer, o history.Operation) {
	asked := o.Asked()
	printAuditRow(out,
		o.Lines[0].Time.UTC().Format(time.RFC3339),
		asked.OpID[:min(len(asked.OpID), shownOpDigits)],
		asked.Person,
		asked.Endpoint,
		cmp.Or(asked.Node, nodeList(asked.Nodes)),
		strings.TrimPrefix(asked.Tool, gate.ToolPrefix),
		asked.Risk,
		o.Outcome(),
		sudoCell(asked),
		o.Approval(),
		text.Clip(o.What(), maxWhatCell),
	)
}

func sudoCell(e *store.Entry) string {
	switch {
	case e.RunAs != "":
		return "as:" + e.RunAs
	case e.Sudo:
		return "yes"
	}
	return ""
}

func printAuditRow(out *bufio.Writer, cells ...string) {
	const gap, spaces = 2, "                      "
	for i, cell := range cells {
		shown := text.Visible(cmp.Or(cell, "-"))
		out.WriteString(shown)
		if i < len(auditWidths) {
			out.WriteString(spaces[:max(auditWidths[i]-len(shown), 0)+gap])
		}
	}
	out.WriteByte('\n')
}
