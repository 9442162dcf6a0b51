package traced

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"xops/policy"
)

const (
	workFolder = "/srv/work"
	traceFile  = "/dev/.trace"
	outputFile = "/dev/.output"

	// The addresses are all on the sandbox's own loopback.
	probedHost = "127.0.0.2"
	resolver   = "127.0.0.53"

	// A command is ended once it has waited for idleLimit, as tail -f does, or has run for runLimit.
	idleLimit = 300 * time.Millisecond
	runLimit  = 20 * time.Second

	maxOutputBytes = 200
)

var environment = []string{
	"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/opt/conda/bin",
	"HOME=/root", "USER=root", "LOGNAME=root", "SHELL=/bin/bash", "LANG=C.UTF-8",
}

// An ending is how a command came to its end, or why it had no start.
type ending string

const (
	succeeded ending = "succeeded"
	failed    ending = "failed"
	stopped   ending = "stopped" // at a time limit
	missing   ending = "missing" // the program is not installed
	secret    ending = "secret"  // it shows a secret, so it always asks
	unproven  ending = "unproven"
)

// A result is what one command did.
type result struct {
	Name    string // of the row's; empty for a sample
	Option  string // the one that it is there to try, if any
	Command string
	Ending  ending
	Output  string // the end of it
	Acts    []act
	Took    time.Duration
}

// A runner gathers the results of one sandbox.
type runner struct {
	results []result
}

var rules = func() policy.Rules {
	r := policy.DefaultRules()
	r.RootReads = "allow"
	r.ProbeTargets = []string{"*"}
	return r
}()

func judge(command, folder string) (verdict policy.Verdict, proven bool) {
	verdict = rules.Judge(policy.Command{
		Text:        command,
		Cwd:         folder,
		Interpreter: "sh",
		Dialect:     "posix",
		Vouched:     true,
		Probed:      true,
	})
	return verdict, verdict.Effect >= policy.EffectProbe
}

// scriptTools are the programs that the guards start. A command that is sent as it is may start none.
var scriptTools = strings.Fields("base64 cat cut dd env find getent gzip head readlink sed sh test tr")

// runProven runs the script for command, if it is proven. The command may start the programs in named.
func runProven(command, folder string, named []string) result {
	verdict, proven := judge(command, folder)
	if !proven {
		// Some programs are proven only in the login directory.
		folder = ""
		verdict, proven = judge(command, folder)
	}
	if !proven {
		return result{Command: command, Ending: unproven, Output: verdict.Unproven.Why}
	}
	script := rules.Script("node", verdict, "nonce")
	if script.Text != command {
		named = slices.Concat(named, scriptTools)
	}
	res := trace(script.Text, folder)
	res.Command = command
	res.Acts = slices.DeleteFunc(res.Acts, func(a act) bool {
		return a.Kind == starts && slices.Contains(named, a.Object) ||
			a.Kind == sends && isProbed(a.Object, verdict.Probes)
	})
	return res
}

// isProbed reports whether address is one of hosts, or the resolver that a probe may ask about them.
func isProbed(address string, hosts []string) bool {
	if slices.Contains(hosts, "localhost") {
		hosts = slices.Concat(hosts, []string{"127.0.0.1", "::1"})
	}
	return slices.Contains(hosts, address) || address == resolver && len(hosts) > 0
}

// trace runs script under strace, and then ends all that it has left running.
func trace(script, folder string) result {
	output, err := os.Create(outputFile)
	must(err)
	defer output.Close()
	ctx, cancel := context.WithTimeout(context.Background(), runLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "strace", "-f", "-qq", "--seccomp-bpf", "-s", "256", "-o", traceFile,
		// What goes through io_uring could not be seen, so programs are told that there is none.
		"-e", "inject=io_uring_setup:error=ENOSYS",
		"-e", "signal=none", "-e", "trace=!"+untracedCalls, "/bin/sh", "-c", script)
	cmd.Dir = folder
	if folder == "" {
		cmd.Dir = "/root"
	}
	cmd.Stdout = output
	cmd.Stderr = output
	started := time.Now()
	must(cmd.Start())
	go cancelOnceIdle(ctx, cancel)
	err = cmd.Wait()
	res := result{Command: script, Ending: succeeded, Took: time.Since(started)}
	switch {
	case err != nil && ctx.Err() != nil:
		res.Ending = stopped
	case err != nil:
		res.Ending = failed
	}
	endOtherProcesses()
	printed, err := os.ReadFile(outputFile)
	must(err)
	res.Output = lastWords(string(printed))
	calls, err := os.ReadFile(traceFile)
	must(err)
	must(os.Remove(traceFile))
	res.Acts = readTrace(string(calls))
	return res
}

// lastWords returns the end of what was printed, without the guards' records.
func lastWords(printed string) string {
	var kept strings.Builder
	for line := range strings.Lines(printed) {
		if !strings.HasPrefix(line, "\x1e") || strings.HasPrefix(line, "\x1enoncer") {
			kept.WriteString(line)
		}
	}
	all := kept.String()
	return all[max(0, len(all)-maxOutputBytes):]
}

// cancelOnceIdle looks at processes and not at the clock, so that a busy machine cuts no command short.
func cancelOnceIdle(ctx context.Context, cancel func()) {
	const looks = 10
	for idle := 0; idle < looks; idle++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(idleLimit / looks):
		}
		if anyThreadRuns() {
			idle = -1
		}
	}
	cancel()
}

func anyThreadRuns() bool {
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		if name := process.Name(); name == "1" || strings.Trim(name, "0123456789") != "" {
			continue
		}
		tasks := "/proc/" + process.Name() + "/task/"
		threads, _ := os.ReadDir(tasks) // it may have ended
		for _, thread := range threads {
			stat, _ := os.ReadFile(tasks + thread.Name() + "/stat")
			if strings.Contains(string(stat), ") R ") || strings.Contains(string(stat), ") D ") {
				return true
			}
		}
	}
	return false
}

// endOtherProcesses reaches only the sandbox, in which serveJob has found itself to be process 1.
func endOtherProcesses() {
	unix.Kill(-1, unix.SIGKILL) // fails if there are none
	for {
		if _, err := unix.Wait4(-1, nil, 0, nil); err == unix.ECHILD {
			return
		}
	}
}

// startWebServer answers probes, and stands for a cluster. It redirects /away to a host that they do not name.
func startWebServer() error {
	listener, err := net.Listen("tcp", probedHost+":80")
	if err != nil {
		return err
	}
	pages := http.NewServeMux()
	pages.Handle("/away", http.RedirectHandler("http://127.0.0.9/", http.StatusFound))
	pages.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, "{}\n")
	})
	server := &http.Server{Handler: pages}
	server.SetKeepAlivesEnabled(false)
	go server.Serve(listener)
	return nil
}

// startResolver answers every question with no records.
func startResolver() error {
	socket, err := net.ListenPacket("udp", resolver+":53")
	if err != nil {
		return err
	}
	go func() {
		const flagsAt, isAnswer = 2, 0x80
		message := make([]byte, 512)
		for {
			n, asker, err := socket.ReadFrom(message)
			must(err)
			message[flagsAt] |= isAnswer
			socket.WriteTo(message[:n], asker) // the asker may be gone
		}
	}()
	return nil
}

// must ends the sandbox, which fails the test.
func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
