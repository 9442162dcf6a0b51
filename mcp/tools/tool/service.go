package tool

import (
	"slices"

	"xops/mcp"
	"xops/policy/gate"
	"xops/transfer"
)

// A Service serves tools to all endpoints of a process.
type Service struct {
	Gate   *gate.Gate
	Tasks  *transfer.Tasks  // on HTTP
	Copier *transfer.Copier // on stdio
}

// Bind returns the tools of a catalog that an endpoint lists, and the instructions
// that go with them. Neither names a tool that the endpoint lacks.
func (s *Service) Bind(catalog []Tool, e *gate.Endpoint) (list []*mcp.Tool, instructions string) {
	return s.BindFor(gate.Caller{Endpoint: e.Name}, catalog, e)
}

// BindFor is Bind for a caller who may be a person.
func (s *Service) BindFor(caller gate.Caller, catalog []Tool, e *gate.Endpoint) (list []*mcp.Tool, instructions string) {
	offered := slices.DeleteFunc(slices.Clone(catalog), func(t Tool) bool { return !e.Offers(t.Name) })
	names := make(toolSet)
	for _, t := range offered {
		names[gate.ToolPrefix+t.Name] = true
	}
	for _, t := range offered {
		list = append(list, t.bind(binding{service: s, caller: caller, offered: names}))
	}
	return list, names.instructions()
}
