package mask

import (
	"slices"
	"strings"
	"testing"
)

// samplePassword returns a value that looks like a password.
func samplePassword() string { return strings.Repeat("Zq7k", 4) }

func TestRepeatsAreWholeValuesThatAreNoWords(t *testing.T) {
	short := samplePassword()
	long := short + "X9"
	text := "# " + long + short + "\npassword = " + short + "\ntoken = " + long +
		"\nuser = postgres\ndb_password = postgres\n" + short
	var got []string
	for _, span := range Repeats(text, newMasker(t).Find("", text)) {
		got = append(got, text[span.Start:span.End])
	}
	if want := []string{long, short, short}; !slices.Equal(got, want) {
		t.Errorf("got the repeats %q, want %q", got, want)
	}
}

func TestASecretThatWasCutShortIsNoPlaceholder(t *testing.T) {
	m := newMasker(t)
	for _, start := range []string{"it said: password=", "/usr/bin/app --token "} {
		if got, _ := m.Text("", start+samplePassword()+"..."); strings.Contains(got, samplePassword()) {
			t.Errorf("got %q, want a mask", got)
		}
	}
	if got, count := m.Text("", "password=abc..."); count > 0 {
		t.Errorf("got %q, want the placeholder to stay", got)
	}
}

func TestBinaryDataOfAKubernetesSecretNeedsNoPadding(t *testing.T) {
	value := "P+d1" + samplePassword()
	if got, _ := newMasker(t).Text("", "data:\n  smtp: "+value+"\nkind: Secret\n"); strings.Contains(got, value) {
		t.Errorf("got %q, want a mask", got)
	}
}
