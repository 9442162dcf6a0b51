package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/internal/serve"
	"xops/policy/gate"
)

const maxRequestCell = 80 // bytes of a command in the list; approve shows it all

// ApprovalsList is `xops approvals list`.
func ApprovalsList(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "approvals list", "",
		"Lists the requests that wait for an operator, oldest first.",
		"xops approvals list")
	load := f.configFlag()
	asJSON := f.Bool("json", false, "print a JSON array")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	c, err := load()
	if err != nil {
		return err
	}
	core := serve.NewCore(c)
	defer core.Close()

	waiting, unreadable := core.Requests.Waiting()
	for i, listed := range waiting {
		if whole, err := core.Requests.Get(listed.ID); err == nil { // else it has just been used
			waiting[i] = whole
		}
	}
	if *asJSON {
		err = printJSON(env.Stdout, append([]gate.Request{}, waiting...)) // never null
	} else {
		err = printRequests(env.Stdout, waiting)
	}
	return errors.Join(err, unreadable)
}

func printRequests(w io.Writer, waiting []gate.Request) error {
	if len(waiting) == 0 {
		_, err := fmt.Fprintln(w, "No request is waiting.")
		return err
	}
	t := newTable(w, "ID", "EXPIRES IN", "CALLER", "NODES", "TOOL", "RISK", "WHAT")
	for _, a := range waiting {
		expiresIn := time.Until(a.ExpiresAt).Round(time.Second)
		what := text.Clip(cmp.Or(a.Command, strings.Join(a.Paths, " ")), maxRequestCell)
		t.row(a.ID, expiresIn.String(), gate.Caller{Endpoint: a.Endpoint, Person: a.Person}.Key(), nodeList(a.Nodes), a.Tool, a.Risk.String(), what)
	}
	return t.Flush()
}

// Approve is `xops approvals approve`.
func Approve(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "approvals approve", "ID",
		"Shows a request on the terminal and approves it if you then type yes there.\n"+
			"The client then repeats its call, which runs once.",
		"xops approvals approve 3f9c2a7be01d4c55")
	return settle(ctx, f, args, &gate.Ruling{State: gate.StateApproved})
}

// Deny is `xops approvals deny`.
func Deny(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "approvals deny", "ID",
		"Ends a request, or takes back an approval that has not been used.",
		"xops approvals deny 3f9c2a7be01d4c55 --reason 'not during the sale'")
	ruling := &gate.Ruling{State: gate.StateDenied}
	f.StringVar(&ruling.Reason, "reason", "", "`TEXT` that the caller is told")
	return settle(ctx, f, args, ruling)
}

// settle gives the operator's answer to the request that args name. Parsing them completes the ruling.
func settle(ctx context.Context, f *flags, args []string, ruling *gate.Ruling) error {
	load := f.configFlag()
	ids, err := f.parse(args, 1, 1)
	if err != nil {
		return err
	}
	c, err := load()
	if err != nil {
		return err
	}
	core := serve.NewCore(c)
	defer core.Close()

	request, err := core.Requests.Get(ids[0])
	if err != nil {
		return err
	}
	if ruling.State != gate.StateDenied {
		if err := confirmRequest(ctx, request, serve.ConfigFlag(c)); err != nil {
			return err
		}
	}
	ruling.Shown = request.Shown()
	if err := core.Gate.Settle(localOperator(), request.ID, *ruling); err != nil {
		return err
	}
	_, err = fmt.Fprintf(f.env.Stdout, "Request %s is %s.\n", request.ID, ruling.State)
	return err
}

// confirmRequest returns nil only if a person was shown the request and typed yes.
func confirmRequest(ctx context.Context, request gate.Request, configFlag string) error {
	if request.State != gate.StatePending {
		return request.Settled()
	}
	if err := localOperator().MayApprove(request); err != nil {
		return err
	}
	yes, err := askOnTerminal(ctx, request.Text()+"\n"+request.Question(nodeList(request.Nodes)))
	if err != nil {
		return fmt.Errorf("not approved: %w", err)
	}
	if !yes {
		return fmt.Errorf("not approved; the request still waits, and `xops approvals deny %s%s` ends it",
			request.ID, configFlag)
	}
	return nil
}

// localOperator is whoever runs this command.
func localOperator() gate.Operator {
	account, _, _ := strings.Cut(operatorName(), " ")
	return gate.LocalOperator(operatorName(), account, os.Getenv("SUDO_USER"))
}

// operatorName is the account, and the person behind it if sudo names one.
func operatorName() string {
	name := "uid " + strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	if person := os.Getenv("SUDO_USER"); person != "" {
		name += " (sudo by " + person + ")"
	}
	return name
}
