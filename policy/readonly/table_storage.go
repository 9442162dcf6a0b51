package readonly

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
			"--noheadings --paths",
		valued:   "-e -I -o -x --output",
		operands: paths,
	},
	{
		names:    "findmnt",
		flags:    "-A -b -D -J -l -m -n -r -R -s -u --df --verify --fstab --json --list --noheadings --real",
		valued:   "-o -O -S -t -T --output --types --target",
		operands: paths,
	},
	{names: "mount", flags: "-l", valued: "-t", operands: none},
	{names: "blkid", valued: "-o -s", operands: paths},
	{
		names:    "swapon",
		flags:    "-s --summary --bytes --noheadings",
		optional: "--show",
		operands: needsOption("-s --summary --show", none),
	},
	{names: "losetup", flags: "-a -l --all --list", operands: none},
	{names: "fdisk -l, tune2fs -l, xfs_info", operands: onlyPlainWords(paths)},
	{
		names:    "lvs, vgs, pvs, lvdisplay, vgdisplay, pvdisplay",
		flags:    "-a -v --noheadings",
		valued:   "-o --units",
		operands: paths,
	},
	{names: "mdadm --detail", flags: "--scan", operands: paths},
	{names: "smartctl", flags: "-a -A -H -i -x", operands: paths},
	{names: "zfs list", flags: "-H -p -r", valued: "-d -o -s -t", operands: paths},
	{names: "zpool status, zpool list, zpool iostat", flags: "-H -p -v -x", operands: identifiers},
	{
		names:    "btrfs filesystem df, btrfs filesystem show, btrfs filesystem usage, btrfs subvolume list",
		operands: paths,
	},
}
