package awk

import (
	"fmt"
	"slices"

	"xops/internal/base/lazy"
	"xops/policy/internal/cursor"
	"xops/policy/internal/show"
)

// An Output is the most that a program does to the text that it prints.
type Output int

const (
	Lines  Output = iota + 1 // whole and unchanged
	Fields                   // unchanged, and set apart from one another
	Anything
)

// A slash is what a / would be after the last token.
type slash int

const (
	startsExpression slash = iota
	divides
	disputed
)

var (
	// A continuation needs a blank before it, so that it cannot join two halves of a word.
	blanks     = lazy.Compile(`^([ \t]+(\\\n)?)+`)
	comment    = lazy.Compile(`^#[^\n\\]*`)
	name       = lazy.Compile(`^[A-Za-z_]\w*`)
	number     = lazy.Compile(`^([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?`)
	quoted     = lazy.Compile(`^"([^"\\\n]|\\[^\n])*"`)
	step       = lazy.Compile(`^(\+\+|--)`)
	comparison = lazy.Compile(`^(&&|\|\||[<>=!]=|!~|[<>!~])`)
	operator   = lazy.Compile(`^([-+*%^]=?|[=?:,\[])`)

	// expression has no / in brackets, and no brackets that an awk could think are still open.
	expression = lazy.Compile(`^/(\\[^\n]|[^/\\\[\n]|\[\]\[\]|\[\^\]\]|` +
		`\[(\^` + member + `|` + firstMember + `)` + member + `*\])*/`)

	call = lazy.Compile(`^([ \t]|\\\n)*\(`)
	// nextLine is all that may follow getline: a variable at most, and so no file.
	nextLine = lazy.Compile(`^([ \t]+[a-z_]\w*)?[ \t]*[;})\n]`)
	// assigned is what may stand before /= in a statement. After other things, gawk sees an expression there.
	assigned   = lazy.Compile(`^[ \t]*(\$[0-9]+|\$?[A-Za-z_]\w*(\[\$?\w+\])?)[ \t]*$`)
	definition = lazy.Compile(`^[ \t]+[a-z_]\w*\(`)
	// wholeLine is the rest of a print statement that prints the line as it is.
	wholeLine = lazy.Compile(`^[ \t]*(\$0[ \t]*)?[;}\n]`)
	// fields is the rest of one that prints fields, with commas or marks between them.
	fields = lazy.Compile(`^[ \t]*` + field + `([ \t]*(,|"([ :,;|=/-]|\\t)+")[ \t]*` + field + `)*[ \t]*[;}]`)
)

const (
	field       = `(\$[0-9]+|\$NF|\$\(NF ?- ?[0-9]+\)|NR|NF)`
	firstMember = `(\[:[a-z]+:\]|\\[^\n]|[^/\\\[\]\n^])`
	member      = `(\[:[a-z]+:\]|\\[^\n]|[^/\\\[\]\n])`
)

type lexer struct {
	cursor.Cursor
	output Output

	slash       slash
	statement   string // the text from the start of this statement on
	printing    bool   // a print has been read, and no ; or brace since
	afterHeader bool   // the last token is one of headers
	parentheses []bool // those that are open; true for a header's

	defined map[string]bool
	called  []string // functions that are not built in
}

// Check accepts a program that can neither write, run a program, connect, nor
// read another file or the environment.
func Check(program string) (Output, error) {
	if err := cursor.CheckBytes(program); err != nil {
		return Anything, err
	}
	l := lexer{Cursor: cursor.Cursor{Rest: program}, output: Lines, statement: program, defined: map[string]bool{}}
	for l.Rest != "" {
		if l.Skip(blanks) || l.Skip(comment) {
			continue
		}
		if err := l.token(); err != nil {
			return Anything, err
		}
	}
	for _, function := range l.called {
		if !l.defined[function] {
			return Anything, fmt.Errorf("%s is not a function that only computes", show.Text(function))
		}
	}
	return l.output, nil
}

func (l *lexer) token() error {
	afterHeader := l.afterHeader
	l.afterHeader = false
	switch {
	case l.Sees(name):
		return l.word()
	case l.At("/"):
		return l.divisionOrExpression()
	case l.Take("("):
		l.parentheses = append(l.parentheses, afterHeader)
		l.slash = startsExpression
	case afterHeader:
		return l.Refuse("stands where a ( should")
	case l.At(")"):
		return l.closeParenthesis()
	case l.Skip(number):
		l.slash = divides
		if l.Sees(name) {
			return l.Refuse("needs a space after the number before it")
		}
	case l.At(">") && l.printing && len(l.parentheses) == 0:
		return l.Refuse("sends output to a file; put a comparison in parentheses")
	case l.At("<") && l.slash == startsExpression:
		return l.Refuse("has nothing to compare")
	default:
		return l.punctuation()
	}
	return nil
}

func (l *lexer) punctuation() error {
	switch {
	case l.Take("]"):
		l.slash = divides
	case l.Skip(quoted), l.Take("$"):
		l.slash = disputed
	case l.Skip(step):
		l.slash = disputed
		l.output = Anything
	case l.Skip(comparison), l.Take(","):
		l.slash = startsExpression
	case l.Skip(operator):
		l.slash = startsExpression
		l.output = Anything
	case l.Take(";"), l.Take("{"), l.Take("}"):
		l.printing = l.printing && len(l.parentheses) > 0
		l.startStatement()
	case l.Take("\n"):
		// A print statement may go on in the next line, so printing stays as it is.
		if len(l.parentheses) > 0 && l.slash != startsExpression {
			return l.Refuse("starts a line in the middle of parentheses")
		}
		l.startStatement()
	case l.At("|"):
		return l.Refuse("is a pipe to or from another program")
	default:
		return l.Refuse("is not part of a program that only prints")
	}
	return nil
}

func (l *lexer) startStatement() {
	l.slash = startsExpression
	l.statement = l.Rest
}

func (l *lexer) closeParenthesis() error {
	last := len(l.parentheses) - 1
	if last < 0 {
		return l.Refuse("closes nothing")
	}
	l.Take(")")
	l.slash = divides
	if l.parentheses[last] {
		l.startStatement()
		l.slash = disputed
	}
	l.parentheses = l.parentheses[:last]
	return nil
}

func (l *lexer) divisionOrExpression() error {
	before := l.statement[:len(l.statement)-len(l.Rest)]
	switch {
	case l.slash == disputed, l.slash == divides && l.At("/=") && !assigned.MatchString(before):
		return l.Refuse("is a division to one awk and a regular expression to another; use parentheses")
	case l.slash == divides:
		l.Take("/")
		l.Take("=")
		l.slash = startsExpression
		l.output = Anything
	case l.Skip(expression):
		l.slash = disputed
	default:
		return l.Refuse(`is a regular expression whose end not every awk finds; in brackets, write \/ and \[`)
	}
	return nil
}

// word reads a keyword, or the name of a function or a variable.
func (l *lexer) word() error {
	start := l.Cursor
	word := l.Read(name)
	l.slash = startsExpression
	switch {
	case slices.Contains(keywords, word):
	case slices.Contains(headers, word):
		l.afterHeader = true
	case word == "print" || word == "printf":
		if len(l.parentheses) > 0 {
			return start.Refuse("prints in the middle of parentheses")
		}
		l.print(word)
	case word == "getline":
		if !l.Sees(nextLine) {
			return start.Refuse("may read another file")
		}
	case word == "function" && l.Sees(definition):
		l.Skip(blanks)
		l.defined[name.FindString(l.Rest)] = true
	case slices.Contains(functions, word):
		l.slash = disputed // length needs no parentheses
		if word != "length" {
			l.output = Anything
		}
	default:
		l.slash = divides
		if l.Sees(call) {
			l.called = append(l.called, word)
		}
		return CheckVariable(word)
	}
	return nil
}

// print follows the keyword print or printf.
func (l *lexer) print(keyword string) {
	switch {
	case keyword == "print" && l.Sees(wholeLine):
		l.printing = true
	case keyword == "print" && l.Skip(fields): // up to and including the end of the statement
		l.output = max(l.output, Fields)
		l.printing = false
		l.startStatement()
	default:
		l.printing = true
		l.output = Anything
	}
}
