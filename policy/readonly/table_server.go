package readonly

func init() { addEffectOnly(serverForms) }

// serverForms are the status queries and syntax checks of servers. They are written for nginx 1.22,
// Apache 2.4, HAProxy 2.6, OpenSSH 9.2, Postfix 3.7, Exim 4.96, Dovecot 2.3, BIND 9.18, PostgreSQL 15,
// MariaDB 10.11 and Redis 7.
//
// A check reads only the server's own configuration: another could load a module or name any file as a log.
// Even so, nginx -t creates the logs and directories of that configuration if they are missing.
var serverForms = []form{
	{names: "nginx -t, nginx -T, nginx -tq, nginx -qt", flags: "-q"},
	{names: under("apachectl, apache2ctl", "configtest") + ", " +
		under("apachectl, apache2ctl, httpd", "-S, -M, -l") + ", " + under("apachectl, apache2ctl", "-v, -V")},
	{
		names:    under("apachectl, apache2ctl, httpd", "-t"),
		valued:   "-D",
		operands: valuesMatch("-D", `DUMP_(VHOSTS|MODULES|RUN_CFG|INCLUDES)`, none),
	},
	{names: "sv status", operands: identifiers},
	{
		names:    under("consul", "members, info, catalog services, catalog nodes, operator raft list-peers"),
		operands: asksLocalAgent,
	},
	{
		names:     "haproxy",
		flags:     "-c -q -V",
		readsFile: "-f",
		output:    lines,
		operands:  checksHAProxy,
	},
	{names: "sshd -t, sshd -T, visudo -c, named-checkconf, unbound-checkconf, dnsmasq --test, testparm -s"},
	{names: "php-fpm -t, varnishstat -1, rndc status, unbound-control status, unbound-control stats_noreset"},
	// An operand with = would be set.
	{names: "postconf", flags: "-d -f -h -m -M -n -P -x", operands: identifiers},
	{names: "postfix status, postqueue -j, doveconf -n, doveadm who, " + under("exim, exim4", "-bp, -bpc, -bV")},
	{
		names:    "pg_isready",
		flags:    "-q --quiet",
		valued:   "-d -h -p -t -U --dbname --host --port --timeout --username",
		operands: valuesMatch("-d --dbname", `[\w-]+`, onServer(none)), // else it is a connection string
	},
	{
		names:    "mysqladmin, mariadb-admin",
		valued:   "-u --user",
		operands: allMatch(`ping|status|version|processlist|extended-status`),
	},
	{
		names:          "redis-cli, valkey-cli",
		flags:          "--raw --no-raw",
		valued:         "-h -n -p",
		stopsAtOperand: true,
		operands:       separateValues(onServer(allMatch(redisQuery))),
	},
	{
		// Erlang may load modules from the working directory.
		names:    under("rabbitmqctl", "status, cluster_status, list_queues, list_connections, list_vhosts"),
		operands: inLoginDirectory(none),
	},
	{names: under("gitlab-ctl", "status, service-list") + ", pcs status, crm_mon -1"},
}

// redisQuery shows no value of a key and no setting, either of which may be a secret.
const redisQuery = `(?i)ping|dbsize|role|time|lastsave|info( \w+)*|client list|slowlog len|latency (latest|doctor)|` +
	`memory (stats|doctor|usage \S+)|cluster (info|nodes|slots)|sentinel get-master-addr-by-name \S+|` +
	`(type|ttl|pttl|exists|llen|scard|zcard|hlen|xlen|strlen) \S+|` +
	`config get (maxmemory|maxmemory-policy|maxclients|appendonly|save|dir|timeout)`

var checksHAProxy = needsOption("-c", separateValues(
	valuesMatch("-f", `(/usr/local)?/etc/haproxy/\w[\w-]*\.cfg`, eachWordOneOption(none))))

// eachWordOneOption is for programs that read -qc as something else than -q -c.
func eachWordOneOption(then operandRule) operandRule {
	return noWordMatches(`^-..`, "write each option as a word of its own", then)
}

// onServer makes a probe of a client that is told a host or a port.
func onServer(then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		hosts := a.valuesOf("-h", "--host")
		if len(hosts) == 0 && a.has("-p", "--port") {
			hosts = []string{"localhost"}
		}
		for _, host := range hosts {
			if err := a.probes(host); err != nil {
				return nil, err
			}
		}
		return then(a)
	}
}

// asksLocalAgent makes a probe of a client that calls localhost, unless the account's environment says otherwise.
func asksLocalAgent(a arguments) ([]Use, error) {
	if len(a.operands) > 0 {
		return nil, badOperands(a)
	}
	return nil, a.probes("localhost")
}
