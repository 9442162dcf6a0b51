package interop

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"xops/policy/shell"
	"xops/policy/shell/shelltest"
)

// The caller's text is read as bash, and the rendering as every dialect that mvdan.cc/sh has for a real shell.
func TestAnotherParserFindsTheSameTree(t *testing.T) {
	loops := []string{`while a; do b; done <f`, "while\na\ndo b\ndone | c"}
	for _, text := range slices.Concat(shelltest.Scripts(10000), shelltest.Seeds, loops) {
		list, err := shell.ParseScript(text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		want := withPatternsAsText(shelltest.Describe(list))
		if !misreadByMvdan.MatchString(text) {
			compareTrees(t, text, syntax.LangBash, want)
		}
		for _, dialect := range []syntax.LangVariant{syntax.LangPOSIX, syntax.LangBash, syntax.LangMirBSDKorn, syntax.LangZsh} {
			compareTrees(t, list.String(), dialect, want)
		}
	}
}

// misreadByMvdan matches a continuation after an escaped backslash or in a comment, and a # after
// a quote within a substitution. Real shells read these as we do: shelltest.Seeds has them.
var misreadByMvdan = regexp.MustCompile(`\\\\\\\n|#.*\\\n|["']#`)

var (
	describedGlob = regexp.MustCompile(`‹glob ([^›]*)›`)
	describedHome = regexp.MustCompile(`‹home ([^›]*)›`)
)

// withPatternsAsText is needed since mvdan's tree does not tell globs and tildes
// from text. The comparison with real shells covers those.
func withPatternsAsText(description string) string {
	return describedHome.ReplaceAllString(describedGlob.ReplaceAllString(description, "$1"), "~$1")
}

func compareTrees(t *testing.T, text string, dialect syntax.LangVariant, want string) {
	t.Helper()
	file, err := syntax.NewParser(syntax.Variant(dialect)).Parse(strings.NewReader(text), "")
	if err != nil {
		t.Errorf("%q as %v: %v", text, dialect, err)
		return
	}
	if got := shelltest.Describe(listOf(file.Stmts)); got != want {
		t.Errorf("%q as %v:\n got %q\nwant %q", text, dialect, got, want)
	}
}

// unexpected stands for syntax that no tree of ours has, and so fails the comparison.
func unexpected(node syntax.Node) shell.Literal {
	return shell.Literal{Text: fmt.Sprintf("‹unexpected %T›", node)}
}

func listOf(statements []*syntax.Stmt) (list shell.List) {
	for _, statement := range statements {
		list = append(list, &shell.AndOr{Pipelines: pipelinesOf(statement, shell.End)})
	}
	return list
}

func pipelinesOf(statement *syntax.Stmt, after shell.Operator) []*shell.Pipeline {
	binary, isBinary := statement.Cmd.(*syntax.BinaryCmd)
	if isBinary && (binary.Op == syntax.AndStmt || binary.Op == syntax.OrStmt) && !statement.Background {
		return append(pipelinesOf(binary.X, after), pipelinesOf(binary.Y, shell.Operator(binary.Op.String()))...)
	}
	return []*shell.Pipeline{{After: after, Negated: statement.Negated, Commands: commandsOf(statement)}}
}

func commandsOf(statement *syntax.Stmt) []*shell.Command {
	if statement.Background || statement.Coprocess {
		return []*shell.Command{{Body: unexpectedBody(statement)}}
	}
	if binary, isBinary := statement.Cmd.(*syntax.BinaryCmd); isBinary && binary.Op == syntax.Pipe {
		return append(commandsOf(binary.X), commandsOf(binary.Y)...)
	}
	command := &shell.Command{Body: bodyOf(statement.Cmd)}
	for _, redirect := range statement.Redirs {
		command.Redirects = append(command.Redirects, redirectsOf(redirect)...)
	}
	return []*shell.Command{command}
}

func unexpectedBody(node syntax.Node) shell.Body {
	return &shell.Simple{Words: []shell.Word{{Parts: []shell.Part{unexpected(node)}}}}
}

func bodyOf(command syntax.Command) shell.Body {
	switch command := command.(type) {
	case *syntax.CallExpr:
		simple := &shell.Simple{Words: wordsOf(command.Args)}
		for _, assign := range command.Assigns {
			if assign.Append || assign.Index != nil || assign.Array != nil {
				return unexpectedBody(assign)
			}
			assignment := shell.Assignment{Name: assign.Name.Value, Value: wordOf(assign.Value)}
			simple.Assignments = append(simple.Assignments, assignment)
		}
		return simple
	case *syntax.Block:
		return &shell.Group{List: listOf(command.Stmts)}
	case *syntax.Subshell:
		return &shell.Subshell{List: listOf(command.Stmts)}
	case *syntax.IfClause:
		return ifOf(command)
	case *syntax.WhileClause:
		return &shell.While{Condition: listOf(command.Cond), Do: listOf(command.Do)}
	case *syntax.ForClause:
		if loop, overWords := command.Loop.(*syntax.WordIter); overWords {
			return &shell.For{Name: loop.Name.Value, Words: wordsOf(loop.Items), Do: listOf(command.Do)}
		}
	}
	return unexpectedBody(command)
}

func ifOf(clause *syntax.IfClause) *shell.If {
	result := &shell.If{}
	for ; clause != nil; clause = clause.Else {
		if len(clause.Cond) == 0 {
			result.Else = listOf(clause.Then)
			break
		}
		result.Branches = append(result.Branches, shell.Branch{Condition: listOf(clause.Cond), Then: listOf(clause.Then)})
	}
	return result
}

func redirectsOf(redirect *syntax.Redirect) []shell.Redirect {
	operator := strings.Replace(redirect.Op.String(), ">>", ">", 1)
	if redirect.N != nil {
		operator = redirect.N.Value + operator
	}
	target := wordOf(redirect.Word)
	if operator == "<" || operator == "0<" {
		return []shell.Redirect{{Kind: shell.Input, From: target}}
	}
	path, _ := target.Known()
	switch operator + path {
	case ">/dev/null", "1>/dev/null":
		return []shell.Redirect{{Kind: shell.DropOutput}}
	case "2>/dev/null":
		return []shell.Redirect{{Kind: shell.DropErrors}}
	case "&>/dev/null":
		return []shell.Redirect{{Kind: shell.DropOutput}, {Kind: shell.ErrorsToOutput}}
	case "2>&1":
		return []shell.Redirect{{Kind: shell.ErrorsToOutput}}
	case ">&2", "1>&2":
		return []shell.Redirect{{Kind: shell.OutputToErrors}}
	}
	return []shell.Redirect{{From: shell.Word{Parts: []shell.Part{unexpected(redirect)}}}}
}

func wordsOf(words []*syntax.Word) (result []shell.Word) {
	for _, word := range words {
		syntax.SplitBraces(word)
		for alternative, err := range expand.BracesSeq(nil, word) {
			if err != nil {
				return append(result, shell.Word{Parts: []shell.Part{unexpected(word)}})
			}
			result = append(result, wordOf(alternative))
		}
	}
	return result
}

func wordOf(word *syntax.Word) shell.Word {
	if word == nil {
		return shell.Word{}
	}
	return shell.Word{Parts: partsOf(word.Parts, false)}
}

var (
	escapes = map[bool]*regexp.Regexp{
		false: regexp.MustCompile(`\\(.)`),
		true:  regexp.MustCompile("\\\\([\"\\\\$`])"), // in double quotes
	}
	dollarEscapes = strings.NewReplacer(`\t`, "\t", `\n`, "\n")
)

func partsOf(parts []syntax.WordPart, quoted bool) (result []shell.Part) {
	for _, part := range parts {
		if inQuotes, isQuoted := part.(*syntax.DblQuoted); isQuoted && !inQuotes.Dollar {
			result = append(result, partsOf(inQuotes.Parts, true)...)
			continue
		}
		result = append(result, partOf(part, quoted))
	}
	return result
}

func partOf(part syntax.WordPart, quoted bool) shell.Part {
	switch part := part.(type) {
	case *syntax.Lit:
		return shell.Literal{Text: escapes[quoted].ReplaceAllString(part.Value, "$1")}
	case *syntax.SglQuoted:
		if part.Dollar {
			return shell.Literal{Text: dollarEscapes.Replace(part.Value)}
		}
		return shell.Literal{Text: part.Value}
	case *syntax.CmdSubst:
		return shell.Substitution{List: listOf(part.Stmts), Quoted: quoted}
	case *syntax.ParamExp:
		// Whatever is more than a name stays in the name.
		var text strings.Builder
		if err := syntax.NewPrinter().Print(&text, part); err == nil {
			return shell.Variable{Name: strings.Trim(text.String()[len("$"):], "{}"), Quoted: quoted}
		}
	}
	return unexpected(part)
}
