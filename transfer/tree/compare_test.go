package tree

import (
	"testing"

	"xops/sshx/files"
)

func TestNamesThatWindowsReadsOtherwiseAreRefusedThere(t *testing.T) {
	for _, name := range []string{"/.. ", "/a.", "/a:b", `/a\b`} {
		for root, refused := range map[string]bool{"/C:/app": true, "/srv/app": false} {
			c := &comparison{Dest: Dest{At: files.Location{Path: root}}, wanted: entries{{}, {Name: name}}}
			if err := c.checkNames(); (err != nil) != refused {
				t.Errorf("%q in %s: got %v, want it refused: %t", name, root, err, refused)
			}
		}
	}
}
