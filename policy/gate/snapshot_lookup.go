package gate

import "xops/sshx"

// Lookup is only for a test of package config.
func (s *Snapshot) Lookup(endpoint, nodeID string) (*sshx.Node, string) {
	return s.lookup(Caller{Endpoint: endpoint}, nodeID)
}
