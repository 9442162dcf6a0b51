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
