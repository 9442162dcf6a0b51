package harm

// serviceTable is what harms the workloads and data that a machine serves or
// controls. See row for the notation.
var serviceTable = []row{
	// Containers, clusters and machines.
	{
		level:    Dangerous,
		programs: "docker podman nerdctl crictl docker-compose podman-compose",
		when:     "^rm|rmi|rmp|kill|stop|down",
		does:     "stops or removes containers",
	},
	{
		level:    Dangerous,
		programs: "docker podman nerdctl",
		when: "^container|image|volume|network|system|builder|compose|stack|service|swarm|node|pod|secret " +
			"^rm|remove|prune|kill|stop|down|leave|reset",
		does: "stops or removes containers or their data",
	},
	{level: Dangerous, programs: "kubectl oc", when: "^delete|drain", does: "deletes or evicts workloads"},
	{level: Dangerous, programs: "kubectl oc", when: "^scale '--replicas=0|0", does: "stops a workload"},
	{level: Dangerous, programs: "kubectl oc", when: "^replace|apply '--force|'--prune", does: "deletes workloads"},
	{level: Dangerous, programs: "k3s microk8s", when: "^kubectl ^delete|drain", does: "deletes or evicts workloads"},
	{
		level:    Dangerous,
		programs: "helm kubeadm minikube kind microk8s",
		when:     "^uninstall|delete|del|reset",
		does:     "removes a release or cluster",
	},
	{level: Dangerous, programs: "k3s-uninstall.sh k3s-killall.sh rke2-uninstall.sh", does: "removes a cluster"},
	{
		level:    Dangerous,
		programs: "virsh lxc incus qm pct machinectl vagrant multipass",
		when: "^destroy|undefine|delete|stop|shutdown|reset|terminate|poweroff|remove|*-delete|*-destroy|" +
			"vol-wipe",
		does: "stops or deletes a machine",
	},
	{
		level:    Dangerous,
		programs: "terraform tofu terragrunt pulumi",
		when:     "^destroy",
		does:     "destroys infrastructure",
	},
	{
		level:    Dangerous,
		programs: "terraform tofu",
		when:     "^apply '-destroy|'-auto-approve",
		does:     "may destroy infrastructure",
	},
	{
		level:    Dangerous,
		programs: "aws gcloud az gsutil s3cmd doctl openstack eksctl nomad consul vault",
		when:     "rm|rb|del|delete|delete-*|terminate-*|stop|stop-instances|destroy|'--delete !help",
		does:     "deletes or stops cloud resources",
	},

	// Version control.
	{level: Dangerous, programs: "git", when: "^reset '--hard", does: "discards work"},
	{level: Dangerous, programs: "git", when: "^clean -f|--force !-n", does: "deletes untracked files"},
	{
		level:    Dangerous,
		programs: "git",
		when:     "^push -f|-d|'--force*|'--delete|'--mirror|+*|:*",
		does:     "overwrites or deletes a remote branch",
	},
	{level: Dangerous, programs: "git", when: "^checkout|restore .|'-f|'--force !'--staged", does: "discards work"},
	{level: Dangerous, programs: "git", when: "^branch -D", does: "deletes unmerged work"},
	{level: Dangerous, programs: "git", when: "^stash|reflog ^clear|drop|expire", does: "discards work"},
	{level: Dangerous, programs: "git", when: "^filter-branch|filter-repo", does: "rewrites history"},

	// Databases and queues.
	{
		level:    Dangerous,
		programs: "mysql mariadb psql sqlite3 sqlcmd sqlplus clickhouse-client cqlsh cockroach influx duckdb",
		when:     "~sql",
		does:     "drops or deletes data",
	},
	{level: Dangerous, programs: "dropdb dropuser pg_dropcluster pg_resetwal", does: "drops a database or its log"},
	{
		level:    Dangerous,
		programs: "pg_restore mongorestore",
		when:     "'-c|'--clean|'--drop",
		does:     "drops data before restoring",
	},
	{level: Dangerous, programs: "mysqladmin mariadb-admin", when: "drop|shutdown", does: "drops or stops a database"},
	{level: Dangerous, programs: "redis-cli valkey-cli", when: "~redis", does: "empties or stops a database"},
	{level: Dangerous, programs: "mongo mongosh", when: "~mongo", does: "drops or deletes data"},
	{level: Dangerous, programs: "etcdctl", when: "del|rm|remove", does: "deletes keys or members"},
	{
		level:    Dangerous,
		programs: "rabbitmqctl",
		when:     "^reset|force_reset|stop*|shutdown|purge_queue|delete_*",
		does:     "deletes queues or stops the broker",
	},
	{level: Dangerous, programs: "kafka-topics kafka-topics.sh", when: "'--delete", does: "deletes a topic"},
	{level: Dangerous, programs: "curl", when: "DELETE|'-XDELETE|'--request=DELETE", does: "sends an HTTP DELETE"},
	{
		level:    Dangerous,
		programs: "rails rake python php",
		when:     "db:drop|db:reset|db:wipe|migrate:fresh|flush",
		does:     "drops a database",
	},
}
