package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

const changedNodes = 20

var changedFiles = []string{"app.conf", "db.conf", "log.conf"}

func settingsWith(version int) string {
	return strings.Repeat("# a comment, as most of such a file is\n", 50) + fmt.Sprintf("version = %d\n", version)
}

func editTo(name string, version int) e2e.Args {
	return e2e.Args{"path": name, "oldText": fmt.Sprintf("version = %d\n", version-1), "newText": fmt.Sprintf("version = %d\n", version)}
}

// smallEdit has no peer: its measure is the link's round trip.
func smallEdit(l *lab) {
	node := l.link(l.host, roundTrip, 0).YAML("n")
	for _, way := range []struct{ name, settings string }{
		{"where no approval is needed", "guardrail: {approval_threshold: dangerous}\n"},
		{"in the two calls of a 2026 form", ""},
	} {
		name := filepath.Join(l.folder(), "app.conf")
		check(os.WriteFile(name, []byte(settingsWith(0)), 0o644))
		g := l.serve("stdio", node+way.settings)
		version := 0
		edit := func() {
			version++
			g.call("edit_file", editTo(name, version))
		}
		edit()
		took := backToBack(11, edit)()
		insist(string(must(os.ReadFile(name))) == settingsWith(version), "the edits did not all arrive")
		row("Warm `edit_file` of 2 kB, "+way.name, millis(took), fmt.Sprintf("%.1f round trips", took.Seconds()/roundTrip.Seconds()), "")
	}
}

// A farm is nodes that each have an sshd and a home of their own, with the same files in it.
type farm struct {
	hosts   []*sshtest.Host
	version int
}

func (l *lab) farm() *farm {
	f := &farm{}
	for range changedNodes {
		h := l.link(l.sshdAtHome(), roundTrip, 0)
		for _, name := range changedFiles {
			check(os.WriteFile(h.Local(name), []byte(settingsWith(0)), 0o644))
		}
		f.hosts = append(f.hosts, h)
	}
	return f
}

// sshdAtHome starts SFTP in the host's own home, so that one relative path names a file of each node.
func (l *lab) sshdAtHome() *sshtest.Host {
	dir := l.folder()
	h := must(sshtest.StartOpenSSH(dir, nil, "Subsystem sftp internal-sftp -d "+filepath.Join(dir, "home")))
	l.undo = append(l.undo, h.Close)
	return h
}

// commands check the files, and leave a trace.
func (f *farm) commands() []string {
	return []string{fmt.Sprintf("grep -q 'version = %d' ~/app.conf", f.version), fmt.Sprintf("touch ~/reloaded-%d", f.version)}
}

// change times the step to the next version, and checks it on every node.
func (f *farm) change(apply func()) func() time.Duration {
	return func() time.Duration {
		f.version++
		took := timed(apply)
		for _, h := range f.hosts {
			must(os.Stat(h.Local(fmt.Sprint("reloaded-", f.version))))
			for _, name := range changedFiles {
				insist(string(must(os.ReadFile(h.Local(name)))) == settingsWith(f.version), "%s is not at version %d", h.Local(name), f.version)
			}
		}
		return took
	}
}

func (f *farm) steps() (steps []e2e.Args) {
	for _, name := range changedFiles {
		step := editTo("~/"+name, f.version)
		step["action"] = "edit"
		steps = append(steps, step)
	}
	for _, command := range f.commands() {
		steps = append(steps, e2e.Args{"action": "run", "command": command})
	}
	return steps
}

func (f *farm) playbook() string {
	text := "- hosts: all\n  gather_facts: false\n  tasks:\n"
	for _, name := range changedFiles {
		text += fmt.Sprintf("  - replace: {path: ~/%s, regexp: 'version = %d$', replace: 'version = %d'}\n", name, f.version-1, f.version)
	}
	for _, command := range f.commands() {
		text += "  - shell: " + strconv.Quote(command) + "\n"
	}
	return text
}

// ansible returns what runs the farm's playbook. Its connections are masters that
// the lab owns, which is what ControlPersist gives after a first run.
func (l *lab) ansible(f *farm) func() {
	dir := l.folder()
	inventory := ""
	for i, h := range f.hosts {
		options := strings.Join(l.master(l.route(h, nil)), " ")
		inventory += fmt.Sprintf("n%d ansible_host=n ansible_python_interpreter=/usr/bin/python3 ansible_remote_tmp=%s ansible_ssh_args=%q\n",
			i, h.Local(".ansible"), options+" -o ControlMaster=auto -o ControlPersist=60s")
	}
	check(os.WriteFile(filepath.Join(dir, "inventory"), []byte(inventory), 0o600))
	return func() {
		check(os.WriteFile(filepath.Join(dir, "play.yaml"), []byte(f.playbook()), 0o600))
		cmd := exec.CommandContext(l.ctx, "ansible-playbook", "--forks", strconv.Itoa(changedNodes), "-i", "inventory", "play.yaml")
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "LC_ALL=C.UTF-8", "ANSIBLE_PIPELINING=1"}
		output(cmd, "")
	}
}

func changeSets(l *lab) {
	smallEdit(l)
	f := l.farm()
	nodes := ""
	for i, h := range f.hosts {
		nodes += h.YAML(fmt.Sprint("n", i), "tags: [all]")
	}
	g := l.serve("HTTP", nodes)
	byDefault := f.change(func() { g.call("apply", e2e.Args{"tag": "all", "steps": f.steps()}) })
	inOneBatch := f.change(func() { g.call("apply", e2e.Args{"tag": "all", "steps": f.steps(), "batch": changedNodes}) })
	theirs := f.change(l.ansible(f))
	byDefault()
	theirs()
	t := medians(3, byDefault, inOneBatch, theirs)
	const peer = "`ansible-playbook`, pipelining, 20 forks"
	versus("Three edits and two commands on 20 warm nodes", t[0], peer, t[2])
	versus("The same with `batch: 20`", t[1], peer, t[2])
}
