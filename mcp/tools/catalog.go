package tools

import (
	"slices"

	"xops/mcp"
	"xops/policy/gate"
	"xops/transfer"
)

// Packages are the groups in which endpoints choose tools.
var Packages = []string{"ssh", "files", "transfer"}

// catalog lists a harmless tool first, because some clients try that one.
func catalog(http bool) []tool {
	transfers := localTools
	if http {
		transfers = transferTools
	}
	return slices.Concat(nodeTools(), commandTools(), jobTools(), readTools(), changeTools(), transfers())
}

// Names lists the tools on one side of a package, on one transport.
func Names(pkg string, access gate.Access, http bool) (names []string) {
	for _, t := range catalog(http) {
		if t.pkg == pkg && (t.access == access || t.access == gate.Both || access == gate.Both) {
			names = append(names, t.name)
		}
	}
	return names
}

// A Service serves the tools of all endpoints of a process.
type Service struct {
	Gate   *gate.Gate
	Tasks  *transfer.Tasks  // on HTTP
	Copier *transfer.Copier // on stdio
	HTTP   bool
}

// Tools returns what an endpoint lists on this transport, and the instructions
// that go with it. Neither names a tool that the endpoint lacks.
func (s *Service) Tools(e *gate.Endpoint) (list []*mcp.Tool, instructions string) {
	offered := slices.DeleteFunc(catalog(s.HTTP), func(t tool) bool { return !e.Offers(t.name) })
	names := make(toolSet)
	for _, t := range offered {
		names[gate.ToolPrefix+t.name] = true
	}
	for _, t := range offered {
		list = append(list, t.bind(binding{service: s, caller: gate.Caller{Endpoint: e.Name}, offered: names}))
	}
	return list, names.instructions()
}
