package command

import (
	"encoding/base64"
	"strings"
	"testing"

	"xops/internal/base/fault"
	"xops/sshx"
)

func TestExecutionPrecedence(t *testing.T) {
	global := sshx.Execution{Interpreter: "bash", Dialect: "posix", Login: new(true)}
	if got := (sshx.Execution{Dialect: "fish"}).Over(global); got.Interpreter != "bash" || got.Dialect != "fish" || !*got.Login {
		t.Errorf("fields do not merge: %+v", got)
	}
	if got := (sshx.Execution{Interpreter: "sh"}).Over(global); got.Login != nil || got.Dialect != "posix" {
		t.Errorf("another interpreter inherits login: %+v", got)
	}
	for interpreter, kept := range map[string]bool{"zsh": true, "sh": false, "server": false} {
		if got := (sshx.Execution{Interpreter: interpreter}).Over(sshx.Execution{Login: new(true)}); (got.Login != nil) != kept {
			t.Errorf("a login meant for any shell: %+v", got)
		}
	}
	if got := (sshx.Execution{Login: new(false)}).Over(global); *got.Login {
		t.Error("login cannot be turned off")
	}
}

func TestExecutionValidate(t *testing.T) {
	for _, c := range []struct {
		e    sshx.Execution
		want string
	}{
		{sshx.Execution{}, ""},
		{sshx.Execution{Interpreter: "server", Dialect: "unknown"}, ""},
		{sshx.Execution{Interpreter: "sh", Dialect: "fish", Login: new(false)}, ""},
		{sshx.Execution{Interpreter: "pwsh", Dialect: "posix"}, ""},
		{sshx.Execution{Interpreter: "sh", Dialect: "posix", Login: new(true)}, "no login mode"},
		{sshx.Execution{Interpreter: "server", Dialect: "", Login: new(false)}, "no login mode"},
		{sshx.Execution{Interpreter: "powershell", Dialect: "posix"}, "cmd or powershell"},
		{sshx.Execution{Interpreter: "bash", Dialect: "unknown"}, "posix or fish"},
		{sshx.Execution{Interpreter: "python", Dialect: ""}, "unknown interpreter"},
		{sshx.Execution{Interpreter: "", Dialect: "rc"}, "unknown launch dialect"},
	} {
		if err := c.e.Validate(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.e, err, c.want)
		}
	}
}

func TestLinesForWindowsAndDevices(t *testing.T) {
	line := func(interpreter, dialect, text string) string {
		c := Command{Shell: Shell{Interpreter: interpreter, Dialect: dialect}, Text: text}
		if err := c.Check(&sshx.Node{}); err != nil {
			return fault.CodeOf(err).String()
		}
		return bareLine(c)
	}
	for _, c := range [][4]string{
		{"server", "unknown", "show 'version' | i x\n", "show 'version' | i x\n"},
		{"server", "unknown", "a\x00b", "invalid_command"},
		{"cmd", "cmd", `echo "%A%" & dir`, `cmd.exe /d /c echo ^"^%A^%^" ^& dir`},
		{"cmd", "cmd", "a\nb", "invalid_command"},
		{"cmd", "cmd", strings.Repeat("x", 8191), "invalid_command"},
	} {
		if got := line(c[0], c[1], c[2]); got != c[3] {
			t.Errorf("%.40q: got %q", c[:3], got)
		}
	}
	for _, c := range [][4]string{
		{"powershell", "cmd", "powershell.exe -NoProfile -NonInteractive ", ""},
		{"powershell", "powershell", "& powershell.exe -NoProfile ", "; exit $LASTEXITCODE"},
		{"pwsh", "cmd", "pwsh.exe -NoProfile ", ""},
	} {
		got := line(c[0], c[1], "echo 'a'")
		_, encoded, _ := strings.Cut(strings.TrimSuffix(got, c[3]), "-EncodedCommand ")
		script, err := base64.StdEncoding.DecodeString(encoded)
		if !strings.HasPrefix(got, c[2]) || err != nil || !strings.Contains(strings.ReplaceAll(string(script), "\x00", ""), "'echo ''a'''") {
			t.Errorf("%s under %s: got %q", c[0], c[1], got)
		}
	}
}

func TestProbePicksAnInterpreter(t *testing.T) {
	for _, c := range [][4]string{
		{"posix", "zsh", "own", "zsh"},
		{"posix", "ksh", "own", "ksh"},
		{"posix", "python", "own", "sh"},
		{"csh", "csh", "own tcsh=1", "tcsh"},
		{"csh", "csh", "own tcsh=0", "csh"},
		{"cmd", "powershell", "", "server"},
		{"cmd", "", "", "cmd"},
		{"powershell", "powershell", "", "powershell"},
		{"powershell", "", "", "pwsh"},
	} {
		if got := pickInterpreter(c[0], c[1], strings.Fields(c[2])); got != c[3] {
			t.Errorf("%q: got %s, want %s", c[:3], got, c[3])
		}
	}
}
