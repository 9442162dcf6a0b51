//go:build linux

package tasks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var (
	checkNginx  = args{"action": "run", "command": "nginx -t"}
	reloadNginx = args{"action": "run", "command": "nginx -s reload", "undoCommand": "nginx -s reload"}
	restartShop = args{"action": "run", "command": "shop-restart", "undoCommand": "shop-restart"}
	checkHealth = args{"action": "run", "command": "curl -fsS http://localhost/health", "retrySeconds": 2}
)

func edit(path, oldText, newText string) args {
	return args{"action": "edit", "path": path, "oldText": oldText, "newText": newText}
}

func TestHostsFindAndFixA502(t *testing.T) {
	a := newAgent(t, 1)
	a.behindItsBack(0, `sed -i 's/^port = 8080/port = 8081/' /srv/shop/app.ini; /usr/local/bin/shop-restart
		for page in / /cart /health; do curl -s -o /dev/null "http://localhost$page"; done`)

	a.want(a.look("list_nodes", args{}), "web-1")
	a.want(a.readPrivileged(args{"nodeID": "web-1", "command": "curl -sS -o /dev/null -w '%{http_code}\\n' http://localhost/"}), "502")
	a.read("systemctl status nginx --no-pager 2>&1 | head -20")
	a.want(a.read("tail -n 50 /var/log/nginx/error.log"), "Connection refused")
	a.want(a.read(`awk '{print $9}' /var/log/nginx/access.log | sort | uniq -c | sort -rn`), "502")
	a.want(a.read(`grep -rn 'proxy_pass\|upstream' /etc/nginx/ 2>/dev/null`), "127.0.0.1:8080")
	a.want(a.read("ls -la /etc/nginx/sites-enabled/ && cat /etc/nginx/sites-enabled/*"), "[secret:")
	a.want(a.read("ss -tlnp 2>/dev/null || netstat -tlnp"), ":8081")
	a.want(a.read("ps aux | grep -Ei 'shop|httpd' | grep -v grep"), "httpd", "[secret:")
	a.want(a.read("ls -la /srv/shop; cat /srv/shop/app.ini"), "port = 8081", "[secret:")
	a.want(a.read(`stat -c '%y %n' /srv/shop/app.ini /etc/nginx/sites-available/shop; date`), "app.ini")
	a.want(a.read("tail -n 100 /var/log/shop/*.log"), "billing")

	a.want(a.change("apply", args{"nodeID": "web-1", "sudo": true, "reason": "the application moved to port 8081", "steps": []args{
		edit("/etc/nginx/sites-enabled/shop", "127.0.0.1:8080", "127.0.0.1:8081"), checkNginx, reloadNginx, checkHealth,
	}}), `"status":"success"`)

	a.want(a.behindItsBack(0, "curl -s http://localhost/; cat /etc/nginx/sites-available/shop"), "shop v1", a.secrets[1])
	a.want(a.operator("audit", "show", "--changes", "--path", "/etc/nginx"), "apply")
	a.finish("Find and fix a 502")
}

func TestHostsFreeAFullDisk(t *testing.T) {
	a := newAgent(t, 1)
	a.behindItsBack(0, `cd /var/log/shop
		for n in 1 2 3; do head -c 2000000 /dev/urandom >app.log.$n.gz; touch -d '40 days ago' app.log.$n.gz; done
		yes '2027-01-04T09:00:01Z DEBUG cache miss' >>app.log 2>/dev/null; true`)

	a.want(a.read("df -h; df -i /var/log"), "100%")
	a.want(a.read("du -xh --max-depth=2 /var/log 2>/dev/null | sort -rh | head -20"), "/var/log/shop")
	a.want(a.read(`find /var/log -xdev -type f -size +1M -exec ls -lh {} \; 2>/dev/null`), "app.log.3.gz")
	a.want(a.read(`find /var/log -name '*.gz' -mtime +30 -printf '%s %TY-%Tm-%Td %p\n'`), "app.log.1.gz")
	a.read("lsof +L1 2>/dev/null | head; journalctl --disk-usage")
	a.want(a.read("head -n 3 /var/log/shop/app.log; echo ...; tail -n 1000 /var/log/shop/app.log | cut -d' ' -f2- | sort | uniq -c"), "cache miss")
	a.want(a.read("cat /etc/logrotate.d/shop; grep -n -i log /srv/shop/app.ini"), "monthly", "debug")

	a.want(a.change("ssh_run", args{"nodeID": "web-1", "sudo": true, "reason": "the log disk is full",
		"command": "find /var/log/shop -name '*.gz' -mtime +30 -delete && truncate -s 0 /var/log/shop/app.log"}), `"status":"success"`)
	a.want(a.change("apply", args{"nodeID": "web-1", "sudo": true, "reason": "keep it from filling again", "steps": []args{
		edit("/srv/shop/app.ini", "log_level = debug", "log_level = info"),
		edit("/etc/logrotate.d/shop", "monthly\n    rotate 12", "daily\n    rotate 7\n    maxsize 2M"),
		{"action": "run", "command": "logrotate -d /etc/logrotate.d/shop"},
		restartShop,
	}}), `"status":"success"`)

	a.want(a.read("df -h /var/log | tail -1"), " 0% ")
	a.finish("Free a full disk")
}

func TestHostsAuditAFleet(t *testing.T) {
	a := newAgent(t, 4)
	a.behindItsBack(2, "sed -i 's/worker_processes 1/worker_processes 8/' /etc/nginx/nginx.conf; chmod 666 /srv/shop/app.ini")

	a.want(a.look("list_nodes", args{"tag": "web"}), "web-4")
	a.want(a.look("inspect", args{"tag": "web", "kind": "facts"}), "Linux")
	a.want(a.readAll(`grep PRETTY_NAME /etc/os-release; uname -r; /usr/sbin/nginx -v 2>&1; openssl version`), "nginx/")
	a.want(a.readAll(`dpkg -l | grep -E 'openssh-server|sudo|nginx' | awk '{print $2, $3}'`), "openssh-server")
	a.readAll(`apt list --upgradable 2>/dev/null | wc -l; [ -f /var/run/reboot-required ] && echo reboot || echo no reboot`)
	a.readAll(`grep -Ei '^\s*(PermitRootLogin|PasswordAuthentication)' /etc/ssh/sshd_config /etc/ssh/sshd_config.d/*.conf 2>/dev/null`)
	a.want(a.readAll(`awk -F: '$3 == 0 || $3 >= 1000 {print $1, $3, $7}' /etc/passwd; getent group sudo`), "trusted")
	a.want(a.readAll("ss -tuln"), ":80")
	a.want(a.readAll("sha256sum /etc/nginx/nginx.conf; grep worker_processes /etc/nginx/nginx.conf"), `["web-3"]`, "worker_processes 8")
	a.want(a.readAll(`find /srv /etc/nginx -type f -perm -o+w -ls`), `["web-3"]`, "app.ini")
	a.want(a.readAll(`grep -rniE 'password|token|key' /srv/shop 2>/dev/null`), "[secret:")
	a.readAll(`for f in /etc/cron.d/*; do echo "== $f"; grep -v '^#' "$f"; done; last -n 5 2>/dev/null`)
	a.want(a.readPrivileged(args{"tag": "web", "sudo": true, "command": "ss -tlnp"}), "nginx")
	a.finish("Audit four hosts")
}

func TestHostsDeployFailAndRollBack(t *testing.T) {
	a := newAgent(t, 3)
	release := filepath.Join(a.gateway.WorkDir(), "build")
	check(t, os.MkdirAll(filepath.Join(release, "assets"), 0o755))
	for _, name := range []string{"index.html", "assets/shop.css"} { // it lacks its health page
		check(t, os.WriteFile(filepath.Join(release, name), []byte("shop v2\n"), 0o644))
	}
	deploy := args{"tag": "web", "sudo": true, "reason": "release v2", "steps": []args{
		{"action": "sync", "localPath": release, "path": "/srv/shop/releases/v2"},
		{"action": "link", "path": "/srv/shop/current", "target": "releases/v2"},
		restartShop, checkHealth,
	}}

	a.want(a.readAll("readlink /srv/shop/current; ls /srv/shop/releases"), "releases/v1")
	a.want(a.change("apply", deploy), `"status":"failed"`, "rolled_back", "skipped", "404")
	a.want(a.readAll("readlink /srv/shop/current; ls /srv/shop/releases"), `["web-1","web-2","web-3"]`)
	for machine := range a.machines {
		if got := a.behindItsBack(machine, "curl -s http://localhost/; ls /srv/shop/releases"); got != "shop v1\nv1\n" {
			t.Errorf("after the rollback, machine %d has %q; want v1 alone", machine, got)
		}
	}

	check(t, os.WriteFile(filepath.Join(release, "health"), []byte("ok\n"), 0o644))
	a.want(a.change("apply", deploy), `"status":"success"`)
	for machine := range a.machines {
		a.want(a.behindItsBack(machine, "curl -s http://localhost/"), "shop v2")
	}
	a.finish("Deploy to three hosts, roll back, deploy again")
}

func TestHostsChangeThreeFilesAndUndoIt(t *testing.T) {
	a := newAgent(t, 2)
	const survey = "cd /; for f in etc/nginx/nginx.conf etc/nginx/sites-available/shop srv/shop/app.ini; do stat -c '%a %U' $f; cat $f; done"
	before := a.behindItsBack(1, survey)

	for _, path := range []string{"/etc/nginx/nginx.conf", "/etc/nginx/sites-available/shop", "/srv/shop/app.ini"} {
		a.look("read_file", args{"nodeID": "web-1", "path": path})
	}
	change := args{"tag": "web", "sudo": true, "reason": "move the application to port 9090", "steps": []args{
		edit("/etc/nginx/nginx.conf", "worker_processes 1", "worker_processes 2"),
		edit("/etc/nginx/sites-available/shop", ":8080", ":9090"),
		edit("/srv/shop/app.ini", "port = 8080", "port = 9090"),
		checkNginx, restartShop, reloadNginx, checkHealth,
	}}
	applied := a.change("apply", change)
	a.want(applied, `"status":"success"`)
	a.want(a.forms[0], "+port = 9090", "+worker_processes 2")
	a.want(a.readAll("ss -ltn | grep -c 9090"), `["web-1","web-2"]`)

	a.want(a.change("undo", args{"changeID": a.field(applied, "changeID")}), `"status":"success"`)
	if after := a.behindItsBack(1, survey); after != before {
		t.Errorf("after the undo:\n%s\nwant:\n%s", after, before)
	}
	a.want(a.readAll("ss -ltn"), ":8080")

	rows := strings.Split(a.operator("audit", "show", "--changes"), "\n")
	a.want(a.operator("audit", "show", "--op", strings.Fields(rows[1])[1], "--output"), "+port = 9090", "syntax is ok")
	a.finish("Change three files on two hosts, and undo it")
}
