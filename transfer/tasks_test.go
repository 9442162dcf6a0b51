package transfer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy/gate"
	"xops/sshx"
	"xops/store"
	"xops/transfer/meter"
)

func privateNode(user string, jump *sshx.Node) *sshx.Node {
	return &sshx.Node{ID: "n", Address: "10.0.0.5", Port: 22, User: user, Jump: jump}
}

var (
	eastGate = &sshx.Node{Address: "east.example.com", Port: 22}
	westGate = &sshx.Node{Address: "west.example.com", Port: 22}
)

func uploadRecord(n *sshx.Node, path string, state State) *record {
	return &record{
		Version:         recordVersion,
		ID:              digest.Random(idBytes),
		Spec:            spec{Direction: Upload, TargetID: n.TargetID(), Host: n.Machine(), RemotePath: path},
		Admission:       gate.Admission{Endpoint: "default"},
		StartBefore:     time.Now().Add(time.Hour),
		StatusExpiresAt: time.Now().Add(time.Hour),
		progress:        progress{State: state},
	}
}

func wantCode(t *testing.T, what string, err error, want fault.Code) {
	t.Helper()
	if fault.CodeOf(err) != want || err != nil && !fault.HasCode(err) {
		t.Errorf("%s: got %v, want the code %q", what, err, want)
	}
}

var noError fault.Code

func TestALockCoversTheFileItsEvidenceAndItsMachineAlone(t *testing.T) {
	dir := newStateDir(t.TempDir())
	east := privateNode("ops", eastGate)
	lost := uploadRecord(east, "/opt/app/file", Unknown)
	check(t, dir.Create(lost.ID, lost))
	locks := NewLocks(dir.Dir)
	for _, path := range []string{"/opt/app/file", lost.tempPath(), "/opt/app", "/opt", "/"} {
		wantCode(t, path, locks.Held(east, path), fault.TransferConflict)
	}
	for _, path := range []string{"/opt/app/file2", "/opt/app/fil", "/opt/ap", "/opt/app/other"} {
		wantCode(t, path, locks.Held(east, path), noError)
	}
	wantCode(t, "another account", locks.Held(privateNode("root", eastGate), "/opt/app/file"), fault.TransferConflict)
	wantCode(t, "behind another jump host", locks.Held(privateNode("ops", westGate), "/opt/app/file"), noError)
	wantCode(t, "behind none", locks.Held(privateNode("ops", nil), "/opt/app/file"), noError)
}

func TestOlderRecordsLockTheirAddressBehindAnyJumpHost(t *testing.T) {
	dir := t.TempDir()
	for _, version := range []string{"1", "2", "3"} {
		data, _, _ := strings.Cut(string(sample(t, version)), `{"state":"unknown"`) // before version 3 is resolved
		check(t, os.WriteFile(filepath.Join(dir, sampleID(version)+".json"), []byte(data), 0o600))
	}
	locks := NewLocks(dir)
	for _, jump := range []*sshx.Node{nil, eastGate} {
		n := &sshx.Node{Address: "198.51.100.7", Port: 22, User: "ops", Jump: jump}
		for _, path := range []string{"/opt/app/v1.tar", "/opt/app/v2.tar", "/opt/app/v3.tar"} {
			wantCode(t, path+" on "+n.Machine(), locks.Held(n, path), fault.TransferConflict)
		}
	}
}

func TestLocksFollowARecordThroughItsLife(t *testing.T) {
	dir := newStateDir(filepath.Join(t.TempDir(), "state"))
	n := privateNode("ops", nil)
	locks := NewLocks(dir.Dir)
	wantCode(t, "with no directory", locks.Held(n, "/file"), noError)
	if _, err := os.Stat(dir.Dir); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("after a check the directory gives %v, want it still missing", err)
	}

	claim, err := ClaimDir(dir.Dir)
	check(t, err)
	defer claim.Close()
	r := uploadRecord(n, "/file", Ready)
	check(t, dir.Create(r.ID, r))
	wantCode(t, "ready", locks.Held(n, "/file"), noError)

	r.State = Committing
	check(t, dir.writeProgress(r))
	wantCode(t, "committing, under the path's lock", locks.Held(n, "/file"), fault.TransferConflict)
	wantCode(t, "committing, beside its service", locks.heldNow(r.Spec.target(), "/file"), noError)

	r.State = Unknown
	check(t, dir.writeProgress(r))
	wantCode(t, "unknown", locks.heldNow(r.Spec.target(), "/file"), fault.TransferConflict)

	r.Resolved = true
	check(t, dir.writeProgress(r))
	wantCode(t, "resolved", locks.Held(n, "/file"), noError)

	check(t, os.WriteFile(filepath.Join(dir.Dir, r.ID+".json"), []byte("damaged\n"), 0o600))
	wantCode(t, "a settled record is not read again", locks.Held(n, "/file"), noError)
	wantCode(t, "an unreadable record", NewLocks(dir.Dir).Held(n, "/file"), fault.TransferUnavailable)
}

func TestALimitShutsNoEndpointOutAndLetsNoneExceedIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, limit := range []int{1, 2, 4, 7, 256} {
		used := usage{}
		for used.allows("a", limit) {
			used["a"]++
		}
		if used["a"] != limit {
			t.Errorf("a lone endpoint got %d places, want the limit of %d", used["a"], limit)
		}
		for used.allows("b", limit) {
			used["b"]++
		}
		if want := max(limit/2, 1); used["b"] != want {
			t.Errorf("limit %d: a second endpoint got %d places, want %d", limit, used["b"], want)
		}
		for range 5000 {
			endpoint := string(rune('a' + random.IntN(4)))
			switch {
			case random.IntN(3) == 0 && used[endpoint] > 1:
				used[endpoint]--
			case used.allows(endpoint, limit):
				used[endpoint]++
			case used[endpoint] == 0:
				t.Fatalf("limit %d: %s was refused its first place in %v", limit, endpoint, used)
			}
			if used[endpoint] > limit {
				t.Fatalf("limit %d: got %v, want no endpoint above it", limit, used)
			}
		}
	}
}

// openTasks opens a state directory with these records, under a gate that knows no node.
func openTasks(t *testing.T, limits Limits, records ...*record) *Tasks {
	t.Helper()
	dir := newStateDir(filepath.Join(t.TempDir(), "state"))
	check(t, store.MakeDir(dir.Dir))
	for _, r := range records {
		check(t, dir.Create(r.ID, r))
	}
	audit := store.NewAudit(filepath.Join(t.TempDir(), "audit.log"), store.DefaultRotateBytes)
	ts, err := Open(Options{Dir: dir.Dir, Limits: limits, Gate: gate.New(gate.Options{Audit: audit})})
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(ts.Close(context.Background()), ts.claim.Close())) })
	return ts
}

func TestMachinesBehindDifferentJumpHostsShareNoSlot(t *testing.T) {
	ts := openTasks(t, DefaultLimits())
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, path := range []string{"/a", "/b"} {
		running := uploadRecord(privateNode("ops", eastGate), path, Transferring)
		ts.byID[running.ID] = ts.resume(running)
	}
	start := func(n *sshx.Node, path string) error {
		return ts.checkRoomToStartLocked(ts.resume(uploadRecord(n, path, Ready)))
	}
	wantCode(t, "a third on the target", start(privateNode("ops", eastGate), "/c"), fault.TransferBusy)
	wantCode(t, "another account, the same path", start(privateNode("root", eastGate), "/a"), fault.TransferBusy)
	wantCode(t, "another account and path", start(privateNode("root", eastGate), "/c"), noError)
	wantCode(t, "another machine, the same path", start(privateNode("ops", westGate), "/a"), noError)
}

func TestAStartEndsEveryUnfinishedTaskOnDisk(t *testing.T) {
	want := map[State]State{Ready: Expired, Transferring: Failed, Committing: Unknown, Completed: Completed}
	var records []*record
	for state := range want {
		records = append(records, uploadRecord(privateNode("ops", nil), "/"+string(state), state))
	}
	ts := openTasks(t, DefaultLimits(), records...)
	for _, r := range records {
		stored, err := ts.dir.read(r.ID)
		check(t, err)
		if stored.State != want[r.State] {
			t.Errorf("a task that was %s is stored as %s, want %s", r.State, stored.State, want[r.State])
		}
		_, err = ts.Status("default", r.ID)
		wantCode(t, "its own endpoint", err, noError)
		_, err = ts.Status("other", r.ID)
		wantCode(t, "another endpoint", err, fault.TransferNotFound)
	}
}

func TestTasksExpireAndAreForgottenOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := DefaultLimits()
		ts := openTasks(t, limits)
		add := func(path string, state State) *record {
			r := uploadRecord(privateNode("ops", nil), path, state)
			r.Spec.RequestID = path
			r.StartBefore = time.Now().Add(limits.StartWindow)
			check(t, ts.createFile(r))
			_, err := ts.add(ts.resume(r))
			check(t, err)
			return r
		}
		waiting := add("/waiting", Ready)
		lost := add("/lost", Unknown)
		stateOf := func(r *record) State {
			status, _ := ts.Status("default", r.ID)
			return status.State
		}

		time.Sleep(limits.StartWindow - time.Second)
		if got := stateOf(waiting); got != Ready {
			t.Errorf("just before startBefore the task is %q, want ready", got)
		}
		time.Sleep(time.Second)
		if got := stateOf(waiting); got != Expired {
			t.Errorf("at startBefore the task is %q, want expired", got)
		}
		time.Sleep(time.Until(waiting.StatusExpiresAt) + 2*maxSweepPeriod)
		if _, err := ts.dir.read(waiting.ID); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("past its retention the record gives %v, want it removed", err)
		}
		if got := stateOf(lost); got != Unknown {
			t.Errorf("past its retention an unresolved task is %q, want it kept as unknown", got)
		}
	})
}

func TestCopiesWaitForASlotWithoutHoldingUpOtherTargets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCopier(Limits{MaxActive: 2, MaxPerTarget: 1}, nil)
		east, west := target{machine: "east"}, target{machine: "west"}
		releaseEast, err := c.awaitSlot(t.Context(), east)
		check(t, err)
		second := make(chan error, 1)
		go func() {
			_, err := c.awaitSlot(t.Context(), east)
			second <- err
		}()
		synctest.Wait()
		if len(second) > 0 {
			t.Fatal("a second copy started on a target with one slot")
		}
		_, err = c.awaitSlot(t.Context(), west)
		check(t, err)

		impatient, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = c.awaitSlot(impatient, target{machine: "north"})
		wantCode(t, "a third active copy", err, fault.Cancelled)
		releaseEast()
		check(t, <-second)
	})
}

func TestOnlyACommitWithoutAnAnswerIsUnknown(t *testing.T) {
	lost := fmt.Errorf("wrapped: %w", fault.Unknown("no reply"))
	refused := fault.New(fault.PermissionDenied, "no")
	for name, c := range map[string]struct {
		committing bool
		stop, err  error
		want       State
	}{
		"a lost rename":                     {committing: true, err: lost, want: Unknown},
		"a panic in the commit":             {committing: true, err: errPanicked, want: Unknown},
		"a refused rename":                  {committing: true, err: refused, want: Failed},
		"a shutdown and a refused rename":   {committing: true, stop: errStopping, err: refused, want: Failed},
		"a disconnect during a good commit": {committing: true, stop: context.Canceled, want: Completed},
		"a lost reply before the commit":    {err: lost, want: Failed},
		"a stall":                           {stop: Limits{}.stallError(), err: context.Canceled, want: Failed},
		"a cancel":                          {stop: errCancelled, err: context.Canceled, want: Cancelled},
	} {
		m := &move{spec: spec{Direction: Upload}, committing: c.committing, meter: meter.New(nil)}
		m.ctx, m.stop = context.WithCancelCause(t.Context())
		if c.stop != nil {
			m.stop(c.stop)
		}
		if got, _ := m.classify(c.err); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestACurlCommandIsOneLineWithOnlyTheLocalFileLeftToFillIn(t *testing.T) {
	ts := &Tasks{options: Options{PublicURL: "https://mcp.example.com"}}
	for _, direction := range []Direction{Upload, Download} {
		command := ts.taskFile(Status{ID: sampleID("a"), Direction: direction}, digest.Random(credentialBytes)).Run.Curl
		for part, want := range map[string]int{"\n": 0, "CREDENTIAL": 0, "TASK_URL": 0, "FILE_SIZE": 0, "LOCAL_FILE": 1} {
			if got := strings.Count(command, part); got != want {
				t.Errorf("%s: %q occurs %d times, want %d, in %s", direction, part, got, want, command)
			}
		}
	}
}
