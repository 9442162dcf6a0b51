package e2e

import (
	"errors"
	"testing"
)

func TestKeysTypedBeforeARequestShowsDoNotApproveIt(t *testing.T) {
	node, config := recorder(t)
	r := start(t, "stdio", config)
	r.Form = nil
	call := Args{"nodeID": "web", "command": "systemctl stop nginx"}
	id := r.pending("ssh_run", call)

	for _, keys := range []struct{ ahead, answer string }{
		{ahead: "yes\n", answer: "no\n"},
		{ahead: "yes\nyes\nyes\n", answer: "no\n"},
		{ahead: "yes", answer: "\n"},
	} {
		screen, err := r.OnTerminalAfter(keys.ahead, keys.answer, "approvals", "approve", id)
		if errors.Is(err, errors.ErrUnsupported) {
			t.Skip("typing on a terminal is tested on Linux only")
		}
		if err == nil {
			t.Fatalf("%q typed ahead approved the request:\n%s", keys.ahead, screen)
		}
		wantText(t, screen, "systemctl stop nginx", "the request still waits")
	}
	r.pending("ssh_run", call)
	wantRuns(t, node)

	if screen, err := r.OnTerminalAfter("no\n", "yes\n", "approvals", "approve", id); err != nil {
		t.Fatalf("a stray line typed ahead spoilt the answer: %v\n%s", err, screen)
	}
}
