package readonly

import (
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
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
		f := formsByName()[name]
		for _, option := range optionsOf(f) {
			if name == "tail" && lists("-f -F --follow", option) {
				continue // these wait for ever
			}
			cmd := exec.CommandContext(t.Context(), name, option)
			cmd.Dir, cmd.Env = dir, []string{"LC_ALL=C"}
			out, _ := cmd.CombinedOutput() // most of them lack an operand
			kind := f.kindOf(option)
			want := kind == valued || kind == readsFile
			if got := strings.Contains(string(out), "requires an argument"); got != want {
				t.Errorf("%s %s takes a value: %v, but the table says %v; it printed %.80s", name, option, got, want, out)
			}
		}
	}
}

func optionsOf(f *form) []string {
	return strings.Fields(strings.Join([]string{f.flags, f.valued, f.optional, f.readsFile}, " "))
}

func TestFormsAreWellFormed(t *testing.T) {
	seen := map[string]bool{}
	for _, f := range allForms {
		for name := range strings.SplitSeq(f.names, ", ") {
			if seen[name] {
				t.Errorf("%q is listed twice", name)
			}
			if len(strings.Fields(name)) > maxNameWords {
				t.Errorf("%q has more than %d words, and would never be found", name, maxNameWords)
			}
			seen[name] = true
		}
		options := optionsOf(&f)
		for i, option := range options {
			if !isDashed(option) || slices.Contains(options[:i], option) {
				t.Errorf("%s: %q is no option, or is listed twice", f.names, option)
			}
		}
	}
}

func TestARowThatSaysNothingOfComputedWordsTakesNone(t *testing.T) {
	for name, f := range formsByName() {
		if f.computed != 0 {
			continue
		}
		for _, word := range []string{"*", "$HOME", `"$(hostname)"`, "~/a"} {
			if _, err := Prove(Command{Text: name + " " + word}); err == nil {
				t.Errorf("%s %s was proven", name, word)
			}
		}
	}
}

func TestNoProgramGetsAnOptionAfterTwoDashes(t *testing.T) {
	for _, name := range FormNames() {
		if f := formsByName()[name]; f.raw || f.stopsAtOperand {
			continue // their rules read the words
		}
		texts := []string{name + " -- a -x", name + " a -- --version"}
		if !formsByName()[name].dashedPattern {
			texts = append(texts, name+" -- --version")
		}
		for _, text := range texts {
			if _, err := Prove(Command{Text: text}); err == nil {
				t.Errorf("%q was proven", text)
			}
		}
	}
}
