package policy

import (
	"strings"
	"testing"

	"xops/internal/base/text"
	"xops/policy/shell"
)

func FuzzRateCommand(f *testing.F) {
	for _, c := range riskCases(f, "risk-cases.jsonl") {
		f.Add(c.Command, "", "")
	}
	f.Add("sh", "rm -rf *", "/")
	f.Fuzz(func(t *testing.T, command, stdin, cwd string) {
		rules := DefaultRules()
		rules.ProtectedPaths = []string{"/srv/*/private"}
		for _, dialect := range []string{"posix", "fish", "powershell", "cmd"} {
			got := rules.RateCommand(Command{Text: command, Stdin: stdin, Cwd: cwd, Dialect: dialect, Vouched: true})
			if got.Reason == "" || got.Reason != text.Visible(got.Reason) || len(got.Reason) > 1024 {
				t.Fatalf("%s: unfit reason %q", dialect, got.Reason)
			}
			if got.Risk > Safe {
				continue
			}
			if bare := strings.NewReplacer("2>/dev/null", "", "2> /dev/null", "", "2>&1", "", "&&", "").Replace(command); dialect != "posix" || strings.ContainsAny(bare, "\x00\t\n\r!\"#$&'()*<>?[\\]^`{}~") {
				t.Fatalf("%s: safe despite shell syntax", dialect)
			}
		}
	})
}

func TestLengthAndDepthHideNothing(t *testing.T) {
	for command, want := range map[string]Risk{
		strings.Repeat("ls; ", 16<<10) + "rm -rf /":                       Blocked,
		strings.Repeat("echo $(", 20) + "rm -rf /":                        Blocked,
		strings.Repeat("echo $(", 1000) + "ls":                            Dangerous,
		strings.Repeat("sudo ", 1000) + "ls":                              Dangerous,
		"ls" + strings.Repeat(" a", shell.MaxWords):                       Moderate,
		"cat >/tmp/a <<'E'\n" + strings.Repeat("reboot $(\n", 6000) + "E": Moderate,
		strings.Repeat("mkdir -p /tmp/a && cp a \"$(pwd)/b\"\n", 2000):    Moderate,
	} {
		if got := rateAs("posix", command); got.Risk != want {
			t.Errorf("%.40q: %v, want %v", command, got, want)
		}
	}
}

func BenchmarkRateCommand(b *testing.B) {
	for b.Loop() {
		rateAs("posix", "tail -n 500 /var/log/nginx/access.log | grep -w 500 | wc -l")
	}
}
