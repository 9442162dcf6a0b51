package inspect

import (
	"path"
	"strings"
)

// A Root is where a search or a find starts.
type Root struct {
	Path string // with links resolved, as far as the account can follow them
	File bool   // it is a regular file
	// Missing says that the account can reach no file or directory there. Path
	// is then where it would be, so that it can be rated like one that exists.
	Missing bool
}

// RootScript is the sh text that says where the absolute path name leads.
func RootScript(name string) string {
	var s script
	s.set("name", name)
	s.include("root.sh")
	return s.String()
}

// ParseRoot reads what RootScript printed, and reports whether that was understood.
func ParseRoot(output string) (Root, bool) {
	kind, resolved, _ := strings.Cut(output, " ")
	resolved, whole := strings.CutSuffix(resolved, "\n")
	if !whole || !path.IsAbs(resolved) {
		return Root{}, false
	}
	resolved = path.Clean(resolved)
	switch kind {
	case "directory":
		return Root{Path: resolved}, true
	case "file":
		return Root{Path: resolved, File: true}, true
	case "missing":
		return Root{Path: resolved, Missing: true}, true
	}
	return Root{}, false
}
