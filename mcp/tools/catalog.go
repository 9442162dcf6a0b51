package tools

import (
	"slices"

	"xops/mcp/tools/tool"
	"xops/policy/gate"
)

// Packages are the groups in which endpoints choose tools.
var Packages = []string{"ssh", "files", "transfer", "change"}

// Catalog is every tool of one transport. It lists a harmless tool first, because some clients try that one.
func Catalog(http bool) []tool.Tool {
	transfers := localTools
	if http {
		transfers = transferTools
	}
	return slices.Concat(nodeTools(), commandTools(), jobTools(), approvalTools(), readTools(), changeTools(), applyTools(), transfers(), syncTools(http))
}

// Names lists the tools on one side of a package, on one transport.
func Names(pkg string, access gate.Access, http bool) (names []string) {
	for _, t := range Catalog(http) {
		if t.Package == pkg && (t.Access == access || t.Access == gate.Both || access == gate.Both) {
			names = append(names, t.Name)
		}
	}
	return names
}
