package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/e2e"
	"xops/transfer"
)

// move copies f to path, up or down, from the prepare call to the client's
// exit. The client is curl, xops (the transfer command) or stdio (the tools).
func (l *lab) move(g *gateway, client, node string, up bool, f file, path string) {
	local, remote, direction := path, f.path, "download"
	args := e2e.Args{"nodeID": node}
	if up {
		local, remote, direction = f.path, path, "upload"
	}
	if args["remotePath"] = remote; client == "stdio" {
		args["localPath"] = filepath.Join(g.WorkDir(), "local") // the only root
		if up {
			check(os.Link(local, args["localPath"].(string)))
		}
		g.call(direction, args)
		check(os.Rename(args["localPath"].(string), local))
		os.Remove(args["localPath"].(string)) // a rename between links to one file does nothing
		return
	}
	if args["requestID"] = digest.Random(8); up {
		args["size"], args["sha256"] = f.size, f.sha256
	}
	var raw json.RawMessage
	var task transfer.Prepared
	check(g.Call(l.ctx, "xops_prepare_"+direction, args, &raw))
	check(json.Unmarshal(raw, &task))
	curl := []string{"curl", "-sS", "--fail-with-body", "-H", "@-", task.URL}
	switch header := "Authorization: " + task.Headers["Authorization"] + "\nContent-Type: application/octet-stream\n"; {
	case client == "xops":
		output(g.Command("transfer", direction, "--server", g.URL, "--task", "-", "--file", local), string(raw))
	case up:
		reply := l.run(header, append(curl, "-T", local)...)
		insist(strings.Contains(reply, `"state":"completed"`), "%s", reply)
	default:
		l.run(header, append(curl, "-o", local)...)
	}
}

func (l *lab) scp(options []string, up bool, f file) func() time.Duration {
	return func() time.Duration {
		return l.copied(f, func(path string) {
			ends := map[bool][]string{true: {f.path, "n:" + path}, false: {"n:" + f.path, path}}[up]
			l.run("", append(append([]string{"scp", "-q"}, options...), ends...)...)
		})
	}
}

var directions = map[bool]string{true: "up", false: "down"}

// bulk starts a new gateway for each copy, so that it pays for its logins as scp does.
func (l *lab) bulk(where string, r route, size, rounds, scpRounds int, clients ...string) {
	f := l.file(size)
	for _, up := range []bool{true, false} {
		var runs []func() time.Duration
		for _, client := range clients {
			runs = append(runs, func() time.Duration {
				g := l.serve(map[bool]string{true: "stdio", false: "HTTP"}[client == "stdio"], r.nodes)
				defer g.Stop()
				must(g.Tools(l.ctx))
				return l.copied(f, func(path string) { l.move(g, client, "n", up, f, path) })
			})
		}
		scp := l.scp([]string{"-F", r.sshConfig}, up, f)
		if scpRounds == 1 { // it is held by its window there, and takes long
			scp = sync.OnceValue(scp)
		}
		t := medians(rounds, append(runs, scp)...)
		for i, client := range clients {
			name := map[string]string{"curl": "curl", "xops": "`xops transfer`", "stdio": "stdio"}[client]
			row(fmt.Sprintf("%d MiB %s%s, %s", size/mib, directions[up], where, name), rate(size, t[i]), "scp "+rate(size, t[len(clients)]), ratio(t[len(clients)], t[i]))
		}
	}
}

func bulkDirect(l *lab) {
	r := l.wire(0).route()
	l.bulk("", r, 1024*mib, 3, 1, "curl", "xops", "stdio")
	l.bulk("", r, 256*mib, 3, 1, "curl") // where the logins and TCP's slow start weigh more
}

func bulkLossy(l *lab) {
	l.bulk(" with 0.5% loss", l.wire(0.005).route(), 24*mib, 3, 1, "curl")
}

func bulkJump(l *lab) {
	l.bulk(" through a jump", l.wire(0).routeByJump(), 1024*mib, 3, 1, "curl")
}

func bulkLoopback(l *lab) { l.bulk(" on loopback", l.route(l.host, nil), 512*mib, 3, 3, "curl") }

func slowLink(l *lab) {
	l.bulk(" at 10 Mbit/s and 200 ms", l.route(l.link(l.host, 200*time.Millisecond, 10e6/8), nil), 12*mib, 1, 1, "curl")
}

func smallFiles(l *lab) {
	r, f := l.route(l.link(l.host, roundTrip, 0), nil), l.file(4096)
	g, master, page := l.serve("HTTP", r.nodes), l.master(r), filepath.Join(l.folder(), "page")
	content := strings.Repeat("sixteen bytes.\r\n", 256)
	check(os.WriteFile(page, []byte(content), 0o600))
	upload := func() time.Duration { return l.copied(f, func(path string) { l.move(g, "curl", "n", true, f, path) }) }
	t := medians(7, backToBack(1, func() { insist(g.call("read_file", e2e.Args{"path": page}).Content == content, "the page differs") }),
		l.scp(master, false, f), upload, l.scp([]string{"-F", r.sshConfig}, true, f), l.scp(master, true, f))
	versus("Warm read of 4 KB", t[0], "scp with ControlMaster", t[1])
	versus("Warm upload of 4 KB, curl", t[2], "scp", t[3])
	versus("The same upload", t[2], "scp with ControlMaster", t[4])
}

func commandDuringBulk(l *lab) {
	g, f := l.serve("HTTP", l.link(l.host, roundTrip, 0).YAML("n")), l.file(384*mib)
	idle := backToBack(21, g.uptime)()
	for _, up := range []bool{true, false} {
		var samples []time.Duration
		l.copied(f, func(path string) {
			done := make(chan struct{})
			go func() {
				defer close(done)
				l.move(g, "curl", "n", up, f, path)
			}()
			for running := true; running; {
				select {
				case <-done:
					running = false
				default:
					samples = append(samples, timed(g.uptime))
				}
			}
		})
		row("Warm `uptime` during 384 MiB "+directions[up], millis(median(samples)), "when idle "+millis(idle), ratio(median(samples), idle)+" as long")
	}
}

func memory(l *lab) {
	// Two links are two targets, since each takes two transfers by default.
	nodes, f := l.link(l.host, roundTrip, 0).YAML("n")+l.link(l.host, roundTrip, 0).YAML("m"), l.file(384*mib)
	for _, count := range []int{1, 4} {
		var peaks []string
		for _, up := range []bool{true, false} {
			g := l.serve("HTTP", nodes)
			var running sync.WaitGroup
			for i := range count {
				running.Go(func() { l.copied(f, func(path string) { l.move(g, "curl", "nm"[i%2:][:1], up, f, path) }) })
			}
			running.Wait()
			peaks = append(peaks, g.mebibytes("VmHWM")+" "+directions[up])
			check(g.Stop())
		}
		row(fmt.Sprintf("Peak memory, %d × 384 MiB at once", count), strings.Join(peaks, ", "), "", "")
	}
}
