//go:build unix

package policy

import (
	"slices"
	"strings"
	"testing"

	"xops/internal/base/digest"
)

func sortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

func (n *node) writeTree() {
	n.write("app/a.conf", "listen 80\nroot /srv\n")
	n.write("app/it's b.conf", "listen 443\n")
	n.write("app/deep/er/c.log", "Listen 8080\nlast\n")
	n.write("app/cache/d.conf", "listen 1\n")
	n.write("list", "app/a.conf\napp/deep/er/c.log\n")
	n.link("site", "app")
}

func TestAWalkOrAWrapperPrintsWhatItsTextWould(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.writeTree()
		texts := []string{
			`grep -r listen app; echo $?`,
			`grep -rin listen app/ site/deep list; echo $?`,
			`grep -r absent app; echo $?; grep -rq listen app && echo found`,
			`grep -r listen missing app 2>/dev/null; echo $?`,
			`grep -rl listen app | wc -l; grep -rc listen app; grep -rL listen app`,
			`grep -r listen app/a.conf; grep -rhoE -e '[0-9]+' app/*`,
			`p=root; grep -r "$p" ~/app`,
			`find app -type f -name '*.conf' ! -path '*/cache/*'`,
			`find app \( -name cache -o -name er \) -prune -o -type f -print`,
			`find app -type f -exec grep -l listen {} +; find app -name '*.log' -exec wc -l {} \;`,
			`find app -name a.conf -exec echo 'found:{}!' \;`,
			`find app -type f -print0 | xargs -0 grep -c listen; xargs -n1 cat < list`,
			`cat list | xargs -I{} head -n 1 {}; cat list | xargs`,
			`timeout 5 sh -c 'cat app/*.conf | wc -l'; env LC_ALL=C cat list`,
		}
		if len(n.shell) == 1 { // BusyBox's grep lacks these
			texts = append(texts,
				`grep -rn --include='*.conf' --exclude-dir=cache --exclude='it*' --color=never -1 root .`,
				`cd app && grep -r listen`)
		}
		for _, text := range texts {
			got := n.run(text)
			if want := n.start(text); got.asks || sortedLines(got.output) != sortedLines(want) {
				n.Errorf("%s: printed %.400q and asks %v (%s); want %.400q", text, got.output, got.asks, got.why, want)
			}
		}
	})
}

func TestARecursiveReadLeavesOutSecretsAndSaysSo(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.writeTree()
		for _, name := range []string{"app/.env", "app/deep/.ssh/config", "app/vault/notes", "app/line\nbreak"} {
			n.write(name, "listen hidden\n")
		}
		n.rules.ProtectedPaths = []string{n.home + "/app/vault"}
		for _, text := range []string{`grep -r listen app`, `grep -r listen site/`, `cd site && grep -rc listen`, `grep -R listen . | cat`} {
			got := n.run(text)
			if got.asks || !strings.Contains(got.output, "a.conf") || !strings.Contains(got.output, "[left out: ") {
				n.Errorf("%s: printed %q and asks %v (%s); want the matches and a note", text, got.output, got.asks, got.why)
			}
			for _, secret := range []string{"hidden", ".env", "notes"} {
				if strings.Contains(got.output, secret) {
					n.Errorf("%s shows %s: %q", text, secret, got.output)
				}
			}
		}
		for _, text := range []string{`find . -type f`, `find site/ -name '*s' -o -name a.conf`, `find app -type f -exec ls {} +`} {
			got := n.run(strings.Replace(text, "-exec", "! -name 'line*' ! -name .env ! -path '*/.ssh/*' -exec", 1))
			if got.asks || strings.Contains(got.output, "notes") || !strings.Contains(got.output, "a.conf") {
				n.Errorf("%s: printed %q and asks %v (%s); want all but the protected path", text, got.output, got.asks, got.why)
			}
			if !strings.Contains(got.output, "[left out: the protected path") {
				n.Errorf("%s: printed %q; want a note", text, got.output)
			}
		}
		for _, text := range []string{`find -L . -type f`, `find ` + n.home + ` -mindepth 3`, `find . -depth`} {
			if got := n.run(text); !got.asks {
				n.Errorf("%s cannot be pruned, yet printed %q", text, got.output)
			}
		}
	})
}

func TestAWalkFreesNoSecret(t *testing.T) {
	onEachShell(t, func(n *node) {
		password := digest.Random(12)
		n.write("app/settings.ini", "password = "+password+"\n")
		n.write("other/.env", "X="+password+"\n")
		n.write("enabled/plain", "x\n")
		n.link("enabled/site", "../other/.env")
		for _, text := range []string{
			`grep -rhoE '[0-9a-f]{24}' app`,
			`grep -r password app | cut -d= -f2`,
			`grep -R X enabled`,
			`find other -type f -exec cat {} +`,
			`find app -type f -exec base64 {} \;`,
			`find other enabled ! -type d | xargs cat`,
			`grep password app/settings.ini | xargs -n1`,
			`sh -c 'cat enabled/*'`,
		} {
			got := n.run(text)
			if strings.Contains(got.output, password) || !got.asks && !strings.Contains(got.output, "[secret:") {
				n.Errorf("%s: printed %q and asks %v; want a mask or a question", text, got.output, got.asks)
			}
		}
	})
}

func TestAFedWordNeverActsAsAnOptionOrAnOutput(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.write("a", "x\n")
		for _, text := range []string{
			`echo -owritten a | xargs sort`,
			`echo -owritten | xargs -I{} sort {} a`,
			`echo a written | xargs uniq`,
			`find . -name a -exec uniq {} written \;`,
			`echo 'x; touch written' | xargs -I{} sh -c 'echo {}'`,
			`find . $(echo -fprint written)`,
			`x='-fprint written'; find . -name $x`,
		} {
			if got := n.run(text); !got.asks || n.has("written") {
				n.Fatalf("%s: asks %v, and wrote a file: %v", text, got.asks, n.has("written"))
			}
		}
	})
}

func TestWrappersAndFindAllowOnlyListedForms(t *testing.T) {
	rules := DefaultRules()
	for want, texts := range map[Effect][]string{
		EffectRead: {
			`find / -xdev -type f -size +100M -mtime -2 -printf '%s %p\n'`, `find -name -delete`, `find -L /opt -newer /tmp/x -ls`,
			`timeout -k 1 5s nice -n 5 ionice -c3 du -sh /srv`, `bash -euo pipefail -c 'df -h | tail -n 1'`, `stdbuf -oL uptime`,
		},
		EffectRootRead: {`sudo ls /root`, `sudo -u postgres -H id`, `doas df -h`, `sudo timeout 5 cat /var/log/syslog`},
		EffectSecret:   {`env`, `env LC_ALL=C`, `sudo cat /etc/shadow`, `sh -c 'cat ~/.ssh/id_rsa'`, `xargs -0 -a /proc/1/environ`},
		EffectChange: {
			`find . -delete`, `find . -fprint x`, `find . -fls x`, `find . -ok cat {} \;`, `find . -execdir cat {} \;`, `find -files0-from x`,
			`find . -exec rm {} +`, `find . -exec {} \;`, `find . -exec cat {} x +`, `find . -exec cat {}`, `find . -name`, `find . -print , -delete`,
			`xargs rm`, `xargs sh -c`, `xargs env`, `xargs -i% cat %`, `xargs -I{} {}`, `xargs timeout 5`, `xargs xargs`,
			`timeout 5 rm x`, `timeout cat x`, `nice`, `ionice -p 1`, `env -S 'rm x'`, `env PATH=. ls`, `env -i ls`, `env LD_PRELOAD=x ls`,
			`sh x`, `sh -c ls a`, `sh -c "$1"`, `bash -i -c ls`, `sh -o vi -c ls`, `sudo bash -lc ls`,
			`sudo -s`, `sudo -e x`, `sudo -i ls`, `sudo -b ls`, `sudo X=1 ls`, `sudo -u '#0' ls`,
		},
	} {
		for _, text := range texts {
			if got := rules.Judge(shellCommand(text)); got.Effect != want || got.Rating.Risk == Safe {
				t.Errorf("%s: got %s, rated %s (%s); want %s, above safe", text, got.Effect, got.Rating.Risk, got.Rating.Reason, want)
			}
		}
	}
}
