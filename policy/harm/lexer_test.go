package harm

import (
	"slices"
	"testing"

	"xops/policy/shell"
)

// The two readers were written apart, and must agree on what may be safe.
func FuzzBothReadersAgree(f *testing.F) {
	for _, text := range []string{"ls -l | wc 2>&1", "cd /a&&ls 2> /dev/null;id||uptime;", "echo a=b %1 @x +y"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		steps, err := shell.Parse(text)
		if err != nil {
			return
		}
		var strict, lenient []string
		for _, step := range steps {
			if oneOf(step.Words[0], keywords) {
				return // no safe program has such a name
			}
			strict = append(append(strict, step.Words...), ";")
		}
		list, _ := lex(text, POSIX, 0)
		for _, p := range list {
			for _, c := range p.commands {
				for _, w := range c.words {
					lenient = append(lenient, w.text)
				}
				lenient = append(lenient, ";")
			}
		}
		if !slices.Equal(strict, lenient) {
			t.Fatalf("package shell read %q, but the lexer read %q", strict, lenient)
		}
	})
}
