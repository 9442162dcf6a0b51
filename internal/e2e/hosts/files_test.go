//go:build linux

package hosts

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

const (
	oldText = "port 80\nhost a\n"
	newText = "port 443\nhost a\n"
	oddName = `-it's "a" $(b) [c]? 报告 é `
)

var (
	conf        = tree{"conf": file(oldText)}
	changedConf = tree{"conf": file(newText)}
	largeText   = strings.Repeat("0123456789abcde\n", 40_000) // many packets

	project = tree{
		"src":                directory,
		"src/a":              file("a"),
		"src/empty":          directory,
		"src/sub":            directory,
		"src/sub/" + oddName: file(largeText),
	}
)

// changes is the behaviour that an action on the given folder makes exactly
// these changes to it.
func changes(name string, given tree, act action, want tree) behaviour {
	return behaviour{name, func(n *node) {
		n.plant(given)
		r := n.do(act)
		switch n.expect {
		case warns:
			wantText(n.t, r.Warning, "server")
			n.holds(given.with(withDefaultModes(want)))
		case worksOrRefuses:
			n.holdsButForNamed(given.with(want), r.Warning)
		default:
			n.holds(given.with(want))
		}
	}}
}

// withDefaultModes is what a server that ignores modes makes of new files.
func withDefaultModes(files tree) tree {
	plain := tree{}
	for name, e := range files {
		plain[name] = e.chmod(0o644)
	}
	return plain
}

// refuses is the behaviour that an action fails with a code and changes nothing.
func refuses(name string, given tree, act action, code string) behaviour {
	return behaviour{name, func(n *node) {
		n.plant(given)
		_, err := act(n)
		if err == nil {
			n.t.Errorf("it worked, want %s", code)
		} else if codeOf(err) != code {
			n.refused(err, given)
		}
		n.holds(given)
	}}
}

func reads(name string, given tree, more args, want string) behaviour {
	return behaviour{name, func(n *node) {
		n.plant(given)
		wantEqual(n.t, "content", n.call("read_file", more).Content, want)
		n.holds(given)
	}}
}

func edit(path, before, after string) action {
	return tool("edit_file", args{"path": path, "oldText": before, "newText": after})
}

func write(path, content string) action {
	return tool("write_file", args{"path": path, "content": content})
}

// moved returns the entries of a tree under another first name.
func moved(entries tree, from, to string) tree {
	result := tree{}
	for name, e := range entries {
		result[to+strings.TrimPrefix(name, from)] = e
	}
	return result
}

func merged(first, second tree) tree {
	both := maps.Clone(first)
	maps.Copy(both, second)
	return both
}

func removed(entries tree) tree {
	result := tree{}
	for name := range entries {
		result[name] = gone
	}
	return result
}

var reading = []behaviour{
	reads("a file", conf, args{"path": "conf"}, oldText),
	reads("an empty file", tree{"f": file("")}, args{"path": "f"}, ""),
	reads("an odd name", tree{oddName: file("odd")}, args{"path": oddName}, "odd"),
	reads("a piece", tree{"f": file(largeText)}, args{"path": "f", "offset": 100_000, "limit": 100_000},
		largeText[100_000:200_000]),
	reads("the tail", tree{"f": file(largeText + "end")}, args{"path": "f", "tail": true, "limit": 5}, "e\nend"),
	reads("binary data", tree{"f": file("\x00\xff\x01")}, args{"path": "f"},
		base64.StdEncoding.EncodeToString([]byte("\x00\xff\x01"))),
	reads("a log with a Latin-1 byte", tree{"f": file("a long line about a caf\xe9\n")}, args{"path": "f"},
		"a long line about a caf\ufffd\n"),
	{"a path from the home", func(n *node) {
		n.plant(conf)
		path := "~/" + filepath.Base(n.dir) + "/conf"
		r := n.do(func(n *node) (r reply, err error) {
			err = n.stdio.Call(n.t.Context(), "xops_read_file", args{"nodeID": "web", "path": path}, &r)
			return r, err
		})
		wantEqual(n.t, "content", r.Content, oldText)
	}},
	{"behind start-up files that print", func(n *node) {
		n.plant(conf)
		n.makeStartupNoisy()
		wantEqual(n.t, "content", n.call("read_file", args{"nodeID": "noisy-files", "path": "conf"}).Content, oldText)
	}},
	{"a listing", func(n *node) {
		n.plant(tree{".dot": file("1"), oddName: file("22"), "sub": directory})
		var got []string
		for _, f := range n.call("fs_ls", args{"path": "."}).Files {
			if f.IsDir {
				got = append(got, f.Name+"/")
			} else {
				got = append(got, fmt.Sprint(f.Name, "=", f.Size))
			}
		}
		wantEqual(n.t, "entries", strings.Join(got, ","), oddName+"=2,.dot=1,sub/")
	}},
	{"a long listing", func(n *node) {
		n.plant(manyFiles(300))
		wantEqual(n.t, "entries", len(n.call("fs_ls", args{"path": "many", "limit": 1000}).Files), 300)
	}},
}

func manyFiles(count int) tree {
	many := tree{"many": directory}
	for i := range count {
		many[fmt.Sprint("many/", i)] = file(fmt.Sprint(i))
	}
	return many
}

var creating = []behaviour{
	changes("a file", nil, write("conf", oldText), conf),
	changes("an empty file", nil, write("f", ""), tree{"f": file("")}),
	changes("a large file with an odd name", nil, write(oddName, largeText), tree{oddName: file(largeText)}),
	changes("by appending", nil, tool("write_file", args{"path": "conf", "content": oldText, "append": true}), conf),
	changes("by touching", nil, tool("fs_touch", args{"path": "f"}), tree{"f": file("")}),
	changes("directories", nil, tool("fs_mkdir", args{"path": "a/b"}), tree{"a": directory, "a/b": directory}),
	changes("a directory that is there", project, tool("fs_mkdir", args{"path": "src"}), nil),
	{"touching keeps the content", func(n *node) {
		n.plant(conf)
		n.call("fs_touch", args{"path": "conf"})
		n.holds(conf)
		info, err := os.Stat(filepath.Join(n.dir, "conf"))
		check(n.t, err)
		wantEqual(n.t, "the time moved on", info.ModTime().After(planted), true)
	}},
}

var replacing = []behaviour{
	changes("a write", conf, write("conf", newText), changedConf),
	changes("a shorter write", tree{"conf": file(largeText)}, write("conf", newText), changedConf),
	changes("an edit", conf, edit("conf", "80", "443"), changedConf),
	changes("an edit of a large file", tree{oddName: file(largeText + oldText)}, edit(oddName, "port 80", "port 443"),
		tree{oddName: file(largeText + newText)}),
	changes("an edit of CRLF lines", tree{"f": file("a\r\nb\r\nc\r\n")}, edit("f", "a\nb\n", "a\nnew\nb\n"),
		tree{"f": file("a\r\nnew\r\nb\r\nc\r\n")}),
	changes("a copy over a file", conf.with(tree{"new": file(newText)}),
		tool("fs_cp", args{"srcPath": "new", "destPath": "conf", "overwrite": true}), changedConf),
}

var parallelEdits = behaviour{"five edits at once", func(n *node) {
	n.plant(tree{"f": file("first a b c d e\n")})
	n.do(edit("f", "first", "1"))
	var edits sync.WaitGroup
	for _, word := range []string{"a", "b", "c", "d", "e"} {
		edits.Go(func() {
			if _, err := edit("f", word, strings.ToUpper(word))(n); err != nil {
				n.t.Errorf("the edit of %q: %v", word, err)
			}
		})
	}
	edits.Wait()
	n.holds(tree{"f": file("1 A B C D E\n")})
}}

var hardLinked = []behaviour{
	{"an edit", func(n *node) {
		n.plant(conf)
		check(n.t, os.Link(filepath.Join(n.dir, "conf"), filepath.Join(n.dir, "other")))
		r := n.do(edit("conf", "80", "443"))
		if n.expect == warns {
			wantText(n.t, r.Warning, "links")
			n.holds(changedConf.with(tree{"other": file(oldText)}))
			return
		}
		n.holds(changedConf.with(tree{"other": file(newText)}))
	}},
}

var appending = []behaviour{
	changes("a line", conf, tool("write_file", args{"path": "conf", "content": "more\n", "append": true}),
		tree{"conf": file(oldText + "more\n")}),
	changes("many packets", conf, tool("write_file", args{"path": "conf", "content": largeText, "append": true}),
		tree{"conf": file(oldText + largeText)}),
}

var inPlace = []behaviour{
	changes("a longer file", conf, tool("write_file", args{"path": "conf", "content": newText, "inPlace": true}),
		changedConf),
	changes("a shorter file", changedConf,
		tool("edit_file", args{"path": "conf", "oldText": "443", "newText": "80", "inPlace": true}), conf),
}

var arranging = []behaviour{
	changes("move a file", conf, tool("fs_mv", args{"oldPath": "conf", "newPath": oddName}),
		tree{"conf": gone, oddName: file(oldText)}),
	changes("move over a file", conf.with(tree{"new": file(newText)}),
		tool("fs_mv", args{"oldPath": "new", "newPath": "conf", "overwrite": true}),
		tree{"conf": file(newText), "new": gone}),
	changes("move a tree", project, tool("fs_mv", args{"oldPath": "src", "newPath": "dst"}),
		merged(removed(project), moved(project, "src", "dst"))),
	changes("copy a file", conf, tool("fs_cp", args{"srcPath": "conf", "destPath": "copy"}),
		tree{"copy": file(oldText)}),
	changes("copy into a directory", conf.with(tree{"d": directory}),
		tool("fs_cp", args{"srcPath": "conf", "destPath": "d"}), tree{"d/conf": file(oldText)}),
	changes("copy a tree", project, tool("fs_cp", args{"srcPath": "src", "destPath": "dst"}),
		moved(project, "src", "dst")),
	changes("remove a file", conf, tool("fs_rm", args{"path": "conf"}), removed(conf)),
	changes("remove a tree", project.with(conf), tool("fs_rm", args{"path": "src"}), removed(project)),
	changes("remove many files", manyFiles(150), tool("fs_rm", args{"path": "many"}), removed(manyFiles(150))),
}

// Some servers expand, filter or encode such names.
var oddNames = []behaviour{
	livesAndDies("~root"),
	livesAndDies("a*"),
	livesAndDies(" a"),
	livesAndDies(`a\b`),
	livesAndDies("%u%41"),
	livesAndDies("A"),
	livesAndDies(strings.Repeat("n", 255)),
}

// livesAndDies creates, edits, reads and removes a file, beside one that a
// server might take it for.
func livesAndDies(name string) behaviour {
	return behaviour{fmt.Sprintf("%.10s", name), func(n *node) {
		neighbour := tree{"a": file("neighbour")}
		n.plant(neighbour)
		n.do(write(name, oldText))
		n.do(edit(name, "80", "443"))
		n.holds(neighbour.with(tree{name: file(newText)}))
		wantEqual(n.t, "content", n.call("read_file", args{"path": name}).Content, newText)
		n.call("fs_rm", args{"path": name})
		n.holds(neighbour)
	}}
}

var harmful = []behaviour{
	refuses("a missing file", nil, tool("read_file", args{"path": "none"}), "not_found"),
	refuses("a missing directory", nil, write("none/f", "x"), "not_found"),
	refuses("an edit that does not match", conf, edit("conf", "absent", "x"), "no_match"),
	refuses("a move over a file", conf.with(tree{"new": file(newText)}),
		tool("fs_mv", args{"oldPath": "new", "newPath": "conf"}), "file_exists"),
	refuses("a copy over a file", conf.with(tree{"new": file(newText)}),
		tool("fs_cp", args{"srcPath": "new", "destPath": "conf"}), "file_exists"),
	refuses("a write over a directory", project, write("src", "x"), "not_regular_file"),
	refuses("a move over a directory", project.with(tree{"d": directory}),
		tool("fs_mv", args{"oldPath": "src", "newPath": "d", "overwrite": true}), "file_exists"),
	refuses("a directory over a file", conf, tool("fs_mkdir", args{"path": "conf"}), "file_exists"),
	refuses("an upload over a file", conf, uploadOnStdio("conf", newText, false), "file_exists"),
}

var linked = conf.with(project).with(tree{"to-file": link("conf"), "to-dir": link("src"), "to-none": link("none")})

var links = []behaviour{
	reads("read through one", linked, args{"path": "to-dir/a"}, "a"),
	changes("edit through one", linked, edit("to-file", "80", "443"), changedConf),
	changes("write through one", linked, write("to-file", newText), changedConf),
	changes("remove one to a file", linked, tool("fs_rm", args{"path": "to-file"}), tree{"to-file": gone}),
	changes("remove one to a directory", linked, tool("fs_rm", args{"path": "to-dir"}), tree{"to-dir": gone}),
	changes("remove one to nothing", linked, tool("fs_rm", args{"path": "to-none"}), tree{"to-none": gone}),
	changes("remove a tree that holds some", linked.with(linkFarm), tool("fs_rm", args{"path": "farm"}),
		removed(linkFarm)),
	changes("remove a file through one", linked, tool("fs_rm", args{"path": "to-dir/a"}), tree{"src/a": gone}),
	changes("remove a loop", tree{"loop": link("loop")}, tool("fs_rm", args{"path": "loop"}), tree{"loop": gone}),
	refuses("move a file over one to nothing", linked, tool("fs_mv", args{"oldPath": "conf", "newPath": "to-none"}),
		"file_exists"),
	refuses("upload over one", linked, uploadOnStdio("to-file", newText, true), "not_regular_file"),
	{"a listing shows them", func(n *node) {
		n.plant(tree{"d": directory, "to-d": link("d")})
		listed := n.call("fs_ls", args{"path": "."}).Files
		wantEqual(n.t, "entries", len(listed), 2)
		for _, f := range listed {
			wantEqual(n.t, f.Name+" is a directory", f.IsDir, f.Name == "d")
		}
	}},
	{"one to a private key asks", func(n *node) {
		n.plant(tree{".ssh": directory, ".ssh/id_ed25519": file("private"), "notes": link(".ssh/id_ed25519")})
		asked := false
		client := n.stdio.Answering(func(string) bool {
			asked = true
			return true
		})
		n.do(func(n *node) (reply, error) {
			return reply{}, client.Call(n.t.Context(), "xops_read_file", n.complete(args{"path": "notes"}), nil)
		})
		wantEqual(n.t, "asked", asked, true)
	}},
}

var linkFarm = tree{
	"farm":      directory,
	"farm/dir":  link("../src"),
	"farm/file": link("../conf"),
	"farm/own":  file("own"),
	"farm/near": link("own"),
}

var movingLinks = []behaviour{
	changes("to a file", linked, tool("fs_mv", args{"oldPath": "to-file", "newPath": "moved"}),
		tree{"to-file": gone, "moved": link("conf")}),
	changes("to a directory", linked, tool("fs_mv", args{"oldPath": "to-dir", "newPath": "moved"}),
		tree{"to-dir": gone, "moved": link("src")}),
}

var movingOverLinks = []behaviour{
	changes("to a file", linked.with(tree{"new": file(newText)}),
		tool("fs_mv", args{"oldPath": "new", "newPath": "to-file", "overwrite": true}),
		tree{"new": gone, "to-file": file(newText)}),
}

var copyingLinks = []behaviour{
	changes("relative ones", linked.with(linkFarm), tool("fs_cp", args{"srcPath": "farm", "destPath": "copy"}),
		moved(linkFarm, "farm", "copy")),
}

var modes = []behaviour{
	changes("an edit keeps a script's", tree{"conf": file(oldText).chmod(0o750)}, edit("conf", "80", "443"),
		tree{"conf": file(newText).chmod(0o750)}),
	changes("a write keeps a private file's", tree{"conf": file(oldText).chmod(0o600)}, write("conf", newText),
		tree{"conf": file(newText).chmod(0o600)}),
	changes("a write keeps a shared file's", tree{"conf": file(oldText).chmod(0o664)}, write("conf", newText),
		tree{"conf": file(newText).chmod(0o664)}),
	changes("a copy of a private file is private", tree{"conf": file(oldText).chmod(0o600)},
		tool("fs_cp", args{"srcPath": "conf", "destPath": "copy"}), tree{"copy": file(oldText).chmod(0o600)}),
}

var privateFiles = []behaviour{
	changes("a new secret", nil, write(".env", "A=1\n"), tree{".env": file("A=1\n").chmod(0o600)}),
}

var rootsFiles = tree{"etc": directory.ofRoot(), "etc/conf": file(oldText).chmod(0o600).ofRoot()}

var permissions = []behaviour{
	refuses("a read", rootsFiles, tool("read_file", args{"path": "etc/conf"}), "permission_denied"),
	refuses("a write", rootsFiles, write("etc/new", "x"), "permission_denied"),
	refuses("a removal", rootsFiles, tool("fs_rm", args{"path": "etc/conf"}), "permission_denied"),
	refuses("an upload", rootsFiles, uploadOnStdio("etc/new", "x", false), "permission_denied"),
	refuses("preparing a download", rootsFiles,
		prepareOnly("prepare_download", args{"remotePath": "etc/conf"}), "permission_denied"),
	refuses("preparing an upload", rootsFiles,
		prepareOnly("prepare_upload", uploadArgs("etc/new", "x", false)), "permission_denied"),
}

var sudoFiles = []behaviour{
	reads("a read", rootsFiles, args{"path": "etc/conf", "sudo": true}, oldText),
	changes("an edit, with a password", rootsFiles,
		tool("edit_file", args{"nodeID": "asked", "path": "etc/conf", "oldText": "80", "newText": "443", "sudo": true}),
		tree{"etc/conf": file(newText).chmod(0o600).ofRoot()}),
	changes("an edit keeps the owner", conf,
		tool("edit_file", args{"path": "conf", "oldText": "80", "newText": "443", "sudo": true}), changedConf),
	changes("a removal", rootsFiles, tool("fs_rm", args{"path": "etc", "sudo": true}), removed(rootsFiles)),
}
