package shell

import (
	"fmt"
	"slices"
	"strings"
)

// closers end a list.
var closers = []string{"}", "then", "elif", "else", "fi", "do", "done"}

// keywords are syntax, and no program's name, to at least one shell.
var keywords = append([]string{
	"!", "{", "[[", "]]", "case", "coproc", "end", "esac", "for", "foreach", "function", "if", "in",
	"namespace", "nocorrect", "repeat", "select", "time", "until", "while",
}, closers...)

// ParseScript reads text into a tree. Its error is an *Error.
func ParseScript(text string) (List, error) {
	if err := checkCharacters(text); err != nil {
		return nil, err
	}
	s := scanner{text: text, size: len(text)}
	list := s.wholeList()
	if s.err != nil {
		return nil, s.err
	}
	return list, nil
}

// wholeList reads a list that must reach the end of the text.
func (s *scanner) wholeList() List {
	list := s.list()
	if s.rest() != "" {
		s.refuse(s.pos, "closes nothing")
	}
	return list
}

// list reads commands up to a closer, a ) or the end of the text.
func (s *scanner) list() List {
	s.depth++
	defer func() { s.depth-- }()
	if s.depth > MaxDepth {
		s.refuse(s.pos, fmt.Sprintf("is nested more than %d deep", MaxDepth))
		return nil
	}
	var list List
	s.skipBlankLines()
	for {
		list = append(list, s.andOr())
		separated := s.take(";") || s.take("\n")
		s.skipBlankLines()
		switch {
		case s.rest() == "" || s.at(")"):
			return list
		case !separated:
			s.want("the end of the command")
		case slices.ContainsFunc(closers, s.atWord):
			return list
		}
	}
}

// listUntil reads a list and the keyword that closes it.
func (s *scanner) listUntil(closer string) List {
	list := s.list()
	s.needWord(closer)
	return list
}

// listInParentheses reads what follows an opening parenthesis.
func (s *scanner) listInParentheses() List {
	if s.at("(") {
		s.refuse(s.pos-1, "is arithmetic, which can run commands")
	}
	list := s.list()
	if !s.take(")") {
		s.want(`")"`)
	}
	return list
}

func (s *scanner) needWord(word string) {
	if !s.takeWord(word) {
		s.want(`"` + word + `"`)
	}
}

func (s *scanner) andOr() *AndOr {
	andOr := &AndOr{Pipelines: []*Pipeline{s.pipeline(End)}}
	for s.at(string(And)) || s.at(string(Or)) {
		operator := Operator(s.rest()[:len(And)])
		s.take(string(operator))
		s.skipBlankLines()
		andOr.Pipelines = append(andOr.Pipelines, s.pipeline(operator))
	}
	return andOr
}

func (s *scanner) pipeline(after Operator) *Pipeline {
	// Without the blank, !(...) is a pattern to ksh.
	negated := s.take("! ") || s.take("!\t")
	s.skipBlanks()
	pipeline := &Pipeline{After: after, Negated: negated, Commands: []*Command{s.command()}}
	for s.at(string(Pipe)) && !s.at(string(Or)) {
		if s.at("|&") {
			s.refuse(s.pos, "differs between shells; write 2>&1 |")
		}
		s.take(string(Pipe))
		s.skipBlankLines()
		stage := s.command()
		if slices.ContainsFunc(stage.Redirects, isInput) {
			s.refuse(stage.Start, "has both a pipe and a file as its input, which zsh would join")
		}
		pipeline.Commands = append(pipeline.Commands, stage)
	}
	return pipeline
}

// command reads one stage of a pipeline, and the blanks after it.
func (s *scanner) command() *Command {
	c := &Command{Span: s.spanFrom(s.pos)}
	switch {
	case s.take("("):
		c.Body = &Subshell{List: s.listInParentheses()}
	case s.takeWord("{"):
		c.Body = &Group{List: s.listUntil("}")}
	case s.takeWord("if"):
		c.Body = s.ifClause()
	case s.takeWord("for"):
		c.Body = s.forClause()
	case s.takeWord("while"):
		condition := s.listUntil("do")
		c.Body = &While{Condition: condition, Do: s.listUntil("done")}
	default:
		s.simple(c)
		return c
	}
	s.extend(c)
	for s.atRedirect() {
		s.redirect(c)
		s.extend(c)
	}
	return c
}

// extend makes c reach as far as has been read, and skips the blanks after it.
func (s *scanner) extend(c *Command) {
	c.End = s.pos
	s.skipBlanks()
}

func (s *scanner) ifClause() *If {
	clause := &If{}
	for len(clause.Branches) == 0 || s.takeWord("elif") {
		condition := s.listUntil("then")
		clause.Branches = append(clause.Branches, Branch{Condition: condition, Then: s.list()})
	}
	if s.takeWord("else") {
		clause.Else = s.list()
	}
	s.needWord("fi")
	return clause
}

func (s *scanner) forClause() *For {
	s.skipBlanks()
	start := s.pos
	clause := &For{Name: s.takeMatch(identifier)}
	if clause.Name == "" || !endsWord(s.rest()) || slices.Contains(keywords, clause.Name) {
		s.refuse(start, "is not a name for a loop's variable")
	}
	s.skipBlanks()
	s.needWord("in")
	s.skipBlanks()
	for len(clause.Words) == 0 && s.err == nil || !endsWord(s.rest()) {
		clause.Words = append(clause.Words, s.arguments()...)
		s.skipBlanks()
	}
	if !s.take(";") && !s.take("\n") {
		s.want(`"; do"`)
	}
	s.skipBlankLines()
	s.needWord("do")
	clause.Do = s.listUntil("done")
	return clause
}

// simple reads assignments, words and redirections into c.
func (s *scanner) simple(c *Command) {
	simple := &Simple{}
	c.Body = simple
	for s.atRedirect() || !endsWord(s.rest()) {
		switch {
		case s.atRedirect():
			s.redirect(c)
		case len(simple.Words) > 0:
			simple.Words = append(simple.Words, s.arguments()...)
		case s.atAssignment():
			simple.Assignments = append(simple.Assignments, s.assignment())
		default:
			simple.Words = []Word{s.program()}
		}
		s.extend(c)
	}
	switch {
	case len(simple.Words) == 0 && len(c.Redirects) > 0:
		s.refuse(c.Start, "redirects no program, and shells then do different things; name one, such as cat")
	case len(simple.Words) == 0 && len(simple.Assignments) == 0:
		s.want("a command")
	case s.at("("):
		s.refuse(c.Start, "has a ( after a word, as a function, an array or a pattern has; quote it if it is text")
	}
}

func (s *scanner) atAssignment() bool {
	name := identifier.FindString(s.rest())
	return name != "" && s.at(name+"=")
}

func (s *scanner) assignment() Assignment {
	start := s.pos
	name := s.takeMatch(identifier)
	s.take("=")
	value := s.word(inValue)
	return Assignment{Span: s.spanFrom(start), Name: name, Value: value}
}

// program reads the first word of a command, where shells have the most syntax.
func (s *scanner) program() Word {
	start := s.pos
	if slices.ContainsFunc(keywords, s.atWord) {
		s.refuse(start, "is a shell keyword that cannot be proven here")
	}
	word := s.word(inSingleWord)
	for _, part := range word.Parts {
		literal, isLiteral := part.(Literal)
		if isLiteral && literal.Text != "[" && strings.ContainsAny(literal.Text, "=[{") {
			s.refuse(start, "is neither a program's name nor a plain assignment")
		}
	}
	return word
}
