package harm

import (
	"slices"
	"strings"
	"sync"

	"xops/internal/base/lazy"
)

// A wrapper runs the command that follows its own options and operands.
type wrapper struct {
	names    string
	valued   string // the options that take a value
	operands int    // of its own, before the command
	viaShell bool   // it joins the rest into one text for a shell
}

var wrappers = []wrapper{
	{
		names:  "sudo sudo-rs doas pkexec run0 pfexec dzdo pbrun gsudo",
		valued: "-u -g -h -p -C -D -R -r -t -T -U --user --group --host --prompt --chdir --chroot",
	},
	{names: "env", valued: "-u -C --unset --chdir"},
	{names: "command builtin exec nohup setsid busybox toybox noglob nocorrect", valued: "-a"},
	{names: "unbuffer fakeroot eatmydata chronic setpriv prlimit numactl", valued: "-a"},
	{names: "nice ionice stdbuf time", valued: "-n -c -i -o -e -f --adjustment --class --classdata"},
	{names: "timeout", valued: "-s -k --signal --kill-after", operands: 1},
	{names: "chrt taskset chroot gosu su-exec setarch", operands: 1},
	{names: "flock", valued: "-w -E --timeout --wait", operands: 1},
	{names: "runuser", valued: "-u -g --user"},
	{names: "nsenter unshare", valued: "-t -S -G --target"},
	{names: "strace ltrace", valued: "-e -o -p -s -u"},
	{names: "systemd-run systemd-inhibit", valued: "-u -p -E -M --unit --property --on-active --on-calendar --uid"},
	{names: "sshpass", valued: "-p -f"},
	{names: "screen", valued: "-S"},
	{names: "xargs parallel", valued: "-a -d -E -I -L -n -P -s -j --max-args --max-procs --delimiter"},
	{names: "watch", valued: "-n --interval", viaShell: true},
	{names: "eval trap", viaShell: true},
	{names: "ssh", valued: "-b -c -D -E -F -i -J -l -L -o -p -R -S", operands: 1, viaShell: true},
	{names: "pdsh clush pssh parallel-ssh", valued: "-w -g -h -H -l", viaShell: true},
	{names: "tmux", valued: "-s -t -n -c -L -S", operands: 1, viaShell: true},
}

var wrappersByName = sync.OnceValue(func() map[string]wrapper {
	index := map[string]wrapper{}
	for _, w := range wrappers {
		for name := range strings.FieldsSeq(w.names) {
			index[name] = w
		}
	}
	return index
})

const (
	shells           = "sh bash dash zsh ksh ash mksh csh tcsh fish su source . at batch $SHELL"
	interpreters     = "python perl ruby node nodejs php lua awk gawk mawk"
	containerEngines = "docker podman nerdctl docker-compose kubectl oc lxc incus"
)

var (
	// scriptOption gives a shell its text, as in sh -c and bash -lc.
	scriptOption = lazy.Compile(`^(-[a-zA-Z]*c|--command|--session-command)$`)
	// codeOption gives an interpreter its text, as in python -c and perl -e.
	codeOption = lazy.Compile(`^(-[a-zA-Z]*[cemrE]|--eval)$`)
	// shellCall finds the string or list that code in another language hands to a shell.
	shellCall = lazy.Compile(
		`\b(?:system|popen|exec|execSync|shell_exec|run|call)\s*\(?\s*(?:"([^"]*)"|'([^']*)'|\[([^\]]*)\])`)
)

// unwrap searches the commands that the program would run. wraps says that their output is its own.
func (s *search) unwrap(name string, args []string, input string) (output string, wraps bool) {
	switch {
	case oneOf(name, shells):
		return s.shell(name, args, input), true
	case oneOf(name, "runuser flock script sg") && slices.ContainsFunc(args, scriptOption.MatchString):
		return s.shell(name, args, input), true
	case oneOf(family(name), interpreters):
		s.interpreter(name, args, input)
		return "", false
	case oneOf(name, "powershell pwsh cmd"):
		return s.windowsShell(name, args, input), true
	case oneOf(name, containerEngines):
		return s.container(args, input)
	case name == "find":
		s.find(args)
		return unknown, true
	case name == "command" && len(args) > 0 && strings.EqualFold(args[0], "-v"):
		return strings.Join(args[1:], " "), true // it only prints their paths
	case name == "sudo" && len(args) > 0 && oneOf(args[0], "-l --list"):
		return unknown, true // it only says whether they may run
	case name == "env" && len(args) > 1 && args[0] == "-S":
		return s.script(strings.Join(args[1:], " "), input, POSIX), true
	case name == "ansible":
		return s.script(strings.Join(valuesOf(args, "-a --args"), "\n"), "", POSIX), true
	case name == "ip" && len(args) > 3 && args[1] == "exec": // ip netns exec NAME COMMAND
		return s.run(args[3:], input), true
	}
	w, wraps := wrappersByName()[name]
	if !wraps {
		return "", false
	}
	return s.wrapped(name, w, args, input), true
}

// wrapped searches the command of one of wrappers.
func (s *search) wrapped(name string, w wrapper, args []string, input string) string {
	command := skipOptions(args, w.valued, w.operands)
	switch {
	case len(command) == 0 && oneOf(name, "sudo doas ssh chroot"): // these then start a shell
		return s.script(input, "", POSIX)
	case w.viaShell:
		return s.script(strings.Join(command, " "), input, s.syntax)
	case len(command) > 0 && oneOf(name, "xargs parallel"):
		if programName(command[0], POSIX) == "rm" {
			s.raise(found(Dangerous, "removes every file that its input names"))
		}
		return s.run(slices.Concat(command, strings.Fields(orUnknown(input))), "")
	}
	return s.run(command, input)
}

// container searches the command of an engine's exec or run.
func (s *search) container(args []string, input string) (output string, wraps bool) {
	const valued = "-u -e -w -v -p -n -c -f --user --env --workdir --volume --name --network --namespace --entrypoint"
	verb := slices.IndexFunc(args, func(arg string) bool { return arg == "exec" || arg == "run" })
	if verb < 0 {
		return "", false
	}
	outerInContainer := s.inContainer
	outerCwd := s.cwd
	s.inContainer = true
	s.cwd = ""
	output = s.run(skipOptions(args[verb+1:], valued, 1), input)
	s.inContainer = outerInContainer
	s.cwd = outerCwd
	return output, true
}

// shell searches the script that a shell gets: in an option, on its input, or in a file.
func (s *search) shell(name string, args []string, input string) string {
	syntax := POSIX
	if name == "fish" {
		syntax = Fish
	}
	outerCwd := s.cwd
	defer func() { s.cwd = outerCwd }()

	for _, arg := range args {
		if text, ok := strings.CutPrefix(arg, "--command="); ok {
			return s.script(text, input, syntax)
		}
	}
	option := slices.IndexFunc(args, scriptOption.MatchString)
	operands := skipOptions(args[option+1:], "-o -O", 0)
	switch {
	case len(operands) == 0:
		return s.script(input, "", syntax)
	case option >= 0:
		return s.script(operands[0], input, syntax)
	case oneOf(name, "su at batch"), operands[0] == "/dev/stdin", slices.Contains(args, "-s"):
		return s.script(input, "", syntax)
	}
	return s.script(s.content(operands[0]), input, syntax)
}

// interpreter searches code in another language for the commands that it hands to a shell.
func (s *search) interpreter(name string, args []string, input string) {
	code := s.codeOf(name, args, input)
	if !s.spend(len(code)) {
		return
	}
	if strings.Contains(code, downloaded) {
		s.raise(runsDownload)
	}
	for _, call := range shellCall.FindAllStringSubmatch(code, -1) {
		doubleQuoted, singleQuoted, list := call[1], call[2], call[3] // two of them are empty
		s.script(doubleQuoted+singleQuoted+strings.ReplaceAll(list, ",", " "), "", POSIX)
	}
}

// codeOf returns what an interpreter runs: its arguments, a file, or its input.
func (s *search) codeOf(name string, args []string, input string) string {
	if strings.HasSuffix(name, "awk") || slices.ContainsFunc(args, codeOption.MatchString) {
		return strings.Join(args, " ")
	}
	operands := operandsOf(args)
	if len(operands) > 0 && !slices.Contains(args, "-") {
		return s.content(operands[0])
	}
	return input
}
