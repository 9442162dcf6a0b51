package harm

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"xops/policy/internal/pathname"
)

// A wrapper runs the command that follows its own options and operands.
type wrapper struct {
	names    string
	valued   string // options whose value is the next word
	operands int    // of its own, before the command
	joins    bool   // hands the rest to a shell as one text
}

var wrappers = []wrapper{
	{"sudo doas pkexec run0", "-u -g -h -p -C -D -R -r -t -T -U --user --group --host --prompt --chdir --chroot", 0, false},
	{"env", "-u -C --unset --chdir", 0, false},
	{"command builtin exec nohup setsid busybox toybox noglob nocorrect unbuffer fakeroot eatmydata chronic setpriv prlimit numactl", "-a", 0, false},
	{"nice ionice stdbuf time", "-n -c -i -o -e -f --adjustment --class --classdata", 0, false},
	{"timeout", "-s -k --signal --kill-after", 1, false},
	{"chrt taskset chroot gosu su-exec setarch", "", 1, false},
	{"flock", "-w -E --timeout --wait", 1, false},
	{"runuser", "-u -g --user", 0, false},
	{"nsenter unshare", "-t -S -G --target", 0, false},
	{"strace ltrace", "-e -o -p -s -u", 0, false},
	{"systemd-run systemd-inhibit", "-u -p -E -M --unit --property --on-active --on-calendar --uid", 0, false},
	{"sshpass", "-p -f", 0, false},
	{"screen", "-S -dmS", 0, false},
	{"xargs parallel", "-a -d -E -I -L -n -P -s -j --max-args --max-procs --delimiter", 0, false},
	{"watch", "-n --interval", 0, true},
	{"eval trap", "", 0, true},
	{"ssh", "-b -c -D -E -F -i -J -l -L -o -p -R -S", 1, true},
	{"pdsh clush pssh parallel-ssh", "-w -g -h -H -l", 0, true},
	{"tmux", "-s -t -n -c -L -S", 1, true},
}

// containerExec is the exec and run subcommands of container engines.
var containerExec = wrapper{"", "-u -e -w -v -p -n -c -f --user --env --workdir --volume --name --network --namespace --entrypoint", 1, false}

// command returns what follows the wrapper's own arguments.
func (w wrapper) command(args []string) []string {
	for operands := w.operands; len(args) > 0; args = args[1:] {
		arg := args[0]
		if !strings.HasPrefix(arg, "-") {
			if operands--; operands < 0 {
				break
			}
			continue
		}
		last := "-" + arg[len(arg)-1:] // of a cluster, as in sudo -iu root
		if len(args) > 1 && (listed(w.valued, arg) || len(arg) == 3 && arg[1] != '-' && !listed(w.valued, arg[:2]) && listed(w.valued, last)) {
			args = args[1:]
		}
	}
	return args
}

// listed reports whether name is one of the words in list.
func listed(list, name string) bool {
	return name != "" && !strings.Contains(name, " ") && strings.Contains(" "+list+" ", " "+name+" ")
}

var (
	scriptOption = regexp.MustCompile(`^(-[a-zA-Z]*c|--command|--session-command)$`)
	codeOption   = regexp.MustCompile(`^(-[a-zA-Z]*[cemrE]|--eval)$`)
	// shellOut finds the text that a script in another language hands to a shell.
	shellOut = regexp.MustCompile(`\b(?:system|popen|exec|execSync|shell_exec|run|call)\s*\(?\s*(?:"([^"]*)"|'([^']*)'|\[([^\]]*)\])`)
)

// unwrap searches the commands that the program name would run.
func (s *search) unwrap(name string, args []string, input string) (output string, wraps bool) {
	script := slices.IndexFunc(args, scriptOption.MatchString)
	switch {
	case listed("sh bash dash zsh ksh ash mksh csh tcsh fish su source . at batch $SHELL", name), script >= 0 && listed("runuser flock script sg", name):
		return s.shell(name, args, script, input), true
	case listed("python perl ruby node nodejs php lua awk gawk mawk", family(name)):
		s.interpreter(name, args, input)
		return "", false
	case listed("powershell pwsh cmd", name):
		return s.windowsShell(name, args, input), true
	case name == "find":
		s.find(args)
		return unknown, true
	case name == "command" && len(args) > 0 && strings.EqualFold(args[0], "-v"):
		return strings.Join(args[1:], " "), true
	case name == "sudo" && len(args) > 0 && listed("-l --list", args[0]):
		return unknown, true
	case name == "env" && len(args) > 1 && args[0] == "-S":
		return s.script(strings.Join(args[1:], " "), input, posix), true
	case name == "ansible":
		_, commands := splitOptions(args, "-a --args")
		return s.script(strings.Join(commands, "\n"), "", posix), true
	case name == "ip" && len(args) > 3 && args[1] == "exec":
		return s.run(args[3:], input), true
	case listed("docker podman nerdctl docker-compose kubectl oc lxc incus", name):
		if i := slices.IndexFunc(args, func(a string) bool { return a == "exec" || a == "run" }); i >= 0 {
			defer func(boxed bool, cwd string) { s.boxed, s.cwd = boxed, cwd }(s.boxed, s.cwd)
			s.boxed, s.cwd = true, ""
			return s.run(containerExec.command(args[i+1:]), input), true
		}
	}
	i := slices.IndexFunc(wrappers, func(w wrapper) bool { return listed(w.names, name) })
	if i < 0 {
		return "", false
	}
	switch rest := wrappers[i].command(args); {
	case len(rest) == 0 && listed("sudo doas ssh chroot", name): // starts a shell
		return s.script(input, "", posix), true
	case wrappers[i].joins:
		return s.script(strings.Join(rest, " "), input, s.syntax), true
	case listed("xargs parallel", name) && len(rest) > 0:
		if programName(rest[0], false) == "rm" {
			s.raise(Rating{Dangerous, "removes every file that its input names"})
		}
		return s.run(slices.Concat(rest, strings.Fields(cmp.Or(input, unknown))), ""), true
	default:
		return s.run(rest, input), true
	}
}

// shell searches the script in the -c option at index script, in a file, or on standard input.
func (s *search) shell(name string, args []string, script int, input string) string {
	in := posix
	if name == "fish" {
		in = fish
	}
	defer func(cwd string) { s.cwd = cwd }(s.cwd)
	operands := wrapper{valued: "-o -O"}.command(args[script+1:])
	for _, arg := range args {
		if text, ok := strings.CutPrefix(arg, "--command="); ok {
			return s.script(text, input, in)
		}
	}
	switch {
	case script >= 0 && len(operands) > 0:
		return s.script(operands[0], input, in)
	case len(operands) == 0, listed("su at batch", name), operands[0] == "/dev/stdin", slices.Contains(args, "-s"):
		return s.script(input, "", in)
	}
	return s.script(s.content(operands[0]), input, in)
}

func (s *search) interpreter(name string, args []string, input string) {
	code := strings.Join(args, " ")
	if !slices.ContainsFunc(args, codeOption.MatchString) && !strings.HasSuffix(name, "awk") {
		if code = input; len(operandsOf(args)) > 0 && !slices.Contains(args, "-") {
			code = s.content(operandsOf(args)[0])
		}
	}
	if !s.spend(len(code)) {
		return
	}
	if strings.Contains(code, downloaded) {
		s.raise(Rating{Dangerous, "runs a download"})
	}
	for _, m := range shellOut.FindAllStringSubmatch(code, -1) {
		s.script(m[1]+m[2]+strings.ReplaceAll(m[3], ",", " "), "", posix)
	}
}

// find treats -delete and -exec as acting on each starting point itself,
// unless a test narrows them to files below it.
func (s *search) find(args []string) {
	args = slices.DeleteFunc(slices.Clone(args), func(a string) bool { return listed("-H -L -P", a) })
	n := slices.IndexFunc(args, func(a string) bool { return strings.HasPrefix(a, "-") || a == "(" || a == "!" })
	if n < 0 {
		return
	}
	found := slices.Clone(orHere(args[:n]))
	for i, narrowed := n, false; i < len(args) && s.work >= 0; i++ {
		switch arg := args[i]; {
		case arg == "-delete":
			s.raise(Rating{Dangerous, "find deletes every file that it matches"})
			s.run(append([]string{"rm", "-r"}, found...), "")
		case listed("-exec -execdir -ok -okdir", arg):
			var command []string
			for i++; i < len(args) && args[i] != ";" && args[i] != "+"; i++ {
				if command = append(command, args[i]); args[i] == "{}" && s.spend(len(found)) {
					command = append(command[:len(command)-1], found...)
				}
			}
			if len(command) > 0 && listed("rm unlink chmod chown", programName(command[0], false)) {
				command = slices.Insert(command, 1, "-R") // find does the recursion
			}
			s.run(command, "")
		case !narrowed && strings.HasPrefix(arg, "-") && !listed("-xdev -mount -depth -mindepth -maxdepth -type -print", arg):
			for j := range found {
				found[j] = pathname.InDir(found[j], "{}")
			}
			narrowed = true
		}
	}
}
