package shell

import (
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/shellquote"
)

// String renders l, quoted afresh, so that every POSIX shell and zsh read it as this tree.
func (l List) String() string {
	return join(l, "; ")
}

// String renders a.
func (a *AndOr) String() string {
	return join(a.Pipelines, " ")
}

// String renders p, with the operator before it.
func (p *Pipeline) String() string {
	text := join(p.Commands, " | ")
	if p.Negated {
		text = "! " + text
	}
	if p.After != End {
		text = string(p.After) + " " + text
	}
	return text
}

// String renders c with its redirections.
func (c *Command) String() string {
	if len(c.Redirects) == 0 {
		return renderBody(c.Body)
	}
	return renderBody(c.Body) + " " + join(c.Redirects, " ")
}

func renderBody(body Body) string {
	switch body := body.(type) {
	case *Simple:
		return strings.Join(append(renderEach(body.Assignments), renderEach(body.Words)...), " ")
	case *Group:
		return fmt.Sprintf("{ %s; }", body.List)
	case *Subshell:
		return fmt.Sprintf("( %s )", body.List)
	case *If:
		return renderIf(body)
	case *For:
		return fmt.Sprintf("for %s in %s; do %s; done", body.Name, join(body.Words, " "), body.Do)
	case *While:
		return fmt.Sprintf("while %s; do %s; done", body.Condition, body.Do)
	case *Verbatim:
		return body.Text
	}
	panic(fmt.Sprintf("shell: a command has the body %T", body))
}

func renderIf(clause *If) string {
	var branches []string
	for _, branch := range clause.Branches {
		branches = append(branches, fmt.Sprintf("%s; then %s; ", branch.Condition, branch.Then))
	}
	text := "if " + strings.Join(branches, "elif ")
	if clause.Else != nil {
		text += fmt.Sprintf("else %s; ", clause.Else)
	}
	return text + "fi"
}

// String renders a.
func (a Assignment) String() string {
	return a.Name + "=" + a.Value.String()
}

// String renders r.
func (r Redirect) String() string {
	switch r.Kind {
	case Input:
		return "< " + r.From.String()
	case DropOutput:
		return ">/dev/null"
	case DropErrors:
		return "2>/dev/null"
	case ErrorsToOutput:
		return "2>&1"
	case OutputToErrors:
		return ">&2"
	}
	panic(fmt.Sprintf("shell: a redirection has the kind %d", r.Kind))
}

// String renders w as one word, fit for an argument and for the value of an assignment.
func (w Word) String() string {
	var text strings.Builder
	for i, part := range w.Parts {
		switch part := part.(type) {
		case Literal:
			afterTilde := i > 0 && isPart[Tilde](w.Parts[i-1])
			text.WriteString(renderLiteral(part, afterTilde))
		case Glob:
			text.WriteString(part.Pattern)
		case Tilde:
			text.WriteString("~" + part.User)
		case Variable:
			text.WriteString(doubleQuoteIf(part.Quoted, "${"+part.Name+"}"))
		case Substitution:
			// The spaces keep a subshell at the start from reading as arithmetic.
			text.WriteString(doubleQuoteIf(part.Quoted, "$( "+part.List.String()+" )"))
		}
	}
	if text.Len() == 0 {
		return "''"
	}
	return text.String()
}

func renderLiteral(literal Literal, afterTilde bool) string {
	// A tilde is expanded only if the slash after it has no quotes.
	if afterTilde && strings.HasPrefix(literal.Text, "/") {
		return "/" + renderLiteral(Literal{Text: literal.Text[1:], Quoted: literal.Quoted}, false)
	}
	if literal.Text == "" && !literal.Quoted {
		return ""
	}
	text := shellquote.Quote(literal.Text)
	// Quotes also keep a word from being a keyword, or an alias.
	if text == literal.Text && (literal.Quoted || slices.Contains(keywords, text)) {
		return "'" + text + "'"
	}
	return text
}

func doubleQuoteIf(quoted bool, text string) string {
	if quoted {
		return `"` + text + `"`
	}
	return text
}

func renderEach[T fmt.Stringer](nodes []T) []string {
	texts := make([]string, len(nodes))
	for i, node := range nodes {
		texts[i] = node.String()
	}
	return texts
}

func join[T fmt.Stringer](nodes []T, separator string) string {
	return strings.Join(renderEach(nodes), separator)
}
