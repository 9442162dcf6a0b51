package policy

import (
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
)

func shellCommand(text string) Command {
	return Command{Text: text, Dialect: "posix", Vouched: true, Probed: true}
}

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
		{func(c *Command) { c.BSD = true }, "getent passwd root", Moderate},
		{func(c *Command) { c.BSD = true }, "getent group", Moderate},
		{func(c *Command) { c.BSD = true }, "getent services ssh; id root", Safe},
		{func(c *Command) { c.Probed = false }, "getent passwd", Moderate},
		{func(c *Command) { c.Probed = false }, "ps -ef", Moderate},
		{func(c *Command) { c.Probed = false }, "ps aux", Safe},
		{func(c *Command) { c.Cwd = "/tmp" }, "supervisorctl status", Moderate},
		{func(c *Command) { c.Dialect = "csh" }, "uptime && df -h | grep -v tmpfs", Safe},
		{func(c *Command) { c.Dialect = "csh" }, "ls 2>&1", Moderate},
		{func(c *Command) { c.Dialect = "csh" }, "uniq a 2>/dev/null", Moderate},
		{func(c *Command) { c.Dialect = "csh" }, "echo a >>& /etc/passwd", Dangerous},
		{func(c *Command) { c.Dialect = "csh" }, "echo a >&! /dev/sda", Blocked},
		{func(c *Command) { c.Dialect, c.Vouched = "csh", false }, "ls", Moderate},
		{func(c *Command) { c.Interpreter = "server" }, "format C:", Moderate},
		{func(c *Command) { c.Interpreter, c.Vouched = "server", false }, "format C:", Blocked},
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
		"ls *.log":              `"*" is not plain text`,
		"ls\u202e":              `\u202e`,
		"sort -o a b":           `"-o" is not among its read-only options`,
		"cat /etc/shadow":       `"/etc/shadow" may hold secrets`,
		"chronyc makestep":      "sources, sourcestats",
		"rpm -q notes.rpm":      "manifest",
		"xfs_info -- --version": "even after --",
		"tee /dev/mem":          `changes the device "/dev/mem"`,
		"sudo reboot":           `"reboot" takes the machine down`,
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
		{"web", Command{Text: "touch a", Dialect: "csh", Vouched: true}, Allow},
		{"web", Command{Text: "touch a 2>&1", Dialect: "csh", Vouched: true}, Ask},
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

func TestWhatIsUnratedIsDenied(t *testing.T) {
	for _, enabled := range []bool{true, false} {
		rules := DefaultRules()
		rules.Enabled = enabled
		if got := rules.Decide("web", Rating{}, nil); got != Deny {
			t.Errorf("enabled %v: got %v, want deny", enabled, got)
		}
	}
	if got := *new(Decision); got != Deny {
		t.Errorf("the zero Decision is %v, want deny", got)
	}
	if err := new(Risk).UnmarshalText([]byte(Unrated.String())); err == nil {
		t.Error("unrated was accepted as a risk")
	}
}

func TestTheStricterDecisionWins(t *testing.T) {
	laxestFirst := []Decision{Allow, Ask, AskOperator, Deny}
	for i, a := range laxestFirst {
		for j, b := range laxestFirst {
			if got, want := a.Stricter(b), laxestFirst[max(i, j)]; got != want {
				t.Errorf("%v and %v: got %v, want %v", a, b, got, want)
			}
		}
	}
}

func TestAsRootSeesSudoInTheText(t *testing.T) {
	for text, want := range map[string]bool{
		"sudo systemctl reload nginx":          true,
		"ls && /usr/bin/doas reboot":           true,
		"echo a | sudo tee /etc/motd":          true,
		"echo $(pkexec id)":                    true,
		`sh -c 'su - -c "id"'`:                 true,
		"for a in b; do run0 ls; done":         true,
		"find . -exec sudo ls {} +":            true,
		"S=sudo; timeout 5 env A=1 $S ls":      true,
		"sudo -i":                              true,
		strings.Repeat("(", 100) + "sudo ls":   true,
		strings.Repeat("(", 100) + "ls":        false,
		"grep sudo /var/log/auth.log":          false,
		"echo 'a; sudo b'":                     false,
		"command -v sudo":                      false,
		"cat >notes <<'E'\nsudo reboot\nE\nls": false,
	} {
		for _, c := range []Command{shellCommand(text), {Text: text}} {
			if got := c.AsRoot(); got != want {
				t.Errorf("%.40q in dialect %q: got %v, want %v", text, c.Dialect, got, want)
			}
		}
	}
	for _, c := range []Command{{Text: "ls", Sudo: true}, {Text: "sh", Stdin: "sudo ls"}, {Text: "echo (sudo id)", Dialect: "fish"}} {
		if !c.AsRoot() {
			t.Errorf("%+v does not count as run as root", c)
		}
	}
}

// Stored approvals and tasks hold the digest.
func TestTheDigestOfUnchangedRulesStays(t *testing.T) {
	rules := DefaultRules()
	rules.Nodes = []NodeRule{{Glob: "w*", Threshold: new(Safe), AllowedCommands: []string{"halt"}}}
	want := digest.Sum([]byte(`[{"Enabled":true,"Threshold":"safe","Fallback":"deny","Approver":"client",` +
		`"BlockedPatterns":null,"ProtectedPaths":null,"AllowedCommands":null,"OwnPaths":null,` +
		`"Nodes":[{"Glob":"","Threshold":null,"Approver":"","AllowedCommands":["halt"]}]}]`))
	if got := rules.Digest("web"); got != want {
		t.Errorf("got %s, want %s", got, want)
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
		"":                                   func(*Rules) {},
		"guardrail.blocked_patterns":         func(r *Rules) { r.BlockedPatterns = []string{"a[z-a]"} },
		"guardrail.protected_paths":          func(r *Rules) { r.ProtectedPaths = []string{"srv"} },
		"guardrail.allowed_commands":         func(r *Rules) { r.AllowedCommands = []string{"*"} },
		"guardrail.nodes.[":                  func(r *Rules) { r.Nodes = []NodeRule{{Glob: "["}} },
		"guardrail.nodes.a.allowed_commands": func(r *Rules) { r.Nodes = []NodeRule{{Glob: "a", AllowedCommands: []string{"a; b"}}} },
	} {
		rules := DefaultRules()
		spoil(&rules)
		got := ""
		if err, ok := errors.AsType[*fault.BadSetting](rules.Validate()); ok {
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
	e := new(Rules).Exclusions()
	for _, glob := range slices.Concat(globs, e.Names, e.Paths, e.State) {
		if _, err := path.Match(glob, ""); err != nil {
			t.Errorf("%q: %v", glob, err)
		}
	}
}
