package sshx

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/sshx/hostkey"
)

// An Inventory is the nodes that can be reached, sorted by ID.
type Inventory struct {
	nodes      []*Node
	byID       map[string]*Node
	generation int64
}

// generations tell a node of the next configuration from one of the last.
var generations atomic.Int64

// NewInventory reads the known_hosts files of the nodes and their jumps.
func NewInventory(nodes []*Node) (*Inventory, error) {
	files, generation := map[string]hostkey.File{}, generations.Add(1)
	for _, n := range nodes {
		for ; n != nil && n.trustFiles == nil; n = n.Jump {
			n.generation, n.trustFiles = generation, []hostkey.File{}
			for _, name := range n.KnownHosts {
				if _, read := files[name]; !read {
					file, err := hostkey.ReadFile(name)
					if err != nil {
						return nil, err
					}
					files[name] = file
				}
				n.trustFiles = append(n.trustFiles, files[name])
			}
		}
	}
	return index(generation, slices.SortedFunc(slices.Values(nodes), func(a, b *Node) int { return strings.Compare(a.ID, b.ID) })), nil
}

func index(generation int64, nodes []*Node) *Inventory {
	inv := &Inventory{nodes, make(map[string]*Node, len(nodes)), generation}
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

func (inv *Inventory) where(keep func(*Node) bool) (nodes []*Node) {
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
	return index(inv.generation, inv.where(func(n *Node) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			if tag, ok := strings.CutPrefix(pattern, "tag:"); ok {
				return slices.Contains(n.Tags, tag)
			}
			ok, _ := path.Match(pattern, n.ID)
			return ok
		})
	}))
}

func (n *Node) isAt(address string) bool {
	return strings.EqualFold(n.Address, address) || strings.EqualFold(n.HostPort(), address)
}

// Resolve finds a node by ID, alias, address, user@name or user@name:port.
func (inv *Inventory) Resolve(name string) (*Node, error) {
	if n := inv.byID[name]; n != nil {
		return n, nil
	}
	for _, matches := range []func(*Node) bool{
		func(n *Node) bool { return slices.Contains(n.Aliases, name) },
		func(n *Node) bool { return n.isAt(name) },
		func(n *Node) bool {
			host, ok := strings.CutPrefix(name, n.User+"@")
			bare := strings.TrimSuffix(host, ":"+strconv.Itoa(n.Port))
			return ok && (n.isAt(host) || n.isAt(bare) || bare == n.ID || slices.Contains(n.Aliases, bare))
		},
	} {
		switch found := inv.where(matches); {
		case len(found) == 1:
			return found[0], nil
		case len(found) > 1:
			return nil, fault.New(fault.NodeAmbiguous, "%q fits %d nodes, such as %s and %s; use the id of one", name, len(found), found[0].ID, found[1].ID)
		}
	}
	return nil, fault.New(fault.NodeNotFound, "no node is called %q; use an id from xops_list_nodes", text.Clip(name, 80))
}
