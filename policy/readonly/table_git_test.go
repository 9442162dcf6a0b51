package readonly_test

import (
	"testing"

	"xops/policy"
)

func TestGitIsProvenOnlyWhereItReads(t *testing.T) {
	wantEffectOfEach(t, policy.EffectRead, `
		for d in /srv/*; do git -C "$d" status -sb; done
		git --no-pager log -5 --since '3 days ago' --pretty=format:'%h %an %s' -- src
		git diff --name-only v1..v2; git diff --cached --name-status; git show --stat HEAD~1
		git branch -avv; git branch --contains HEAD; git tag --sort=-creatordate; git tag -l 'v2*'
		git remote -v; git config --get remote.origin.url; git rev-parse --short HEAD; git describe --tags
		git stash list; git reflog -3; git symbolic-ref --short HEAD`)
	wantEffectOfEach(t, policy.EffectSecret, `
		git config --list
		git config github.token`)
	wantEffectOfEach(t, policy.EffectChange, `
		git -PC clean status
		git -c core.pager=id log
		git --git-dir=/srv/x log
		git st
		git status -v
		git log --output=out
		git log --show-signature
		git log --format=%G?
		git log --pretty=mine
		git log -Gsecret
		git log -p --follow a
		git diff --ext-diff
		git diff /dev/null /etc/shadow
		git diff HEAD:.env HEAD~:.env
		git diff --name-only
		git show HEAD HEAD:.env
		git show HEAD:../.env
		git show :0:.env
		git cat-file -p HEAD:.env
		git cat-file blob HEAD:.env
		git blame --contents /etc/shadow a
		git describe --dirty
		git branch new
		git branch -a -D old
		git tag --sort=refname v9
		git tag -v v1
		git reflog -n 1 expire
		git remote -v update
		git remote show origin
		git config user.name me
		git config edit
		git stash
		git symbolic-ref HEAD refs/heads/other`)
}
