package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"xops/internal/doctor"
	"xops/sshx"
)

// Doctor is `xops doctor`.
func Doctor(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "doctor", "[NODE...]", "Checks the configuration, file modes, credential stores and state directory, then\n"+
		"logs in to the nodes (all by default). It changes nothing, and exits 1 on a FAIL.", "xops doctor web-1")
	load := f.configFlag()
	asJSON := f.Bool("json", false, "print one JSON object")
	names, err := f.parse(args, 0, math.MaxInt)
	if err != nil {
		return err
	}
	c, err := load()
	if err != nil {
		return err
	}
	nodes := c.Nodes.All()
	if len(names) > 0 {
		nodes = make([]*sshx.Node, len(names))
		for i, name := range names {
			if nodes[i], err = c.Nodes.Resolve(name); err != nil {
				return Usagef("%q is not the name of exactly one node in %s", name, c.Path)
			}
		}
	}
	d := doctor.Examine(ctx, c, nodes)

	if *asJSON {
		err = printJSON(env.Stdout, d)
	} else {
		err = printDiagnosis(env, d)
	}
	if d.Failed() {
		return cmp.Or(err, errors.New("some checks failed; each FAIL has its fix beside it"))
	}
	return err
}

func printDiagnosis(env *Env, d *doctor.Report) error {
	t := newTable(env.Stdout, "CHECK", "STATUS", "DETAILS")
	for _, f := range d.Checks {
		t.row(f.Check, f.Status, f.Details)
	}
	if err := t.Flush(); err != nil || len(d.Nodes) == 0 {
		return err
	}
	fmt.Fprintln(env.Stdout)
	t = newTable(env.Stdout, "NODE", "STATUS", "REACHABLE", "HOST KEY", "LOGIN", "SHELL", "SFTP", "SUDO", "FIX")
	for _, n := range d.Nodes {
		t.row(n.Node, n.Status, n.Reachable, n.HostKey, n.Login, n.Shell, n.SFTP, n.Sudo, strings.Join(n.Fixes, " | "))
	}
	return t.Flush()
}
