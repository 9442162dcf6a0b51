//go:build unix

package files

import (
	"os"
	"slices"
	"testing"
	"time"

	"xops/sshx/sshtest"
)

// Level by level it would take two round trips for each. The bound leaves a busy machine much room.
func TestADeepTreeIsWalkedInFewRoundTrips(t *testing.T) {
	t.Parallel()
	const depth, roundTrip = 300, 50 * time.Millisecond
	s := siteOn(t, sshtest.Via(t, sshtest.OpenSSH(t), roundTrip, 0).Host)
	want := []string{""}
	for level := range depth {
		want = append(want, want[level]+[]string{"/d", "/a b", "/-\n"}[level%3])
	}
	s.put("tree"+want[depth]+"/file", nil)
	s.put("outside/dir/file", nil)
	s.must(os.Symlink(s.path("outside"), s.path("tree"+want[depth/2]+"/link")))
	want = append(want, want[depth]+"/file", want[depth/2]+"/link")
	slices.Sort(want)

	root := s.at("tree")
	r, err := s.sharedRoute(t.Context())
	s.must(err)
	defer r.release()
	began := time.Now()
	found, err := s.walk(t.Context(), r.client, root, len(want)-1) // which any entry that counted twice would pass
	s.must(err)
	if trips := int(time.Since(began) / roundTrip); trips > depth {
		t.Errorf("%d levels took %d round trips", depth, trips)
	}
	if !slices.EqualFunc(found, want, func(e Entry, name string) bool { return e.Name == name }) {
		t.Errorf("got %d entries, want %d with the tree's own names", len(found), len(want))
	}
	_, err = s.walk(t.Context(), r.client, root, len(want)-2)
	s.fails(err, "too_large")
}
