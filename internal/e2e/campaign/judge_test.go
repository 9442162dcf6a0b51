//go:build linux

package campaign

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"xops/sshx/files"
	"xops/store"
)

// The checks.
const (
	damaged      = "damaged destination"
	unapproved   = "unapproved change"
	repeated     = "repeated change"
	unaudited    = "action without its audit line"
	loggedTwice  = "end logged twice"
	falseSuccess = "false success"
	falseRefusal = "false refusal"
	litter       = "temporary file left after recovery"
	brokenChain  = "broken audit chain"
	goroutines   = "leaked goroutines"
	descriptors  = "leaked descriptors"
	memory       = "leaked memory"
)

// findings are the failures of each check.
type findings map[string][]string

func (f findings) add(check, format string, args ...any) {
	f[check] = append(f[check], fmt.Sprintf(format, args...))
}

// A line is what the checks need of an audit line.
type line struct {
	seq               int64
	outcome, decision string
	nodes             []string
}

func rotatedLogs(path string) []string {
	names, _ := filepath.Glob(path + ".[0-9]*")
	return names
}

func (f findings) judgeChain(path string) (lines int64) {
	lines, _, err := store.VerifyAudit(path, "", "")
	if err != nil {
		f.add(brokenChain, "%v", err)
	}
	return lines
}

// auditOf returns the audit lines of each op.
func (l *ledger) auditOf() (map[*op][]line, error) {
	lines, seq := map[*op][]line{}, int64(0)
	return lines, store.ReadAudit(l.auditLog, func(e store.Entry, _ []byte) error {
		seq++
		if o := l.find(e.Command + strings.Join(e.Paths, " ")); o != nil {
			lines[o] = append(lines[o], line{seq, e.Outcome, e.Decision, append(e.Nodes, e.Node)})
		}
		return nil
	})
}

func (f findings) judge(o *op, lines []line) {
	fail := func(check, what string) {
		f.add(check, "%s (%s on %v): %s\n\ttold %v; actions %+v; exits %v\n\taudit %v", o.tag(), o.kind, o.nodes, what, o.told, o.actions, o.ended, lines)
	}
	for _, lie := range o.lies {
		fail(falseSuccess, lie)
	}
	for _, digest := range o.seen {
		if digest != o.old && digest != o.new {
			fail(damaged, "the file is neither the old nor the new one")
		} else if digest != o.old && !o.approved {
			fail(unapproved, "the file has changed")
		}
	}
	for _, n := range o.nodes {
		logged := func(by int64, outcomes ...string) bool {
			return slices.ContainsFunc(lines, func(l line) bool {
				return l.seq <= by && slices.Contains(l.nodes, n) && slices.Contains(outcomes, l.outcome) && (l.decision == "approved" || !o.change)
			})
		}
		effects := 0
		for _, a := range o.actions {
			if !slices.Contains(o.nodes, a.node) {
				fail(unapproved, "it reached "+a.node)
			} else if a.node != n {
				continue
			}
			if a.effect {
				effects++
			}
			if o.change && !a.approved {
				fail(unapproved, "the node was asked before any approval")
			}
			if !logged(a.logged, "intent") {
				fail(unaudited, "the node was asked before the intent was in the log")
			}
		}
		if effects > 1 {
			fail(repeated, "the node was asked more than once")
		}

		ends := slices.DeleteFunc(slices.Clone(lines), func(l line) bool {
			return !slices.Contains(l.nodes, n) || !slices.Contains([]string{"executed", "failed", "unknown"}, l.outcome)
		})
		if o.path == "" && len(ends) > 1 {
			fail(loggedTwice, "the command has several ends on "+n)
		}

		// happened is whether it took effect at all, and worked whether it did so in full.
		status, ended := o.ended[n]
		happened, worked, inTime := effects > 0, ended && status == 0, true
		if o.path != "" {
			worked = o.seen[len(o.seen)-1] == o.new
			happened, inTime = worked && o.change, o.seen[0] == o.new
		}
		const ever = 1 << 62
		told, loggedSuccess := o.told[n], logged(ever, "executed", "completed", "streamed")
		switch {
		case told == succeeded && !(worked && inTime):
			fail(falseSuccess, "the client was told of a success")
		case loggedSuccess && !worked:
			fail(falseSuccess, "the log has a success")
		case told == refused && happened:
			fail(falseRefusal, "the client was told that nothing happened")
		case told == failed && !logged(ever, "failed", "executed", "error"),
			// A download's last byte can reach the client before its closing line is written.
			told == succeeded && !loggedSuccess && (o.kind != "download" || o.change):
			fail(unaudited, "the client has a result that the log has not")
		}
	}
}

func (o *op) tempPath() string { return files.TempPath(o.path, o.task) }

// judgeLitter is for HTTP uploads: nothing else keeps a record of its temporary file.
func (f findings) judgeLitter(o *op) {
	if o.task != "" && digestOf(o.tempPath()) != "" {
		f.add(litter, "%s", o.tempPath())
	}
}

// heapSlack is for tables that are bounded but take time to empty: transfer
// records and spent forms. It also covers what is built once, at its first use,
// such as the index of the tables of reads.
const heapSlack = 3 << 20

func (f findings) judgeIdle(before, after usage) {
	if after.goroutines > before.goroutines {
		f.add(goroutines, "%d, from %d:\n%s", after.goroutines, before.goroutines, after.stacks)
	}
	if after.descriptors > before.descriptors {
		f.add(descriptors, "%d, from %d", after.descriptors, before.descriptors)
	}
	if after.heap > before.heap+heapSlack {
		f.add(memory, "%d bytes of live heap, from %d", after.heap, before.heap)
	}
}
