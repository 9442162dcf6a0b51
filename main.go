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

// The first match wins, so a name comes after the longer ones that begin with it.
var commands = []struct {
	name    string
	run     func(ctx context.Context, env *cli.Env, args []string) error
	summary string // "" for another name of a listed command
}{
	{"init", cli.Init, "write a configuration, importing hosts from OpenSSH"},
	{"doctor", cli.Doctor, "check this machine and the nodes"},
	{"credential doctor", cli.Doctor, ""},
	{"cred doctor", cli.Doctor, ""},
	{"mcp serve", cli.Serve, "serve MCP on stdio or HTTP"},
	{"mcp check", cli.Check, "validate the configuration and list its endpoints"},
	{"mcp recover", cli.Recover, "list and settle transfer tasks"},
	{"mcp", cli.Serve, ""},
	{"transfer", cli.Transfer, "run a prepared upload or download, or ask its status"},
	{"approvals list", cli.ApprovalsList, "list the requests that wait for an operator"},
	{"approvals approve", cli.Approve, "approve one, on a terminal"},
	{"approvals deny", cli.Deny, "deny one"},
	{"audit show", cli.AuditShow, "read the audit log"},
	{"audit verify", cli.AuditVerify, "check the audit log's hash chain"},
	{"policy check", cli.PolicyCheck, "print a command's rating, and why"},
	{"version", cli.Version, "print the version"},
	{"--version", cli.Version, ""},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := run(ctx, &cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}, os.Args[1:])
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, "xops:", text.Visible(line))
	}
	if cli.IsUsage(err) {
		os.Exit(2)
	}
	os.Exit(1)
}

func run(ctx context.Context, env *cli.Env, args []string) error {
	if len(args) > 0 && args[0] == "help" {
		args = append(args[1:], "--help")
	}
	for _, c := range commands {
		if name := strings.Fields(c.name); len(args) >= len(name) && slices.Equal(args[:len(name)], name) {
			return c.run(ctx, env, args[len(name):])
		}
	}
	if len(args) > 0 && slices.Contains([]string{"-h", "-help", "--help"}, args[len(args)-1]) {
		usage(env.Stdout)
		return nil
	}
	usage(env.Stderr)
	if len(args) == 0 {
		return cli.Usagef("name one of these commands")
	}
	return cli.Usagef("%q is not a command; use one of these", strings.Join(args[:min(len(args), 2)], " "))
}

func usage(w io.Writer) {
	fmt.Fprint(w, "XOps lets AI clients run commands and move files on SSH hosts, with approval and audit.\n\n")
	for _, c := range commands {
		if c.summary != "" {
			fmt.Fprintf(w, "  xops %-18s %s\n", c.name, c.summary)
		}
	}
	fmt.Fprint(w, "\nEach command has --help. Example:\n  xops init web-1 && xops doctor\n")
}
