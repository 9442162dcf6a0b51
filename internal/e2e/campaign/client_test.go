//go:build linux

package campaign

import (
	"context"
	"errors"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"time"

	"xops/internal/e2e"
)

// A client does one op after another, as its own random numbers say.
type client struct {
	*campaign
	*rand.Rand
	service *service
	calm    bool          // nothing is being broken, so it breaks nothing either
	leaves  time.Duration // if set, it gives up each call of this op after so long
}

// The ways in which an op is approved, or not.
type consent int

const (
	unneeded consent = iota
	byForm
	byFormTwice // the answer is sent two times
	byOperator  // and then the call is made two times
	declined
	noForms
)

type kind struct {
	name   string
	weight int
	work   func(*client, *op)
}

var kinds = []kind{
	{"query", 40, (*client).query},
	{"change", 16, (*client).change},
	{"change as a query", 1, (*client).disguised},
	{"fleet", 3, (*client).fleet},
	{"job", 5, (*client).job},
	{"cancelled job", 2, (*client).cancelledJob},
	{"read", 8, (*client).read},
	{"write", 8, (*client).write},
	{"append", 3, (*client).append},
	{"edit", 6, (*client).edit},
	{"upload", 5, (*client).upload},
	{"download", 3, (*client).download},
}

func (c *client) pick() kind {
	for {
		if k := kinds[c.IntN(len(kinds))]; c.IntN(kinds[0].weight) < k.weight {
			return k
		}
	}
}

func (c *client) chance(percent int) bool { return !c.calm && c.IntN(100) < percent }

func (c *client) do(k kind) *op {
	o := c.ledger.add(&op{kind: k.name, nodes: []string{c.nodes[c.IntN(len(c.nodes))].id}})
	if c.leaves = 0; c.chance(3) {
		c.leaves = time.Duration(1 + c.Int64N(int64(100*time.Millisecond)))
	}
	if k.work(c, o); o.path != "" {
		o.look()
	}
	return o
}

func (c *client) consent() consent {
	switch n := c.IntN(100); {
	case c.calm || n < 82:
		return byForm
	case n < 88:
		return byFormTwice
	case n < 90:
		return byOperator
	case n < 95:
		return declined
	}
	return noForms
}

// exchange gives f the running process, and counts its call.
func (c *client) exchange(f func(context.Context, *life) error) error {
	l := c.service.current()
	limit := 2 * patience
	if c.leaves > 0 {
		limit = c.leaves
	}
	ctx, cancel := context.WithTimeout(l.over, limit)
	defer cancel()
	err := f(ctx, l)
	if c.leaves == 0 && ctx.Err() == context.DeadlineExceeded {
		c.t.Errorf("a call hung for %s", limit)
	}
	c.tally.count(err)
	return err
}

func (c *client) call(form func(string) bool, tool string, args e2e.Args, out any) error {
	return c.exchange(func(ctx context.Context, l *life) error { return l.Answering(form).Call(ctx, "xops_"+tool, args, out) })
}

var requestID = regexp.MustCompile(`Request ([0-9a-f]+)`)

// ask makes an op's call, and returns the result if there is one. Otherwise it
// enters what the errors say.
func ask[Result any](c *client, o *op, how consent, tool string, args e2e.Args) (result *Result) {
	var mu sync.Mutex
	try := func(call func(out any) error) error {
		var out Result
		err := call(&out)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			o.tell(claimOf(err), o.nodes...)
		} else if result == nil || tool == "prepare_upload" { // which may be repeated, and gives the same task
			result = &out
		} else {
			o.lie("one approval gave two results")
		}
		return err
	}
	twice := func(call func(out any) error) {
		var both sync.WaitGroup
		both.Go(func() { try(call) })
		time.Sleep(time.Duration(c.IntN(2)*c.IntN(50)) * time.Millisecond) // at once, or perhaps after a restart
		try(call)
		both.Wait()
	}
	answering := func(form func(string) bool) func(any) error {
		return func(out any) error { return c.call(form, tool, args, out) }
	}

	switch how {
	case unneeded, noForms:
		try(answering(nil))
	case declined:
		try(answering(func(string) bool { return false }))
	case byForm:
		try(answering(func(form string) bool {
			if !strings.Contains(form, o.tag()) {
				o.lie("the form is of another call: %s", form)
			}
			o.approve()
			return true
		}))
	case byFormTwice:
		var form e2e.Result
		if c.exchange(func(ctx context.Context, l *life) error {
			return l.Answering(e2e.Yes).Request(ctx, "tools/call", e2e.Args{"name": "xops_" + tool, "arguments": args}, &form)
		}) != nil || form.RequestState == "" {
			break
		}
		o.approve()
		twice(func(out any) error {
			return c.exchange(func(ctx context.Context, l *life) error {
				var r e2e.Result
				if err := l.Answering(e2e.Yes).Request(ctx, "tools/call", e2e.Args{"name": "xops_" + tool, "arguments": args, "requestState": form.RequestState,
					"inputResponses": e2e.Args{"approval": e2e.Args{"action": "accept", "content": e2e.Args{"approved": true}}}}, &r); err != nil {
					return err
				}
				return r.Decode(out)
			})
		})
	case byOperator:
		if err := try(answering(nil)); code(err) == "approval_required" {
			o.approve()
			if _, err := c.gateway.OnTerminal("yes\n", "approvals", "approve", requestID.FindStringSubmatch(err.Error())[1]); err == nil {
				c.tally.add("operator approvals")
			}
			twice(answering(nil))
		}
	}
	return result
}

// code is that of a tool's error, or "" for any other.
func code(err error) string {
	text, _ := errors.AsType[e2e.ToolError](err)
	code, _, _ := strings.Cut(string(text), ":")
	return code
}

// claimOf takes every error but outcome_unknown as a promise that nothing changed.
func claimOf(err error) claim {
	if c := code(err); c == "" || c == "outcome_unknown" {
		return unknown
	}
	return refused
}
