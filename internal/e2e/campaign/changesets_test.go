//go:build linux

package campaign

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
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
)

const changeClients = 4

var wantStride = flag.Int64("stride", 0, "packets from one chosen point of a change set to the next (default 23; 1 with XOPS_LONG=1)")

// versions are what a change set finds at each path, and what it leaves.
var versions = map[string][2]string{
	"edited":  {"-rw-r--r-- one\n", "-rw-r--r-- two\n"},
	"written": {"-rw-r----- old\n", "-rw------- new\n"},
	"made":    {"", "-rw-r--r-- made\n"},
	"removed": {"-rwxr-x--- doomed\n", ""},
	"link":    {"-> edited", "-> written"},
}

const (
	isOld = 0
	isNew = 1
)

// A changeSet is one call of xops_apply on a real sshd, in a folder of its own.
type changeSet struct {
	dir   string
	fails bool // its last step
	id    string
	told  string // the node's state, if the client got one
}

func (s *changeSet) plant() error {
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return err
	}
	for name, mode := range map[string]os.FileMode{"edited": 0o644, "written": 0o640, "removed": 0o750} {
		_, content, _ := strings.Cut(versions[name][isOld], " ")
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), mode); err != nil {
			return err
		}
	}
	return os.Symlink("edited", filepath.Join(s.dir, "link"))
}

func (s *changeSet) steps() []e2e.Args {
	return []e2e.Args{
		{"action": "edit", "path": s.dir + "/edited", "oldText": "one", "newText": "two"},
		{"action": "write", "path": s.dir + "/written", "content": "new\n", "mode": "0600"},
		{"action": "write", "path": s.dir + "/made", "content": "made\n", "mode": "0644"},
		{"action": "run", "command": "echo >>" + s.dir + ".ran", "undoCommand": "echo >>" + s.dir + ".undone"},
		{"action": "link", "path": s.dir + "/link", "target": "written"},
		{"action": "remove", "path": s.dir + "/removed"},
		{"action": "run", "command": fmt.Sprint(!s.fails)},
	}
}

// version returns isOld, isNew, or -1 for a path that is damaged.
func (s *changeSet) version(name string) int {
	path := filepath.Join(s.dir, name)
	var now string
	if target, err := os.Readlink(path); err == nil {
		now = "-> " + target
	} else if info, err := os.Stat(path); err == nil {
		content, _ := os.ReadFile(path)
		now = info.Mode().String() + " " + string(content)
	}
	both := versions[name]
	return slices.Index(both[:], now)
}

// times counts the runs of the command (".ran") or of its undoCommand (".undone").
func (s *changeSet) times(which string) int {
	lines, _ := os.ReadFile(s.dir + which)
	return len(lines)
}

// A journalled is a change as `xops changes` prints it.
type journalled struct {
	ChangeID, Reason string
	Results          []struct{ State string }
	Findings         []struct{ Notes []string }
}

// judge returns what is untrue in the journal's word, which is empty for a change that has none.
func (s *changeSet) judge(j journalled) (untrue []string) {
	state := "skipped"
	if j.Results != nil {
		state = j.Results[0].State
	}
	wantThat := func(holds bool, format string, args ...any) {
		if !holds {
			untrue = append(untrue, fmt.Sprintf(format, args...))
		}
	}
	var notes []string
	for _, finding := range j.Findings {
		notes = append(notes, finding.Notes...)
	}
	for name := range versions {
		version := s.version(name)
		isSaid := func(word string) bool {
			prefix := fmt.Sprintf("%q is %s:", filepath.Join(s.dir, name), word)
			return slices.ContainsFunc(notes, func(note string) bool { return strings.HasPrefix(note, prefix) })
		}
		want := isOld
		if state == "applied" || state == "unknown" && isSaid("new") {
			want = isNew
		}
		wantThat(version == want || state == "rollback_failed" && version >= 0, "%s is at version %d, want %d", name, version, want)
	}
	ran, undone := s.times(".ran"), s.times(".undone")
	switch state {
	case "applied":
		wantThat(ran == 1 && undone == 0 && !s.fails, "it counts as applied")
	case "rolled_back":
		wantThat(ran == undone, "it counts as rolled back")
	case "skipped":
		wantThat(ran == 0, "it counts as skipped")
	}
	wantThat(ran <= 1 && undone <= 1, "the command ran %d times, and its undoCommand %d times", ran, undone)
	wantThat(s.told == "" || s.told == "unknown" || s.told == state, "the client was told %s", s.told)
	return untrue
}

// TestHostsEndAsTheJournalSays cuts links and kills the service under change sets,
// their rollbacks and their undos. Then each file must be old or new, as the journal
// says, and an undo must bring back all that is old.
func TestHostsEndAsTheJournalSays(t *testing.T) {
	kills, stride := cmp.Or(*wantKills, 3), cmp.Or(*wantStride, 23)
	switch {
	case os.Getenv("XOPS_LONG") != "":
		kills, stride = cmp.Or(*wantKills, 100), cmp.Or(*wantStride, 1)
	case os.Getenv("XOPS_HOSTS") == "":
		t.Skip("set XOPS_HOSTS=1 to break change sets on a real sshd")
	}
	c := newChangeCampaign(t)
	c.breakAtEachPoint(stride)
	c.stormOfChanges(kills)

	// A command that a killed service had started may take a moment to end.
	var journal map[string]journalled
	var untrue []string
	eventually(func() bool {
		journal = c.checkedJournal()
		untrue = nil
		for _, s := range c.sets {
			for _, what := range s.judge(journal[s.dir]) {
				untrue = append(untrue, fmt.Sprintf("%s: %s; the journal: %+v", s.dir, what, journal[s.dir]))
			}
		}
		return untrue == nil
	})
	for _, what := range untrue {
		t.Error(what)
	}
	for _, s := range c.sets {
		c.undoAndJudge(s, journal[s.dir])
	}
	t.Logf("seed %d: %d change sets\n%s", *seed, len(c.sets), &c.tally)
	if c.tally.get("ended applied") == 0 || c.tally.get("ended rolled_back") == 0 {
		t.Error("want some changes applied, and some rolled back")
	}
}

// A changeCampaign has two nodes, which are one sshd behind two links.
type changeCampaign struct {
	*campaign

	mu   sync.Mutex
	sets []*changeSet
}

func newChangeCampaign(t *testing.T) *changeCampaign {
	c := &campaign{t: t, faults: rand.New(rand.NewPCG(*seed, changeClients))}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	c.check(err)
	c.remote = filepath.Join(dir, "remote")
	c.check(os.Mkdir(c.remote, 0o700))
	host := sshtest.OpenSSH(t)
	config := "nodes:\n"
	for i, roundTrip := range []time.Duration{0, 4 * time.Millisecond} {
		c.links = append(c.links, sshtest.Via(t, host, roundTrip, 0))
		config += c.links[i].YAML(fmt.Sprint("n", i))
	}
	c.gateway, err = e2e.Install(c.build(dir), filepath.Join(dir, "home"), config)
	c.check(err)
	c.web = &service{gateway: c.gateway}
	c.check(c.web.start())
	t.Cleanup(func() { c.web.now.Kill() })
	return &changeCampaign{campaign: c}
}

func (c *changeCampaign) call(tool string, args e2e.Args, out any) error {
	return (&client{campaign: c.campaign, service: c.web}).call(e2e.Yes, tool, args, out)
}

// apply makes one change set, and notes what the client was told.
func (c *changeCampaign) apply(node int, fails bool) *changeSet {
	c.mu.Lock()
	s := &changeSet{dir: filepath.Join(c.remote, fmt.Sprint("set", len(c.sets))), fails: fails}
	c.sets = append(c.sets, s)
	c.mu.Unlock()
	if err := s.plant(); err != nil {
		c.t.Error(err)
	}
	var result struct {
		ChangeID string
		Results  []struct{ State string }
	}
	err := c.call("apply", e2e.Args{"nodeID": fmt.Sprint("n", node), "reason": s.dir, "steps": s.steps()}, &result)
	switch {
	case err == nil && len(result.Results) == 1:
		s.id = result.ChangeID
		s.told = result.Results[0].State
	case err != nil && claimOf(err) == refused:
		s.told = "skipped"
	}
	return s
}

// breakAtEachPoint lets ever more pieces of data pass before the fault, until the work ends first.
func (c *changeCampaign) breakAtEachPoint(stride int64) {
	const node = 1 // whose delay gathers the requests of one round trip
	link := c.links[node]
	faults := map[string]func(){
		"cuts": link.Cut,
		"kills": func() {
			if err := c.web.restart(true, func() {}); err != nil {
				c.t.Error(err)
			}
		},
	}
	for name, fault := range faults {
		for _, ofUndo := range []bool{false, true} {
			for passed := c.faults.Int64N(stride); ; passed += stride {
				s := c.apply(node, false) // which also logs in again
				callOff := link.AtChunk(passed, fault)
				if ofUndo {
					s.told = ""
					c.call("undo", e2e.Args{"changeID": s.id}, new(struct{})) // the journal will tell
				} else {
					c.apply(node, true)
				}
				if callOff() {
					break
				}
				c.tally.add(name + " at a chosen point")
			}
		}
	}
}

// stormOfChanges has several clients at work during the faults.
func (c *changeCampaign) stormOfChanges(kills int64) {
	began := time.Now()
	c.apply(0, false)
	span := int64(time.Since(began)) * changeClients // so that faults fall all over a change, on any machine

	var over atomic.Bool
	var working sync.WaitGroup
	defer working.Wait()
	defer over.Store(true)
	for i := range changeClients {
		choices := rand.New(rand.NewPCG(*seed, uint64(i)))
		working.Go(func() {
			for !over.Load() {
				c.apply(choices.IntN(len(c.links)), choices.IntN(2) == 0)
			}
		})
	}
	for range kills {
		time.Sleep(time.Duration(c.faults.Int64N(span)))
		c.links[c.faults.IntN(len(c.links))].Cut()
		c.tally.add("cuts")
		time.Sleep(time.Duration(c.faults.Int64N(span)))
		c.check(c.web.restart(true, func() {}))
		c.tally.add("kills")
	}
}

func (c *changeCampaign) xopsJSON(into any, args ...string) {
	cmd := c.gateway.Command(append(args, "--json")...)
	stderr := new(strings.Builder)
	cmd.Stderr = stderr
	out, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("xops %q: %v: %s", args, err, stderr)
	}
	c.check(json.Unmarshal(out, into))
}

// checkedJournal returns the changes by their folder, after a check of each that is unknown.
func (c *changeCampaign) checkedJournal() map[string]journalled {
	var all []journalled
	c.xopsJSON(&all, "changes", "list")
	byDir := map[string]journalled{}
	for _, j := range all {
		if j.Reason != "" && j.Results[0].State == "unknown" { // an undo has no reason
			c.xopsJSON(&j, "changes", "show", j.ChangeID, "--check")
		}
		byDir[j.Reason] = j
	}
	return byDir
}

func (c *changeCampaign) undoAndJudge(s *changeSet, j journalled) {
	if j.Results == nil {
		c.tally.add("ended with no journal")
		return
	}
	state := j.Results[0].State
	c.tally.add("ended " + state)
	if state != "rolled_back" && state != "skipped" {
		var result struct {
			Status  string
			Results json.RawMessage
		}
		err := c.call("undo", e2e.Args{"changeID": j.ChangeID}, &result)
		if result.Status != "success" && code(err) != "cannot_undo" { // which is for one that has left nothing
			c.t.Errorf("the undo of %s, which is %s, gave %s (%v)", s.dir, state, result.Results, err)
		}
	}
	for name := range versions {
		if s.version(name) != isOld {
			c.t.Errorf("%s/%s is not old after the undo; it was %s", s.dir, name, state)
		}
	}
	if s.times(".undone") < s.times(".ran") {
		c.t.Errorf("the command of %s was not undone; it was %s", s.dir, state)
	}
	if left, _ := filepath.Glob(s.dir + "/.xops-*"); left != nil {
		c.t.Errorf("%q is left; the change was %s: %+v", left, state, j)
	}
}
