// Package inspect turns a question about a node into a script and a rating.
package inspect

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/shellquote"
	"xops/policy"
)

const (
	defaultLines  = 200
	maxFieldBytes = 4096
)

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

// questionFields are the fields that each kind takes. Any other is refused,
// since ignoring a filter would give an answer to another question.
var questionFields = map[string][]string{
	"service": {"unit", "limit"},
	"logs":    {"unit", "since", "priority", "match", "ignoreCase", "limit"},
	"search":  {"path", "pattern", "ignoreCase", "name", "maxDepth", "limit"},
	"find":    {"path", "name", "ignoreCase", "type", "maxDepth", "minBytes", "limit"},
}

var (
	unitName     = regexp.MustCompile(`^[\w@*][\w@:.*\\-]*$`)
	relativeTime = regexp.MustCompile(`^-?(\d{1,6}) ?(s|m|min|h|d|w|(?:second|minute|hour|day|week)s?)(?: ago)?$`)
	absoluteTime = regexp.MustCompile(`^(today|yesterday|\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?|\d\d:\d\d(:\d\d)?)$`)
)

func (q Question) Check() error {
	refuse := func(format string, args ...any) error { return fault.New(fault.InvalidArguments, format, args...) }
	for _, field := range []struct {
		name  string
		value any
	}{
		{"unit", q.Unit}, {"since", q.Since}, {"priority", q.Priority}, {"match", q.Match}, {"path", q.Path}, {"pattern", q.Pattern},
		{"ignoreCase", q.IgnoreCase}, {"name", q.Name}, {"type", q.Type}, {"maxDepth", q.MaxDepth}, {"minBytes", int(q.MinBytes)}, {"limit", q.Limit},
	} {
		s, _ := field.value.(string)
		if !slices.Contains([]any{"", false, 0}, field.value) && !slices.Contains(questionFields[q.Kind], field.name) {
			return refuse("kind %s takes no %s; its fields are: %s", q.Kind, field.name, cmp.Or(strings.Join(questionFields[q.Kind], ", "), "none"))
		} else if len(s) > maxFieldBytes || strings.ContainsAny(s, "\x00\n") {
			return refuse("%s must be one line of at most %d bytes", field.name, maxFieldBytes)
		}
	}
	switch _, validSince := q.since(); {
	case q.Unit != "" && !unitName.MatchString(q.Unit):
		return refuse("unit %.80q is no systemd unit name; give one like nginx or app@1.service", q.Unit)
	case q.Since != "" && !validSince:
		return refuse("since %.80q is not understood; give one like 30m, 2h, 1d, today or 2026-01-31 08:00", q.Since)
	case q.Walks() && !path.IsAbs(q.Path):
		return refuse("kind %s needs an absolute path, such as /var/log", q.Kind)
	case q.Kind == "search" && q.Pattern == "":
		return refuse("kind search needs a pattern")
	case strings.Contains(q.Name, "/"):
		return refuse("name is matched against a file's own name, so it cannot hold a slash; put the directory in path")
	case perlOnly.MatchString(q.Pattern + "\n" + q.Match):
		return refuse(`grep -E has no \d and no (?...); write [0-9], or set ignoreCase`)
	}
	return nil
}

// perlOnly matches what grep -E would take without complaint, and match wrongly.
var perlOnly = regexp.MustCompile(`(^|[^\\])(\\\\)*(\\[dD]|\(\?[:=!<a-zA-Z])`)

func (q Question) Walks() bool { return q.Kind == "search" || q.Kind == "find" }

// since spells Since as every version of journalctl reads it.
func (q Question) since() (string, bool) {
	if m := relativeTime.FindStringSubmatch(q.Since); m != nil {
		return "-" + m[1] + m[2], true
	} else if t, err := time.Parse(time.RFC3339, q.Since); err == nil {
		return fmt.Sprint("@", t.Unix()), true
	}
	return q.Since, absoluteTime.MatchString(q.Since)
}

// rate goes by what the answer reads: the commands are our own.
func (q Question) Rate(rules *policy.Rules, root Root) policy.Rating {
	switch {
	case q.Kind == "find":
		return rules.RatePath(policy.ListTree, q.Path, root.Path)
	case q.Kind == "search" && root.File:
		return rules.RatePath(policy.Read, q.Path, root.Path)
	case q.Kind == "search":
		return rules.RatePath(policy.ReadTree, q.Path, root.Path)
	case q.Kind == "logs", q.Unit != "": // a unit's status ends with its log
		return rules.RatePath(policy.ReadTree, "/var/log/journal")
	}
	return policy.Rating{Risk: policy.Safe, Reason: "reads only the system's state"}
}

// A Root is where a search or a find starts.
type Root struct {
	Path string // with links resolved
	File bool
}

// RootScript is the sh text that says where name leads.
func RootScript(name string) string {
	return "p=" + shellquote.Quote(name) + `; if [ -d "$p" ]; then printf d; elif [ -f "$p" ]; then printf f; else exit 1; fi; readlink -f "$p"`
}

// ParseRoot reads what RootScript printed.
func ParseRoot(output string) (Root, bool) {
	if len(output) < 2 || output[1] != '/' {
		return Root{}, false
	}
	return Root{Path: strings.TrimSuffix(output[1:], "\n"), File: output[0] == 'f'}, true
}
