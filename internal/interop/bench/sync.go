package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

// randomTree writes files of random bytes and sizes, thirty to a directory, two levels down.
func (l *lab) randomTree(count, leastSize, mostSize int) string {
	root := l.folder()
	random := rand.NewChaCha8([32]byte{})
	sizes := rand.New(random)
	for i := range count {
		path := filepath.Join(root, fmt.Sprintf("part%d/dir%d/file%d.js", i/150, i/30, i))
		content := make([]byte, leastSize+sizes.IntN(mostSize-leastSize+1))
		random.Read(content)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		check(os.WriteFile(path, content, 0o644))
	}
	return root
}

// syncer starts a gateway that may send all of the lab's files.
func (l *lab) syncer(nodes string) *gateway {
	g := l.serve("stdio", nodes+fmt.Sprintf("mcp: {local_roots: [%q]}\n", l.dir))
	must(g.Tools(l.ctx))
	return g
}

func (l *lab) rsync(r route, source, dest string) {
	l.run("", "rsync", "-a", "-e", "ssh -F "+r.sshConfig, source+"/", "n:"+dest)
}

// mirrored times the making of copies, which must be new, and then checks them.
func (l *lab) mirrored(source string, copies []string, makeThem func()) time.Duration {
	syscall.Sync() // so that this run does not pay for the last
	took := timed(makeThem)
	for _, path := range copies {
		l.run("", "diff", "-r", source, path)
	}
	return took
}

func syncRelease(l *lab) {
	const size = 20
	source := l.randomTree(300, 1<<10, 19<<10)
	var nodes strings.Builder
	var routes []route
	var homes []string
	for i := range size {
		home := l.folder()
		h := must(sshtest.StartOpenSSH(l.folder(), nil, "Subsystem sftp internal-sftp -d "+home))
		l.undo = append(l.undo, h.Close)
		far := l.link(h, roundTrip, 0)
		nodes.WriteString(far.YAML(fmt.Sprint("n", i), "tags: [all]"))
		routes = append(routes, l.route(far, nil))
		homes = append(homes, home)
	}
	release := 0
	var g *gateway
	ours := func(name string) {
		g.call("sync", e2e.Args{"tag": "all", "localPath": source, "path": name})
	}
	theirs := func(name string) {
		var running sync.WaitGroup
		for i, r := range routes {
			running.Go(func() { l.rsync(r, source, filepath.Join(homes[i], name)) })
		}
		running.Wait()
	}
	deploy := func(send func(name string)) time.Duration {
		name := fmt.Sprint("release", release)
		var copies []string
		for _, home := range homes {
			copies = append(copies, filepath.Join(home, name))
		}
		return l.mirrored(source, copies, func() { send(name) })
	}

	t := medians(3, func() time.Duration {
		if g != nil {
			check(g.Stop())
		}
		g = l.syncer(nodes.String())
		release++
		return deploy(ours)
	}, func() time.Duration {
		release++
		return deploy(theirs)
	})
	versus("A 300-file release to 20 nodes, cold", t[0], "20 `rsync -a` at once", t[1])
	t = medians(5, func() time.Duration { return deploy(ours) }, func() time.Duration { return deploy(theirs) })
	versus("The same again, unchanged, warm", t[0], "20 `rsync -a` at once", t[1])
	row("Peak memory of both", g.mebibytes("VmHWM"), "", "")
}

// syncTree starts a new gateway for each copy, so that it pays for its logins as rsync does.
func (l *lab) syncTree(work, source string) {
	r := l.wire(0).route()
	var peak string
	copyBy := func(send func(dest string)) time.Duration {
		dest := filepath.Join(l.folder(), "copy")
		defer os.RemoveAll(dest)
		return l.mirrored(source, []string{dest}, func() { send(dest) })
	}
	t := medians(3, func() time.Duration {
		g := l.syncer(r.nodes)
		defer g.Stop()
		took := copyBy(func(dest string) { g.call("sync", e2e.Args{"localPath": source, "path": dest}) })
		peak = g.mebibytes("VmHWM")
		return took
	}, func() time.Duration {
		return copyBy(func(dest string) { l.rsync(r, source, dest) })
	})
	versus(work+" (peak "+peak+")", t[0], "`rsync -a`", t[1])
}

func syncSmallFiles(l *lab) {
	l.syncTree("10,000 files of 0.1 to 4 KB to one node", l.randomTree(10_000, 100, 4000))
}

func syncLargeFiles(l *lab) {
	for _, count := range []int{32, 12} { // with fewer, the logins and TCP's slow start weigh more
		l.syncTree(fmt.Sprint(count, " files of 32 MiB to one node"), l.randomTree(count, 32*mib, 32*mib))
	}
}

func syncNodeToNode(l *lab) {
	l.syncBetweenNodes(l.file(1024 * mib))
	l.syncBetweenNodes(l.file(256 * mib))
}

func (l *lab) syncBetweenNodes(f file) {
	from, to := l.wire(0).route(), l.wire(0).route()
	both := filepath.Join(l.folder(), "config")
	config := strings.Replace(string(must(os.ReadFile(from.sshConfig))), "Host n\n", "Host from\n", 1)
	check(os.WriteFile(both, append([]byte(config), must(os.ReadFile(to.sshConfig))...), 0o600))
	nodes := strings.Replace(from.nodes, "n", "from", 1) + to.nodes

	var peak string
	ours := func() time.Duration {
		g := l.syncer(nodes)
		defer g.Stop()
		took := l.copied(f, func(path string) { g.call("sync", e2e.Args{"fromNodeID": "from", "fromPath": f.path, "path": path}) })
		peak = g.mebibytes("VmHWM")
		return took
	}
	scp := func() time.Duration {
		return l.copied(f, func(path string) { l.run("", "scp", "-q", "-3", "-F", both, "from:"+f.path, "n:"+path) })
	}
	t := medians(3, ours, sync.OnceValue(scp))
	work := fmt.Sprintf("%d MiB from node to node (peak %s)", f.size/mib, peak)
	row(work, rate(f.size, t[0]), "`scp -3` "+rate(f.size, t[1]), ratio(t[1], t[0]))
}
