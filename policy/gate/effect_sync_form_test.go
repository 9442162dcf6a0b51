package gate

import (
	"fmt"
	"strings"
	"testing"

	"xops/sshx/files"
	"xops/sshx/files/edit"
	"xops/transfer/tree"
)

func TestALongListOfDeletionsLosesNoNameWithADiffsContext(t *testing.T) {
	changes := []tree.Change{{Name: "/ precious", Kind: tree.Delete}, {Name: "/old", Kind: tree.Delete, IsDir: true}}
	for i := range 20_000 {
		changes = append(changes, tree.Change{Name: fmt.Sprint("/old/", i), Kind: tree.Delete})
	}
	plan := &syncPlan{Plan: &tree.Plan{Changes: changes}, at: files.Location{Path: "/srv/app"}}
	got := edit.WithoutContext(strings.Join(plan.deletions(), "\n"))
	if want := "in /srv/app:\n./ precious\n./old/ and all 20000 entries in it"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
