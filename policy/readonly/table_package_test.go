package readonly_test

import (
	"testing"

	"xops/policy"
)

func TestPackageManagersAreOnlyQueried(t *testing.T) {
	wantEffectOfEach(t, policy.EffectRead, `
		dpkg -l 'linux-image*'; dpkg -S "$(which ls)"; dpkg-query -f '${Version}\n' -W bash
		apt list --upgradable; apt-cache search --names-only '^php'; apt-mark showmanual
		rpm -qa --qf '%-30{NAME} %{INSTALLTIME:date}\n'; rpm -qf /bin/ls; rpm -qil bash
		pip3 list --format json; python3 -m pip show requests; npm ls -g --depth=0; pacman -Qdt`)
	wantEffectOfEach(t, policy.EffectChange, `
		dpkg -l --pre-invoke=id
		dpkg -i a.deb
		apt show ./a.deb
		apt list -o APT::Update::Pre-Invoke::=id
		apt-cache gencaches
		apt-mark auto bash
		rpm -i a
		rpm -iq a
		rpm -qp a
		rpm -q a.rpm
		rpm -qf '%(id)'
		cd /tmp && rpm -qf a
		rpm -q --qf '%{NAME:expand}' a
		rpm -q --pipe id a
		rpm -V bash
		dnf list available
		pacman -Syu
		pip list --outdated
		pip list --log out
		cd /tmp && python3 -m pip list
		gem list --remote`)
}
