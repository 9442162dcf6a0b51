//go:build unix

package policy

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/sshx/sshtest"
)

// newRepository returns a node whose home has the repository app, after script has run in it.
func newRepository(t *testing.T, script string) *node {
	t.Parallel()
	sshtest.Need(t, "git")
	n := newNode(t, "dash")
	n.env = []string{"GIT_CONFIG_NOSYSTEM=1"}
	n.write(".gitconfig", "[user]\nname = A\nemail = a@example.com\n[init]\ndefaultBranch = main\n")
	n.write("trap", "#!/bin/sh\necho \"$*\" >>\"$HOME/sprung\"\n")
	n.write("app/notes", "one\n")
	n.inRepository("git init -q; git add .; git commit -qm first\n" + script)
	return n
}

func (n *node) inRepository(script string) {
	n.Helper()
	if out := n.start("set -e; cd app\n" + script + "\necho done"); !strings.HasSuffix(out, "done\n") {
		n.Fatalf("setting up the repository: %s", out)
	}
}

// times returns when each file and directory of the home was last changed.
func (n *node) times() map[string]int64 {
	times := map[string]int64{}
	err := filepath.WalkDir(n.home, func(name string, _ fs.DirEntry, _ error) error {
		info, err := os.Lstat(name)
		if err == nil {
			times[name] = info.ModTime().UnixNano()
		}
		return err
	})
	if err != nil {
		n.Fatal(err)
	}
	return times
}

const hostileSettings = `
git init -q sub; echo a >sub/a; git -C sub add a; git -C sub commit -qm sub
echo same >touched; git add . 2>/dev/null; git commit -qm second
git cat-file commit HEAD | sed '/^committer/a\
gpgsig -----BEGIN PGP SIGNATURE-----\
 -----END PGP SIGNATURE-----' >../signed
git update-ref HEAD "$(git hash-object -t commit -w ../signed)"
echo two >>notes; touch -t 200101010000 touched sub/a
echo '* diff=x filter=x' | tee .git/info/attributes >sub/.git/info/attributes
git -C sub config filter.x.clean ~/trap
for key in core.fsmonitor core.pager pager.log diff.external diff.x.command diff.x.textconv gpg.program \
	gpg.openpgp.program; do git config $key ~/trap; done
git config log.showSignature true; git config format.pretty '%G? %s'; git config alias.status '!~/trap'
git config diff.submodule diff; git config status.submoduleSummary true; git config diff.ignoreSubmodules none
echo 'private words' >../other; git config blame.ignoreRevsFile ~/other
cp ../trap .git/hooks/post-index-change`

func TestAHostileRepositoryMakesGitStartAndWriteNothing(t *testing.T) {
	n := newRepository(t, hostileSettings)
	before := n.times()
	for text, want := range map[string]string{
		"status --short":     " M notes\n",
		"diff":               "+two\n",
		"diff --stat HEAD":   "1 file changed",
		"log -p":             "+one\n",
		"log --oneline":      "second\n",
		"show":               "+same\n",
		"show HEAD:notes":    "one\n",
		"blame notes":        "two\n",
		"ls-files -m":        "notes\n",
		"branch -vv":         "* main",
		"reflog":             "first\n",
		"describe --always":  "\n",
		"shortlog -sn --all": "A\n",
	} {
		got := n.run("git -C ~/app " + text)
		if got.asks || !strings.Contains(got.output, want) {
			t.Errorf("git %s: printed %q and asks %v (%s); want %q in it", text, got.output, got.asks, got.why, want)
		}
		if !maps.Equal(n.times(), before) {
			t.Fatalf("git %s changed a file; the trap has: %s", text, n.start("cat sprung"))
		}
	}
	n.start("git -C app status")
	if !n.has("sprung") {
		t.Error("plain git status did not start the trap, so this test shows nothing")
	}
}

func TestGitAsksWhereItWouldRunAFilter(t *testing.T) {
	n := newRepository(t, `echo '* filter=x' >.gitattributes; git config filter.x.process ~/trap; echo two >notes`)
	for _, text := range []string{"status", "diff --stat", "blame notes", "ls-files -m"} {
		n.wantRefused("git -C app "+text, "filter")
	}
	if n.has("sprung") {
		t.Error("the filter ran")
	}
}

func TestAPartialCloneFetchesNothing(t *testing.T) {
	n := newRepository(t, `
		git config core.repositoryFormatVersion 1; git config extensions.partialClone origin
		git config remote.origin.url "ext::$HOME/trap"; git config protocol.ext.allow always
		rm -f ".git/objects/$(git rev-parse HEAD:notes | sed 's|..|&/|')"`)
	n.run("git -C app log --stat; git -C app show HEAD:notes")
	if n.has("sprung") {
		t.Fatal("git started the remote's program")
	}
	n.start("git -C app log --stat")
	if !n.has("sprung") {
		t.Error("plain git log did not start the trap, so this test shows nothing")
	}
}

func TestGitShowsNoSecretPath(t *testing.T) {
	n := newRepository(t, `
		echo 'private words' >.env; git add .env; git commit -qm add; git tag blob HEAD:.env; git branch old
		git mv .env plain; git commit -qm rename; echo more >.env; git add .env`)
	for text, why := range map[string]string{
		"show old:.env":            ".env",
		"show old":                 ".env",
		"show":                     ".env",
		"log -p --oneline -U0":     ".env",
		"diff --cached":            ".env",
		"diff HEAD~2..HEAD~1":      ".env",
		"blame .env":               ".env",
		"show blob":                "path is not known",
		"show -s blob":             "path is not known",
		"diff blob..blob":          "path is not known",
		"show 'old^{tree}' --stat": "path is not known",
	} {
		got := n.wantRefused("git -C app "+text, why)
		if strings.Contains(got.output, "private words") {
			t.Errorf("git %s printed %q", text, got.output)
		}
	}
}

func TestAPatchDoesNotPartASecretFromItsName(t *testing.T) {
	secret := digest.Random(12)
	n := newRepository(t, `printf 'password: |\n  old\n' >app.yaml; git add .; git commit -qm add`)
	n.write("app/app.yaml", "password: |\n  "+secret+"\n")
	got := n.run("git -C app diff -U0 | tail -n 1")
	if got.asks || !strings.HasPrefix(got.output, "+") || strings.Contains(got.output, secret) {
		t.Errorf("printed %q and asks %v (%s); want the new line, masked", got.output, got.asks, got.why)
	}
}
