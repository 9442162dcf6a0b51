//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"xops/sshx/sshtest"
)

func editToNext(path string, version int) Args {
	return Args{"path": path, "oldText": fmt.Sprint("v", version), "newText": fmt.Sprint("v", version+1)}
}

func editOfOne(dir string, version int) Args { return editToNext(dir+"/a", version) }

const unasked = "guardrail: {approval_threshold: dangerous}\n"

func TestOneSmallEditTakesSixRoundTrips(t *testing.T) {
	t.Parallel()
	wantRoundTrips(t, 6, unasked, "xops_edit_file", editOfOne)
}

// The call that brings the answer sees in one round trip that the file is as it was.
func TestAFormInTwoCallsAddsOneRoundTrip(t *testing.T) {
	t.Parallel()
	wantRoundTrips(t, 7, "", "xops_edit_file", editOfOne)
}

// Three to look, three to write, one for each command, three to note what those did to the files.
func TestHostsThreeEditsAndTwoCommandsTakeElevenRoundTrips(t *testing.T) {
	if os.Getenv("XOPS_HOSTS") == "" {
		t.Skip("set XOPS_HOSTS=1")
	}
	t.Parallel()
	wantRoundTrips(t, 11, unasked, "xops_apply", func(dir string, version int) Args {
		var steps []Args
		for _, name := range []string{"a", "b", "c"} {
			step := editToNext(filepath.Join(dir, name), version)
			step["action"] = "edit"
			steps = append(steps, step)
		}
		command := Args{"action": "run", "command": "true"}
		return Args{"steps": append(steps, command, command)}
	})
}

// wantRoundTrips counts by the clock, on a link so long that all else is less than
// one round trip. A busy machine can only add to the count, so the least of a few
// tries is exact. Each try has a longer link than the last.
func wantRoundTrips(t *testing.T, most int, settings, tool string, argsFor func(dir string, version int) Args) {
	host := sshtest.OpenSSH(t)
	var took int
	for _, roundTrip := range []time.Duration{120 * time.Millisecond, 400 * time.Millisecond, time.Second} {
		dir := t.TempDir()
		for _, name := range []string{"a", "b", "c"} {
			check(t, os.WriteFile(filepath.Join(dir, name), []byte("v0\n"), 0o644))
		}
		node := sshtest.Via(t, host, roundTrip, 0).YAML("web")
		r := start(t, "stdio", settings+"nodes:\n"+node)
		if settings == unasked {
			r.Form = nil
		}
		for version := range 2 { // the first logs in
			args := argsFor(dir, version)
			args["nodeID"] = "web"
			began := time.Now()
			check(t, r.Call(t.Context(), tool, args, nil))
			took = int(time.Since(began) / roundTrip)
		}
		if content, _ := os.ReadFile(dir + "/a"); string(content) != "v2\n" {
			t.Fatalf("the file holds %q, want both edits", content)
		}
		if took <= most {
			return
		}
	}
	t.Errorf("it took %d round trips, want at most %d", took, most)
}
