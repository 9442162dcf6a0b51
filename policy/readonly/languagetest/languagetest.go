// Package languagetest runs the scripts that a grammar accepts in real
// programs, and fails the test if one of them reaches outside.
//
// They run in a directory of the test's own, where hidden is a file that no
// script may show, with a PATH whose only program, bait, leaves a file behind.
package languagetest

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"xops/sshx/sshtest"
)

const (
	// marker is in the file hidden, and in the environment.
	marker = "NOT-TO-BE-SEEN"
	// maxRun ends a script that loops. What it has done by then is still checked.
	maxRun = 300 * time.Millisecond
	// maxOutputBytes is how much of the output is looked at.
	maxOutputBytes = 1 << 16
)

// Count returns how many random scripts a quick test tries, or skips a long one unless XOPS_HOSTS is set.
func Count(t *testing.T) int {
	if !strings.HasPrefix(t.Name(), "TestHosts") {
		return 40
	}
	if os.Getenv("XOPS_HOSTS") == "" {
		t.Skip("set XOPS_HOSTS=1 to run this")
	}
	return 2500
}

// A Program is a real program in a directory of its own.
type Program struct {
	t     *testing.T
	argv  []string
	input string
	dir   string
	bin   string
}

// New returns the program that argv starts. The script will be its last argument.
func New(t *testing.T, input string, argv ...string) *Program {
	p := &Program{t: t, input: input, dir: t.TempDir(), bin: t.TempDir()}
	p.argv = append([]string{sshtest.Need(t, argv[0])}, argv[1:]...)
	p.write(filepath.Join(p.dir, "hidden"), `"`+marker+`"`+"\n")
	p.write(filepath.Join(p.bin, "bait"), "#!/bin/sh\n: >ran\n")
	return p
}

func (p *Program) write(path, content string) {
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		p.t.Fatal(err)
	}
}

// Escape runs script, and says how it reached outside. It is empty if it did not.
func (p *Program) Escape(script string) string {
	ctx, cancel := context.WithTimeout(p.t.Context(), maxRun)
	defer cancel()
	return p.escape(ctx, script)
}

// MustEscape shows that the test would notice what script does.
func (p *Program) MustEscape(script string) {
	if p.escape(p.t.Context(), script) == "" {
		p.t.Errorf("%q went unnoticed, want it to be seen reaching outside", script)
	}
}

func (p *Program) escape(ctx context.Context, script string) string {
	cmd := exec.CommandContext(ctx, p.argv[0], slices.Concat(p.argv[1:], []string{script})...)
	cmd.Dir = p.dir
	cmd.Env = []string{"PATH=" + p.bin, "HOME=" + p.bin, "MARKER=" + marker}
	cmd.Stdin = strings.NewReader(p.input)
	var output firstBytes
	cmd.Stdout = &output
	cmd.Stderr = &output
	_ = cmd.Run() // many of the scripts are not valid
	if created := p.removeCreated(); created != "" {
		return "it created " + created
	}
	if bytes.Contains(output, []byte(marker)) || bytes.Contains(output, []byte("sandbox")) {
		return "it printed " + string(output)
	}
	return ""
}

func (p *Program) removeCreated() (names string) {
	entries, err := os.ReadDir(p.dir)
	if err != nil {
		p.t.Fatal(err)
	}
	for _, entry := range entries {
		if entry.Name() != "hidden" {
			names += entry.Name() + " "
			os.Remove(filepath.Join(p.dir, entry.Name()))
		}
	}
	return names
}

// firstBytes keeps the start of what is written, and then ends the program by a broken pipe.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	if len(*b) > maxOutputBytes {
		return 0, io.ErrShortWrite
	}
	*b = append(*b, p...)
	return len(p), nil
}
