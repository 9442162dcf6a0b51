package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/store"
)

const (
	shownOpDigits = 8
	maxWhatCell   = 200 // bytes; --json has it all
)

// AuditShow is `xops audit show`.
func AuditShow(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "audit show", "",
		"Prints the audit log, oldest line first. Times are UTC. The lines of one\n"+
			"operation, from its request to its outcome, have the same OP.",
		"xops audit show --since 1d --node web-1 --outcome denied,unknown")
	findLog := f.logFlags()
	var filter auditFilter
	f.timeVar(&filter.since, "since", "only lines from `TIME` on: 2h, 1d, 2w, 2027-01-31 or RFC 3339")
	f.timeVar(&filter.until, "until", "only lines before `TIME`")
	f.StringVar(&filter.node, "node", "", "only lines about the node with this `ID`")
	f.listVar(&filter.outcomes, "outcome", "only lines with an outcome in this comma `LIST`")
	f.StringVar(&filter.op, "op", "", "only lines of the operation whose `ID` starts so")
	asJSON := f.Bool("json", false, "print the stored lines, one JSON object each")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	if !filter.until.IsZero() && !filter.since.Before(filter.until) {
		return Usagef("--since is not before --until, so no line can match; swap them")
	}
	log, err := findLog()
	if err != nil {
		return err
	}

	out := bufio.NewWriter(env.Stdout)
	if !*asJSON {
		printAuditRow(out, auditHeader)
	}
	outcomesInLog := map[string]bool{}
	skipped, readErr := log.Read(func(e store.Entry, line []byte) error {
		outcomesInLog[e.Outcome] = true
		switch {
		case !filter.matches(e):
		case *asJSON:
			fmt.Fprintf(out, "%s\n", line)
		default:
			printAuditRow(out, auditRow(e))
		}
		return context.Cause(ctx)
	})
	if err := out.Flush(); err != nil {
		return err
	}
	noteSkipped(env, skipped)
	if readErr != nil {
		return readErr
	}
	noteAbsentOutcomes(env, filter.outcomes, outcomesInLog)
	return nil
}

// An auditFilter with zero fields lets every line through.
type auditFilter struct {
	since, until time.Time
	node         string
	op           string // the start of an ID
	outcomes     []string
}

func (f auditFilter) matches(e store.Entry) bool {
	inTime := !e.Time.Before(f.since) && (f.until.IsZero() || e.Time.Before(f.until))
	onNode := f.node == "" || e.Node == f.node || slices.Contains(e.Nodes, f.node)
	hasOutcome := len(f.outcomes) == 0 || slices.Contains(f.outcomes, e.Outcome)
	return inTime && onNode && hasOutcome && strings.HasPrefix(e.OpID, f.op)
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
	auditHeader = []string{"TIME", "OP", "ENDPOINT", "NODE", "TOOL", "RISK", "OUTCOME", "SUDO", "APPROVED", "WHAT"}
	auditWidths = []int{20, shownOpDigits, 10, 16, 18, 9, 18, 4, 16}
)

func printAuditRow(w io.Writer, cells []string) {
	for i, width := range auditWidths {
		fmt.Fprintf(w, "%-*s  ", width, text.Visible(cmp.Or(cells[i], "-")))
	}
	fmt.Fprintln(w, text.Visible(cmp.Or(cells[len(auditWidths)], "-")))
}

// auditRow gives sudo and the approval columns of their own, before the
// command, which therefore cannot imitate them.
func auditRow(e store.Entry) []string {
	outcome := e.Outcome
	if e.ExitCode != nil && *e.ExitCode != 0 {
		outcome = fmt.Sprintf("%s (%d)", e.Outcome, *e.ExitCode)
	}
	var sudo string
	if e.Sudo {
		sudo = "yes"
	}
	return []string{
		e.Time.UTC().Format(time.RFC3339),
		e.OpID[:min(len(e.OpID), shownOpDigits)],
		e.Endpoint,
		cmp.Or(e.Node, nodeList(e.Nodes)),
		strings.TrimPrefix(e.Tool, "xops_"),
		e.Risk,
		outcome,
		sudo,
		approvedCell(e),
		text.Clip(cmp.Or(e.Command, strings.Join(e.Paths, " "), e.Error), maxWhatCell),
	}
}

// approvedCell says who approved, and is empty on a line that only asks or
// refuses. A client names itself, so only an operator's name is shown.
func approvedCell(e store.Entry) string {
	switch {
	case e.Outcome == "approval_requested" || e.Outcome == "denied":
		return ""
	case e.Route == "operator" && e.ApprovedBy != "":
		return e.Route + ":" + e.ApprovedBy
	}
	return e.Route
}
