package tools

import (
	"context"

	"xops/mcp"
)

type listNodesInput struct {
	Tag string `json:"tag" doc:"List only the nodes with this tag."`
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
	Nodes  []nodeInfo `json:"nodes"`
	Status string     `json:"status"`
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
	list := nodeList{Nodes: make([]nodeInfo, len(nodes)), Status: "success"}
	for i, n := range nodes {
		list.Nodes[i] = nodeInfo{ID: n.ID, Alias: n.Aliases, Address: n.HostPort(), User: n.User, AuthType: n.AuthType, Tags: n.Tags}
		// A jump host that the endpoint may not see stays unnamed.
		if n.Jump != nil && r.endpoint.Nodes.Get(n.Jump.ID) != nil {
			list.Nodes[i].ProxyJump = n.Jump.ID
		}
	}
	return &operation{answer: list}, nil
}
