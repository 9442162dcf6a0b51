package gate

import (
	"context"
	"sync/atomic"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/files"
	"xops/store"
)

// A TransferPermit is the permit of an Upload or a Download. It outlasts its call,
// since the bytes may move later, and opens one path in one direction, once.
type TransferPermit struct {
	gate      *Gate
	trail     *trail
	admission Admission
	terms     TransferTerms
	searched  *files.Source // what a download that needed no approval must deliver
	resumed   bool
	moved     *atomic.Bool // shared with any copy of the permit
}

// An Admission is who was allowed a transfer, how, and under which configuration.
// It is part of a task's record, so its JSON must not change.
type Admission struct {
	Endpoint   string `json:"endpoint"`
	Person     string `json:"person,omitempty"`
	Binding    string `json:"binding"` // the digest of the node's configuration and policy
	Tool       string `json:"tool"`
	Client     string `json:"client,omitempty"`
	Risk       string `json:"risk,omitempty"`
	Decision   string `json:"decision,omitempty"`
	Route      string `json:"approvalRoute,omitempty"`
	ApprovedBy string `json:"approvedBy,omitempty"`
	ApprovalID string `json:"approvalID,omitempty"`
}

// Caller is who owns the transfer.
func (a Admission) Caller() Caller { return Caller{Endpoint: a.Endpoint, Person: a.Person} }

// Transfer hands an admitted Upload or Download to begin. It logs an error as the
// outcome. Otherwise the holder of the TransferPermit logs the steps, now or later.
func (p *Permit) Transfer(ctx context.Context, begin func(*TransferPermit) error) (err error) {
	t, err := spend[*transferProposal](p)
	if err != nil {
		return err
	}
	err = errPanic // unless begin returns
	defer func() {
		if err != nil {
			err = p.trail.mask.error(err)
			p.finish(p.trail.closingLine(outcomeOf(err), err, ""))
		}
	}()

	remote := p.gate.options.Files.On(t.node, false)
	checking, cancel := p.snapshot.limited(ctx)
	defer cancel()
	if err := t.checkAdmitted(checking, remote); err != nil {
		return err
	}
	remote.Warm(t.terms.Size) // the logins for a large file start no sooner than this
	remote.Foresee(t.terms.Size)
	permit := p.gate.newTransferPermit(p.trail.entry.OpID, p.admission(t.node), t.terms)
	if p.trail.entry.Decision == decisionAllow {
		permit.searched = t.searched
	}
	return begin(permit)
}

// Repeat runs answer for a RepeatedTransfer, and logs the call.
func (p *Permit) Repeat(answer func() error) error {
	if _, err := spend[RepeatedTransfer](p); err != nil {
		return err
	}
	err := answer()
	p.trail.entry.Decision = decisionAllow
	p.finish(p.trail.line(outcomeOf(err), err))
	return p.trail.mask.error(err)
}

// admission is what a record keeps of the permit for a transfer on n.
func (p *Permit) admission(n *sshx.Node) Admission {
	entry := p.trail.entry
	_, configuration := p.snapshot.lookup(p.call.Caller, n.ID)
	return Admission{
		Endpoint:   entry.Endpoint,
		Person:     entry.Person,
		Binding:    configuration,
		Tool:       entry.Tool,
		Client:     entry.Client,
		Risk:       entry.Risk,
		Decision:   entry.Decision,
		Route:      entry.Route,
		ApprovedBy: entry.ApprovedBy,
		ApprovalID: entry.ApprovalID,
	}
}

// newTransferPermit builds the trail from what a record keeps, so that a
// transfer's lines are alike before and after a restart.
func (g *Gate) newTransferPermit(operationID string, admission Admission, terms TransferTerms) *TransferPermit {
	summary := Summary{
		OperationID: operationID,
		Endpoint:    admission.Endpoint,
		Person:      admission.Person,
		Client:      admission.Client,
		Tool:        admission.Tool,
		Nodes:       []string{terms.NodeID},
		Paths:       []string{terms.Path},
	}
	lines := newTrail(g.options.Audit, summary, admission.Binding)
	lines.approved(admission.Route, admission.ApprovedBy, admission.ApprovalID)
	lines.mask = messageMask{snapshot: g.Current(), nodeIDs: summary.Nodes}
	lines.entry.Risk = admission.Risk
	lines.entry.Decision = admission.Decision
	return &TransferPermit{gate: g, trail: lines, admission: admission, terms: terms, moved: new(atomic.Bool)}
}

// ResumeTransfer makes a permit of what an earlier process stored. It is for
// settling the transfer: it can log, read the file back and remove the temporary
// file, but not upload.
func (g *Gate) ResumeTransfer(operationID string, admission Admission, terms TransferTerms) *TransferPermit {
	permit := g.newTransferPermit(operationID, admission, terms)
	permit.resumed = true
	return permit
}

// OperationID, Admission and Terms are what ResumeTransfer needs.
func (p *TransferPermit) OperationID() string  { return p.trail.entry.OpID }
func (p *TransferPermit) Admission() Admission { return p.admission }
func (p *TransferPermit) Terms() TransferTerms { return p.terms }

// A TransferNote is what a transfer adds to its audit lines.
type TransferNote struct {
	Details string // digests and counts, never content
	Error   string // has been through MaskError
	Reason  string // an operator's
}

// Log writes one audit line for each step. It works also when the permit is stale.
func (p *TransferPermit) Log(note TransferNote, steps ...string) error {
	if p.gate == nil {
		return errWrongPermit
	}
	lines := make([]store.Entry, len(steps))
	for i, step := range steps {
		lines[i] = p.trail.line(step, nil)
		lines[i].Details = note.Details
		lines[i].Error = note.Error
		lines[i].Reason = note.Reason
	}
	return p.trail.audit.Write(lines...)
}

// Open returns the way to the path, if the node and its policy are still those
// that the transfer was admitted under. It uses no network.
func (p *TransferPermit) Open() (*TransferPath, error) {
	if p.gate == nil || p.admission.Binding == "" {
		return nil, fault.New(fault.TransferBindingStale,
			"the task is bound to no configuration, so its node is never contacted for it")
	}
	caller := p.admission.Caller()
	n, configuration := p.gate.Current().lookup(caller, p.terms.NodeID)
	if n == nil || configuration != p.admission.Binding {
		return nil, fault.New(fault.TransferBindingStale,
			"the address, credential, jumps, trust or policy of node %s changed after the transfer was admitted",
			p.terms.NodeID)
	}
	return &TransferPath{permit: p, caller: caller, node: n, remote: p.gate.options.Files.On(n, false)}, nil
}

// OpenToStart is Open for a transfer that has yet to start. That also needs the
// caller to have the tool still, and for an upload no freeze. Cleaning up needs neither.
func (p *TransferPermit) OpenToStart() (*TransferPath, error) {
	path, err := p.Open()
	if err != nil {
		return nil, err
	}
	if !p.gate.Current().endpointOf(path.caller).Offers(p.admission.Tool) {
		return nil, fault.New(fault.TransferBindingStale, "the endpoint no longer has %s", p.admission.Tool)
	}
	if err := path.checkStanding(); err != nil {
		return nil, err
	}
	return path, nil
}
