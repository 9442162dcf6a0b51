package transfer

import (
	"cmp"
	"fmt"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

// connect returns the way to the node of a transfer that is about to start.
func connect(p permit) (*files.Files, error) {
	if err := p.Current(); err != nil {
		return nil, err
	}
	return p.Files()
}

// An auditLine is what a transfer adds to the audit lines of its permit.
type auditLine struct {
	id          string
	bytes, size int64
	sha256      string
	cause       string // of a failure
	reason      string // an operator's
}

func (r *record) auditLine() auditLine {
	return auditLine{
		id:     r.ID,
		bytes:  r.Bytes,
		size:   r.Spec.Size,
		sha256: cmp.Or(r.SHA256, r.Spec.SHA256),
		cause:  r.Error,
		reason: r.Resolution,
	}
}

// write logs the line once for each step.
func (l auditLine) write(p permit, steps ...string) error {
	sha256 := cmp.Or(l.sha256, "not yet known")
	details := fmt.Sprintf("transfer %s: %d of %d bytes, sha256 %s", l.id, l.bytes, l.size, sha256)
	if err := p.Log(l.cause, l.reason, details, steps...); err != nil {
		return fault.New(fault.TransferUnavailable,
			"the audit log cannot be written (%w); an operator must repair it", err)
	}
	return nil
}
