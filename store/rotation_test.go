package store

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A rotatedLog is a log that the real logrotate looks after.
type rotatedLog struct {
	Log
	t       *testing.T
	options string
	written int
}

func newRotatedLog(t *testing.T, options ...string) *rotatedLog {
	if _, err := exec.LookPath("logrotate"); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skip("this test needs logrotate")
	}
	return &rotatedLog{Log: Log{Path: filepath.Join(t.TempDir(), "audit.log")}, t: t, options: strings.Join(options, "\n")}
}

func (l *rotatedLog) newProcess() *Audit { return NewAudit(l.Path, DefaultRotateBytes) }

func (l *rotatedLog) write(a *Audit) {
	l.t.Helper()
	l.written++
	check(l.t, a.Write(Entry{OpID: fmt.Sprint(l.written), Outcome: "intent"}))
}

func (l *rotatedLog) rotate() {
	l.t.Helper()
	dir := l.t.TempDir()
	config := filepath.Join(dir, "logrotate.conf")
	// With dateext, each run needs a name of its own.
	date := fmt.Sprintf("dateformat -%%Y%%m%%d%02d", l.written)
	check(l.t, os.WriteFile(config, fmt.Appendf(nil, "%q {\nrotate 20\n%s\n%s\n}\n", l.Path, date, l.options), 0o600))
	out, err := exec.Command("logrotate", "--force", "--state", filepath.Join(dir, "state"), config).CombinedOutput()
	if err != nil {
		l.t.Fatalf("logrotate: %v\n%s", err, out)
	}
}

func (l *rotatedLog) wantWhole() {
	l.t.Helper()
	verified, err := l.Verify("", "")
	check(l.t, err)
	if int(verified.Lines) != l.written {
		l.t.Fatalf("verified %d lines, want %d", verified.Lines, l.written)
	}
	read := 0
	_, err = l.Read(func(e Entry, _ []byte) error {
		read++
		if e.OpID != fmt.Sprint(read) {
			return fmt.Errorf("got entry %s in place %d", e.OpID, read)
		}
		return nil
	})
	check(l.t, err)
}

func (l *rotatedLog) wantBreak(message string) {
	l.t.Helper()
	if _, err := l.Verify("", ""); err == nil || !strings.Contains(err.Error(), message) {
		l.t.Fatalf("verify gave %v, want %q", err, message)
	}
}

func TestOneChainGoesOnThroughLogrotate(t *testing.T) {
	for _, options := range []string{
		"nocreate", "create", "copytruncate", "copy",
		"nocreate,compress", "create,compress,delaycompress", "copytruncate,compress", "copytruncate,compress,delaycompress",
		"create,dateext,compress", "create,extension .log,compress", "create,start 0",
		"create,compress,olddir old,createolddir",
	} {
		t.Run(strings.ReplaceAll(options, ",", " and "), func(t *testing.T) {
			l := newRotatedLog(t, strings.Split(options, ",")...)
			if strings.Contains(options, "olddir") {
				l.OldDir = filepath.Join(filepath.Dir(l.Path), "old")
			}
			service, idle := l.newProcess(), l.newProcess()
			l.write(idle)
			for _, firstToWrite := range []*Audit{service, idle, l.newProcess()} {
				l.write(service)
				l.rotate()
				l.wantWhole()
				l.write(firstToWrite)
				l.wantWhole()
			}
		})
	}
}

func TestVerifyNamesTheRotatedPartThatIsMissing(t *testing.T) {
	l := newRotatedLog(t, "create", "compress", "delaycompress")
	for range 3 {
		l.write(l.newProcess())
		l.write(l.newProcess())
		l.rotate()
	}
	without := func(suffix, message string) {
		t.Helper()
		aside := filepath.Join(t.TempDir(), "aside")
		check(t, os.Rename(l.Path+suffix, aside))
		l.wantBreak(message)
		check(t, os.Rename(aside, l.Path+suffix))
		l.wantWhole()
	}
	without(".3.gz", "entries 1 to 2 are missing")
	without(".2.gz", "entries 3 to 4 are missing")
	without(".1", "entries 5 to 6 are in no rotated file")
	l.write(l.newProcess())
	without(".1", "entries 5 to 6 are missing")
	without("", "entry 7 is in no rotated file")
}

func TestANewProcessGoesOnFromPartsThatAreGone(t *testing.T) {
	l := newRotatedLog(t, "rotate 0")
	l.write(l.newProcess())
	before, err := l.Verify("", "")
	check(t, err)
	l.rotate()
	l.write(l.newProcess())
	l.wantBreak("entry 1 is missing")
	_, err = l.Verify(before.Head, "")
	check(t, err)
}

func TestTheChainGoesOnWithoutASoundNote(t *testing.T) {
	notes := map[string]string{
		"an older xops left none": "",
		"it is stale":             fmt.Sprintf(noteFormat, 1, chainStart.hash),
		"it is zeros":             strings.Repeat("\x00", noteLength),
	}
	for name, note := range notes {
		t.Run(name, func(t *testing.T) {
			l := newRotatedLog(t, "compress")
			l.write(l.newProcess())
			l.rotate()
			l.write(l.newProcess())
			l.rotate()
			check(t, os.WriteFile(lockPath(l.Path), []byte(note), 0o600))
			l.write(l.newProcess())
			l.wantWhole()
		})
	}
}

func TestOurOwnRotationAndLogrotateMix(t *testing.T) {
	l := newRotatedLog(t, "create")
	for range 3 {
		l.write(NewAudit(l.Path, 1))
		l.write(NewAudit(l.Path, 1))
		l.rotate()
	}
	l.wantWhole()
}

func TestAPartThatCannotBeReadIsNamed(t *testing.T) {
	l := newRotatedLog(t, "create")
	l.write(l.newProcess())
	l.rotate()
	l.write(l.newProcess())
	check(t, os.Remove(l.Path+".1"))
	check(t, os.WriteFile(l.Path+".1.xz", []byte("\xfd7zXZ\x00"), 0o600))
	verified, err := l.Verify("", "")
	if err == nil {
		t.Error("a log without its first part passed")
	}
	if got := fmt.Sprint(verified.Skipped); !strings.Contains(got, "audit.log.1.xz") {
		t.Errorf("skipped %s, want audit.log.1.xz", got)
	}
}

func TestFromMayNameAnyLineButMustNameOne(t *testing.T) {
	path, _ := logOf(t, 1, 1)
	_, first, err := VerifyAudit(path, "", "")
	check(t, err)
	check(t, NewAudit(path, 1).Write(Entry{}))
	if lines, _, err := VerifyAudit(path, first, ""); lines != 2 || err != nil {
		t.Errorf("from a line that is still there: %d lines and %v, want 2", lines, err)
	}
	if _, _, err := VerifyAudit(path, strings.Repeat("a", hashDigits), ""); err == nil {
		t.Error("a hash that no line has or follows passed")
	}
}

func TestOnlyRotatedNamesAreParts(t *testing.T) {
	for name, want := range map[string]bool{
		"audit.log.000000000012": true, "audit.log.1": true, "audit.log.2.gz": true, "audit.log-20270131": true,
		"audit.1.log": true, "audit.1.log.gz": true,
		"audit.log": false, "audit.log.lock": false, "audit.log.bak": false, "audit.log2": false,
		"audit-2.log": false, "other.log.1": false,
	} {
		if got := isRotatedName(name, "audit.log"); got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
