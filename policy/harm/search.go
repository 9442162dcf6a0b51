package harm

import (
	"path"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/pathname"
)

// Stand-ins for text that only running the command would tell.
const (
	unknown    = "$_"
	downloaded = "$_download"
)

// A search may handle workFactor times the command's size, plus workFloor
// bytes. That keeps it linear, whatever the text makes it read again.
const (
	workFactor = 2 * maxNesting
	workFloor  = 1 << 16
)

// A search follows a command through its shell syntax and wrappers, and keeps
// the worst harm that it meets. Its methods that return a string return what
// is known of the output.
type search struct {
	rules    Rules
	patterns []pattern
	sudo     bool

	// What the shell at this point of the text is known to hold.
	syntax      Syntax
	cwd         string            // empty if unknown
	variables   map[string]string // assigned earlier in the text
	files       map[string]string // the content written earlier in the text, by base name
	inContainer bool

	depth    int
	workLeft int // bytes

	worst       Finding
	changesUser bool
	gaveUp      bool
}

func newSearch(c Command, syntax Syntax, rules Rules) *search {
	size := len(c.Text) + len(c.Stdin) + len(c.Cwd) + rules.WriteCost
	s := &search{
		rules:     rules,
		sudo:      c.Sudo,
		syntax:    syntax,
		variables: map[string]string{},
		files:     map[string]string{},
		workLeft:  workFloor + workFactor*size,
	}
	s.changeDir(c.Cwd)
	return s
}

// record keeps f if it is the worst so far.
func (s *search) record(f Finding) {
	if f.Level > s.worst.Level {
		s.worst = f
	}
}

// raise records a harm to the system. A container's system is not the machine's.
func (s *search) raise(f Finding) {
	if s.inContainer {
		f.Level = min(f.Level, Dangerous)
	}
	s.record(f)
}

// spend charges n bytes of work, and reports whether the search may go on.
func (s *search) spend(n int) bool {
	s.workLeft -= n
	if s.workLeft < 0 || s.depth > maxNesting {
		s.giveUp()
		return false
	}
	return true
}

// giveUp fails closed: what cannot be examined could hide a blocked pattern.
func (s *search) giveUp() {
	level := Dangerous
	if len(s.patterns) > 0 {
		level = Blocked
	}
	s.gaveUp = true
	s.record(Finding{Level: level, Reason: "it is nested too deeply to examine"})
}

var forkBomb = Finding{Level: Blocked, Reason: "is a fork bomb"}

// script searches text, which a shell of that syntax runs with input.
func (s *search) script(text, input string, syntax Syntax) string {
	if !s.spend(len(text)) {
		return unknown
	}
	outer := s.syntax
	s.syntax = syntax
	defer func() { s.syntax = outer }()

	s.matchPatterns(text)
	if syntax.isWindows() && windowsForkBomb.MatchString(text) {
		s.raise(forkBomb)
	}
	list, tooDeep := lex(text, syntax, s.depth)
	if tooDeep {
		s.giveUp()
	}
	return s.list(list, input)
}

func (s *search) list(list []pipeline, input string) string {
	s.depth++
	defer func() { s.depth-- }()
	var outputs []string
	fishFunction := "" // fish ends a function with a word, not a bracket
	for _, p := range list {
		s.matchPatterns(p.source)
		first := p.commands[0]
		if first.startsWith("function") && len(first.words) > 1 {
			fishFunction = first.words[1].text
		} else if first.startsWith("end") {
			fishFunction = ""
		}
		s.findForkBomb(fishFunction, []pipeline{p})
		data := input
		for _, c := range p.commands {
			data = s.command(c, data)
		}
		if s.spend(len(data)) {
			outputs = append(outputs, data)
		}
	}
	return strings.Join(outputs, "\n")
}

// subshell is list for commands whose cd does not last.
func (s *search) subshell(list []pipeline, input string) string {
	cwd := s.cwd
	output := s.list(list, input)
	s.cwd = cwd
	return output
}

// findForkBomb looks in the body of a function for a call to itself in a new process.
func (s *search) findForkBomb(function string, body []pipeline) {
	if function == "" {
		return
	}
	for _, p := range body {
		for _, c := range p.commands {
			// With arguments, a call in a pipeline is taken for recursion that ends.
			forks := p.background || len(p.commands) > 1 && len(c.words) == 1
			if forks && c.startsWith(function) {
				s.raise(forkBomb)
			}
			if c.defines == "" {
				s.findForkBomb(function, c.body)
			}
		}
	}
}

func (s *search) command(c *command, input string) string {
	s.matchPatterns(c.source)
	s.findForkBomb(c.defines, c.body)
	if c.input != nil {
		input = s.expand(*c.input, input)
	}
	if c.inputFile != nil {
		input = s.content(s.expand(*c.inputFile, input))
	}
	output := s.run(s.arguments(c.words, input), input)
	switch {
	case len(c.body) == 0:
	case c.subshell:
		output = s.subshell(c.body, input)
	default:
		output = s.list(c.body, input)
	}
	for _, target := range c.outputs {
		name := s.expand(target, input)
		s.write(WriteFile, name)
		if !strings.HasPrefix(name, "/dev/") {
			s.files[path.Base(name)] = output
		}
	}
	return output
}

var (
	assignment = lazy.Compile(`^[A-Za-z_]\w*\+?=`)
	variable   = lazy.Compile(`\$(\w+|\{\w+\})`)
	// braceList matches a word with one list in it, such as /{etc,usr}/*.
	braceList = lazy.Compile(`^([\w./-]*)\{([\w./*-]*(?:,[\w./*-]*){1,32})\}([\w./*-]*)$`)
)

// arguments expands words into what the program gets.
func (s *search) arguments(words []word, input string) []string {
	var args []string
	for _, w := range words {
		arg := s.expand(w, input)
		choices := s.expandBraces(arg)
		computesCommand := len(args) == 0 && arg != w.text && !assignment.MatchString(arg)
		switch {
		case choices != nil:
			args = append(args, choices...)
		case computesCommand:
			s.script(arg, input, s.syntax)
			args = append(args, strings.Fields(arg)...)
		default:
			args = append(args, arg)
		}
	}
	return args
}

// expandBraces returns the words that a brace list in arg stands for, or nil.
func (s *search) expandBraces(arg string) []string {
	match := braceList.FindStringSubmatch(arg)
	if match == nil || s.syntax != POSIX {
		return nil
	}
	prefix, list, suffix := match[1], match[2], match[3]
	if !s.spend(len(arg) * strings.Count(list, ",")) {
		return nil
	}
	var words []string
	for choice := range strings.SplitSeq(list, ",") {
		words = append(words, prefix+choice+suffix)
	}
	return words
}

// expand searches the substitutions in w, and fills in what is known of them and of variables.
func (s *search) expand(w word, input string) string {
	text := w.text
	if len(s.variables) > 0 {
		text = variable.ReplaceAllStringFunc(text, s.valueOf)
	}
	var b strings.Builder
	for _, substitution := range w.substitutions {
		before, after, _ := strings.Cut(text, placeholder)
		b.WriteString(before)
		b.WriteString(s.subshell(substitution, input))
		text = after
	}
	return b.String() + text
}

// valueOf returns the value of $name or ${name}, or the reference itself if none is known.
func (s *search) valueOf(reference string) string {
	value, known := s.variables[strings.Trim(reference, "${}")]
	if !known || !s.spend(len(value)) {
		return reference
	}
	return value
}

// content is what is known to be in the file name. A process substitution has
// been replaced by its output, and so is its own content.
func (s *search) content(name string) string {
	if strings.Contains(name, downloaded) || strings.Contains(name, " ") {
		return name
	}
	return s.files[path.Base(name)]
}

func (s *search) changeDir(dir string) {
	s.cwd = pathname.InDir(s.cwd, dir)
	computed := dir == "" || dir == "-" || strings.Contains(dir, "$")
	if computed || !pathname.IsAbs(s.cwd) || len(s.cwd) > pathname.MaxBytes {
		s.cwd = ""
	}
}
