// Xops is a gateway through which AI clients run commands and move files on SSH
// hosts over MCP. It rates every operation, gets approval for the risky ones,
// and audits all of them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"xops/internal/base/text"
	"xops/internal/cli"
)

// The exit statuses.
const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2 // a mistake in the command line or the configuration
)

type command struct {
	name    string
	run     func(ctx context.Context, env *cli.Env, args []string) error
	summary string // "" for another name of a listed command
}

var commands = []command{
	{name: "init", run: cli.Init, summary: "write a configuration, importing hosts from OpenSSH"},
	{name: "doctor", run: cli.Doctor, summary: "check this machine and the nodes"},
	{name: "credential doctor", run: cli.Doctor},
	{name: "cred doctor", run: cli.Doctor},
	{name: "mcp serve", run: cli.Serve, summary: "serve MCP on stdio or HTTP"},
	{name: "mcp check", run: cli.Check, summary: "validate the configuration and list its endpoints"},
	{name: "mcp recover", run: cli.Recover, summary: "list and settle transfer tasks"},
	{name: "transfer", run: cli.Transfer, summary: "run a prepared upload or download, or ask its status"},
	{name: "approvals list", run: cli.ApprovalsList, summary: "list the requests that wait for an operator"},
	{name: "approvals approve", run: cli.Approve, summary: "approve one, on a terminal"},
	{name: "approvals deny", run: cli.Deny, summary: "deny one"},
	{name: "console", run: cli.Console, summary: "serve the approver's web page"},
	{name: "jobs list", run: cli.JobsList, summary: "list the jobs of all callers"},
	{name: "jobs cancel", run: cli.JobsCancel, summary: "stop one"},
	{name: "changes list", run: cli.ChangesList, summary: "list the changes of all callers"},
	{name: "changes show", run: cli.ChangesShow, summary: "print one, and its state on each node"},
	{name: "changes undo", run: cli.ChangesUndo, summary: "take one back, on a terminal"},
	{name: "people add", run: cli.PeopleAdd, summary: "give a person a token, with a role, nodes and an expiry"},
	{name: "people list", run: cli.PeopleList, summary: "list the people"},
	{name: "people revoke", run: cli.PeopleRevoke, summary: "end a person's tokens, and what they have begun"},
	{name: "grants add", run: cli.GrantsAdd, summary: "spare some approvals for a time, on a terminal"},
	{name: "grants list", run: cli.GrantsList, summary: "list the grants in force"},
	{name: "grants revoke", run: cli.GrantsRevoke, summary: "end one"},
	{name: "freeze", run: cli.Freeze, summary: "refuse all changes, or lift that"},
	{name: "audit show", run: cli.AuditShow, summary: "read the audit log"},
	{name: "audit verify", run: cli.AuditVerify, summary: "check the audit log's hash chain"},
	{name: "policy check", run: cli.PolicyCheck, summary: "print a command's rating, and why"},
	{name: "version", run: cli.Version, summary: "print the version"},
	{name: "--version", run: cli.Version},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	env := &cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	err := run(ctx, env, os.Args[1:])
	os.Exit(report(env.Stderr, err))
}

// report prints a command's error, and returns the exit status for it.
func report(w io.Writer, err error) int {
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return exitOK
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(w, "xops:", text.Visible(line))
	}
	if cli.IsUsage(err) {
		return exitUsage
	}
	return exitFailed
}

func run(ctx context.Context, env *cli.Env, args []string) error {
	if len(args) > 0 && args[0] == "help" {
		args = append(args[1:], "--help")
	}
	if meansServe(args) {
		return cli.Serve(ctx, env, args[1:])
	}
	for _, c := range commands {
		name := strings.Fields(c.name)
		if len(args) >= len(name) && slices.Equal(args[:len(name)], name) {
			return c.run(ctx, env, args[len(name):])
		}
	}
	if len(args) == 0 {
		printUsage(env.Stderr)
		return cli.Usagef("name one of these commands")
	}
	if slices.Contains([]string{"-h", "-help", "--help"}, args[len(args)-1]) {
		printUsage(env.Stdout)
		return nil
	}
	if group := commandsUnder(args[0]); len(group) > 0 {
		return cli.Usagef("use one of: %s", strings.Join(group, ", "))
	}
	printUsage(env.Stderr)
	if strings.HasPrefix(args[0], "-") {
		return cli.Usagef("name one of these commands first; flags such as %q come after it", args[0])
	}
	return cli.Usagef("%q is not a command; use one of these", args[0])
}

// meansServe reports whether args are `xops mcp`, alone or with flags, which is
// short for `xops mcp serve`.
func meansServe(args []string) bool {
	if len(args) == 0 || args[0] != "mcp" {
		return false
	}
	return len(args) == 1 || strings.HasPrefix(args[1], "-")
}

// commandsUnder lists the commands of two words that begin with the given one.
func commandsUnder(word string) (names []string) {
	for _, c := range commands {
		if strings.HasPrefix(c.name, word+" ") {
			names = append(names, "xops "+c.name)
		}
	}
	return names
}

func printUsage(w io.Writer) {
	fmt.Fprint(w, "XOps lets AI clients run commands and move files on SSH hosts, with approval and audit.\n\n")
	for _, c := range commands {
		if c.summary != "" {
			fmt.Fprintf(w, "  xops %-18s %s\n", c.name, c.summary)
		}
	}
	fmt.Fprint(w, "\nEach command has --help. Example:\n  xops init web-1 && xops doctor\n")
}
