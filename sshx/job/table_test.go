package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"xops/internal/base/fault"
	"xops/sshx/command"
	"xops/store"
)

var roomy = Limits{Jobs: 8}

// refusedSpec is that of a job whose one node cannot be reached.
func refusedSpec() Spec {
	return Spec{
		About:           About{Owner: Owner{Endpoint: "a"}, Nodes: []Node{{ID: "web", Refusal: errors.New("no route")}}, Timeout: time.Minute},
		Concurrency:     1,
		ShutdownTimeout: func() time.Duration { return 0 },
		Conclude:        func(_ int, end End) End { return end },
		Record:          func(int, End, *Output) error { return nil },
	}
}

func runToEnd(t *testing.T, table *Table, spec Spec, limits Limits) *Job {
	t.Helper()
	j, err := table.Start(spec, limits)
	if err != nil {
		t.Fatal(err)
	}
	<-j.Done()
	table.Leave(j, true, limits)
	return j
}

// logInto adopts every job, and notes the ends that it is to log.
func logInto(ends *[]End) Adopter {
	return Adopter{Limits: roomy, Revive: func(Orphan) (Spec, bool) {
		spec := refusedSpec()
		spec.Record = func(_ int, end End, _ *Output) error {
			*ends = append(*ends, end)
			return nil
		}
		return spec, true
	}}
}

func TestAPanicEndsOnlyItsRunAndAMissingLineIsWrittenLater(t *testing.T) {
	log.SetOutput(io.Discard)
	defer log.SetOutput(os.Stderr)
	dir := t.TempDir()
	spec := refusedSpec()
	spec.Conclude = func(int, End) End { panic("in Conclude") }
	spec.Record = func(int, End, *Output) error { panic("in Record") }
	j := runToEnd(t, NewTable(dir), spec, roomy)
	if end := j.Runs()[0].End; end.Outcome != command.Unknown || j.RecordError() == nil {
		t.Fatalf("got %+v and the error %v, want an unknown outcome that is not logged", end, j.RecordError())
	}

	var logged []End
	for range 2 {
		next := NewTable(dir)
		next.AdoptOrphans(logInto(&logged))
		next.Close()
	}
	if len(logged) != 1 || fault.EffectOf(logged[0].Err) != fault.UnknownEffect {
		t.Errorf("later processes logged %+v, want that end once", logged)
	}
}

func TestAPanicInProgressOrInATakeoverEndsNothing(t *testing.T) {
	log.SetOutput(io.Discard)
	defer log.SetOutput(os.Stderr)
	dir := t.TempDir()
	spec := workSpec(func(context.Context) (any, error) { return nil, errors.New("failed") })
	spec.Work.Progress = func() any { panic("in Progress") }
	if j := runToEnd(t, NewTable(dir), spec, roomy); j.Progress() != nil || j.Runs()[0].Status != Failed {
		t.Errorf("got %+v with the progress %s, want a failure with none", j.Listing(), j.Progress())
	}

	spec = refusedSpec()
	spec.Record = func(int, End, *Output) error { return errors.New("no log") }
	runToEnd(t, NewTable(dir), spec, roomy)
	runToEnd(t, NewTable(dir), spec, roomy)
	tried := 0
	NewTable(dir).AdoptOrphans(Adopter{Revive: func(Orphan) (Spec, bool) {
		tried++
		panic("in Revive")
	}})
	if tried != 2 {
		t.Errorf("%d orphans were tried, want both", tried)
	}
}

func workSpec(do func(context.Context) (any, error)) Spec {
	spec := refusedSpec()
	spec.IsWork = true
	spec.Work = Work{Do: do, Progress: func() any { return map[string]string{"changeID": "c1"} }}
	return spec
}

func TestWorkIsFollowedAndCancelledFromAnotherProcess(t *testing.T) {
	dir := t.TempDir()
	first, other := NewTable(dir), NewTable(dir)
	j, err := first.Start(workSpec(func(ctx context.Context) (any, error) {
		<-ctx.Done()
		return map[string]string{"status": "failed", "why": context.Cause(ctx).Error()}, nil
	}), roomy)
	if err != nil {
		t.Fatal(err)
	}
	first.Leave(j, true, roomy)

	seen, err := other.Find(j.ID)
	if err != nil {
		t.Fatal(err)
	}
	seen = other.Await(t.Context(), seen, 0, Adopter{})
	if got := string(seen.Progress()); got != `{"changeID":"c1"}` || !seen.Listing().Followed {
		t.Errorf("got the progress %s of %+v, want that of a job which is followed", got, seen.Listing())
	}
	if err := seen.Cancel("ann"); err != nil {
		t.Fatal(err)
	}
	run := other.Await(t.Context(), seen, time.Minute, Adopter{}).Runs()[0]
	if run.Status != Failed || !strings.Contains(string(run.End.Value), "cancelled by ann") {
		t.Errorf("got %s and %s, want the result of the cancelled work", run.Status, run.End.Value)
	}
	first.Close()
}

func TestWorkThatOutlastsItsProcessEndsAsUnknown(t *testing.T) {
	dir := t.TempDir()
	first := NewTable(dir)
	j, err := first.Start(workSpec(func(context.Context) (any, error) { <-t.Context().Done(); return nil, nil }), roomy)
	if err != nil {
		t.Fatal(err)
	}
	first.Leave(j, true, roomy)
	first.Close()

	var logged []End
	next := NewTable(dir)
	next.AdoptOrphans(logInto(&logged))
	next.Close()
	if len(logged) != 1 || logged[0].Outcome != command.Unknown {
		t.Errorf("the next process logged %+v, want one unknown end", logged)
	}
	if found, err := next.Find(j.ID); err != nil || string(found.Progress()) != `{"changeID":"c1"}` {
		t.Errorf("got %v, or a job without its last progress", err)
	}
}

func TestTheOwnerWithMostEndedJobsGivesWay(t *testing.T) {
	table, limits := NewTable(t.TempDir()), Limits{Jobs: 3}
	for i, owner := range []string{"quiet", "busy", "busy", "busy", "busy"} {
		spec := refusedSpec()
		spec.Person = owner
		spec.Label = fmt.Sprint(owner, i)
		runToEnd(t, table, spec, limits)
	}
	listed, err := table.List()
	var labels []string
	for _, l := range listed {
		labels = append(labels, l.Label)
	}
	if got, want := strings.Join(labels, " "), "quiet0 busy3 busy4"; got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAnEndedJobExpiresWithItsOutput(t *testing.T) {
	table := NewTable(t.TempDir())
	for _, age := range []time.Duration{keepEnded - time.Hour, keepEnded + time.Hour} {
		j := runToEnd(t, table, refusedSpec(), roomy)
		aged := header{Version: recordVersion, About: j.About, Status: Failed, Ended: time.Now().Add(-age)}
		output := inFile(table.dir.outputFile(j.ID, 0))
		if err := errors.Join(store.WriteJournal(table.dir.endedRecord(j.ID), aged), output.writeAt([]byte("text"), 0)); err != nil {
			t.Fatal(err)
		}
		table.Tidy(roomy)
		_, err := table.Find(j.ID)
		if want := age < keepEnded; (err == nil) != want || exists(string(output)) != want {
			t.Errorf("after %v: got %v, and output kept: %t; want both kept: %t", age, err, exists(string(output)), want)
		}
	}
}

func copyOfSamples(t *testing.T) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../testdata/job-records")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestARecordOfAnUnknownVersionIsReportedAndLeft(t *testing.T) {
	dir := t.TempDir()
	const content = `{"version":2,"jobID":"00000000000000aa"}` + "\n"
	names := []string{filepath.Join(dir, "open/00000000000000aa.jsonl"), filepath.Join(dir, "ended/00000000000000bb.jsonl")}
	for _, name := range names {
		os.Mkdir(filepath.Dir(name), 0o700)
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	table := NewTable(dir)
	table.AdoptOrphans(logInto(new([]End)))
	table.Tidy(Limits{})
	if listed, err := table.List(); len(listed) != 0 || strings.Count(fmt.Sprint(err), "format version 2") != 2 {
		t.Errorf("got %v and %v, want both records reported", listed, err)
	}
	for _, name := range names {
		if got, _ := os.ReadFile(name); string(got) != content {
			t.Errorf("%s has become %q", name, got)
		}
	}
}

func TestThePinnedRecordsOpen(t *testing.T) {
	table := NewTable(copyOfSamples(t))
	listed, err := table.List()
	if err != nil || len(listed) != 2 {
		t.Fatalf("got %+v and %v, want two jobs", listed, err)
	}
	var got []string
	for _, l := range listed {
		j, err := table.Find(l.ID)
		if err != nil {
			t.Fatal(err)
		}
		for _, run := range j.Runs() {
			output, _ := run.Output.Page(0, 100)
			exit, _ := json.Marshal(run.End.ExitCode)
			got = append(got, fmt.Sprintf("%s %s %s %s %q", l.Endpoint, run.Node.ID, run.Status, exit, output))
		}
	}
	want := []string{
		`default web-1 failed 3 "one\ntwo\n"`,
		`default web-1 success 0 "done\n"`, `default web-2 running null ""`, `default web-3 queued null ""`,
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatLooksLikeAQuestion(t *testing.T) {
	const none, question, password = "none", "a question", "a password"
	for output, want := range map[string]string{
		"Do you want to continue? [Y/n] ":                  question,
		"Is this ok [y/N]: ":                               question,
		"*** sshd_config (Y/I/N/O/D/Z) [default=N] ? ":     question,
		"rm: remove regular file 'x'? ":                    question,
		"  Enter a value: ":                                question,
		"Press [ENTER] to continue or Ctrl-c to cancel.\n": question,
		"Proceed (y/n)?\n":                                 question,
		"postgres=# ":                                      question,
		">>> ":                                             question,
		"--More--(12%)":                                    question,
		"web% ":                                            question,
		"root@secret-store:~/tokens# ":                     question,
		"Change the root password? [Y/n] ":                 question,
		"[sudo] password for ann: ":                        password,
		"Enter passphrase (empty for no passphrase): ":     password,
		"Enter password:\n":                                password,
		"password> ":                                       password,
		"Enter PIN for 'card': ":                           password,
		"Unseal Key (will be hidden): ":                    password,
		"Geben Sie das Passwort ein: ":                     password,
		"":                                                 none,
		"Password: [secret:1a2b3c4d]":                      none,
		"Unpacking nginx ...":                              none,
		"Reading package lists... 45%":                     none,
		"Setting up nginx (1.22)\n":                        none,
		"Password: \nWelcome\n":                            none,
		"The following packages will be upgraded:\n":       none,
	} {
		got := none
		if AsksForPassword(output) {
			got = password
		} else if Question(output) != "" {
			got = question
		}
		if got != want {
			t.Errorf("%q asks for %s, want %s", output, got, want)
		}
	}
}
