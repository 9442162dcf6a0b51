package inspect

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/policy"
)

// maxFieldBytes bounds each text field of a Question.
const maxFieldBytes = 4096

// The values of Question.Kind.
const (
	kindFacts   = "facts"
	kindService = "service"
	kindLogs    = "logs"
	kindPorts   = "ports"
	kindSearch  = "search"
	kindFind    = "find"
)

// A Question is what a caller wants to know. Its tags are its JSON schema, by
// which the decoder has checked the enumerations and the ranges.
type Question struct {
	Kind       string `json:"kind" required:"true" enum:"facts,service,logs,ports,search,find"`
	Unit       string `json:"unit,omitempty" doc:"service, logs: systemd unit."`
	Since      string `json:"since,omitempty" doc:"logs: 30m, 2h, 1d, today, or 2026-01-31 08:00."`
	Priority   string `json:"priority,omitempty" enum:"emerg,alert,crit,err,warning,notice,info,debug" doc:"logs: this and worse."`
	Match      string `json:"match,omitempty" doc:"logs: regex, as for grep -E."`
	Path       string `json:"path,omitempty" doc:"search, find: absolute."`
	Pattern    string `json:"pattern,omitempty" doc:"search: regex, as for grep -E."`
	IgnoreCase bool   `json:"ignoreCase,omitempty"`
	Name       string `json:"name,omitempty" doc:"search, find: file name glob."`
	Type       string `json:"type,omitempty" enum:"file,directory,link" doc:"find"`
	MaxDepth   int    `json:"maxDepth,omitempty" min:"0" max:"1000"`
	MinBytes   int64  `json:"minBytes,omitempty" min:"0" doc:"find"`
	Limit      int    `json:"limit,omitempty" min:"0" max:"100000" doc:"Lines. Default 200."`
}

// fieldsOfKind are the fields that each kind takes. Any other is refused,
// since ignoring a filter would give the answer to another question.
var fieldsOfKind = map[string][]string{
	kindFacts:   nil,
	kindPorts:   nil,
	kindService: {"unit", "limit"},
	kindLogs:    {"unit", "since", "priority", "match", "ignoreCase", "limit"},
	kindSearch:  {"path", "pattern", "ignoreCase", "name", "maxDepth", "limit"},
	kindFind:    {"path", "name", "ignoreCase", "type", "maxDepth", "minBytes", "limit"},
}

// A field is one of a Question's, by its name in JSON.
type field struct {
	name  string
	text  string // of a text field
	isSet bool   // of any other
}

func (q Question) fields() []field {
	return []field{
		{name: "unit", text: q.Unit},
		{name: "since", text: q.Since},
		{name: "priority", text: q.Priority},
		{name: "match", text: q.Match},
		{name: "path", text: q.Path},
		{name: "pattern", text: q.Pattern},
		{name: "ignoreCase", isSet: q.IgnoreCase},
		{name: "name", text: q.Name},
		{name: "type", text: q.Type},
		{name: "maxDepth", isSet: q.MaxDepth != 0},
		{name: "minBytes", isSet: q.MinBytes != 0},
		{name: "limit", isSet: q.Limit != 0},
	}
}

var (
	unitName     = lazy.Compile(`^[\w@*][\w@:.*\\-]*$`)
	relativeTime = lazy.Compile(`^-?(\d{1,6}) ?(s|m|min|h|d|w|(?:second|minute|hour|day|week)s?)(?: ago)?$`)
	absoluteTime = lazy.Compile(`^(today|yesterday|\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?|\d\d:\d\d(:\d\d)?)$`)
	// perlOnly matches what grep -E would take without complaint, and match wrongly.
	perlOnly = lazy.Compile(`(^|[^\\])(\\\\)*(\\[dD]|\(\?[:=!<a-zA-Z])`)
)

// Check says why q cannot be answered. The other methods are for a Question that has passed it.
func (q Question) Check() error {
	if err := q.checkFields(); err != nil {
		return err
	}
	_, sinceIsValid := q.since()
	switch {
	case q.Unit != "" && !unitName.MatchString(q.Unit):
		return invalid("unit %.80q is no systemd unit name; give one like nginx or app@1.service", q.Unit)
	case !sinceIsValid:
		return invalid("since %.80q is not understood; give one like 30m, 2h, 1d, today or 2026-01-31 08:00", q.Since)
	case q.Walks() && !path.IsAbs(q.Path):
		return invalid("kind %s needs an absolute path, such as /var/log", q.Kind)
	case q.Kind == kindSearch && q.Pattern == "":
		return invalid("kind search needs a pattern")
	case strings.Contains(q.Name, "/"):
		return invalid("name is matched against a file's own name, so it cannot hold a slash; put the directory in path")
	case perlOnly.MatchString(q.Pattern), perlOnly.MatchString(q.Match):
		return invalid(`grep -E has no \d and no (?...); write [0-9], or set ignoreCase`)
	}
	return nil
}

func (q Question) checkFields() error {
	taken, known := fieldsOfKind[q.Kind]
	if !known {
		return invalid("kind %.80q is unknown; use facts, service, logs, ports, search or find", q.Kind)
	}
	for _, f := range q.fields() {
		given := f.isSet || f.text != ""
		if given && !slices.Contains(taken, f.name) {
			return invalid("kind %s takes no %s; its fields are: %s", q.Kind, f.name, listOrNone(taken))
		}
		if len(f.text) > maxFieldBytes || strings.ContainsAny(f.text, "\x00\n") {
			return invalid("%s must be one line of at most %d bytes", f.name, maxFieldBytes)
		}
	}
	return nil
}

func listOrNone(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}

func invalid(format string, args ...any) error {
	return fault.New(fault.InvalidArguments, format, args...)
}

// Walks reports whether q starts at a path, and so needs a Root.
func (q Question) Walks() bool { return q.Kind == kindSearch || q.Kind == kindFind }

// since spells Since as every version of journalctl reads it.
func (q Question) since() (spelt string, valid bool) {
	if match := relativeTime.FindStringSubmatch(q.Since); match != nil {
		amount, unit := match[1], match[2]
		return "-" + amount + unit, true
	}
	if t, err := time.Parse(time.RFC3339, q.Since); err == nil {
		return "@" + strconv.FormatInt(t.Unix(), 10), true
	}
	return q.Since, q.Since == "" || absoluteTime.MatchString(q.Since)
}

// journalPath is rated in place of the journal, wherever a node keeps that.
const journalPath = "/var/log/journal"

// Rate goes by what the answer reads, since the commands are our own.
func (q Question) Rate(rules *policy.Rules, root Root) policy.Rating {
	switch {
	case q.Kind == kindFind:
		return rules.RatePath(policy.ListTree, q.Path, root.Path)
	case q.Kind == kindSearch && root.File:
		return rules.RatePath(policy.Read, q.Path, root.Path)
	case q.Kind == kindSearch:
		return rules.RatePath(policy.ReadTree, q.Path, root.Path)
	case q.Kind == kindLogs, q.Unit != "": // a unit's status ends with its log
		return rules.RatePath(policy.ReadTree, journalPath)
	}
	return policy.Rating{Risk: policy.Safe, Reason: "reads only the system's state"}
}
