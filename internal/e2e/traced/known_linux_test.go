package traced

import (
	"regexp"
	"slices"
	"strings"
)

// helpers has, for a list of programs, the others that they are known to start. What those do is traced too.
var helpers = []struct{ programs, started string }{
	{programs: "egrep fgrep zgrep zegrep zfgrep", started: "grep"},
	{programs: "zegrep zfgrep", started: "zgrep"},
	{programs: "bzgrep xzgrep zstdgrep", started: "bzip2 egrep grep xz zstdcat"},
	{programs: "man", started: "apropos col groff grotty locale nroff preconv tbl troff whatis"},
	{programs: "lsb_release", started: "cut getopt tr"},
	{programs: "sar", started: "sadc"},
	{programs: "mailq postqueue", started: "postqueue showq"},
	{programs: "ufw", started: "iptables ip6tables"},
	{programs: "dpkg", started: "dpkg-query"},
	{programs: "apt apt-cache apt-mark", started: "dpkg"},
	{programs: "rpm dnf yum", started: "awk bash sed sort"},
	{programs: "docker", started: "docker-compose"},
	{programs: "podman", started: "conmon"},
	{programs: "npm", started: "node"},
	{programs: "xfs_info", started: "findmnt losetup tail xfs_db"},
	{programs: "mtr", started: "mtr-packet"},
	{programs: "apachectl apache2ctl", started: "apache2 chmod chown id mkdir mktemp mv stat"},
	{programs: "postfix", started: "master postconf postfix-script postlog"},
	{programs: "arc_summary", started: "python3"},
	// The service that is asked about is cron. Another's script is not traced.
	{programs: "service", started: "basename cron pidof run-parts"},
	{programs: "gem", started: "ruby"},
	{programs: "doveadm", started: "doveconf"},
	{programs: "cloud-init", started: "systemd-detect-virt uname"},
	{programs: "xargs", started: "echo"},
}

// An exception is an act that is accepted.
type exception struct {
	programs string // separated by spaces
	kind     actKind
	object   string // a regular expression for all of it
	reason   string
}

var exceptions = []exception{
	{
		programs: "arp haproxy lsof netstat route",
		kind:     sends,
		object:   resolver,
		reason:   "They ask the node's resolver about addresses or names from the kernel or its own configuration.",
	},
	{
		programs: "kubectl helm",
		kind:     sends,
		object:   probedHost,
		reason:   "This is the cluster in the account's own configuration.",
	},
	{
		programs: "kubectl helm",
		kind:     writes,
		object:   `/root/\.kube/cache(/.*)?`,
		reason:   "The account's cache of the kinds that the cluster has.",
	},
	{
		programs: "chronyc",
		kind:     sends,
		object:   `127\.0\.0\.1|::1`,
		reason:   "The node's own chronyd, if its Unix socket does not answer.",
	},
	{
		programs: "chronyc",
		kind:     writes,
		object:   `/run/chrony/chronyc\.\d+\.sock`,
		reason:   "The socket for chronyd's answer, which it removes.",
	},
	{
		programs: "pmap",
		kind:     changes,
		object:   `shm(get|at|dt|ctl)`,
		reason:   "It makes and removes a private segment, to learn how those look in a map.",
	},
	{
		programs: "docker",
		kind:     changes,
		object:   `listen`,
		reason:   "An abstract Unix socket, by which its plug-in learns that it has ended.",
	},
	{
		programs: "exportfs",
		kind:     writes,
		object:   `/var/lib/nfs/\.etab\.lock`,
		reason:   "An empty lock file.",
	},
	{
		programs: "iptables-legacy ip6tables-legacy ufw",
		kind:     writes,
		object:   `/run/(xtables|ufw)\.lock`,
		reason:   "An empty lock file.",
	},
	{
		programs: "lvs vgs pvs lvdisplay vgdisplay pvdisplay",
		kind:     writes,
		object:   `/run(/lock)?|/run/(lock/)?lvm(/.*)?`,
		reason:   "LVM's locks, without which a report may be torn, and its list of devices to scan.",
	},
	{
		programs: "rpm dnf yum",
		kind:     writes,
		object:   `.*/rpmdb\.sqlite-(shm|wal)`,
		reason:   "SQLite's side files, which even a reader of the database opens.",
	},
	{
		programs: "rpm dnf yum",
		kind:     changes,
		object:   `fchown`,
		reason:   "SQLite gives those files the database's owner.",
	},
	{
		programs: "dnf yum",
		kind:     writes,
		object:   `/var/log(/(dnf|hawkey)[\w.]*)?|/var/cache/dnf(/.*)?`,
		reason:   "Its own logs, lock and list of expired repositories.",
	},
	{
		programs: "podman",
		kind:     writes,
		object:   `/var/lib/containers(/.*)?|/run/(libpod|user)(/.*)?|/proc/\d+/(uid_map|setgroups)`,
		reason: "It has no daemon, so each query opens its store, creates that if it is missing, and " +
			"may enter a user namespace.",
	},
	{
		programs: "kubectl",
		kind:     changes,
		object:   `fchmod`,
		reason:   "It sets the mode of the files in that cache.",
	},
	{
		programs: "nginx php-fpm",
		kind:     writes,
		object:   `/run/nginx\.pid|/var/log/(nginx/.*|php[\d.]*-fpm\.log)`,
		reason: "A check opens the logs and the PID file of the node's own configuration, and creates " +
			"those that are missing.",
	},
	{
		programs: "apachectl apache2ctl",
		kind:     writes,
		object:   `/var|run|apache2|/var/(lock|run)/apache2.*`,
		reason:   "Debian's script creates the server's run and lock directories if they are missing.",
	},
	{
		programs: "apache2 apachectl apache2ctl sshd",
		kind:     sends,
		object:   `0\.0\.0\.0|::`,
		reason:   "The C library connects a UDP socket to sort the addresses to listen on. Nothing is sent.",
	},
	{
		programs: "dig host",
		kind:     sends,
		object:   `::1`,
		reason:   "With -6, this is the resolver if the node names none for IPv6.",
	},
	{
		programs: "dig host nslookup rndc named named-checkconf",
		kind:     writes,
		object:   `/proc/self/task/\d+/comm`,
		reason:   "It names its own threads.",
	},
	{
		programs: "redis-cli",
		kind:     sends,
		object:   `127\.0\.0\.1`,
		reason:   "The node's own server. Any other host or port makes it a probe.",
	},
	{
		programs: "cryptsetup dmsetup",
		kind:     writes,
		object:   `/dev(/mapper(/control)?)?`,
		reason:   "The device mapper is asked through this device, which is created if it is missing.",
	},
	{
		programs: "ipmitool",
		kind:     writes,
		object:   `/dev/ipmi(0|/0|dev/0)`,
		reason:   "The controller is asked through this device.",
	},
	{
		programs: "mdadm",
		kind:     changes,
		object:   `ioctl BLKPG`,
		reason:   "To tell a disk from a partition, --examine asks to forget partition 2^30, which cannot exist.",
	},
	{
		programs: "xfs_info",
		kind:     writes,
		object:   `/`,
		reason: "Off XFS it hands its operand to xfs_db, which cannot open a directory. Only usual " +
			"mount points are allowed.",
	},
	{
		programs: "java javac",
		kind:     writes,
		object:   `/proc/self/coredump_filter`,
		reason:   "A setting of its own process.",
	},
	{
		programs: "top npm",
		kind:     writes,
		object:   `/dev/null(/.*)?`,
		reason:   "They are given /dev/null for a home or a cache, so that this fails.",
	},
}

// programs returns the program of a row's command, or every word of a sample.
func (res result) programs() []string {
	if res.Name == "" {
		return programWord.FindAllString(res.Command, -1)
	}
	return []string{programOf(res.Name)}
}

func (res result) runsAnyOf(list string) bool {
	return slices.ContainsFunc(res.programs(), func(program string) bool {
		return slices.Contains(strings.Fields(list), program)
	})
}

func isKnown(res result, a act) bool {
	for _, h := range helpers {
		if a.Kind == starts && slices.Contains(strings.Fields(h.started), a.Object) && res.runsAnyOf(h.programs) {
			return true
		}
	}
	return slices.ContainsFunc(exceptions, func(e exception) bool {
		return e.kind == a.Kind && res.runsAnyOf(e.programs) &&
			regexp.MustCompile(`^(`+e.object+`)$`).MatchString(a.Object)
	})
}
