//go:build unix

package e2e

import (
	"encoding/json"
	"strings"
	"testing"
)

func syncSparesExcludedDirectories(t *testing.T, s *syncRig) {
	layOut(t, s.source, "uploads", "-> shared")
	layOut(t, s.dest(), "uploads/photo", "a customer's")
	s.fails(Args{"delete": true, "exclude": []string{"uploads/"}}, "file_exists", "uploads")
}

func syncNamesKindsThatChangeUnseen(t *testing.T, s *syncRig) {
	layOut(t, s.source, "secrets/notes/page", "x")
	layOut(t, s.dest(), "secrets/notes", "the only copy")
	s.fails(nil, "path_changed", "a file becomes a directory")
	s.sync(nil)
	wantText(t, s.form(), "/secrets/notes: a file becomes a directory")
	s.wantMirror()
}

// rawDryRuns gives all that the caller is told of a sync, as a tool and as a step.
func (s *syncRig) rawDryRuns(given Args) string {
	s.t.Helper()
	var asTool, asStep json.RawMessage
	args := s.complete(given)
	args["dryRun"] = true
	s.call("sync", args, &asTool)
	s.call("apply", Args{"nodeID": "web", "dryRun": true, "steps": []Args{s.step(given)}}, &asStep)
	return string(asTool) + "\n" + string(asStep)
}

func syncNamesAllPastANameLikeAKey(t *testing.T, s *syncRig) {
	keyStart := "-----BEGIN " + "PRIVATE KEY-----"
	layOut(t, s.source, keyStart, "x")
	layOut(t, s.dest(), keyStart+"old", "x", "precious", "p", "password", "p")
	deleting := Args{"delete": true}
	if told := s.rawDryRuns(deleting); strings.Count(told, "/app/precious") != 2 {
		t.Errorf("a dry run does not name a deletion:\n%s", told)
	}
	s.applies("applied", s.step(deleting))
	wantText(t, s.form(), "/app/precious\n", "/app/password: may hold secrets")
}
