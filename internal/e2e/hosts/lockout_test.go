//go:build linux

package hosts

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"xops/internal/base/shellquote"
	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

const (
	nodeAddress    = "192.0.2.2" // on the test's own wire
	confirmSeconds = 4
)

// A space is namespaces that last as long as the test, with all that runs in them.
type space struct {
	t   *testing.T
	pid int
}

func newSpace(t *testing.T) space {
	const init = "ip link set lo up && echo up && cat"
	holder := exec.Command("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", init)
	keep, err := holder.StdinPipe()
	check(t, err)
	said, err := holder.StdoutPipe()
	check(t, err)
	check(t, holder.Start())
	t.Cleanup(func() {
		keep.Close()
		holder.Wait()
	})
	if line, _ := bufio.NewReader(said).ReadString('\n'); line != "up\n" {
		sshtest.Lacks(t, "network namespaces")
	}
	return space{t: t, pid: holder.Process.Pid}
}

func (s space) enterNetwork() []string {
	return []string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", s.pid)}
}

func (s space) enter() []string {
	spaces := fmt.Sprintf("/proc/%d/ns/", s.pid)
	return append(s.enterNetwork(), "--mount="+spaces+"mnt", "--pid="+spaces+"pid_for_children")
}

func (s space) sh(enter []string, script string) string {
	s.t.Helper()
	argv := slices.Concat(enter, []string{"sh", "-ec", script})
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

// An island is a gateway and a node with a real sshd, each in a network of its own, and a wire between them.
type island struct {
	t       *testing.T
	node    space
	host    *sshtest.Host
	gateway *e2e.Gateway
	server  *e2e.Server
	nft     string
	seconds int // of confirmSeconds
}

func newIsland(t *testing.T) *island {
	if os.Getuid() != 0 {
		t.Skip("this test needs root, for networks of its own")
	}
	i := &island{t: t, nft: sshtest.Need(t, "nft"), node: newSpace(t), seconds: confirmSeconds}
	near := newSpace(t)
	near.sh(near.enterNetwork(), fmt.Sprintf("ip link add name near type veth peer name far netns %d\n", i.node.pid)+
		"ip address add 192.0.2.1/24 dev near; ip link set near up")
	i.node.sh(i.node.enter(), "ip address add "+nodeAddress+"/24 dev far; ip link set far up")

	dir := t.TempDir()
	var err error
	i.host, err = sshtest.StartOpenSSH(dir, i.node.enter(), "ListenAddress "+nodeAddress, "PidFile "+dir+"/sshd.pid")
	check(t, err)
	t.Cleanup(i.host.Close)
	t.Cleanup(func() { showLogs(t, i.host) })

	inside := filepath.Join(t.TempDir(), "xops")
	script := "#!/bin/sh\nexec " + shellquote.Quote(append(near.enterNetwork(), binary)...) + ` "$@"`
	near.sh(nil, "printf %s "+shellquote.Quote(script)+" >"+inside+"; chmod +x "+inside)
	config := "nodes:\n" + strings.Replace(i.host.YAML("web"), "127.0.0.1", nodeAddress, 1)
	i.gateway, err = e2e.Install(inside, t.TempDir(), config)
	check(t, err)
	i.startServer()

	// No rule is loaded unless commands are seen to run in the node's own network.
	wantEqual(t, "the network of commands", i.run("readlink /proc/self/ns/net"), i.node.sh(i.node.enter(), "readlink /proc/self/ns/net"))
	if t.Failed() {
		t.FailNow()
	}
	return i
}

func (i *island) startServer() {
	server, err := i.gateway.Stdio()
	check(i.t, err)
	server.Form = e2e.Yes
	i.t.Cleanup(server.Kill)
	i.server = server
}

func (i *island) run(command string) string {
	i.t.Helper()
	var r reply
	check(i.t, i.server.Call(i.t.Context(), "xops_ssh_run", args{"nodeID": "web", "command": command}, &r))
	return r.Output
}

// state is all that a lock-out below changes.
func (i *island) state() string {
	return i.node.sh(i.node.enter(), fmt.Sprintf("%s list ruleset; ls %s; cat %s/sshd_config", i.nft, i.host.Home, i.host.Dir))
}

func (i *island) awaitTidy() {
	i.await("an empty temporary directory", func() bool {
		left, _ := os.ReadDir(i.host.Temp)
		return len(left) == 0
	})
}

func (i *island) await(what string, done func() bool) {
	i.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			i.t.Fatalf("%s never came about; the node has:\n%s", what, i.state())
		}
	}
}

func (i *island) firewall(rule string) []args {
	rules := "table inet wall {\n chain in {\n type filter hook input priority 0\n " + rule + "\n }\n}\n"
	path := i.host.Local("wall.nft")
	return []args{
		{"action": "write", "path": path, "content": rules},
		{"action": "run", "command": i.nft + " -f " + path + " && touch " + i.host.Dir + "/loaded", "undoCommand": i.nft + " flush ruleset"},
	}
}

func (i *island) sshdSetting(line string) []args {
	reload := "kill -HUP $(cat " + i.host.Dir + "/sshd.pid)"
	return []args{
		{"action": "edit", "path": i.host.Dir + "/sshd_config", "oldText": "UsePAM no", "newText": "UsePAM no\n" + line},
		{"action": "run", "command": reload + " && touch " + i.host.Dir + "/loaded", "undoCommand": reload},
	}
}

func (i *island) apply(steps []args) (r changeReply, err error) {
	call := args{"nodeID": "web", "steps": steps, "confirmSeconds": i.seconds, "waitSeconds": 120}
	err = i.server.Call(i.t.Context(), "xops_apply", call, &r)
	return r, err
}

func (i *island) xops(words ...string) string {
	i.t.Helper()
	out, err := i.gateway.Command(words...).CombinedOutput()
	if err != nil {
		i.t.Fatalf("xops %q: %v: %s", words, err, out)
	}
	return string(out)
}

var lockOuts = map[string]func(*island) []args{
	"a firewall that drops all":     func(i *island) []args { return i.firewall("meta l4proto tcp drop") },
	"a firewall against new logins": func(i *island) []args { return i.firewall("tcp flags == syn drop") },
	"an sshd that denies the user":  func(i *island) []args { return i.sshdSetting("DenyUsers " + i.host.User) },
	"an sshd that takes no keys":    func(i *island) []args { return i.sshdSetting("PubkeyAuthentication no") },
}

// together runs subtests that mostly wait, however few cores there are.
func together(t *testing.T, tests map[string]func(*island) []args, test func(*island, []args)) {
	needHosts(t)
	t.Parallel()
	var all sync.WaitGroup
	for name, steps := range tests {
		all.Go(func() {
			t.Run(name, func(t *testing.T) {
				i := newIsland(t)
				test(i, steps(i))
			})
		})
	}
	all.Wait()
}

func TestHostsThatAreCutOffRollThemselvesBack(t *testing.T) {
	together(t, lockOuts, func(i *island, steps []args) {
		before := i.state()
		r, err := i.apply(steps)
		check(i.t, err)
		i.t.Logf("%+v", r)
		wantEqual(i.t, "outcome", r.Status+" "+r.state(), "failed rolled_back")
		wantText(i.t, r.Results[0].Error, "not_confirmed")
		wantEqual(i.t, "the node", i.state(), before)
		i.awaitTidy()
		i.startServer()
		wantEqual(i.t, "a new login", i.run("echo in"), "in\n")
	})
}

func TestHostsStopTheStepThatCutsThemOff(t *testing.T) {
	slow := func(i *island) []args {
		steps := i.firewall("meta l4proto tcp drop")
		steps[1]["command"] = steps[1]["command"].(string) + " && sleep 600 && touch " + i.host.Local("late")
		return steps
	}
	together(t, map[string]func(*island) []args{"a slow firewall": slow}, func(i *island, steps []args) {
		before := i.state()
		r, err := i.apply(steps)
		check(i.t, err)
		wantEqual(i.t, "outcome", r.Status+" "+r.state(), "failed rolled_back")
		wantText(i.t, r.Results[0].Error, "not_confirmed")
		wantEqual(i.t, "the node", i.state(), before)
		wantEqual(i.t, "the step is running", strings.Contains(i.node.sh(i.node.enter(), "ps ax"), "sleep 600"), false)
	})
}

func TestHostsRollThemselvesBackWithTheGatewayKilled(t *testing.T) {
	together(t, lockOuts, func(i *island, steps []args) {
		before := i.state()
		i.applyUntilKilled(append(steps, args{"action": "run", "command": "sleep 1"}))
		if i.state() == before {
			i.t.Fatal("the change was gone before the gateway was")
		}
		i.await("the rollback", func() bool { return i.state() == before })

		id := changeID.FindString(i.xops("changes", "list"))
		i.await("the truth in the journal", func() bool { return strings.Contains(i.xops("changes", "show", id, "--check"), "web: rolled_back") })
		wantText(i.t, i.xops("changes", "show", id), "web: rolled_back")
		i.startServer()
		wantEqual(i.t, "a new login", i.run("echo in"), "in\n")
	})
}

func TestHostsLoseTheirGuardToAnUndo(t *testing.T) {
	harmless := func(i *island) []args { return i.firewall("tcp dport 23 drop") }
	together(t, map[string]func(*island) []args{"a firewall": harmless}, func(i *island, steps []args) {
		before := i.state()
		i.seconds = 600
		i.applyUntilKilled(append(steps, args{"action": "run", "command": "sleep 1"}))
		i.startServer()
		id := changeID.FindString(i.xops("changes", "list"))
		wantText(i.t, i.xops("changes", "show", id, "--check"), "web: unknown", "about to roll itself back")
		var r changeReply
		check(i.t, i.server.Call(i.t.Context(), "xops_undo", args{"changeID": id}, &r))
		wantEqual(i.t, "the node", r.Status+i.state(), "success"+before)
		i.awaitNoWatcher()
	})
}

func TestHostsRunNoUndoCommandAgainAfterTheirOwnRollback(t *testing.T) {
	once := func(i *island) []args {
		steps := i.firewall("meta l4proto tcp drop")
		steps[1]["undoCommand"] = i.nft + " delete table inet wall" // which fails the second time
		return steps
	}
	together(t, map[string]func(*island) []args{"a firewall": once}, func(i *island, steps []args) {
		before := i.state()
		i.applyUntilKilled(append(steps, args{"action": "run", "command": "sleep 1"}))
		i.await("the rollback", func() bool { return i.state() == before })
		i.startServer()
		id := changeID.FindString(i.xops("changes", "list"))
		var r changeReply
		check(i.t, i.server.Call(i.t.Context(), "xops_undo", args{"changeID": id}, &r))
		wantEqual(i.t, "the node", r.Status+i.state(), "success"+before)
		wantText(i.t, i.xops("changes", "show", id), "web: rolled_back")
	})
}

func (i *island) applyUntilKilled(steps []args) {
	server := i.server
	go server.Call(i.t.Context(), "xops_apply", args{"nodeID": "web", "steps": steps, "confirmSeconds": i.seconds}, nil)
	i.await("the change", func() bool {
		_, err := os.Stat(i.host.Dir + "/loaded")
		return err == nil
	})
	server.Kill()
}

func (i *island) awaitNoWatcher() {
	i.await("the watcher's end", func() bool { return !strings.Contains(i.node.sh(i.node.enter(), "ps axww"), ".xops-guard") })
}

var changeID = regexp.MustCompile(`\b[0-9a-f]{12,}\b`)

func TestHostsThatStayOpenKeepTheirChange(t *testing.T) {
	harmless := map[string]func(*island) []args{
		"a firewall": func(i *island) []args { return i.firewall("tcp dport 23 drop") },
		"sshd, and a step that outlasts the time": func(i *island) []args {
			return append(i.sshdSetting("DenyUsers nobody"), args{"action": "run", "command": fmt.Sprint("sleep ", confirmSeconds+2)})
		},
	}
	together(t, harmless, func(i *island, steps []args) {
		before := i.state()
		r, err := i.apply(steps)
		check(i.t, err)
		wantEqual(i.t, "outcome", r.Status+" "+r.state(), "success applied")
		i.awaitTidy()
		i.awaitNoWatcher()
		if i.state() == before {
			i.t.Error("the change is gone")
		}
	})
}
