package tools

import (
	"slices"

	"xops/mcp"
)

// Packages are the groups in which endpoints choose tools.
var Packages = []string{"ssh", "files", "transfer"}

// Access is the side of a package that a tool is on, or that an endpoint serves.
type Access string

const (
	Read  Access = "read"
	Write Access = "write"
	Both  Access = "read and write" // tools for an endpoint's own jobs and tasks; the default endpoint
)

// A spec is how a tool is listed and chosen.
type spec struct {
	name        string // without the xops_ prefix
	pkg         string
	access      Access
	description string
	hints       mcp.Hints
}

type tool struct {
	spec
	bind func(s *Service, endpoint string) *mcp.Tool
}

// catalog lists a harmless tool first, because some clients try that one.
func catalog(http bool) []tool {
	transfers := localTools
	if http {
		transfers = transferTools
	}
	return slices.Concat(
		nodeTools(),
		commandTools(),
		fileTools(),
		transfers(),
	)
}

// Names lists the tools on one side of a package, on one transport.
func Names(pkg string, access Access, http bool) (names []string) {
	for _, t := range catalog(http) {
		if t.pkg == pkg && (t.access == access || t.access == Both || access == Both) {
			names = append(names, t.name)
		}
	}
	return names
}
