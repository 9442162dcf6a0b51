//go:build linux

package hosts

import (
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

// dispensable are the requests without which everything must still work.
var dispensable = []string{
	"fstat", "statvfs", "fstatvfs", "hardlink", "fsync", "lsetstat", "limits", "expand-path", "copy-data",
	"home-directory", "users-groups-by-id",
}

func TestHostsThatLackOneRequest(t *testing.T) {
	needHosts(t)
	t.Parallel()
	server := sshtest.Need(t, "/usr/lib/openssh/sftp-server")
	requests, err := exec.Command(server, "-Q", "requests").Output()
	check(t, err)
	behaviours := slices.Concat(reading, creating, replacing, appending, inPlace, arranging, links, movingLinks,
		copyingLinks, modes, privateFiles, uploads, uploadsOverFiles, downloads)
	for request := range strings.FieldsSeq(string(requests)) {
		t.Run(request, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, sshtest.NewestOpenSSH(t, "Subsystem sftp "+server+" -P "+request).As("trusted"))
			expect := worksOrRefuses
			if slices.Contains(dispensable, request) {
				expect = works
			}
			for _, b := range behaviours {
				s.try(t, b, expect)
			}
			if expect == works {
				s.tryAll(t, "sync", slices.Concat(syncingTrees(), syncingLinks), works)
			}
		})
	}
}

// sftp-server answers a request that it lacks with "Permission denied", and
// does not offer an extension that it lacks.
var namesTheLack = regexp.MustCompile(`(?i)denied|refus|lacks|does not|cannot`)

func (n *node) refusedForLackOfRequest(err error, before tree) {
	n.t.Helper()
	code := codeOf(err)
	if code == "" || code == "internal_error" || code == "outcome_unknown" || !namesTheLack.MatchString(err.Error()) {
		n.t.Errorf("that error does not name the cause")
	}
	n.holdsButForNamed(before, err.Error())
}

// holdsButForNamed is holds for a server that may be unable to clean up. A
// temporary file may stay if the caller was told its name.
func (n *node) holdsButForNamed(want tree, told string) {
	n.t.Helper()
	found := n.survey()
	maps.DeleteFunc(found, func(name string, _ entry) bool {
		temporary := temporaryName.FindString(name)
		return temporary != "" && strings.Contains(told, temporary)
	})
	for _, line := range found.differences(want) {
		n.t.Error(line)
	}
}

var temporaryName = regexp.MustCompile(`\.xops-[^/]*`)
