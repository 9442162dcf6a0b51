package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"xops/internal/config"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
)

// maxCheckLine is above the largest request that the server takes by default.
const maxCheckLine = 16 << 20

// PolicyCheck is `xops policy check`.
func PolicyCheck(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "policy check", "'COMMAND'",
		"Prints a command's rating, the reason, the effect and the decision.\n"+
			"It runs nothing and connects nowhere.\n"+
			"Without a configuration file it uses the default rules.",
		"xops policy check 'ps aux | grep nginx'")
	load := f.configFlag()
	// Where the server would probe, take it to find Linux and a POSIX shell.
	check := policyCheck{command: policy.Command{Dialect: sshx.DialectPosix, Vouched: true, Probed: true}}
	f.StringVar(&check.node, "node", "", "apply the rules and the interpreter of the node `NAME`")
	jsonl := f.Bool("jsonl", false, `read {"command","dialect"} lines and write a JSON verdict for each`)
	f.StringVar(&check.dialect, "dialect", "",
		"read the command as `DIALECT`: "+dialectNames()+" (default: the node's, or posix)")
	f.BoolVar(&check.command.Sudo, "sudo", false, "rate it as run with sudo")
	f.StringVar(&check.command.Cwd, "cwd", "", "rate it as run in `DIR`")
	f.StringVar(&check.command.Stdin, "stdin", "", "rate it with `TEXT` as its input")
	operands, err := f.parse(args, 0, 1)
	if err != nil {
		return err
	}
	hasCommand := len(operands) == 1
	if hasCommand == *jsonl {
		return Usagef("give one command in quotes, or --jsonl; see `%s --help`", f.Name())
	}

	conf, err := load()
	isDefaultFile := f.Lookup("config").Value.String() == ""
	switch {
	case err == nil:
		if err := check.configure(conf); err != nil {
			return err
		}
	case isDefaultFile && lacksDefaultConfig(err):
		check.rules = new(policy.DefaultRules())
	default:
		return err
	}
	if *jsonl {
		return check.printLines(env)
	}
	return check.printOne(env, operands[0])
}

func dialectNames() string { return strings.Join(sshx.Dialects(), ", ") }

// lacksDefaultConfig reports whether loading failed because there is no file, or no home directory for one.
func lacksDefaultConfig(loadErr error) bool {
	_, homeErr := config.DefaultPath()
	return homeErr != nil || errors.Is(loadErr, fs.ErrNotExist)
}

// A policyCheck is all that a rating depends on, but for the command's text.
type policyCheck struct {
	rules   *policy.Rules
	node    string
	dialect string // from the flag
	command policy.Command
}

// configure takes the rules from conf, and what it says of the node's shell.
func (p *policyCheck) configure(conf *config.Config) error {
	p.rules = conf.Rules
	if p.node == "" {
		return nil
	}
	node, err := conf.Nodes.Resolve(p.node)
	if err != nil {
		return Usagef("%w", err)
	}
	p.node = node.ID
	shell := command.Shell{Interpreter: node.Execution.Interpreter, Dialect: node.Execution.Dialect}
	p.command.Interpreter = shell.Interpreter
	if shell.Interpreter == "server" || shell.Dialect != "" {
		// The server does not probe such a node.
		p.command.Probed = false
		p.command.Dialect = sshx.DialectUnknown
	}
	if language := shell.Language(); language != "" {
		p.command.Dialect = language
	}
	return nil
}

// commandFor returns the command to rate. dialect is empty unless a line of input names one.
func (p *policyCheck) commandFor(text, dialect string) (policy.Command, error) {
	dialect = cmp.Or(dialect, p.dialect)
	if dialect != "" && !slices.Contains(sshx.Dialects(), dialect) {
		return policy.Command{}, fmt.Errorf("unknown dialect %.40q; use one of %s", dialect, dialectNames())
	}
	c := p.command
	c.Text = text
	c.Dialect = cmp.Or(dialect, c.Dialect)
	return c, nil
}

// A checkResult is one line of --jsonl.
type checkResult struct {
	policy.Rating
	Effect        string `json:"effect"`
	Decision      string `json:"decision"`
	CheckedOnNode bool   `json:"checkedOnNode"`
}

// judge goes the server's way, which refuses what is blocked before it learns the dialect.
func (p *policyCheck) judge(c policy.Command) checkResult {
	v := p.rules.Judge(c)
	if rating, blocked := p.rules.Block(c); blocked {
		v = policy.Verdict{Rating: rating}
	}
	return checkResult{
		Rating:        v.Rating,
		Effect:        v.Effect.String(),
		Decision:      p.rules.DecideCommand(p.node, v).String(),
		CheckedOnNode: v.CheckedOnNode,
	}
}

func (p *policyCheck) printOne(env *Env, text string) error {
	c, err := p.commandFor(text, "")
	if err != nil {
		return Usagef("%w", err)
	}
	result := p.judge(c)
	if result.CheckedOnNode {
		result.Effect += ", checked on the node"
	}
	_, err = fmt.Fprintf(env.Stdout, "risk:     %s\nreason:   %s\neffect:   %s\ndecision: %s\n",
		result.Risk, result.Reason, result.Effect, result.Decision)
	return err
}

// printLines rates each line of standard input.
func (p *policyCheck) printLines(env *Env) error {
	lines := bufio.NewScanner(env.Stdin)
	lines.Buffer(nil, maxCheckLine)
	number := 0
	for lines.Scan() {
		number++
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		if err := p.printLine(env, line, number); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return Usagef("line %d is longer than %d MiB; put each command on a line of its own", number+1, maxCheckLine>>20)
	}
	return lines.Err()
}

func (p *policyCheck) printLine(env *Env, line []byte, number int) error {
	var asked struct {
		Command *string
		Dialect string
	}
	if err := json.Unmarshal(line, &asked); err != nil || asked.Command == nil {
		return Usagef(`line %d is not a JSON object with a command; write {"command":"ls","dialect":"posix"}`, number)
	}
	c, err := p.commandFor(*asked.Command, asked.Dialect)
	if err != nil {
		return Usagef("line %d: %w", number, err)
	}
	return printJSON(env.Stdout, p.judge(c))
}
