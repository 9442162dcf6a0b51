package readonly

// machineForms are programs that describe the machine and its system.
var machineForms = []form{
	{
		names: "hostname",
		flags: "-a -A -d -f -i -I -s --alias --all-fqdns --domain --fqdn --long --ip-address " +
			"--all-ip-addresses --short",
		operands: none,
	},
	{names: "date", operands: allMatch(`(\+[^ ]*)?`)},
	{names: "cal", flags: "-1 -3 -j -m -y", operands: numbers},
	{
		names: "uname",
		flags: "-a -i -m -n -o -p -r -s -v --all --kernel-name --kernel-release --kernel-version --machine " +
			"--nodename --operating-system",
		operands: none,
	},
	{names: "uptime", flags: "-p -s --pretty --since", operands: none},
	{names: "nproc", flags: "--all", operands: none},
	{
		names: "free",
		flags: "-b -g -h -k -l -m -t -w --bytes --kilo --mega --giga --kibi --mebi --gibi --human --si " +
			"--total --wide",
		valued:   "-c -s",
		operands: none,
	},
	{names: "lsb_release", flags: "-a -c -d -i -r -s --all --short", operands: none},
	{names: "lscpu", flags: "-a -b -c -e -J -p -x --json", optional: "--extended", operands: none},
	{names: "lsmem, lsipc, lslocks, lsns", flags: "-J", operands: none},
	{names: "lspci", flags: "-D -k -m -n -t -v", valued: "-d -s", operands: none},
	{names: "lsusb", flags: "-t -v", valued: "-d -s", operands: none},
	{names: "lshw", flags: "-short -businfo -json", valued: "-class -C", operands: separateValues(none)},
	{names: "dmidecode", flags: "-q", valued: "-s -t --type --string", operands: none},
	{names: "lsscsi", flags: "-g -l -s -v", operands: none},
	{
		names: "numactl --hardware, numactl -H, numastat, numastat -m, ntpq -p, ntpq -pn, getsebool -a, " +
			"apparmor_status",
		operands: none,
	},
	{names: "modinfo", flags: "-a -d -l -n -p", valued: "-F", operands: identifiers},
	{names: "sensors", flags: "-A -f -u", operands: none},
	{names: "nvidia-smi", flags: "-L -q", valued: "--query-gpu --format", operands: none},
	{
		names:    "dmesg",
		flags:    "-H -k -L -P -r -t -T -u -x --ctime --human --kernel --decode --nopager",
		valued:   "-f -l --level --facility --since --until",
		optional: "--color",
		operands: none,
	},
	{names: "sysctl", flags: "-a -e -n -N --all --values", operands: eachMatches(`\w[\w.-]*`)},
	{names: "getconf", flags: "-a", operands: oneIdentifier},
	{names: "locale", flags: "-a -m", operands: none},
	{names: "sestatus", flags: "-b -v", operands: none},
	{names: "chronyc tracking, chronyc sources, chronyc sourcestats", flags: "-v", operands: none},
}
