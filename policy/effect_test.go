package policy

import (
	"errors"
	"strings"
	"testing"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/policy/shell"
)

func TestEffects(t *testing.T) {
	rules := DefaultRules()
	for want, texts := range map[Effect][]string{
		EffectRead: {
			`grep -E 'a|b' log`, `du -sh /var/log/*`, "ls\nuptime # both", `cat ~/notes.txt`, `/usr/bin/cat a`,
			`echo "$HOME $USER $(hostname)"`, `n=5; tail -n $n a`, `LC_ALL=C TZ=Europe/Oslo ls`, `cd log && ls`,
			`[ ! -d /run ] || echo "$?"`, `wc -l < a >/dev/null 2>&1`, `ls | while read -r f; do wc -l "$f"; done`,
			`cd /srv/app; cat .gitlab-ci.yml`,
		},
		EffectSecret: {
			`cat /etc/sha''dow`, `echo "$TOKEN"`, `echo $x; x=1`, `cat < ~/.pgpass`, `cd ~ && cat .aws/*`,
			`for f in hosts shadow; do cat "/etc/$f"; done`, `f=/etc/shadow; cat $f`, `echo "$(cat .env)"`,
			`cat /proc/$$/environ`, `echo ~/.ssh/*`, `cd /etc/wireguard; cat wg0.conf`,
		},
		EffectChange: {
			`cat a > b`, `PATH=/tmp; ls`, `path=/tmp; ls`, `IFS=/; ls`, `LD_PRELOAD=x ls`, `PAGER=sh ls`, `TZ=/etc/x ls`,
			`for PATH in /tmp; do ls; done`, `read PATH`, `read -p x y`, `c=$(cat a); $c`, `/tmp/cat a`, `./ls`,
			`cat < /dev/tcp/example.com/80`, `o=-o; sort $o a b`, `for o in -r -ob; do sort "$o" a; done`,
			`o=-r; for i in 1 2; do sort "$o" a; o=-ob; done`, `sort -"$USER" a`, `sort -k"$USER" a`,
			`[ -v 'a[$(id)]' ]`, `[ 'a[$(id)]' -eq 1 ]`, `echo "$(touch a)"`, `x=$(touch a)`, `cat < "$(touch a)"`,
			`for i in $(touch a); do ls; done`, `if ls; then ls; else touch a; fi`, `while touch a; do ls; done`,
			`'docker ps'`, `docker '' ps`, `ps -o 'pid axe'`, `cd -`, `cat $?`,
			`for i in 1 2; do supervisorctl status; cd /tmp; done`, `cat /etc/shadow; touch a`,
		},
	} {
		for _, command := range texts {
			if got := rules.Judge(shellCommand(command)); got.Effect != want {
				t.Errorf("%s: %v (%s), want %v", command, got.Effect, got.Rating.Reason, want)
			}
		}
	}
}

func TestAnEffectLeavesTheRatingAlone(t *testing.T) {
	for _, command := range []string{`cat 'a'`, `ls *`, `LANG=C ls`, `/bin/ls`, `if ls; then ls; fi`, `x=1; ls`, `read x`} {
		if got := new(DefaultRules()).Judge(shellCommand(command)); got.Effect != EffectRead || got.Rating.Risk != Moderate {
			t.Errorf("%s: %v and %v, want read and moderate", command, got.Effect, got.Rating.Risk)
		}
	}
}

func TestTheUnprovenPartIsPointedAt(t *testing.T) {
	for command, want := range map[string]string{
		`ls | frobnicate -x 'a b' | wc`:   `frobnicate -x 'a b'`,
		`echo "$(uptime; touch a)"`:       `touch a`,
		`uptime && cat /etc/shadow`:       `cat /etc/shadow`,
		`ls; echo "$TOKEN"`:               `"$TOKEN"`,
		`LANG=C LD_PRELOAD=/tmp/x.so cat`: `LD_PRELOAD=/tmp/x.so`,
	} {
		got := new(DefaultRules()).Judge(shellCommand(command)).Unproven
		if got.Text != want || command[got.Start:got.End] != want {
			t.Errorf("%s: points at %+v, want %s", command, got, want)
		}
	}
	got := new(DefaultRules()).Judge(shellCommand(`uptime "a$HOME"`)).Unproven
	if !strings.Contains(got.Why, `"a$HOME"`) {
		t.Errorf("the reason %q does not name the word as it was written", got.Why)
	}
}

func TestAnEffectSparesTheApprovalAsTheKeysSay(t *testing.T) {
	const read, plain = `grep 'a b' /var/log/x`, `uptime`
	for _, c := range []struct {
		name   string
		change func(*Rules)
		text   string
		sudo   bool
		want   Decision
	}{
		{name: "by default", text: read, want: Allow},
		{name: "a secret", text: `cat '.env'`, want: Ask},
		{name: "proven_reads ask", change: func(r *Rules) { r.ProvenReads = "ask" }, text: read, want: Ask},
		{name: "and safe", change: func(r *Rules) { r.ProvenReads = "ask" }, text: plain, want: Allow},
		{name: "threshold safe", change: func(r *Rules) { r.Threshold = Safe }, text: read, want: Ask},
		{name: "and safe", change: func(r *Rules) { r.Threshold = Safe }, text: plain, want: Ask},
		{name: "blocked", change: func(r *Rules) { r.BlockedPatterns = []string{"grep *"} }, text: read, want: Deny},
		{name: "blocked by a variable", text: `p=grep; $p a b`, want: Deny, change: func(r *Rules) {
			r.BlockedPatterns = []string{"grep *"}
		}},
		{name: "protected", change: func(r *Rules) { r.ProtectedPaths = []string{"/var/log"} }, text: read, want: Ask},
		{name: "sudo", text: plain, sudo: true, want: Ask},
		{name: "root_reads", change: func(r *Rules) { r.RootReads = "allow" }, text: read, sudo: true, want: Allow},
		{name: "and a secret", change: func(r *Rules) { r.RootReads = "allow" }, text: "cat .env", sudo: true, want: Ask},
		{name: "a lax node", text: read, sudo: true, want: Allow, change: func(r *Rules) {
			r.Nodes = []NodeRule{{Glob: "w*", RootReads: "allow"}, {Glob: "*"}, {Glob: "db", RootReads: "ask"}}
		}},
		{name: "the strictest node", text: read, sudo: true, want: Ask, change: func(r *Rules) {
			r.Nodes = []NodeRule{{Glob: "w*", RootReads: "ask"}, {Glob: "*", RootReads: "allow"}}
		}},
	} {
		rules := DefaultRules()
		if c.change != nil {
			c.change(&rules)
		}
		command := shellCommand(c.text)
		command.Sudo = c.sudo
		if got := rules.DecideCommand("web", rules.Judge(command)); got != c.want {
			t.Errorf("%s, %s: %v, want %v", c.name, c.text, got, c.want)
		}
	}
}

func TestAFailedCheckAsks(t *testing.T) {
	rules := DefaultRules()
	failed := rules.Judge(shellCommand("cat notes")).Failed(errors.New("it is a link"))
	if got := rules.DecideCommand("web", failed); got != Ask || rules.Spares("web", failed) {
		t.Errorf("decision %v, want ask and not spared", got)
	}
	if got := rules.DecideCommand("web", Verdict{}); got != Deny {
		t.Errorf("the zero verdict: %v, want deny", got)
	}
}

func TestAnAllowedCommandMayBePipedIntoReadsOnly(t *testing.T) {
	rules := DefaultRules()
	rules.AllowedCommands = []string{"appctl status *"}
	for command, want := range map[string]Decision{
		`appctl status web 2>&1 | grep -E 'up|down' | cut -f1`: Allow,
		`appctl stop web | grep up`:                            Ask,
		`appctl status 'web' | grep up`:                        Ask,
		`appctl status * | grep up`:                            Ask,
		`A=b appctl status web | grep up`:                      Ask,
		`appctl status web <a | grep up`:                       Ask,
		`appctl status web | sh`:                               Ask,
		`appctl status web | appctl status web`:                Ask,
		`appctl status web | grep up; touch a`:                 Ask,
		`appctl status web | grep up && ls`:                    Ask,
		`appctl status web | grep "$TOKEN"`:                    Ask,
		`appctl status web | cat - notes`:                      Ask,
		`appctl status web | base64`:                           Ask,
		`echo y | appctl status web`:                           Ask,
	} {
		verdict := rules.Judge(shellCommand(command))
		if got := rules.DecideCommand("web", verdict); got != want {
			t.Errorf("%s: %v, want %v", command, got, want)
		}
		if rules.Spares("web", verdict) || rules.Script("web", verdict, "abc").Guarded {
			t.Errorf("%s counts as a read, or has a guard whose failure would run it again", command)
		}
	}
}

func TestWhatIsSentToEachKindOfShell(t *testing.T) {
	const asks, asWritten, own, sh = "asks", "as written", "a script", "a script for sh"
	rules := DefaultRules()
	for _, c := range []struct{ dialect, interpreter, text, want string }{
		{dialect: "posix", text: "uptime |  wc", want: asWritten},
		{dialect: "posix", text: "cat a", want: own},
		{dialect: "posix", interpreter: "server", text: "cat a", want: own},
		{dialect: "csh", text: "uptime |  wc", want: asWritten},
		{dialect: "csh", text: "cat a", want: sh},
		{dialect: "csh", text: "uptime  2>&1", want: sh},
		{dialect: "csh", text: "echo '!x'", want: asks},
		{dialect: "csh", interpreter: "server", text: "uptime", want: asWritten},
		{dialect: "csh", interpreter: "server", text: "cat a", want: asks},
		{dialect: "fish", text: "uptime |  wc", want: sh},
		{dialect: "fish", text: `echo '\'; touch a; echo \''`, want: asks},
		{dialect: "powershell", text: "ls", want: asks},
		{dialect: "unknown", text: "ls", want: asks},
	} {
		verdict := rules.Judge(Command{Text: c.text, Dialect: c.dialect, Interpreter: c.interpreter, Vouched: true})
		script := rules.Script("web", verdict, "abc")
		got := own
		switch {
		case rules.DecideCommand("web", verdict) != Allow:
			got = asks
		case script.NeedsSh:
			got = sh
		case script.Text == c.text:
			got = asWritten
		}
		if got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestAGlobOfHostsNeverCoversAMetadataService(t *testing.T) {
	rules := Rules{ProbeTargets: []string{"*"}}
	for _, host := range []string{
		"169.254.169.254", "169.254.169.254.", "2852039166", "0xa9fea9fe", "0251.0376.0251.0376", "169.254.43518",
		"169.0xfe.169.254", "::ffff:169.254.169.254", "::ffff:a9fe:a9fe", "::169.254.169.254", "64:ff9b::a9fe:a9fe",
		"fe80::1", "fd00:ec2::254", "100.100.100.200", "metadata.google.internal", "metadata", "instance-data",
	} {
		if rules.mayProbe(host) {
			t.Errorf("* covers %s", host)
		}
		if listed := (Rules{ProbeTargets: []string{host}}); !listed.mayProbe(host) {
			t.Errorf("%s is not allowed though it is written out", host)
		}
	}
}

func TestProbeTargetsMustHaveTheHost(t *testing.T) {
	rules := Rules{
		ProbeTargets: []string{"*.Example.com", "10.0.0.*", "::1"},
		Nodes: []NodeRule{
			{Glob: "db*", ProbeTargets: []string{"a", "b"}},
			{Glob: "db1", ProbeTargets: []string{"b"}},
			{Glob: "closed", ProbeTargets: []string{}},
		},
	}
	for pair, want := range map[string]bool{
		"web www.example.com": true, "web www.example.com.": true, "web 10.0.0.7": true, "web ::1": true,
		"web example.com": false, "web www.example.com.test": false, "web 10.0.0.example.net": false,
		"db2 a": true, "db1 a": false, "db1 b": true, "db2 10.0.0.7": false, "closed 10.0.0.7": false,
	} {
		node, host, _ := strings.Cut(pair, " ")
		own := rules.forNode(node)
		if got := own.mayProbe(host); got != want {
			t.Errorf("%s may probe %s: %v, want %v", node, host, got, want)
		}
	}
}

func TestMaskKeysFoldToTheStrictest(t *testing.T) {
	rules := Rules{MaskPatterns: []string{"a"}, Nodes: []NodeRule{
		{Glob: "dev*", MaskSecrets: new(false), MaskPatterns: []string{"b"}},
		{Glob: "*-eu", MaskSecrets: new(true)},
	}}
	for node, want := range map[string]bool{"web": true, "dev1": false, "dev-eu": true} {
		if got := rules.Masks(node); got != want {
			t.Errorf("%s is masked: %v, want %v", node, got, want)
		}
	}
	if got := strings.Join(rules.MaskPatternsFor("dev1"), " "); got != "a b" {
		t.Errorf("patterns %q, want both", got)
	}
}

func TestBadKeysOfReadsAreNamed(t *testing.T) {
	for want, rules := range map[string]Rules{
		"guardrail.proven_reads":           {ProvenReads: "yes"},
		"guardrail.mask_patterns":          {MaskPatterns: []string{"("}},
		"guardrail.probe_targets":          {ProbeTargets: []string{"example.com:443"}},
		"guardrail.nodes.db.root_reads":    {Nodes: []NodeRule{{Glob: "db", RootReads: "deny"}}},
		"guardrail.nodes.db.probe_targets": {Nodes: []NodeRule{{Glob: "db", ProbeTargets: []string{"10.0.0.0/8"}}}},
	} {
		bad, is := errors.AsType[*fault.BadSetting](rules.Validate())
		if !is || strings.Join(bad.Key, ".") != want {
			t.Errorf("got %v, want an error about %s", bad, want)
		}
	}
}

func FuzzJudge(f *testing.F) {
	for _, c := range nearMisses(f) {
		f.Add(c.Command)
	}
	rules := DefaultRules()
	f.Fuzz(func(t *testing.T, command string) {
		verdict := rules.Judge(shellCommand(command))
		for _, said := range []string{verdict.Unproven.Why, verdict.Unproven.Instead} {
			if said != text.Visible(said) {
				t.Fatalf("unfit reason %q", said)
			}
		}
		if !rules.Spares("web", verdict) {
			return
		}
		if _, err := shell.ParseScript(command); err != nil {
			t.Fatalf("spared, though it does not parse: %v", err)
		}
		script := rules.Script("web", verdict, "abc")
		if strings.Contains(script.Text, "\x00") {
			t.Fatalf("the stand-in of a computed word is sent: %q", script.Text)
		}
		if script.Guarded != verdict.CheckedOnNode {
			t.Fatalf("guarded %v, but checked on the node %v", script.Guarded, verdict.CheckedOnNode)
		}
		for _, wrapped := range []string{command + "\ntouch a", "touch a; " + command, "echo $(" + command + "\ntouch a)"} {
			if rules.Spares("web", rules.Judge(shellCommand(wrapped))) {
				t.Fatalf("%q is spared", wrapped)
			}
		}
	})
}
