package harm

import (
	"encoding/base64"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
)

var (
	driveLetter     = lazy.Compile(`^[a-z]:\\?$`)
	windowsForkBomb = lazy.Compile(`^\s*%0\s*\|\s*%0\s*$`)
	// cmdSwitches matches switches that share a word, as in /s/q.
	cmdSwitches = lazy.Compile(`^(/[a-z])+$`)
	// cmdCondition matches what stands between cmd's if and its command.
	cmdCondition = lazy.Compile(`^(?i)(/i )?(not )?((exist|defined|errorlevel) \S+|\S+==\S+) `)
)

const (
	// listingOf stands for the output of a recursive listing of the path that follows it.
	listingOf = "$_tree"
	// windowsRoots are the ways to name the root of the current or the system drive.
	windowsRoots = `\ \* %systemdrive%\ $env:systemdrive\ $env:systemdrive\*`
)

// runWindows is runProgram for the commands of PowerShell and cmd. Others, such
// as git or docker, are not known here: they are the same programs as anywhere.
func (s *search) runWindows(name string, args []string, input string) (output string, known bool) {
	normal := normalWindowsArgs(args)
	rows := windowsRows()[name]
	s.judge(rows, name, normal, input)
	switch {
	case oneOf(name, "invoke-webrequest iwr invoke-restmethod irm"), strings.Contains(name, ".downloadstring"):
		return s.download(args), true
	case oneOf(name, "invoke-expression iex"):
		return s.invokeExpression(args, input), true
	case oneOf(name, "start-process saps start call ."):
		return s.startProcess(args, input), true
	case oneOf(name, "get-childitem gci ls dir") && s.meets("-recurse", normal, ""):
		return listingOf + strings.Join(operandsOf(normal), " "), true
	case oneOf(name, "where-object where ?"):
		return input, true
	case oneOf(name, removeItem) && strings.HasPrefix(input, listingOf):
		s.removeListing(strings.TrimPrefix(input, listingOf))
	case strings.HasPrefix(name, "[") && strings.Contains(name, "directory]::delete"):
		s.raise(found(Dangerous, "%s removes recursively", show.Text(name)))
	case s.syntax == Cmd:
		if output, known := s.runCmdControl(name, args, input); known {
			return output, true
		}
	}
	return unknown, len(rows) > 0
}

// normalWindowsArgs spells args as windowsTable does: in lower case, with each
// switch and each item of a list apart, and with the root directory as /.
func normalWindowsArgs(args []string) []string {
	var normal []string
	for _, arg := range args {
		arg = strings.ToLower(arg)
		switch {
		case cmdSwitches.MatchString(arg):
			for letter := range strings.SplitSeq(arg[1:], "/") {
				normal = append(normal, "/"+letter)
			}
		case oneOf(arg, windowsRoots):
			normal = append(normal, "/")
		default:
			normal = append(normal, strings.Split(arg, ",")...)
		}
	}
	return normal
}

func (s *search) invokeExpression(args []string, input string) string {
	text := strings.Join(args, " ")
	if strings.Contains(strings.ToLower(text), ".downloadstring") {
		text = downloaded
	}
	return s.script(text+"\n"+input, "", PowerShell)
}

func (s *search) startProcess(args []string, input string) string {
	var command []string
	for word := range strings.FieldsSeq(strings.Join(args, " ")) {
		if !oneOf(strings.ToLower(word), "-filepath -argumentlist /b /wait") {
			command = append(command, word)
		}
	}
	return s.run(command, input)
}

func (s *search) removeListing(dir string) {
	if dir == "" {
		dir = "."
	}
	s.write(RemoveTree, dir)
}

// runCmdControl searches the command of cmd's if or for. The lexer has dropped the word if.
func (s *search) runCmdControl(name string, args []string, input string) (output string, known bool) {
	line := name + " " + strings.Join(args, " ")
	if condition := cmdCondition.FindString(line); condition != "" {
		return s.script(line[len(condition):], input, Cmd), true
	}
	do := slices.IndexFunc(args, func(arg string) bool { return strings.EqualFold(arg, "do") })
	if name == "for" && do >= 0 {
		return s.run(args[do+1:], input), true
	}
	return "", false
}

// windowsShell searches what powershell, pwsh or cmd is asked to run.
func (s *search) windowsShell(name string, args []string, input string) string {
	syntax := PowerShell
	if name == "cmd" {
		syntax = Cmd
	}
	for i, arg := range args {
		option := strings.ToLower(arg)
		rest := args[i+1:]
		switch {
		case oneOf(option, "/c /k"), abbreviates(option, "-command"):
			return s.script(strings.Join(rest, " ")+"\n"+input, "", syntax)
		case len(rest) > 0 && (option == "-ec" || abbreviates(option, "-encodedcommand")):
			return s.script(decodeCommand(rest[0]), input, syntax)
		}
	}
	return s.script(strings.Join(operandsOf(args), " ")+"\n"+input, "", syntax)
}

// abbreviates reports whether PowerShell takes given for parameter, as it does any prefix.
func abbreviates(given, parameter string) bool {
	return len(given) > len("-") && strings.HasPrefix(parameter, given)
}

// decodeCommand returns the ASCII in as much of an -EncodedCommand as can be decoded.
func decodeCommand(encoded string) string {
	utf16, _ := base64.StdEncoding.DecodeString(encoded)
	return strings.ReplaceAll(string(utf16), "\x00", "")
}
