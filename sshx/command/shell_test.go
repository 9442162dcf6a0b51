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
		{sshx.Execution{"server", "unknown", nil}, ""},
		{sshx.Execution{"sh", "fish", new(false)}, ""},
		{sshx.Execution{"pwsh", "posix", nil}, ""},
		{sshx.Execution{"sh", "posix", new(true)}, "no login mode"},
		{sshx.Execution{"server", "", new(false)}, "no login mode"},
		{sshx.Execution{"powershell", "posix", nil}, "cmd or powershell"},
		{sshx.Execution{"bash", "unknown", nil}, "posix or fish"},
		{sshx.Execution{"python", "", nil}, "unknown interpreter"},
		{sshx.Execution{"", "csh", nil}, "unknown launch dialect"},
	} {
		if err := c.e.Validate(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.e, err, c.want)
		}
	}
}

func TestLinesForWindowsAndDevices(t *testing.T) {
	line := func(interpreter, dialect, text string) string {
		l, err := Command{Shell: Shell{Interpreter: interpreter, Dialect: dialect}, Text: text}.launch(&sshx.Node{}, "")
		if err != nil {
			return fault.CodeOf(err).String()
		}
		return l.line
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
		{"posix", "bash sh zsh", "/bin/zsh", "zsh"},
		{"posix", "bash sh", "/bin/dash", "sh"},
		{"posix", "bash sh", "/bin/ksh", "bash"},
		{"posix", "", "/bin/ksh", "server"},
		{"cmd", "powershell", "", "server"},
		{"cmd", "", "", "cmd"},
		{"powershell", "powershell", "", "powershell"},
		{"powershell", "", "", "pwsh"},
	} {
		if got := pickInterpreter(c[0], strings.Fields(c[1]), c[2]); got != c[3] {
			t.Errorf("%q: got %s", c, got)
		}
	}
}
