package harm

import (
	"cmp"
	"encoding/base64"
	"path"
	"regexp"
	"slices"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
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
// the worst harm it meets.
type search struct {
	*syntax
	rules    *Rules
	patterns []*regexp.Regexp // of rules.BlockedPatterns
	worst    Rating
	depth    int
	work     int               // bytes left
	cwd      string            // empty if unknown
	vars     map[string]string // assigned earlier in the text
	files    map[string]string // what was written earlier in the text, by base name
	sudo     bool
	elevates bool
	boxed    bool // inside a container, whose root is not the machine's
}

func Search(c Command, in *syntax, r *Rules) (Rating, bool) {
	s := &search{syntax: in, rules: r, sudo: c.Sudo, vars: map[string]string{}, files: map[string]string{}}
	s.work = workFloor + workFactor*(len(c.Text)+len(c.Stdin)+len(c.Cwd)+r.Paths)
	s.changeDir(c.Cwd)
	for _, glob := range r.BlockedPatterns {
		re, err := CompilePattern(glob, in.windows)
		if err != nil {
			s.worst = rated(Blocked, "the blocked pattern %s is malformed", show.Text(glob))
			return s.worst, false
		}
		s.patterns = append(s.patterns, re)
	}
	s.matchPatterns(c.Stdin)
	s.script(c.Text, c.Stdin, in)
	return s.worst, s.elevates
}

func (s *search) raise(r Rating) {
	if s.boxed {
		r.Risk = min(r.Risk, Dangerous)
	}
	s.worst = s.worst.Max(r)
}

// spend reports whether the search may go on to handle n more bytes.
func (s *search) spend(n int) bool {
	if s.work -= n; s.work < 0 || s.depth > maxNesting {
		s.giveUp()
		return false
	}
	return true
}

// giveUp fails closed: what cannot be examined could hide a blocked pattern.
func (s *search) giveUp() {
	risk := Dangerous
	if s.patterns != nil {
		risk = Blocked
	}
	s.worst = s.worst.Max(Rating{risk, "it is nested too deeply to examine"})
}

func (s *search) matchPatterns(text string) {
	for i, re := range s.patterns {
		if text != "" && (re.MatchString(text) || s.sudo && re.MatchString("sudo "+text)) {
			s.worst = s.worst.Max(rated(Blocked, "matches the blocked pattern %s", show.Text(s.rules.BlockedPatterns[i])))
		}
	}
}

// script searches text, which a shell runs with input, and returns what is known of its output.
func (s *search) script(text, input string, in *syntax) string {
	if !s.spend(len(text)) {
		return unknown
	}
	defer func(outer *syntax) { s.syntax = outer }(s.syntax)
	s.syntax = in
	s.matchPatterns(text)
	if in.windows && windowsForkBomb.MatchString(text) {
		s.raise(Rating{Blocked, "is a fork bomb"})
	}
	list, tooDeep := lex(text, in, s.depth)
	if tooDeep {
		s.giveUp()
	}
	return s.list(list, input)
}

func (s *search) list(list []pipeline, input string) string {
	s.depth++
	defer func() { s.depth-- }()
	var outputs []string
	inFunction := "" // fish ends a function with a word, not a bracket
	for i, p := range list {
		s.matchPatterns(p.source)
		if first := p.commands[0].words; len(first) > 1 && first[0].text == "function" {
			inFunction = first[1].text
		} else if len(first) > 0 && first[0].text == "end" {
			inFunction = ""
		}
		s.findForkBomb(inFunction, list[i:i+1])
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

// findForkBomb looks in the body of the function name for a call to itself in a new process.
func (s *search) findForkBomb(name string, body []pipeline) {
	for _, p := range body {
		for _, c := range p.commands {
			if name != "" && len(c.words) > 0 && c.words[0].text == name && (p.background || len(p.commands) > 1 && len(c.words) == 1) {
				s.raise(Rating{Blocked, "is a fork bomb"})
			}
			if name != "" && c.defines == "" {
				s.findForkBomb(name, c.body)
			}
		}
	}
}

func (s *search) command(c *command, input string) (output string) {
	s.matchPatterns(c.source)
	s.findForkBomb(c.defines, c.body)
	if c.input != nil {
		input = s.expand(*c.input, input)
	}
	if c.inFile != nil {
		input = s.content(s.expand(*c.inFile, input))
	}
	var args []string
	for _, w := range c.words {
		arg := s.expand(w, input)
		if m := braces.FindStringSubmatch(arg); m != nil && s.syntax == posix && s.spend(len(arg)*strings.Count(m[2], ",")) {
			for choice := range strings.SplitSeq(m[2], ",") {
				args = append(args, m[1]+choice+m[3])
			}
		} else if len(args) == 0 && arg != w.text && !assignment.MatchString(arg) {
			s.script(arg, input, s.syntax) // a variable or substitution supplies the command
			args = append(args, strings.Fields(arg)...)
		} else {
			args = append(args, arg)
		}
	}
	output = s.run(args, input)
	if c.body != nil {
		cwd := s.cwd
		if output = s.list(c.body, input); c.subshell {
			s.cwd = cwd
		}
	}
	for _, w := range c.outputs {
		name := s.expand(w, input)
		s.write(Write, name)
		if !strings.HasPrefix(name, "/dev/") {
			s.files[path.Base(name)] = output
		}
	}
	return output
}

var (
	assignment = regexp.MustCompile(`^[A-Za-z_]\w*\+?=`)
	braces     = regexp.MustCompile(`^([\w./-]*)\{([\w./*-]*(?:,[\w./*-]*){1,32})\}([\w./*-]*)$`)
	variable   = regexp.MustCompile(`\$(\w+|\{\w+\})`)
)

// expand searches the substitutions in w, and fills in what is known of them and of variables.
func (s *search) expand(w word, input string) string {
	text := w.text
	if len(s.vars) > 0 {
		text = variable.ReplaceAllStringFunc(text, func(name string) string {
			if value, ok := s.vars[strings.Trim(name, "${}")]; ok && s.spend(len(value)) {
				return value
			}
			return name
		})
	}
	var b strings.Builder
	for _, sub := range w.subs {
		before, after, _ := strings.Cut(text, hole)
		cwd := s.cwd
		b.WriteString(before + s.list(sub, input))
		text, s.cwd = after, cwd
	}
	return b.String() + text
}

// content is what is known of the file name. A process substitution is its own content.
func (s *search) content(name string) string {
	if strings.Contains(name, downloaded) || strings.Contains(name, " ") {
		return name
	}
	return s.files[path.Base(name)]
}

func (s *search) changeDir(dir string) {
	if s.cwd = pathname.InDir(s.cwd, dir); !pathname.IsAbs(s.cwd) || len(s.cwd) > pathname.MaxBytes || strings.Contains(dir, "$") || dir == "" || dir == "-" {
		s.cwd = ""
	}
}

// run searches one invocation, and returns what is known of its output.
func (s *search) run(args []string, input string) string {
	for len(args) > 0 && assignment.MatchString(args[0]) {
		name, value, _ := strings.Cut(args[0], "=")
		s.vars[name], args = value, args[1:]
	}
	if s.syntax == powershell && len(args) > 2 && args[1] == "=" {
		s.vars[strings.TrimPrefix(args[0], "$")] = s.run(args[2:], input)
		return unknown
	}
	line := strings.Join(args, " ")
	s.depth++
	defer func() { s.depth-- }()
	if len(args) == 0 || !s.spend(len(line)+len(s.cwd)) {
		return unknown
	}
	name := programName(args[0], s.windows)
	s.matchPatterns(line)
	s.matchPatterns(name + line[len(args[0]):])
	if strings.HasPrefix(args[0], downloaded) {
		s.raise(Rating{Dangerous, "runs a download"})
	} else if script := s.content(args[0]); script != "" && strings.ContainsAny(args[0], `/\`) && !strings.Contains(args[0], " ") {
		s.script(script, input, s.syntax)
	}
	if strings.HasSuffix(path.Dir(args[0]), "/init.d") {
		name = "init.d"
	}
	if args = args[1:]; len(args) == 1 && listed("--help --version /?", args[0]) {
		return unknown
	}
	if listed("sudo sudoedit doas su pkexec run0 runuser", name) {
		s.elevates = true
	}
	if s.windows {
		if output, known := s.runWindows(name, args, input); known {
			return output
		}
	}
	s.judge(harmsByProgram()[family(name)], name, args, input)
	s.findWrites(name, args)
	if output, wraps := s.unwrap(name, args, input); wraps {
		return output
	}
	return s.effect(name, args, input)
}

func programName(word string, windows bool) string {
	name := strings.TrimPrefix(word[strings.LastIndexAny(word, `/\`)+1:], "=") // zsh: =rm
	if lower := strings.ToLower(name); windows || strings.HasSuffix(lower, ".exe") {
		return strings.TrimLeft(strings.TrimSuffix(strings.TrimSuffix(lower, ".exe"), ".com"), "@")
	}
	return name
}

var variant = regexp.MustCompile(`^(mkfs|newfs|python|perl|php|ruby|pip)[._0-9].*|^(ip6?tables)-(?:legacy|nft)$`)

// family maps mkfs.ext4 to mkfs and python3.12 to python.
func family(name string) string { return variant.ReplaceAllString(name, "$1$2") }

// effect follows the few programs whose result a later command may run or remove.
func (s *search) effect(name string, args []string, input string) string {
	operands := operandsOf(args)
	switch name {
	case "cd", "pushd", "popd":
		s.changeDir(strings.Join(operands, " "))
	case "export", "local", "readonly", "declare":
		s.run(slices.DeleteFunc(operands, func(a string) bool { return !assignment.MatchString(a) }), "")
	case "read", "for", "unset":
		for _, name := range operands {
			delete(s.vars, name)
		}
		if len(args) > 2 && args[1] == "in" { // the first turn of a loop stands for all
			s.vars[args[0]] = args[2]
		}
	case "echo", "which":
		for len(args) > 0 && strings.HasPrefix(args[0], "-") {
			args = args[1:]
		}
		return unescape(strings.Join(args, " "))
	case "printf":
		return unescape(strings.Join(args, "\n"))
	case "curl", "wget", "fetch", "aria2c", "http", "nc", "ncat":
		for _, arg := range args {
			file, _, _ := strings.Cut(arg, "?")
			s.files[path.Base(strings.TrimPrefix(strings.TrimPrefix(file, "-O"), "-o"))] = downloaded
		}
		delete(s.files, "-")
		return downloaded
	case "tee":
		for _, file := range operands {
			s.files[path.Base(file)] = input
		}
		return input
	case "cat":
		if len(operands) > 0 && operands[0] != "-" {
			input = s.content(operands[0])
		}
		if input != "" {
			return input
		}
	case "grep", "head", "tail", "sort", "uniq":
		return cmp.Or(input, unknown)
	case "base64":
		if text, err := base64.StdEncoding.DecodeString(input); s.spend(len(input)) && err == nil && input != "" && len(args) > 0 {
			return string(text)
		}
	}
	if strings.HasPrefix(input, downloaded) && !listed("sha256sum wc", name) {
		return downloaded
	}
	return unknown
}
