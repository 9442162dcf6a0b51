package transfer

// This file joins the package to the runner in mcp/tools, which hands out audit
// entries in place of permits.

import (
	"context"
	"io/fs"

	"xops/internal/base/fault"
	"xops/internal/base/web"
	"xops/sshx"
	"xops/sshx/files"
	"xops/store"
	"xops/transfer/local"
)

type (
	Service   = Tasks
	Plan      = Checked
	LocalFile = local.File
)

const PathPrefix = web.TransferPrefix

type LimitError struct{ Key, Allowed string }

func (e *LimitError) Error() string { return e.Key }

type permit struct {
	o    Options
	opID string
	a    admission
	spec spec
}

func (p permit) OpID() string      { return p.opID }
func (p permit) Stored() admission { return p.a }

func (p permit) Files() (*files.Files, error) {
	if p.a.Binding == "" {
		return nil, fault.New(fault.TransferBindingStale, "the record is bound to no configuration, so its node is never contacted for it")
	}
	if n, binding := p.o.Lookup(p.a.Endpoint, p.spec.NodeID); n != nil && binding == p.a.Binding {
		return p.o.Files.On(n, false), nil
	}
	return nil, fault.New(fault.TransferBindingStale, "the address, credential, jumps, trust or policy of node %s changed after the task was prepared", p.spec.NodeID)
}

func (p permit) Current() error {
	if _, err := p.Files(); err != nil {
		return err
	}
	if !p.o.Offers(p.a.Endpoint, p.a.Tool) {
		return fault.New(fault.TransferBindingStale, "the endpoint no longer has %s", p.a.Tool)
	}
	return nil
}

func (p permit) Log(cause, reason, details string, steps ...string) error {
	var entries []store.Entry
	for _, step := range steps {
		g := p.a
		entries = append(entries, store.Entry{
			OpID: p.opID, Tool: g.Tool, Endpoint: g.Endpoint, Client: g.Client, Node: p.spec.NodeID, Paths: []string{p.spec.RemotePath},
			Risk: g.Risk, Decision: g.Decision, Route: g.Route, ApprovedBy: g.ApprovedBy, ApprovalID: g.ApprovalID, Binding: g.Binding,
			Outcome: step, Error: cause, Reason: reason, Details: details,
		})
	}
	return p.o.Audit.Write(entries...)
}

func (ts *Tasks) resume(r *record) *task {
	t := &task{tasks: ts, permit: permit{o: ts.options, opID: r.OperationID, a: r.Admission, spec: r.Spec}}
	t.current.Store(r)
	return t
}

func (ts *Tasks) permitOf(c *Checked, e store.Entry) permit {
	return permit{o: ts.options, opID: e.OpID, spec: c.spec, a: admission{
		Endpoint: c.endpoint, Binding: c.binding, Tool: e.Tool, Client: e.Client, Risk: e.Risk, Decision: e.Decision,
		Route: e.Route, ApprovedBy: e.ApprovedBy, ApprovalID: e.ApprovalID,
	}}
}

func Direct(o Options) *Tasks {
	copier := NewCopier(o.Limits, NewLocks(o.Dir))
	return &Tasks{options: o, copier: copier, life: copier.life}
}

func (ts *Tasks) Plan(ctx context.Context, req Request, n *sshx.Node, binding string) (*Checked, error) {
	if ts.copier == nil {
		if err := req.checkForTask(); err != nil {
			return nil, err
		}
	}
	c, err := req.check(ctx, ts.options.Files.On(n, false), n, ts.options.Limits)
	if err != nil {
		return nil, err
	}
	c.binding = binding
	if ts.copier != nil && req.Direction == Upload {
		return c, ts.copier.locks.heldNow(n, c.Path())
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return c, ts.checkRoomToPrepareLocked(c)
}

func (ts *Tasks) Prepare(c *Checked, e store.Entry) (Prepared, error) {
	ctx, cancel := context.WithTimeout(ts.life.ctx, ts.options.Limits.Idle)
	defer cancel()
	return ts.prepare(ctx, c, ts.permitOf(c, e))
}

func (ts *Tasks) Send(ctx context.Context, c *Checked, e store.Entry, f local.File, seen fs.FileInfo, report func(int64)) (Status, error) {
	got, err := ts.copier.Send(ctx, Copy{Checked: c, Permit: ts.permitOf(c, e), File: f, Report: func(done, _ int64) { report(done) }}, seen)
	return Status{RemotePath: c.Path(), Bytes: got.Bytes, SHA256: got.SHA256, Warning: got.Warning}, err
}

func (ts *Tasks) Fetch(ctx context.Context, c *Checked, e store.Entry, f local.File, overwrite bool, report func(int64)) (Status, error) {
	got, err := ts.copier.Fetch(ctx, Copy{Checked: c, Permit: ts.permitOf(c, e), File: f, Report: func(done, _ int64) { report(done) }}, overwrite)
	return Status{RemotePath: c.Path(), Bytes: got.Bytes, SHA256: got.SHA256, Warning: got.Warning}, err
}
