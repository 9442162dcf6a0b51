package readonly

import (
	"context"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"
)

// If the table and a program disagree on whether an option takes the next word,
// they disagree on which words are files. Each program runs in an empty
// directory, with one option and no input.
func TestTheTableKnowsWhichOptionsTakeAValue(t *testing.T) {
	if version, _ := exec.Command("ls", "--version").Output(); runtime.GOOS != "linux" || !strings.Contains(string(version), "GNU") {
		t.Skip("it reads the messages of GNU getopt")
	}
	dir := t.TempDir()
	for name := range strings.FieldsSeq(`ls du stat readlink realpath namei cat head tail nl wc grep cut sort uniq column paste
		comm join fold expand diff cmp sha256sum base64 od hexdump`) {
		if _, err := exec.LookPath(name); err != nil {
			continue
		}
		q := queriesByName()[name]
		for entry := range strings.FieldsSeq(q.options) {
			options := []string{strings.TrimRight(entry, "=?<")}
			if letters := options[0][1:]; letters[0] != '-' {
				options = nil
				for _, letter := range strings.Trim(letters, "#") {
					options = append(options, "-"+string(letter))
				}
			}
			for _, option := range options {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second) // tail -f may wait
				cmd := exec.CommandContext(ctx, name, option)
				cmd.Dir, cmd.Env = dir, []string{"LC_ALL=C"}
				out, _ := cmd.CombinedOutput()
				mark, _ := q.option(option)
				if takes := strings.Contains(string(out), "requires an argument"); ctx.Err() == nil && takes != (mark == "=" || mark == "<") {
					t.Errorf("%s %s is marked %q, and says: %.80s", name, option, mark, out)
				}
				cancel()
			}
		}
	}
}
func TestEachNameIsListedOnce(t *testing.T) {
	seen := map[string]bool{}
	for _, q := range readOnlyTable {
		for name := range strings.SplitSeq(q.names, ", ") {
			if seen[name] || len(strings.Fields(name)) > maxQueryWords {
				t.Errorf("%q is listed twice or is too long", name)
			}
			seen[name] = true
		}
	}
}
