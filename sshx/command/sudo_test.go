package command

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"xops/sshx"
	"xops/sshx/sshtest"
)

// everyByte is data that a terminal would change, in an order that cannot be guessed.
func everyByte(size int) string {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte{7}).Read(data)
	return string(data)
}

func wantAccess(t *testing.T, r *Runner, n *sshx.Node, want string) {
	t.Helper()
	if got, err := r.CheckSudo(t.Context(), n); err != nil || got.String() != want {
		t.Errorf("CheckSudo gave %q and %v, want %q", got, err, want)
	}
}

func TestSudoersThatNamesCommandsRunsAPlainOne(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	for _, c := range []struct{ account, password, access string }{
		{account: "named", access: "sudoer (named commands only)"},
		{account: "namedasked", password: sshtest.UserPassword, access: "sudo (named commands only)"},
		{account: "namedmixed", password: sshtest.UserPassword, access: "sudo (named commands only)"},
	} {
		t.Run(c.account, func(t *testing.T) {
			r := runnerFor(t, sshx.PoolOptions{})
			n := rootBy(t, h, c.account, "auto", c.password)
			run := func(c Command) (string, Result) {
				c.Sudo = true
				return runAs(t, r, n, sshx.Execution{}, c)
			}
			got, result := run(Command{Text: "id '-u'"})
			wantOutput(t, got, result, "0\n")
			got, result = run(Command{Text: "cat", Stdin: "no password here"})
			wantOutput(t, got, result, "no password here")
			got, result = run(Command{Text: "cat - ../dev/null", Cwd: "/usr"})
			wantOutput(t, got, result, "")
			wantFault(t, echoThrough(t, r, n, true, everyByte(1000)), "")

			_, result = run(Command{Text: "uname"})
			wantFault(t, result.Err, "sudo_failed", "not allowed")
			_, result = run(Command{Text: "id | cat"})
			wantFault(t, result.Err, "sudo_failed", "no shell syntax")
			wantAccess(t, r, n, c.access)
		})
	}
}

func TestNoFileOfTheWorkingDirectoryPassesForSudo(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	putFile(t, filepath.Join(h.Home, ".bashrc"), "PATH=.:$PATH")
	r := runnerFor(t, sshx.PoolOptions{})
	n := rootBy(t, h, "ttynamed", "sudoer", "")
	got, result := runAs(t, r, n, sshx.Execution{}, Command{Text: "mkdir dir; ln -s /bin/false dir/sudo; echo read >dir/file"})
	wantOutput(t, got, result, "")
	got, result = runAs(t, r, n, sshx.Execution{}, Command{Text: "cat file", Cwd: filepath.Join(h.Home, "dir"), Sudo: true})
	wantOutput(t, got, result, "read\n")
}

func TestAStopOfANamedCommandIsNotConfirmed(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	fifo := filepath.Join(h.Home, "fifo")
	r := runnerFor(t, sshx.PoolOptions{})
	n := rootBy(t, h, "ttynamed", "sudoer", "")
	got, result := runAs(t, r, n, sshx.Execution{}, Command{Text: "mkfifo fifo; echo up >first"})
	wantOutput(t, got, result, "")
	process, _ := started(t, r, n, sshx.Execution{}, Command{Text: "cat first fifo", Sudo: true})
	writer, err := os.OpenFile(fifo, os.O_WRONLY, 0)
	wantFault(t, err, "")
	defer writer.Close() // which ends cat
	if _, confirmed := process.Stop(); confirmed {
		t.Error("the stop was confirmed")
	}
	if got := process.Result().Outcome; got != Unknown {
		t.Errorf("got the outcome %s, want %s", got, Unknown)
	}
}

func TestHostsRequireTTYAndDoasHaveEveryFeature(t *testing.T) {
	slowTest(t)
	t.Parallel()
	for _, c := range []struct{ account, password, access string }{
		{account: "tty", access: "sudoer (on a terminal)"},
		{account: "ttyasked", password: sshtest.UserPassword, access: "sudo (on a terminal)"},
		{account: "trusted", access: "doas"},
		{account: "asked", password: sshtest.UserPassword, access: "doas (on a terminal)"},
	} {
		t.Run(c.access, func(t *testing.T) {
			var h *sshtest.Host
			if c.account == "trusted" || c.account == "asked" {
				h = sshtest.Doas(t)
			} else {
				h = sshtest.Accounts(t)
			}
			r := runnerFor(t, sshx.PoolOptions{})
			n := rootBy(t, h, c.account, "auto", c.password)
			wantAccess(t, r, n, c.access)

			got, result := runAs(t, r, n, sshx.Execution{}, Command{Text: "cat; id -u; pwd", Cwd: "/usr", Sudo: true})
			wantOutput(t, got, result, "0\n/usr\n")
			data := everyByte(20_000)
			got, result = runAs(t, r, n, sshx.Execution{}, Command{Text: "cat >data", Cwd: h.Home, Stdin: data, Sudo: true})
			wantOutput(t, got, result, "")
			if written, _ := os.ReadFile(filepath.Join(h.Home, "data")); string(written) != data {
				t.Errorf("%d bytes of stdin arrived, want the %d that were sent", len(written), len(data))
			}
			wantFault(t, echoThrough(t, r, n, true, everyByte(300_000)), "")
			wantStopped(t, r, n, sshx.Execution{}, Command{Text: processFamily, Sudo: true})
			wantStopped(t, r, n, sshx.Execution{}, Command{Text: processFamily, Stdin: "input", Sudo: true})
		})
	}
}

func TestAutoNeverTriesASudoPasswordAsRoots(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	// su would accept this password, so a success shows that it was tried there.
	for _, account := range []string{"asked", "named", "ttyasked"} {
		n := rootBy(t, h, account, "auto", sshtest.RootPassword)
		_, result := runAs(t, runnerFor(t, sshx.PoolOptions{}), n, sshx.Execution{}, Command{Text: "id; id", Sudo: true})
		wantFault(t, result.Err, "sudo_failed", "sudo on web")
	}
}

func TestCheckSudoReportsWhatCannotWork(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	r := runnerFor(t, sshx.PoolOptions{})
	for _, c := range []struct{ account, mode, code, says string }{
		{account: "plain", mode: "root", code: "sudo_failed", says: "do not run as root"},
		{account: "plain", mode: "auto", code: "sudo_failed", says: "may not run sudo"},
		{account: "asked", mode: "auto", code: "sudo_failed", says: "a password is required"},
		{account: "trusted", mode: "none", code: "sudo_unavailable", says: "none"},
	} {
		_, err := r.CheckSudo(t.Context(), rootBy(t, h, c.account, c.mode, ""))
		wantFault(t, err, c.code, c.says)
	}
}

func TestOnlyLiteralWordsRunWithoutAShell(t *testing.T) {
	words := func(text string) []string { return request{Command: Command{Text: text}}.plainArgv() }
	const text = ` systemctl  --mode=a,b 'two words' "" x@y.service` + "\n"
	want := []string{"systemctl", "--mode=a,b", "two words", "", "x@y.service"}
	if got := words(text); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, text := range []string{
		"", "a; b", "a\nb", "a | b", "a >b", "a $b", `a "$b"`, "a *", "a ~", "A=1 a", "a b'c'", `a '\'`, "a #b", "a {b,c}",
		"-s", "sh -c a", "a =b", "a `b`",
	} {
		if got := words(text); got != nil {
			t.Errorf("%q was split into %q, want it left to a shell", text, got)
		}
	}
}
