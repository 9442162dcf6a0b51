package shell

import (
	"strings"

	"xops/internal/base/lazy"
)

const variableName = `([A-Za-z_][A-Za-z0-9_]*|[?$])`

var (
	bareVariable   = lazy.Compile(`^` + variableName)
	bracedVariable = lazy.Compile(`^\{` + variableName + `\}`)
	// variableSuffix is what some shell reads as part of the $name before it: a
	// subscript or a modifier of zsh's, a brace list, or more of the name.
	variableSuffix = lazy.Compile(`^(\[|:[aAcefFghlPqQrsStuwWx&]|\{|\\\n|[^\x00-\x7f])`)
)

// afterPlainDollar are the characters before which $ is text to every shell.
const afterPlainDollar = " \t\n|)/\\.,;:%]"

// expansion reads what starts with $ or a backquote.
func (s *scanner) expansion(b *wordBuilder, quoted bool) {
	start := s.pos
	switch {
	case s.take("`"):
		b.add(Substitution{List: s.backquoted(start, quoted), Quoted: quoted})
	case s.take("$("):
		b.add(Substitution{List: s.listInParentheses(), Quoted: quoted})
	case !quoted && s.take(`$'\t'`):
		b.addQuoted("\t")
	case !quoted && s.take(`$'\n'`):
		b.addQuoted("\n")
	default:
		s.variable(b, quoted)
	}
}

func (s *scanner) variable(b *wordBuilder, quoted bool) {
	start := s.pos
	s.take("$")
	switch {
	case bracedVariable.MatchString(s.rest()):
		b.add(Variable{Name: strings.Trim(s.takeMatch(bracedVariable), "{}"), Quoted: quoted})
	case bareVariable.MatchString(s.rest()):
		b.add(Variable{Name: s.takeMatch(bareVariable), Quoted: quoted})
		if variableSuffix.MatchString(s.rest()) {
			s.refuse(start, "is read differently by different shells; write the variable as ${name}")
		}
	case s.rest() == "", s.atAnyOf(afterPlainDollar) && !s.at(continuation), quoted && s.atAnyOf(`"'`):
		b.addQuoted("$")
	default:
		s.refuse(start, "is not a plain variable, as $name and ${name} are; put it in single quotes if it is text")
	}
}

// backquoted reads what follows an opening backquote. Shells strip backslashes
// from it, and disagree about double quotes within double quotes; without
// those it is a script as it stands.
func (s *scanner) backquoted(start int, quoted bool) List {
	inner, _, closed := strings.Cut(s.rest(), "`")
	if !closed || strings.Contains(inner, `\`) || quoted && strings.Contains(inner, `"`) {
		s.refuse(start, "has backquotes that shells read differently; write $(...)")
		return nil
	}
	whole := s.text
	s.text = whole[:s.pos+len(inner)]
	list := s.wholeList()
	s.text = whole
	s.take("`")
	return list
}
