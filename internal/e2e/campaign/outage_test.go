//go:build linux

package campaign

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"xops/internal/e2e"
	"xops/sshx/sshtest"
	"xops/store"
)

// A mishap befalls a change at one step of its exchange with the node.
type mishap struct {
	name   string
	long   bool
	strike func(*trial)
}

var mishaps = []mishap{
	{name: "cut", strike: func(r *trial) { r.link.Cut() }},
	{name: "outage", strike: func(r *trial) { time.AfterFunc(500*time.Millisecond, r.link.Down()) }},
	{name: "kill", strike: (*trial).kill},
	{name: "kill and cut", strike: func(r *trial) { r.link.Cut(); r.kill() }},
	{name: "silence of 60 s", long: true, strike: func(r *trial) { time.AfterFunc(time.Minute, r.link.Silence()) }},
}

// A way is how a change is sent. The second has every gate that a start can have.
type way struct {
	name, account, stdin string
	sudo                 bool
}

var ways = []way{
	{name: "plain", account: "trusted"},
	{name: "sudo, password and stdin", account: "asked", stdin: "input\n", sudo: true},
}

// What can come of a trial. Anything else fails it.
const (
	endedTrue    = "ended with its true exit code and output"
	neverStarted = "never started, and said so"
	endedUnknown = "unknown"
)

// TestHostsChangesOutliveEveryMishap has each mishap strike before the first piece
// of data that a change puts on the link, then before the second, and so on.
func TestHostsChangesOutliveEveryMishap(t *testing.T) {
	isLong := os.Getenv("XOPS_LONG") != ""
	if os.Getenv("XOPS_HOSTS") == "" && !isLong {
		t.Skip("set XOPS_HOSTS=1 to run this test")
	}
	binary, err := e2e.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var count tally
	var series sync.WaitGroup
	hosts := map[string]*sshtest.Host{"OpenSSH": sshtest.Accounts(t), "Dropbear": sshtest.Dropbear(t)}
	for server, host := range hosts {
		for _, w := range ways {
			for _, m := range mishaps {
				if m.long && !isLong {
					continue
				}
				series.Go(func() {
					t.Run(server+"/"+w.name+"/"+m.name, func(t *testing.T) {
						atEveryStep(t, trial{binary: binary, host: host, way: w, mishap: m, count: &count})
					})
				})
			}
		}
	}
	series.Wait()

	t.Logf("\n%s", &count)
	if good, bad := count.get(endedTrue), count.get(endedUnknown); good == 0 || bad*99 > good {
		t.Errorf("%d changes ended true and %d unknown; want at least 99%% true", good, bad)
	}
	for server, host := range hosts {
		if !eventually(func() bool { return len(host.Spools()) == 0 }) {
			t.Errorf("%s has the spools %q, want none", server, host.Spools())
		}
	}
}

// atEveryStep goes on until a change is over before its mishap is due.
func atEveryStep(t *testing.T, like trial) {
	atOnce := int64(1)
	if like.mishap.long {
		atOnce = 24
	}
	var next atomic.Int64
	var isOver atomic.Bool
	var workers sync.WaitGroup
	for worker := range atOnce {
		workers.Go(func() {
			t.Run(fmt.Sprint(worker), func(t *testing.T) {
				r := like
				r.install(t)
				for !isOver.Load() && !t.Failed() {
					if !r.try(next.Add(1) - 1) {
						isOver.Store(true)
					}
				}
			})
		})
	}
	workers.Wait()
}

// A trial is a gateway of its own, with a link of its own to a real server.
type trial struct {
	binary string
	host   *sshtest.Host
	way    way
	mishap mishap
	count  *tally

	t       *testing.T
	link    *sshtest.Link
	gateway *e2e.Gateway
	server  *e2e.Server
	killed  *atomic.Bool
	folder  string // on the node
}

func (r *trial) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *trial) install(t *testing.T) {
	r.t = t
	r.killed = new(atomic.Bool)
	r.link = sshtest.Via(t, r.host.As(r.way.account), 0, 0)
	var err error
	r.folder, err = os.MkdirTemp(r.host.Dir, "trial")
	r.check(err)
	r.check(os.Chmod(r.folder, 0o777))
	config := "credential: {stores: {env: {type: env}}}\nnodes:\n" +
		r.link.YAML("web", "privilege_password_ref: {store_id: env, item_id: SUDO_PASSWORD}")
	r.gateway, err = e2e.Install(r.binary, t.TempDir(), config)
	r.check(err)
	r.gateway.Env = append(r.gateway.Env, "SUDO_PASSWORD="+sshtest.UserPassword)
	r.serve()
	t.Cleanup(func() { r.server.Stop() })
}

// serve uses stdio for one way, and HTTP for the other.
func (r *trial) serve() {
	start := r.gateway.Stdio
	if r.way.sudo {
		start = r.gateway.HTTP
	}
	var err error
	r.server, err = start()
	r.check(err)
	r.server.Form = e2e.Yes
}

func (r *trial) kill() {
	r.killed.Store(true)
	r.server.Kill()
}

func (r *trial) call(tool string, args e2e.Args, out any) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Minute)
	defer cancel()
	return r.server.Call(ctx, "xops_"+tool, args, out)
}

// spoolsOf lists the spools whose output has the text.
func (r *trial) spoolsOf(text string) (found []string) {
	for _, spool := range r.host.Spools() {
		output, _ := os.ReadFile(filepath.Join(spool, "out.0"))
		if strings.Contains(string(output), text) {
			found = append(found, spool)
		}
	}
	return found
}

// warmUp leaves an open connection, on which the shell and the way to root are known.
func (r *trial) warmUp() {
	var err error
	works := func() bool {
		var result commandResult
		err = r.call("ssh_run", e2e.Args{"nodeID": "web", "command": "echo " + r.folder + "/warm; : >/dev/null; sh -c :", "sudo": r.way.sudo}, &result)
		return err == nil && result.Status == "success"
	}
	for began := time.Now(); !eventually(works); {
		if time.Since(began) > 3*patience { // the last mishap may not be over yet
			r.t.Fatalf("with nothing broken, a change fails: %v", err)
		}
	}
	eventually(func() bool { return len(r.spoolsOf(r.folder+"/warm")) == 0 })
}

// try makes one change, and reports whether the mishap came to strike it.
func (r *trial) try(step int64) bool {
	r.warmUp()
	tag := fmt.Sprintf("%s/%d.", r.folder, step)
	code := int(step % 3)
	command := fmt.Sprintf("echo began >>%s; echo %[1]s; sleep 0.15; cat; echo last; echo ended >>%[1]s; exit %d", tag, code)
	want := tag + "\n" + r.way.stdin + "last\n"

	callOff := r.link.AtChunk(step, func() { r.mishap.strike(r) })
	var told commandResult
	err := r.call("ssh_run", e2e.Args{"nodeID": "web", "command": command, "stdin": r.way.stdin, "sudo": r.way.sudo}, &told)
	if err == nil && told.ended() {
		// The removal of the spool has steps too.
		eventually(func() bool { return r.killed.Load() || len(r.spoolsOf(tag)) == 0 })
	}
	struck := !callOff()
	if r.killed.Swap(false) {
		r.serve()
		if err != nil {
			told, err = r.findJob(tag)
		}
	}
	for err == nil && !told.ended() {
		id := told.JobID
		told = commandResult{}
		err = r.call("job_status", e2e.Args{"jobID": id}, &told)
	}
	if struck {
		r.count.add(r.judge(tag, told, err, want, code))
		r.count.add("struck by: " + r.mishap.name)
	}
	for began := time.Now(); len(r.spoolsOf(tag)) > 0; time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > patience && (!r.mishap.long || time.Since(began) > 4*patience) {
			r.t.Fatalf("step %d has left the spool %q", step, r.spoolsOf(tag))
		}
	}
	return struck
}

// findJob is what a client does that has lost its call with the gateway.
func (r *trial) findJob(tag string) (commandResult, error) {
	var list struct {
		Jobs []struct{ JobID, Command string }
	}
	r.check(r.call("job_status", e2e.Args{}, &list))
	for _, job := range list.Jobs {
		if strings.Contains(job.Command, tag) {
			return commandResult{Status: "running", JobID: job.JobID}, nil
		}
	}
	// It was never sent, or it ended as its answer was on the way. The log knows which.
	told := commandResult{Status: "failed", Outcome: "not_started"}
	for _, end := range r.loggedEnds(tag) {
		told = commandResult{Status: "failed", Outcome: "logged", ExitCode: end.ExitCode}
	}
	return told, nil
}

func (r *trial) loggedEnds(tag string) (ends []store.Entry) {
	r.check(store.ReadAudit(r.gateway.Path("audit.log"), func(e store.Entry, _ []byte) error {
		if strings.Contains(e.Command, tag) && (e.ExitCode != nil || e.Signal != "") {
			ends = append(ends, e)
		}
		return nil
	}))
	return ends
}

// judge holds what the client was told against the log and the command's own notes.
func (r *trial) judge(tag string, told commandResult, err error, want string, exitCode int) string {
	notes := func() string {
		content, _ := os.ReadFile(tag)
		return string(content)
	}
	const wholeRun = "began\nended\n"
	switch {
	case told.Outcome == "unknown" || (err != nil && claimOf(err) == unknown):
		r.t.Logf("%s: %+v, %v", tag, told, err)
		if !eventually(func() bool { return notes() == "" || notes() == wholeRun }) {
			r.t.Errorf("%s noted %q, want one whole run or none", tag, notes())
		}
		return endedUnknown
	case told.Outcome == "not_started" || err != nil:
		r.t.Cleanup(func() { // by when a late start would have come
			if notes() != "" {
				r.t.Errorf("%s was called not started (%+v, %v), and noted %q", tag, told, err, notes())
			}
		})
		return neverStarted
	}

	if notes() != wholeRun {
		r.t.Errorf("%s noted %q, want one whole run", tag, notes())
	}
	if told.ExitCode == nil || *told.ExitCode != exitCode || (told.Output != want && told.Outcome != "logged") {
		r.t.Errorf("%s: got %+v, want the exit code %d and the output %q", tag, told, exitCode, want)
	}
	if ends := r.loggedEnds(tag); len(ends) != 1 || ends[0].ExitCode == nil || *ends[0].ExitCode != exitCode {
		r.t.Errorf("%s: the log has the ends %+v, want one with the exit code %d", tag, ends, exitCode)
	}
	if told.Outcome == "logged" {
		r.count.add("of the true, only in the log")
	}
	return endedTrue
}
