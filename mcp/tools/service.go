// Package tools is the xops_* tools. A tool only describes what it would do;
// the runner takes every call through the gate, so none can skip it.
package tools

import (
	"slices"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/mcp"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
	"xops/transfer"
)

// A Snapshot is one loaded configuration. It never changes.
type Snapshot struct {
	Rules     *policy.Rules
	Limits    Limits
	Endpoints map[string]*Endpoint
}

// Limits are the settings that tools read from the snapshot.
type Limits struct {
	ToolTimeout     time.Duration
	JobTimeout      time.Duration
	ShutdownTimeout time.Duration
	MaxJobs         int
	LocalRoots      []string // where stdio transfers may read and write
}

// An Endpoint is what the holders of one token may use. Its name owns their
// jobs, tasks and approvals.
type Endpoint struct {
	Name   string
	Access Access
	Tools  []string // without the xops_ prefix
	Nodes  *sshx.Inventory
}

// Lookup returns a node as an endpoint sees it, or nil, and the digest of all
// that an approval or a task for that node depends on.
func (s *Snapshot) Lookup(endpoint, nodeID string) (*sshx.Node, string) {
	e := s.Endpoints[endpoint]
	if e == nil {
		return nil, ""
	}
	n := e.Nodes.Get(nodeID)
	if n == nil {
		return nil, ""
	}
	return n, digest.Of(n.Digest(), s.Rules.Digest(n.ID), e.Access)
}

// A Service runs tools for all endpoints of a process.
type Service struct {
	Pool      *sshx.Pool
	Commands  *command.Runner
	Files     *files.Service
	Gate      *policy.Gate
	Jobs      *Jobs
	Transfers *transfer.Service
	HTTP      bool

	mu       sync.RWMutex
	snapshot *Snapshot
}

// Current returns the configuration in force.
func (s *Service) Current() *Snapshot {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.snapshot
}

// Replace puts next in force unless alongside fails. No call starts between the
// two, so a new token never meets old rights.
func (s *Service) Replace(next *Snapshot, alongside func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := alongside(); err != nil {
		return err
	}
	s.snapshot = next
	return nil
}

// Tools returns the tools that an endpoint lists on this transport.
func (s *Service) Tools(e *Endpoint) (list []*mcp.Tool) {
	for _, t := range catalog(s.HTTP) {
		if slices.Contains(e.Tools, t.name) {
			list = append(list, t.bind(s, e.Name))
		}
	}
	return list
}
