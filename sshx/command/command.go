package command

import (
	"cmp"
	"path"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/sshx"
)

// A Command is text to run in a shell.
type Command struct {
	Shell Shell
	Text  string
	Stdin string
	Cwd   string
	Sudo  bool
	// RunAs names another account to run as, through sudo or doas. Sudo adds nothing to it.
	RunAs string
	// Terminal gives the command one, for [Process.Type]. It goes with neither Stdin nor a Shield.
	Terminal bool
	// Shield is nil for a command that stays attached to its channel.
	Shield *Shield
	// Env is added to the environment, after sudo and before the interpreter is
	// looked up and reads its start-up files. The values travel on stdin, ahead of
	// Stdin, and are in no command line and no error. It needs a Unix shell, and
	// works neither under su nor where sudoers allows only named commands.
	Env map[string]string
}

// Check reports why c cannot run on n, as far as is known without connecting.
func (c Command) Check(n *sshx.Node) error {
	r := request{Command: c}.withAccount()
	m := method{mode: sudoRoot}
	if r.Sudo && n.SudoMode != "" && n.SudoMode != sudoAuto {
		m.mode = n.SudoMode
	}
	if err := r.validate(n, m); err != nil {
		return err
	}
	_, err := newLaunch(r, m, server{isOpenSSH: true})
	return err
}

// A request is what to start: a Command, or a program of our own choice.
type request struct {
	Command
	argv     []string // if set, it runs in the place of Shell and Text
	isStream bool     // the caller takes over stdin and stdout, and stderr is dropped
	isStop   bool     // it ends another command, so it waits neither for a session nor for a password

	conn *sshx.Conn // if set, it runs there and not on one of the pool's shared connections
}

// hasPrologue is false for a line that a device or a Windows shell gets.
func (r request) hasPrologue() bool { return r.argv != nil || r.Shell.hasPrologue() }

func (r request) hasInput() bool { return r.Stdin != "" || r.isStream || r.Terminal }

// validate refuses what the interpreter, or the way to root, cannot do.
func (r request) validate(n *sshx.Node, m method) error {
	name := r.Shell.Interpreter
	switch {
	case strings.ContainsRune(r.Text+r.Cwd, 0):
		return fault.New(fault.InvalidCommand, "a command line cannot hold a NUL character; pass such data as stdin")
	case r.Cwd != "" && !r.hasPrologue() && !r.Shell.isPowerShell():
		return fault.New(fault.InvalidCommand, "interpreter %s cannot set cwd; change directory in the command", name)
	case r.Cwd != "" && r.hasPrologue() && !path.IsAbs(r.Cwd):
		return fault.New(fault.InvalidCommand, "cwd %q is not absolute; give the whole path", r.Cwd)
	case r.Sudo && (!r.hasPrologue() || r.Shell.isPowerShell()):
		return fault.New(fault.SudoUnavailable,
			"interpreter %s cannot be run under sudo; use a Unix shell, such as sh", name)
	case m.mode == sudoNone:
		return errSudoNone(n)
	case m.mode == sudoSu && r.isStream:
		return fault.New(fault.SudoUnavailable,
			"%s becomes root by su, whose terminal cannot carry SFTP; use a command with sudo", n.ID)
	case m.mode == sudoSu && r.Stdin != "":
		return fault.New(fault.InvalidCommand,
			"%s becomes root by su, whose terminal cannot carry stdin; use a here-document in the command", n.ID)
	case name == "cmd" && strings.ContainsAny(r.Text, "\r\n"):
		return fault.New(fault.InvalidCommand,
			"cmd would drop all but the first line; join the lines with &, or use powershell")
	}
	return cmp.Or(r.validateTerminal(), r.validateRunAs(n, m), r.validateEnv(n, m))
}

// literalWord is a word that every Unix shell reads alike, and expands in no way.
const literalWord = `[\w./:,+@-][\w./:,+@=%-]*|'[^'\\!\n]*'|"[^"\\!\n$` + "`" + `]*"`

var (
	literalWords = lazy.Compile(literalWord)
	plainCommand = lazy.Compile(`^\s*[\w./][\w./+-]*(?:[ \t]+(?:` + literalWord + `))*\s*$`)
)

// plainArgv returns the program and its arguments if no shell is needed to run
// the request, and otherwise nil.
func (r request) plainArgv() []string {
	argv := r.argv
	if argv == nil {
		if r.Shell.Login || r.hasEnv() || !plainCommand.MatchString(r.Text) {
			return nil
		}
		for _, word := range literalWords.FindAllString(r.Text, -1) {
			if word[0] == '\'' || word[0] == '"' {
				word = word[1 : len(word)-1]
			}
			argv = append(argv, word)
		}
	}
	if path.Base(argv[0]) == "sh" {
		return nil
	}
	return argv
}
