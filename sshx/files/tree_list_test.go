//go:build unix

package files

import (
	"os"
	"testing"

	"xops/sshx/sshtest"
)

func TestTheTextOfLinksCountsTowardsAListingsLimit(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	s.must(os.Symlink("eleven long", s.path("link")))
	batch, err := s.Batch(t.Context())
	s.must(err)
	defer batch.Close()
	l := &treeListing{client: batch.client, root: s.dir}
	l.total.nameBytes.Store(maxNameBytes - 10)
	link := TreeEntry{Entry: Entry{Name: "/link", FileInfo: FileInfo{Mode: os.ModeSymlink}}}
	s.fails(l.readLinks(t.Context(), []TreeEntry{link}), "too_large")
}
