package tools

import (
	"xops/mcp"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
)

// maxListedNodes is more than ever fit in one result.
const maxListedNodes = 1000

const statusSuccess = "success"

func nodeTools() []tool.Tool {
	return []tool.Tool{tool.DefineAnswer(tool.Spec{
		Name: "list_nodes", Package: "ssh", Access: gate.Both, Hints: mcp.Hints{ReadOnly: true},
		Description: tool.Sentences{"List the SSH hosts (nodes) that can be reached. Pass a node's id as nodeID to the other tools."},
	}, listNodes)}
}

type listNodesInput struct {
	Tag    string `json:"tag" doc:"List only the nodes with this tag."`
	Offset int    `json:"offset" min:"0"`
}

type listedNode struct {
	ID        string   `json:"id"`
	Alias     []string `json:"alias,omitempty"`
	Address   string   `json:"address"`
	User      string   `json:"user"`
	AuthType  string   `json:"authType"`
	ProxyJump string   `json:"proxyJump,omitempty"`
	Tags      []string `json:"tags,omitempty"`
}

type nodeList struct {
	Nodes      []listedNode `json:"nodes"`
	Total      int          `json:"total"`
	NextOffset int          `json:"nextOffset,omitempty"`
	Next       string       `json:"next,omitempty"`
	Status     string       `json:"status"`
}

func listNodes(r tool.Request, in listNodesInput) (any, error) {
	all := r.Nodes(in.Tag)
	rest := all[min(in.Offset, len(all)):]
	listed := []listedNode{}
	for _, n := range rest[:min(len(rest), maxListedNodes)] {
		listed = append(listed, listedNode{
			ID:        n.ID(),
			Alias:     n.Aliases,
			Address:   n.Address,
			User:      n.User,
			AuthType:  n.AuthType,
			ProxyJump: n.Jump,
			Tags:      n.Tags,
		})
	}
	return fit(1, len(listed), func(n int) nodeList {
		list := nodeList{Nodes: listed[:n], Total: len(all), Status: statusSuccess}
		if n < len(rest) {
			list.NextOffset = in.Offset + n
			list.Next = "More nodes: call again with offset=nextOffset, or give a tag."
		}
		return list
	}), nil
}
