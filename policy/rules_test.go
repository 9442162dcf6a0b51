package policy

import (
	"errors"
	"path"
	"slices"
	"strings"
	"testing"
)

func shellCommand(text string) Command { return Command{Text: text, Dialect: "posix", Vouched: true} }

func TestRatingWeighsAllOfACommand(t *testing.T) {
	rules := DefaultRules()
	for _, tc := range []struct {
		change func(*Command)
		text   string
		want   Risk
	}{
		{func(c *Command) { c.Sudo = true }, "ls", Moderate},
		{func(c *Command) { c.Vouched = false }, "ls", Moderate},
		{func(c *Command) { c.BSD = true }, "id; ps -fe | head", Moderate},
		{func(c *Command) { c.BSD = true }, "ps aux | grep -e nginx", Safe},
		{func(c *Command) { c.Dialect = "unknown" }, "ls", Moderate},
		{func(c *Command) { c.Dialect = "unknown" }, "format C:", Blocked},
		{func(c *Command) { c.Dialect, c.Vouched = "cmd", false }, "ls; mkfs /dev/sda", Blocked},
		{func(c *Command) { c.Cwd = "/var/log" }, "grep -r error", Safe},
		{func(c *Command) { c.Cwd = "/srv/app" }, "grep -r error", Moderate},
		{func(c *Command) { c.Cwd = "/etc/ssl" }, "cat private/a", Moderate},
		{func(c *Command) { c.Cwd = "/root/.ssh" }, "ls", Moderate},
		{func(c *Command) { c.Cwd = "/dev" }, "head sda", Moderate},
		{func(c *Command) { c.Cwd = "/proc/1/cwd" }, "cat a", Moderate},
		{func(c *Command) { c.Cwd = "/var/lock" }, "cat ../a", Moderate},
		{func(c *Command) { c.Cwd = "logs" }, "ls", Moderate},
		{func(c *Command) { c.Cwd = "/etc" }, "echo >passwd", Dangerous},
		{func(c *Command) { c.Cwd = "/" }, "rm -rf *", Blocked},
		{func(c *Command) { c.Cwd = "/" }, "cd $HOME/a && rm -rf *", Dangerous},
		{func(c *Command) { c.Cwd = "/dev" }, "dd of=sda", Blocked},
		{func(c *Command) { c.Stdin = "rm -rf /" }, "wc -l", Safe},
		{func(c *Command) { c.Stdin = "rm -rf /" }, "cat >/tmp/notes", Moderate},
		{func(c *Command) { c.Stdin = "ls" }, "sh", Moderate},
		{func(c *Command) { c.Stdin = "ls\nrm -rf /\n" }, "bash -s", Blocked},
		{func(c *Command) { c.Stdin = "reboot" }, "cat | sudo sh", Dangerous},
		{func(c *Command) { c.Stdin = "reboot" }, "grep . | sh", Dangerous},
		{func(c *Command) { c.Stdin = "reboot" }, "ls; sh -c sh", Dangerous},
		{func(c *Command) { c.Stdin = "reboot" }, `eval "$(cat)"`, Dangerous},
		{func(c *Command) { c.Stdin = "/" }, "xargs rm -r", Blocked},
		{func(c *Command) { c.Stdin = "DROP TABLE users;" }, "psql app", Dangerous},
	} {
		c := shellCommand(tc.text)
		tc.change(&c)
		if got := rules.RateCommand(c); got.Risk != tc.want {
			t.Errorf("%+v: %v, want %v", c, got, tc.want)
		}
	}
}

func TestAFailedCdIsReckonedWith(t *testing.T) {
	for text, want := range map[string]Risk{
		"cd /var/log && grep -r a . | wc -l": Safe,
		"cd /var/log; grep -r a .":           Moderate,
		"cd /var/log && ls; grep -r a .":     Moderate,
		"cd /var/log && ls || grep -r a .":   Moderate,
		"ls || cd /var/log && grep -r a .":   Moderate,
		"ls | cd /var/log && grep -r a .":    Moderate,
		"cd /dev; cd /tmp; head sda":         Moderate,
	} {
		if got := rateAs("posix", text); got.Risk != want {
			t.Errorf("%s: %v, want %v", text, got, want)
		}
	}
}

func TestReasonsNameTheObstacle(t *testing.T) {
	for text, want := range map[string]string{
		"ls *.log":        `"*" is not plain text`,
		"ls\u202e":        `\u202e`,
		"sort -o a b":     `"-o" is not among its read-only options`,
		"cat /etc/shadow": `"/etc/shadow" may hold secrets`,
		"ip link":         "addr, addr show, route, route show",
		"sudo reboot":     `"reboot" takes the machine down`,
	} {
		if got := rateAs("posix", text); !strings.Contains(got.Reason, want) {
			t.Errorf("%s: %q lacks %q", text, got.Reason, want)
		}
	}
}

func TestBlockedPatterns(t *testing.T) {
	rules := DefaultRules()
	rules.BlockedPatterns = []string{"curl*", "docker rm *", "cat /srv/v[0-9]/?", "* | nc *", "sudo vim*", "*DROP DATABASE*", `del C:\app*`}
	for text, want := range map[string]bool{
		"curl https://example.com/a/b":    true,
		"ls && docker  rm web":            true,
		"sudo /usr/bin/docker 'rm' web":   true,
		`sh -c "ls; docker rm web"`:       true,
		"echo $(curl x)":                  true,
		"ls\ncat /srv/v1/a\nls":           true,
		"ls; tar c . | nc host 9; ls":     true,
		strings.Repeat("(", 100) + "curl": true,
		"docker ps":                       false,
		"grep curl log":                   false,
		"echo 'a; docker rm web'":         false,
		"cat /srv/v1/ab":                  false,
		"vim a":                           false,
	} {
		if _, got := rules.Block(Command{Text: text}); got != want || (rules.RateCommand(shellCommand(text)).Risk == Blocked) != want {
			t.Errorf("%q: blocked is %v, want %v", text, got, want)
		}
	}
	for _, c := range []Command{{Text: "vim a", Sudo: true}, {Text: "ls; vim a", Sudo: true}, {Text: "mysql", Stdin: "USE a;\nDROP DATABASE a;\n"}, {Text: `DEL c:\App\a`, Dialect: "cmd"}} {
		if got := rules.RateCommand(c); got.Risk != Blocked {
			t.Errorf("%+v: %v", c, got)
		}
	}
	rules.Enabled = false
	if _, blocked := rules.Block(Command{Text: "curl x"}); blocked {
		t.Error("a disabled guardrail blocked a command")
	}
}

func TestDecide(t *testing.T) {
	rules := DefaultRules()
	rules.AllowedCommands = []string{"systemctl reload app-*", "sudo nginx -t", "rm -rf /", "tail /srv/*", "touch *"}
	rules.Nodes = []NodeRule{
		{Glob: "dev-*", Threshold: new(Dangerous), AllowedCommands: []string{"reboot", "halt"}},
		{Glob: "*-db", Threshold: new(Safe), Approver: "operator"},
		{Glob: "dev-d?", Approver: "client", AllowedCommands: []string{"halt"}},
	}
	for _, tc := range []struct {
		node string
		c    Command
		want Decision
	}{
		{"web", shellCommand("ls"), Allow},
		{"web", shellCommand("mkdir a"), Ask},
		{"web", shellCommand("rm -rf /"), Deny},
		{"dev-1", shellCommand("mkdir a"), Allow},
		{"dev-1", shellCommand("rm -r a"), Ask},
		{"dev-db", shellCommand("ls"), AskOperator},
		{"dev-1", shellCommand("reboot"), Allow},
		{"dev-db", shellCommand("reboot"), AskOperator},
		{"dev-db", shellCommand("halt"), Allow},
		{"web", shellCommand("reboot"), Ask},
		{"web", shellCommand("systemctl reload app-1"), Allow},
		{"web", shellCommand("systemctl reload app-1 sshd"), Ask},
		{"web", shellCommand("systemctl reload app-1; reboot"), Ask},
		{"web", shellCommand("systemctl reload app-1|sh"), Ask},
		{"web", shellCommand("systemctl reload app-$(id)"), Ask},
		{"web", shellCommand("systemctl reloadx app-1"), Ask},
		{"web", shellCommand("touch a"), Allow},
		{"web", shellCommand("touch -m"), Ask},
		{"web", shellCommand("touch .."), Ask},
		{"web", shellCommand("touch /etc/nologin"), Ask},
		{"web", shellCommand("tail /srv/.env"), Ask},
		{"web", Command{Text: "touch a", Sudo: true}, Ask},
		{"web", Command{Text: "touch a", Cwd: "/etc"}, Ask},
		{"web", Command{Text: "touch a", Stdin: "x"}, Ask},
		{"web", Command{Text: "touch %A%", Dialect: "cmd"}, Ask},
		{"web", Command{Text: "nginx -t", Sudo: true}, Allow},
	} {
		for range 2 { // the order of the overrides makes no difference
			slices.Reverse(rules.Nodes)
			if got := rules.Decide(tc.node, rules.RateCommand(tc.c), &tc.c); got != tc.want {
				t.Errorf("%s %+v: %v, want %v", tc.node, tc.c, got, tc.want)
			}
		}
	}
	rules.Enabled = false
	if got := rules.Decide("web", Rating{Risk: Blocked}, nil); got != Allow {
		t.Errorf("disabled: %v", got)
	}
}

func TestDigestFollowsOnlyTheNodesOwnRules(t *testing.T) {
	before, after := DefaultRules(), DefaultRules()
	after.Nodes = []NodeRule{{Glob: "db-*", Approver: "operator"}}
	if before.Digest("web") != after.Digest("web") || before.Digest("db-1") == after.Digest("db-1") {
		t.Error("an override must change the digest of its nodes, and of no others")
	}
	if after.ProtectedPaths = []string{"/srv"}; before.Digest("web") == after.Digest("web") {
		t.Error("protected_paths must change every digest")
	}
}

func TestValidateNamesTheKey(t *testing.T) {
	for key, spoil := range map[string]func(*Rules){
		"":                         func(*Rules) {},
		"blocked_patterns":         func(r *Rules) { r.BlockedPatterns = []string{"a[z-a]"} },
		"protected_paths":          func(r *Rules) { r.ProtectedPaths = []string{"srv"} },
		"allowed_commands":         func(r *Rules) { r.AllowedCommands = []string{"*"} },
		"nodes.[":                  func(r *Rules) { r.Nodes = []NodeRule{{Glob: "["}} },
		"nodes.a.allowed_commands": func(r *Rules) { r.Nodes = []NodeRule{{Glob: "a", AllowedCommands: []string{"a; b"}}} },
	} {
		rules := DefaultRules()
		spoil(&rules)
		got := ""
		if err, ok := errors.AsType[*RuleError](rules.Validate()); ok {
			got = strings.Join(err.Key, ".")
		}
		if got != key {
			t.Errorf("the error names %q, want %q", got, key)
		}
	}
}

// A malformed glob matches nothing, and so would switch its rule off unseen.
func TestTablesAreWellFormed(t *testing.T) {
	globs := slices.Concat(secretNames, secretDirs, secretPaths, systemPaths, openTrees)
	for _, glob := range globs {
		if glob != strings.ToLower(glob) {
			t.Errorf("%q is not in lower case", glob)
		}
	}
	names, _, _ := new(Rules).Hidden()
	for _, glob := range append(globs, names...) {
		if _, err := path.Match(glob, ""); err != nil {
			t.Errorf("%q: %v", glob, err)
		}
	}
}
