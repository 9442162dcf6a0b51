package shell

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"xops/policy/internal/show"
)

// MaxWords bounds the words, operators and redirections of one text.
const MaxWords = 512

// An Operator joins a step to the next.
type Operator string

const (
	End      Operator = "" // nothing follows
	And      Operator = "&&"
	Or       Operator = "||"
	Pipe     Operator = "|"
	Sequence Operator = ";"
)

// operators has || before |, so that the longer one is found.
var operators = []Operator{And, Or, Pipe, Sequence}

// redirections drop a program's complaints or merge them with its output.
var redirections = []string{"2>/dev/null", "2> /dev/null", "2>&1"}

// A Step is one program with its arguments.
type Step struct {
	Words []string // at least one, and each is plain
	// Redirects says that 2>/dev/null or 2>&1 is among the words. Only POSIX
	// shells read them so: csh passes on the 2, and takes the 1 for a file to write.
	Redirects bool
	Then      Operator
}

// Parse splits text into one or more steps. Its error says what is not plain.
func Parse(text string) ([]Step, error) {
	p := parser{rest: strings.TrimLeft(text, " ")}
	for count := 0; p.rest != ""; count++ {
		if count == MaxWords {
			return nil, fmt.Errorf("it has more than %d words", MaxWords)
		}
		if err := p.readToken(); err != nil {
			return nil, err
		}
		p.rest = strings.TrimLeft(p.rest, " ")
	}
	if len(p.current.Words) > 0 {
		return append(p.steps, p.current), nil
	}
	// Of the operators, only ; may end the text.
	if len(p.steps) == 0 || p.steps[len(p.steps)-1].Then != Sequence {
		return nil, errors.New("a command is missing")
	}
	return p.steps, nil
}

type parser struct {
	rest    string // the text not yet read
	steps   []Step // those that an operator has ended
	current Step
}

// readToken reads one operator, redirection or word.
func (p *parser) readToken() error {
	if operator, found := leadingOperator(p.rest); found {
		return p.endStep(operator)
	}
	for _, redirection := range redirections {
		if len(p.current.Words) > 0 && strings.HasPrefix(p.rest, redirection) {
			p.rest = p.rest[len(redirection):]
			p.current.Redirects = true
			return checkSeparated(p.rest)
		}
	}
	return p.readWord()
}

func (p *parser) endStep(operator Operator) error {
	if len(p.current.Words) == 0 {
		return fmt.Errorf("no command comes before %s", show.Text(string(operator)))
	}
	p.rest = p.rest[len(operator):]
	p.current.Then = operator
	p.steps = append(p.steps, p.current)
	p.current = Step{}
	return nil
}

func (p *parser) readWord() error {
	after := strings.TrimLeftFunc(p.rest, IsPlain)
	if err := checkSeparated(after); err != nil {
		return err
	}
	word := p.rest[:len(p.rest)-len(after)]
	// zsh turns =name into a program's path, and with an option also after = or :.
	if strings.HasPrefix(word, "=") || strings.Contains(word, "==") || strings.Contains(word, ":=") {
		return fmt.Errorf("zsh would expand %s", show.Text(word))
	}
	p.rest = after
	p.current.Words = append(p.current.Words, word)
	return nil
}

// checkSeparated checks that what follows a word is a space, an operator or the end.
func checkSeparated(after string) error {
	_, isOperator := leadingOperator(after)
	if after == "" || after[0] == ' ' || isOperator {
		return nil
	}
	_, size := utf8.DecodeRuneInString(after)
	return fmt.Errorf("%s is not plain text; quotes, globs, variables, redirections and newlines are never safe",
		show.Text(after[:size]))
}

func leadingOperator(text string) (Operator, bool) {
	for _, operator := range operators {
		if strings.HasPrefix(text, string(operator)) {
			return operator, true
		}
	}
	return End, false
}

// IsPlain reports whether c may be part of a plain word.
func IsPlain(c rune) bool {
	switch {
	case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9':
		return true
	}
	return strings.ContainsRune("_-./:,=+%@", c)
}
