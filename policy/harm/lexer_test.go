package harm

import (
	"slices"
	"testing"

	"xops/policy/shell"
)

func FuzzBothReadersAgree(f *testing.F) {
	f.Add("ls -l | wc 2>&1")
	f.Fuzz(func(t *testing.T, command string) {
		// The two readers were written apart, and must agree on what is safe.
		steps, err := shell.Parse(command)
		if err != nil {
			return
		}
		list, _ := lex(command, posix, 0)
		var proven, lexed []string
		for _, s := range steps {
			proven = append(append(proven, s.Words...), ";")
		}
		for _, p := range list {
			for _, c := range p.commands {
				for _, w := range c.words {
					lexed = append(lexed, w.text)
				}
				lexed = append(lexed, ";")
			}
		}
		if !slices.Equal(proven, lexed) {
			t.Fatalf("proved %q, but the lexer read %q", proven, lexed)
		}
	})
}
