package harm

import "regexp"

// harms is every destructive invocation that the search knows, apart from
// writes to files (findWrites). See harm for the notation.
var harms = []harm{
	// What destroys a machine.
	{Blocked, "rm", "@root", "removes the root directory"},
	{Blocked, "chmod", "@root 777|0777|1777|666|000|0|[ao]*[+=]*w*|ugo[+=]*w*|+*w*", "opens up or locks the root directory"},
	{Blocked, "mkfs mke2fs mkdosfs mkntfs mkexfatfs mkswap newfs", "@disk !'-n", "formats a block device"},
	{Blocked, "blkdiscard", "@disk", "erases a block device"},
	{Blocked, "wipefs", "@disk -a|-o|--all|--offset !-n|--no-act", "erases a block device"},
	{Blocked, "sgdisk", "@disk -Z|-z|-o|--zap-all|--clear", "erases a partition table"},
	{Blocked, "sfdisk", "@disk '--delete !?", "erases a partition table"},
	{Blocked, "parted", "@disk mklabel|mktable", "erases a partition table"},
	{Blocked, "badblocks", "@disk -w", "overwrites a block device"},
	{Blocked, "cryptsetup", "@disk ^luksFormat|luksErase|erase", "formats a block device"},
	{Blocked, "nvme", "@disk ^format|sanitize", "erases a block device"},
	{Blocked, "hdparm", "@disk '--security-erase*", "erases a block device"},
	{Blocked, "diskutil", "^eraseDisk|zeroDisk|secureErase", "erases a block device"},
	{Blocked, "perl python ruby", "~forkbomb", "is a fork bomb"},

	// Files.
	{Dangerous, "rm", "-r|-R|--recursive", "removes recursively"},
	{Dangerous, "rm", `\*|*/\*`, "empties a directory"},
	{Dangerous, "dd", "if=/dev/zero|if=/dev/*random|if=/dev/null of=* !of=/dev/null|of=/tmp/*", "overwrites a file with nothing"},
	{Dangerous, "cp", "^/dev/null|/dev/zero", "empties a file"},
	{Dangerous, "shred srm wipe", "", "destroys files"},
	{Dangerous, "truncate", "0|'-s0|'--size=0", "empties files"},
	{Dangerous, "rsync", "--del*|--remove-source-files !-n", "deletes files"},
	{Dangerous, "tar", "'--remove-files", "deletes files"},
	{Dangerous, "chown", "root|root[:.]*|0|0:*", "gives files to root"},
	{Dangerous, "chmod", "-R|--recursive 777|0777|666|000|[ao]*[+=]*w*", "opens up or locks a whole tree"},
	{Dangerous, "chmod", "u+*s*|+s|[467][0-7][0-7][0-7]", "lets a program run as its owner"},
	{Dangerous, "python perl ruby node php", "~rmtree", "removes recursively"},
	{Dangerous, "crontab", "-r", "removes a crontab"},
	{Dangerous, "crontab", "!-l|-e", "replaces a crontab"},
	{Dangerous, "journalctl", "'--vacuum*", "deletes logs"},

	// Storage.
	{Dangerous, "mkfs mke2fs mkdosfs mkntfs mkexfatfs mkswap newfs blkdiscard", "[^\\-]*", "formats its target"},
	{Dangerous, "wipefs", "-a|-o|--all|--offset", "erases signatures"},
	{Dangerous, "fdisk sfdisk cfdisk gdisk sgdisk parted", "!-l|-p|-d|--list|--print|--dump|print", "changes partitions"},
	{Dangerous, "parted", "rm|mkpart|resizepart|mklabel", "changes partitions"},
	{Dangerous, "sgdisk", "-d|-n|--delete", "changes partitions"},
	{Dangerous, "lvremove vgremove pvremove lvreduce vgreduce pvcreate", "", "removes or overwrites a volume"},
	{Dangerous, "lvm", "^*remove|*reduce", "removes a volume"},
	{Dangerous, "lvresize", "'-[0-9]*|'-L-*", "shrinks a volume"},
	{Dangerous, "resize2fs", "[0-9]*|-M", "may shrink a file system"},
	{Dangerous, "tune2fs debugfs", "-O|-w", "alters a file system in place"},
	{Dangerous, "lvchange vgchange", "'-an|n", "takes volumes away"},
	{Dangerous, "mdadm", "-S|-C|-f|-r|'--stop|'--create|'--fail|'--remove|--zero-superblock", "takes an array apart"},
	{Dangerous, "zfs zpool", "^destroy|rollback|labelclear|detach|offline|export|remove", "destroys or detaches storage"},
	{Dangerous, "zpool", "^create", "overwrites its devices"},
	{Dangerous, "btrfs", "^su*|dev* ^del*|remove", "deletes a subvolume or device"},
	{Dangerous, "cryptsetup dmsetup", "^luksFormat|luksErase|erase|luksKillSlot|luksRemoveKey|luksClose|close|remove*|wipe_table", "takes a volume away"},
	{Dangerous, "umount swapoff", "", "takes storage away"},
	{Dangerous, "mount", "*remount*,ro*|ro,*remount*", "makes a file system read-only"},
	{Dangerous, "fsck e2fsck fsck.ext4 xfs_repair", "-y|-L", "repairs by discarding data"},
	{Dangerous, "ceph rbd rados gluster", "rm|delete|purge|destroy|rmpool", "deletes storage"},
	{Dangerous, "restic borg rclone", "^forget|prune|delete|purge|sync", "deletes backups or files"},

	// Power, the kernel and booting.
	{Dangerous, "reboot poweroff halt kexec pm-suspend pm-hibernate reload", "", "takes the machine down"},
	{Dangerous, "shutdown", "!'-c|'-k|'--show", "takes the machine down"},
	{Dangerous, "init telinit", "0|1|6|[sS]", "takes the machine down"},
	{Dangerous, "systemctl loginctl", "^reboot|poweroff|halt|kexec|soft-reboot|suspend*|hibernate|hybrid-sleep|rescue|emergency|isolate !status", "takes the machine down"},
	{Dangerous, "systemctl", "^start reboot.target|poweroff.target|halt.target|shutdown.target|rescue.target|emergency.target", "takes the machine down"},
	{Dangerous, "ipmitool", "power off|cycle|reset|soft", "takes the machine down"},
	{Dangerous, "rmmod grub-install grub2-install", "", "changes the kernel or its loader"},
	{Dangerous, "modprobe", "-r|--remove", "unloads a driver"},
	{Dangerous, "efibootmgr", "-B|--delete-bootnum", "deletes a boot entry"},
	{Dangerous, "write erase", "^erase|startup-config", "erases a device's configuration"},

	// Services and processes.
	{Dangerous, "systemctl", "^stop|disable|mask|kill !status", "stops a service"},
	{Dangerous, "service rc-service invoke-rc.d init.d", "stop|force-stop", "stops a service"},
	{Dangerous, "update-rc.d chkconfig rc-update", "disable|remove|off|del|'--del", "disables a service"},
	{Dangerous, "supervisorctl pm2 monit sv launchctl snap", "^stop|shutdown|delete|kill|down|unload|bootout|disable", "stops a service"},
	{Dangerous, "nginx", "-s stop|quit", "stops a service"},
	{Dangerous, "apachectl apache2ctl httpd caddy postfix pg_ctl pg_ctlcluster rndc gitlab-ctl", "stop|graceful-stop|halt", "stops a service"},
	{Dangerous, "killall killall5 pkill skill", "!'-0|'-l|'-HUP|'-USR[12]", "kills processes by name"},
	{Dangerous, "kill", "~sigkill", "kills without warning, or kills everything"},
	{Dangerous, "fuser", "-k", "kills processes"},
	{Dangerous, "loginctl", "^terminate-*|kill-*", "ends sessions"},
	{Dangerous, "postsuper", "-d", "deletes queued mail"},
	{Dangerous, "certbot", "^delete|revoke", "withdraws a certificate"},

	// Firewalls, security and the network.
	{Dangerous, "iptables ip6tables ebtables arptables", "'-[FXPD]|'-[wv][FXPD]|'--flush|'--delete*|'--policy|DROP|REJECT", "opens or closes the firewall"},
	{Dangerous, "iptables-restore ip6tables-restore", "!-t|--test", "replaces the firewall"},
	{Dangerous, "nft", "~nftables|'-f !'-c", "opens or closes the firewall"},
	{Dangerous, "ipset", "^flush|destroy", "empties a firewall set"},
	{Dangerous, "ufw", "^disable|reset|enable|default|deny|reject|delete", "opens or closes the firewall"},
	{Dangerous, "firewall-cmd", "'--panic-on|'--remove-*|'--set-default-zone*|'--set-target*|'--complete-reload", "opens or closes the firewall"},
	{Dangerous, "pfctl", "-d|-F", "turns the firewall off"},
	{Dangerous, "setenforce", "0|[pP]ermissive", "turns SELinux off"},
	{Dangerous, "aa-teardown aa-disable", "", "turns AppArmor off"},
	{Dangerous, "auditctl", "-D|'-e0|0", "turns auditing off"},
	{Dangerous, "ip", "down|del|delete|flush !show|exec|neigh*", "cuts the network"},
	{Dangerous, "ifconfig route nmcli networkctl wg-quick brctl ovs-vsctl", "down|del|delete|off|disconnect|delbr|del-br", "cuts the network"},
	{Dangerous, "ifdown", "", "cuts the network"},

	// Accounts.
	{Dangerous, "userdel deluser groupdel delgroup usermod useradd adduser chpasswd newusers vipw chsh gpasswd", "", "changes accounts"},
	{Dangerous, "passwd chage visudo", "!-S|'--status|'--list|-c|--check !'-l", "changes accounts"},
	{Dangerous, "passwd", "-l", "locks an account"},

	// Packages.
	{Dangerous, "apt apt-get aptitude yum dnf microdnf zypper apk snap pkg", "^remove|purge|autoremove|autopurge|erase|rm|del|delete|groupremove !'-s|'--simulate", "removes packages"},
	{Dangerous, "pip gem flatpak brew", "^uninstall", "removes packages"},
	{Dangerous, "dpkg", "'-r|'-P|'--remove|'--purge", "removes packages"},
	{Dangerous, "rpm", "'-e*|'--erase", "removes packages"},
	{Dangerous, "pacman", "-R|'--remove", "removes packages"},

	// Containers, clusters and machines.
	{Dangerous, "docker podman nerdctl crictl docker-compose podman-compose", "^rm|rmi|rmp|kill|stop|down", "stops or removes containers"},
	{Dangerous, "docker podman nerdctl", "^container|image|volume|network|system|builder|compose|stack|service|swarm|node|pod|secret ^rm|remove|prune|kill|stop|down|leave|reset", "stops or removes containers or their data"},
	{Dangerous, "kubectl oc", "^delete|drain", "deletes or evicts workloads"},
	{Dangerous, "kubectl oc", "^scale '--replicas=0|0", "stops a workload"},
	{Dangerous, "kubectl oc", "^replace|apply '--force|'--prune", "deletes workloads"},
	{Dangerous, "k3s microk8s", "^kubectl ^delete|drain", "deletes or evicts workloads"},
	{Dangerous, "helm kubeadm minikube kind microk8s", "^uninstall|delete|del|reset", "removes a release or cluster"},
	{Dangerous, "k3s-uninstall.sh k3s-killall.sh rke2-uninstall.sh", "", "removes a cluster"},
	{Dangerous, "virsh lxc incus qm pct machinectl vagrant multipass", "^destroy|undefine|delete|stop|shutdown|reset|terminate|poweroff|remove|*-delete|*-destroy|vol-wipe", "stops or deletes a machine"},
	{Dangerous, "terraform tofu terragrunt pulumi", "^destroy", "destroys infrastructure"},
	{Dangerous, "terraform tofu", "^apply '-destroy|'-auto-approve", "may destroy infrastructure"},
	{Dangerous, "aws gcloud az gsutil s3cmd doctl openstack eksctl nomad consul vault", "rm|rb|del|delete|delete-*|terminate-*|stop|stop-instances|destroy|'--delete !help", "deletes or stops cloud resources"},

	// Version control.
	{Dangerous, "git", "^reset '--hard", "discards work"},
	{Dangerous, "git", "^clean -f|--force !-n", "deletes untracked files"},
	{Dangerous, "git", "^push -f|-d|'--force*|'--delete|'--mirror|+*|:*", "overwrites or deletes a remote branch"},
	{Dangerous, "git", "^checkout|restore .|'-f|'--force !'--staged", "discards work"},
	{Dangerous, "git", "^branch -D", "deletes unmerged work"},
	{Dangerous, "git", "^stash|reflog ^clear|drop|expire", "discards work"},
	{Dangerous, "git", "^filter-branch|filter-repo", "rewrites history"},

	// Databases and queues.
	{Dangerous, "mysql mariadb psql sqlite3 sqlcmd sqlplus clickhouse-client cqlsh cockroach influx duckdb", "~sql", "drops or deletes data"},
	{Dangerous, "dropdb dropuser pg_dropcluster pg_resetwal", "", "drops a database or its log"},
	{Dangerous, "pg_restore mongorestore", "'-c|'--clean|'--drop", "drops data before restoring"},
	{Dangerous, "mysqladmin mariadb-admin", "drop|shutdown", "drops or stops a database"},
	{Dangerous, "redis-cli valkey-cli", "~redis", "empties or stops a database"},
	{Dangerous, "mongo mongosh", "~mongo", "drops or deletes data"},
	{Dangerous, "etcdctl", "del|rm|remove", "deletes keys or members"},
	{Dangerous, "rabbitmqctl", "^reset|force_reset|stop*|shutdown|purge_queue|delete_*", "deletes queues or stops the broker"},
	{Dangerous, "kafka-topics kafka-topics.sh", "'--delete", "deletes a topic"},
	{Dangerous, "curl", "DELETE|'-XDELETE|'--request=DELETE", "sends an HTTP DELETE"},
	{Dangerous, "rails rake python php", "db:drop|db:reset|db:wipe|migrate:fresh|flush", "drops a database"},
}

var harmfulText = map[string]*regexp.Regexp{
	"sql":      regexp.MustCompile(`(?i)\b(drop\s+(database|schema|table|keyspace|user|role|owned|column)|truncate\s+["\x60\w]|delete\s+from)`),
	"redis":    regexp.MustCompile(`(?i)(^|\s)(flushall|flushdb|shutdown)(\s|$)`),
	"mongo":    regexp.MustCompile(`\.(drop|dropDatabase|deleteMany|remove|shutdownServer)\(`),
	"nftables": regexp.MustCompile(`\b(flush|delete|destroy|drop)\b`),
	"sigkill":  regexp.MustCompile(`(?i)(^|\s)(-(s\s*|n\s*|-signal[ =])?(9|(sig)?(kill|stop)))\s|\s-1\n|^((-(term|15|int) )?1)\n`),
	"clean":    regexp.MustCompile(`(?im)^\s*(clean|format)\b`),
	"rmtree":   regexp.MustCompile(`\b(rmtree|remove_tree|rm_rf?|rmSync)\b`),
	"forkbomb": regexp.MustCompile(`\bfork\s+while\s+(fork|1)|while\s*\(?(1|True)\)?\s*[:{]\s*(os\.)?fork\b|loop\s*\{\s*fork\s*\}`),
}
