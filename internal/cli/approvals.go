package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/policy"
)

// ApprovalsList is `xops approvals list`.
func ApprovalsList(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "approvals list", "", "Lists the requests that wait for an operator, oldest first.", "xops approvals list")
	load := f.configFlag()
	asJSON := f.Bool("json", false, "print a JSON array")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	c, err := load()
	if err != nil {
		return err
	}
	waiting, unreadable := newGate(c).Approvals.Waiting()
	switch {
	case *asJSON:
		err = printJSON(env.Stdout, append([]policy.Approval{}, waiting...))
	case len(waiting) == 0:
		_, err = fmt.Fprintln(env.Stdout, "No request is waiting.")
	default:
		t := newTable(env.Stdout, "ID", "EXPIRES IN", "ENDPOINT", "NODES", "TOOL", "RISK", "WHAT")
		for _, a := range waiting {
			t.row(a.ID, time.Until(a.ExpiresAt).Round(time.Second).String(), a.Endpoint, nodeList(a.Nodes), a.Tool, a.Risk.String(),
				text.Clip(cmp.Or(a.Command, strings.Join(a.Paths, " ")), 80))
		}
		err = t.Flush()
	}
	return errors.Join(err, unreadable)
}

// Approve is `xops approvals approve`.
func Approve(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "approvals approve", "ID", "Shows a request on the terminal and approves it if you type yes there.\n"+
		"The client then repeats its call, which runs once.", "xops approvals approve 3f9c2a7be01d4c55")
	return settle(f, args, policy.Approved, func(a policy.Approval) error { return confirm(ctx, a) })
}

// Deny is `xops approvals deny`.
func Deny(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "approvals deny", "ID", "Ends a request, or takes back an approval that has not been used.", "xops approvals deny 3f9c2a7be01d4c55")
	return settle(f, args, policy.Denied, func(policy.Approval) error { return nil })
}

func settle(f *flags, args []string, state string, check func(policy.Approval) error) error {
	load := f.configFlag()
	ids, err := f.parse(args, 1, 1)
	if err != nil {
		return err
	}
	c, err := load()
	if err != nil {
		return err
	}
	gate := newGate(c)
	a, err := gate.Approvals.Get(ids[0])
	if err != nil {
		return err
	}
	if err := check(a); err != nil {
		return err
	}
	if err := gate.Settle(a.ID, policy.Verdict{State: state, By: operatorName()}); err != nil {
		return err
	}
	_, err = fmt.Fprintf(f.env.Stdout, "Request %s is %s.\n", a.ID, state)
	return err
}

var errNoTerminal = errors.New("not approved: a person must type yes on a terminal, and this process has none; run it in one (with ssh, add -t)")

// confirm talks to the controlling terminal, not stdin, so that a pipe cannot answer.
func confirm(ctx context.Context, a policy.Approval) error {
	if a.State != policy.Pending {
		return a.Settled()
	}
	screen, keys := "/dev/tty", "/dev/tty"
	if runtime.GOOS == "windows" {
		screen, keys = "CONOUT$", "CONIN$"
	}
	out, err := os.OpenFile(screen, os.O_WRONLY, 0)
	if err != nil {
		return errNoTerminal
	}
	defer out.Close()
	in, err := os.Open(keys)
	if err != nil {
		return errNoTerminal
	}
	defer in.Close()
	fmt.Fprintf(out, "%s\n%s Type yes: ", a.Text(), a.Question(nodeList(a.Nodes)))
	answer := make(chan string, 1)
	go func() { // ends with the process at the latest
		line, _ := bufio.NewReader(in).ReadString('\n')
		answer <- line
	}()
	select {
	case line := <-answer:
		if strings.TrimSpace(line) == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return fmt.Errorf("not approved; the request still waits, and `xops approvals deny %s` ends it", a.ID)
}

// operatorName is the account, and the person behind it if sudo names one.
func operatorName() string {
	name := "uid " + strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	if person := os.Getenv("SUDO_USER"); person != "" {
		name += " (sudo by " + person + ")"
	}
	return name
}
