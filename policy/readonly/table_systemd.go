package readonly

import (
	"errors"
	"slices"
	"strings"
)

func init() {
	allForms = append(allForms, unitStatusForms...)
	addEffectOnly(systemdForms)
}

// These are written for systemd 252, init-system-helpers 1.65 and OpenRC 0.45.
// Left out everywhere: -H and -M, which call another machine, and --root and --image, which mount.

const (
	systemctlFlags = "-a -l -q -r --all --full --quiet --recursive --reverse --after --before --failed --plain " +
		"--value --show-types --with-dependencies --system --user --no-pager --no-legend --no-ask-password"
	systemctlValued   = "-n -o -p -P -t --lines --output --property --type --state --legend --timestamp"
	systemctlComputed = "-n -t --lines --type --state"
)

var (
	systemctlGlobals = &form{flags: systemctlFlags, valued: systemctlValued}
	unitNames        = objectNames(`[\w*][\w.:@*?\\+-]*`)
	pagerGlobals     = &form{names: "timedatectl, hostnamectl, loginctl, resolvectl, networkctl", flags: "--no-pager"}
)

// systemctlForm is a verb of systemctl, all of which share their options.
func systemctlForm(names string, rule operandRule) form {
	return form{
		names:          names,
		globals:        systemctlGlobals,
		flags:          systemctlFlags,
		valued:         systemctlValued,
		computed:       many,
		computedValues: systemctlComputed,
		operands:       rule,
	}
}

// unitStatusForms may be rated safe.
var unitStatusForms = []form{
	systemctlForm("systemctl status, systemctl --no-pager status", safeOnlyIf(
		`systemctl( --no-pager)? status( (-[al]+|--all|--full|--no-pager|-[al]*n\w*|--lines(=\w+)?|\w[\w.:@+-]*))*`,
		unitNames)),
	{
		names: "hostnamectl, hostnamectl status, timedatectl, timedatectl status, timedatectl show, " +
			"timedatectl timesync-status, localectl, localectl status",
		globals:  pagerGlobals,
		flags:    "-a --all --no-pager --static --transient --pretty --value",
		valued:   "-p --property --json",
		operands: none,
	},
	{
		names: "loginctl list-sessions, loginctl list-users, systemd-analyze, systemd-analyze time, " +
			"systemd-analyze blame",
		globals:  pagerGlobals,
		flags:    "--no-pager --no-legend",
		operands: none,
	},
	{names: "resolvectl status", globals: pagerGlobals, flags: "--no-pager", operands: networkDevice},
	{names: "networkctl list", globals: pagerGlobals, flags: "-a --all --no-pager --no-legend", operands: none},
	{names: "systemd-detect-virt", flags: "-c -q -r -v --container --vm --chroot --quiet", output: facts},
}

var systemdForms = []form{
	systemctlForm("systemctl", none),
	systemctlForm(under("systemctl", "is-active, is-enabled, is-failed, is-system-running, get-default, cat, "+
		"list-units, list-unit-files, list-timers, list-sockets, list-jobs, list-dependencies, list-automounts, "+
		"list-paths"), unitNames),
	systemctlForm("systemctl show", unitProperties),
	systemctlForm("systemctl show-environment", printsSecret("it prints the environment", none)),
	{
		names: "journalctl",
		flags: "-a -e -f -k -l -m -N -q -r -x --all --pager-end --follow --dmesg --full --merge --fields --quiet " +
			"--reverse --catalog --system --user --utc --no-pager --no-hostname --no-full --no-tail --show-cursor " +
			"--list-boots --disk-usage --header --verify",
		valued: "-c -F -g -n -o -p -S -t -u -U --cursor --after-cursor --field --grep --lines --output " +
			"--output-fields --priority --facility --since --until --identifier --unit --user-unit --namespace",
		optional:       "-b --boot --case-sensitive",
		count:          true, // journalctl -b -1
		computed:       many,
		computedValues: "-g -n -p -S -t -u -U --grep --lines --priority --since --until --identifier --unit",
		operands:       journalMatches,
	},
	// With an operand, each of these would set what it shows.
	{
		names: under("hostnamectl", "hostname, chassis, deployment, location") + ", " +
			under("timedatectl", "list-timezones, show-timesync") + ", " +
			under("localectl", "list-locales, list-keymaps") + ", " +
			under("resolvectl", "statistics, dns, domain") + ", " +
			under("systemd-analyze", "unit-paths, exit-status") + ", " +
			"resolvectl, loginctl, loginctl list-seats, networkctl, machinectl list, machinectl list-images, " +
			"busctl list, systemd-inhibit --list, systemd-resolve --status, systemd-resolve --statistics",
		globals: pagerGlobals,
		flags:   "--no-pager --no-legend",
	},
	{
		names: under("loginctl", "session-status, user-status, seat-status, show-session, show-user, show-seat") +
			", " + under("systemd-analyze", "critical-chain, security"),
		globals:  pagerGlobals,
		flags:    "-a -l --all --full --value --no-pager",
		valued:   "-p --property",
		computed: many,
		operands: unitNames,
	},
	{
		names:    under("systemd-analyze", "calendar, timespan, timestamp"),
		valued:   "--iterations",
		operands: anyText,
	},
	{
		names:    "networkctl status, networkctl lldp",
		globals:  pagerGlobals,
		flags:    "-a -l -s --all --full --stats --no-pager --no-legend",
		operands: networkDevice,
	},
	{
		names:    "coredumpctl, coredumpctl list",
		flags:    "-1 -q -r --quiet --reverse --no-pager --no-legend",
		valued:   "-n -S -U --since --until",
		operands: coreDumpMatches,
	},
	{names: "systemd-cgls", flags: "-a -k -l --all --full --no-pager", operands: paths},
	{
		names:  "systemd-cgtop",
		flags:  "-1 -b -c -i -k -m -p -P -r -t --batch --raw",
		valued: "-d -n --delay --iterations --depth --order",
	},
	{names: "service, rc-service", operands: serviceStatus},
	{names: "rc-update show, chkconfig --list"},
	{names: "rc-status", flags: "-a -c -l -r -s -u --all --crashed --list --runlevel --servicelist --unused"},
}

// unitProperties lets a unit's settings be shown as its file is, masked. Asking for an environment is secret.
func unitProperties(a arguments) ([]Use, error) {
	options := []string{"-p", "-P", "--property"}
	properties := slices.Concat(a.valuesOf(options...), a.global.valuesOf(options...))
	for property := range strings.SplitSeq(strings.Join(properties, ","), ",") {
		showsManager := property == "" && (len(a.operands) == 0 || len(properties) > 0)
		if showsManager || slices.Contains(strings.Fields(property), "Environment") ||
			strings.Contains(property, "Credential") {
			a.showsSecret("it prints an environment or credentials")
		}
	}
	return unitNames(a)
}

var journalMatch = compileWhole(`\+|[0-9a-f]+|all|[A-Z0-9_]+=.*|/[\w./-]+`)

// journalMatches are FIELD=VALUE, the path of a program, or the boot after -b.
func journalMatches(a arguments) ([]Use, error) {
	if strings.Contains(strings.Join(a.values, " "), "COREDUMP_ENVIRON") {
		a.showsSecret("it prints the environments of crashed programs")
	}
	for _, operand := range a.operands {
		isComputedValue := isComputed(operand) && strings.Contains(knownStart(operand), "=")
		if !journalMatch.MatchString(operand) || isComputed(operand) && !isComputedValue {
			return nil, badOperands(a)
		}
	}
	return anyText(a)
}

// coreDumpMatches may only follow list: in the first place, a word is a verb such as debug.
func coreDumpMatches(a arguments) ([]Use, error) {
	if len(a.name) == 1 {
		return none(a)
	}
	return identifiers(a)
}

var (
	serviceThenStatus = allMatch(`\w[\w.@-]* status`)
	// bootScript matches what lies in /etc/init.d without being a service, and may ignore its argument.
	bootScript = compileWhole(`rc.?|rc\..*|boot.*|halt.*|reboot.*|single|kill.*|functions.*|.*\.sh`)
)

func serviceStatus(a arguments) ([]Use, error) {
	if len(a.operands) > 0 && bootScript.MatchString(a.operands[0]) {
		return nil, errors.New("that script is part of booting or halting")
	}
	return serviceThenStatus(a)
}
