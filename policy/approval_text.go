package policy

import (
	"fmt"
	"regexp"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/text"
	"xops/store"
)

// A Summary is what an approver is shown of an operation.
type Summary struct {
	OpID        string   `json:"operationID"`
	Endpoint    string   `json:"endpoint"`
	Client      string   `json:"client,omitempty"` // the name it gives itself
	Tool        string   `json:"tool"`
	Nodes       []string `json:"nodes"`
	Accounts    []string `json:"accounts"` // user@host:port of each node
	Sudo        bool     `json:"sudo"`
	Interpreter string   `json:"interpreter,omitempty"`
	Command     string   `json:"command,omitempty"`
	Paths       []string `json:"paths,omitempty"`
	Facts       []Fact   `json:"facts,omitempty"`
	Risk        Risk     `json:"risk"`
	Reason      string   `json:"reason"`
}

// A Fact is one more thing that an approver should know, such as a diff.
type Fact struct {
	Label   string `json:"label"`
	Value   string `json:"value"`
	Content bool   `json:"content,omitempty"` // of a file or stdin: audited as a digest
}

// Text lays the summary out for a form or a terminal. What a caller wrote
// comes last and behind a bar, so that it cannot pose as one of our lines.
func (s Summary) Text() string {
	var b strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&b, "%s: %s\n", label, text.Visible(value))
		}
	}
	block := func(label, value string) {
		b.WriteString(text.Visible(label) + extent(value) + ":\n")
		for l := range strings.Lines(value) {
			b.WriteString("  | " + padding.ReplaceAllStringFunc(text.Visible(l), countSpaces) + "\n")
		}
	}
	nodes := make([]string, len(s.Nodes))
	for i, id := range s.Nodes {
		nodes[i] = id
		if i < len(s.Accounts) {
			nodes[i] += " (as " + s.Accounts[i] + ")"
		}
	}
	line("Tool", s.Tool)
	line("Nodes", strings.Join(nodes, ", "))
	line("Sudo", map[bool]string{true: "YES, as root", false: "no"}[s.Sudo])
	line("Interpreter", s.Interpreter)
	line("Risk", s.Risk.String()+": "+s.Reason)
	line("Endpoint", s.Endpoint)
	if s.Command != "" {
		block("Command", s.Command)
	}
	for _, p := range s.Paths {
		block("Path", p)
	}
	for _, f := range s.Facts {
		block(f.Label, f.Value)
	}
	return b.String()
}

// padding could push the rest of a line out of sight, or wrap it to where our own lines start.
var padding = regexp.MustCompile(` {41,}`)

func countSpaces(run string) string { return fmt.Sprintf(" [%d spaces] ", len(run)) }

// Text beyond a glance is announced, since a form or a screen may show only one end of it.
const glanceLines, glanceBytes = 10, 800

func extent(value string) string {
	lines := strings.Count(strings.TrimSuffix(value, "\n"), "\n") + 1
	if lines <= glanceLines && len(value) <= glanceBytes {
		return ""
	}
	return fmt.Sprintf(" (%d bytes to read, lines: %d)", len(value), lines)
}

// Question follows Text on a terminal. A long request pushes its head off the
// screen, so this repeats it, and says where the caller's text starts.
func (s Summary) Question(nodes string) string {
	var as, start string
	if s.Sudo {
		as = " as root"
	}
	if size := extent(s.Text()); size != "" && s.Command != "" {
		start = "Scroll up for all of it" + size + ". The command starts: " + text.Visible(text.Clip(strings.Join(strings.Fields(s.Command), " "), maxShown)) + "\n"
	}
	return fmt.Sprintf("%sRun this %s operation once%s on %s?", start, s.Risk, as, text.Visible(nodes))
}

// entry is the part of an audit line that all lines of the operation share.
func (s Summary) entry(binding string) store.Entry {
	e := store.Entry{
		OpID: s.OpID, Tool: s.Tool, Endpoint: s.Endpoint, Client: s.Client, Command: s.Command, Paths: s.Paths,
		Sudo: s.Sudo, Risk: s.Risk.String(), Reason: s.Reason, Binding: binding,
	}
	setNodes(&e, s.Nodes)
	var details []string
	if s.Interpreter != "" {
		details = append(details, "interpreter: "+s.Interpreter)
	}
	for _, f := range s.Facts {
		if f.Content {
			f.Value = fmt.Sprintf("%d bytes, sha256 %s", len(f.Value), digest.Sum([]byte(f.Value)))
		}
		details = append(details, f.Label+": "+f.Value)
	}
	e.Details = strings.Join(details, "; ")
	return e
}

func setNodes(e *store.Entry, nodes []string) {
	if e.Node, e.Nodes = "", nodes; len(nodes) == 1 {
		e.Node, e.Nodes = nodes[0], nil
	}
}
