package readonly

// accountForms are programs that show accounts and their queues. They are written for GNU
// coreutils 9.1, glibc 2.36, util-linux 2.38, procps 4.0 and shadow 4.13.
var accountForms = []form{
	{
		names:    "id",
		flags:    "-a -g -G -n -r -u -Z --user --group --groups --name --real --context",
		computed: many,
		output:   facts,
		operands: identifiers,
	},
	{
		names:    "groups, getent services, getent protocols, getent rpc",
		computed: many,
		output:   facts,
		operands: identifiers,
	},
	{
		names:    "getent passwd, getent group",
		computed: many,
		operands: notOnBSD("root is shown password hashes; use id", identifiers),
	},
	{names: "getent shadow, getent gshadow", operands: shadowOperands},
	{
		names: "who",
		flags: "-a -b -d -H -l -m -p -q -r -s -t -T -u -w --all --boot --count --dead --heading --login " +
			"--runlevel --short --users",
		output:   facts,
		operands: allMatch(`|am [iI]`),
	},
	{names: "w", flags: "-f -h -i -s -u --from --ip-addr --no-header --short", computed: one, operands: oneIdentifier},
	{
		names:          "last, lastb",
		flags:          "-a -F -i -R -w -x --fullnames --fulltimes --hostlast --ip --nohostname --system",
		valued:         "-n -p -s -t --limit --present --since --until --time-format",
		readsFile:      "-f --file",
		count:          true,
		computed:       many,
		computedValues: "-s -t --since --until",
		output:         facts,
		operands:       printsWith("-f --file", recodes, identifiers),
	},
	{
		names:          "lastlog",
		valued:         "-b -t -u --before --time --user",
		computedValues: "-u --user",
		output:         facts,
		operands:       none,
	},
	{names: "pinky, quota", flags: "-s", computed: many, output: facts, operands: identifiers},
	{names: "atq, mailq, postqueue -p, fail2ban-client status, pg_lsclusters", operands: oneIdentifier},
	{names: "supervisorctl status", operands: inLoginDirectory(oneIdentifier)},
	{names: "chage -l, chage --list", computed: one, output: facts, operands: oneIdentifier},
	{
		names:          "crontab",
		flags:          "-l",
		valued:         "-u",
		computedValues: "-u",
		operands:       needsOption("-l", none),
	},
}

func shadowOperands(a arguments) ([]Use, error) {
	a.showsSecret("it prints password hashes")
	return identifiers(a)
}
