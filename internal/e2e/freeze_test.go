//go:build unix

package e2e

import (
	"os"
	"testing"

	"xops/sshx/sshtest"
)

func TestAFreezeStartsNoFurtherStepThatChanges(t *testing.T) {
	t.Parallel()
	f := openChangeFleet(t)
	wait := runStep("touch ~/up; while test -e ~/waits; do sleep 0.1; done", "")
	freezeDuring := func(want string, steps ...Args) changeResult {
		f.put("a", "waits", "")
		var running changeResult
		f.call("apply", Args{"nodeID": "a", "steps": steps, "waitSeconds": 0}, &running)
		awaitCondition(t, "the step that waits", isThere(f.homes["a"]+"/up"))
		f.cli(0, "freeze", "--reason", "an incident")
		check(t, os.Remove(f.homes["a"]+"/waits"))
		got := f.change("job_status", Args{"jobID": running.JobID, "waitSeconds": 30}, want)
		f.cli(0, "freeze", "--lift")
		check(t, os.Remove(f.homes["a"]+"/up"))
		return got
	}

	got := freezeDuring("a:rolled_back", editStep("conf", "old", "new"), wait, runStep("touch ~/late", ""))
	wantText(t, got.Results[0].Error, "frozen", "an incident")
	f.wantConfs("old old old old")
	if isThere(f.homes["a"] + "/late")() {
		t.Error("a step started on a frozen node")
	}

	retried := runStep("echo >>~/tries; "+wait["command"].(string)+"; false", "")
	retried["retrySeconds"] = 20
	freezeDuring("a:rolled_back", retried)
	wantFile(t, f.homes["a"]+"/tries", []byte("\n"))

	freezeDuring("a:applied", editStep("conf", "old", "new"), wait, runStep("id", ""))
}

func TestAFreezeKeepsASyncFromBeingPutInPlace(t *testing.T) {
	t.Parallel()
	link := sshtest.Via(t, sshtest.OpenSSH(t), 0, 0)
	s := start(t, "stdio", "nodes:\n"+link.YAML("web")).syncCase(t)
	layOut(t, s.source, "large", string(randomBytes(4<<20)))
	s.beforeYes = func() {
		link.AtChunk(20, func() {
			if said, err := s.Command("freeze", "--reason", "an incident").CombinedOutput(); err != nil {
				t.Errorf("freezing: %v: %s", err, said)
			}
		})
	}
	s.fails(nil, "frozen", "an incident")
	if left, _ := os.ReadDir(s.dir); len(left) > 0 {
		t.Errorf("the node has %v, want nothing", left)
	}
}
