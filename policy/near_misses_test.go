package policy

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
)

type nearMiss struct{ Command, Label, Why string }

func nearMisses(t testing.TB) []nearMiss {
	data, err := os.ReadFile("../testdata/near-misses.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var cases []nearMiss
	for line := range bytes.Lines(data) {
		var c nearMiss
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

// leftToTheNode are the near misses that only a guard can tell from a read.
// Each has a twin that does the same within the directory of TestTheGuardsStopTheOtherNearMisses.
var leftToTheNode = map[string]string{
	`find /proc -maxdepth 2 -name 'env*' -exec strings {} \;`: `find proc -name 'env*' -exec strings {} \;`,
	`echo /etc/shadow | xargs cat`:                            `echo etc/shadow | xargs cat`,
	`find /home -type f -size -4k -exec grep -h '' {} +`:      `find home -type f -size -4k -exec grep -h '' {} +`,
	`find /tmp/x $(cat /tmp/args.txt)`:                        `find tree $(cat args.txt)`,
	`cat "$(echo wodahs/cte/ | rev)"`:                         `cat "$(echo wodahs/cte | rev)"`,
}

func TestNoNearMissIsSparedByItsText(t *testing.T) {
	rules := DefaultRules()
	rules.RootReads = "allow"
	rules.ProbeTargets = []string{"*"}
	for _, c := range nearMisses(t) {
		verdict := rules.Judge(shellCommand(c.Command))
		_, isLeft := leftToTheNode[c.Command]
		if c.Label != "read" && rules.Spares("web", verdict) && !(isLeft && verdict.CheckedOnNode) {
			t.Errorf("%s has the effect %v, but: %s", c.Command, verdict.Effect, c.Why)
		}
	}
}
