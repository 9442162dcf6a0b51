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
	want := `7d3c6b8d ops web ssh_run dangerous approval_requested yes - reboot
7d3c6b8d ops web ssh_run dangerous approved yes operator:ann reboot
7d3c6b8d ops web ssh_run dangerous intent yes operator:ann reboot
7d3c6b8d ops web ssh_run dangerous executed yes operator:ann reboot`
	if got := shownRows(t, "--log", path, "--op", "7d3c", "--since", "1d"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if got := shownRows(t, "--log", path, "--until", "1w"); got != "" {
		t.Errorf("lines of today passed for a week old:\n%s", got)
	}
}

func TestShowReadsTheLogOfAnOlderVersion(t *testing.T) {
	want := `46716419 operate web-1,web-2 ssh_run dangerous intent yes operator:deploy systemctl restart app
46716419 operate web-1 ssh_run - failed yes - /srv/app`
	if got := shownRows(t, "--log", "../../testdata/audit-v1.jsonl"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestShowLetsNoCommandForgeARow(t *testing.T) {
	path := logWith(t, store.Entry{OpID: "1", Outcome: "denied", Command: "x\n2027 executed\x1b[2K"})
	want := `1 - - - - denied - - x\n2027 executed\x1b[2K`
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
