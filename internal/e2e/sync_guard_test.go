//go:build unix

package e2e

import (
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
