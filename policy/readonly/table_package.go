package readonly

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
)

// packageForms are the queries of package managers. They are written for dpkg 1.21, apt 2.6,
// rpm 4.18, pip 23 and npm 10. zypper, flatpak and most of dnf and yum are left
// out: they refresh or make their caches when asked a question.
var packageForms = []form{
	{
		names: "dpkg -l, dpkg -L, dpkg -s, dpkg -p, dpkg -V, dpkg -C, dpkg --list, dpkg --listfiles, dpkg --status, " +
			"dpkg --verify, dpkg --audit, dpkg --get-selections, dpkg --print-architecture, " +
			"dpkg --print-foreign-architectures, dpkg --compare-versions",
		computed: one,
		output:   facts,
		operands: packageNames,
	},
	{names: "dpkg -S, dpkg --search", computed: many, output: facts, operands: paths},
	{
		names:    "dpkg-query",
		flags:    "-l -L -s -S -W --list --listfiles --status --search --show --no-pager",
		valued:   "-f --showformat",
		computed: one,
		output:   facts,
		operands: anyText,
	},
	{
		names:    "apt list",
		flags:    "-a -q --all-versions --installed --manual-installed --upgradable --upgradeable",
		computed: one,
		output:   facts,
		operands: withoutAptCache(packageNames),
	},
	{
		names: "apt show, apt policy, apt depends, apt rdepends, apt-cache policy, apt-cache show, apt-cache depends, " +
			"apt-cache rdepends, apt-cache madison, apt-cache showpkg, apt-cache pkgnames, apt-cache stats, " +
			"apt-cache dump, apt-mark showhold, apt-mark showmanual, apt-mark showauto",
		flags:    "-a --installed --recurse",
		computed: one,
		output:   facts,
		operands: withoutAptCache(packageNames),
	},
	{
		names:    "apt search, apt-cache search",
		flags:    "-n --names-only --full",
		output:   facts,
		operands: withoutAptCache(anyText),
	},
	{
		// -p, -V and --specfile run what a package holds, and -E, -D and --pipe the caller's text.
		names: "rpm",
		flags: "-a -c -d -f -i -l -q -R --all --query --info --list --configfiles --docfiles --file --last " +
			"--changelog --provides --requires --scripts --whatprovides --whatrequires --quiet",
		valued:   "--qf --queryformat",
		computed: one,
		output:   facts,
		operands: valuesMatch("--qf --queryformat", rpmFormat, rpmOperands),
	},
	{
		names: "dnf list installed, dnf list --installed, yum list installed, snap list, snap services, " +
			"snap changes, snap connections, snap version, " +
			"pacman -Q, pacman -Qi, pacman -Ql, pacman -Qe, pacman -Qm, pacman -Qq, pacman -Qs, pacman -Qu, " +
			"pacman -Qdt, pacman -Qqe",
		output:   facts,
		operands: packageNames,
	},
	{names: "apk info", flags: "-a -e -L -R -s -v", output: facts, operands: packageNames},
	{names: "apk list -I, apk list --installed, gem list", effectOnly: true, output: facts, operands: packageNames},
	{
		names:      under("pip, pip3", "list, show, freeze, check, --version, -V"),
		flags:      pipFlags,
		valued:     "--format",
		env:        pipSettings,
		effectOnly: true,
		operands:   packageNames,
	},
	{
		// With -m, Python takes modules from the working directory.
		names:      under("python -m pip, python3 -m pip", "list, show, freeze, check, --version, -V"),
		flags:      pipFlags,
		valued:     "--format",
		env:        pipSettings,
		effectOnly: true,
		operands:   inLoginDirectory(packageNames),
	},
	{
		names:      "npm ls, npm list",
		flags:      "-g --all --global --json",
		optional:   "--depth",
		env:        npmSettings,
		effectOnly: true,
		operands:   inLoginDirectory(packageNames),
	},
	{
		names:      "update-alternatives --display, update-alternatives --list, update-alternatives --query",
		effectOnly: true,
		output:     facts,
		operands:   oneIdentifier,
	},
}

const (
	pipFlags = "--all --files --local --not-required --user"
	// Otherwise pip and npm ask for their newest version, and write caches and logs.
	pipSettings = "PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1"
	npmSettings = "npm_config_update_notifier=false npm_config_cache=/dev/null NODE_DISABLE_COMPILE_CACHE=1"

	// rpmFormat has tags, but not the formatter that expands macros.
	rpmFormat = `([^%]|%-?[0-9]*\{\w+(:(date|day|humansi|humaniec))?\})*`
)

var (
	packagePattern = compileWhole(`[\w*][\w.:@+*?~-]*`)
	packageFile    = lazy.Compile(`(?i)\.(rpm|spec|[du]?deb|dsc|changes|apk|snap|pkg\.tar(\.\w+)?)$`)
)

// packageNames rules out what a package manager would open as a file. If that
// file is text, rpm reads it as a manifest and expands its macros, which run commands.
func packageNames(a arguments) ([]Use, error) {
	for _, operand := range a.operands {
		switch {
		case isComputed(operand):
		case packageFile.MatchString(operand):
			return nil, fmt.Errorf("%s names a file, which may be obeyed as a manifest; give the package's name",
				show.Text(operand))
		case !packagePattern.MatchString(operand):
			return nil, badOperands(a)
		}
	}
	return without("/", usesOf(Text, a.operands)), nil
}

// withoutAptCache has apt build its index in memory. As root, it would write a stale one anew.
func withoutAptCache(then operandRule) operandRule {
	inMemory := []string{"-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="}
	return func(a arguments) ([]Use, error) {
		a.runAs(slices.Concat(a.name, inMemory, a.words)...)
		return then(a)
	}
}

func rpmOperands(a arguments) ([]Use, error) {
	// Unless it follows -q, -i installs.
	if len(a.words) == 0 || !strings.HasPrefix(a.words[0], "-q") && a.words[0] != "--query" {
		return nil, errors.New("it is read-only only with -q first")
	}
	if !a.has("-f", "--file") {
		uses, err := packageNames(a)
		return without("/.%", uses), err
	}
	// rpm expands the macros in a relative path, and in the working directory before it.
	for _, operand := range a.operands {
		isPlaced := strings.HasPrefix(operand, "/") || a.inLoginDirectory
		if !isPlaced || strings.Contains(operand, "%") || packageFile.MatchString(operand) {
			return nil, fmt.Errorf("give %s as an absolute path without %%", show.Text(operand))
		}
	}
	return without("%", usesOf(Names, a.operands)), nil
}
