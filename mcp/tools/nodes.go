package tools

import (
	"context"

	"xops/mcp"
)

const maxListedNodes = 1000 // more never fit in one result

type listNodesInput struct {
	Tag    string `json:"tag" doc:"List only the nodes with this tag."`
	Offset int    `json:"offset" min:"0"`
}

type nodeInfo struct {
	ID        string   `json:"id"`
	Alias     []string `json:"alias,omitempty"`
	Address   string   `json:"address"`
	User      string   `json:"user"`
	AuthType  string   `json:"authType"`
	ProxyJump string   `json:"proxyJump,omitempty"`
	Tags      []string `json:"tags,omitempty"`
}

type nodeList struct {
	Nodes      []nodeInfo `json:"nodes"`
	Total      int        `json:"total"`
	NextOffset int        `json:"nextOffset,omitempty"`
	Next       string     `json:"next,omitempty"`
	Status     string     `json:"status"`
}

func nodeTools() []tool {
	return []tool{define(spec{
		name: "list_nodes", pkg: "ssh", access: Read, hints: mcp.Hints{ReadOnly: true},
		description: "List the SSH hosts (nodes) that can be reached. Pass a node's id as nodeID to the other tools.",
	}, listNodes)}
}

func listNodes(_ context.Context, r *request, in listNodesInput) (*operation, error) {
	nodes := r.endpoint.Nodes.All()
	if in.Tag != "" {
		nodes = r.endpoint.Nodes.Tagged(in.Tag)
	}
	rest := nodes[min(in.Offset, len(nodes)):]
	infos := make([]nodeInfo, min(len(rest), maxListedNodes))
	for i, n := range rest[:len(infos)] {
		infos[i] = nodeInfo{ID: n.ID, Alias: n.Aliases, Address: n.HostPort(), User: n.User, AuthType: n.AuthType, Tags: n.Tags}
		// A jump host that the endpoint may not see stays unnamed.
		if n.Jump != nil && r.endpoint.Nodes.Get(n.Jump.ID) != nil {
			infos[i].ProxyJump = n.Jump.ID
		}
	}
	return &operation{answer: fit(len(infos), 1, func(n int) nodeList {
		list := nodeList{Nodes: infos[:n], Total: len(nodes), Status: statusSuccess}
		if n < len(rest) {
			list.NextOffset, list.Next = in.Offset+n, "More nodes: call again with offset=nextOffset, or give a tag."
		}
		return list
	})}, nil
}
