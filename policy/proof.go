package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Limits of the proof. A command past them is moderate.
const (
	maxPlainWords = 512
	maxPlainDirs  = 8    // uses of cd
	maxPath       = 4096 // bytes in a working directory
)

// plainChar reports whether c means itself to sh, bash and zsh anywhere in a
// word. The exceptions for = are in splitPlain.
func plainChar(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.ContainsRune("_-./:,=+%@", c)
}

// A step is a plain command and the operator after it, if any.
type step struct {
	words []string
	then  string
}

// splitPlain reads the whole grammar that can be safe: plain words, two
// redirections of stderr, and the operators | && || and ; between commands.
func splitPlain(text string) ([]step, error) {
	var steps []step
	var words []string
	for count := 0; ; count++ {
		if text = strings.TrimLeft(text, " "); text == "" {
			break
		}
		if count == maxPlainWords {
			return nil, fmt.Errorf("it has more than %d words", maxPlainWords)
		}
		if op := prefixAmong(text, "&&", "||", "|", ";"); op != "" {
			if words == nil {
				return nil, fmt.Errorf("no command comes before %s", show(op))
			}
			steps, words, text = append(steps, step{words, op}), nil, text[len(op):]
			continue
		}
		word := prefixAmong(text, "2>/dev/null", "2> /dev/null", "2>&1")
		redirect := word != "" && words != nil
		if !redirect {
			word = text[:len(text)-len(strings.TrimLeftFunc(text, plainChar))]
		}
		text = text[len(word):]
		if text != "" && prefixAmong(text, " ", "&&", "|", ";") == "" {
			return nil, fmt.Errorf("%s is not plain text; quotes, globs, variables, redirections and newlines are never safe", show(fmt.Sprintf("%.1s", text)))
		}
		// zsh turns =name into a program's path, with an option also after = or :.
		if strings.HasPrefix(word, "=") || strings.Contains(word, "==") || strings.Contains(word, ":=") {
			return nil, fmt.Errorf("zsh would expand %s", show(word))
		}
		if !redirect {
			words = append(words, word)
		}
	}
	if words != nil {
		return append(steps, step{words, ""}), nil
	}
	if steps == nil || steps[len(steps)-1].then != ";" {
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

// prove returns nil if c only reads, and reads no secret. Its error says what stands in the way.
func (r *Rules) prove(c Command) error {
	switch {
	case c.Sudo:
		return errors.New("it runs with sudo")
	case c.Dialect != "posix":
		return fmt.Errorf("only POSIX commands can be proven safe, and the dialect is %s", show(c.Dialect))
	case !c.Vouched:
		return errors.New("only the caller says that the interpreter is a POSIX shell; leave out execution, or set it in the configuration")
	case len(c.Cwd) > maxPath || c.Cwd != "" && !strings.HasPrefix(c.Cwd, "/"):
		return errors.New("cwd is not an absolute path")
	}
	steps, err := splitPlain(c.Text)
	if err != nil {
		return err
	}
	// A cd may fail or be skipped, so keep every directory the shell may be in.
	visited := []string{c.Cwd}
	dirs, before := visited, ";"
	if c.Cwd != "" {
		if err := r.proveUse(use{List, c.Cwd}, dirs); err != nil {
			return err
		}
	}
	for _, s := range steps {
		uses, err := readOnly(s.words)
		if err != nil {
			return err
		}
		if c.BSD && s.words[0] == "ps" && slices.ContainsFunc(s.words, psDashE.MatchString) {
			return errors.New("on BSD, ps -e prints process environments; use ps aux")
		}
		for _, u := range uses {
			if err := r.proveUse(u, dirs); err != nil {
				return err
			}
		}
		if s.words[0] == "cd" {
			if len(visited) > maxPlainDirs || len(s.words[1]) > maxPath {
				return errors.New("it changes directory too often or too deep to follow")
			}
			visited = append(visited, s.words[1])
			dirs = visited
			if s.then == "&&" && (before == ";" || before == "&&") {
				dirs = s.words[1:]
			}
		}
		if before = s.then; before == ";" || before == "||" {
			dirs = visited
		}
	}
	return nil
}

// A use is a path that a command touches, and how.
type use struct {
	access Access
	path   string
}

func (r *Rules) proveUse(u use, dirs []string) error {
	for _, dir := range dirs {
		p := inDir(dir, u.path)
		if rating := r.RatePath(u.access, p); rating.Risk > Safe {
			return errors.New(rating.Reason)
		}
		if climbs(p) && (u.access == Read || len(r.ProtectedPaths) > 0) {
			return fmt.Errorf("a link could make the .. in %s lead anywhere; give the direct path", show(p))
		}
	}
	return nil
}

// readOnly finds words in the table of read-only programs, and returns the paths they touch.
func readOnly(words []string) ([]use, error) {
	for n := min(len(words), maxQueryWords); n > 0; n-- {
		name := strings.Join(words[:n], " ")
		if q, ok := queriesByName()[name]; ok {
			uses, err := q.check(words[n:])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			return uses, nil
		}
	}
	var known []string
	for name := range queriesByName() {
		if rest, ok := strings.CutPrefix(name, words[0]+" "); ok {
			known = append(known, rest)
		}
	}
	if slices.Sort(known); known != nil {
		return nil, fmt.Errorf("%s is read-only only with: %s", words[0], strings.Join(known, ", "))
	}
	return nil, fmt.Errorf("%s is not a known read-only program", show(words[0]))
}
