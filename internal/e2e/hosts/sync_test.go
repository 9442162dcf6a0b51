//go:build linux

package hosts

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// release has enough files for tar to be used, and one for the way of large files.
func release() tree {
	all := tree{"from": directory, "from/lib": directory, "from/empty": directory,
		"from/large": file(strings.Repeat("0123456789", 500_000)), "from/odd 'name' é $x": file("odd"), "from/none": file(""),
		"from/" + strings.Repeat("long", 40): file("long")}
	for i := range 20 {
		all[fmt.Sprint("from/lib/", i)] = file(fmt.Sprint("module ", i))
	}
	return all
}

// syncs copies "from" to "to" on one node, so that the server is both ends.
func syncs(more args) action {
	return func(n *node) (reply, error) {
		given := args{"fromNodeID": "web", "fromPath": n.path("from"), "path": "to"}
		maps.Copy(given, more)
		return tool("sync", given)(n)
	}
}

// syncsLocal sends a tree of the gateway's to "to".
func syncsLocal(source tree) action {
	return func(n *node) (reply, error) {
		dir, err := os.MkdirTemp(n.gateway.WorkDir(), "")
		check(n.t, err)
		(&node{site: n.site, t: n.t, dir: dir}).plant(source)
		return tool("sync", args{"localPath": filepath.Join(dir, "from"), "path": "to"})(n)
	}
}

// copyOf is what a sync makes of a tree.
func copyOf(source tree) tree {
	copied := tree{}
	for name, e := range source {
		copied["to"+strings.TrimPrefix(name, "from")] = e
	}
	return copied
}

func syncing(name string, before tree, act action, after tree) behaviour {
	return behaviour{name, func(n *node) {
		n.plant(before)
		n.do(act)
		n.holds(before.with(after))
	}}
}

var (
	syncedScripts = tree{"from": directory, "from/run": file("#!/bin/sh\n").chmod(0o755),
		"from/private": directory.chmod(0o700), "from/private/notes": file("x").chmod(0o600),
		"from/locked": directory.chmod(0o555), "from/locked/file": file("x").chmod(0o444)}
	syncedLinks = tree{"from": directory, "from/file": file("x"), "from/near": link("file"), "from/far": link("/no/where")}
)

func syncingTrees() []behaviour {
	stale := tree{"to": directory, "to/lib": directory, "to/lib/1": file("MODULE 1"), "to/lib/2": file("module 2"),
		"to/old": directory, "to/old/file": file("old")}
	return []behaviour{
		syncing("a new tree", release(), syncs(nil), copyOf(release())),
		syncing("from the gateway", nil, syncsLocal(release()), copyOf(release())),
		syncing("over an old one", release().with(stale), syncs(args{"delete": true}),
			copyOf(release()).deleting("to/old", "to/old/file")),
		syncing("one file", tree{"from": file(newText), "to": file(oldText)}, syncs(nil), tree{"to": file(newText)}),
		{"a repeat sends nothing", func(n *node) {
			n.plant(release())
			n.do(syncs(nil))
			var again struct {
				Results []struct{ Added, Changed int }
			}
			check(n.t, n.stdio.Call(n.t.Context(), "xops_sync",
				n.complete(args{"fromNodeID": "web", "fromPath": n.path("from"), "path": "to"}), &again))
			wantEqual(n.t, "added and changed", again.Results[0].Added+again.Results[0].Changed, 0)
		}},
	}
}

func (t tree) deleting(names ...string) tree {
	for _, name := range names {
		t[name] = gone
	}
	return t
}

var syncingModes = []behaviour{
	syncing("a new tree", nil, syncsLocal(syncedScripts), copyOf(syncedScripts)),
	syncing("into a read-only destination", tree{"to": directory.chmod(0o555), "to/file": file(oldText)},
		syncsLocal(tree{"from": directory, "from/file": file(newText).chmod(0o600)}), tree{"to/file": file(newText).chmod(0o600)}),
	syncing("into a read-only directory", copyOf(syncedScripts).with(
		tree{"to/locked/file": file("old"), "to/run": file("#!/bin/sh\n"), "to/private/notes": gone}),
		syncsLocal(syncedScripts), copyOf(syncedScripts)),
}

var syncingLinks = []behaviour{
	syncing("from the gateway", nil, syncsLocal(syncedLinks), copyOf(syncedLinks)),
	syncing("from the node", syncedLinks, syncs(nil), copyOf(syncedLinks)),
	syncing("not through one", tree{"to": directory, "to/lib": link("../outside"), "outside": directory},
		syncsLocal(release()), copyOf(release())),
}

func ofRoot(all tree) tree {
	roots := tree{}
	for name, e := range all {
		roots[name] = e.ofRoot()
	}
	return roots
}

var rootsDump = tree{"from": file("rows").chmod(0o600).ofRoot()}

var syncingAsRoot = []behaviour{
	syncing("with a password", release(), syncs(args{"nodeID": "asked", "sudo": true}), ofRoot(copyOf(release()))),
	syncing("for an owner", ofRoot(release()), syncs(args{"sudo": true, "owner": "61003:61003"}), copyOf(release())),
	syncing("of root's own file", rootsDump, syncs(args{"sudo": true}), copyOf(rootsDump)),
	syncing("of root's own directory", ofRoot(syncedScripts), syncs(args{"sudo": true}), ofRoot(copyOf(syncedScripts))),
	syncing("over another's file", rootsDump.with(tree{"to": file("old")}), syncs(args{"sudo": true}),
		tree{"to": file("rows").chmod(0o600)}),
}
