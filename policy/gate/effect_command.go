package gate

import (
	"context"
	"sync"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/internal/base/text"
	"xops/policy"
	"xops/policy/describe"
	"xops/policy/inspect"
	"xops/sshx"
	"xops/sshx/command"
)

// Run is the effect of running a caller's text.
type Run struct {
	Targets
	Text, Stdin, Cwd string
	Sudo             bool
	RunAs            string // another account than root for sudo to lead to, whether or not Sudo is set
	Terminal         bool
	Execution        Execution
	Env              map[string]string // a value may hold masks that the caller was shown on each node
	Reason           string            // the caller's own words for the approver
}

// Execution is the caller's choice of shell. An empty field is left to the node.
type Execution struct {
	Interpreter, Dialect string
	Login                *bool
}

func (e Run) propose(ctx context.Context, look *Look) (*proposal, error) {
	e.Sudo = e.Sudo || e.RunAs != ""
	if e.RunAs == "root" {
		e.RunAs = "" // so that it works however the node becomes root
	}
	if err := e.check(); err != nil {
		return nil, err
	}
	asked := policy.Command{Text: e.Text, Stdin: e.Stdin, Cwd: e.Cwd, Sudo: e.Sudo, RunAs: e.RunAs}
	look.summary.Command = e.Text
	look.summary.Sudo = asked.AsRoot()
	look.summary.RunAs = e.RunAs
	look.summary.addReason(e.Reason)
	if e.Terminal {
		look.summary.onTerminal = true
		look.summary.addFact("Terminal", "yes: the caller can then ask to type into it")
	}
	if e.Cwd != "" {
		look.summary.addFact("Working directory", e.Cwd)
	}
	if e.Stdin != "" {
		look.summary.addContent("Standard input", e.Stdin)
	}
	fleet, err := look.newFleet(e.Targets)
	if err != nil {
		return nil, err
	}
	execution := sshx.Execution(e.Execution)
	if execution.Login != nil {
		execution.Login = new(*execution.Login) // the tool still has its own pointer
	}
	if err := execution.Validate(); err != nil {
		return nil, fault.New(fault.InvalidExecution, "%w", err)
	}
	rules := look.snapshot.Rules
	if blocked, is := rules.Block(asked); is {
		return fleet.refused(blocked), nil
	}

	variables, err := fleet.newVariables(e.Env)
	if err != nil {
		return nil, err
	}
	least := variables.rate(rules, asked)
	look.recallFailedCheck()
	judge := onceEach(func(shell command.Shell) step {
		s := look.judge(inShell(asked, shell))
		if least.Risk != policy.Unrated {
			s = s.unproven(least, "its variables")
		}
		if e.Terminal { // where even a pager can start a shell
			s = s.unproven(policy.Rating{Risk: policy.Moderate, Reason: "gets a terminal"}, "what is typed into it")
		}
		return s
	})
	fleet.prepare = func(ctx context.Context, n *sshx.Node) (step, error) {
		shell, err := look.gate.options.Commands.Shell(ctx, n, execution)
		if err != nil {
			return step{}, err
		}
		s := judge(shell)
		s.rating.spared = rules.Spares(n.ID, *s.rating.verdict)
		s.command = command.Command{Shell: shell, Text: e.Text, Stdin: e.Stdin, Cwd: e.Cwd, Sudo: e.Sudo, RunAs: e.RunAs, Terminal: e.Terminal}
		s.command.Env, s.secrets = variables.on(n)
		if s.effect == policy.EffectChange || len(s.rating.verdict.Probes) > 0 {
			return s, refuseMasks(asked)
		}
		return s, nil
	}
	return fleet.propose(ctx)
}

// accountName admits the names of local and of directory accounts, but no number
// after a #, which sudo would take for an ID.
var accountName = lazy.Compile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}\$?$`)

func (e Run) check() error {
	switch {
	case e.RunAs != "" && !accountName.MatchString(e.RunAs):
		return fault.New(fault.InvalidArguments, "runAs is not the name of an account; give one such as postgres")
	case e.Terminal && e.Fleet:
		return fault.New(fault.InvalidArguments, "tty takes one node, since each would ask its own questions; give nodeID")
	}
	return nil
}

func inShell(c policy.Command, shell command.Shell) policy.Command {
	c.Interpreter = shell.Interpreter
	c.Dialect = shell.Language()
	c.Vouched = shell.Vouched
	c.Probed = shell.Probed
	c.BSD = shell.BSD
	return c
}

// judge begins the step of every node that has the shell of c.
func (l *Look) judge(c policy.Command) step {
	rules := l.snapshot.Rules
	v := rules.Judge(c)
	if l.summary.FailedCheck != (FailedCheck{}) {
		v = l.summary.FailedCheck.applyTo(v)
	}
	return step{rating: rating{Rating: v.Rating, verdict: &v}, effect: v.Effect, does: describe.Command(rules, c, v)}
}

// unproven returns the step as a change that no proof and no allowed_commands
// holds for, because of something beside its text.
func (s step) unproven(least policy.Rating, because string) step {
	v := policy.Verdict{Rating: s.rating.Max(least), Unproven: s.rating.verdict.Unproven}
	does := s.does + "; but " + because + " can change that"
	return step{rating: rating{Rating: v.Rating, verdict: &v}, effect: v.Effect, does: does}
}

// Inspect is the effect of asking nodes a typed question. The script that
// answers it is our own, so it is rated by what it reads.
type Inspect struct {
	Targets
	Question inspect.Question
	Sudo     bool
}

// resolveTimeout bounds finding where the path of a question leads.
const resolveTimeout = 15 * time.Second

func (e Inspect) propose(ctx context.Context, look *Look) (*proposal, error) {
	question, rules := e.Question, look.snapshot.Rules
	look.summary.Sudo = e.Sudo
	if err := question.Check(); err != nil { // first, since the log has no room for a field past its limit
		return nil, err
	}
	asked, _ := text.JSON(question) // strings and numbers always encode
	look.summary.Command = "inspect " + string(asked)
	if question.Walks() {
		look.summary.Paths = []string{question.Path}
	}
	fleet, err := look.newFleet(e.Targets)
	if err != nil {
		return nil, err
	}

	script := onceEach(func(root inspect.Root) string { return question.Script(rules, root) })
	fleet.prepare = func(ctx context.Context, n *sshx.Node) (step, error) {
		shell, err := look.posixShell(ctx, n)
		if err != nil {
			return step{}, err
		}
		var s step
		var root inspect.Root
		if question.Walks() {
			root, s, err = e.locate(ctx, look, n, shell)
			if err != nil {
				return step{}, err
			}
		}
		s.command = command.Command{Shell: shell, Text: script(root), Sudo: e.Sudo}
		s.searchedFile = question.SearchedFile(root)
		s.rating.Rating = question.Rate(rules, root).Max(s.rating.Rating)
		s.rating.spared = e.Sudo && s.rating.Risk == policy.Safe && rules.SparesRootReads(n.ID)
		s.effect, s.does = e.effect(s.rating.Risk)
		return s, nil
	}
	return fleet.propose(ctx)
}

// effect names and describes an inspection, given its risk without sudo.
func (e Inspect) effect(risk policy.Risk) (policy.Effect, string) {
	switch {
	case risk != policy.Safe && e.Sudo:
		return policy.EffectSecret, "reads where secrets may be, as root"
	case risk != policy.Safe:
		return policy.EffectSecret, "reads where secrets may be"
	case e.Sudo:
		return policy.EffectRootRead, "reads as root"
	}
	return policy.EffectRead, "only reads"
}

func (l *Look) posixShell(ctx context.Context, n *sshx.Node) (command.Shell, error) {
	shell, err := l.gate.options.Commands.Shell(ctx, n, sshx.Execution{Interpreter: "sh", Login: new(false)})
	if fault.Is(err, fault.InvalidExecution) {
		return shell, fault.New(fault.InspectUnavailable, "%s has no POSIX shell to look with; use a command or the file tools", n.ID)
	}
	return shell, err
}

// locate finds where a search starts, and begins the step with what that
// showed. It follows links as the account if sudo must wait for approval.
func (e Inspect) locate(ctx context.Context, look *Look, n *sshx.Node, shell command.Shell) (inspect.Root, step, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	named := e.Question.Path
	asRoot := e.Sudo && look.sparesRootReads(n)
	script := command.Command{Shell: shell, Text: inspect.RootScript(named), Sudo: asRoot}
	output, result := look.gate.options.Commands.Run(ctx, n, script)
	if result.Outcome == command.NotStarted {
		return inspect.Root{}, step{}, result.Err
	}
	root, understood := inspect.ParseRoot(output)
	if !understood || !result.OK() || result.Cut {
		return inspect.Root{}, step{}, fault.New(fault.InspectFailed, "%s did not say where %q leads; try again", n.ID, named)
	}

	s := step{state: root.Path, rating: rating{Rating: look.rateSight(named, root.Path)}}
	if !root.Missing || e.Sudo && !asRoot { // root may find what the account cannot
		return root, s, nil
	}
	s.doomed = fault.New(fault.NotFound, "%q is no file or directory that the account can reach on %s; check the path, or set sudo", named, n.ID)
	if s.rating.Risk == policy.Safe {
		return inspect.Root{}, step{}, s.doomed
	}
	return root, s, nil
}

// onceEach calls f once for each key, so that like nodes of a fleet share the work.
func onceEach[K comparable, V any](f func(K) V) func(K) V {
	var results sync.Map
	return func(key K) V {
		result, _ := results.LoadOrStore(key, sync.OnceValue(func() V { return f(key) }))
		return result.(func() V)()
	}
}
