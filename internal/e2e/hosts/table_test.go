//go:build linux

package hosts

import (
	"os"
	"slices"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

// An outcome is a cell of the table: one of these, or the code of a refusal.
type outcome string

const (
	works outcome = "yes"
	warns outcome = "warns" // it works, and the result has a warning
	unmet outcome = "n/a"   // the server never shows a client such a thing

	noSystemd outcome = "no systemd" // the words of a failed inspection

	worksOrRefuses outcome = "either" // for a server that lacks one request
)

func (o outcome) isRefusal() bool {
	return !slices.Contains([]outcome{works, warns, unmet, worksOrRefuses}, o)
}

// A column is a kind of host.
type column string

const (
	openSSH  column = "OpenSSH"
	dropbear column = "Dropbear"
	noSFTP   column = "Dropbear, no `sftp-server`"
	busyBox  column = "BusyBox"
	chroot   column = "Chrooted SFTP"
	proFTPD  column = "ProFTPD"
	rclone   column = "rclone"
)

var columns = []column{openSSH, dropbear, noSFTP, busyBox, chroot, proFTPD, rclone}

type starter func(t testing.TB) *sshtest.Host

func asTrusted(start starter) starter {
	return func(t testing.TB) *sshtest.Host { return start(t).As("trusted") }
}

// rclones starts an rclone that remembers listings, as it does by default.
func rclones(start func(testing.TB, ...string) *sshtest.Host, cacheMode string) starter {
	return func(t testing.TB) *sshtest.Host {
		return start(t, "--dir-cache-time=5m", "--vfs-cache-mode="+cacheMode)
	}
}

var servers = []struct {
	name   string
	column column
	start  starter
}{
	{"openssh", openSSH, asTrusted(func(t testing.TB) *sshtest.Host { return sshtest.Accounts(t) })},
	{"openssh-newest", openSSH, asTrusted(func(t testing.TB) *sshtest.Host { return sshtest.NewestOpenSSH(t) })},
	{"dropbear", dropbear, asTrusted(sshtest.Dropbear)},
	{"dropbear-no-sftp", noSFTP, asTrusted(sshtest.DropbearWithoutSFTP)},
	{"busybox", busyBox, asTrusted(sshtest.BusyBox)},
	{"chroot", chroot, asTrusted(sshtest.Chroot)},
	{"proftpd", proFTPD, asTrusted(sshtest.ProFTPD)},
	{"rclone", rclone, rclones(sshtest.Rclone, "off")},
	{"rclone-cache", rclone, rclones(sshtest.Rclone, "writes")},
	{"rclone-newest", rclone, rclones(sshtest.NewestRclone, "off")},
	{"rclone-newest-cache", rclone, rclones(sshtest.NewestRclone, "writes")},
}

var shells = []string{"bash", "dash", "zsh", "fish", "ksh", "tcsh"}

// A feature is a row of the table.
type feature struct {
	name       string // of the subtest
	title      string // in the manual
	behaviours []behaviour
	except     exceptions
}

// exceptions are the cells of a row other than "yes".
type exceptions map[column]outcome

func (f feature) on(c column) outcome {
	if o, ok := f.except[c]; ok {
		return o
	}
	return works
}

func (e exceptions) and(c column, o outcome) exceptions {
	more := exceptions{c: o}
	for other, o := range e {
		more[other] = o
	}
	return more
}

var (
	needsShell = exceptions{chroot: "shell_unknown", proFTPD: "exec_refused", rclone: "shell_unknown"}
	needsSFTP  = exceptions{noSFTP: "sftp_unavailable"}
	needsSudo  = needsShell.and(busyBox, "sudo_unavailable")
	needsLinks = needsSFTP.and(rclone, unmet)
)

var (
	commandsFeature = feature{"commands", "Commands", commands, needsShell}
	sudoFeature     = feature{"sudo", "Commands with `sudo`", sudoCommands, needsSudo}
	readingFeature  = feature{"read", "Read and list", reading, needsSFTP}
)

var features = []feature{
	commandsFeature,
	{"stop", "Stop and timeout", append(stops, stubbornStop), needsShell},
	{"shield", "Changes that outlive their link", shielding, needsShell},
	sudoFeature,
	{"inspect-machine", "Inspect `facts`, `ports`", inspectMachine, needsShell},
	{"inspect-files", "Inspect `search`, `find`", inspectFiles, needsShell},
	{"inspect-systemd", "Inspect `service`, `logs`", inspectSystemd, needsShell.and(busyBox, noSystemd)},
	readingFeature,
	{"create", "Create and touch", creating, needsSFTP},
	{"replace", "Replace and edit", append(replacing, parallelEdits), needsSFTP.and(rclone, warns)},
	{"hard-links", "Replace a file that has hard links", hardLinked,
		needsSFTP.and(openSSH, "not_atomic").and(dropbear, "not_atomic").and(rclone, warns)},
	{"append", "Append", appending, needsSFTP.and(proFTPD, warns).and(rclone, warns)},
	{"in-place", "Write `inPlace`", inPlace, needsSFTP.and(rclone, "sftp_failed")},
	{"arrange", "Move, copy, remove", arranging, needsSFTP},
	{"names", "Odd names", oddNames, needsSFTP},
	{"harmful", "Refuse a missing or taken name", harmful, needsSFTP},
	{"permissions", "Refuse what the account may not do", permissions, needsSFTP.and(rclone, unmet)},
	{"links", "Follow and remove links", links, needsLinks},
	{"move-links", "Move a link", movingLinks, needsLinks.and(proFTPD, "sftp_failed")},
	{"over-links", "Move over a link", movingOverLinks, needsLinks.and(proFTPD, "sftp_failed")},
	{"copy-links", "Copy a tree with links", copyingLinks, needsLinks.and(proFTPD, "sftp_failed")},
	{"modes", "Keep a file's mode", modes, needsSFTP.and(rclone, unmet)},
	{"private", "Create a private file", privateFiles, needsSFTP.and(rclone, "not_private")},
	{"sudo-files", "File tools with `sudo`", sudoFiles, needsSudo.and(noSFTP, "sftp_unavailable")},
	{"apply", "Change sets, and their undo", changeSets, needsSFTP},
	{"apply-modes", "Steps with a `mode`", changeSetModes, needsSFTP.and(rclone, "not_private")},
	{"apply-links", "`link` steps", changeSetLinks, needsLinks.and(proFTPD, "sftp_failed")},
	{"apply-checks", "`run` steps, rollback, `confirmSeconds`", changeSetChecks, needsShell.and(noSFTP, "sftp_unavailable")},
	{"apply-owners", "Steps with `sudo` and an `owner`", changeSetOwners, needsSudo.and(noSFTP, "sftp_unavailable")},
	{"upload", "Upload", uploads, needsSFTP.and(rclone, warns)},
	{"overwrite", "Upload over a file", uploadsOverFiles, needsSFTP.and(rclone, warns)},
	{"download", "Download", downloads, needsSFTP},
	{"sync", "Sync", syncingTrees(), needsSFTP},
	{"sync-modes", "Sync private files", syncingModes, needsSFTP.and(rclone, "not_private")},
	{"sync-links", "Sync links", syncingLinks, needsLinks.and(proFTPD, "sftp_failed")},
	{"sync-sudo", "Sync with `sudo`", syncingAsRoot, needsSudo.and(noSFTP, "sftp_unavailable")},
}

func TestHostsOfEachKind(t *testing.T) {
	needHosts(t)
	t.Parallel()
	for _, server := range servers {
		t.Run(server.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, server.start(t))
			s.try(t, doctorAgrees(server.column), works)
			for _, f := range features {
				s.tryAll(t, f.name, f.behaviours, f.on(server.column))
			}
		})
	}
}

func TestHostsWithEachShell(t *testing.T) {
	needHosts(t)
	t.Parallel()
	for _, shell := range shells {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, sshtest.Accounts(t, shell).As(shell))
			s.tryAll(t, "commands", commands, works)
			s.tryAll(t, "stop", stops, works)
			s.tryAll(t, "shield", shielding, works)
			s.tryAll(t, "sudo", sudoCommands, works)
			s.tryAll(t, "inspect", slices.Concat(inspectMachine, inspectFiles), works)
		})
	}
}

func (s *site) tryAll(t *testing.T, name string, behaviours []behaviour, expect outcome) {
	if expect == unmet {
		return
	}
	t.Run(name, func(t *testing.T) {
		for _, b := range behaviours {
			s.try(t, b, expect)
		}
	})
}

func TestTheManualHasTheSuitesTable(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/hosts.md")
	check(t, err)
	if want := "\n\n" + markdownTable() + "\n"; !strings.Contains(string(manual), want) {
		t.Errorf("docs/hosts.md must have this table:%s", want)
	}
}

func markdownTable() string {
	var table strings.Builder
	table.WriteString("| |")
	for _, c := range columns {
		table.WriteString(" " + string(c) + " |")
	}
	table.WriteString("\n|---|" + strings.Repeat("---|", len(columns)) + "\n")
	for _, f := range features {
		table.WriteString("| " + f.title + " |")
		for _, c := range columns {
			cell := string(f.on(c))
			if f.on(c).isRefusal() && f.on(c) != noSystemd {
				cell = "`" + cell + "`"
			}
			table.WriteString(" " + cell + " |")
		}
		table.WriteString("\n")
	}
	return table.String()
}
