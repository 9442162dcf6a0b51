package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/e2e"
	"xops/store"
)

// growth times the other tools and commands on an input and on ten times that.
func growth(l *lab) {
	fmt.Println("\n| Work | Large input | A tenth of it | All of it | Growth |\n|---|---|---|---|---|")
	grows := func(work, unit string, n int, once func(n int) time.Duration) {
		small, large := once(n/10), once(n)
		row(work, fmt.Sprintf("%d %s", n, unit), millis(small), millis(large), ratio(large, small))
	}
	far := l.link(l.host, roundTrip, 0).YAML("n")
	g := l.serve("HTTP", far)
	g.uptime()
	g.call("fs_ls", e2e.Args{"path": l.dir})
	tool := func(name string, args e2e.Args) time.Duration { return timed(func() { g.call(name, args) }) }
	cli := func(g *e2e.Gateway, args ...string) time.Duration {
		return timed(func() { check(g.Command(args...).Run()) })
	}

	flat, deep, wide := map[int]string{}, map[int]string{}, map[int]string{}
	grows("`fs_ls`", "entries", 100_000, func(n int) time.Duration {
		flat[n] = l.tree(1, n, false)
		return tool("fs_ls", e2e.Args{"path": flat[n] + "/d0"})
	})
	grows("`inspect` find", "entries", 100_000, func(n int) time.Duration {
		return tool("inspect", e2e.Args{"kind": "find", "path": flat[n], "name": "f7"})
	})
	for _, shape := range []struct {
		name  string
		trees map[int]string
		n     int
	}{{"directories side by side", wide, 500}, {"nested directories", deep, 100}} {
		grows("`fs_cp`", shape.name+", of 10 files", shape.n, func(n int) time.Duration {
			shape.trees[n] = l.tree(n, 10, shape.n == 100)
			return tool("fs_cp", e2e.Args{"srcPath": shape.trees[n], "destPath": shape.trees[n] + ".copy"})
		})
		grows("`fs_mv`", "of those", shape.n, func(n int) time.Duration {
			return tool("fs_mv", e2e.Args{"oldPath": shape.trees[n] + ".copy", "newPath": shape.trees[n] + ".moved"})
		})
		grows("`fs_rm`", "of those", shape.n, func(n int) time.Duration { return tool("fs_rm", e2e.Args{"path": shape.trees[n] + ".moved"}) })
	}
	grows("`fs_mkdir`, then `fs_touch`", "levels", 100, func(n int) time.Duration {
		dir := l.folder() + strings.Repeat("/d", n)
		return tool("fs_mkdir", e2e.Args{"path": dir}) + tool("fs_touch", e2e.Args{"path": dir + "/f"})
	})
	page := func(n int) string { return filepath.Join(l.dir, fmt.Sprint("page", n)) }
	grows("`write_file`", "bytes", 10_000_000, func(n int) time.Duration {
		return tool("write_file", e2e.Args{"path": page(n), "content": strings.Repeat(strings.Repeat("x", 99)+"\n", n/100-1) + "needle"})
	})
	grows("`edit_file`", "bytes", 10_000_000, func(n int) time.Duration {
		return tool("edit_file", e2e.Args{"path": page(n), "oldText": "needle", "newText": "thread"})
	})
	grows("`read_file`, the tail", "bytes", 10_000_000, func(n int) time.Duration { return tool("read_file", e2e.Args{"path": page(n), "tail": true}) })
	grows("`inspect` search", "bytes", 10_000_000, func(n int) time.Duration {
		return tool("inspect", e2e.Args{"kind": "search", "path": page(n), "pattern": "thread"})
	})
	script := func(n int) string { return strings.Repeat("echo a; ", n/8-1) + "echo" }
	grows("`ssh_run`", "bytes of command", 64<<10, func(n int) time.Duration { return tool("ssh_run", e2e.Args{"command": script(n)}) })
	grows("`ssh_run`", "bytes of output", 50_000_000, func(n int) time.Duration {
		return tool("ssh_run", e2e.Args{"command": fmt.Sprint("yes | head -c ", n)})
	})
	grows("`job_status`, every page", "bytes of output", 3_000_000, func(n int) time.Duration {
		var job struct{ JobID string }
		check(g.Call(l.ctx, "xops_ssh_run", e2e.Args{"nodeID": "n", "command": fmt.Sprint("yes | head -c ", n)}, &job))
		return timed(func() {
			for seen := 0; seen < n; {
				var page struct{ Output string }
				check(g.Call(l.ctx, "xops_job_status", e2e.Args{"jobID": job.JobID, "offset": seen}, &page))
				insist(page.Output != "", "only %d bytes were paged", seen)
				seen += len(page.Output)
			}
		})
	})
	grows("`xops init`", "hosts imported", 200, func(n int) time.Duration {
		var hosts strings.Builder
		for i := range n {
			fmt.Fprintf(&hosts, "Host h%d\nHostName 127.0.0.1\nUser deploy\n", i)
		}
		dir := l.folder()
		check(os.WriteFile(dir+"/ssh_config", []byte(hosts.String()), 0o600))
		took := cli(g.Gateway, "init", "--config", dir+"/xops.yaml", "--ssh-config", dir+"/ssh_config", "h*")
		insist(strings.Contains(string(must(os.ReadFile(dir+"/xops.yaml"))), fmt.Sprintf("h%d:", n-1)), "the last host was not imported")
		return took
	})
	grows("`xops policy check`", "bytes of command", 64<<10, func(n int) time.Duration { return cli(g.Gateway, "policy", "check", script(n)) })

	fleets := map[int]*gateway{}
	grows("`xops mcp check`", "nodes", 10_000, func(n int) time.Duration {
		var nodes strings.Builder
		for i := range n {
			nodes.WriteString(l.host.YAML(fmt.Sprint("n", i)))
		}
		fleets[n] = l.serve("HTTP", nodes.String())
		return cli(fleets[n].Gateway, "mcp", "check")
	})
	grows("`list_nodes`, every page", "nodes", 10_000, func(n int) time.Duration {
		return timed(func() {
			for seen := 0; seen < n; {
				var page struct{ Nodes []struct{} }
				check(fleets[n].Call(l.ctx, "xops_list_nodes", e2e.Args{"offset": seen}, &page))
				insist(len(page.Nodes) > 0, "only %d nodes were listed", seen)
				seen += len(page.Nodes)
			}
		})
	})
	grows("`xops doctor`", "nodes on loopback", 50, func(n int) time.Duration {
		args := []string{"doctor"}
		for i := range n {
			args = append(args, fmt.Sprint("n", i))
		}
		return cli(fleets[1000].Gateway, args...)
	})
	grows("`xops approvals list`", "requests", 120, func(n int) time.Duration {
		g := l.serve("HTTP", l.host.YAML("n"))
		for i := range n {
			err := g.Answering(nil).Call(l.ctx, "xops_fs_touch", e2e.Args{"nodeID": "n", "path": page(-i)}, nil)
			insist(strings.HasPrefix(fmt.Sprint(err), "approval_required"), "%v", err)
		}
		return cli(g.Gateway, "approvals", "list")
	})
	grows("`xops mcp recover`", "records", 4096, func(n int) time.Duration { return cli(l.records(n), "mcp", "recover") })
	logs := map[int]*e2e.Gateway{}
	grows("`xops audit verify`", "lines", 1_000_000, func(n int) time.Duration {
		logs[n] = l.auditLog(n)
		return cli(logs[n], "audit", "verify")
	})
	grows("`xops audit show`", "lines", 1_000_000, func(n int) time.Duration { return cli(logs[n], "audit", "show") })
}

func (l *lab) tree(dirs, files int, nested bool) string {
	root := l.folder()
	for i, parent := 0, root; i < dirs; i++ {
		dir := filepath.Join(parent, fmt.Sprint("d", i))
		if check(os.Mkdir(dir, 0o700)); nested {
			parent = dir
		}
		for j := range files {
			check(os.WriteFile(filepath.Join(dir, fmt.Sprint("f", j)), []byte(dir)[:min(len(dir), 1000/files)], 0o600))
		}
	}
	return root
}

// records has the service itself make n cancelled tasks.
func (l *lab) records(n int) *e2e.Gateway {
	g, source := l.serve("HTTP", l.host.YAML("n")), l.file(1)
	var running sync.WaitGroup
	for lane := range 8 {
		running.Go(func() {
			for i := lane; i < n; i += 8 {
				var prepared struct{ Task struct{ TransferID string } }
				check(g.Call(l.ctx, "xops_prepare_download", e2e.Args{"requestID": digest.Random(8), "nodeID": "n", "remotePath": source.path}, &prepared))
				check(g.Call(l.ctx, "xops_transfer_cancel", e2e.Args{"transferID": prepared.Task.TransferID}, nil))
			}
		})
	}
	running.Wait()
	check(g.Stop())
	return g.Gateway
}

func (l *lab) auditLog(lines int) *e2e.Gateway {
	g := must(e2e.Install(l.binary, l.folder(), ""))
	log, batch := store.NewAudit(g.Path("audit.log"), store.DefaultRotateBytes), make([]store.Entry, 1000)
	for range lines / len(batch) {
		for i := range batch {
			batch[i] = store.Entry{OpID: digest.Random(16), Tool: "xops_ssh_run", Endpoint: "default", Node: "web-1", Command: "uptime", Risk: "safe", Decision: "allow", Outcome: "intent", Binding: digest.Random(32)}
		}
		check(log.Write(batch...))
	}
	return g
}
