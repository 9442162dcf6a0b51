package sshx

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/internal/base/text"
	"xops/sshx/hostkey"
)

const maxShownNameBytes = 80

// An Inventory is the nodes that can be reached, sorted by ID.
type Inventory struct {
	nodes      []*Node
	byID       map[string]*Node
	generation int64
}

// lastGeneration numbers the inventories, so that the pool can tell a node of
// the next configuration from one of the last.
var lastGeneration atomic.Int64

// NewInventory reads the known_hosts files of the nodes and their jump hosts.
func NewInventory(nodes []*Node) (*Inventory, error) {
	generation := lastGeneration.Add(1)
	files := map[string]hostkey.File{}
	for _, n := range nodes {
		for hop := n; hop != nil && hop.generation == 0; hop = hop.Jump {
			if err := hop.readKnownHosts(files); err != nil {
				return nil, err
			}
			hop.generation = generation
		}
	}
	byID := func(a, b *Node) int { return strings.Compare(a.ID, b.ID) }
	return indexNodes(order.Sorted(nodes, byID), generation), nil
}

// readKnownHosts reads those of the node's files that are not yet in files.
func (n *Node) readKnownHosts(files map[string]hostkey.File) error {
	for _, name := range n.KnownHosts {
		if _, read := files[name]; !read {
			file, err := hostkey.ReadFile(name)
			if err != nil {
				return err
			}
			files[name] = file
		}
		n.trustFiles = append(n.trustFiles, files[name])
	}
	return nil
}

func indexNodes(nodes []*Node, generation int64) *Inventory {
	inv := &Inventory{nodes: nodes, byID: make(map[string]*Node, len(nodes)), generation: generation}
	for _, n := range nodes {
		inv.byID[n.ID] = n
	}
	return inv
}

// outdates reports whether n was loaded earlier, and has since changed or gone.
func (inv *Inventory) outdates(n *Node) bool {
	if inv == nil || n.generation >= inv.generation {
		return false
	}
	now := inv.Get(n.ID)
	return now == nil || now.Digest() != n.Digest()
}

// All returns every node. The slice is shared.
func (inv *Inventory) All() []*Node { return inv.nodes }

// Get returns the node with exactly this ID, or nil.
func (inv *Inventory) Get(id string) *Node { return inv.byID[id] }

func (inv *Inventory) where(keep func(*Node) bool) []*Node {
	var nodes []*Node
	for _, n := range inv.nodes {
		if keep(n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Tagged returns the nodes with a tag.
func (inv *Inventory) Tagged(tag string) []*Node {
	return inv.where(func(n *Node) bool { return slices.Contains(n.Tags, tag) })
}

// Only keeps the nodes that match a glob of IDs or a tag:NAME.
func (inv *Inventory) Only(patterns []string) *Inventory {
	kept := inv.where(func(n *Node) bool { return slices.ContainsFunc(patterns, n.Matches) })
	return indexNodes(kept, inv.generation)
}

// Matches reports whether a glob of IDs or a tag:NAME takes in n.
func (n *Node) Matches(pattern string) bool {
	if tag, isTag := strings.CutPrefix(pattern, "tag:"); isTag {
		return slices.Contains(n.Tags, tag)
	}
	matched, _ := path.Match(pattern, n.ID) // a malformed glob matches nothing
	return matched
}

// Resolve finds a node by ID, alias, address, user@name or user@name:port, in that order.
func (inv *Inventory) Resolve(name string) (*Node, error) {
	if n := inv.Get(name); n != nil {
		return n, nil
	}
	for _, isCalled := range []func(*Node, string) bool{(*Node).hasAlias, (*Node).hasAddress, (*Node).hasAccount} {
		found := inv.where(func(n *Node) bool { return isCalled(n, name) })
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return nil, fault.New(fault.NodeAmbiguous, "%q fits %d nodes, such as %s and %s; use the id of one",
				name, len(found), found[0].ID, found[1].ID)
		}
	}
	return nil, fault.New(fault.NodeNotFound, "no node is called %q; use an id from the list of nodes",
		text.Clip(name, maxShownNameBytes))
}

func (n *Node) hasAlias(name string) bool { return slices.Contains(n.Aliases, name) }

func (n *Node) hasAddress(name string) bool {
	return strings.EqualFold(n.Address, name) || strings.EqualFold(n.HostPort(), name)
}

func (n *Node) hasAccount(name string) bool {
	host, sameUser := strings.CutPrefix(name, n.User+"@")
	if !sameUser {
		return false
	}
	withoutPort := strings.TrimSuffix(host, ":"+strconv.Itoa(n.Port))
	return n.hasAddress(host) || n.hasAddress(withoutPort) || withoutPort == n.ID || n.hasAlias(withoutPort)
}
