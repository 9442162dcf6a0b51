package tools

import (
	"cmp"
	"context"
	"errors"
	"time"

	"xops/internal/base/fault"
	"xops/mcp"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
)

const (
	maxCommandBytes = 64 << 10
	maxStdinBytes   = 1 << 20
	maxCwdBytes     = 4096
	defaultWait     = 45 * time.Second // clients give up near 60 s

)

func commandTools() []tool {
	return []tool{
		define(spec{
			name: "ssh_query", pkg: "ssh", access: Read, hints: mcp.Hints{ReadOnly: true},
			description: "Run a read-only shell command without approval, such as `df -h` or `ps aux | grep nginx | head`. " +
				"Only plain words joined by | && || ; pass: no quotes, globs, variables or secret files. " +
				"For logs, services, ports and searches use xops_inspect. Results are as for xops_ssh_run.",
		}, planQuery),
		define(spec{
			name: "inspect", pkg: "ssh", access: Read, hints: mcp.Hints{ReadOnly: true},
			description: "Look at Linux hosts without approval. kind: facts (OS, load, memory, disks), service (status of unit, or all failed ones), " +
				"logs (the journal), ports (listening), search (lines matching pattern in a file, or under a directory in /var/log; other directories need approval), " +
				"find (files under path). Secret files are left out.",
		}, planInspect),
		define(spec{
			name: "ssh_run", pkg: "ssh", access: Write, hints: mcp.Hints{Destructive: true},
			description: "Run a shell command or script, with no terminal. Anything not provably read-only needs approval. " +
				"Returns status, exitCode and output (stdout and stderr; both ends if over 32,000 characters). " +
				"Status running gives a jobID for xops_job_status. Outcome unknown means it may have run: check before repeating.",
		}, planRun),
		define(spec{
			name: "job_status", pkg: "ssh", access: Both, hints: mcp.Hints{ReadOnly: true},
			description: "Wait for a command's job and read its result or a page of its output. Without jobID, list the jobs.",
		}, planJobStatus),
		define(spec{
			name: "job_cancel", pkg: "ssh", access: Both, hints: mcp.Hints{Idempotent: true},
			description: "Stop a job's processes (TERM, then KILL after 5 s). stopConfirmed says whether their end was seen.",
		}, planJobCancel),
	}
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
	Stdin string `json:"stdin" doc:"Default: empty."`
	Sudo  bool   `json:"sudo" doc:"Run as root. Use this, not sudo in the command."`
}

// queryInput takes what runInput does, so that a refusal can give its reason,
// but does not list what is never safe.
type queryInput struct {
	commandInput
	Stdin string `json:"stdin" hidden:"true"`
	Sudo  bool   `json:"sudo" hidden:"true"`
}

type executionInput struct {
	Interpreter string     `json:"interpreter" enum:"bash,sh,zsh,fish,powershell,pwsh,cmd,server"`
	Dialect     string     `json:"launchDialect" enum:"posix,fish,powershell,cmd,unknown"`
	Alias       string     `json:"launch_dialect" hidden:"true"`
	Login       loginInput `json:"login"`
}

// loginInput is listed as a boolean, and also takes null and three words.
type loginInput struct{ Value *bool }

func (loginInput) JSONSchema() string { return `{"type":"boolean"}` }

func (l *loginInput) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case `true`, `"enabled"`:
		l.Value = new(true)
	case `false`, `"disabled"`:
		l.Value = new(false)
	case `null`, `"inherit"`:
	default:
		return errors.New(`login must be true, false, null, "enabled", "disabled" or "inherit"`)
	}
	return nil
}

func (e *executionInput) execution() (sshx.Execution, error) {
	if e == nil {
		return sshx.Execution{}, nil
	}
	if e.Dialect != "" && e.Alias != "" && e.Dialect != e.Alias {
		return sshx.Execution{}, fault.New(fault.InvalidExecution, "launchDialect and launch_dialect disagree; give one of them")
	}
	out := sshx.Execution{Interpreter: e.Interpreter, Dialect: cmp.Or(e.Dialect, e.Alias), Login: e.Login.Value}
	if err := out.Validate(); err != nil {
		return out, fault.New(fault.InvalidExecution, "%w", err)
	}
	return out, nil
}

func (in runInput) check(limits Limits) error {
	switch {
	case in.Command == "":
		return fault.New(fault.InvalidArguments, "command is empty; give the text to run")
	case len(in.Command) > maxCommandBytes:
		return fault.New(fault.InvalidArguments, "command has %d bytes, and %d is the limit; pass the script as stdin to `sh -s`", len(in.Command), maxCommandBytes)
	case len(in.Stdin) > maxStdinBytes:
		return fault.New(fault.InvalidArguments, "stdin has %d bytes, and %d is the limit; put the data in a file on the node", len(in.Stdin), maxStdinBytes)
	case len(in.Cwd) > maxCwdBytes:
		return fault.New(fault.InvalidArguments, "cwd is longer than any path can be; give at most %d bytes", maxCwdBytes)
	case float64(in.TimeoutSeconds) > limits.JobTimeout.Seconds():
		return fault.New(fault.InvalidArguments, "timeoutSeconds is above mcp.job_timeout; give at most %.0f", limits.JobTimeout.Seconds())
	}
	return nil
}

func planQuery(ctx context.Context, r *request, in queryInput) (*operation, error) {
	op, err := planRun(ctx, r, runInput(in))
	if err == nil {
		op.safeOnly = true
	}
	return op, err
}

func planRun(ctx context.Context, r *request, in runInput) (*operation, error) {
	execution, err := in.Execution.execution()
	if err = cmp.Or(err, in.check(r.Limits)); err != nil {
		return nil, err
	}
	f, err := newFleet(r, in.targetInput)
	if err != nil {
		return nil, err
	}
	f.wait, f.timeout = waitFor(in.WaitSeconds), time.Duration(in.TimeoutSeconds)*time.Second
	f.concurrency, f.stopOnError = in.Concurrency, in.StopOnError
	summary := policy.Summary{Command: in.Command, Sudo: in.Sudo}
	if in.Cwd != "" {
		summary.Facts = append(summary.Facts, policy.Fact{Label: "Working directory", Value: in.Cwd})
	}
	if in.Stdin != "" {
		summary.Facts = append(summary.Facts, policy.Fact{Label: "Standard input", Value: in.Stdin, Content: true})
	}
	asked := policy.Command{Text: in.Command, Stdin: in.Stdin, Cwd: in.Cwd, Sudo: in.Sudo}
	if rating, blocked := r.Rules.Block(asked); blocked {
		return f.blocked(summary, rating), nil
	}

	// Nodes with the same shell share one rating.
	rate := memo(func(plan command.Shell) policy.Rated {
		c := asked
		c.Dialect, c.Vouched, c.BSD = plan.Language(), plan.Vouched, plan.BSD
		v := policy.Rated{Rating: r.Rules.RateCommand(c), Command: &c}
		if plan.Interpreter == "server" && !plan.Vouched && c.Dialect != "unknown" {
			anyShell := c
			anyShell.Dialect = "unknown"
			v.Rating = v.Rating.Max(r.Rules.RateCommand(anyShell))
		}
		if c.Dialect == "fish" && v.Rating.Risk == policy.Moderate {
			v.Rating.Reason += ` (execution {"interpreter":"sh"} has it read as POSIX text)`
		}
		return v
	})
	return f.plan(ctx, summary, func(ctx context.Context, n *sshx.Node) (command.Command, policy.Rated, error) {
		plan, err := r.svc.Commands.Shell(ctx, n, execution)
		if err != nil {
			return command.Command{}, policy.Rated{}, err
		}
		v := rate(plan)
		return command.Command{Shell: plan, Text: in.Command, Stdin: in.Stdin, Cwd: in.Cwd, Sudo: in.Sudo, Safe: v.Rating.Risk == policy.Safe}, v, nil
	})
}

func waitFor(seconds *int) time.Duration {
	if seconds == nil {
		return defaultWait
	}
	return time.Duration(*seconds) * time.Second
}
