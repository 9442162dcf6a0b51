package readonly

import (
	"slices"
	"strings"
)

func init() { addEffectOnly(moreNetworkForms) }

// These are written for iproute2 6.1, net-tools 2.10, ethtool 6.1, iptables 1.8, nftables 1.0,
// ufw 0.36, firewalld 1.3, NetworkManager 1.42 and wireguard-tools 1.0.

// networkForms are programs that show interfaces, routes and firewalls.
var networkForms = []form{
	{
		names:    "ip",
		raw:      true,
		output:   facts,
		operands: safeOnlyIf(`ip (addr|route)( show)?`, allMatch(ipQuery)),
	},
	{
		names: "netstat",
		flags: "-4 -6 -a -c -e -g -i -l -n -o -p -r -s -t -u -v -w -x -W --all --listening --numeric --program " +
			"--programs --route --tcp --udp --unix --raw --statistics --interfaces --groups --extend --timers " +
			"--wide --continuous --inet --inet6 --numeric-hosts --numeric-ports",
		output: facts,
	},
	{names: "ifconfig", flags: "-a -s", output: facts, operands: networkDevice},
	{names: "route", flags: "-4 -6 -e -n", output: facts},
	{names: "arp", flags: "-a -e -n -v", output: facts, operands: allMatch(`|` + numericAddress)},
	{names: "exportfs -v, exportfs -s", output: facts},
	{names: "nfsstat", flags: "-3 -4 -c -l -m -n -r -s", output: facts},
	{
		names: "ethtool",
		flags: "-a -c -g -i -k -l -m -P -S -T --show-pause --show-coalesce --show-ring --driver --show-features " +
			"--show-offload --show-channels --module-info --show-permaddr --statistics --show-eee --show-fec",
		output:   facts,
		operands: networkDevice,
	},
	{
		names:    "iptables, ip6tables, iptables-legacy, iptables-nft, ip6tables-legacy, ip6tables-nft",
		flags:    "-L -S -n -v -w -x --list --list-rules --numeric --verbose --exact --line-numbers",
		valued:   "-t --table",
		operands: needsOption("-L -S --list --list-rules", oneIdentifier),
	},
	// nft joins its words and parses them as a script, where ; starts another command.
	{
		names:   "nft list",
		globals: &form{flags: "-a -j -n -s -t -y --handle --json --numeric --stateless --terse"},
		operands: allMatch(anyOf("ruleset tables? chains? sets? maps? counters? quotas? flowtables?") +
			`( \w[\w-]*){0,3}`),
	},
	{names: "ufw status, ufw status verbose, ufw status numbered"},
	{
		names: "firewall-cmd",
		flags: "--state --permanent --list-all --list-all-zones --list-ports --list-services --list-sources " +
			"--list-interfaces --list-protocols --list-rich-rules --list-forward-ports --list-icmp-blocks " +
			"--get-active-zones --get-default-zone --get-zones --get-services --get-log-denied --get-ipsets " +
			"--get-policies --query-masquerade --query-panic --direct --get-all-rules",
		valued: "--zone --query-port --query-service --info-zone --info-service --get-zone-of-interface",
	},
	{
		names:          "nmcli",
		flags:          "-p -t --pretty --terse",
		valued:         "-f -g -m --fields --get-values --mode",
		stopsAtOperand: true,
		operands:       allMatch(nmcliQuery),
	},
	{names: "bridge", raw: true, output: facts, operands: allMatch(
		`(-(s|d|j|p|c) )*(link|fdb|vlan|mdb)( (show|list)( (dev|br|brport) ` + deviceName + `)*)?`)},
	{names: "tc", raw: true, output: facts, operands: allMatch(
		`(-(s|d|j|p|g) )*(qdisc|class|filter)( (show|list|ls)( dev ` + deviceName + `)?` +
			`( (root|ingress|egress|parent [0-9a-f:]+))?)?`)},
}

var moreNetworkForms = []form{
	{
		names: "ss",
		flags: "-0 -4 -6 -a -e -H -i -l -m -M -n -o -O -p -r -s -S -t -T -u -w -x -Z --all --listening --numeric " +
			"--resolve --options --extended --memory --processes --info --summary --ipv4 --ipv6 --packet --tcp " +
			"--udp --sctp --raw --unix --no-header --oneline --cgroup --tos",
		valued:   "-A -f --family --query",
		output:   facts,
		operands: socketFilter,
	},
	{names: "iptables-save, ip6tables-save", flags: "-c --counters", valued: "-t --table"},
	{names: "ufw app list, ufw show added, ufw show listening, brctl show, ovs-vsctl show, iwconfig"},
	{names: "ipset list", flags: "-n -t", operands: oneIdentifier},
	{names: "conntrack -L, conntrack -C, conntrack -S", valued: "-p --dport --sport --state", output: facts},
	// Without both -a and -s, nstat writes a history file.
	{
		names:    "nstat",
		flags:    "-a -j -s -z",
		output:   facts,
		operands: needsOption("-a", needsOption("-s", eachMatches(`[\w*]+`))),
	},
	{names: "iw dev", output: facts, operands: allMatch(`|` + deviceName + ` (info|link|station dump)`)},
	{names: "tailscale status, tailscale ip", flags: "-4 -6 --json"},
	// The fields that are left out hold keys: dump, private-key and preshared-keys.
	{names: "wg"},
	{names: "wg show", operands: allMatch(`|(all|interfaces|` + deviceName + `)( ` +
		anyOf("public-key listen-port fwmark peers endpoints allowed-ips latest-handshakes transfer") + `)?`)},
	{names: "wg showconf", operands: printsSecret("it prints a private key", networkDevice)},
}

const (
	// deviceName matches the usual names of interfaces. When root asks about a
	// device that does not exist, Linux loads the module of that name.
	deviceName = `(?:lo|(?:eth|en[opsx]|wl[opsx]|wlan|br|bond|team|docker|virbr|vmbr|fwbr|lx[cd]br|incusbr|podman|` +
		`tun|tap|wg|vlan|vnet|cni|tailscale|flannel\.|ppp)[0-9][\w.:-]*|(?:enx|wlx|veth|cali|br-)[0-9a-f]{3}[\w.]*|` +
		`(?:em|ib|veth)[0-9](?:[.:][0-9]+)?|br-(?:lan|wan|int|ex))`
	numericAddress = `(?:[0-9]+\.[0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F:.]+)(?:/[0-9]+)?`

	// ip takes any start of a word for the whole, so each spelling is listed: ip l s is ip link set.
	ipOptions = `(?:--?(?:4|6|br|brief|c|color|color=\w+|d|details|h|human|j|json|o|oneline|p|pretty|s|stats|` +
		`statistics) )*`
	ipObjects   = `(?:a|ad|add|addr|address|l|link|r|ro|route|n|neigh|neighbou?r|ru|rule|maddr|maddress|mroute)`
	ipSelectors = `(?: (?:up|default|dynamic|permanent|primary|secondary|cache|(?:dev|master|oif|iif) ` + deviceName +
		`|(?:table|type|proto|scope|nud) \w+|(?:(?:to|from|via|src|match|exact|root) )?` + numericAddress +
		`|` + deviceName + `))*`
	ipQuery = ipOptions + `(?:` + ipObjects + `(?: (?:show|sh|list|ls)` + ipSelectors + `)?` +
		`|(?:a|addr|address|r|route) s` + ipSelectors +
		`|(?:r|ro|route) get` + ipSelectors +
		`|(?:netns|tunnel|vrf|nexthop)(?: (?:show|list))?)`

	// nmcliQuery lacks device wifi list, which starts a scan. Secrets are shown only with -s.
	nmcliQuery = `|(g|general)( (status|permissions|hostname))?|(n|networking)( connectivity)?|(r|radio)( all)?|` +
		`(d|dev|device)( status| show( \w[\w.-]*)?)?|(c|con|conn|connection)( show( --active| \w[\w.-]*)*)?`
)

var networkDevice = allMatch(`|` + deviceName)

// socketWord matches a word of a filter of ss. It matches no host name, which ss would look up.
var socketWord = compileWhole(anyOf(`state exclude all connected synchronized bucket big established syn-sent `+
	`syn-recv fin-wait-[12] time-wait closed close-wait last-ack listening closing `+
	`src dst sport dport and or not eq ne neq lt gt le ge [=!<>&|]+ [0-9]+`) +
	`|(\*|[0-9.]+(/[0-9]+)?|\[[0-9a-f:.]+\])?(:(\w+|\*))?`)

func socketFilter(a arguments) ([]Use, error) {
	words := strings.FieldsFunc(strings.Join(a.operands, " "), func(r rune) bool {
		return strings.ContainsRune(" ()", r)
	})
	if slices.ContainsFunc(words, func(word string) bool { return !socketWord.MatchString(word) }) {
		return nil, instead(badOperands(a), "a filter with numeric addresses")
	}
	return nil, nil
}
