package readonly

// packageForms are the queries of package managers.
var packageForms = []form{
	{
		names: "dpkg -l, dpkg -L, dpkg -s, dpkg --list, dpkg --status, dpkg --get-selections, " +
			"dpkg --print-architecture, dpkg-query -l, dpkg-query -L, dpkg-query -s, dpkg-query -W",
		operands: packageNames,
	},
	{names: "dpkg -S, dpkg-query -S", operands: paths},
	{names: "apt list", flags: "-a --installed --upgradable", operands: packageNames},
	{
		names: "apt show, apt policy, apt-cache policy, apt-cache show, apt-cache search, apt-cache depends, " +
			"apt-cache madison, apt-mark showhold",
		operands: packageNames,
	},
	{names: "rpm -q, rpm -qa, rpm -qi, rpm -ql, rpm -qc", flags: "--last", operands: packageNames},
	{
		names:    "dnf list installed, yum list installed, apk info, pacman -Q, pacman -Qi, snap list",
		operands: packageNames,
	},
}

// packageNames rules out what a package manager would open as a file. If that
// file is text, rpm reads it as a manifest and expands its macros, which run commands.
var packageNames = noWordMatches(`(?i)\.(rpm|spec|[du]?deb|dsc|changes|apk|snap|pkg\.tar(\.\w+)?)$`,
	"that names a file, which may be obeyed as a manifest; give the package's name", identifiers)
