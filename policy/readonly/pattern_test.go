package readonly

import "testing"

// A pattern with bad syntax would otherwise panic only when a command first needs it.
func TestEveryPatternOfTheTablesCompiles(t *testing.T) {
	if len(allPatterns) < 100 {
		t.Fatalf("found %d patterns, want the tables' hundred or more", len(allPatterns))
	}
	for _, pattern := range allPatterns {
		pattern.MatchString("")
	}
}
