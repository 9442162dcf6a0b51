//go:build linux

package inspect

import (
	"strings"
	"testing"
)

func TestOnlyASmallFileIsSentBeforeASearch(t *testing.T) {
	onEachUserland(t, func(n *node) {
		n.write("small", "one\ntwo")
		n.write("large", strings.Repeat("x", 256<<10+1))
		for name, want := range map[string]string{"small": "one\ntwo", "large": "", "missing": "", "": ""} {
			script, end := ContentScript(n.dir+"/"+name, "n0nce")
			if got, _ := n.run(script); got != want+end {
				n.Errorf("%q: got %.80q, want %q", name, got, want+end)
			}
		}
	})
}
