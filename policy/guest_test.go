//go:build unix

package policy

import (
	"strings"
	"testing"
)

func TestAComputedNameOfAGuestIsOnlyAName(t *testing.T) {
	n := newNode(t, "dash")
	for _, program := range []string{"docker", "lxc", "kubectl"} {
		n.write("bin/"+program, "#!/bin/sh\necho \"$*\" >>\"$HOME/ran\"\necho \"got $*\"\n")
	}
	n.path = n.home + "/bin:" + n.path
	for name, text := range map[string]string{
		"--privileged": "docker exec $(cat name) uptime",
		"db rm":        "docker exec $(cat name) uptime",
		"other:box":    "incus exec $(cat name) -- uptime",
		"secret/a":     "kubectl get pod/a $(cat name)",
	} {
		n.write("name", name)
		n.wantRefused(text, "")
		if n.has("ran") {
			t.Fatalf("%s ran with the name %q", text, name)
		}
	}
	n.write("name", "db")
	if got := n.run("docker exec $(cat name) uptime"); !strings.Contains(got.output, "got exec db uptime") {
		t.Errorf("got %+v, want the command to run in db", got)
	}
}
