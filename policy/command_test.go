package policy

import (
	"strings"
	"testing"
	"time"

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

// Each shape is a start, a part to repeat, and an end.
var longShapes = [][3]string{
	{"", "a", ""}, {"ls", " a", ""}, {"", "ls|", "ls"}, {"", "ls;", ""}, {"ls -", "l", ""}, {"cat ", "/a", ""}, {"cat ", "../", ""},
	{"cat ", "a.", ""}, {"cat ", "/proc/1/root", "/x"}, {"", "$(", ""}, {"", "(", ""}, {"", "{ ", ""}, {"", "`", ""}, {"", `"$(`, ""},
	{"", "'", ""}, {"", `\`, ""}, {"", "a=(", ""}, {"", "sudo ", "ls"}, {"", "eval ", "ls"}, {"", "xargs ", ""}, {"", "cat <<a ", "\n"},
	{"", "cat <<a\n$(", ""}, {"", "f(){ ", ""}, {"a=b;", "a=$a$a;", ""}, {"", "cd /a;cd b;rm c;", ""}, {"cd /;", "cd a;rm b;", ""},
	{"echo sh", "|tee a|sh", ""}, {"echo 'sh a;sh a'>a;", "sh a;", ""}, {"find", " a", " -exec rm {} +"}, {"find .", " -delete", ""},
	{"find", " a -exec", ""}, {"rm -r", " /a/b", ""}, {"git", " -a b", ""}, {"echo ", "{a,b}", ""}, {"", "if a==a ", ""},
	{"python -c ", "system(", ""}, {"", "#\n", ""}, {"", ">a", ""}, {"", "\n", ""}, {"ps", " -e", ""}, {"echo ", "$(a)", ""},
}

// Sixteen times the text may take sixteen times as long; a quadratic step would take 256.
func TestRatingTakesLinearTime(t *testing.T) {
	rules := DefaultRules()
	rules.BlockedPatterns = []string{"*x*y*z"}
	took := func(shape [3]string, size, times int) time.Duration {
		c := Command{Text: shape[0] + strings.Repeat(shape[1], size/len(shape[1])) + shape[2], Dialect: "posix", Vouched: true}
		if shape[1] == "if a==a " {
			c.Dialect = "cmd"
		}
		start := time.Now()
		for range times {
			rules.RateCommand(c)
		}
		return time.Since(start) / time.Duration(times)
	}
	for _, shape := range longShapes {
		var small, large time.Duration
		linear := false
		// On a busy machine a short run fits in one time slice and a long one does
		// not. So after the first try, both sizes get the same amount of text.
		for try, times := 0, 1; try < 8 && !linear; try, times = try+1, 16 {
			small, large = took(shape, 4<<10, times), took(shape, 64<<10, 1)
			linear = large < 64*small+5*time.Millisecond
		}
		if t.Logf("%q: %v for 4 KiB, %v for 64 KiB", shape, small, large); !linear {
			t.Fail()
		}
	}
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
