package layout

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"xops/internal/base/fault"
)

func TestTheManualListsEveryErrorCodeOnce(t *testing.T) {
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z_]+)` \\|").FindAllStringSubmatch(read(t, "docs/errors.md"), -1) {
		documented = append(documented, row[1])
	}
	slices.Sort(documented)
	for _, code := range fault.Codes() {
		if !slices.Contains(documented, code) {
			t.Errorf("docs/errors.md lacks %s", code)
		}
	}
	for i, code := range documented {
		if _, known := fault.Lookup(code); !known || i > 0 && documented[i-1] == code {
			t.Errorf("docs/errors.md has a row too many for %s", code)
		}
	}
}

func TestEveryErrorCodeIsUsed(t *testing.T) {
	var source strings.Builder
	for _, name := range sourceFiles(t) {
		source.WriteString(read(t, name))
	}
	declared := regexp.MustCompile(`(\w+) += newCode\(`).FindAllStringSubmatch(source.String(), -1)
	if len(declared) != len(fault.Codes()) {
		t.Fatalf("found %d declarations, want %d", len(declared), len(fault.Codes()))
	}
	for _, code := range declared {
		if name := code[1]; name != "OutcomeUnknown" && !strings.Contains(source.String(), "fault."+name) {
			t.Errorf("nothing uses fault.%s", name)
		}
	}
}
