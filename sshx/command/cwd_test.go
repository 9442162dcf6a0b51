package command

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"xops/sshx"
	"xops/sshx/sshtest"
)

func TestHostsCwdAndEnvStayTextInEveryAccountShell(t *testing.T) {
	slowTest(t)
	t.Parallel()
	shells := []string{"bash", "dash", "zsh", "ksh", "ash", "fish", "tcsh"}
	h := sshtest.Accounts(t, shells...)
	r := runnerFor(t, sshx.PoolOptions{})
	rng := rand.New(rand.NewPCG(9, 9))
	for _, shell := range shells {
		clearHome(h)
		bySudo := rootBy(t, h, shell, "sudoer", "")
		bySu := rootBy(t, h, shell, "su", sshtest.RootPassword)
		for _, pieces := range []int{8, 8, 50} {
			dir := filepath.Join(h.Home, "d"+randomText(rng, awkward, pieces))
			wantFault(t, os.Mkdir(dir, 0o755), "")
			got, result := runAs(t, r, bySudo, sshx.Execution{}, Command{Text: "/bin/pwd", Cwd: dir})
			wantOutput(t, got, result, dir+"\n")
			for _, n := range []*sshx.Node{bySudo, bySu} {
				got, result = runAs(t, r, n, sshx.Execution{}, Command{Text: "/bin/pwd", Cwd: dir, Sudo: true})
				wantOutput(t, got, result, dir+"\n")
			}
		}
		wantEnv(t, r, bySudo, sshx.Execution{}, false)
		wantEnv(t, r, bySudo, sshx.Execution{}, true)
	}
	doas := sshtest.Doas(t)
	for _, account := range []string{"trusted", "asked"} {
		wantEnv(t, r, rootBy(t, doas, account, "auto", sshtest.UserPassword), sshx.Execution{}, true)
	}
}
