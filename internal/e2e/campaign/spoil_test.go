//go:build linux

package campaign

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"syscall"
	"testing"
)

// spoil takes the evidence of a clean run, and spoils it once for each check.
func (c *campaign) spoil(t *testing.T, audit map[*op][]line) {
	want := func(check, how string, f findings) {
		if len(f[check]) == 0 {
			t.Errorf("%s, and no %s was found: %v", how, check, f)
		}
	}
	without := func(outcome string) func(*op, *[]line) {
		return func(_ *op, lines *[]line) {
			*lines = slices.DeleteFunc(*lines, func(l line) bool { return l.outcome == outcome })
		}
	}
	for _, s := range []struct {
		check, kind, how string
		spoil            func(*op, *[]line)
	}{
		{damaged, "upload", "a file lost its end", func(o *op, _ *[]line) { c.check(os.Truncate(o.path, 1)); o.look() }},
		{unapproved, "change", "a command ran unasked", func(o *op, _ *[]line) { o.actions[0].approved = false }},
		{unapproved, "edit", "a file changed unasked", func(o *op, _ *[]line) { o.approved = false }},
		{unapproved, "change", "a command went astray", func(o *op, _ *[]line) { o.actions[0].node = "other" }},
		{repeated, "change", "a command ran twice", func(o *op, _ *[]line) { o.actions = append(o.actions, o.actions...) }},
		{repeated, "write", "a file was written twice", func(o *op, _ *[]line) { o.actions = append(o.actions, o.actions...) }},
		{repeated, "upload", "a file was sent twice", func(o *op, _ *[]line) { o.actions = append(o.actions, o.actions...) }},
		{loggedTwice, "job", "an end was logged again", func(_ *op, lines *[]line) { *lines = append(*lines, *lines...) }},
		{unaudited, "read", "an intent is missing", without("intent")},
		{unaudited, "download", "a download had no intent", without("intent")},
		{unaudited, "change", "an outcome is missing", without("executed")},
		{unaudited, "query", "an intent came late", func(o *op, lines *[]line) { (*lines)[0].seq = o.actions[0].logged + 1 }},
		{falseSuccess, "change", "a failure was told as a success", func(o *op, _ *[]line) { o.ended[o.nodes[0]] = 1 }},
		{falseSuccess, "write", "a file changed after the answer", func(o *op, _ *[]line) { o.seen[0] = o.old }},
		{falseRefusal, "append", "a change was told as refused", func(o *op, _ *[]line) { clear(o.told) }},
	} {
		real := c.ledger.ops[slices.IndexFunc(c.ledger.ops, func(o *op) bool { return o.kind == s.kind && o.told[o.nodes[0]] == succeeded })]
		o := &op{id: real.id, kind: real.kind, nodes: real.nodes, change: real.change, path: real.path, old: real.old, new: real.new, approved: real.approved,
			told: maps.Clone(real.told), ended: maps.Clone(real.ended), actions: slices.Clone(real.actions), seen: slices.Clone(real.seen)}
		lines, f := slices.Clone(audit[real]), findings{}
		s.spoil(o, &lines)
		f.judge(o, lines)
		want(s.check, s.how, f)
	}

	f, oldest := findings{}, append(rotatedLogs(c.ledger.auditLog), c.ledger.auditLog)[0]
	log, err := os.ReadFile(oldest)
	c.check(err)
	c.check(os.WriteFile(oldest, bytes.Replace(log, []byte(`"sudo":false`), []byte(`"sudo":true`), 1), 0o600))
	f.judgeChain(c.ledger.auditLog)
	want(brokenChain, "an audit line was changed", f)

	upload := c.ledger.ops[slices.IndexFunc(c.ledger.ops, func(o *op) bool { return o.task != "" })]
	c.check(os.WriteFile(upload.tempPath(), nil, 0o600))
	f.judgeLitter(upload)
	want(litter, "a temporary file stayed", f)

	before := c.rest(nil)[0]
	c.check(c.web.now.Process.Signal(syscall.SIGUSR2))
	f.judgeIdle(before, c.rest(nil)[0])
	for _, check := range []string{goroutines, descriptors, memory} {
		want(check, "the service leaked", f)
	}
}
