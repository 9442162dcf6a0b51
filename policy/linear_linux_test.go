package policy

import (
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Each shape is a start, a part to repeat, and an end.
var longShapes = [][3]string{
	{"", "a", ""}, {"ls", " a", ""}, {"", "ls|", "ls"}, {"", "ls;", ""}, {"ls -", "l", ""}, {"cat ", "/a", ""}, {"cat ", "../", ""},
	{"cat ", "a.", ""}, {"cat ", "/proc/1/root", "/x"}, {"", "$(", ""}, {"", "(", ""}, {"", "{ ", ""}, {"", "`", ""}, {"", `"$(`, ""},
	{"", "'", ""}, {"", `\`, ""}, {"", "a=(", ""}, {"", "sudo ", "ls"}, {"", "eval ", "ls"}, {"", "xargs ", ""}, {"", "cat <<a ", "\n"},
	{"", "cat <<a\n$(", ""}, {"", "f(){ ", ""}, {"a=b;", "a=$a$a;", ""}, {"", "cd /a;cd b;rm c;", ""}, {"cd /;", "cd a;rm b;", ""},
	{"echo sh", "|tee a|sh", ""}, {"echo 'sh a;sh a'>a;", "sh a;", ""}, {"find", " a", " -exec rm {} +"}, {"find .", " -delete", ""},
	{"find", " a -exec", ""}, {"rm -r", " /a/b", ""}, {"git", " -a b", ""}, {"echo ", "{a,b}", ""}, {"", "if a==a ", ""},
	{"python -c ", "system(", ""}, {"", "#\n", ""}, {"", ">a", ""}, {"", "\n", ""}, {"ps", " -e", ""}, {"echo ", "$(a)", ""},
	{"find .", " -name a", ""}, {"sudo -", "a", ""},
	{"", "cat *;", ""}, {"cat", " ~/a", ""}, {"for a in 1 2 3; do cat ", "$a", ";done"}, {"ls", "|rev", ""},
	{"", "grep -r a;", ""}, {`xargs xargs xargs xargs xargs cat "`, "'", `"`},
}

// processorTime is what this thread has spent on rating c. Unlike the clock,
// it stands still while the machine runs something else.
func processorTime(t *testing.T, rules *Rules, c Command) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	spent := func() time.Duration {
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
			t.Fatal(err)
		}
		return time.Duration(now.Nano())
	}
	before := spent()
	rules.RateCommand(c)
	return spent() - before
}

// Sixteen times the text may take sixteen times the work; a quadratic step would take 256.
func TestRatingTakesLinearWork(t *testing.T) {
	if os.Getenv("XOPS_RACE") != "" {
		t.Skip("this would time the race detector")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // its work would be charged to whoever allocates
	rules := DefaultRules()
	rules.BlockedPatterns = []string{"*x*y*z"}
	for _, shape := range longShapes {
		work := func(size int) time.Duration {
			c := shellCommand(shape[0] + strings.Repeat(shape[1], size/len(shape[1])) + shape[2])
			if shape[1] == "if a==a " {
				c.Dialect = "cmd"
			}
			runtime.GC()
			return processorTime(t, &rules, c)
		}
		small, large := work(2<<10), work(32<<10)
		limit := 64*small + 20*time.Millisecond
		for try := 0; try < 3 && large > limit; try++ {
			large = work(32 << 10) // a virtual machine can take long over memory that is new to it
		}
		if large > limit {
			t.Errorf("%q: %v for 2 KiB and %v for 32 KiB, want at most %v", shape, small, large, limit)
		}
	}
}
