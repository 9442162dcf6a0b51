package cli

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

type commandFunc = func(context.Context, *Env, []string) error

// execute runs a command in this process.
func execute(t *testing.T, run commandFunc, args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	err = run(t.Context(), &Env{Stdin: strings.NewReader(""), Stdout: &out, Stderr: &errOut}, args)
	return out.String(), errOut.String(), err
}

// freshConfigDir gives the test a home of its own, and the directory of the
// configuration there.
func freshConfigDir(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XOPS_CONFIG_DIR", "")
	t.Setenv("SSH_AUTH_SOCK", "")
	dir := filepath.Join(home, ".xops")
	must(t, os.Mkdir(dir, 0o700))
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIn(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

func TestFlagsMayFollowOperandsUntilTwoDashes(t *testing.T) {
	f := newFlags(&Env{}, "test", "WORD...", "", "")
	asJSON := f.Bool("json", false, "")
	operands, err := f.parse([]string{"a", "--json", "b", "--", "--json", "-x"}, 0, anyNumber)
	must(t, err)
	if want := []string{"a", "b", "--json", "-x"}; !slices.Equal(operands, want) {
		t.Errorf("got the operands %q, want %q", operands, want)
	}
	if !*asJSON {
		t.Error("--json after an operand was not taken")
	}
}

func TestMistakesAreUsageErrorsThatNameTheFlag(t *testing.T) {
	freshConfigDir(t)
	for _, c := range []struct {
		run  commandFunc
		args string
		want string
	}{
		{run: AuditShow, args: "--sinse 1d", want: "not defined: --sinse; see `xops audit show --help`"},
		{run: AuditShow, args: "--since", want: "needs an argument: --since"},
		{run: AuditShow, args: "--since 1y", want: "for flag --since: use a time ago"},
		{run: AuditShow, args: "--json=maybe", want: "for --json"},
		{run: AuditShow, args: "--since 1d --until 2d", want: "swap them"},
		{run: AuditShow, args: "--log=", want: "--log"},
		{run: AuditShow, args: "--old-dir missing", want: "--old-dir"},
		{run: AuditShow, args: "yesterday", want: `unexpected argument "yesterday"`},
		{run: AuditVerify, args: "--head=", want: "64 hex digits"},
		{run: AuditVerify, args: "--from 1afad0e5", want: "64 hex digits"},
		{run: Approve, args: "", want: "needs ID"},
		{run: Doctor, args: "", want: "xops init"},
	} {
		_, _, err := execute(t, c.run, strings.Fields(c.args)...)
		if !IsUsage(err) {
			t.Errorf("%s: got %v, want a usage error", c.args, err)
			continue
		}
		wantIn(t, err.Error(), c.want)
	}
}

func TestDurationsTakeDaysAndWeeks(t *testing.T) {
	const day = 24 * time.Hour
	for typed, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "1d": day, "2w": 14 * day, "1.5d": 36 * time.Hour,
		"1w2d3h4m": 9*day + 3*time.Hour + 4*time.Minute, "-1d": -day, "0d": 0,
	} {
		if got, err := parseDuration(typed); got != want || err != nil {
			t.Errorf("%s: got %v and %v, want %v", typed, got, err, want)
		}
	}
	for _, typed := range []string{"", "d", "1", "1 d", "1day", "1.2.3d", ".d", "1y", "99999999w"} {
		if got, err := parseDuration(typed); err == nil {
			t.Errorf("%q: got %v, want an error", typed, got)
		}
	}
}

func TestInitWritesNoConfigurationWithoutAToken(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"directory":     func(path string) error { return os.Mkdir(path, 0o700) },
		"empty file":    func(path string) error { return os.WriteFile(path, nil, 0o600) },
		"dangling link": func(path string) error { return os.Symlink("nowhere/token", path) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := freshConfigDir(t)
			token := filepath.Join(dir, "mcp.token")
			must(t, spoil(token))
			if _, _, err := execute(t, Init); err == nil {
				t.Error("init succeeded")
			}
			if _, err := os.Lstat(filepath.Join(dir, "xops_config.yaml")); err == nil {
				t.Error("the configuration was written")
			}
			must(t, os.Remove(token))
			stdout, _, err := execute(t, Init)
			must(t, err)
			wantIn(t, stdout, "Wrote "+token)
		})
	}
}

func TestInitKeepsATokenThatWorks(t *testing.T) {
	dir := freshConfigDir(t)
	_, _, err := execute(t, Init)
	must(t, err)
	must(t, os.Remove(filepath.Join(dir, "xops_config.yaml")))
	stdout, _, err := execute(t, Init)
	must(t, err)
	wantIn(t, stdout, "Kept "+filepath.Join(dir, "mcp.token"), `"xops": {"command": "`, `"args": ["mcp","serve",`)
}
