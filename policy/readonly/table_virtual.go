package readonly

func init() { addEffectOnly(virtualForms) }

// virtualForms are the queries of hypervisors. They are written for Proxmox VE 8,
// Proxmox Backup Server 3, libvirt 9, LXC 5 and Incus 6. LXD's lxc is left out, since on
// Ubuntu that name is a script which installs LXD.
var virtualForms = []form{
	{names: "qm list, pct list, pct cpusets", flags: "--full"},
	{
		names:    under("qm, pct", "status, config, pending, listsnapshot"),
		flags:    "--verbose --current",
		valued:   "--snapshot",
		computed: one,
		operands: oneGuest(`[0-9]+`),
	},
	{names: "qm guest cmd, qm agent", operands: allMatch(`[0-9]+ ` + agentQuery)},
	{names: "pveversion", flags: "-v --verbose"},
	{
		names: "pvecm status, pvecm nodes, ha-manager status, ha-manager config, pvesr status, pvesr list, " +
			"pve-firewall status, pveceph status, pveam available, pveum group list, " +
			"pveum role list, pveum acl list, corosync-quorumtool -s, corosync-cfgtool -s",
	},
	{names: "pvenode task list", valued: "--limit --vmid --typefilter --output-format", flags: "--errors"},
	{
		names:    "pvesm status, pvesm list, pvesm path, pveam list",
		valued:   "--content --storage --vmid",
		operands: objectNames(`\w[\w.:/-]*`),
	},
	{
		names:    "pvesh get, pvesh ls",
		flags:    "--noborder --noheader",
		valued:   "--output-format --type --limit --start --vmid --content --typefilter --timeframe",
		operands: allMatch(proxmoxPath),
	},
	{
		names: under("proxmox-backup-manager", "versions, datastore list, disk list, task list, prune-job list, "+
			"sync-job list, verify-job list, garbage-collection list, garbage-collection status, datastore show"),
		flags:    "--all",
		valued:   "--limit --output-format",
		operands: oneIdentifier,
	},
	{
		names: under("virsh", "dominfo, domstate, domstats, domblklist, domblkinfo, domblkstat, domiflist, "+
			"domifaddr, domifstat, dommemstat, domid, domuuid, dumpxml, vcpuinfo, vcpucount, snapshot-list, "+
			"snapshot-info, net-list, net-info, net-dumpxml, net-dhcp-leases, pool-list, pool-info, pool-dumpxml, "+
			"vol-list, vol-info, nodeinfo, nodememstats, nodecpustats, capabilities, version, uri"),
		globals:  virshGlobals,
		flags:    "--all --details --inactive --tree --reason",
		valued:   "--domain --pool --source",
		computed: many,
		operands: identifiers,
	},
	{
		names: under("incus", "list, ls, image list, network list, network info, storage list, "+
			"storage info, profile list, project list, cluster list, remote list, config device list"),
		flags:    "--all-projects",
		valued:   "-c -f --columns --format --project",
		computed: one,
		// As JSON or YAML, a list holds each instance's configuration, and so may a column.
		operands: valuesMatch("-f --format", `table|csv|compact`,
			valuesMatch("-c --columns", `[a-zA-Z46]+`, withoutRemote(objectNames(`\w[\w-]*`)))),
	},
	// Without an instance it prints the server's configuration, which may hold keys.
	{names: "incus info", flags: "--show-log", valued: "--project", computed: one, operands: oneGuest(`\w[\w-]*`)},
	{
		names:    under("incus", "config show, profile show"),
		flags:    "-e --expanded",
		operands: printsSecret("it may print an environment", objectNames(`\w[\w-]*`)),
	},
	{names: "lxc-ls", flags: "-1 -f --fancy --active --running --stopped"},
}

var virshGlobals = &form{
	flags:    "-q -r --quiet --readonly",
	valued:   "-c --connect",
	operands: valuesMatch("-c --connect", `qemu:///system`, none),
}

const (
	agentQuery = `(?:ping|info|fsfreeze-status|network-get-interfaces|` +
		`get-(?:fsinfo|host-name|osinfo|time|timezone|users|vcpus|memory-blocks|memory-block-info))`

	// proxmoxPath is listed because a GET can also scan a network, fetch a URL or read a guest's file.
	proxmoxPath = `/?(?:version|pools(?:/[\w-]+)?|storage(?:/[\w-]+)?|access/(?:groups|roles|acl)|` +
		`cluster(?:/(?:resources|status|tasks|log|nextid|replication|backup(?:/[\w-]+)?|` +
		`ha/(?:resources|groups|status/current)|ceph/status|firewall/(?:rules|options)))?|` +
		`nodes(?:/\w[\w.-]*(?:/` + proxmoxNodePath + `)?)?)/?`
	proxmoxNodePath = `(?:status|version|time|dns|network|netstat|services|rrddata|replication|hardware/(?:pci|usb)|` +
		`disks/(?:list|zfs|lvm|lvmthin)|tasks(?:/UPID:[\w:@.-]+/(?:status|log))?|` +
		`storage(?:/[\w-]+/(?:status|content))?|` +
		`(?:qemu|lxc)(?:/[0-9]+/(?:config|pending|snapshot|rrddata|interfaces|status/current|agent/` + agentQuery + `))?)`
)
