// Bench times the release binary, with default settings, against real sshd on
// loopback and through delayed links, beside ssh, scp and a server on the
// official Go SDK. It checks every result, and prints Markdown. It needs Linux,
// root (for network namespaces), OpenSSH, curl, rsync, Ansible, iproute2 and
// 4 GB of temporary disk.
//
//	go run ./bench [-only REGEXP] [-rtt DURATION]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"

	"xops/internal/e2e"
)

const (
	patience = time.Hour // for the whole run
	mib      = 1 << 20
)

var roundTrip = 40 * time.Millisecond

var parts = []struct {
	name string
	run  func(*lab)
}{
	{"command", commands}, {"fleet", fleet}, {"small", smallFiles}, {"bulk", bulkDirect}, {"jump", bulkJump}, {"loopback", bulkLoopback},
	{"lossy", bulkLossy},
	{"sync-release", syncRelease}, {"sync-files", syncSmallFiles}, {"sync-large", syncLargeFiles}, {"sync-nodes", syncNodeToNode},
	{"slow", slowLink}, {"busy", commandDuringBulk}, {"protocol", protocol}, {"memory", memory}, {"start", start}, {"growth", growth},
	{"change", changeSets},
}

func main() {
	if len(os.Args) == 3 && os.Args[1] == serveSDKArg {
		serveSDK(os.Args[2] == "stateless")
	}
	only := flag.String("only", "", "run the parts that match: "+partNames())
	flag.DurationVar(&roundTrip, "rtt", roundTrip, "the round trip of the delayed links")
	flag.Parse()
	enterOwnNetwork()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	dir := must(os.MkdirTemp("", "xb")) // short, for ssh's control sockets
	defer os.RemoveAll(dir)
	binary := must(e2e.Build(dir))

	cpu := regexp.MustCompile(`model name\s*: (.*)|$`).FindSubmatch(must(os.ReadFile("/proc/cpuinfo")))[1]
	l := &lab{ctx: ctx}
	fmt.Printf("%d cores of %s, %s, %s\n\n", runtime.NumCPU(), cpu, strings.Fields(l.run("", "ssh", "-V"))[0], runtime.Version())
	fmt.Println("| Work | XOps | Beside it | Ratio |\n|---|---|---|---|")
	for _, part := range parts {
		if regexp.MustCompile(*only).MatchString(part.name) {
			func() {
				l := newLab(ctx, binary, dir)
				defer l.close()
				part.run(l)
			}()
		}
	}
}

func partNames() string {
	var names []string
	for _, part := range parts {
		names = append(names, part.name)
	}
	return strings.Join(names, " ")
}

// A failure panics, so that every deferred clean-up runs.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func insist(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func millis(d time.Duration) string {
	if d < 100*time.Millisecond {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}

func rate(size int, d time.Duration) string {
	if mb := float64(size) / 1e6 / d.Seconds(); mb < 10 {
		return fmt.Sprintf("%.2f MB/s", mb)
	} else {
		return fmt.Sprintf("%.0f MB/s", mb)
	}
}

func ratio(a, b time.Duration) string { return fmt.Sprintf("%.2fx", a.Seconds()/b.Seconds()) }

// versus prints how many times faster XOps is.
func versus(work string, ours time.Duration, peer string, theirs time.Duration) {
	row(work, millis(ours), peer+" "+millis(theirs), ratio(theirs, ours))
}
