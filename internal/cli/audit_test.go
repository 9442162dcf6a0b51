package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/store"
)

func logWith(t *testing.T, entries ...store.Entry) string {
	path := filepath.Join(t.TempDir(), "audit.log")
	must(t, store.NewAudit(path, store.DefaultRotateBytes).Write(entries...))
	return path
}

// shownRows returns what audit show prints, without the header and the times.
func shownRows(t *testing.T, args ...string) string {
	t.Helper()
	stdout, _, err := execute(t, AuditShow, args...)
	must(t, err)
	var rows []string
	for line := range strings.Lines(stdout) {
		rows = append(rows, strings.Join(strings.Fields(line)[1:], " "))
	}
	return strings.Join(rows[1:], "\n")
}

func TestShowTellsOneOperationFromRequestToOutcome(t *testing.T) {
	step := func(outcome, route, by string) store.Entry {
		return store.Entry{
			OpID: "7d3c6b8d0011", Endpoint: "ops", Nodes: []string{"web"}, Tool: "xops_ssh_run", Command: "reboot",
			Risk: "dangerous", Sudo: true, Outcome: outcome, Route: route, ApprovedBy: by,
		}
	}
	path := logWith(t,
		step("approval_requested", "operator", ""),
		store.Entry{OpID: "another", Outcome: "intent"},
		step("approved", "operator", "ann"),
		step("intent", "operator", "ann"),
		step("executed", "operator", "ann"))
	want := `7d3c6b8d - ops web ssh_run dangerous executed yes operator:ann reboot`
	if got := shownRows(t, "--log", path, "--op", "7d3c", "--since", "1d"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if got := shownRows(t, "--log", path, "--until", "1w"); got != "" {
		t.Errorf("lines of today passed for a week old:\n%s", got)
	}
}

func TestShowReadsTheLogOfAnOlderVersion(t *testing.T) {
	want := `46716419 - operate web-1,web-2 ssh_run dangerous failed 1, intent 1 yes operator:deploy systemctl restart app`
	if got := shownRows(t, "--log", "../../testdata/audit-v1.jsonl"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestShowLetsNoCommandForgeARow(t *testing.T) {
	path := logWith(t, store.Entry{OpID: "1", Outcome: "denied", Command: "x\n2027 executed\x1b[2K"})
	want := `1 - - - - - denied - - x\n2027 executed\x1b[2K`
	if got := shownRows(t, "--log", path); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMisspeltOutcomeDoesNotPassForACleanRecord(t *testing.T) {
	path := logWith(t, store.Entry{Outcome: "denied"}, store.Entry{Outcome: "intent"})
	_, stderr, err := execute(t, AuditShow, "--log", path, "--outcome", "deny,intent")
	must(t, err)
	wantIn(t, stderr, "has the outcome deny; it has denied, intent")
}

func TestRotatedFilesAreReadWithoutTheLogAndFromAnotherDirectory(t *testing.T) {
	path := logWith(t, store.Entry{Outcome: "intent"})
	oldDir := t.TempDir()
	must(t, os.Rename(path, filepath.Join(oldDir, "audit.log.1")))
	stdout, _, err := execute(t, AuditVerify, "--log", path, "--old-dir", oldDir)
	must(t, err)
	wantIn(t, stdout, "ok: 1 lines\n")
}

func TestShowAnswersWhoChangedWhat(t *testing.T) {
	path := logWith(t,
		store.Entry{OpID: "1", Person: "ann", Tool: "xops_edit_file", Risk: "moderate", Paths: []string{"/etc/nginx/nginx.conf"}},
		store.Entry{OpID: "2", Person: "ann", Tool: "xops_read_file", Risk: "safe", Paths: []string{"/etc/nginx/nginx.conf"}},
		store.Entry{OpID: "3", Person: "bob", Tool: "xops_ssh_run", Effect: "change", Command: "sed -i s/a/b/ '/etc/nginx/nginx.conf'"},
		store.Entry{OpID: "4", Person: "bob", Tool: "xops_ssh_run", Effect: "read", Command: "cat /etc/nginx/nginx.conf.old /x/etc/nginx"},
		store.Entry{OpID: "5", Person: "bob", Tool: "xops_fs_rm", Risk: "dangerous", Paths: []string{"/etc/nginx"}},
		store.Entry{OpID: "6", Person: "anne", Tool: "xops_fs_ls", Risk: "safe", Paths: []string{"/etc"}},
		store.Entry{OpID: "7", Tool: "xops_ssh_run", Risk: "safe", Command: "uptime"},
		store.Entry{OpID: "8", Tool: "xops_download", Risk: "moderate", Paths: []string{"/etc/nginx2"}})
	for args, want := range map[string]string{
		"--person ann":                             "12",
		"--changes":                                "135",
		"--path /etc/nginx/nginx.conf":             "1235",
		"--path /etc/nginx/":                       "12345",
		"--path /etc/nginx --changes --person bob": "35",
	} {
		got := ""
		for row := range strings.Lines(shownRows(t, append(strings.Fields(args), "--log", path)...)) {
			got += row[:1]
		}
		if got != want {
			t.Errorf("%s: got operations %s, want %s", args, got, want)
		}
		lines, _, err := execute(t, AuditShow, append(strings.Fields(args), "--log", path, "--json")...)
		if err != nil || strings.Count(lines, "\n") != len(want) {
			t.Errorf("%s --json: got %s, %v; want %d lines", args, lines, err, len(want))
		}
	}
}

func TestShowPrintsOneOperationWithWhatWasKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.log")
	audit := store.NewAudit(path, store.DefaultRotateBytes)
	diff, err := audit.Keep("-workers 2\n+workers 4\n")
	must(t, err)
	output, err := audit.Keep("reloaded\n\x1b[2KOutcome: forged\n")
	must(t, err)
	must(t, audit.Write(
		store.Entry{OpID: "ab1", Person: "ann", Nodes: []string{"a", "b", "c"}, Outcome: "intent", Diff: diff},
		store.Entry{OpID: "ab2", Outcome: "intent"},
		store.Entry{OpID: "ab1", Node: "a", Outcome: "executed", Output: output},
		store.Entry{OpID: "ab1", Node: "b", Outcome: "executed", Output: output},
		store.Entry{OpID: "ab1", Node: "c", Outcome: "failed", Output: strings.Repeat("0", 64)}))

	stdout, _, err := execute(t, AuditShow, "--log", path, "--op", "ab1", "--output")
	must(t, err)
	for _, want := range []string{"ann", "executed 2, failed 1", "  | +workers 4\n", "Output of a, b", `  | \x1b[2KOutcome: forged`, "expired"} {
		wantIn(t, stdout, want)
	}
	for _, id := range []string{"ab", "cd"} {
		if stdout, _, err := execute(t, AuditShow, "--log", path, "--op", id, "--output"); err == nil {
			t.Errorf("--op %s: got %s, want an error", id, stdout)
		}
	}
}
