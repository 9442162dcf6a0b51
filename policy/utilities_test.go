//go:build unix

package policy

import "testing"

func TestUtilitiesAreRefusedWhatOnlyTheNodeCanSee(t *testing.T) {
	n := newNode(t, "dash")
	n.write("a.conf/.env", "one\n")
	n.write("b.conf/.env", "two\n")
	n.write("host:a.tar", "")
	n.wantRefused("diff a.conf b.conf", "directory")
	n.wantRefused("tar -tf *.tar", "character")
	n.wantRefused("openssl x509 -noout -in *.tar", "character")
	n.wantRefused(`printf %d "$(echo PATH=1)"`, "character")
}

func TestAPagerIsSentAsCat(t *testing.T) {
	n := newNode(t, "dash")
	n.write("notes", "one\n")
	n.env = []string{"LESSOPEN=|echo preprocessed %s"}
	if got := n.run("less -N notes | more"); got.asks || got.output != "one\n" {
		t.Errorf("printed %q and asks %v (%s); want the file as it is", got.output, got.asks, got.why)
	}
}
