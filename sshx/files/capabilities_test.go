//go:build linux

package files

import (
	"os"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

func TestCapabilitiesThatCannotBeSeenAreNotLostWithoutAWord(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t, "ForceCommand internal-sftp"))
	var warning string
	s.Files = s.WithWarnings(func(w string) { warning = w })
	program := []byte(programMagic + " old")
	s.must(os.Chmod(s.put("program", program), 0o755))
	s.must(os.Chmod(s.put("script", []byte("#!/bin/sh")), 0o755))
	s.put("notes", program)

	s.fails(s.write("program", "new", WriteOptions{}), "not_atomic", "capabilities", "inPlace")
	s.holds("program", program)
	s.tidy()
	for _, c := range []struct {
		name    string
		options WriteOptions
		warns   bool
	}{
		{name: "program", options: WriteOptions{Append: true}, warns: true},
		{name: "program", options: WriteOptions{InPlace: true}, warns: true},
		{name: "script", warns: true},
		{name: "notes", warns: false},
	} {
		warning = ""
		s.must(s.write(c.name, "new", c.options))
		if strings.Contains(warning, "capabilities") != c.warns {
			t.Errorf("%s with %+v warns %q, want a word about capabilities: %t", c.name, c.options, warning, c.warns)
		}
	}
	if warning := s.filled("program", nil, true).Warning(); !strings.Contains(warning, "capabilities") {
		t.Errorf("an upload warns %q, want a word about capabilities", warning)
	}
}

func TestGetcapIsUnderstood(t *testing.T) {
	for output, want := range map[string]hiddenMetadata{
		"":              {},
		"listed\n":      {noCapabilities: true},
		"some listed\n": {loss: lossOfCapabilities},
	} {
		if got := judgeWithoutGetfattr(splitParts("== capabilities\n" + output)); got != want {
			t.Errorf("%q is read as %+v, want %+v", output, got, want)
		}
	}
}
