package readonly

import "slices"

// metadataForms are programs that show the names and metadata of files. They are written for
// GNU coreutils 9.1, util-linux 2.38, acl 2.3, e2fsprogs 1.47, tree 2.1 and plocate 1.1.
var metadataForms = []form{
	{
		names: "ls, dir, vdir",
		flags: "-1 -a -A -b -B -c -C -d -f -F -g -G -h -H -i -k -l -L -m -n -N -o -p -q -Q -r -R -s -S -t -u " +
			"-U -v -x -X -Z --dereference --no-group --author --all --almost-all --human-readable " +
			"--directory --inode --reverse --recursive --size --si --classify --full-time " +
			"--group-directories-first --numeric-uid-gid --context --escape --ignore-backups --file-type " +
			"--kibibytes --literal --quote-name --hide-control-chars --dereference-command-line --zero",
		valued: "-I -w --ignore --hide --width --format --indicator-style --quoting-style --sort --time " +
			"--time-style --block-size",
		optional: "--color",
		computed: many,
		output:   facts,
		operands: treesWith("-R", "--recursive"),
	},
	{
		// -o and -R write, and --fromfile shows a file.
		names: "tree",
		flags: "-a -A -c -C -d -D -f -F -g -h -i -J -l -n -N -p -q -Q -r -s -t -u -U -v -x --du --dirsfirst " +
			"--noreport --prune --si --inodes --device --matchdirs --ignore-case",
		valued:   "-L -I -P --filelimit --charset --timefmt",
		computed: many,
		output:   facts,
		operands: separateValues(trees),
	},
	{
		names: "du",
		flags: "-0 -a -A -b -c -D -g -h -H -k -l -L -m -P -s -S -x --all --bytes --total --human-readable --si " +
			"--summarize --one-file-system --apparent-size --inodes --null --count-links --dereference " +
			"--dereference-args --no-dereference --separate-dirs",
		valued:   "-d -B -t --max-depth --threshold --exclude --block-size --time-style",
		optional: "--time",
		computed: many,
		output:   facts,
		operands: trees,
	},
	{
		names:    "stat",
		flags:    "-L -f -t -x --dereference --file-system --terse",
		valued:   "-c --format --printf",
		computed: many,
		output:   facts,
		operands: paths,
	},
	{
		names: "readlink",
		flags: "-e -f -m -n -q -s -v -z --canonicalize --canonicalize-existing --canonicalize-missing " +
			"--no-newline --quiet --silent --verbose --zero",
		computed: many,
		output:   facts,
		operands: paths,
	},
	{
		names: "realpath",
		flags: "-e -L -m -P -q -s -z --canonicalize-existing --canonicalize-missing --logical --physical " +
			"--quiet --strip --no-symlinks --zero",
		valued:   "--relative-to --relative-base",
		computed: many,
		output:   facts,
		operands: paths,
	},
	{
		names:    "basename",
		flags:    "-a -z --multiple --zero",
		valued:   "-s --suffix",
		computed: many,
		output:   facts,
		operands: anyText,
	},
	{names: "dirname", flags: "-z --zero", computed: many, output: facts, operands: anyText},
	{
		names:    "namei",
		flags:    "-l -m -n -o -v -x --long --modes --owners --mountpoints --nosymlinks --vertical",
		computed: many,
		output:   facts,
		operands: paths,
	},
	{
		names: "getfacl",
		flags: "-a -c -d -e -E -n -p -P -R -s -t --access --default --omit-header --all-effective --numeric " +
			"--absolute-names --physical --recursive --skip-base --tabular",
		computed: many,
		output:   facts,
		// After a dash it reads names from its input.
		operands: noDash(treesWith("-R", "--recursive")),
	},
	{names: "getcap", flags: "-n -r -v", computed: many, output: facts, operands: treesWith("-r")},
	{names: "lsattr", flags: "-a -d -l -R", computed: many, output: facts, operands: treesWith("-R")},
	{names: "mountpoint", flags: "-d -q -x --quiet", computed: one, output: facts, operands: paths},
	{
		// -r is left out: it takes a value in mlocate, and none in plocate.
		names: "locate, plocate, mlocate",
		flags: "-0 -A -b -c -e -i -w --all --basename --count --existing --ignore-case --null --regex " +
			"--wholename",
		valued:     "-l -n --limit",
		computed:   one,
		effectOnly: true,
		output:     facts,
		operands:   locateOperands,
	},
}

// treesWith is paths, or trees if any of options is given.
func treesWith(options ...string) operandRule {
	return func(a arguments) ([]Use, error) {
		if a.has(options...) {
			return trees(a)
		}
		return paths(a)
	}
}

func noDash(then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		if slices.Contains(a.operands, "-") {
			return nil, badOperands(a)
		}
		return then(a)
	}
}

// locateOperands counts as a listing of the whole machine.
func locateOperands(a arguments) ([]Use, error) {
	return append(usesOf(Text, a.operands), Use{Reach: NamesBelow, Path: "/"}), nil
}
