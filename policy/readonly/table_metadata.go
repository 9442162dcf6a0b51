package readonly

// metadataForms are programs that show the names and metadata of files.
var metadataForms = []form{
	{
		names: "ls, dir, vdir",
		flags: "-1 -a -A -b -B -c -C -d -f -F -g -G -h -H -i -k -l -L -m -n -N -o -p -q -Q -r -R -s -S -t -u " +
			"-U -v -x -X -Z --dereference --no-group --author --all --almost-all --human-readable " +
			"--directory --inode --reverse --recursive --size --si --classify --full-time " +
			"--group-directories-first --numeric-uid-gid --context",
		valued: "-I -w --ignore --hide --width --format --indicator-style --quoting-style --sort --time " +
			"--time-style --block-size",
		optional: "--color",
		computed: many,
		output:   facts,
		operands: lsOperands,
	},
	{
		names:    "tree",
		flags:    "-a -d -f -F -h -i -p -s -u -g -D -C -n -r -t -l -x --du --dirsfirst --noreport",
		valued:   "-L -I -P",
		operands: separateValues(trees),
	},
	{
		names: "du",
		flags: "-a -b -c -h -H -k -L -m -P -s -S -x --all --bytes --total --human-readable --si --summarize " +
			"--one-file-system --apparent-size --inodes",
		valued:   "-d -B -t --max-depth --threshold --exclude --block-size",
		optional: "--time",
		computed: many,
		output:   facts,
		operands: trees,
	},
	{
		names:    "stat",
		flags:    "-L -f -t --dereference --file-system --terse",
		valued:   "-c --format --printf",
		computed: many,
		output:   facts,
		operands: paths,
	},
	{names: "readlink", flags: "-e -f -m -n -q -s -v --canonicalize", computed: many, output: facts, operands: paths},
	{names: "realpath", flags: "-e -L -m -P -q -s", valued: "--relative-to", computed: many, output: facts, operands: paths},
	{names: "basename", flags: "-a", valued: "-s", computed: many, output: facts, operands: anyText},
	{names: "dirname", computed: many, output: facts, operands: anyText},
	{names: "namei", flags: "-l -m -o -v -x", operands: paths},
	{names: "getfacl", flags: "-a -c -d -e -n -p -t", operands: paths},
	{names: "getcap", flags: "-v", operands: paths},
	{names: "lsattr", flags: "-a -d -l", operands: paths},
	{names: "mountpoint", flags: "-d -q -x", operands: paths},
}

func lsOperands(a arguments) ([]Use, error) {
	if a.has("-R", "--recursive") {
		return trees(a)
	}
	return paths(a)
}
