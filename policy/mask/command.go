package mask

import (
	"path"
	"slices"
	"strings"

	"xops/internal/base/order"
)

// Command returns command with the secrets typed into it masked, for the log,
// and how many they are. The log must show all that could execute, so a secret
// stays where it is, or may be, a program or code, and a mask ends at the first
// blank, quote or sign that means something to a shell.
func (m *Masker) Command(command string) (string, int) {
	found := m.Find("", command)
	if len(found) == 0 {
		return command, 0
	}
	data := dataIn(command)
	var spans []Span
	for _, span := range found {
		for len(data) > 0 && data[0].End <= span.Start {
			data = data[1:]
		}
		if len(data) == 0 || span.Start < data[0].Start {
			continue
		}
		span.End = inertEnd(command, span.Start, min(span.End, data[0].End), data[0].expands)
		if data[0].inSed {
			span = withinSed(command, span)
		}
		if span.Start < span.End {
			spans = append(spans, span)
		}
	}
	return m.replace(command, spans, 0, len(command))
}

// withinSed narrows span to the new value in s/password=.*/password=new/, and never hides a command of sed's.
func withinSed(command string, span Span) Span {
	text := command[span.Start:span.End]
	if _, after, found := strings.Cut(text, "/"); found && strings.Contains(strings.TrimRight(after, "="), "=") {
		_, text, _ = strings.Cut(after, "=")
		span.Start = span.End - len(text)
	}
	text, _, _ = strings.Cut(text, "/")
	span.End = span.Start + len(text)
	return span
}

var inertByte = bytesOf(alnums + "-_.,:/+=@%^*?!#~$")

// inertEnd returns how far from start the bytes mean nothing to a shell.
func inertEnd(command string, start, end int, expands bool) int {
	l := line{text: command}
	for i := start; i < end; i++ {
		c := command[i]
		if !inertByte[c] || c == '$' && (expands || l.at(i+1) == '(' || l.at(i+1) == '{') {
			return i
		}
	}
	return end
}

// dataIn returns the words of command that are surely no program and no code, in order.
func dataIn(command string) []word {
	script, ok := splitScript(command)
	if !ok {
		return nil
	}
	data := script.notes
	for _, words := range script.commands {
		c := judgeCommand(words)
		// Through a variable, a pipe or a file, any word of the text may reach what runs it.
		if c.computed || c.inlineCode || c.interprets && script.flows {
			return nil
		}
		data = append(data, c.data...)
	}
	order.Sort(data, func(a, b word) int { return a.Start - b.Start })
	return data
}

// A judgedCommand is what the words of one simple command are.
type judgedCommand struct {
	data       []word
	interprets bool // it runs text as code
	inlineCode bool // and that code may read the variables that the command sets
	computed   bool // the name of its program may come from an expansion
}

func judgeCommand(words []word) judgedCommand {
	var c judgedCommand
	if i := indexOfInterpreter(words); i >= 0 {
		c.interprets = true
		c.inlineCode = slices.ContainsFunc(words[i:], func(w word) bool { return mayReadVariables(w.text) })
		words = words[:i]
	}
	for len(words) > 0 {
		first := words[0]
		name := path.Base(first.text)
		words = words[1:]
		switch w, wraps := wrapperOf(name, words); {
		case first.assigns:
			c.addData(first, "")
		case first.expands:
			c.computed = true
			return c
		case keywords[first.text]:
		case name == "." || name == "source":
			c.interprets = true
			return c
		case wraps:
			words = c.skipWrapper(w, words)
		case name == "sed":
			c.addSed(words)
			return c
		case runsArguments[name]:
			c.giveUp(words)
			return c
		default:
			c.addArguments(words)
			return c
		}
	}
	return c
}

func mayReadVariables(code string) bool {
	return containsAny(strings.ToLower(code), "$", "%", "env", "set ", "set|", "export", "declare")
}

func indexOfInterpreter(words []word) int {
	if len(words) >= 3 && words[1].text == "-m" && words[2].text == "json.tool" {
		return -1
	}
	return slices.IndexFunc(words, func(w word) bool {
		name := strings.TrimSuffix(strings.ToLower(path.Base(w.text)), ".exe")
		named := interpreters[strings.TrimRight(name, digits+".")] && !strings.Contains(w.text, "://")
		return named || containsAny(w.text, shellEscapes...)
	})
}

func (c *judgedCommand) addArguments(words []word) {
	previous := ""
	for _, w := range words {
		c.addData(w, previous)
		previous = w.text
	}
}

// addSed adds the words of sed, unless it may run text.
func (c *judgedCommand) addSed(words []word) {
	if slices.ContainsFunc(words, func(w word) bool { return sedExecutes.MatchString(w.text) }) {
		c.interprets = true
		return
	}
	for _, w := range words {
		w.inSed = true
		c.data = append(c.data, w)
	}
}

// addData adds a word, unless its own name or the option before it says that it is run.
func (c *judgedCommand) addData(w word, previous string) {
	name, _, assigns := strings.Cut(w.text, "=")
	if !assigns || strings.Contains(name, "://") {
		name = ""
	}
	if strings.HasPrefix(previous, "-") && !strings.Contains(previous, "=") {
		name += previous
	}
	if !containsAny(strings.ToLower(name), runningNames...) {
		c.data = append(c.data, w)
	}
}

// skipWrapper returns the words from the wrapped program on, or none if that cannot be told.
func (c *judgedCommand) skipWrapper(w wrapper, words []word) []word {
	operands := w.operands
	for len(words) > 0 {
		first := words[0]
		isOption := strings.HasPrefix(first.text, "-")
		switch {
		case !isOption && operands == 0:
			return words
		case !isOption:
			operands--
		case w.valued[first.text] && len(words) > 1:
			c.addData(words[1], first.text)
			words = words[1:]
		case strings.HasPrefix(first.text, "--env="):
			c.addData(first, "")
		case !w.flags[first.text]:
			c.giveUp(words)
			return nil
		}
		words = words[1:]
	}
	return nil
}

// giveUp deals with words of which any may be a program. Only "-e NAME=value" is not.
func (c *judgedCommand) giveUp(words []word) {
	for i, w := range words {
		if i > 0 && words[i-1].text == "-e" && w.assigns && !strings.ContainsAny(w.text, " /") {
			c.addData(w, "")
		} else if w.expands {
			c.computed = true
		}
	}
}

// A wrapper runs the program that follows its options and operands.
type wrapper struct {
	flags    wordSet
	valued   wordSet
	operands int
}

func wrapperOf(name string, arguments []word) (wrapper, bool) {
	runs := func(w word) bool {
		return w.text == "exec" || w.text == "run" || w.text == "create" || w.text == "debug"
	}
	if containerTools[name] {
		i := slices.IndexFunc(arguments, runs)
		isSecret := i >= 0 && i+1 < len(arguments) && arguments[i+1].text == "secret"
		if i == 1 && arguments[0].text == "compose" {
			w := containerWrapper
			w.operands++
			return w, true
		}
		if i > 0 && !isSecret {
			return wrapper{operands: len(arguments)}, true
		}
		return containerWrapper, i == 0 && !isSecret
	}
	w, found := wrappers[name]
	return w, found
}
