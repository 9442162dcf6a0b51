package shelltest

import (
	"fmt"
	"slices"
	"strings"

	"xops/policy/shell"
)

// Describe writes out a tree without the renderer, and without what does not
// change its meaning: its places, and how its literals were quoted. Syntax is
// in angle quotes, and literal text stands as it is.
func Describe(list shell.List) string {
	var d describer
	d.list(list)
	return d.text.String()
}

type describer struct {
	text         strings.Builder
	otherProgram bool // than a, b and c
}

func (d *describer) mark(format string, values ...any) {
	d.text.WriteString("‹" + fmt.Sprintf(format, values...) + "›")
}

func (d *describer) list(list shell.List) {
	for _, andOr := range list {
		for _, pipeline := range andOr.Pipelines {
			d.pipeline(pipeline)
		}
		d.mark(";")
	}
}

func (d *describer) pipeline(pipeline *shell.Pipeline) {
	if pipeline.After != shell.End {
		d.mark("%s", pipeline.After)
	}
	if pipeline.Negated {
		d.mark("!")
	}
	for i, command := range pipeline.Commands {
		if i > 0 {
			d.mark("|")
		}
		d.body(command.Body)
		for _, redirect := range command.Redirects {
			d.mark("redirect %d", redirect.Kind)
			d.parts(redirect.From)
		}
	}
}

func (d *describer) block(name string, list shell.List) {
	d.mark("%s", name)
	d.list(list)
	d.mark("end")
}

func (d *describer) body(body shell.Body) {
	switch body := body.(type) {
	case *shell.Simple:
		d.simple(body)
	case *shell.Group:
		d.block("group", body.List)
	case *shell.Subshell:
		d.block("subshell", body.List)
	case *shell.If:
		for _, branch := range body.Branches {
			d.block("if", branch.Condition)
			d.block("then", branch.Then)
		}
		if body.Else != nil {
			d.block("else", body.Else)
		}
	case *shell.For:
		d.mark("for %s", body.Name)
		d.words(body.Words)
		d.block("do", body.Do)
	case *shell.While:
		d.block("while", body.Condition)
		d.block("do", body.Do)
	}
}

func (d *describer) simple(simple *shell.Simple) {
	for _, assignment := range simple.Assignments {
		d.mark("set %s", assignment.Name)
		d.parts(assignment.Value)
	}
	d.words(simple.Words)
	if len(simple.Words) > 0 {
		program, _ := simple.Words[0].Known()
		d.otherProgram = d.otherProgram || !slices.Contains([]string{"a", "b", "c"}, program)
	}
}

func (d *describer) words(words []shell.Word) {
	for _, word := range words {
		d.mark("word")
		d.parts(word)
	}
}

func (d *describer) parts(word shell.Word) {
	for _, part := range word.Parts {
		switch part := part.(type) {
		case shell.Literal:
			d.text.WriteString(part.Text)
		case shell.Glob:
			d.mark("glob %s", part.Pattern)
		case shell.Tilde:
			d.mark("home %s", part.User)
		case shell.Variable:
			d.mark("variable %s %t", part.Name, part.Quoted)
		case shell.Substitution:
			d.block(fmt.Sprint("substitution ", part.Quoted), part.List)
		}
	}
}
