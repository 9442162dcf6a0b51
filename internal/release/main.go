// Release builds the archives of a version and their checksums into dist/.
// Run it at the top of a checkout:
//
//	go run ./internal/release v1.0.0
//
// The same files, version and Go release give the same bytes on any machine.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"xops/internal/release/flags"
)

var (
	targets     = []string{"darwin/amd64", "darwin/arm64", "linux/amd64", "linux/arm64", "windows/amd64"}
	versionForm = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

	// The builder's own values of these would change the binary.
	pinned = []string{
		"CGO_ENABLED=0", "GOFLAGS=-mod=readonly", "GOWORK=off",
		"GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=", "GOFIPS140=off",
	}
)

func main() {
	if len(os.Args) != 2 || !versionForm.MatchString(os.Args[1]) {
		fmt.Fprintln(os.Stderr, "usage: go run ./internal/release VERSION, such as v1.0.0 or v1.0.0-rc.1")
		os.Exit(2)
	}
	if err := release(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func release(version string) error {
	if _, err := os.Stat("internal/release"); err != nil {
		return errors.New("run this at the top of the checkout")
	}
	manual, err := readManual()
	if err != nil {
		return err
	}
	// Built aside, so that dist/VERSION is always one whole run.
	if err := os.MkdirAll("dist", 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp("dist", ".work-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	out := filepath.Join(work, version)
	sums, err := buildAll(version, work, out, manual)
	if err != nil {
		return err
	}
	final := filepath.Join("dist", version)
	if err := os.RemoveAll(final); err != nil {
		return err
	}
	if err := os.Rename(out, final); err != nil {
		return err
	}
	_, err = fmt.Printf("%s:\n%s", final, sums)
	return err
}

// buildAll makes the directory out, with every target's archive and SHA256SUMS.
func buildAll(version, work, out string, manual []member) (sums []byte, err error) {
	if err := os.Mkdir(out, 0o755); err != nil {
		return nil, err
	}
	for _, target := range targets {
		name, archive, err := build(version, target, work, manual)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", target, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return nil, err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return sums, os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

// A format is how a system's users expect their download.
type format struct {
	program string
	suffix  string
	pack    func(w io.Writer, dir string, members []member) error
}

func formatFor(goos string) format {
	if goos == "windows" {
		return format{program: "xops.exe", suffix: ".zip", pack: packZip}
	}
	return format{program: "xops", suffix: ".tar.gz", pack: packTar}
}

// build returns the archive of one target, and its file name.
func build(version, target, work string, manual []member) (name string, archive []byte, err error) {
	goos, goarch, _ := strings.Cut(target, "/")
	format := formatFor(goos)
	env := append([]string{"GOOS=" + goos, "GOARCH=" + goarch}, pinned...)
	binary, err := compile(env, version, filepath.Join(work, format.program))
	if err != nil {
		return "", nil, err
	}
	notices, err := readNotices(env)
	if err != nil {
		return "", nil, err
	}
	members := []member{
		{name: format.program, mode: 0o755, data: binary},
		{name: "THIRD-PARTY.txt", mode: 0o644, data: notices},
	}
	dir := strings.Join([]string{"xops", version, goos, goarch}, "-")
	var packed bytes.Buffer
	if err := format.pack(&packed, dir, append(members, manual...)); err != nil {
		return "", nil, err
	}
	return dir + format.suffix, packed.Bytes(), nil
}

func compile(env []string, version, file string) ([]byte, error) {
	linkerFlags := "-ldflags=-s -w -X xops/internal/cli.release=" + version
	args := slices.Concat([]string{"build"}, flags.Build, []string{linkerFlags, "-o", file, "."})
	if _, err := output(env, "go", args...); err != nil {
		return nil, err
	}
	return os.ReadFile(file)
}

// readManual takes tracked files only: an editor's backup must not ship.
func readManual() (manual []member, err error) {
	names, err := output(nil, "git", "ls-files", "-z", "README.md", "CHANGELOG.md", "docs")
	if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		manual = append(manual, member{name: name, mode: 0o644, data: data})
	}
	return manual, nil
}

// readNotices gathers the licences of the modules linked in, which ask to be
// passed on with a binary.
func readNotices(env []string) (notices []byte, err error) {
	const pathAndDir = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}"
	list, err := output(env, "go", "list", "-deps", "-f", pathAndDir, ".")
	if err != nil {
		return nil, err
	}
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(list))) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		if module == "golang.org/x/crypto" { // same text; some Go installations lack the file
			module += ", and the Go standard library"
		}
		licence, err := os.ReadFile(filepath.Join(dir, "LICENSE"))
		if err != nil {
			return nil, err
		}
		notice, err := os.ReadFile(filepath.Join(dir, "NOTICE"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		notices = fmt.Appendf(notices, "== %s ==\n\n%s\n%s\n", module, licence, notice)
	}
	return notices, nil
}

// output runs a program with further variables, and returns what it printed.
func output(env []string, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", program, args[0], err)
	}
	return string(out), nil
}
