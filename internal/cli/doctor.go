package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"xops/internal/config"
	"xops/internal/doctor"
	"xops/sshx"
)

// Doctor is `xops doctor`.
func Doctor(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "doctor", "[NODE...]",
		"Checks the configuration, file modes, credential stores, audit log and disk, then\n"+
			"logs in to the nodes (all by default). It changes nothing, and exits 1 on a FAIL.\n"+
			"Run it as the account that runs the server.",
		"xops doctor web-1")
	load := f.configFlag()
	asJSON := f.Bool("json", false, "print one JSON object")
	names, err := f.parse(args, 0, anyNumber)
	if err != nil {
		return err
	}
	c, err := load()
	if err != nil {
		return err
	}
	nodes, err := chooseNodes(c, names)
	if err != nil {
		return err
	}

	report := doctor.Examine(ctx, c, nodes)
	if ctx.Err() != nil { // the nodes that were cut short would show as failed
		return errors.New("interrupted before all checks were done")
	}
	if *asJSON {
		err = printJSON(env.Stdout, report)
	} else {
		err = printFindings(env.Stdout, report)
	}
	if err != nil {
		return err
	}
	if report.Failed() {
		return errors.New("some checks failed; each FAIL has its fix beside it")
	}
	return nil
}

// chooseNodes returns the nodes with these names, or all of them for no names.
func chooseNodes(c *config.Config, names []string) ([]*sshx.Node, error) {
	if len(names) == 0 {
		return c.Nodes.All(), nil
	}
	var nodes []*sshx.Node
	for _, name := range names {
		n, err := c.Nodes.Resolve(name)
		if err != nil {
			return nil, Usagef("%q is not the name of exactly one node in %s; give a node's ID, or none for all",
				name, c.Path)
		}
		if !slices.Contains(nodes, n) {
			nodes = append(nodes, n)
		}
	}
	return nodes, nil
}

func printFindings(w io.Writer, report *doctor.Report) error {
	checks := newTable(w, "CHECK", "STATUS", "DETAILS")
	for _, f := range report.Checks {
		checks.row(f.Check, f.Status, f.Details)
	}
	if err := checks.Flush(); err != nil {
		return err
	}
	if len(report.Nodes) == 0 {
		return nil
	}
	fmt.Fprintln(w)
	nodes := newTable(w, "NODE", "STATUS", "REACHABLE", "HOST KEY", "LOGIN", "SHELL", "SFTP", "SUDO", "FIX")
	for _, n := range report.Nodes {
		nodes.row(n.Node, n.Status, n.Reachable, n.HostKey, n.Login, n.Shell, n.SFTP, n.Sudo, strings.Join(n.Fixes, " | "))
	}
	return nodes.Flush()
}
