package change

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAnUnbrokenChainOfOwnEditsLeadsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // whose clock stands still between sleeps
		var h history
		file := editedFile{machine: "m", path: "/f"}
		version := func(name string) State { return State{Kind: File, SHA256: name} }
		edit := func(before, after string) {
			time.Sleep(time.Second)
			h.add(file, editStep{before: version(before), after: version(after)})
			h.add(editedFile{machine: "m", path: "/other"}, editStep{before: version("x"), after: version(before)})
			time.Sleep(time.Second)
		}
		want := func(present string, seenSince time.Time, earlier string) {
			t.Helper()
			var got []string
			for _, state := range h.earlier(t.Context(), file, version(present), seenSince) {
				got = append(got, state.SHA256)
			}
			if strings.Join(got, " ") != earlier {
				t.Errorf("%s leads back to %q, want %q", present, got, earlier)
			}
		}

		edit("a", "b")
		slowLook := time.Now()
		edit("b", "c")
		want("b", slowLook, "a")
		want("c", time.Now(), "b a")

		edit("theirs", "d")
		want("d", time.Now(), "theirs")

		want("theirs", time.Now(), "") // they have taken our edit back
		want("d", time.Now(), "")      // and made it again
	})
}
