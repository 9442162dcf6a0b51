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

var dialects = []string{"posix", "fish", "powershell", "cmd", "unknown"}

// PolicyCheck is `xops policy check`.
func PolicyCheck(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "policy check", "'COMMAND'",
		"Prints a command's rating, the reason and the decision. It runs nothing and connects nowhere.\nWithout a configuration file it uses the default rules.",
		"xops policy check 'ps aux | grep nginx'")
	load := f.configFlag()
	c := policy.Command{Vouched: true}
	node := f.String("node", "", "apply the rules and the interpreter of the node `NAME`")
	jsonl := f.Bool("jsonl", false, `read {"command","dialect"} lines and write {"risk","reason"} lines`)
	f.StringVar(&c.Dialect, "dialect", "", "read the command as `DIALECT`: "+strings.Join(dialects, ", ")+" (default: the node's, or posix)")
	f.BoolVar(&c.Sudo, "sudo", false, "rate it as run with sudo")
	f.StringVar(&c.Cwd, "cwd", "", "rate it as run in `DIR`")
	f.StringVar(&c.Stdin, "stdin", "", "rate it with `TEXT` as its input")
	operands, err := f.parse(args, 0, 1)
	if err != nil {
		return err
	}
	if *jsonl == (len(operands) == 1) {
		return Usagef("give one command in quotes, or --jsonl; see `%s --help`", f.Name())
	}

	rules := new(policy.DefaultRules())
	_, homeless := config.DefaultPath()
	switch conf, err := load(); {
	case err == nil:
		rules = conf.Rules
		if *node != "" {
			n, err := conf.Nodes.Resolve(*node)
			if err != nil {
				return UsageError{err}
			}
			*node, c.Dialect = n.ID, cmp.Or(c.Dialect, configuredLanguage(n.Execution))
		}
	case f.Lookup("config").Value.String() != "", homeless == nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}

	if *jsonl {
		return checkLines(env, rules, c)
	}
	c.Text = operands[0]
	rating, err := rate(rules, &c)
	if err != nil {
		return UsageError{err}
	}
	_, err = fmt.Fprintf(env.Stdout, "risk:     %s\nreason:   %s\ndecision: %s\n", rating.Risk, rating.Reason, rules.Decide(*node, rating, &c))
	return err
}

// configuredLanguage is "" where only a probe could tell.
func configuredLanguage(e sshx.Execution) string {
	if e.Interpreter == "server" && e.Dialect == "" {
		return "unknown"
	}
	return command.Shell{Interpreter: e.Interpreter, Dialect: e.Dialect}.Language()
}

// rate goes the server's way: first what is blocked in any dialect, then the rating.
func rate(rules *policy.Rules, c *policy.Command) (policy.Rating, error) {
	if c.Dialect = cmp.Or(c.Dialect, "posix"); !slices.Contains(dialects, c.Dialect) {
		return policy.Rating{}, fmt.Errorf("unknown dialect %.40q; use one of %s", c.Dialect, strings.Join(dialects, ", "))
	}
	if rating, blocked := rules.Block(*c); blocked {
		return rating, nil
	}
	return rules.RateCommand(*c), nil
}

func checkLines(env *Env, rules *policy.Rules, base policy.Command) error {
	lines := bufio.NewScanner(env.Stdin)
	lines.Buffer(nil, maxCheckLine)
	n := 1
	for ; lines.Scan(); n++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		var in struct {
			Command *string
			Dialect string
		}
		if err := json.Unmarshal(line, &in); err != nil || in.Command == nil {
			return Usagef(`line %d is not a JSON object with a command; write {"command":"ls","dialect":"posix"}`, n)
		}
		c := base
		c.Text, c.Dialect = *in.Command, cmp.Or(in.Dialect, base.Dialect)
		rating, err := rate(rules, &c)
		if err != nil {
			return Usagef("line %d: %w", n, err)
		}
		if err := printJSON(env.Stdout, rating); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return Usagef("line %d is longer than %d MiB; put each command on a line of its own", n, maxCheckLine>>20)
	}
	return lines.Err()
}
