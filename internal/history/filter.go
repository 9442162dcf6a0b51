package history

import (
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"xops/mcp/tools"
	"xops/policy/gate"
	"xops/store"
)

// A Filter chooses lines, and with them their operations. Zero fields choose all.
type Filter struct {
	Since, Until time.Time
	Op           string // the start of an ID
	Person       string
	Node         string
	Path         string // a file, or a directory with all that is in it
	Outcomes     []string
	Changes      bool // only what could change a node

	// Visible, if set, hides the operations for which it is false.
	Visible func(Operation) bool
}

// Matches reports whether the filter chooses a line.
func (f Filter) Matches(e *store.Entry) bool {
	switch {
	case e.Time.Before(f.Since), !f.Until.IsZero() && !e.Time.Before(f.Until):
		return false
	case !strings.HasPrefix(e.OpID, f.Op), f.Person != "" && !strings.EqualFold(e.Person, f.Person):
		return false
	case f.Node != "" && e.Node != f.Node && !slices.Contains(e.Nodes, f.Node):
		return false
	case len(f.Outcomes) > 0 && !slices.Contains(f.Outcomes, e.Outcome):
		return false
	case f.Changes && !IsChange(e):
		return false
	}
	return f.Path == "" || touches(e, path.Clean(f.Path))
}

// changingTools are those of the write side, but for the download that only writes on the gateway.
var changingTools = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	for _, t := range slices.Concat(tools.Catalog(true), tools.Catalog(false)) {
		names[gate.ToolPrefix+t.Name] = t.Access == gate.Write && t.Name != "download"
	}
	return names
})

// IsChange reports whether a line's operation could change a node. Lines from
// before commands had effects have only their rating to go by.
func IsChange(e *store.Entry) bool {
	if e.Effect != "" {
		return e.Effect == "change"
	}
	return e.Risk != "safe" && changingTools()[e.Tool]
}

// touches reports whether a line names wanted or something in it, or changes a
// directory that holds it.
func touches(e *store.Entry, wanted string) bool {
	for _, named := range e.Paths {
		if isWithin(named, wanted) || isWithin(wanted, named) && IsChange(e) {
			return true
		}
	}
	return mentions(e.Command, wanted)
}

func isWithin(inner, outer string) bool {
	rest, found := strings.CutPrefix(inner, strings.TrimSuffix(outer, "/"))
	return found && (rest == "" || rest[0] == '/')
}

// mentions reports whether a command has the path, or one in it, as a word.
func mentions(command, wanted string) bool {
	const edges = " \t\n\"'`=:,;&|<>()"
	for from := 0; ; from++ {
		at := strings.Index(command[from:], wanted)
		if at < 0 {
			return false
		}
		from += at
		after := command[from+len(wanted):]
		starts := from == 0 || strings.IndexByte(edges, command[from-1]) >= 0
		ends := after == "" || wanted == "/" || strings.IndexByte(edges+"/", after[0]) >= 0
		if starts && ends {
			return true
		}
	}
}
