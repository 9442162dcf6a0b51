package transfer

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/text"
	"xops/policy/gate"
	"xops/store"
)

const samples = "../testdata/transfer-records"

// sampleID names the sample record of a version.
func sampleID(version string) string { return strings.Repeat(version, 32) }

func sample(t testing.TB, version string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(samples, sampleID(version)+".json"))
	check(t, err)
	return data
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Stored records must open in every later release: add samples, never edit them.
func TestSampleOfEachVersionOpens(t *testing.T) {
	reports, err := List(samples, "")
	check(t, err)
	if len(reports) != recordVersion {
		t.Fatalf("%d samples for %d versions", len(reports), recordVersion)
	}
	for i, rep := range reports {
		version, st := string(rune('1'+i)), rep.Task
		if st.ID != sampleID(version) || st.State != Unknown || st.RemotePath != "/opt/app/v"+version+".tar" || st.NodeID != "app-1" ||
			st.Bytes != 4 || st.SHA256 != digest.Sum([]byte("new\n")) || !st.CleanupPending || !st.TempOwned || st.Resolved != (version == "3") ||
			rep.TemporaryPath != "/opt/app/.xops-transfer-"+st.ID+".tmp" {
			t.Errorf("version %s: %+v", version, rep)
		}
	}
	if !strings.Contains(reports[1].Task.Warning, "in memory") || reports[2].Resolution != "The digest matches." {
		t.Errorf("warning %q, resolution %q", reports[1].Task.Warning, reports[2].Resolution)
	}
}

// Records keep this digest, and a repeat of the call must find them after an upgrade.
func TestTheDigestOfARequestWithoutAModeIsThatOfEarlierReleases(t *testing.T) {
	req := Request{Endpoint: "default", RequestID: "r", Direction: Upload, NodeID: "n", RemotePath: "/f", Size: 1, SHA256: "ab"}
	const earlier = `[{"Endpoint":"default","RequestID":"r","Direction":"upload","NodeID":"n","RemotePath":"/f",` +
		`"Size":1,"SHA256":"ab","Overwrite":false}]`
	if digest.Of(req) != digest.SumString(earlier) {
		t.Error("the digest of a request has changed")
	}
	req.Mode = "0644"
	if digest.Of(req) == digest.SumString(earlier) {
		t.Error("a request with a mode passes for one without")
	}
}

func TestStateTable(t *testing.T) {
	want := map[State][]State{
		Ready:        {Cancelled, Expired, Failed, Transferring},
		Transferring: {Cancelled, Failed, Verifying},
		Verifying:    {Cancelled, Committing, Failed, Streamed},
		Committing:   {Completed, Failed, Unknown},
	}
	if len(nextStates) != 10 {
		t.Errorf("got %d states, want 10", len(nextStates))
	}
	for from, next := range nextStates {
		if got := slices.Sorted(slices.Values(next)); !slices.Equal(got, want[from]) {
			t.Errorf("%s leads to %v, want %v", from, got, want[from])
		}
		r := record{Version: recordVersion, progress: progress{State: from}}
		r.endAfterRestart()
		if !r.State.final() {
			t.Errorf("a restart takes %s to %s, want a last state", from, r.State)
		}
		if explained := r.Error != ""; explained == from.final() {
			t.Errorf("after a restart, %s has the error %q; want one only if it was unfinished", from, r.Error)
		}
	}
}

func TestRecordCutAtEveryByte(t *testing.T) {
	whole := sample(t, "3")
	afterLines := []State{"", Expired, Failed, Failed, Unknown, Unknown, Unknown}
	for cut := range len(whole) + 1 {
		lines := bytes.Count(whole[:cut], []byte("\n"))
		for _, tail := range []string{"", "\x00\x00\x00"} {
			r, err := parseRecord(sampleID("3"), append(whole[:cut:cut], tail...))
			if lines == 0 {
				if err != errIncomplete {
					t.Fatalf("cut at %d: %v", cut, err)
				}
				continue
			}
			check(t, err)
			r.endAfterRestart()
			if r.State != afterLines[lines] || r.Resolved != (cut == len(whole)) {
				t.Fatalf("cut at %d, after %d lines: %+v", cut, lines, r.progress)
			}
		}
	}
}

func TestDamagedRecordsAreRefusedAndLeftAlone(t *testing.T) {
	v1, v3 := string(sample(t, "1")), string(sample(t, "3"))
	lines := strings.SplitAfter(v3, "\n")
	for name, c := range map[string]struct{ version, data, want string }{
		"a later version":         {"3", strings.Replace(v3, `"version":3`, `"version":4`, 1), "version 4"},
		"version 30, on one line": {"3", `{"version":30}`, "version 30"},
		"another ID":              {"2", v3, "file's name"},
		"an unknown key":          {"3", strings.Replace(v3, `"resolved"`, `"settled"`, 1), "line 6"},
		"an unknown state":        {"3", strings.Replace(v3, `"committing"`, `"resting"`, 1), "not a state"},
		"damage in the middle":    {"3", lines[0] + "{\n" + lines[1], "line 2"},
		"two objects on a line":   {"3", lines[0] + "{}" + lines[1], "line 2"},
		"a step backwards":        {"3", lines[0] + lines[4] + lines[1], "cannot go from unknown"},
		"a relative path":         {"3", strings.Replace(v3, `"remotePath":"/`, `"remotePath":"`, 1), "invalid"},
		"half an old record":      {"1", v1[:len(v1)/2], "EOF"},
		"text after an old one":   {"1", v1 + "{}", "after top-level"},
		"no JSON":                 {"1", "hello", "invalid character"},
		"too large":               {"1", v1 + strings.Repeat(" ", store.MaxRecord), "64 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			file := filepath.Join(dir, sampleID(c.version)+".json")
			check(t, errors.Join(os.Chmod(dir, 0o700), os.WriteFile(file, []byte(c.data), 0o600)))
			_, err := Open(Options{Dir: dir, Limits: DefaultLimits()})
			if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), file) {
				t.Errorf("got %v, want the file's name and %q", err, c.want)
			}
			if after, _ := os.ReadFile(file); string(after) != c.data || store.Held(newStateDir(dir).lockPath()) {
				t.Error("the record changed, or the directory stayed locked")
			}
		})
	}
}

// The longest life that a record can have, with every text at its limit.
func TestReserveHoldsEveryLaterLine(t *testing.T) {
	worst := strings.Repeat("\x01", 8<<10)
	p := progress{State: Transferring, UpdatedAt: time.Now(), TokenDigest: digest.Sum(nil), Bytes: MaxSize, SHA256: digest.Sum(nil),
		Warning: clipJSON(worst, maxWarning), CleanupPending: true, TempOwned: true, CancelRequested: true, Resolved: true}
	total := 0
	add := func(lines int) {
		line, err := text.JSON(p)
		check(t, err)
		total += lines * (len(line) + 1)
	}
	p.Warning = strings.Repeat("w", maxWarning)
	add(5) // a last credential, started, owned, cancel requested, committing
	p.Error = strings.Repeat("e", maxError)
	add(3) // the last state, cleanup pending, cleaned
	p.Resolution = strings.Repeat("r", maxReason)
	add(2) // resolved, cleaned
	if total > reserve || jsonSize(clipJSON(worst, maxError)) > maxError {
		t.Errorf("later lines take %d bytes of the %d reserved", total, reserve)
	}
}

func BenchmarkRecords(b *testing.B) {
	for _, count := range []int{4096, 40960} {
		dir, whole := b.TempDir(), sample(b, "3")
		for i := range count {
			id := fmt.Sprintf("%032x", i)
			check(b, os.WriteFile(filepath.Join(dir, id+".json"), bytes.ReplaceAll(whole, []byte(sampleID("3")), []byte(id)), 0o600))
		}
		b.Run(fmt.Sprint("list ", count), func(b *testing.B) {
			for b.Loop() {
				_, err := List(dir, "")
				check(b, err)
			}
		})
		b.Run(fmt.Sprint("start ", count), func(b *testing.B) {
			for b.Loop() {
				s, err := Open(Options{Dir: dir, Limits: DefaultLimits(), Gate: gate.New(gate.Options{})})
				check(b, err)
				check(b, errors.Join(s.Close(b.Context()), s.claim.Close()))
			}
		})
	}
}

func FuzzRecord(f *testing.F) {
	for _, version := range []string{"1", "2", "3"} {
		f.Add(sampleID(version), sample(f, version))
	}
	f.Fuzz(func(t *testing.T, id string, data []byte) {
		r, err := parseRecord(id, data)
		if err != nil {
			return
		}
		r.endAfterRestart()
		if !r.State.final() || r.ID != id || r.Version < 1 || r.Version > recordVersion || r.legacy() && r.Admission.Binding != "" {
			t.Fatalf("accepted %+v", r)
		}
		r.report(Finding{})
		if r.legacy() {
			return
		}
		// What a restart appends must leave a record that opens, and says the same.
		line, err := text.JSON(r.progress)
		check(t, err)
		again, err := parseRecord(id, slices.Concat(data[:bytes.LastIndexByte(data, '\n')+1], line, []byte("\n")))
		if err != nil || again.status() != r.status() {
			t.Fatalf("after a restart: %+v, %v; want %+v", again, err, r)
		}
	})
}
