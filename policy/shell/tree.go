package shell

import "strings"

// A Span is a place in the parsed text: text[Start:End].
type Span struct {
	Start int
	End   int
}

// Place returns s. Through it, every node that embeds a Span tells where it is.
func (s Span) Place() Span { return s }

// A List is commands that run one after another, written with ; or newlines.
// It is never empty.
type List []*AndOr

// An AndOr is one or more pipelines, joined by && and ||.
type AndOr struct {
	Pipelines []*Pipeline
}

// A Pipeline is one or more commands, joined by |.
type Pipeline struct {
	After    Operator // And or Or; End for the first of an AndOr
	Negated  bool     // it starts with !
	Commands []*Command
}

// A Command is one stage of a pipeline.
type Command struct {
	Span
	Body      Body
	Redirects []Redirect // in the order written
}

// A Body is a *Simple, *Group, *Subshell, *If, *For, *While or *Verbatim.
type Body interface{ isBody() }

// A Simple is assignments, a program with its arguments, or both. [ is a program like any other.
type Simple struct {
	Assignments []Assignment
	Words       []Word
}

// An Assignment is NAME=VALUE. Its value has no Glob, and may have no parts.
type Assignment struct {
	Span
	Name  string
	Value Word
}

// A Group is { List; }.
type Group struct{ List List }

// A Subshell is ( List ).
type Subshell struct{ List List }

// An If is if, any elif, and an optional else.
type If struct {
	Branches []Branch
	Else     List // nil without else
}

// A Branch is the if or one elif of an If.
type Branch struct {
	Condition List
	Then      List
}

// A For is for Name in Words; do Do; done. The in is never left out.
type For struct {
	Name  string
	Words []Word
	Do    List
}

// A While is while Condition; do Do; done.
type While struct {
	Condition List
	Do        List
}

// A Verbatim is rendered as its Text. The parser never makes one: it is how
// package readonly puts a guarded command in the place of a caller's.
type Verbatim struct{ Text string }

func (*Simple) isBody()   {}
func (*Group) isBody()    {}
func (*Subshell) isBody() {}
func (*If) isBody()       {}
func (*For) isBody()      {}
func (*While) isBody()    {}
func (*Verbatim) isBody() {}

// A Redirect is one of the few redirections that write no file. None names a
// descriptor above 2. &>/dev/null is read as DropOutput, then ErrorsToOutput.
type Redirect struct {
	Span
	Kind RedirectKind
	From Word // for Input only
}

// A RedirectKind says what a Redirect does.
type RedirectKind int

const (
	Input          RedirectKind = iota + 1 // < From
	DropOutput                             // >/dev/null, also with 1 or >>
	DropErrors                             // 2>/dev/null, also with >>
	ErrorsToOutput                         // 2>&1
	OutputToErrors                         // >&2
)

// A Word is what the shell expands to any number of arguments.
type Word struct {
	Span
	Parts []Part
}

// A Part is a Literal, Glob, Tilde, Variable or Substitution.
type Part interface{ isPart() }

// A Literal is text that means itself. It holds no NUL, and is empty for a pair of quotes.
type Literal struct {
	Text   string // without its quotes and escapes
	Quoted bool   // it was written with some
}

// A Glob is an unquoted *, ? or bracket expression.
type Glob struct{ Pattern string }

// A Tilde is ~ or ~User. It starts its word, and a slash or nothing follows it.
type Tilde struct{ User string }

// A Variable is $Name or ${Name}. Name is an identifier, "?" or "$".
type Variable struct {
	Name   string
	Quoted bool // in double quotes
}

// A Substitution is $(List).
type Substitution struct {
	List   List
	Quoted bool // in double quotes
}

func (Literal) isPart()      {}
func (Glob) isPart()         {}
func (Tilde) isPart()        {}
func (Variable) isPart()     {}
func (Substitution) isPart() {}

// Known returns the text of a word that has only literals, and so is one argument that the text tells.
func (w Word) Known() (string, bool) {
	var text strings.Builder
	for _, part := range w.Parts {
		literal, isLiteral := part.(Literal)
		if !isLiteral {
			return "", false
		}
		text.WriteString(literal.Text)
	}
	return text.String(), true
}

// An Error says what in a text is outside the grammar, and where.
type Error struct {
	Span
	Problem string // one line, fit to print
}

func (e *Error) Error() string { return e.Problem }
