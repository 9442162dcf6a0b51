package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Each line of these files is an effect and a command. The cases are model-labelled, and are never run.
func TestOperatorsProgramsHaveTheirEffects(t *testing.T) {
	files, err := filepath.Glob("testdata/families/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no cases: %v", err)
	}
	rules := DefaultRules()
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(content)) {
			want, text, _ := strings.Cut(strings.TrimSpace(line), " ")
			verdict := rules.Judge(shellCommand(text))
			got := verdict.Effect.String()
			if verdict.Effect == EffectProbe {
				got += ":" + strings.Join(verdict.Probes, ",")
			}
			if got != want {
				t.Errorf("%s: %s is %s, want %s (%s)", filepath.Base(file), text, got, want, verdict.Unproven.Why)
			}
		}
	}
}
