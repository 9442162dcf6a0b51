//go:build unix

package policy

import (
	"strings"
	"testing"

	"xops/internal/base/digest"
)

func TestNoWordIsMadeFromASecret(t *testing.T) {
	onEachShell(t, func(n *node) {
		line := "password=Xk" + digest.Random(8) + "\n"
		key, _ := madeUpKey()
		n.write("app.ini", "port=80\n"+line)
		n.write("big.log", strings.Repeat("a line\n", 50000)+line)
		n.write("blob", key)
		for _, text := range []string{
			`ls "$(cat app.ini)" 2>&1 | rev`,
			`echo "$(tail -n 3 blob | head -n 1)"`,
			`for w in $(tail -n 1 big.log); do echo "$w"; done`,
			`x=$(cut -d= -f2 app.ini); basename "$x" 1`,
			`while IFS== read -r k v; do ls "$v" 2>&1 | rev; done < app.ini`,
			`cat app.ini | xargs -n 1 basename`,
			`cut -c10,11,12 --output-delimiter=' ' app.ini`,
		} {
			if got := n.wantRefused(text, "holds a secret"); got.output != "" {
				n.Errorf("%s released %q", text, got.output)
			}
		}
	})
}

func TestACheckedSubstitutionKeepsItsOutputAndStatus(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.write("a", "one\n\ntwo\n\n")
		for _, text := range []string{
			`x=$(grep three a); echo "$? [$x]"; x=$(cat a); echo "$? [$x]"`,
			`sh -e -c 'echo "$(grep -c three a)"'`,
			`echo "$(echo "$(head -n 1 a)" $(cat a))"`,
		} {
			got := n.run(text)
			if want := n.start(text); got.asks || got.output != want {
				n.Errorf("%s: printed %q and asks %v (%s); want %q", text, got.output, got.asks, got.why, want)
			}
		}
	})
}

func TestADirectoryIsNoInput(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.rules.ProtectedPaths = []string{n.home + "/app/config"}
		n.write("app/config", "hidden\n")
		n.write("other/config", "open\n")
		n.wantRefused(`diff /dev/stdin other/config < app`, "directory")
		n.wantRefused(`ls -R /dev/stdin/ < app`, "directory")
	})
}

func TestADetourAroundTheGuardsIsNotProven(t *testing.T) {
	rules := DefaultRules()
	for _, text := range []string{
		`{ cat app.ini >&2 | true; } 2>&1 | base64`,
		`{ tail -n 3 >&2 | true; } < blob`,
		`sh -c 'cat app.ini >&2 | true' 2>&1 | rev`,
		`kubectl auth whoami -o go-template-file=/etc/shadow`,
		`kubectl version --output=jsonpath-file=/etc/shadow`,
		`dmsetup status`,
		`find . -exec grep -r x {} +`,
		`cd /tmp && ceph -s`,
		`cd /tmp && rados df`,
		`cd /tmp && rbd ls`,
		`cd /tmp && rabbitmqctl status`,
	} {
		if got := rules.Judge(shellCommand(text)).Effect; got != EffectChange {
			t.Errorf("%s has the effect %v, want change", text, got)
		}
	}
}

func TestTheSuffixThatAProgramAddsIsJudged(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.rules.ProtectedPaths = []string{n.home + "/dump.gz", n.home + "/dump.zip"}
		n.start("echo hidden | gzip > dump.gz")
		for _, text := range []string{`zcat "$(echo dump)"`, `echo dump | xargs gzip -dc`, `unzip -l dump`} {
			if got := n.wantRefused(text, "protected"); got.output != "" {
				n.Errorf("%s released %q", text, got.output)
			}
		}
	})
}

func TestInputThatMayReachATerminalIsNotProven(t *testing.T) {
	rules := DefaultRules()
	command := shellCommand("PAGER= dpkg -l")
	command.Sudo = true
	command.Stdin = "!id\n"
	if got := rules.Judge(command).Effect; got != EffectChange {
		t.Errorf("the effect is %v, want change", got)
	}
}
