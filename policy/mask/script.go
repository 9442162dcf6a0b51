package mask

import "strings"

// A script is a shell text, split only as far as Command needs. Package shell
// cannot serve: it refuses most of the commands that need approval.
type script struct {
	commands [][]word // the simple commands, without their redirections
	notes    []word   // comments, here-documents and here-strings
	flows    bool     // it has a pipe, an expansion, or a redirection that carries text
}

// A word is one word of a script, or a part of a script that holds no command.
type word struct {
	Span
	text    string // without quotes
	expands bool   // it has a variable or a substitution
	inSed   bool   // it is an argument of sed
	assigns bool   // it starts with NAME=, outside quotes
}

// maxNesting is how deep $(...) may be nested.
const maxNesting = 8

// A splitter reads a script. It fails on whatever it might read otherwise than a shell.
type splitter struct {
	line
	script    script
	next      int
	documents []word // the delimiters of the here-documents that start at the next line
	failed    bool
}

func splitScript(text string) (script, bool) {
	if containsAny(text, "`", "((", "$'", "$[", "\x00") {
		return script{}, false
	}
	s := splitter{line: line{text: text}}
	s.readCommands(0)
	return s.script, !s.failed
}

// readCommands reads to the end of the text or, if nested, of the parenthesis.
func (s *splitter) readCommands(depth int) {
	var words []word
	s.failed = s.failed || depth > maxNesting
	for s.next < len(s.text) && !s.failed {
		c := s.text[s.next]
		switch {
		case blank[c]:
			s.next++
		case s.has(s.next, "\\\n"):
			s.next += 2
		case c == '#':
			end := s.until(s.next, newline)
			s.script.notes = append(s.script.notes, word{Span: Span{Start: s.next, End: end}})
			s.next = end
		case c == '<' || c == '>' || redirects(s.text[s.next:]):
			s.readRedirection(depth)
		case operator[c]:
			s.script.commands = append(s.script.commands, words)
			words = nil
			if s.readOperator(depth) {
				return
			}
		default:
			w := s.readWord(depth)
			s.failed = s.failed || len(words) == 0 && (w.text == "case" || w.text == "function")
			words = append(words, w)
		}
	}
	s.script.commands = append(s.script.commands, words)
	s.failed = s.failed || depth > 0
}

var (
	newline      = bytesOf("\n")
	operator     = bytesOf(";&|()\n")
	redirectSign = bytesOf("<>&|")
	endOfShell   = bytesOf(blanks + ";&|()<>\n")
	plainBraces  = bytesOf(alnums + "_:-=?+#%/.,*@ ")
)

// redirects reports whether text starts with a descriptor's number and a redirection.
func redirects(text string) bool {
	return hasAnyPrefix(strings.TrimLeft(text, digits), "<", ">") || strings.HasPrefix(text, "&>")
}

// readOperator reads what parts two commands, and reports whether it closes a parenthesis.
func (s *splitter) readOperator(depth int) bool {
	c := s.text[s.next]
	s.next++
	switch c {
	case '|':
		if s.at(s.next) == '|' {
			s.next++
		} else {
			s.script.flows = true
		}
	case '(':
		s.readCommands(depth + 1)
	case ')':
		s.failed = s.failed || depth == 0
		return true
	case '\n':
		s.readDocuments()
	}
	return false
}

func (s *splitter) readRedirection(depth int) {
	start := s.while(s.next, digit)
	end := s.while(start, redirectSign)
	sign := s.text[start:end]
	if sign == "<<" && s.at(end) == '-' {
		end++
	}
	s.next = s.while(end, blank)
	target := s.readWord(depth)
	switch {
	case target.Start == target.End:
		s.failed = true
	case sign == "<<":
		s.documents = append(s.documents, target)
	case sign == "<<<":
		s.script.notes = append(s.script.notes, target)
	}
	if target.text != "/dev/null" && sign != ">&" {
		s.script.flows = true
	}
}

func (s *splitter) readDocuments() {
	for _, delimiter := range s.documents {
		body := word{Span: Span{Start: s.next}, expands: delimiter.text == s.text[delimiter.Start:delimiter.End]}
		for s.next < len(s.text) {
			body.End = s.next
			end := s.until(s.next, newline)
			s.next = min(end+1, len(s.text))
			if strings.TrimLeft(s.text[body.End:end], "\t") == delimiter.text {
				break
			}
		}
		body.End = max(body.Start, body.End)
		text := s.text[body.Start:body.End]
		s.failed = s.failed || body.expands && containsAny(text, "$(", "\\\n") || strings.HasPrefix(text, "#!")
		s.script.notes = append(s.script.notes, body)
	}
	s.documents = nil
}

func (s *splitter) readWord(depth int) word {
	w := word{Span: Span{Start: s.next}}
	nameEnd := s.while(s.next, identifierByte)
	w.assigns = nameEnd > s.next && !digit[s.at(s.next)] && s.at(nameEnd) == '='
	var text strings.Builder
	var inQuote byte
	nested := false
	for s.next < len(s.text) && !s.failed && (inQuote != 0 || !endOfShell[s.text[s.next]]) {
		c := s.text[s.next]
		s.next++
		switch {
		case c == inQuote:
			inQuote = 0
		case inQuote == '\'':
			text.WriteByte(c)
		case inQuote == 0 && quote[c]:
			inQuote = c
		case c == '\\' && s.next < len(s.text):
			text.WriteString(strings.TrimPrefix(s.text[s.next:s.next+1], "\n"))
			s.next++
		case c == '$':
			w.expands = true
			if !nested && s.at(s.next) == '(' {
				// The commands inside have words of their own, so this one ends before them.
				nested = true
				w.End = s.next - 1
			}
			s.readExpansion(depth)
		default:
			text.WriteByte(c)
		}
	}
	s.failed = s.failed || inQuote != 0
	w.text = text.String()
	if !nested {
		w.End = s.next
	}
	return w
}

// readExpansion reads what follows a dollar sign.
func (s *splitter) readExpansion(depth int) {
	s.script.flows = true
	switch s.at(s.next) {
	case '(':
		s.next++
		s.readCommands(depth + 1)
	case '{':
		s.next = s.while(s.next+1, plainBraces)
		s.failed = s.failed || s.at(s.next) != '}'
	}
}
