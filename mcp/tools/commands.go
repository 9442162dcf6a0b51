package tools

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"xops/internal/base/fault"
	"xops/mcp"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
	"xops/policy/inspect"
)

const (
	maxCommandBytes = 64 << 10
	maxStdinBytes   = 1 << 20
	maxCwdBytes     = 4096
	maxReasonBytes  = 500
)

const maskSentence = "A secret in the output shows as a mask, such as [secret:1a2b3c4d], equal for equal values."

func commandTools() []tool.Tool {
	return []tool.Tool{
		tool.Define(tool.Spec{
			Name: "ssh_query", Package: "ssh", Access: gate.Read, Hints: mcp.Hints{ReadOnly: true},
			Description: tool.Sentences{
				"Run a read-only shell command without approval, such as `grep -E 'a|b' /var/log/*.log | tail`.",
				"Quotes, globs, pipes, loops, $(...), find, sed, awk, jq and the reading forms of usual programs pass.",
				"Writes, secret files and, unless allowed, sudo and the network are refused, with what to change.",
				maskSentence,
				"Status running or queued gives a jobID for xops_job_status.",
			},
			Advice: tool.Advice{fault.NotSafe: {"xops_ssh_run asks for approval."}},
		}, planQuery),
		tool.Define(tool.Spec{
			Name: "inspect", Package: "ssh", Access: gate.Read, Hints: mcp.Hints{ReadOnly: true},
			Description: tool.Sentences{
				"Look at Linux hosts without approval. kind: facts (OS, load, memory, disks), service (status of unit, or all failed ones), " +
					"logs (the journal), ports (listening), search (lines matching pattern in a file, or under a directory in /var/log; " +
					"other directories need approval), find (files under path). Secret files are left out.",
			},
		}, planInspect),
		tool.Define(tool.Spec{
			Name: "ssh_run", Package: "ssh", Access: gate.Write, Hints: mcp.Hints{Destructive: true},
			Description: tool.Sentences{
				"Run a shell command or script. A proven read runs at once; all else needs approval.",
				"To change files, or for any change that can be checked, use xops_apply instead: it rolls back.",
				maskSentence,
				"Returns status, exitCode and output (stdout and stderr; both ends if over 32,000 characters).",
				"Status running or queued gives a jobID for xops_job_status.",
				"With durable true it outlives a lost connection or a restart.",
				"Outcome unknown means it may have run: check before repeating.",
			},
		}, planRun),
	}
}

type targetInput struct {
	NodeID  string   `json:"nodeID" doc:"One node. For several, give nodeIDs or tag instead."`
	NodeIDs []string `json:"nodeIDs"`
	Tag     string   `json:"tag"`
}

func (in targetInput) targets(r tool.Request) (gate.Targets, error) {
	targets := gate.Targets{Fleet: in.NodeID == ""}
	names := in.NodeIDs
	hasList, hasTag := len(names) > 0, in.Tag != ""
	switch {
	case in.NodeID != "" && !hasList && !hasTag:
		names = []string{in.NodeID}
	case in.NodeID != "" || hasList == hasTag:
		return targets, fault.New(fault.InvalidArguments, "give exactly one of nodeID, nodeIDs and tag")
	case len(names) > gate.MaxFleetNodes:
		return targets, fault.New(fault.InvalidArguments, "that is %d nodes, and one call takes %d; split them over several calls",
			len(names), gate.MaxFleetNodes)
	case hasTag:
		for _, n := range r.Nodes(in.Tag) {
			targets.Nodes = append(targets.Nodes, n.Node)
		}
		if targets.Nodes == nil {
			return targets, fault.New(fault.NodeNotFound, "no node has the tag %.80q; correct it", in.Tag)
		}
	}
	for _, name := range names {
		node, err := r.Node(name)
		if err != nil {
			return targets, err
		}
		targets.Nodes = append(targets.Nodes, node)
	}
	return targets, nil
}

type commandInput struct {
	targetInput
	Command        string          `json:"command" required:"true"`
	Cwd            string          `json:"cwd" doc:"Absolute directory."`
	Execution      *executionInput `json:"execution" doc:"Default: the node's own shell."`
	WaitSeconds    *int            `json:"waitSeconds" min:"0" max:"3600" doc:"Return a jobID after this long. Default 45."`
	TimeoutSeconds int             `json:"timeoutSeconds" min:"0" doc:"Stop it after this long. Default 5 min for reads, 24 h for changes."`
	Concurrency    int             `json:"concurrency" min:"0" max:"256" doc:"Nodes at a time."`
	StopOnError    bool            `json:"stopOnError" doc:"One node at a time unless concurrency is set; a failure skips the rest."`
}

type runInput struct {
	commandInput
	Stdin  string   `json:"stdin" doc:"Default: empty."`
	Sudo   bool     `json:"sudo" doc:"Run as root. Use this, not sudo in the command."`
	RunAs  string   `json:"runAs" doc:"Run as this account, through sudo."`
	TTY    bool     `json:"tty" doc:"Give it a terminal, and return at its questions. One node; not durable."`
	Reveal bool     `json:"reveal" doc:"Show secrets unmasked; needs approval."`
	Env    envInput `json:"env" doc:"Strings by name; one may hold a mask seen on that node. Needs approval."`
	Reason string   `json:"reason" doc:"Why, in a sentence, for the approver."`
}

// queryInput takes what runInput does, so that a refusal can give its reason,
// but does not list what is never safe.
type queryInput struct {
	commandInput
	Stdin  string   `json:"stdin" hidden:"true"`
	Sudo   bool     `json:"sudo" hidden:"true"`
	RunAs  string   `json:"runAs" hidden:"true"`
	TTY    bool     `json:"tty" hidden:"true"`
	Reveal bool     `json:"reveal" hidden:"true"`
	Env    envInput `json:"env" hidden:"true"`
	Reason string   `json:"reason" hidden:"true"`
}

// envInput is an object of strings.
type envInput map[string]string

func (envInput) JSONSchema() string { return `{"type":"object"}` }

func (e *envInput) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*map[string]string)(e)) != nil { // its error could repeat a value
		return errors.New(`env must be an object of strings, such as {"NAME":"value"}`)
	}
	return nil
}

type executionInput struct {
	Interpreter string     `json:"interpreter" enum:"bash,sh,zsh,fish,ksh,csh,tcsh,powershell,pwsh,cmd,server"`
	Dialect     string     `json:"launchDialect" enum:"posix,fish,csh,powershell,cmd,unknown"`
	Alias       string     `json:"launch_dialect" hidden:"true"`
	Login       loginInput `json:"login"`
}

// loginInput is listed as a boolean, and also takes null and three words.
type loginInput struct{ Value *bool }

func (loginInput) JSONSchema() string { return `{"type":"boolean"}` }

func (l *loginInput) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case `true`, `"true"`, `"enabled"`:
		l.Value = new(true)
	case `false`, `"false"`, `"disabled"`:
		l.Value = new(false)
	case `null`, `"inherit"`:
	default:
		return errors.New(`login must be true, false, null, "enabled", "disabled" or "inherit"`)
	}
	return nil
}

func (e *executionInput) execution() (gate.Execution, error) {
	if e == nil {
		return gate.Execution{}, nil
	}
	if e.Dialect != "" && e.Alias != "" && e.Dialect != e.Alias {
		return gate.Execution{}, fault.New(fault.InvalidExecution, "launchDialect and launch_dialect disagree; give one of them")
	}
	return gate.Execution{Interpreter: e.Interpreter, Dialect: cmp.Or(e.Dialect, e.Alias), Login: e.Login.Value}, nil
}

func (in runInput) check(limits gate.Limits) error {
	refuse := func(format string, args ...any) error { return fault.New(fault.InvalidArguments, format, args...) }
	switch {
	case in.Command == "":
		return refuse("command is empty; give the text to run")
	case len(in.Command) > maxCommandBytes:
		return refuse("command has %d bytes, and %d is the limit; pass the script as stdin to `sh -s`", len(in.Command), maxCommandBytes)
	case len(in.Stdin) > maxStdinBytes:
		return refuse("stdin has %d bytes, and %d is the limit; put the data in a file on the node", len(in.Stdin), maxStdinBytes)
	case len(in.Cwd) > maxCwdBytes:
		return refuse("cwd is longer than any path can be; give at most %d bytes", maxCwdBytes)
	case len(in.Reason) > maxReasonBytes:
		return refuse("reason has %d bytes, and %d is the limit; say it in a sentence", len(in.Reason), maxReasonBytes)
	case float64(in.TimeoutSeconds) > limits.JobTimeout.Seconds():
		return refuse("timeoutSeconds is above mcp.job_timeout; give at most %.0f", limits.JobTimeout.Seconds())
	}
	return nil
}

func planQuery(r tool.Request, in queryInput) (gate.Operation, error) {
	op, err := planRun(r, runInput(in))
	op.SafeOnly = true
	return op, err
}

func planRun(r tool.Request, in runInput) (gate.Operation, error) {
	execution, err := in.Execution.execution()
	if err != nil {
		return gate.Operation{}, err
	}
	if err := in.check(r.Limits()); err != nil {
		return gate.Operation{}, err
	}
	targets, err := in.targets(r)
	if err != nil {
		return gate.Operation{}, err
	}
	targets.Concurrency = in.Concurrency
	targets.StopOnError = in.StopOnError
	targets.Reveal = in.Reveal
	targets.Timeout = time.Duration(in.TimeoutSeconds) * time.Second
	return gate.Operation{
		Effect: gate.Run{
			Targets:   targets,
			Text:      in.Command,
			Stdin:     in.Stdin,
			Cwd:       in.Cwd,
			Sudo:      in.Sudo,
			RunAs:     in.RunAs,
			Terminal:  in.TTY,
			Execution: execution,
			Env:       in.Env,
			Reason:    in.Reason,
		},
		Act: runAsJob(waitFor(in.WaitSeconds)),
	}, nil
}

type inspectInput struct {
	targetInput
	inspect.Question
	Sudo        bool `json:"sudo" doc:"Look as root; by default needs approval."`
	Reveal      bool `json:"reveal" doc:"Show secrets unmasked; needs approval."`
	Concurrency int  `json:"concurrency" min:"0" max:"256" hidden:"true"`
	StopOnError bool `json:"stopOnError" hidden:"true"`
	WaitSeconds *int `json:"waitSeconds" min:"0" max:"3600" hidden:"true"`
}

func planInspect(r tool.Request, in inspectInput) (gate.Operation, error) {
	targets, err := in.targets(r)
	if err != nil {
		return gate.Operation{}, err
	}
	targets.Concurrency = in.Concurrency
	targets.StopOnError = in.StopOnError
	targets.Reveal = in.Reveal
	return gate.Operation{
		Effect: gate.Inspect{Targets: targets, Question: in.Question, Sudo: in.Sudo},
		Act:    runAsJob(waitFor(in.WaitSeconds)),
	}, nil
}
