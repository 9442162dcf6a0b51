package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"xops/internal/e2e"
)

func (g *gateway) uptime() {
	insist(strings.Contains(g.call("ssh_run", e2e.Args{"command": "uptime"}).Output, "load"), "uptime printed something else")
}

func (l *lab) uptime(master []string) {
	insist(strings.Contains(l.run("", append(append([]string{"ssh"}, master...), "n", "uptime")...), "load"), "uptime printed something else")
}

func commands(l *lab) {
	r := l.route(l.link(l.host, roundTrip, 0), nil)
	stdio, http, master := l.serve("stdio", r.nodes), l.serve("HTTP", r.nodes), l.master(r)
	t := medians(3, backToBack(11, stdio.uptime), backToBack(11, http.uptime), backToBack(11, func() { l.uptime(master) }))
	versus("Warm `uptime`, stdio", t[0], "ssh with ControlMaster", t[2])
	versus("Warm `uptime`, HTTP", t[1], "ssh with ControlMaster", t[2])

	// This read is sent with guards: its paths are resolved, and its files searched for secrets.
	const search = "grep -h 'root' /etc/passw[d] /etc/grou[p]"
	t = medians(3, backToBack(11, func() {
		insist(strings.Contains(stdio.call("ssh_query", e2e.Args{"command": search}).Output, "root"), "grep found nothing")
	}), backToBack(11, func() {
		insist(strings.Contains(l.run("", append(append([]string{"ssh"}, master...), "n", search)...), "root"), "grep found nothing")
	}))
	versus("Warm `grep` with globs, checked on the node", t[0], "ssh with ControlMaster", t[1])
}

func fleet(l *lab) {
	const size = 200
	far, nodes := l.link(l.host, roundTrip, 0), ""
	// Eight logins at a time, since sshd starts dropping at ten.
	r, masters := l.route(far, nil), make([][]string, size)
	var starting sync.WaitGroup
	for lane := range 8 {
		own := &lab{ctx: l.ctx, dir: l.dir}
		l.undo = append(l.undo, own.close)
		starting.Go(func() {
			for i := lane; i < size; i += 8 {
				masters[i] = own.master(r)
			}
		})
	}
	starting.Wait()
	for i := range size {
		nodes += far.YAML(fmt.Sprint("n", i), "tags: [all]")
	}
	g := l.serve("HTTP", nodes)
	ours := func() { g.call("ssh_run", e2e.Args{"tag": "all", "command": "uptime"}) }
	ours()
	t := medians(5, backToBack(1, ours), backToBack(1, func() {
		var running sync.WaitGroup
		for _, master := range masters {
			running.Go(func() { l.uptime(master) })
		}
		running.Wait()
	}))
	versus("Warm `uptime` on 200 nodes", t[0], "200 ssh with ControlMaster", t[1])
}

func start(l *lab) {
	var nodes strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&nodes, "  web-%d:\n    address: 127.0.0.1\n    user: deploy\n    key_path: ~/.ssh/id_ed25519\n    tags: [web]\n", i)
	}
	big := must(e2e.Install(l.binary, l.folder(), "nodes:\n"+nodes.String()))
	row("Start to the first `tools/list`, 1,000 nodes", millis(medians(11, func() time.Duration {
		var s *e2e.Server
		defer func() { check(s.Stop()) }()
		return timed(func() { s = must(big.Stdio()); must(s.Tools(l.ctx)) })
	})[0]), "", "")
	g := l.serve("HTTP", l.host.YAML("n"))
	must(g.Tools(l.ctx))
	row("Idle memory; size of the binary", fmt.Sprintf("%s; %.1f MB", g.mebibytes("VmRSS"), float64(must(os.Stat(l.binary)).Size())/1e6), "", "")
}
