package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

// A lab is one part's folder, sshd and whatever else it starts.
type lab struct {
	ctx         context.Context
	binary, dir string
	host        *sshtest.Host
	undo        []func()
}

func newLab(ctx context.Context, binary, parent string) *lab {
	l := &lab{ctx: ctx, binary: binary, dir: must(os.MkdirTemp(parent, ""))}
	l.undo = append(l.undo, func() { os.RemoveAll(l.dir) })
	l.host = l.sshd()
	return l
}

func (l *lab) close() {
	for _, undo := range slices.Backward(l.undo) {
		undo()
	}
}

func (l *lab) folder() string { return must(os.MkdirTemp(l.dir, "")) }

func (l *lab) sshd() *sshtest.Host {
	h := must(sshtest.StartOpenSSH(l.folder(), nil))
	l.undo = append(l.undo, h.Close)
	return h
}

func (l *lab) link(h *sshtest.Host, roundTrip time.Duration, bytesPerSecond int) *sshtest.Host {
	link := must(sshtest.StartLink(h, roundTrip, bytesPerSecond))
	l.undo = append(l.undo, link.Close)
	return link.Host
}

// run returns the output of a program, which must succeed.
func (l *lab) run(stdin string, argv ...string) string {
	cmd := exec.CommandContext(l.ctx, argv[0], argv[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.dir}
	return output(cmd, stdin)
}

func output(cmd *exec.Cmd, stdin string) string {
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	insist(err == nil, "%q: %v\n%s", cmd.Args, err, out)
	return string(out)
}

// A route is one node, "n", as XOps and OpenSSH are told of it.
type route struct{ nodes, sshConfig string }

func (l *lab) route(h, jump *sshtest.Host) route {
	entry := func(name string, h *sshtest.Host) string {
		return fmt.Sprintf("Host %s\nHostName 127.0.0.1\nPort %d\nUser %s\nIdentityFile %s\nUserKnownHostsFile %s\nHostKeyAlias %s\nBatchMode yes\n",
			name, h.Port, h.User, h.KeyPath, h.KnownHosts, sshtest.Alias)
	}
	r, config := route{h.YAML("n"), filepath.Join(l.folder(), "config")}, entry("n", h)
	if jump != nil {
		r.nodes, config = h.YAML("n", "proxy_jump: j")+jump.YAML("j"), config+"ProxyJump j\n"+entry("j", jump)
	}
	check(os.WriteFile(r.sshConfig, []byte(config), 0o600))
	return r
}

// master starts a ControlMaster, and returns the options that use it.
func (l *lab) master(r route) []string {
	socket := filepath.Join(l.folder(), "s")
	options := []string{"-F", r.sshConfig, "-o", "ControlPath=" + socket}
	cmd := exec.CommandContext(l.ctx, "ssh", append(options, "-M", "-N", "n")...)
	cmd.Env = []string{"HOME=" + l.dir}
	check(cmd.Start())
	l.undo = append(l.undo, func() { cmd.Process.Kill(); cmd.Wait() })
	for _, err := os.Stat(socket); err != nil; _, err = os.Stat(socket) {
		check(l.ctx.Err())
		time.Sleep(2 * time.Millisecond)
	}
	return slices.Clip(options)
}

// A gateway is a running server whose client approves every form.
type gateway struct {
	*e2e.Gateway
	*e2e.Server
	ctx context.Context
}

func (l *lab) serve(transport, nodes string) *gateway {
	g := &gateway{Gateway: must(e2e.Install(l.binary, l.folder(), "nodes:\n"+nodes)), ctx: l.ctx}
	g.Server = must(map[string]func(...string) (*e2e.Server, error){"stdio": g.Stdio, "HTTP": g.HTTP}[transport]())
	g.Form, l.undo = e2e.Yes, append(l.undo, g.Kill)
	return g
}

// call wants success, on node "n" unless others are named.
func (g *gateway) call(tool string, args e2e.Args) (result struct{ Status, Output, Content string }) {
	if args["tag"] == nil {
		args["nodeID"] = "n"
	}
	check(g.Call(g.ctx, "xops_"+tool, args, &result))
	insist(result.Status == "success", "%s: %.500v", tool, result)
	return result
}

// mebibytes reads a line of the process's status, such as VmHWM.
func (g *gateway) mebibytes(name string) string {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Process.Pid)))
	return fmt.Sprintf("%.1f MiB", must(strconv.ParseFloat(string(regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(status)[1]), 64))/1024)
}

type file struct {
	path, sha256 string
	size         int
}

// file writes random bytes, dated back as a file at rest would be.
func (l *lab) file(size int) file {
	path := filepath.Join(l.folder(), "source")
	f := must(os.Create(path))
	must(io.CopyN(f, rand.NewChaCha8([32]byte{}), int64(size)))
	check(cmp.Or(f.Sync(), f.Close(), os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour))))
	return file{path, fileDigest(path), size}
}

func fileDigest(path string) string {
	f, sum := must(os.Open(path)), sha256.New()
	defer f.Close()
	must(io.Copy(sum, f))
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// copied times a copy of f to a new path, then checks and removes it.
func (l *lab) copied(f file, copyTo func(path string)) time.Duration {
	path := filepath.Join(l.folder(), "copy")
	took := timed(func() { copyTo(path) })
	insist(fileDigest(path) == f.sha256, "the copy differs")
	check(os.Remove(path))
	if f.size > mib {
		syscall.Sync() // so that the next run does not pay for this one
	}
	return took
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

// medians takes turns among the runs, so that noise hits all alike.
func medians(rounds int, runs ...func() time.Duration) []time.Duration {
	samples := make([][]time.Duration, len(runs))
	for range rounds {
		for i, run := range runs {
			samples[i] = append(samples[i], run())
		}
	}
	result := make([]time.Duration, len(runs))
	for i, s := range samples {
		result[i] = median(s)
	}
	return result
}

func median(samples []time.Duration) time.Duration {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

// backToBack is the median of calls with no pause between them.
func backToBack(calls int, f func()) func() time.Duration {
	return func() time.Duration { return medians(calls, func() time.Duration { return timed(f) })[0] }
}
