//go:build linux

package campaign

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"xops/internal/e2e"
	"xops/sshx/sshtest"
	"xops/transfer"
)

var (
	seed      = flag.Uint64("seed", 1, "chooses the work and the faults, but not their timing")
	wantCalls = flag.Int64("calls", 0, "answered calls to make between kills (default 2,000; 100,000 with XOPS_LONG=1)")
	wantKills = flag.Int64("kills", 0, "times to kill the HTTP service (default 10; 500 with XOPS_LONG=1)")
)

const (
	clients      = 64
	stdioClients = 8 // of those; their process shares the audit log and the approvals
	patience     = 30 * time.Second

	longestRespite = 4 * time.Second // more than the gateway waits between two tries
)

type campaign struct {
	t       *testing.T
	gateway *e2e.Gateway
	ledger  *ledger
	tally   tally
	remote  string // the nodes' files
	nodes   []*node
	links   []*sshtest.Link
	configs [2]string // they differ in the address of one node

	web, stdio *service
	clients    []*client
	faults     *rand.Rand
}

func TestCampaign(t *testing.T) {
	calls, kills := cmp.Or(*wantCalls, 2000), cmp.Or(*wantKills, 10)
	if os.Getenv("XOPS_LONG") != "" {
		calls, kills = cmp.Or(*wantCalls, 100_000), cmp.Or(*wantKills, 500)
	}
	c, began, found := newCampaign(t), time.Now(), findings{}

	c.everyKindWorks()
	c.storm(func() {
		for c.tally.answered.Load() < calls || c.tally.get("kills") < kills {
			c.disturb(c.faults.Int64N(2*calls/kills + 1))
			if c.restart(); c.faults.IntN(50) == 0 {
				c.recoverTransfers()
			}
		}
	})
	c.recoverTransfers()

	// Leaks show only in a process that lives on.
	before := c.rest(nil)
	c.storm(func() { c.disturb(calls / 10) })
	c.everyKindWorks()
	c.dropJobs()
	after := c.rest(before)
	for i, s := range c.services() {
		t.Logf("idle (stdio: %t): %v; after the last storm: %v", s.stdio, before[i], after[i])
		found.judgeIdle(before[i], after[i])
	}
	c.recoverTransfers()

	audit, err := c.ledger.auditOf()
	c.check(err)
	for _, o := range c.ledger.ops {
		if o.path != "" {
			o.look()
		}
		found.judge(o, audit[o])
		found.judgeLitter(o)
		c.tally.add("ops " + []string{"refused", "unknown", "failed", "succeeded"}[o.told[o.nodes[0]]])
	}
	lines := found.judgeChain(c.ledger.auditLog)
	t.Logf("seed %d: %d ops, %d answered calls and %d audit lines in %s\n%s", *seed, len(c.ledger.ops), c.tally.answered.Load(), lines, time.Since(began).Round(time.Second), &c.tally)
	for check, list := range found {
		t.Errorf("%s, %d times:\n%s", check, len(list), strings.Join(list[:min(len(list), 5)], "\n"))
	}
	if !t.Failed() {
		t.Run("each check can fail", func(t *testing.T) { c.spoil(t, audit) })
	}
}

func (c *campaign) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// settings have room for 64 clients, and let logs rotate and records expire within a run.
const settings = `guardrail: {audit_max_bytes: 2000000}
mcp: {max_requests: 256, max_active_transfers: 16, max_transfers_per_target: 8, max_transfer_records: 16384,
  transfer_start_window: 4s, transfer_timeout: 8s, commit_timeout: 3s, transfer_retention: 16s}
nodes:
`

func newCampaign(t *testing.T) *campaign {
	c := &campaign{t: t, ledger: &ledger{}, faults: rand.New(rand.NewPCG(*seed, clients))}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	c.check(err)
	c.remote = filepath.Join(dir, "remote")
	c.check(os.Mkdir(c.remote, 0o700))

	config := settings
	for i, roundTrip := range []time.Duration{0, 0, time.Millisecond, 4 * time.Millisecond} {
		n := &node{id: fmt.Sprint("n", i), ledger: c.ledger, blind: i == 1}
		if i != 2 {
			n.program = sftpServer(t)
		}
		n.link = sshtest.Via(t, sshtest.InProcess(t, sshtest.Options{Exec: n.exec, SFTP: n.sftp}).Host, roundTrip, 0)
		c.nodes, c.links, config = append(c.nodes, n), append(c.links, n.link), config+n.link.YAML(n.id)
	}
	detour := sshtest.Via(t, c.links[0].Host, 0, 0)
	c.configs = [2]string{config, strings.Replace(config, c.links[0].YAML("n0"), detour.YAML("n0"), 1)}
	c.links = append(c.links, detour)

	c.gateway, err = e2e.Install(c.build(dir), filepath.Join(dir, "home"), config)
	c.check(err)
	c.ledger.auditLog = c.gateway.Path("audit.log")
	c.web, c.stdio = &service{gateway: c.gateway}, &service{gateway: c.gateway, stdio: true}
	for _, s := range c.services() {
		c.check(s.start())
		t.Cleanup(func() { s.now.Kill() })
	}
	for i := range clients {
		c.clients = append(c.clients, &client{campaign: c, Rand: rand.New(rand.NewPCG(*seed, uint64(i))), service: c.web})
		if i < stdioClients {
			c.clients[i].service = c.stdio
		}
	}
	return c
}

// sftpServer returns OpenSSH's, or "" where the campaign must do without.
func sftpServer(t *testing.T) string {
	program, err := sshtest.Find("/usr/lib/openssh/sftp-server")
	if err != nil && os.Getenv("CI") != "" {
		sshtest.Lacks(t, "sftp-server")
	}
	return program
}

func (c *campaign) services() []*service { return []*service{c.web, c.stdio} }

// build makes the binary with testdata/gauge.go added.
func (c *campaign) build(dir string) string {
	here, err := os.Getwd()
	c.check(err)
	overlay, _ := json.Marshal(struct{ Replace map[string]string }{map[string]string{
		filepath.Join(here, "../../../gauge.go"): filepath.Join(here, "testdata/gauge.go"),
	}})
	c.check(os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))
	binary, err := e2e.Build(dir, "-overlay", filepath.Join(dir, "overlay.json"))
	c.check(err)
	return binary
}

// everyKindWorks keeps a service that refuses everything from passing.
func (c *campaign) everyKindWorks() {
	for _, s := range c.services() {
		cl := &client{campaign: c, Rand: c.faults, service: s, calm: true}
		for _, k := range kinds {
			want := cmp.Or(map[string]claim{"cancelled job": failed}[k.name], succeeded)
			if k.name == "change as a query" {
				want = refused
			}
			cl.succeed(k, want)
		}
	}
}

// succeed tries again, since a call may yet find a connection that was cut.
func (c *client) succeed(k kind, want claim) {
	var o *op
	if !eventually(func() bool { o = c.do(k); return o.told[o.nodes[0]] == want }) {
		c.t.Fatalf("with nothing broken, %s (stdio: %t) ends as %v\n%s", k.name, c.service.stdio, o.told, &c.tally)
	}
}

// dropJobs has the services forget their finished jobs, whose output would
// otherwise hide a leak of up to 24 MiB.
func (c *campaign) dropJobs() {
	c.check(c.gateway.Configure(strings.Replace(c.configs[0], "mcp: {", "mcp: {max_jobs: 1, ", 1)))
	for _, s := range c.services() {
		c.check(s.now.Reload())
		cl := &client{campaign: c, Rand: c.faults, service: s, calm: true}
		cl.succeed(kind{name: "job", work: (*client).job}, succeeded)
	}
}

// storm has all clients work while faults runs.
func (c *campaign) storm(faults func()) {
	var over atomic.Bool
	var working sync.WaitGroup
	defer working.Wait()
	defer over.Store(true)
	for _, cl := range c.clients {
		working.Go(func() {
			for !over.Load() {
				cl.do(cl.pick())
			}
		})
	}
	faults()
}

// disturb cuts, freezes and reloads until so many more calls are answered.
func (c *campaign) disturb(calls int64) {
	for end := c.tally.answered.Load() + calls; c.tally.answered.Load() < end; {
		next := min(end, c.tally.answered.Load()+c.faults.Int64N(200))
		for deadline := time.Now().Add(patience); c.tally.answered.Load() < next; time.Sleep(time.Millisecond) {
			if c.t.Failed() || time.Now().After(deadline) {
				c.t.Fatalf("the clients have failed or stalled\n%s", &c.tally)
			}
		}
		if c.expireApprovals(); next == end {
			return
		}
		switch link, n := c.links[c.faults.IntN(len(c.links))], c.faults.IntN(10); {
		case n < 5:
			link.Cut()
			c.tally.add("cuts")
		case n < 7:
			link.Freeze()
			time.Sleep(time.Duration(c.faults.IntN(50)) * time.Millisecond)
			link.Cut()
			c.tally.add("freezes")
		default:
			c.check(c.gateway.Configure(c.configs[c.faults.IntN(2)]))
			c.check(cmp.Or(c.web.now.Reload(), c.stdio.now.Reload()))
			c.tally.add("reloads")
		}
	}
}

func (c *campaign) restart() {
	kill := c.faults.IntN(25) > 0
	c.check(c.web.restart(kill, func() {}))
	c.tally.add(map[bool]string{true: "kills", false: "stops"}[kill])
	if c.faults.IntN(4) == 0 {
		c.check(c.stdio.restart(true, func() {}))
		c.tally.add("kills of stdio")
	}
}

// expireApprovals stands in for the quarter of an hour after which requests
// expire. Without it, declined ones would soon leave no room for others.
func (c *campaign) expireApprovals() {
	records, _ := filepath.Glob(c.gateway.Path("approvals/*.json"))
	for _, name := range records {
		if info, err := os.Stat(name); err == nil && time.Since(info.ModTime()) > time.Second {
			os.Remove(name)
		}
	}
}

// quiet cuts every link, and waits until the nodes have done all they were sent.
func (c *campaign) quiet() {
	if !eventually(func() bool {
		for _, l := range c.links {
			l.Cut()
		}
		return !slices.ContainsFunc(c.nodes, func(n *node) bool { return n.busy.Load() > 0 })
	}) {
		c.t.Fatal("the nodes never came to rest")
	}
}

// rest measures the services without connections, once they hold no more than
// before or, without that, no longer change.
func (c *campaign) rest(before []usage) (now []usage) {
	for i, s := range c.services() {
		var last, u usage
		same, respite := 0, 20*time.Millisecond
		eventually(func() bool {
			var err error
			c.quiet()
			last = u
			u, err = s.now.measure()
			if c.check(err); before != nil {
				f := findings{}
				f.judgeIdle(before[i], u)
				if len(f) == 0 {
					return true
				}
				// A service that still has a spool to remove must log in again,
				// which it cannot do between two cuts in quick succession.
				time.Sleep(respite)
				respite = min(2*respite, longestRespite)
				return false
			}
			if same++; u.goroutines != last.goroutines || u.descriptors != last.descriptors {
				same = 0
			}
			return same == 5
		})
		now = append(now, u)
	}
	return now
}

// recoverTransfers does what the manual asks of an operator, with the service
// stopped. That must find the truth, and leave no temporary file of an HTTP upload.
func (c *campaign) recoverTransfers() {
	recover := func(args ...string) (reports []transfer.Report, err error) {
		cmd, stderr := c.gateway.Command(append([]string{"mcp", "recover"}, args...)...), new(strings.Builder)
		cmd.Stderr = stderr
		out, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("recover %q: %w: %s", args, err, stderr)
		}
		return reports, json.Unmarshal(out, &reports)
	}
	c.check(c.web.restart(false, func() {
		c.check(c.stdio.restart(false, c.quiet))
		reports, err := recover()
		c.check(err)
		for _, r := range reports {
			args, doubt := []string{"--id", r.Task.ID, "--reason", "campaign"}, r.Task.State == transfer.Unknown && !r.Task.Resolved
			if doubt {
				args = append(args, "--verify", "--resolve-unknown")
			}
			if r.Task.CleanupPending {
				args = append(args, "--cleanup")
			} else if !doubt {
				continue
			}
			var settled []transfer.Report
			for _, config := range c.configs { // a task is bound to one of them
				c.check(c.gateway.Configure(config))
				if settled, err = recover(args...); err == nil {
					break
				}
			}
			c.check(err)
			c.tally.add("tasks recovered")
			if o := c.ledger.find(r.Task.RemotePath); doubt && settled[0].MatchesExpected != (digestOf(o.path) == o.new) {
				o.lie("recovery found %+v", settled[0])
			}
		}
	}))
}

// A tally counts what happened.
type tally struct {
	answered atomic.Int64

	mu      sync.Mutex
	counts  map[string]int64
	samples map[string]string // one error for each code
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts, t.samples = map[string]int64{}, map[string]string{}
	}
	t.counts[what]++
}

func (t *tally) get(what string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[what]
}

func (t *tally) count(err error) {
	if err == nil || code(err) != "" {
		t.answered.Add(1)
	}
	if err != nil {
		what := "error " + cmp.Or(code(err), "without a result")
		t.add(what)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.samples[what] = err.Error()
	}
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var b strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&b, "%7d  %-34s%.400s\n", t.counts[what], what, t.samples[what])
	}
	return b.String()
}
