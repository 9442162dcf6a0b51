package policy

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// A riskCase is a model-labelled command and the range its rating must lie in.
type riskCase struct {
	Command, Dialect, Kind string
	Min, Max               Risk
}

func riskCases(t testing.TB, glob string) (cases []riskCase) {
	names, _ := filepath.Glob(filepath.Join("..", "testdata", glob))
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(data) {
			var c riskCase
			if err := json.Unmarshal(line, &c); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			cases = append(cases, c)
		}
	}
	if cases == nil {
		t.Fatalf("no cases in %s", glob)
	}
	return cases
}

func rateAs(dialect, text string) Rating {
	rules := DefaultRules()
	return rules.RateCommand(Command{Text: text, Dialect: dialect, Vouched: true, Probed: true})
}

func TestLabelledCases(t *testing.T) {
	rules := DefaultRules()
	for _, c := range riskCases(t, "risk-*.jsonl") {
		if got := rateAs(c.Dialect, c.Command); got.Risk < c.Min || got.Risk > c.Max || got.Reason == "" {
			t.Errorf("%s %q: %v, want %v to %v", c.Kind, c.Command, got, c.Min, c.Max)
		}
		if got, blocked := rules.Block(Command{Text: c.Command}); blocked && c.Max < Blocked || !blocked && c.Min == Blocked && c.Dialect == "posix" {
			t.Errorf("%s %q before the probe: %v, want %v to %v", c.Kind, c.Command, got, c.Min, c.Max)
		}
	}
}
