package gate

import (
	"slices"
	"strings"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/store/team"
)

// ToolPrefix starts the name of every tool.
const ToolPrefix = "xops_"

// A Snapshot is one loaded configuration. It never changes.
type Snapshot struct {
	Rules     *policy.Rules
	Limits    Limits
	Endpoints map[string]*Endpoint
	Nodes     *sshx.Inventory // all of them, whichever endpoints are served
	// Roles are the default endpoint as the tokens of people open it, whether or
	// not it has a token of its own. That of Operate has every tool and node.
	Roles      map[team.Role]*Endpoint
	Masks      *Masks // the same in all snapshots of a process
	ConsoleURL string // empty without a console
}

// Limits are the settings that bound a call.
type Limits struct {
	ToolTimeout     time.Duration
	JobTimeout      time.Duration
	ShutdownTimeout time.Duration
	MaxJobs         int
	ChangeRetention time.Duration
	MaxChangeBytes  int64
	LocalRoots      []string // where stdio transfers may read and write
}

// Access is the side of a package of tools that an endpoint serves.
type Access string

const (
	Read  Access = "read"
	Write Access = "write"
	Both  Access = "read and write" // the default endpoint, and the tools that both sides have
)

// An Endpoint is what the holders of one token may use.
type Endpoint struct {
	Name   string
	Access Access
	Tools  []string // without ToolPrefix
	Nodes  *sshx.Inventory
}

// Offers reports whether the endpoint has the tool with this full name. A nil
// endpoint, which a reload has removed, has none.
func (e *Endpoint) Offers(tool string) bool {
	return e != nil && slices.Contains(e.Tools, strings.TrimPrefix(tool, ToolPrefix))
}

// mayChange reports whether the endpoint was set up to change hosts.
func (e *Endpoint) mayChange() bool { return e.Access == Write || e.Access == Both }

// A Caller is who makes a call. It owns the call's job, task and request.
type Caller struct {
	Endpoint string
	Person   string // empty on stdio, and for the token of an endpoint
}

// Key is equal for calls of one caller, and for no others, since the name of an
// endpoint holds no @.
func (c Caller) Key() string {
	if c.Person == "" {
		return c.Endpoint
	}
	return c.Person + "@" + c.Endpoint
}

// endpointOf returns the most that a caller may use, or nil. For a person that is
// all of the gateway: what their token leaves of it is checked where it is read.
func (s *Snapshot) endpointOf(caller Caller) *Endpoint {
	if caller.Person != "" {
		return s.Roles[team.Operate]
	}
	return s.Endpoints[caller.Endpoint]
}

// Patterns turns an operator's list of nodes into globs and tags, with IDs in the
// place of aliases. It refuses an item that matches no node, as that is a slip.
func (s *Snapshot) Patterns(names []string) (patterns []string, err error) {
	for _, name := range names {
		if s.Nodes.Only([]string{name}).All() == nil {
			n, err := s.Nodes.Resolve(name)
			if err != nil {
				return nil, fault.New(fault.CodeOf(err), "%.80q is no node's ID or alias, and no glob or tag:NAME that matches one", name)
			}
			name = patternOf(n.ID)
		}
		patterns = append(patterns, name)
	}
	return patterns, nil
}

// patternOf returns the pattern that matches one ID, whatever characters that has.
func patternOf(id string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "tag:", `tag\:`).Replace(id)
}

// lookup returns a node as a caller sees it, or nil, and the digest of all the
// configuration that an approval for that node depends on.
func (s *Snapshot) lookup(caller Caller, nodeID string) (n *sshx.Node, configuration string) {
	endpoint := s.endpointOf(caller)
	if endpoint == nil {
		return nil, ""
	}
	n = endpoint.Nodes.Get(nodeID)
	if n == nil {
		return nil, ""
	}
	return n, digest.Of(n.Digest(), s.Rules.Digest(n.ID), endpoint.Access)
}

// Current returns the configuration in force.
func (g *Gate) Current() *Snapshot {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.snapshot
}

// Replace puts next in force unless alongside fails. No call starts between the
// two, so a new token never meets old rights.
func (g *Gate) Replace(next *Snapshot, alongside func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := alongside(); err != nil {
		return err
	}
	g.snapshot = next
	return nil
}
