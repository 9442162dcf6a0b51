package layout

import (
	"regexp"
	"slices"
	"testing"
)

func TestTheManualListsEveryCommandAndNoOther(t *testing.T) {
	names := func(pattern, file string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, file), -1) {
			found = append(found, match[1])
		}
		slices.Sort(found)
		return found
	}
	inHelp := names(`\{name: "([a-z ]+)", run: [\w.]+, summary:`, "main.go")
	documented := names("`xops ([a-z ]+)`", "docs/cli.md")
	if len(inHelp) == 0 || !slices.Equal(documented, inHelp) {
		t.Errorf("docs/cli.md has %q\nxops --help has %q", documented, inHelp)
	}
}
