//go:build linux

package hosts

import (
	"bytes"
	"compress/gzip"
	"os"
	"strings"
)

var inspectMachine = []behaviour{
	{"facts", func(n *node) {
		r := n.inspect(args{"kind": "facts"})
		wantText(n.t, r.Output, "Linux", "CPUs: ", "Mem", "Mounted on")
		wantNoUsage(n, r)
	}},
	{"ports", func(n *node) {
		r := n.inspect(args{"kind": "ports"})
		wantText(n.t, r.Output, n.host.Addr())
		wantNoUsage(n, r)
	}},
}

var inspectFiles = []behaviour{
	finds("search in a file", args{"kind": "search", "path": "logs/app.log", "pattern": "ne+dle"}, "needle plain"),
	finds("search in a tree", args{"kind": "search", "path": "logs", "pattern": "NEEDLE", "ignoreCase": true},
		"needle plain", "needle odd", "needle packed"),
	finds("search in a packed file", args{"kind": "search", "path": "logs/app.log.2.gz", "pattern": "needle"},
		"needle packed"),
	finds("search by name", args{"kind": "search", "path": "logs", "pattern": "needle", "name": "-it*"}, "needle odd"),
	finds("find by name", args{"kind": "find", "path": "logs", "name": "*.gz"}, "app.log.2.gz"),
	finds("find by size", args{"kind": "find", "path": "logs", "type": "file", "minBytes": 2000}, "large"),
	{"search through links", func(n *node) {
		n.plant(tree{"site": file("needle linked\n"), "enabled": directory, "enabled/site": link("../site")})
		wantText(n.t, n.inspect(args{"kind": "search", "path": "enabled", "pattern": "needle"}).Output, "needle linked")
	}},
	{"a secret is skipped and counted", func(n *node) {
		n.plant(tree{".env": file("needle hidden\n"), "notes": link(".env")})
		r := n.inspect(args{"kind": "search", "path": ".", "pattern": "needle"})
		wantText(n.t, r.Output, "skipped")
		wantEqual(n.t, "the secret is shown", strings.Contains(r.Output, "hidden"), false)
	}},
	{"no match", func(n *node) {
		n.plant(tree{"notes": file("hay\n")})
		wantEqual(n.t, "output", n.inspect(args{"kind": "search", "path": ".", "pattern": "needle"}).Output, "")
	}},
}

// No test host runs systemd. Where bash reads .bashrc, stand-ins for its
// programs print what they were asked.
var inspectSystemd = []behaviour{
	{"service", func(n *node) {
		n.standIn("systemctl")
		wantText(n.t, n.inspect(args{"kind": "service", "unit": "app.service"}).Output, "status", "app.service")
	}},
	{"logs", func(n *node) {
		n.standIn("journalctl")
		wantText(n.t, n.inspect(args{"kind": "logs", "unit": "app"}).Output, "--unit=app", "--all")
	}},
}

func (n *node) standIn(program string) {
	n.plant(tree{program: file("#!/bin/sh\necho \"$*\"\n").chmod(0o755)})
	bashrc := n.host.Local(".bashrc")
	check(n.t, os.WriteFile(bashrc, []byte("PATH="+n.dir+":$PATH\n"), 0o644))
	n.t.Cleanup(func() { os.Remove(bashrc) })
}

func (n *node) inspect(given args) reply {
	n.t.Helper()
	r := n.call("inspect", given)
	if n.expect == noSystemd && r.Status == "failed" {
		wantText(n.t, r.Output, string(noSystemd))
		panic(refusedAsExpected{})
	}
	if r.Status != "success" {
		n.t.Errorf("got %+v, want success", r)
	}
	return r
}

// finds wants each text on a line of its own, and no other line.
func finds(name string, given args, want ...string) behaviour {
	return behaviour{name, func(n *node) {
		n.plant(tree{
			"logs":                   directory,
			"logs/app.log":           file("hay\nneedle plain\n"),
			"logs/app.log.2.gz":      file(gzipped("hay\nneedle packed\n")),
			"logs/large":             file(strings.Repeat("hay\n", 1000)),
			"logs/old":               directory,
			"logs/old/-it's $(a) *b": file("needle odd\n"),
		})
		r := n.inspect(given)
		wantText(n.t, r.Output, want...)
		if lines := strings.Count(r.Output, "\n"); lines != len(want) {
			n.t.Errorf("got %d lines, want %d:\n%s", lines, len(want), r.Output)
		}
	}}
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	w.Write([]byte(text))
	w.Close()
	return packed.String()
}

// wantNoUsage notices a program that did not know one of our options.
func wantNoUsage(n *node, r reply) {
	n.t.Helper()
	for _, complaint := range []string{"Usage:", "invalid option", "unrecognized option", "not found"} {
		if strings.Contains(r.Output, complaint) {
			n.t.Errorf("got %q in:\n%s", complaint, r.Output)
		}
	}
}
