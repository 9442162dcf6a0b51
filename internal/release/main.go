// Release builds the archives of a version and their checksums into dist/.
// Run it at the top of a checkout:
//
//	go run ./internal/release v1.0.0
//
// The same files, version and Go release give the same bytes on any machine.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	targets     = []string{"darwin/amd64", "darwin/arm64", "linux/amd64", "linux/arm64", "windows/amd64"}
	versionForm = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

	// Every member has this time, so that no clock reaches an archive.
	stamp = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

	// The builder's own values of these would change the binary.
	pinned = []string{"CGO_ENABLED=0", "GOFLAGS=-mod=readonly", "GOWORK=off", "GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=", "GOFIPS140=off"}
)

type member struct {
	name string
	mode fs.FileMode
	data []byte
}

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
	if err := os.Mkdir(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, target := range targets {
		name, archive, err := build(version, target, work, manual)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	if err := os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644); err != nil {
		return err
	}
	final := filepath.Join("dist", version)
	if err := cmp.Or(os.RemoveAll(final), os.Rename(out, final)); err != nil {
		return err
	}
	_, err = fmt.Printf("%s:\n%s", final, sums)
	return err
}

// build returns the archive of one target, and its file name.
func build(version, target, work string, manual []member) (string, []byte, error) {
	goos, goarch, _ := strings.Cut(target, "/")
	program, suffix, pack := "xops", ".tar.gz", packTar
	if goos == "windows" {
		program, suffix, pack = "xops.exe", ".zip", packZip
	}
	env := append([]string{"GOOS=" + goos, "GOARCH=" + goarch}, pinned...)
	file := filepath.Join(work, program)
	if _, err := output(env, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -X xops/internal/cli.release="+version, "-o", file, "."); err != nil {
		return "", nil, err
	}
	binary, err := os.ReadFile(file)
	if err != nil {
		return "", nil, err
	}
	notices, err := readNotices(env)
	if err != nil {
		return "", nil, err
	}
	dir := strings.Join([]string{"xops", version, goos, goarch}, "-")
	var archive bytes.Buffer
	err = pack(&archive, dir, append([]member{{program, 0o755, binary}, {"THIRD-PARTY.txt", 0o644, notices}}, manual...))
	return dir + suffix, archive.Bytes(), err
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
		manual = append(manual, member{name, 0o644, data})
	}
	return manual, nil
}

// readNotices gathers the licences of the modules linked in, which ask to be
// passed on with a binary.
func readNotices(env []string) (notices []byte, err error) {
	list, err := output(env, "go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", ".")
	if err != nil {
		return nil, err
	}
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(list))) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		if module == "golang.org/x/crypto" { // same text; some Go installations lack the file
			module += ", and the Go standard library"
		}
		licence, err := os.ReadFile(filepath.Join(dir, "LICENSE"))
		notice, errNotice := os.ReadFile(filepath.Join(dir, "NOTICE"))
		if !errors.Is(errNotice, fs.ErrNotExist) {
			err = cmp.Or(err, errNotice)
		}
		if err != nil {
			return nil, err
		}
		notices = fmt.Appendf(notices, "== %s ==\n\n%s\n%s\n", module, licence, notice)
	}
	return notices, nil
}

func packTar(w io.Writer, dir string, members []member) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, m := range members {
		if err := archive.WriteHeader(&tar.Header{Name: path.Join(dir, m.name), Mode: int64(m.mode), Size: int64(len(m.data)), ModTime: stamp}); err != nil {
			return err
		}
		if _, err := archive.Write(m.data); err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), compressed.Close())
}

func packZip(w io.Writer, dir string, members []member) error {
	archive := zip.NewWriter(w)
	for _, m := range members {
		header := &zip.FileHeader{Name: path.Join(dir, m.name), Method: zip.Deflate, Modified: stamp}
		header.SetMode(m.mode)
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(m.data); err != nil {
			return err
		}
	}
	return archive.Close()
}

func output(env []string, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", program, args[0], err)
	}
	return string(out), nil
}
