package shell

import (
	"errors"
	"fmt"
	"strings"

	"xops/policy/internal/show"
)

const MaxWords = 512

// IsPlain reports whether c means itself to sh, bash and zsh anywhere in a
// word. The exceptions for = are in Parse.
func IsPlain(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.ContainsRune("_-./:,=+%@", c)
}

// A step is a plain command and the operator after it, if any.
type Step struct {
	Words []string
	Then  string
}

// Parse reads the whole grammar that can be safe: plain words, two
// redirections of stderr, and the operators | && || and ; between commands.
func Parse(text string) ([]Step, error) {
	var steps []Step
	var words []string
	for count := 0; ; count++ {
		if text = strings.TrimLeft(text, " "); text == "" {
			break
		}
		if count == MaxWords {
			return nil, fmt.Errorf("it has more than %d words", MaxWords)
		}
		if op := prefixAmong(text, "&&", "||", "|", ";"); op != "" {
			if words == nil {
				return nil, fmt.Errorf("no command comes before %s", show.Text(op))
			}
			steps, words, text = append(steps, Step{words, op}), nil, text[len(op):]
			continue
		}
		word := prefixAmong(text, "2>/dev/null", "2> /dev/null", "2>&1")
		redirect := word != "" && words != nil
		if !redirect {
			word = text[:len(text)-len(strings.TrimLeftFunc(text, IsPlain))]
		}
		text = text[len(word):]
		if text != "" && prefixAmong(text, " ", "&&", "|", ";") == "" {
			return nil, fmt.Errorf("%s is not plain text; quotes, globs, variables, redirections and newlines are never safe", show.Text(fmt.Sprintf("%.1s", text)))
		}
		// zsh turns =name into a program's path, with an option also after = or :.
		if strings.HasPrefix(word, "=") || strings.Contains(word, "==") || strings.Contains(word, ":=") {
			return nil, fmt.Errorf("zsh would expand %s", show.Text(word))
		}
		if !redirect {
			words = append(words, word)
		}
	}
	if words != nil {
		return append(steps, Step{words, ""}), nil
	}
	if steps == nil || steps[len(steps)-1].Then != ";" {
		return nil, errors.New("a command is missing")
	}
	return steps, nil
}

func prefixAmong(s string, prefixes ...string) string {
	for _, p := range prefixes {
		if strings.HasPrefix(s, p) {
			return p
		}
	}
	return ""
}
