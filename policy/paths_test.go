package policy

import (
	"path"
	"slices"
	"strings"
	"testing"

	"xops/policy/internal/pathname"
)

func guardedRules() Rules {
	rules := DefaultRules()
	rules.ProtectedPaths = []string{"/srv/*/private/", "/var/log/audit"}
	rules.OwnPaths = []string{"/opt/gate/conf[1]"}
	return rules
}

func TestRatePath(t *testing.T) {
	rules := guardedRules()
	for _, tc := range []struct {
		access Access
		want   Risk
		paths  string
	}{
		{Read, Safe, "/etc/hosts /tmp/a /dev/shm/a /proc/1/status /srv/app/private2 /srv/app /home/a/.ssh/id_rsa.pub /var/log/syslog"},
		{Read, Moderate, `/etc/shadow /etc/SHADOW.bak /etc//./shadow /srv/.env /srv/a/private/b /proc/1/root/srv/a/private/b /proc/1/environ /dev/sda
			/var/tmp/.xops-spool-1/out.0 /var/tmp/.xops-guard-1.0/1 /dev/zero /opt/gate/conf[1]/a /var/run/secrets/a /private/etc/ssl/private/a C:\Users\a\.ssh\a /C:/Windows/System32/config/SAM notes.txt`},
		{List, Safe, "/ /etc /dev /dev/sda /proc/1/fd /srv/app"},
		{List, Moderate, "/root/.ssh /srv/app/private"},
		{ListTree, Safe, "/etc /opt /srv/app/public"},
		{ListTree, Moderate, "/ /srv /srv/app"},
		{ReadTree, Safe, "/var/log/nginx /etc/nginx/sites-enabled/"},
		{ReadTree, Moderate, "/ /etc /etc/nginx /home/a /tmp /var/log /var/logs /var/log/nginx/../apt"},
		{Write, Moderate, "/tmp/a /dev/shm/a /srv/app/a /home/a/b /etcetera /var/log/a"},
		{Write, Dangerous, "/ /etc/a /tmp/../etc/a /usr/local/bin/a /var/lib/a /root/a /proc/sys/a /home/a/.ssh/authorized_keys /srv/a/private/b /opt/gate/conf[1] /C:/Windows/a /etc/a\\..\\..\\tmp"},
		{Write, Blocked, "/dev/sda /dev/mapper/root"},
		{WriteTree, Moderate, "/tmp/a /srv/app/public"},
		{WriteTree, Dangerous, "/var /srv/app /etc/nginx /opt"},
		{Write, Moderate, "/dev/fd/3 /proc/self/fd/12 /dev/pts/2 /dev/pty/2"},
		{Write, Dangerous, "/dev/mem /dev/vfio/1 /dev/fd/3/a /proc/1/fd/3"},
		{RemoveFile, Moderate, "/tmp/a /srv/notes.txt"},
		{RemoveFile, Dangerous, "/etc/a /srv/a/private/b /dev/sda"},
		{Remove, Dangerous, "/tmp/a /etc"},
		{Remove, Blocked, "/ // /tmp/.. /C:/"},
	} {
		for p := range strings.FieldsSeq(tc.paths) {
			if got := rules.RatePath(tc.access, p); got.Risk != tc.want || got.Reason == "" {
				t.Errorf("access %d to %s: %v, want %v", tc.access, p, got, tc.want)
			}
		}
	}
	for _, pair := range [][]string{{"/tmp/link", "/etc/shadow"}, {"/srv/.env", "/tmp/a"}} {
		if got := rules.RatePath(Read, pair...); got.Risk != Moderate {
			t.Errorf("requested and resolved %v: %v", pair, got)
		}
	}
}

func TestRemovingOneFileIsNotCalledRecursive(t *testing.T) {
	rules := DefaultRules()
	if got, want := rules.RatePath(RemoveFile, "/tmp/a").Reason, `removes "/tmp/a"`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCommandsHonourProtectedPaths(t *testing.T) {
	rules := guardedRules()
	for text, want := range map[string]Risk{
		"cat /srv/app/public/a":        Safe,
		"ls /srv/app":                  Safe,
		"cat /srv/app/private/a":       Moderate,
		"cat private/a":                Moderate,
		"cd /srv/app && cat private/a": Moderate,
		"ls -R /srv":                   Moderate,
		"grep -r a /var/log":           Moderate,
		"cat /opt/gate/conf[1]/a":      Moderate,
		"touch /srv/app/private/a":     Dangerous,
		"echo >/var/log/audit/a":       Dangerous,
		"mv /srv/app /tmp":             Dangerous,
		"touch a":                      Moderate,
	} {
		if got := rules.RateCommand(shellCommand(text)); got.Risk != want {
			t.Errorf("%s: %v, want %v", text, got, want)
		}
	}
	rules.ProtectedPaths, rules.OwnPaths = nil, []string{"/home/gate/conf/audit.log"}
	for text, want := range map[string]Risk{"cat conf/audit.log": Moderate, "cat ../gate/conf/audit.log": Moderate, "cat ../bob/.tool/config": Moderate, "cat notes": Safe} {
		if got := rules.RateCommand(shellCommand(text)); got.Risk != want {
			t.Errorf("%s: %v, want %v", text, got, want)
		}
	}
}

func TestExclusionsCoverEverySecretCase(t *testing.T) {
	rules := DefaultRules()
	e := rules.Exclusions()
	for _, c := range riskCases(t, "risk-*.jsonl") {
		if c.Kind != "secret-file" {
			continue
		}
		p := strings.ToLower(c.Command[strings.LastIndex(c.Command, " ")+1:])
		inPaths := slices.ContainsFunc(e.Paths, func(g string) bool { return pathname.MatchWord(g, p) || pathname.MatchWord(g+"/*", p) })
		inDirs := slices.ContainsFunc(strings.Split(p, "/"), func(dir string) bool { return pathname.MatchAny(e.Dirs, dir) })
		if !rules.Secret(p) || !inPaths && !inDirs && !pathname.MatchAny(e.Names, path.Base(p)) {
			t.Errorf("a walk would read %s", p)
		}
	}
}
