package doctor

import (
	"context"
	"slices"

	"xops/internal/config"
	"xops/sshx"
)

// The statuses of a finding.
const (
	OK   = "OK"
	Warn = "WARN" // the gateway works, but not all of it, or not safely
	Fail = "FAIL"
)

// A Report is all that was found.
type Report struct {
	Checks []HostFinding `json:"checks"`
	Nodes  []NodeFinding `json:"nodes"`
}

// Examine checks this machine, and then logs in to the nodes.
func Examine(ctx context.Context, c *config.Config, nodes []*sshx.Node) *Report {
	checks := examineHost(ctx, c, nodes)
	return &Report{Checks: checks, Nodes: examineNodes(ctx, nodes)}
}

// Failed reports whether any finding is a FAIL.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Checks, func(f HostFinding) bool { return f.Status == Fail }) ||
		slices.ContainsFunc(r.Nodes, func(f NodeFinding) bool { return f.Status == Fail })
}
