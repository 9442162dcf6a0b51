package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"xops/store"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "xops-e2e-")
	if err == nil {
		binary, err = Build(dir)
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// A rig is a gateway under test. Its methods fail the test on any surprise.
type rig struct {
	t *testing.T
	*Gateway
	*Server // nil until serve
}

func install(t *testing.T, config string) *rig {
	t.Helper()
	g, err := Install(binary, t.TempDir(), config)
	check(t, err)
	return &rig{t: t, Gateway: g}
}

// start installs and serves on "stdio" or "http". The client approves every
// form; set Form to change that.
func start(t *testing.T, transport, config string, args ...string) *rig {
	t.Helper()
	return install(t, config).serve(transport, args...)
}

// serve starts a server, also again after Stop or Kill.
func (r *rig) serve(transport string, args ...string) *rig {
	r.t.Helper()
	s, err := map[string]func(...string) (*Server, error){"stdio": r.Stdio, "http": r.HTTP}[transport](args...)
	check(r.t, err)
	r.Server, s.Form = s, Yes
	r.t.Cleanup(func() {
		var exit *exec.ExitError
		if err := s.Stop(); err != nil && (!errors.As(err, &exit) || exit.Exited()) { // a test may have killed it
			r.t.Errorf("stopping the server: %v", err)
		}
		if log := s.Log(); r.t.Failed() && log != "" {
			r.t.Logf("the server's stderr:\n%s", log)
		}
	})
	return r
}

func onBothTransports(t *testing.T, test func(t *testing.T, transport string)) {
	for _, transport := range []string{"stdio", "http"} {
		t.Run(transport, func(t *testing.T) { test(t, transport) })
	}
}

// call decodes the result of xops_TOOL into out, unless that is nil.
func (r *rig) call(tool string, args Args, out any) {
	r.t.Helper()
	if err := r.Call(r.t.Context(), "xops_"+tool, args, out); err != nil {
		r.t.Fatalf("%s %.300v: %v", tool, args, err)
	}
}

// refuses wants a tool error that starts with the code, and returns its text.
func (r *rig) refuses(tool string, args Args, code string) string {
	r.t.Helper()
	err := r.Call(r.t.Context(), "xops_"+tool, args, nil)
	if refusal, _ := errors.AsType[ToolError](err); !strings.HasPrefix(string(refusal), code+":") {
		r.t.Fatalf("%s %.300v: got %v, want the error %s", tool, args, err, code)
	}
	return err.Error()
}

// pending makes a call that must wait for an operator, and returns the request's ID.
func (r *rig) pending(tool string, args Args) string {
	r.t.Helper()
	return regexp.MustCompile(`Request ([0-9a-f]+)`).FindStringSubmatch(r.refuses(tool, args, "approval_required"))[1]
}

// approve types yes as an operator.
func (r *rig) approve(id string) (screen string) {
	r.t.Helper()
	screen, err := r.OnTerminal("yes\n", "approvals", "approve", id)
	if errors.Is(err, errors.ErrUnsupported) {
		r.t.Skip("typing on a terminal is tested on Linux only")
	}
	if err != nil {
		r.t.Fatalf("approving %s: %v\n%s", id, err, screen)
	}
	return screen
}

// cli runs a command that must exit with the status.
func (r *rig) cli(status int, args ...string) (stdout, stderr string) {
	r.t.Helper()
	var out, errOut bytes.Buffer
	cmd := r.Command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		r.t.Fatalf("xops %q: %v, want exit status %d\n%s%s", args, err, status, &out, &errOut)
	}
	return out.String(), errOut.String()
}

// audit returns the lines of the log, which must verify.
func (r *rig) audit() (entries []store.Entry) {
	r.t.Helper()
	_, _, err := store.VerifyAudit(r.Path("audit.log"), "", "")
	check(r.t, errors.Join(err, store.ReadAudit(r.Path("audit.log"), func(e store.Entry, _ []byte) error {
		entries = append(entries, e)
		return nil
	})))
	return entries
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}
