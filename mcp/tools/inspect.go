package tools

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
)

const (
	defaultLines   = 200
	maxFieldBytes  = 4096
	resolveTimeout = 15 * time.Second
)

type inspectInput struct {
	targetInput
	question
	Sudo        bool `json:"sudo" doc:"Look as root; needs approval."`
	Concurrency int  `json:"concurrency" min:"0" max:"256" hidden:"true"`
	StopOnError bool `json:"stopOnError" hidden:"true"`
	WaitSeconds *int `json:"waitSeconds" min:"0" max:"3600" hidden:"true"`
}

type question struct {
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

func (q question) check() error {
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
	case q.walks() && !path.IsAbs(q.Path):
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

func (q question) walks() bool { return q.Kind == "search" || q.Kind == "find" }

// since spells Since as every version of journalctl reads it.
func (q question) since() (string, bool) {
	if m := relativeTime.FindStringSubmatch(q.Since); m != nil {
		return "-" + m[1] + m[2], true
	} else if t, err := time.Parse(time.RFC3339, q.Since); err == nil {
		return fmt.Sprint("@", t.Unix()), true
	}
	return q.Since, absoluteTime.MatchString(q.Since)
}

func planInspect(ctx context.Context, r *request, in inspectInput) (*operation, error) {
	q := in.question
	if err := q.check(); err != nil {
		return nil, err
	}
	f, err := newFleet(r, in.targetInput)
	if err != nil {
		return nil, err
	}
	f.readOnly, f.wait, f.concurrency, f.stopOnError = true, waitFor(in.WaitSeconds), in.Concurrency, in.StopOnError
	asked, _ := text.JSON(q)
	summary := policy.Summary{Command: "inspect " + string(asked), Sudo: in.Sudo}
	if q.walks() {
		summary.Paths = []string{q.Path}
	}
	script := memo(func(root inspectRoot) string { return q.script(r.Rules, root) })
	return f.plan(ctx, summary, func(ctx context.Context, n *sshx.Node) (c command.Command, v policy.Rated, err error) {
		if c.Shell, err = r.svc.Commands.Shell(ctx, n, sshx.Execution{Interpreter: "sh", Login: new(false)}); fault.Is(err, fault.InvalidExecution) {
			return c, v, fault.New(fault.InspectUnavailable, "%s has no POSIX shell to look with; use xops_ssh_run or the file tools", n.ID)
		} else if err != nil {
			return c, v, err
		}
		var root inspectRoot
		if q.walks() {
			if root, err = resolveRoot(ctx, r.svc.Commands, n, c.Shell, q.Path, in.Sudo); err != nil {
				return c, v, err
			}
		}
		c.Text, c.Sudo, v.Rating = script(root), in.Sudo, q.rate(r.Rules, root)
		if in.Sudo {
			v.Rating = v.Rating.Max(policy.Rating{Risk: policy.Moderate, Reason: "it reads as root"})
		}
		return c, v, nil
	})
}

// An inspectRoot is where a search or a find starts.
type inspectRoot struct {
	path string // with links resolved
	file bool
}

// resolveRoot follows links as the account, since sudo must wait for approval.
func resolveRoot(ctx context.Context, pool *command.Runner, n *sshx.Node, plan command.Shell, name string, sudo bool) (inspectRoot, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	output, result := pool.Run(ctx, n, command.Command{Shell: plan, Text: "p=" + command.Quote(name) +
		`; if [ -d "$p" ]; then printf d; elif [ -f "$p" ]; then printf f; else exit 1; fi; readlink -f "$p"`})
	switch {
	case result.Outcome == command.NotStarted:
		return inspectRoot{}, result.Err
	case result.Outcome == command.Unknown, result.Cut:
		return inspectRoot{}, fault.New(fault.InspectFailed, "%s did not say where %q leads; try again", n.ID, name)
	case result.OK() && len(output) > 1 && output[1] == '/':
		return inspectRoot{strings.TrimSuffix(output[1:], "\n"), output[0] == 'f'}, nil
	case sudo:
		return inspectRoot{path: path.Clean(name)}, nil // the script refuses it if it has links
	}
	return inspectRoot{}, fault.New(fault.NotFound, "%q is no file or directory that the account can reach on %s; check the path, or set sudo", name, n.ID)
}

// rate goes by what the answer reads: the commands are our own.
func (q question) rate(rules *policy.Rules, root inspectRoot) policy.Rating {
	switch {
	case q.Kind == "find":
		return rules.RatePath(policy.ListTree, q.Path, root.path)
	case q.Kind == "search" && root.file:
		return rules.RatePath(policy.Read, q.Path, root.path)
	case q.Kind == "search":
		return rules.RatePath(policy.ReadTree, q.Path, root.path)
	case q.Kind == "logs", q.Unit != "": // a unit's status ends with its log
		return rules.RatePath(policy.ReadTree, "/var/log/journal")
	}
	return policy.Rating{Risk: policy.Safe, Reason: "reads only the system's state"}
}
