package readonly

func init() { addEffectOnly(moreStorageForms) }

// These are written for coreutils 9.1, util-linux 2.38, LVM 2.03, mdadm 4.2, smartmontools 7.3,
// nvme-cli 2, btrfs-progs 6.2, OpenZFS 2.1 and Ceph 17.

// storageForms are programs that show disks and file systems.
var storageForms = []form{
	{
		names: "df",
		flags: "-a -h -H -i -k -l -m -P -T --all --human-readable --si --inodes --local --portability " +
			"--print-type --total",
		valued:   "-B -t -x --type --exclude-type --block-size",
		optional: "--output",
		computed: many,
		output:   facts,
		operands: paths,
	},
	{
		names: "lsblk",
		flags: "-a -b -d -D -f -i -J -l -m -n -O -p -P -r -s -S -t --all --bytes --fs --json --list --nodeps " +
			"--noheadings --paths --ascii --discard --inverse --pairs --perms --raw --scsi --topology",
		valued:   "-e -E -I -o -x --output --exclude --include --sort",
		computed: many,
		output:   facts,
		operands: paths,
	},
	{
		names: "findmnt",
		flags: "-A -b -D -J -l -m -n -r -R -s -u --df --verify --fstab --json --list --noheadings --real " +
			"--bytes --raw --submounts --verbose",
		valued:         "-M -o -O -S -t -T --output --types --target --source --mountpoint",
		computed:       one,
		computedValues: "-T --target",
		operands:       paths,
	},
	{names: "mount", flags: "-l", valued: "-t"},
	{
		names:    "blkid",
		valued:   "-L -o -s -t -U",
		env:      "BLKID_FILE=/dev/null", // or it writes its cache
		computed: many,
		output:   facts,
		operands: paths,
	},
	{
		names:    "swapon",
		flags:    "-s --summary --bytes --noheadings",
		optional: "--show",
		output:   facts,
		operands: needsOption("-s --summary --show", none),
	},
	{names: "losetup", flags: "-a -J -l --all --json --list", output: facts},
	{names: "fdisk -l, fdisk --list, tune2fs -l", output: facts, operands: onlyPlainWords(paths)},
	// It opens for writing whatever is not a mount point.
	{names: "xfs_info", output: facts, operands: allMatch(`/(boot|data|home|mnt|opt|srv|var)?`)},
	{
		names:    "lvs, vgs, pvs, lvdisplay, vgdisplay, pvdisplay",
		flags:    "-a -m -v --all --maps --noheadings --nosuffix --segments",
		valued:   "-o -O -S --options --sort --select --separator --units --reportformat",
		computed: many,
		output:   facts,
		operands: paths,
	},
	{
		names:    under("mdadm", "--detail, -D, --examine, -E, --query, -Q"),
		flags:    "--scan --brief --verbose",
		computed: many,
		output:   facts,
		operands: paths,
	},
	{
		names:    "smartctl",
		flags:    "-a -A -c -H -i -j -x --all --attributes --capabilities --health --info --json --xall --scan",
		valued:   "-d -l --device --log",
		computed: one,
		output:   facts,
		// Other logs take settings, as -l scterc,70,70 does, and other types of device write to it.
		operands: valuesMatch("-l --log", `x?error|x?selftest|devstat|scttemp|scterc|ssd`,
			valuesMatch("-d --device", `auto|ata|scsi|sat|nvme|(sat\+)?(megaraid|cciss),[0-9]+`, paths)),
	},
	{names: "zfs list", flags: "-H -p -r", valued: "-d -o -s -S -t", computed: many, operands: datasets},
	{
		names:    "zpool status, zpool list, zpool iostat",
		flags:    "-D -g -H -l -L -p -P -q -r -s -t -v -w -x -y",
		valued:   "-o -T",
		computed: many,
		output:   facts,
		operands: identifiers,
	},
	{
		names: under("btrfs filesystem, btrfs fi", "df, show, usage") + ", " +
			under("btrfs", "subvolume list, device stats, device usage, scrub status, "+
				"balance status, qgroup show"),
		flags:    "-b -h -T --raw --human-readable",
		computed: many,
		output:   facts,
		operands: paths,
	},
}

var moreStorageForms = []form{
	{names: "zfs get", flags: "-H -p -r", valued: "-d -o -s -t", computed: many, operands: datasets},
	{names: "zpool get", flags: "-H -p", valued: "-o", computed: many, operands: datasets},
	{names: "zpool history, zfs holds, zfs userspace", flags: "-H", operands: datasets},
	{names: "zfs version, zpool version, zfs mount, arc_summary, zramctl", output: facts},
	// gdisk and sgdisk are left out: they open the disk for writing even to list it.
	{names: "dumpe2fs -h, sfdisk -l, sfdisk -d", output: facts, operands: paths},
	{names: "blockdev", flags: "--getsize64 --getsz --getss --getpbsz --getro --getra --report", operands: paths},
	// dmsetup status is left out: it commits the changes of a thin pool.
	{names: "cryptsetup status, dmsetup ls, dmsetup info, dmsetup deps", operands: oneIdentifier},
	{
		names:    under("nvme", "list, list-subsys, smart-log, error-log, id-ctrl, id-ns"),
		flags:    "-H",
		valued:   "-o --output-format",
		output:   facts,
		operands: eachMatches(`/dev/nvme\w+`),
	},
	// No word is free: ceph finds its command among all of them. Ceph's programs may obey ./ceph.conf.
	{
		names:    "ceph",
		flags:    "-s --status",
		valued:   "-f --format",
		operands: valuesMatch("-f --format", `json|json-pretty|plain|yaml`, inLoginDirectory(cephOperands)),
	},
	{names: "rados df, rados lspools", operands: inLoginDirectory(none)},
	{
		names:    "rbd ls, rbd du, rbd info, rbd status, rbd snap ls",
		valued:   "-p --pool --format",
		operands: inLoginDirectory(datasets),
	},
}

// datasets are names in a pool, lists of properties, or mount points.
func datasets(a arguments) ([]Use, error) {
	var uses []Use
	for _, operand := range a.operands {
		reach := Names
		if isComputed(operand) {
			reach = Text
		}
		uses = append(uses, Use{Reach: reach, Path: operand})
	}
	return uses, nil
}

// cephOperands needs a query: without one, ceph runs the commands on its input.
func cephOperands(a arguments) ([]Use, error) {
	if a.has("-s", "--status") {
		return none(a)
	}
	return cephCommand(a)
}

var cephCommand = allMatch(cephQuery)

const cephQuery = `status|versions?|quorum_status|(health|df)( detail)?|(mon|mgr|mds|pg|fs) (stat|dump)|` +
	`fs (ls|status)|crash ls|balancer status|orch (ls|ps|status|host ls)|` +
	`osd (stat|status|dump|tree|perf|ls|lspools|df( tree)?|pool (ls( detail)?|stats|autoscale-status)|crush tree)`
