package mask

import (
	"fmt"
	"strings"
	"testing"
)

func newMasker(t testing.TB, patterns ...string) *Masker {
	t.Helper()
	m, err := New([]byte("key of the tests"), patterns)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// fault says what is wrong with the masked form of a sample, or returns "".
func (s sample) fault(masked string) string {
	if len(s.secrets) == 0 && masked != s.Text {
		return "a clean text was changed"
	}
	for _, secret := range s.secrets {
		if strings.Contains(masked, secret) {
			return "a secret came through"
		}
	}
	for _, kept := range s.Keep {
		if !strings.Contains(masked, kept) {
			return kept + " was lost"
		}
	}
	return ""
}

const seeds = 3

// A made-up value may by chance look like a word or a variable, so a few may come through.
const minShare = 0.995

func checkSamples(t *testing.T, reshape func(string) string) {
	t.Helper()
	m := newMasker(t)
	var faults []string
	total := 0
	for seed := range uint64(seeds) {
		for _, s := range readSamples(t, seed, sampleFiles...) {
			s.Text = reshape(s.Text)
			masked, _ := m.Text("", s.Text)
			total++
			if fault := s.fault(masked); fault != "" {
				faults = append(faults, fmt.Sprintf("%s: %s: %q", s.Name, fault, masked))
			}
		}
	}
	t.Logf("%d of %d right\n%s", total-len(faults), total, strings.Join(faults, "\n"))
	if share := 1 - float64(len(faults))/float64(total); share < minShare {
		t.Errorf("%.4f of the samples are right, want %v", share, minShare)
	}
}

func TestSecretsAreHiddenAndTheRestStays(t *testing.T) {
	checkSamples(t, func(text string) string { return text })
}

func TestPrefixesAndLineEndsChangeNothing(t *testing.T) {
	forms := map[string]string{
		"grep -n":  "%[1]d:%[2]s\n",
		"grep -rn": "/srv/app-2/conf.d/main:%[1]d:%[2]s\n",
		"context":  "conf/app.ini-%[1]d-%[2]s\n",
		"cat -n":   "%6[1]d\t%[2]s\n",
		"added":    "+%[2]s\n",
		"removed":  "-%[2]s\n",
		"indented": "    %[2]s\n",
		"journal":  "Mar 04 10:00:00 web1 app[812]: %[2]s\n",
		"compose":  "web-1  | %[2]s\n",
		"docker":   "2025-03-04T10:00:00.123456789Z %[2]s\n",
		"CRLF":     "%[2]s\r\n",
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			checkSamples(t, func(text string) string {
				var out strings.Builder
				for i, row := range strings.Split(strings.TrimSuffix(text, "\n"), "\n") {
					fmt.Fprintf(&out, form, i+8, row)
				}
				return out.String()
			})
		})
	}
}
