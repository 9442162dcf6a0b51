package readonly

// shellForms are the shell's builtins and their like.
var shellForms = []form{
	{
		names: "true, false, whoami, arch, logname, tty, users, hostid, lsmod, getenforce, runlevel, " +
			"aa-status",
		operands: none,
	},
	{names: "pwd", flags: "-L -P", operands: none},
	{names: "echo", raw: true, computed: many, output: facts, operands: anything},
	{names: "printf", operands: printfOperands},
	{names: "seq", flags: "-w", valued: "-s", operands: allMatch(`[0-9]{1,4}( [0-9]{1,4}){0,2}`)},
	{names: "numfmt", valued: "--to --from --field", operands: numbers},
	{names: "sleep", operands: numbers},
	{names: "which, type", flags: "-a -p -t", operands: anyText},
	{names: "command -v, command -V", operands: identifiers},
	{names: "whereis", flags: "-b -m -s", operands: identifiers},
	{names: "ulimit", flags: "-a -H -S -n -u -c -s -v", operands: none},
	{names: "printenv", operands: allMatch(`HOME|PATH|SHELL|USER|LANG|PWD|TZ`)},
	{names: "umask", flags: "-S", operands: none},
}

// printfOperands allows no conversion but %s: zsh evaluates the operands of
// %d as arithmetic, assignments included.
var printfOperands = allMatch(`([^%-]|%s)([^%]|%s)*`)
