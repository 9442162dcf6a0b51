package readonly

// networkForms are programs that show interfaces, routes and firewalls.
var networkForms = []form{
	{names: "ip addr, ip addr show, ip route, ip route show", operands: none},
	{
		names: "netstat",
		flags: "-4 -6 -a -e -i -l -n -o -p -r -s -t -u -v -w -x -W --all --listening --numeric --program " +
			"--route --tcp --udp --statistics",
		operands: none,
	},
	{names: "ifconfig", flags: "-a -s", operands: networkDevice},
	{names: "route", flags: "-e -n", operands: none},
	{names: "arp", flags: "-a -e -n", operands: none},
	{
		names: "nmcli device status, nmcli connection show, networkctl list, bridge link, tc qdisc show, " +
			"exportfs -v, nfsstat",
		operands: none,
	},
	{names: "ethtool", flags: "-g -i -k -S", operands: networkDevice},
	{
		names:    "iptables, ip6tables",
		flags:    "-L -S -n -v -x --list --list-rules --numeric --verbose --line-numbers",
		valued:   "-t",
		operands: needsOption("-L -S --list --list-rules", oneIdentifier),
	},
	{
		names:    "nft list ruleset, nft list tables, ufw status, ufw status verbose, ufw status numbered",
		operands: none,
	},
	{
		names:    "firewall-cmd",
		flags:    "--state --list-all --list-ports --list-services --get-active-zones --get-default-zone",
		valued:   "--zone",
		operands: none,
	},
}

// networkDevice allows the usual names of interfaces. When root asks about a
// device that does not exist, Linux loads the module of that name.
var networkDevice = allMatch(
	`|lo|(eth|en[opsx]|em|wl|br|bond|veth|docker|virbr|tun|tap|wg|vlan|ib)[a-f-]*(an|p)?[0-9][\w.:-]*`)
