package tools

import "xops/policy/gate"

// These have moved to package gate.
type (
	Snapshot = gate.Snapshot
	Endpoint = gate.Endpoint
	Limits   = gate.Limits
	Access   = gate.Access
)

const (
	Read  = gate.Read
	Write = gate.Write
	Both  = gate.Both
)
