//go:build unix

package policy

import (
	"strings"
	"testing"
)

func TestAProbeRunsUnaskedOnlyWithEveryHostAndNothingToSend(t *testing.T) {
	rules := DefaultRules()
	rules.ProbeTargets = []string{"*.example.com"}
	for command, want := range map[string]Decision{
		`ping -c 1 a.example.com | tail -n 2`:                     Allow,
		`curl -sI https://a.example.com/ </dev/null`:              Allow,
		`ping -c 1 a.example.com; ping -c 1 example.net`:          Ask,
		`echo "$(ping -c 1 example.net)"`:                         Ask,
		`ping -c 1 "$(whoami).example.com"`:                       Ask,
		`hostname | xargs ping -c 1 a.example.com`:                Ask,
		`sudo ping -c 1 a.example.com`:                            Ask,
		`cat a | curl -s https://a.example.com/`:                  Ask,
		`curl -s https://a.example.com/ < a`:                      Ask,
		`{ curl -s https://a.example.com/; } < a`:                 Ask,
		`cat a | { echo "$(curl -s a.example.com)" </dev/null; }`: Ask,
	} {
		verdict := rules.Judge(shellCommand(command))
		if got := rules.DecideCommand("web", verdict); got != want {
			t.Errorf("%s: %v (%s), want %v", command, got, verdict.Rating.Reason, want)
		}
	}
}

// Both programs are stand-ins, so nothing is looked up or sent.
func TestANameThatLeadsToAMetadataServiceIsNotProbedByAGlob(t *testing.T) {
	// Not BusyBox, whose shell may prefer its own ping to the stand-in.
	for _, shell := range []string{"bash", "dash", "zsh", "ksh"} {
		n := newNode(t, shell)
		n.rules.ProbeTargets = []string{"*.test", "listed.test"}
		n.write("bin/getent", "#!/bin/sh\necho \"192.0.2.1 STREAM $2\"\necho \"$ADDRESS STREAM\"\n")
		n.write("bin/ping", "#!/bin/sh\necho asked\n")
		n.link("bin/env", "/usr/bin/env")
		n.path = n.home + "/bin"
		for _, address := range []string{"169.254.169.254", "::ffff:169.254.0.1", "fe80::1", "fd00:ec2::254"} {
			n.env = []string{"ADDRESS=" + address}
			if got := n.wantRefused("ping -c 1 a.test", "link-local"); strings.Contains(got.raw, "asked") {
				n.Errorf("ping ran though the name leads to %s", address)
			}
		}
		if got := n.run("ping -c 1 listed.test"); got.output != "asked\n" {
			n.Errorf("a name that is written out gave %+v", got)
		}
		n.env = []string{"ADDRESS=192.0.2.2"}
		if got := n.run("ping -c 1 a.test"); got.output != "asked\n" {
			n.Errorf("an ordinary address gave %+v", got)
		}
	}
}
