package describe

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"xops/internal/base/lazy"
	"xops/internal/base/text"
	"xops/policy/shell"
)

const (
	maxNames     = 5  // in one phrase; the rest are counted
	maxNameBytes = 80 // of one name
)

// A walk collects one phrase for each step of a text.
type walk struct {
	source string
	// proven describes one program with its arguments, if its effect is proven.
	// The phrase for a plain read is empty.
	proven  func(step string) (phrase string, isProven bool)
	inLoop  bool
	phrases []string
}

func (w *walk) say(phrase string) {
	if phrase == "" {
		return
	}
	if w.inLoop {
		phrase += ", in a loop"
	}
	w.phrases = append(w.phrases, phrase)
}

func (w *walk) list(list shell.List) {
	for _, andOr := range list {
		for _, pipeline := range andOr.Pipelines {
			for _, command := range pipeline.Commands {
				w.command(command)
			}
		}
	}
}

func (w *walk) command(command *shell.Command) {
	for _, redirect := range command.Redirects {
		if redirect.Kind == shell.Input {
			w.substitutions(redirect.From)
			w.say("takes input from " + name(w.sourceOf(redirect.From)))
		}
	}
	switch body := command.Body.(type) {
	case *shell.Simple:
		w.simple(body)
	case *shell.Group:
		w.list(body.List)
	case *shell.Subshell:
		w.list(body.List)
	case *shell.If:
		for _, branch := range body.Branches {
			w.list(branch.Condition)
			w.list(branch.Then)
		}
		w.list(body.Else)
	case *shell.For:
		w.substitutions(body.Words...)
		w.assignment(body.Name)
		w.loop(body.Do)
	case *shell.While:
		w.loop(slices.Concat(body.Condition, body.Do))
	default:
		w.say(unjudgedText)
	}
}

func (w *walk) loop(body shell.List) {
	outer := w.inLoop
	w.inLoop = true
	w.list(body)
	w.inLoop = outer
}

func (w *walk) substitutions(words ...shell.Word) {
	for _, word := range words {
		for _, part := range word.Parts {
			if inner, is := part.(shell.Substitution); is {
				w.list(inner.List)
			}
		}
	}
}

// assignment tells of every variable but a one-letter one, since programs obey
// many, and zsh ties even path to PATH.
func (w *walk) assignment(variable string) {
	if len(variable) > 1 {
		w.say("sets " + name(variable))
	}
}

func (w *walk) simple(simple *shell.Simple) {
	for _, assignment := range simple.Assignments {
		w.substitutions(assignment.Value)
		w.assignment(assignment.Name)
	}
	w.substitutions(simple.Words...)
	if len(simple.Words) > 0 {
		w.say(w.program(simple.Words))
	}
}

// program returns the phrase for a program and its arguments.
func (w *walk) program(words []shell.Word) string {
	program, known := words[0].Known()
	if !known {
		return "runs a program whose name is computed"
	}
	if isSystemDir[path.Dir(program)] {
		program = path.Base(program)
	}
	if program == "sudo" && len(words) > 1 && !strings.HasPrefix(w.sourceOf(words[1]), "-") {
		phrase := w.program(words[1:])
		if phrase == "" {
			return "reads as root"
		}
		return phrase + ", as root"
	}

	args, isClear := w.arguments(words[1:])
	if !isClear {
		return "runs " + name(program) + " with computed arguments, which XOps cannot judge"
	}
	if program == "cd" && len(args) == 1 { // it changes nothing, but says what later paths mean
		return "enters " + name(args[0])
	}
	phrase, isProven := w.proven(w.source[words[0].Start:words[len(words)-1].End])
	if isProven {
		return phrase
	}
	for _, c := range changes {
		if phrase, fits := c.describe(program, args); fits {
			return phrase
		}
	}
	return "runs " + name(program) + ", which XOps cannot judge"
}

var isSystemDir = map[string]bool{"/bin": true, "/sbin": true, "/usr/bin": true, "/usr/sbin": true}

// arguments returns the words as they are meant. It reports false if what the
// node makes of one could be an option.
func (w *walk) arguments(words []shell.Word) (args []string, isClear bool) {
	for _, word := range words {
		arg, known := word.Known()
		if !known && !isPathPattern(word) {
			return nil, false
		}
		if !known {
			arg = w.sourceOf(word)
		}
		args = append(args, arg)
	}
	return args, true
}

// isPathPattern reports whether a word is a glob or ~ whose every match starts as a path does.
func isPathPattern(word shell.Word) bool {
	for index, part := range word.Parts {
		switch part := part.(type) {
		case shell.Tilde:
		case shell.Literal:
			if index == 0 && (part.Text == "" || part.Text[0] == '-') {
				return false
			}
		case shell.Glob:
			if index == 0 {
				return false
			}
		default:
			return false
		}
	}
	return true
}

func (w *walk) sourceOf(word shell.Word) string { return w.source[word.Start:word.End] }

var plainName = lazy.Compile(`^[\w@%+=:./~*?\[\]-]+$`)

// name quotes a caller's word unless it is plain, so that it cannot pose as our own words.
func name(word string) string {
	if plainName.MatchString(word) && len(word) <= maxNameBytes {
		return word
	}
	return strconv.QuoteToASCII(text.Clip(word, maxNameBytes))
}

// names lists words, and counts those that are too many.
func names(words []string) string {
	var shown []string
	for _, word := range words[:min(len(words), maxNames)] {
		shown = append(shown, name(word))
	}
	if more := len(words) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("%d MORE", more))
	}
	last := len(shown) - 1
	if last < 1 {
		return strings.Join(shown, "")
	}
	return strings.Join(shown[:last], ", ") + " and " + shown[last]
}
