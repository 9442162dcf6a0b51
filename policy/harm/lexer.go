package harm

import (
	"strings"

	"xops/internal/base/lazy"
)

// maxNesting bounds groups, substitutions and wrappers inside one another.
const maxNesting = 32

// A pipeline is commands joined by |.
type pipeline struct {
	source     string
	commands   []*command
	background bool
}

// A command is a simple command, a group or the definition of a function.
type command struct {
	source    string
	words     []word
	outputs   []word     // files written by redirection
	input     *word      // a here-document or here-string
	inputFile *word      // a file read by redirection
	body      []pipeline // of a group, a function or a script block
	subshell  bool       // body runs in one
	defines   string     // the function's name
}

// startsWith reports whether the command's first word is text.
func (c *command) startsWith(text string) bool {
	return len(c.words) > 0 && c.words[0].text == text
}

// isFunctionHead reports whether the words so far are "function NAME".
func (c *command) isFunctionHead() bool {
	return len(c.words) == 2 && c.startsWith("function")
}

// mayOpenGroup reports whether a brace after the words so far would be syntax.
func (c *command) mayOpenGroup() bool {
	return len(c.words) == 0 || c.isFunctionHead() || len(c.words) == 1 && c.startsWith("time")
}

// A lexer accepts any text, and reads each byte once. It need not be exact.
type lexer struct {
	syntax   Syntax
	text     string
	at       int // the index of the next byte
	depth    int
	tooDeep  bool
	heredocs []heredoc // those whose bodies start on the next line
}

type heredoc struct {
	body      *word
	delimiter string
	literal   bool // the delimiter is quoted, so nothing in the body is expanded
}

// lex reads text that already lies depth levels deep.
func lex(text string, syntax Syntax, depth int) (list []pipeline, tooDeep bool) {
	l := &lexer{syntax: syntax, text: strings.ReplaceAll(text, placeholder, " "), depth: depth}
	list = l.list("")
	return list, l.tooDeep
}

func (l *lexer) rest() string { return l.text[l.at:] }

func (l *lexer) atEnd() bool { return l.at == len(l.text) }

// peek returns the first of tokens that comes next, or "".
func (l *lexer) peek(tokens ...string) string {
	for _, token := range tokens {
		if strings.HasPrefix(l.rest(), token) {
			return token
		}
	}
	return ""
}

func (l *lexer) sees(tokens ...string) bool { return l.peek(tokens...) != "" }

// take consumes and returns the first of tokens that comes next, or "".
func (l *lexer) take(tokens ...string) string {
	token := l.peek(tokens...)
	l.at += len(token)
	return token
}

// skip consumes tokens for as long as one of them comes next.
func (l *lexer) skip(tokens ...string) {
	for l.sees(tokens...) {
		l.take(tokens...)
	}
}

// until consumes the text up to and including end, and returns it without end.
func (l *lexer) until(end string) string {
	before, after, _ := strings.Cut(l.rest(), end)
	l.at = len(l.text) - len(after)
	return before
}

// list reads pipelines up to and including closer, or to the end if that is "".
func (l *lexer) list(closer string) []pipeline {
	if l.depth >= maxNesting {
		l.tooDeep = true // and go on as if nothing had opened
		return nil
	}
	l.depth++
	defer func() { l.depth-- }()
	var list []pipeline
	for {
		p, closed := l.pipeline(closer)
		if len(p.commands) > 0 {
			list = append(list, p)
		}
		if closed {
			return list
		}
	}
}

// pipeline reads one pipeline and the operator after it. closed says that the list ends there.
func (l *lexer) pipeline(closer string) (p pipeline, closed bool) {
	start := l.at
	for {
		c := l.command(closer)
		p.source = l.text[start:l.at]
		if c.source != "" {
			p.commands = append(p.commands, c)
		}
		if l.atEnd() || l.sees(closer) {
			l.take(closer)
			return p, true
		}
		operator := l.take("&&", "||", "|&", "|", "&", ";", "\n", ")", "}")
		switch operator {
		case "|", "|&":
			continue
		case "&":
			p.background = true
		case ")":
			if len(c.words) == 1 {
				p.commands = nil // these were the patterns of a case statement
			}
		case "\n":
			l.heredocBodies()
			if c.source == "" && len(p.commands) > 0 {
				continue // the line ended with a |
			}
		}
		return p, false
	}
}

// keywords may stand before a command, and are dropped.
const keywords = "! if then elif else while until do and or not begin coproc"

// command reads up to an operator or closer.
func (l *lexer) command(closer string) *command {
	c := &command{}
	start := l.at
	continuation := l.syntax.escape() + "\n"
	for {
		l.skip(" ", "\t", "\r", continuation, "${IFS}", "$IFS")
		if operator := l.peekRedirection(); operator != "" {
			l.redirection(c, operator, closer)
			continue
		}
		atComment := l.syntax != Cmd && l.sees("#")
		if atComment || l.atCommandEnd(c, closer) {
			c.source = strings.TrimSpace(l.text[start:l.at])
			if atComment {
				comment, _, _ := strings.Cut(l.rest(), "\n")
				l.at += len(comment)
			}
			return c
		}
		l.commandPart(c, closer)
	}
}

func (l *lexer) atCommandEnd(c *command, closer string) bool {
	switch {
	case l.atEnd(), l.sees("\n", ";", "&", "|", ")"):
		return true
	case l.sees("`"):
		return closer == "`"
	case l.sees("}"):
		return l.syntax == PowerShell || c.mayOpenGroup()
	}
	return false
}

// commandPart reads a word, a group, or the () after a function's name.
func (l *lexer) commandPart(c *command, closer string) {
	switch {
	case l.syntax == POSIX && len(c.words) > 0 && l.sees("()", "( )"):
		l.take("()", "( )")
		l.skip(" ", "\n")
		c.defines = c.words[len(c.words)-1].text
		c.words = nil
	case l.sees("(") && !l.syntax.parenthesesSubstitute():
		l.take("(")
		c.body = append(c.body, l.list(")")...)
		c.subshell = true
	case l.syntax == PowerShell && l.sees("{"), c.mayOpenGroup() && l.sees("{ ", "{\n", "{\t", "{:"):
		l.take("{")
		if c.isFunctionHead() {
			c.defines = c.words[1].text
			c.words = nil
		}
		c.body = append(c.body, l.list("}")...)
	default:
		start := l.at
		w := l.word(closer)
		if l.at == start {
			l.at++ // every turn must move on, whatever the cases above leave out
		} else if len(c.words) > 0 || !oneOf(w.text, keywords) {
			c.words = append(c.words, w)
		}
	}
}

// redirectionOperator matches those of all the shells, with the descriptor before them.
var redirectionOperator = lazy.Compile(`^[0-9*]?(&>>?|<<<|<<-?|<>|>>?&!|>>[&!]|>[>|&?!]?|<&?)`)

const maxRedirectionBytes = len("2>>&!")

func (l *lexer) peekRedirection() string {
	if l.seesProcessSubstitution() {
		return ""
	}
	rest := l.rest()
	return redirectionOperator.FindString(rest[:min(len(rest), maxRedirectionBytes)])
}

func (l *lexer) seesProcessSubstitution() bool {
	return l.syntax == POSIX && l.sees("<(", ">(")
}

// redirection reads operator and the word after it.
func (l *lexer) redirection(c *command, operator, closer string) {
	l.take(operator)
	l.skip(" ", "\t")
	start := l.at
	target := l.word(closer)
	switch strings.TrimLeft(operator, "0123456789*") {
	case "<<", "<<-":
		c.input = &word{}
		quoted := target.text != l.text[start:l.at]
		l.heredocs = append(l.heredocs, heredoc{body: c.input, delimiter: target.text, literal: quoted})
	case "<<<":
		c.input = &target
	case "<", "<&":
		c.inputFile = &target
	case ">&":
		namesDescriptor := isNumber(target.text) || target.text == "-"
		if !namesDescriptor {
			c.outputs = append(c.outputs, target)
		}
	default:
		c.outputs = append(c.outputs, target)
	}
}

// heredocBodies reads the bodies of the here-documents that the last line announced.
func (l *lexer) heredocBodies() {
	for _, h := range l.heredocs {
		text := l.linesUntil(h.delimiter)
		if h.literal {
			*h.body = word{text: text}
			continue
		}
		inner := &lexer{syntax: l.syntax, text: text, depth: l.depth}
		var b wordBuilder
		inner.expandingText(&b, "")
		*h.body = b.word()
		l.tooDeep = l.tooDeep || inner.tooDeep
	}
	l.heredocs = nil
}

// linesUntil consumes lines up to and including the one that is delimiter, and returns those before it.
func (l *lexer) linesUntil(delimiter string) string {
	start := l.at
	end := l.at
	for !l.atEnd() {
		line := l.until("\n")
		if strings.TrimSpace(line) == delimiter {
			break
		}
		end = l.at
	}
	return l.text[start:end]
}

func isNumber(text string) bool {
	return text != "" && strings.Trim(text, "0123456789") == ""
}
