package gate

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx"
	"xops/store/team"
)

// A Look is all that a plan gets. It tells which nodes the caller may name, and
// what the limits are. It reaches no node.
type Look struct {
	gate     *Gate
	call     Call
	snapshot *Snapshot
	endpoint *Endpoint   // nil if a reload has removed it, or the person has no token
	person   team.Person // zero unless the caller is one
	refusal  error       // why the person has no token

	// summary grows as the call is planned and rated.
	summary Summary
	// allGrants reads the grants at first need, and so gives one call one answer.
	allGrants func() ([]team.Grant, error)
}

func (g *Gate) newLook(call Call) *Look {
	snapshot := g.Current()
	resumed := call.resumedTicket()
	operationID := resumed.operationID
	if operationID == "" {
		operationID = newOperationID()
	}
	look := &Look{
		gate:      g,
		call:      call,
		snapshot:  snapshot,
		allGrants: sync.OnceValues(g.options.Team.Grants),
		summary: Summary{
			OperationID: operationID,
			Endpoint:    call.Caller.Endpoint,
			Person:      call.Caller.Person,
			Client:      call.Client,
			Tool:        call.Tool,
			FailedCheck: resumed.failedCheck,
		},
	}
	look.person, look.refusal = g.personOf(call.Caller)
	look.summary.Role = look.person.Role
	switch {
	case call.Caller.Person == "":
		look.endpoint = snapshot.Endpoints[call.Caller.Endpoint]
	case look.refusal == nil:
		look.endpoint = snapshot.endpointFor(look.person)
	}
	return look
}

func newOperationID() string { return digest.Random(16) }

func (l *Look) checkOffered() error {
	if l.refusal != nil {
		return l.refusal
	}
	if !l.endpoint.Offers(l.call.Tool) {
		return fault.New(fault.ToolWithdrawn, "this endpoint no longer has %s; list the tools again", l.call.Tool)
	}
	return nil
}

// Caller is who makes the call.
func (l *Look) Caller() Caller { return l.call.Caller }

// Limits returns the limits that hold for the call.
func (l *Look) Limits() Limits {
	limits := l.snapshot.Limits
	limits.LocalRoots = slices.Clone(limits.LocalRoots)
	return limits
}

// A Node names one of the caller's nodes in an effect. It holds no way to reach it.
type Node struct{ id string }

// ID is the node's name in the configuration.
func (n Node) ID() string { return n.id }

// Node finds a node by its ID, an alias or its address.
func (l *Look) Node(name string) (Node, error) {
	n, err := l.endpoint.Nodes.Resolve(name)
	if err != nil {
		return Node{}, err
	}
	return Node{n.ID}, nil
}

// A NodeInfo is what a caller may know of a node.
type NodeInfo struct {
	Node
	Aliases, Tags           []string
	Address, User, AuthType string
	Jump                    string // empty also if the caller may not see the jump host
}

// Nodes describes the caller's nodes that have a tag, or all if tag is empty.
func (l *Look) Nodes(tag string) []NodeInfo {
	nodes := l.endpoint.Nodes.All()
	if tag != "" {
		nodes = l.endpoint.Nodes.Tagged(tag)
	}
	infos := make([]NodeInfo, len(nodes))
	for i, n := range nodes {
		infos[i] = NodeInfo{
			Node:     Node{n.ID},
			Aliases:  slices.Clone(n.Aliases),
			Tags:     slices.Clone(n.Tags),
			Address:  n.HostPort(),
			User:     n.User,
			AuthType: n.AuthType,
		}
		if n.Jump != nil && l.endpoint.Nodes.Get(n.Jump.ID) != nil {
			infos[i].Jump = n.Jump.ID
		}
	}
	return infos
}

// target is how an effect gets at a node, which it thereby adds to the summary.
func (l *Look) target(node Node) (*sshx.Node, error) {
	n := l.endpoint.Nodes.Get(node.id)
	if n == nil {
		return nil, fault.New(fault.NodeNotFound, "nothing ran: this endpoint has no node %q", node.id)
	}
	l.summary.Nodes = append(l.summary.Nodes, n.ID)
	l.summary.Accounts = append(l.summary.Accounts, n.Account())
	return n, nil
}

// callDigits start each binding, and so the ID of each request, of this call.
// They are known before anything is rated.
func (l *Look) callDigits() string {
	return l.keyed(l.call.digest())[:bindingDigits]
}

// keyed returns a digest that only the holder of the masks' key can make. The log
// has the binding, and a guess at a secret in the arguments could be tested against
// a plain one.
func (l *Look) keyed(plain string) string {
	key, err := l.snapshot.Masks.loadedKey()
	if err != nil {
		key = processKey()
	}
	return digest.Of("binding", key, plain)
}

// processKey stands in while that key cannot be had. An approval then lasts no longer than the process.
var processKey = sync.OnceValue(func() []byte { return []byte(rand.Text()) })

// bindings returns the digest of everything that an approval depends on, once
// for each of the proposal's states.
func (l *Look) bindings(proposed *proposal) []string {
	configurations := make([]string, len(l.summary.Nodes))
	for i, id := range l.summary.Nodes {
		_, configurations[i] = l.snapshot.lookup(l.call.Caller, id)
	}
	common := l.keyed(digest.Of(l.summary.bound(), l.call.Arguments, strings.Join(configurations, " "), l.person.TokenDigest))
	digits := l.callDigits()
	if len(proposed.states) == 0 {
		return []string{digits + common[bindingDigits:]}
	}
	bindings := make([]string, len(proposed.states))
	for i, state := range proposed.states {
		bindings[i] = digits + digest.Of(common, state)[bindingDigits:]
	}
	return bindings
}
