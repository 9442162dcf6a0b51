package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/store"
)

// auditFlag adds --log, which spares a copied log the need for a configuration.
func (f *flags) auditFlag() func() (string, error) {
	load := f.configFlag()
	log := f.String("log", "", "read this `FILE` and its rotated files; needs no configuration")
	return func() (string, error) {
		if *log != "" {
			if _, err := os.Stat(*log); err != nil { // a misspelt name must not pass for an empty log
				return "", UsageError{err}
			}
			return *log, nil
		}
		c, err := load()
		if err != nil {
			return "", err
		}
		return c.AuditLog, nil
	}
}

// timeFlag takes a date, an RFC 3339 time, or a time ago.
func (f *flags) timeFlag(name, usage string) *time.Time {
	t := new(time.Time)
	f.Func(name, usage, func(s string) (err error) {
		if ago, err := time.ParseDuration(s); err == nil {
			*t = time.Now().Add(-ago.Abs())
			return nil
		}
		for _, layout := range []string{time.RFC3339, time.DateOnly} {
			if *t, err = time.Parse(layout, s); err == nil {
				return nil
			}
		}
		return fmt.Errorf("use a time ago such as 90m, a UTC date such as 2027-01-31, or 2027-01-31T08:00:00Z")
	})
	return t
}

// AuditShow is `xops audit show`.
func AuditShow(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "audit show", "", "Prints the audit log, oldest line first. Times are UTC.", "xops audit show --since 2h --node web-1 --outcome denied,unknown")
	logPath := f.auditFlag()
	since, until := f.timeFlag("since", "only lines from `TIME` on: 2h, 2027-01-31 or RFC 3339"), f.timeFlag("until", "only lines before `TIME`")
	node := f.String("node", "", "only lines about the node with this `ID`")
	outcome := f.String("outcome", "", "only lines with an outcome in this comma `LIST`")
	op := f.String("op", "", "only lines of the operation whose `ID` starts so")
	asJSON := f.Bool("json", false, "print the stored lines, one JSON object each")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	path, err := logPath()
	if err != nil {
		return err
	}
	outcomes := strings.Split(*outcome, ",")
	w := bufio.NewWriter(env.Stdout)
	// Fixed widths: to align by content, the whole log would have to be held.
	const row = "%-20s  %-8s  %-10s  %-16s  %-18s  %-9s  %-18s  %-4s  %-16s  %s\n"
	if !*asJSON {
		fmt.Fprintf(w, row, "TIME", "OP", "ENDPOINT", "NODE", "TOOL", "RISK", "OUTCOME", "SUDO", "APPROVED", "WHAT")
	}
	err = store.ReadAudit(path, func(e store.Entry, line []byte) error {
		switch {
		case e.Time.Before(*since), !until.IsZero() && !e.Time.Before(*until), !strings.HasPrefix(e.OpID, *op),
			*node != "" && e.Node != *node && !slices.Contains(e.Nodes, *node),
			*outcome != "" && !slices.Contains(outcomes, e.Outcome):
		case *asJSON:
			fmt.Fprintf(w, "%s\n", line)
		default:
			fmt.Fprintf(w, row, auditCells(e)...)
		}
		return ctx.Err()
	})
	return cmp.Or(w.Flush(), err)
}

func auditCells(e store.Entry) (cells []any) {
	// Both have columns of their own, which a command cannot imitate. A client
	// names itself, so only an operator's name is shown.
	var sudo string
	if e.Sudo {
		sudo = "yes"
	}
	if e.Route == "operator" && e.ApprovedBy != "" {
		e.Route += ":" + e.ApprovedBy
	}
	if e.ExitCode != nil && *e.ExitCode != 0 {
		e.Outcome += " (" + strconv.Itoa(*e.ExitCode) + ")"
	}
	for _, cell := range []string{
		e.Time.UTC().Format(time.RFC3339), e.OpID[:min(len(e.OpID), 8)], e.Endpoint, cmp.Or(e.Node, nodeList(e.Nodes)),
		strings.TrimPrefix(e.Tool, "xops_"), e.Risk, e.Outcome, sudo, e.Route, text.Clip(cmp.Or(e.Command, strings.Join(e.Paths, " "), e.Error), 200),
	} {
		cells = append(cells, text.Visible(cmp.Or(cell, "-")))
	}
	return cells
}

// nodeList fits a fleet into a table cell.
func nodeList(nodes []string) string {
	if len(nodes) > 2 {
		return fmt.Sprintf("%s +%d", nodes[0], len(nodes)-1)
	}
	return strings.Join(nodes, ",")
}

// AuditVerify is `xops audit verify`.
func AuditVerify(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "audit verify", "", "Checks that no audit line was changed, removed or reordered, and prints the head\n"+
		"hash. Keep that elsewhere: only with it does a cut or rewritten end show.", "xops audit verify --head HASH_KEPT_YESTERDAY")
	logPath := f.auditFlag()
	from := f.String("from", "", "start after this `HASH`: the head of the files that were archived")
	kept := f.String("head", "", "fail unless the log still holds this earlier head `HASH`")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	path, err := logPath()
	if err != nil {
		return err
	}
	lines, head, err := store.VerifyAudit(path, *from, *kept)
	if err == nil && lines == 0 && *from == "" {
		return fmt.Errorf("%s is missing or empty: nothing has been logged yet, or the log was removed", path)
	} else if err == nil {
		_, err = fmt.Fprintf(env.Stdout, "ok: %d lines\nhead: %s\n", lines, head)
	}
	return err
}
