package describe

import (
	"strings"
	"testing"

	"xops/policy"
)

func described(text string) string {
	rules := new(policy.DefaultRules())
	c := policy.Command{Text: text, Dialect: "posix", Vouched: true, Probed: true}
	return Command(rules, c, rules.Judge(c))
}

func checkAll(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if got := described(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestCommonChangesAreSaidInWords(t *testing.T) {
	checkAll(t, map[string]string{
		"sudo systemctl restart nginx":    "restarts nginx, as root",
		"uptime && systemctl stop a b":    "stops a and b",
		"apt-get install -y jq":           "installs jq, with any dependencies",
		"rm -rf /srv/old/*":               "deletes /srv/old/*, with everything inside",
		"cd /srv; mv a b":                 "enters /srv; moves a to b, over what is there",
		"nginx -s reload":                 "reloads nginx",
		"truncate -s 0 /var/log/a":        "cuts or pads /var/log/a to a size (-s 0)",
		"journalctl --vacuum-time=7d":     "deletes old journal files (--vacuum-time 7d)",
		"find /var/log -mtime +9 -delete": "deletes what it finds in /var/log, which may be everything (-mtime +9)",
		"docker restart web":              "restarts the container web",
		"usermod -aG sudo eve":            "adds the user eve to groups (-G sudo)",
		"ufw allow 22/tcp":                "opens the firewall: 22/tcp",
		"git -C /srv/app reset --hard":    "discards a git checkout's changes (-C /srv/app)",
		"kubectl -n shop delete pod cart": "deletes from the cluster: pod and cart (-n shop)",
	})
}

func TestADescriptionNeverSaysLessThanMayHappen(t *testing.T) {
	checkAll(t, map[string]string{
		"systemctl restart a; psql":        "restarts a; runs psql, which XOps cannot judge",
		"systemctl -H db restart a":        "runs systemctl, which XOps cannot judge",
		"./systemctl restart a":            "runs ./systemctl, which XOps cannot judge",
		"PATH=/tmp systemctl restart a":    "sets PATH; restarts a",
		"echo $(reboot)":                   "reboots the machine; runs echo with computed arguments, which XOps cannot judge",
		"rm *":                             "runs rm with computed arguments, which XOps cannot judge",
		"touch a >/etc/passwd":             unjudgedText,
		"cat /etc/shadow; touch a":         "reads a secret path or an environment; creates or touches a",
		"rm 'a, which is empty'":           `deletes "a, which is empty"`,
		"rm a b c d e f g":                 "deletes a, b, c, d, e and 2 MORE",
		"while true; do kill 7; done":      "signals, and may end, the process 7, in a loop",
		"docker compose down -v":           "runs docker, which XOps cannot judge",
		"apt-get -o a=b install jq":        "runs apt-get, which XOps cannot judge",
		"sudo -u postgres dropdb customer": "runs sudo, which XOps cannot judge",
	})
	long := described(strings.Repeat("touch a; touch b; ", 4) + "reboot")
	if !strings.HasSuffix(long, "1 MORE STEPS that are not described") {
		t.Errorf("got %q, want it to count what it leaves out", long)
	}
}
