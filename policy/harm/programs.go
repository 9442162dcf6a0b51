package harm

import (
	"encoding/base64"
	"path"
	"strings"

	"xops/internal/base/lazy"
)

var runsDownload = Finding{Level: Dangerous, Reason: "runs a download"}

// run searches one invocation: assignments, a program and its arguments.
func (s *search) run(words []string, input string) string {
	for len(words) > 0 && assignment.MatchString(words[0]) {
		s.assign(words[0])
		words = words[1:]
	}
	if s.syntax == PowerShell && len(words) > 2 && words[1] == "=" {
		s.variables[strings.TrimPrefix(words[0], "$")] = s.run(words[2:], input)
		return unknown
	}
	if len(words) == 0 {
		return unknown
	}
	s.depth++
	defer func() { s.depth-- }()
	line := strings.Join(words, " ")
	if !s.spend(len(line) + len(s.cwd)) {
		return unknown
	}
	program := words[0]
	name := programName(program, s.syntax)
	s.matchPatterns(line)
	s.matchPatterns(name + strings.TrimPrefix(line, program))
	s.runKnownFile(program, input)
	if strings.HasSuffix(path.Dir(program), "/init.d") {
		name = "init.d"
	}
	return s.runProgram(name, words[1:], input)
}

func (s *search) assign(word string) {
	name, value, _ := strings.Cut(word, "=")
	s.variables[name] = value
}

// runKnownFile searches program itself, if the text has downloaded or written it.
func (s *search) runKnownFile(program, input string) {
	if strings.HasPrefix(program, downloaded) {
		s.raise(runsDownload)
		return
	}
	isPath := strings.ContainsAny(program, `/\`) && !strings.Contains(program, " ")
	if script := s.content(program); script != "" && isPath {
		s.script(script, input, s.syntax)
	}
}

func (s *search) runProgram(name string, args []string, input string) string {
	if len(args) == 1 && oneOf(args[0], "--help --version /?") {
		return unknown
	}
	if oneOf(name, userChangers) {
		s.changesUser = true
	}
	if s.syntax.isWindows() {
		if output, known := s.runWindows(name, args, input); known {
			return output
		}
	}
	s.judge(unixRows()[family(name)], name, args, input)
	s.findWrites(name, args)
	if output, wraps := s.unwrap(name, args, input); wraps {
		return output
	}
	s.followShellState(name, args)
	return s.output(name, args, input)
}

// programName is the name by which the tables know a program.
func programName(word string, syntax Syntax) string {
	name := word[strings.LastIndexAny(word, `/\`)+1:]
	name = strings.TrimPrefix(name, "=") // in zsh, =rm is the path of rm
	lower := strings.ToLower(name)
	if !syntax.isWindows() && !strings.HasSuffix(lower, ".exe") {
		return name
	}
	lower = strings.TrimSuffix(lower, ".exe")
	lower = strings.TrimSuffix(lower, ".com")
	return strings.TrimLeft(lower, "@") // in cmd, @ only turns off the echo
}

var variant = lazy.Compile(`^(mkfs|newfs|python|perl|php|ruby|pip)[._0-9].*|^(ip6?tables)-(?:legacy|nft)$`)

// family maps mkfs.ext4 to mkfs and python3.12 to python.
func family(name string) string { return variant.ReplaceAllString(name, "$1$2") }

// followShellState follows the builtins that change the directory or a variable.
func (s *search) followShellState(name string, args []string) {
	switch name {
	case "cd", "pushd", "popd":
		s.changeDir(strings.Join(operandsOf(args), " "))
	case "export", "local", "readonly", "declare":
		for _, operand := range operandsOf(args) {
			if assignment.MatchString(operand) {
				s.assign(operand)
			}
		}
	case "read", "for", "unset":
		for _, operand := range operandsOf(args) {
			delete(s.variables, operand)
		}
		if len(args) > 2 && args[1] == "in" { // the first turn of a loop stands for all
			s.variables[args[0]] = args[2]
		}
	}
}

// output follows the few programs whose output a later command may run or remove.
func (s *search) output(name string, args []string, input string) string {
	switch name {
	case "echo", "which":
		for len(args) > 0 && strings.HasPrefix(args[0], "-") {
			args = args[1:]
		}
		return unescape(strings.Join(args, " "))
	case "printf":
		return unescape(strings.Join(args, "\n"))
	case "curl", "wget", "fetch", "aria2c", "http", "nc", "ncat":
		return s.download(args)
	case "tee":
		for _, file := range operandsOf(args) {
			s.files[path.Base(file)] = input
		}
		return input
	case "cat":
		operands := operandsOf(args)
		if len(operands) > 0 && operands[0] != "-" {
			return orUnknown(s.content(operands[0]))
		}
		return orUnknown(input)
	case "grep", "head", "tail", "sort", "uniq":
		return orUnknown(input)
	case "base64":
		if len(args) > 0 && input != "" && s.spend(len(input)) {
			if decoded, err := base64.StdEncoding.DecodeString(input); err == nil {
				return string(decoded)
			}
		}
	case "sha256sum", "wc":
		return unknown
	}
	// Any other filter may pass a download on, as gunzip does.
	if strings.HasPrefix(input, downloaded) {
		return downloaded
	}
	return unknown
}

// download takes every argument for the name of a file that now holds a download.
func (s *search) download(args []string) string {
	for _, arg := range args {
		file, _, _ := strings.Cut(arg, "?")
		file = strings.TrimPrefix(file, "-O")
		file = strings.TrimPrefix(file, "-o")
		s.files[path.Base(file)] = downloaded
	}
	delete(s.files, "-")
	return downloaded
}

func orUnknown(text string) string {
	if text == "" {
		return unknown
	}
	return text
}
