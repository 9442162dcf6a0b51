package transfer

import (
	"cmp"
	"fmt"

	"xops/internal/base/fault"
	"xops/policy/gate"
)

// progressDetails is how far a transfer has come, as its audit lines say it.
func progressDetails(id string, bytes, size int64, sha256 string) string {
	return fmt.Sprintf("transfer %s: %d of %d bytes, sha256 %s", id, bytes, size, cmp.Or(sha256, "not yet known"))
}

func (r *record) auditNote() gate.TransferNote {
	return gate.TransferNote{
		Details: progressDetails(r.ID, r.Bytes, r.Spec.Size, cmp.Or(r.SHA256, r.Spec.SHA256)),
		Error:   r.Error,
		Reason:  r.Resolution,
	}
}

// logSteps writes one audit line for each step.
func logSteps(permit *gate.TransferPermit, note gate.TransferNote, steps ...string) error {
	if err := permit.Log(note, steps...); err != nil {
		return fault.New(fault.TransferUnavailable,
			"the audit log cannot be written (%w); an operator must repair it", err)
	}
	return nil
}
