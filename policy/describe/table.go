package describe

import (
	"slices"
	"strings"
)

// A change is one form of a program whose effect can be put in a phrase. A
// command with an option that the form does not list is not that form.
type change struct {
	programs string // with spaces between them, as in the lists below
	verb     string // the operands that it starts with
	needs    string // options of which it must have one
	flags    string // options that leave the phrase true
	valued   string // the same for options with a value, which the phrase then names
	// says is the phrase. ALL stands for the other operands, FIRST and LAST for one
	// of them, and REST for those that are left. A phrase with none takes no operand.
	says string
}

const (
	systemctlFlags = "-q --quiet --no-block --no-pager"
	installFlags   = "-y --yes --assumeyes -q --quiet --no-install-recommends --no-cache"
	containers     = "docker podman"
	kubectlValued  = "-n --namespace --context"
	recursive      = "-r -R --recursive"
	installers     = "apt apt-get dnf yum zypper"
)

var changes = []change{
	{programs: "systemctl", verb: "start", flags: systemctlFlags, says: "starts ALL"},
	{programs: "systemctl", verb: "stop", flags: systemctlFlags, says: "stops ALL"},
	{programs: "systemctl", verb: "restart", flags: systemctlFlags, says: "restarts ALL"},
	{programs: "systemctl", verb: "try-restart", flags: systemctlFlags, says: "restarts ALL"},
	{programs: "systemctl", verb: "reload", flags: systemctlFlags, says: "reloads ALL"},
	{programs: "systemctl", verb: "reload-or-restart", flags: systemctlFlags, says: "reloads or restarts ALL"},
	{programs: "systemctl", verb: "enable", flags: systemctlFlags, says: "has ALL start at boot"},
	{programs: "systemctl", verb: "enable", needs: "--now", says: "starts ALL, now and at boot"},
	{programs: "systemctl", verb: "disable", flags: systemctlFlags, says: "keeps ALL from starting at boot"},
	{programs: "systemctl", verb: "disable", needs: "--now", says: "stops and disables ALL"},
	{programs: "systemctl", verb: "mask", flags: systemctlFlags, says: "keeps ALL from being started"},
	{programs: "systemctl", verb: "daemon-reload", says: "has systemd reread its units"},
	{programs: "systemctl", verb: "reboot", says: "reboots the machine"},
	{programs: "systemctl", verb: "poweroff", says: "turns the machine off"},
	{programs: "reboot", says: "reboots the machine"},
	{programs: "poweroff", says: "turns the machine off"},
	{programs: "service rc-service", says: "tells the service FIRST to REST"},
	{programs: "nginx", needs: "-t", flags: "-q", says: "checks the configuration of nginx, and opens its logs"},
	{programs: "nginx", verb: "reload", needs: "-s", says: "reloads nginx"},
	{programs: "nginx", verb: "reopen", needs: "-s", says: "has nginx reopen its logs"},
	{programs: "kill", flags: "-9 -15 -HUP -INT -TERM -KILL", says: "signals, and may end, the process ALL"},
	{programs: "pkill killall", flags: "-9 -15 -HUP -TERM -KILL -f -x",
		says: "signals, and may end, every process that matches ALL"},

	{programs: installers, verb: "install", flags: installFlags, says: "installs ALL, with any dependencies"},
	{programs: installers, verb: "remove", flags: installFlags, says: "uninstalls ALL, with any dependants"},
	{programs: "apt apt-get", verb: "purge", flags: installFlags,
		says: "uninstalls ALL, with any dependants and their configuration"},
	{programs: "apt apt-get apk", verb: "update", flags: installFlags, says: "refreshes the lists of packages"},
	{programs: installers + " apk", verb: "upgrade", flags: installFlags, says: "upgrades every package"},
	{programs: "dnf yum zypper", verb: "update", flags: installFlags, says: "upgrades every package"},
	{programs: "apt apt-get", verb: "clean", says: "deletes the downloaded package files"},
	{programs: "apt apt-get dnf yum", verb: "autoremove", flags: installFlags, says: "uninstalls every package that it deems unused"},
	{programs: "apk", verb: "add", flags: installFlags, says: "installs ALL, with any dependencies"},
	{programs: "apk", verb: "del", flags: installFlags, says: "uninstalls ALL, with any unused dependencies"},

	{programs: "rm", flags: "-f -v --force --", says: "deletes ALL"},
	{programs: "rm", needs: recursive, flags: "-f -v --force --", says: "deletes ALL, with everything inside"},
	{programs: "find", needs: "-delete", flags: "-xdev -empty -print",
		valued: "-name -iname -type -mtime -mmin -size -maxdepth -mindepth", says: "deletes what it finds in ALL, which may be everything"},
	{programs: "truncate", valued: "-s --size", says: "cuts or pads ALL to a size"},
	{programs: "gzip xz bzip2", flags: "-1 -9 -v", says: "replaces ALL by a compressed copy"},
	{programs: "journalctl", valued: "--vacuum-size --vacuum-time --vacuum-files", says: "deletes old journal files"},
	{programs: "logrotate", flags: "-f --force -v", says: "rotates and deletes logs, and runs scripts, as ALL says"},
	{programs: "rmdir", says: "removes the empty directory ALL"},
	{programs: "mkdir", flags: "-p -v", says: "makes the directory ALL"},
	{programs: "touch", says: "creates or touches ALL"},
	{programs: "cp", flags: recursive + " -a -p -f -v", says: "copies REST to LAST, over what is there"},
	{programs: "mv", flags: "-f -v", says: "moves REST to LAST, over what is there"},
	{programs: "ln", needs: "-s", flags: "-f -n -v", says: "links LAST to REST, perhaps over what is there"},
	{programs: "tee", says: "overwrites ALL"},
	{programs: "tee", needs: "-a", says: "appends to ALL"},
	{programs: "chmod", says: "sets the mode of REST to FIRST"},
	{programs: "chmod", needs: "-R", says: "sets the mode of REST, and of everything inside, to FIRST"},
	{programs: "chown", says: "gives REST to FIRST"},
	{programs: "chown", needs: "-R", says: "gives REST, and everything inside, to FIRST"},

	{programs: containers, verb: "start", says: "starts the container ALL"},
	{programs: containers, verb: "stop", says: "stops the container ALL"},
	{programs: containers, verb: "restart", says: "restarts the container ALL"},
	{programs: containers, verb: "kill", says: "kills the container ALL"},
	{programs: containers, verb: "rm", flags: "-f --force", says: "deletes the container ALL"},
	{programs: containers, verb: "rmi", flags: "-f --force", says: "deletes the image ALL"},
	{programs: containers, verb: "pull", says: "downloads the image ALL"},
	{programs: containers, verb: "volume rm", flags: "-f --force", says: "deletes the volume ALL, with its data"},
	{programs: containers, verb: "image prune", flags: "-a --all -f --force", says: "deletes unused images"},
	{programs: containers, verb: "system prune", flags: "-a --all -f --force",
		says: "deletes stopped containers, and unused networks, images and build cache"},
	{programs: containers, verb: "compose up", flags: "-d --detach",
		says: "starts or replaces the containers of a compose file that XOps has not read"},
	{programs: containers, verb: "compose down", says: "stops and deletes the containers of a compose file"},
	{programs: containers, verb: "compose restart", says: "restarts the containers of a compose file"},
	{programs: containers, verb: "compose restart", says: "restarts the compose service ALL"},

	{programs: "useradd adduser", flags: "-m -r --system", valued: "-s -G -g", says: "adds the user FIRST"},
	{programs: "userdel deluser", says: "deletes the user FIRST"},
	{programs: "userdel", needs: "-r", says: "deletes the user FIRST, with the home directory"},
	{programs: "usermod", needs: "-a", valued: "-G", says: "adds the user FIRST to groups"},
	{programs: "usermod", needs: "-L", says: "locks the password of FIRST"},
	{programs: "groupadd", says: "adds the group FIRST"},

	{programs: "ufw", verb: "allow", says: "opens the firewall: ALL"},
	{programs: "ufw", verb: "deny", says: "closes the firewall: ALL"},
	{programs: "ufw", verb: "enable", flags: "--force", says: "turns the firewall on, which may cut SSH off"},
	{programs: "ufw", verb: "disable", says: "turns the firewall off"},
	{programs: "firewall-cmd", needs: "--reload", says: "reloads the firewall, dropping its temporary rules"},
	{programs: "firewall-cmd", flags: "--permanent", valued: "--zone --add-port --add-service --remove-port " +
		"--remove-service", says: "changes the firewall"},
	{programs: "iptables ip6tables", valued: "-A -I -D -t -p -s -d -i -o -j --dport --sport",
		says: "changes the firewall, which may cut SSH off"},
	{programs: "iptables ip6tables", needs: "-F", says: "deletes the firewall's rules, which may cut SSH off"},

	{programs: "git", verb: "pull", flags: "--ff-only --rebase -q", valued: "-C",
		says: "updates a git checkout, and runs its hooks"},
	{programs: "git", verb: "pull", flags: "--ff-only --rebase -q", valued: "-C",
		says: "updates a git checkout from ALL, and runs its hooks"},
	{programs: "git", verb: "checkout", valued: "-C",
		says: "checks out ALL, which may discard changes, and runs the hooks"},
	{programs: "git", verb: "reset", needs: "--hard", valued: "-C", says: "discards a git checkout's changes"},
	{programs: "git", verb: "reset", needs: "--hard", valued: "-C",
		says: "discards a git checkout's changes, and resets it to FIRST"},

	{programs: "kubectl", verb: "delete", valued: kubectlValued, says: "deletes from the cluster: ALL"},
	{programs: "kubectl", verb: "rollout restart", valued: kubectlValued, says: "restarts in the cluster: ALL"},
	{programs: "kubectl", verb: "rollout undo", valued: kubectlValued, says: "rolls back in the cluster: ALL"},
	{programs: "kubectl", verb: "scale", valued: kubectlValued + " --replicas", says: "scales in the cluster: ALL"},
	{programs: "kubectl", verb: "apply", valued: kubectlValued + " -f",
		says: "changes the cluster by a manifest that XOps has not read"},
	{programs: "kubectl", verb: "cordon", says: "keeps new pods off ALL"},
	{programs: "kubectl", verb: "drain", flags: "--ignore-daemonsets", says: "evicts the pods of ALL"},
}

func listed(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

// describe returns the phrase for a command, if that has this form.
func (c change) describe(program string, args []string) (phrase string, fits bool) {
	if !listed(c.programs, program) {
		return "", false
	}
	operands, values, fits := c.split(args)
	verb := strings.Fields(c.verb)
	if !fits || len(operands) < len(verb) || !slices.Equal(operands[:len(verb)], verb) {
		return "", false
	}
	phrase, fits = c.fill(operands[len(verb):])
	if len(values) > 0 {
		phrase += " (" + strings.Join(values, ", ") + ")"
	}
	return phrase, fits
}

// split parts the operands from the options, and spells out those that have values.
func (c change) split(args []string) (operands, values []string, fits bool) {
	hasNeeded := c.needs == ""
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		option, value, joined := strings.Cut(arg, "=")
		switch {
		case !strings.HasPrefix(arg, "-"):
			operands = append(operands, arg)
		case arg == "--" && listed(c.flags, arg):
			return append(operands, args...), values, hasNeeded
		case listed(c.needs, arg):
			hasNeeded = true
		case listed(c.flags, arg):
		case listed(c.valued, option) && joined:
			values = append(values, option+" "+name(value))
		case listed(c.valued, option) && len(args) > 0:
			values = append(values, option+" "+name(args[0]))
			args = args[1:]
		case isCluster(arg) && !listed(c.valued, arg[:2]):
			args = slices.Concat([]string{arg[:2], "-" + arg[2:]}, args)
		default:
			return nil, nil, false
		}
	}
	return operands, values, hasNeeded && len(values) <= maxValues
}

const (
	maxCluster = 8 // bytes of short options that are written as one word
	maxValues  = 10
)

func isCluster(option string) bool {
	return len(option) > len("-x") && len(option) <= maxCluster && !strings.Contains(option[1:], "-")
}

// fill puts the operands into the phrase, if it has a place for every one.
func (c change) fill(operands []string) (phrase string, fits bool) {
	var pairs []string
	rest := operands
	if strings.Contains(c.says, "FIRST") {
		if len(rest) == 0 {
			return "", false
		}
		pairs = append(pairs, "FIRST", name(rest[0]))
		rest = rest[1:]
	}
	if strings.Contains(c.says, "LAST") {
		if len(rest) == 0 {
			return "", false
		}
		pairs = append(pairs, "LAST", name(rest[len(rest)-1]))
		rest = rest[:len(rest)-1]
	}
	takesRest := strings.Contains(c.says, "ALL") || strings.Contains(c.says, "REST")
	pairs = append(pairs, "ALL", names(rest), "REST", names(rest))
	return strings.NewReplacer(pairs...).Replace(c.says), takesRest == (len(rest) > 0)
}
