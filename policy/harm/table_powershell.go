package harm

// removeItem is Remove-Item, its aliases, and cmd's commands of those names.
const removeItem = "remove-item ri rm del erase rd rmdir"

// windowsTable is what harms in PowerShell and cmd, all in lower case. See row
// for the notation; here -name is a PowerShell parameter, or any prefix of it.
var windowsTable = []row{
	{
		level:    Blocked,
		programs: removeItem,
		when:     "@root -recurse|'-rf|'-fr|/s !-whatif",
		does:     "removes the root directory",
	},
	{level: Blocked, programs: "format", when: "@disk", does: "formats a drive"},
	{level: Blocked, programs: "format-volume clear-disk", when: "!'-whatif", does: "erases a disk"},
	{level: Blocked, programs: "diskpart", when: "~clean", does: "erases a disk"},

	{level: Dangerous, programs: removeItem, when: "-recurse|'-rf|'-fr|/s !'-whatif", does: "removes recursively"},
	{
		level: Dangerous,
		programs: "remove-partition initialize-disk diskpart sdelete bcdedit clear-content clear-eventlog " +
			"remove-eventlog",
		when: "!/enum",
		does: "destroys data",
	},
	{level: Dangerous, programs: "robocopy", when: "/mir|/purge", does: "deletes files"},
	{level: Dangerous, programs: "cipher", when: "/w*", does: "wipes free space"},
	{
		level:    Dangerous,
		programs: "vssadmin wbadmin reg schtasks wevtutil",
		when:     "delete|/delete|cl|clear-log",
		does:     "deletes system data",
	},
	{level: Dangerous, programs: "wmic", when: "delete|terminate|reboot|shutdown", does: "deletes or stops something"},
	{level: Dangerous, programs: "restart-computer stop-computer", does: "takes the machine down"},
	{level: Dangerous, programs: "shutdown", when: "!/a|'-a|'-c", does: "takes the machine down"},
	{
		level: Dangerous,
		programs: "stop-service spsv remove-service stop-process spps taskkill stop-vm remove-vm stop-website " +
			"remove-website",
		does: "stops a service or process",
	},
	{level: Dangerous, programs: "set-service", when: "disabled|stopped", does: "stops a service"},
	{level: Dangerous, programs: "sc net iisreset", when: "stop|delete|disabled|/stop", does: "stops a service"},
	{
		level:    Dangerous,
		programs: "net",
		when:     "^user|localgroup /delete|/del|/add|/active:no",
		does:     "changes accounts",
	},
	{
		level: Dangerous,
		programs: "remove-localuser disable-localuser new-localuser add-localgroupmember remove-aduser " +
			"disable-adaccount",
		does: "changes accounts",
	},
	{
		level:    Dangerous,
		programs: "set-netfirewallprofile",
		when:     "false|$false|0|*:false|*:$false|block",
		does:     "opens or closes the firewall",
	},
	{
		level: Dangerous,
		programs: "remove-netfirewallrule disable-netfirewallrule disable-netadapter remove-netipaddress " +
			"remove-netroute",
		does: "cuts the network or opens the firewall",
	},
	{
		level:    Dangerous,
		programs: "netsh",
		when:     "off|reset|delete|disable*|*=disable*",
		does:     "cuts the network or opens the firewall",
	},
	{level: Dangerous, programs: "set-mppreference", when: "'-disable*", does: "turns protection off"},
	{
		level:    Dangerous,
		programs: "uninstall-windowsfeature remove-windowsfeature uninstall-package",
		does:     "removes software",
	},
	{level: Dangerous, programs: "invoke-sqlcmd", when: "~sql", does: "drops or deletes data"},
}
