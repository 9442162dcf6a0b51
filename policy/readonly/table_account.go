package readonly

// accountForms are programs that show accounts and their queues.
var accountForms = []form{
	{names: "id", flags: "-g -G -n -r -u -Z --user --group --groups --name", operands: identifiers},
	{names: "groups, getent services, getent protocols", operands: identifiers},
	{
		names:    "getent passwd, getent group",
		operands: notOnBSD("root is shown password hashes; use id", identifiers),
	},
	{names: "who", flags: "-a -b -d -H -l -p -q -r -t -T -u --all --boot", operands: allMatch(`|am i`)},
	{names: "w", flags: "-f -h -i -s -u", operands: oneIdentifier},
	{names: "last, lastb", flags: "-a -F -i -R -w -x", valued: "-n -s -t", count: true, operands: identifiers},
	{names: "lastlog", valued: "-b -t -u", operands: none},
	{names: "pinky, quota", flags: "-s", operands: identifiers},
	{names: "atq, mailq, postqueue -p, fail2ban-client status, pg_lsclusters", operands: oneIdentifier},
	{names: "supervisorctl status", operands: inLoginDirectory(oneIdentifier)},
	{names: "chage -l", operands: oneIdentifier},
	{names: "crontab -l", valued: "-u", operands: none},
}
