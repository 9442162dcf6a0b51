package command

import (
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"xops/sshx"
	"xops/sshx/sshtest"
)

// wantEnv checks that variables arrive whole, beside stdin, and in no command line.
func wantEnv(t *testing.T, r *Runner, n *sshx.Node, e sshx.Execution, sudo bool) {
	t.Helper()
	value := randomText(rand.New(rand.NewPCG(3, 3)), awkward, 200) + "\n"
	env := map[string]string{"ONE": value, "EMPTY": "", "TWO": "hidden-" + t.Name()}
	const text = `printenv ONE EMPTY; cat; printenv TWO | grep -s -l -F -f - /proc/[0-9]*/cmdline; true`
	for _, stdin := range []string{"", "own\ninput"} {
		c := Command{Text: "sh -c '" + text + "'", Env: env, Stdin: stdin, Sudo: sudo}
		got, result := runAs(t, r, n, e, c)
		wantOutput(t, got, result, value+"\n\n"+stdin)
	}
}

func TestEnvArrivesWholeAndInNoCommandLine(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t, "tcsh")
	r := runnerFor(t, sshx.PoolOptions{})
	for _, account := range []string{"trusted", "asked", "ttyasked", "tcsh"} {
		n := rootBy(t, h, account, "auto", sshtest.UserPassword)
		wantEnv(t, r, n, sshx.Execution{}, false)
		wantEnv(t, r, n, sshx.Execution{}, true)
		wantEnv(t, r, n, sshx.Execution{Interpreter: "bash", Login: new(true)}, true)
	}
}

func TestEnvFollowsALongLine(t *testing.T) {
	t.Parallel()
	n := rootBy(t, sshtest.Dropbear(t), "asked", "sudo", sshtest.UserPassword)
	r := runnerFor(t, sshx.PoolOptions{})
	for _, sudo := range []bool{false, true} {
		text := "printenv ONE; cat #" + strings.Repeat(".", 10_000)
		c := Command{Text: text, Env: map[string]string{"ONE": "1"}, Stdin: "input", Sudo: sudo}
		got, result := runAs(t, r, n, sshx.Execution{}, c)
		wantOutput(t, got, result, "1\ninput")
	}
}

func TestEnvIsRefusedWhereItCannotTravelAndIsNeverQuoted(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	r := runnerFor(t, sshx.PoolOptions{})
	putFile(t, filepath.Join(h.Home, ".bash_profile"), `echo "it is $ONE"; exit 1`)
	plain := rootBy(t, h, "plain", "su", sshtest.RootPassword)
	const value = "not for errors"
	for _, c := range []struct {
		node       *sshx.Node
		execution  sshx.Execution
		sudo       bool
		name       string
		code, says string
	}{
		{node: plain, name: "A=" + value, code: "invalid_command", says: "letters"},
		{node: plain, name: markVariable, code: "invalid_command", says: "rename"},
		{node: plain, name: "ONE", sudo: true, code: "invalid_command", says: "by su"},
		{node: plain, name: "ONE", execution: sshx.Execution{Interpreter: "server"}, code: "invalid_command", says: "Unix"},
		{node: plain, name: "ONE", execution: sshx.Execution{Login: new(true)}, code: "outcome_unknown", says: "it is ***"},
		{node: rootBy(t, h, "named", "sudoer", ""), name: "ONE", sudo: true, code: "sudo_failed", says: "no environment"},
	} {
		_, result := runAs(t, r, c.node, c.execution, Command{Text: "id", Env: map[string]string{c.name: value}, Sudo: c.sudo})
		wantFault(t, result.Err, c.code, c.says)
		if strings.Contains(result.Err.Error(), value) {
			t.Errorf("the error quotes the value: %v", result.Err)
		}
	}
}
