package harm

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"xops/internal/base/text"
)

// The lexer serves the search for harm. It accepts any text, reads each byte
// once, and need not be exact: nothing it says can make a command safe.

// maxNesting bounds groups, substitutions and wrappers inside one another.
const maxNesting = 32

// A syntax is how a family of shells quotes and groups.
type syntax struct {
	escape  byte
	quotes  string
	breaks  string // end a word
	windows bool   // commands are found without regard to case
}

var (
	posix      = &syntax{'\\', `'"`, " \t\r\n;&|<>()", false}
	fish       = &syntax{'\\', `'"`, " \t\r\n;&|<>)", false}
	powershell = &syntax{'`', `'"`, " \t\r\n;&|<>){}", true}
	cmdExe     = &syntax{'^', `"`, " \t\r\n&|<>()", true}

	Syntaxes = map[string]*syntax{"posix": posix, "fish": fish, "powershell": powershell, "cmd": cmdExe}
)

type pipeline struct {
	source     string
	commands   []*command
	background bool
}

type command struct {
	source   string
	words    []word
	outputs  []word     // files written by redirection
	input    *word      // a here-document or here-string
	inFile   *word      // a file read by redirection
	body     []pipeline // of a group, a function or a script block
	subshell bool
	defines  string // the function's name
}

// A word is text without its quotes. Each hole in it stands for the output of one of subs.
type word struct {
	text string
	subs [][]pipeline
}

const hole = "\x00"

type lexer struct {
	*syntax
	text     string
	at       int
	depth    int
	tooDeep  bool
	heredocs []heredoc // whose bodies start on the next line
}

type heredoc struct {
	into   *word
	end    string
	quoted bool
}

func lex(text string, s *syntax, depth int) (list []pipeline, tooDeep bool) {
	l := &lexer{syntax: s, text: strings.ReplaceAll(text, hole, " "), depth: depth}
	return l.list(""), l.tooDeep
}

func (l *lexer) rest() string { return l.text[l.at:] }

// take consumes the first of tokens that comes next.
func (l *lexer) take(tokens ...string) string {
	t := prefixAmong(l.rest(), tokens...)
	l.at += len(t)
	return t
}

// until consumes the text up to and including end, and returns it without end.
func (l *lexer) until(end string) string {
	before, after, _ := strings.Cut(l.rest(), end)
	l.at = len(l.text) - len(after)
	return before
}

// list reads pipelines up to and including closer.
func (l *lexer) list(closer string) (list []pipeline) {
	if l.depth >= maxNesting {
		l.tooDeep = true // go on as if nothing had opened
		return nil
	}
	l.depth++
	defer func() { l.depth-- }()
	var p pipeline
	for start := l.at; ; {
		c := l.command(closer)
		end := l.at
		closed := l.at == len(l.text) || l.take(closer) != ""
		op := ""
		if !closed {
			op = l.take("&&", "||", "|&", "|", "&", ";", "\n", ")", "}")
		}
		if op == ")" && len(c.words) == 1 {
			p.commands = nil // the patterns of a case statement
		} else if c.source != "" {
			p.commands = append(p.commands, c)
		}
		if op == "\n" {
			l.readHeredocs()
		}
		if op == "|" || op == "|&" || op == "\n" && c.source == "" && p.commands != nil {
			continue
		}
		if p.commands != nil {
			p.source, p.background = l.text[start:end], op == "&"
			list = append(list, p)
		}
		if p, start = (pipeline{}), l.at; closed {
			return list
		}
	}
}

var (
	redirection = regexp.MustCompile(`^[0-9*]?(&>>?|<<<|<<-?|<>|>[>|&?!]?|<&?)`)
	keywords    = strings.Fields("! if then elif else while until do and or not begin coproc")
)

// command reads up to an operator or closer.
func (l *lexer) command(closer string) *command {
	c, start := &command{}, l.at
	for {
		for l.take(" ", "\t", "\r", string(l.escape)+"\n", "${IFS}", "$IFS") != "" {
		}
		rest := l.rest()
		opens := len(c.words) == 0 || len(c.words) == 2 && c.words[0].text == "function" || len(c.words) == 1 && c.words[0].text == "time"
		switch op := redirection.FindString(rest[:min(len(rest), 4)]); {
		case op != "" && (l.syntax != posix || prefixAmong(rest, "<(", ">(") == ""):
			l.at += len(op)
			l.redirect(c, strings.TrimLeft(op, "0123456789*"), closer)
		case rest == "", strings.Contains("\n;&|)", rest[:1]), closer == "`" && rest[0] == '`', rest[0] == '}' && (opens || l.syntax == powershell):
			c.source = strings.TrimSpace(l.text[start:l.at])
			return c
		case rest[0] == '#' && l.syntax != cmdExe:
			line, _, _ := strings.Cut(rest, "\n")
			c.source = strings.TrimSpace(l.text[start:l.at])
			l.at += len(line)
			return c
		case l.syntax == posix && len(c.words) > 0 && l.take("()", "( )") != "":
			c.defines, c.words = c.words[len(c.words)-1].text, nil
			for l.take(" ", "\n") != "" {
			}
		case rest[0] == '(' && strings.Contains(l.breaks, "("):
			l.at++
			c.body, c.subshell = append(c.body, l.list(")")...), true
		case rest[0] == '{' && (l.syntax == powershell || opens && prefixAmong(rest, "{ ", "{\n", "{\t", "{:") != ""):
			if l.at++; len(c.words) == 2 && c.words[0].text == "function" {
				c.defines, c.words = c.words[1].text, nil
			}
			c.body = append(c.body, l.list("}")...)
		default:
			if w := l.word(closer); len(l.rest()) == len(rest) {
				l.at++ // every turn must move on, whatever the cases above leave out
			} else if len(c.words) > 0 || !slices.Contains(keywords, w.text) {
				c.words = append(c.words, w)
			}
		}
	}
}

func (l *lexer) redirect(c *command, op, closer string) {
	for l.take(" ", "\t") != "" {
	}
	start := l.at
	switch w := l.word(closer); op {
	case "<<", "<<-":
		c.input = &word{}
		l.heredocs = append(l.heredocs, heredoc{c.input, w.text, w.text != l.text[start:l.at]})
	case "<<<":
		c.input = &w
	case "<", "<&":
		c.inFile = &w
	default:
		if op != ">&" || !number(w.text) && w.text != "-" {
			c.outputs = append(c.outputs, w)
		}
	}
}

func (l *lexer) readHeredocs() {
	for _, h := range l.heredocs {
		start, end := l.at, l.at
		for l.at < len(l.text) && strings.TrimSpace(l.until("\n")) != h.end {
			end = l.at
		}
		if h.into.text = l.text[start:end]; !h.quoted {
			body := &lexer{syntax: l.syntax, text: h.into.text, depth: l.depth}
			var b wordBuilder
			body.expanding(&b, "")
			*h.into, l.tooDeep = word{b.String(), b.subs}, l.tooDeep || body.tooDeep
		}
	}
	l.heredocs = nil
}

type wordBuilder struct {
	strings.Builder
	subs [][]pipeline
}

func (l *lexer) word(closer string) word {
	var b wordBuilder
	for l.at < len(l.text) {
		switch c := l.text[l.at]; {
		case c == '`' && closer == "`", prefixAmong(l.rest(), "${IFS}", "$IFS") != "":
			return word{b.String(), b.subs}
		case l.syntax == posix && l.take("<(", ">(") != "", !strings.Contains(l.breaks, "(") && l.take("(") != "":
			l.substitute(&b, ")")
		case l.syntax == posix && b.Len() > 0 && l.take("=(") != "":
			b.WriteString("=" + l.until(")")) // an array, not a command
		case strings.IndexByte(l.breaks, c) >= 0:
			return word{b.String(), b.subs}
		case l.syntax == cmdExe && c == '/' && listed("rd rmdir del erase shutdown", strings.ToLower(text.Clip(b.String(), 9))): // rd/s/q
			return word{b.String(), b.subs}
		case l.syntax == posix && l.take("$'") != "":
			b.WriteString(unescape(l.until("'")))
		case l.take(`"`) != "":
			l.expanding(&b, `"`)
		case strings.IndexByte(l.quotes, c) >= 0:
			for l.at++; l.at < len(l.text) && l.take("'") == ""; l.at++ {
				if l.syntax == fish && prefixAmong(l.rest(), `\'`, `\\`) != "" {
					l.at++
				}
				b.WriteByte(l.text[l.at])
			}
		default:
			l.piece(&b, false)
		}
	}
	return word{b.String(), b.subs}
}

// expanding reads text in which only escapes and substitutions are special.
func (l *lexer) expanding(b *wordBuilder, closer string) {
	for l.at < len(l.text) && l.take(closer) == "" {
		l.piece(b, true)
	}
}

// piece reads a substitution, an escape or one byte.
func (l *lexer) piece(b *wordBuilder, quoted bool) {
	rest := l.rest()
	switch {
	case l.syntax != cmdExe && l.take("$(") != "":
		l.substitute(b, ")")
	case l.syntax == posix && l.take("`") != "":
		l.substitute(b, "`")
	case rest[0] == l.escape && len(rest) > 1 && (!quoted || l.syntax != cmdExe && strings.Contains("$`\"\\\n", rest[1:2])):
		if l.at += 2; rest[1] != '\n' {
			b.WriteByte(rest[1])
		}
	default:
		b.WriteByte(rest[0])
		l.at++
	}
}

func (l *lexer) substitute(b *wordBuilder, closer string) {
	b.WriteString(hole)
	b.subs = append(b.subs, l.list(closer))
}

// unescape decodes \n, \x72 and their like.
func unescape(s string) string {
	var b strings.Builder
	for s != "" {
		c, _, rest, err := strconv.UnquoteChar(s, 0)
		if err != nil || c == 0 {
			c, rest = rune(s[0]), s[1:]
		}
		b.WriteRune(c)
		s = rest
	}
	return b.String()
}
func prefixAmong(s string, prefixes ...string) string {
	for _, p := range prefixes {
		if strings.HasPrefix(s, p) {
			return p
		}
	}
	return ""
}
