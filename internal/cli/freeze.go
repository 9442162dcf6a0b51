package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"xops/internal/base/fault"
	"xops/internal/serve"
	"xops/store/team"
)

// Freeze is `xops freeze`.
func Freeze(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "freeze", "",
		"Refuses every change, at once and in every process, until it is lifted. Reads and stops go on,\n"+
			"and so does a command that has started. Ends by listing the freezes in force.",
		"xops freeze --nodes tag:db --reason 'failover in progress'")
	nodes := f.nodesFlag("(default: all)")
	reason := f.String("reason", "", "the `TEXT` that refused callers are told")
	lift := f.Bool("lift", false, "end every freeze, or with --nodes those of just that list")
	list := f.Bool("list", false, "only list the freezes")
	core, _, err := f.parseForCore(args, 0)
	if err != nil {
		return err
	}
	defer core.Close()

	switch {
	case *list && (*lift || *nodes != nil || f.given("reason")), *lift && f.given("reason"):
		return Usagef("give one of --reason, --lift and --list")
	case *lift:
		err = liftFreezes(core, *nodes)
	case !*list:
		err = core.Gate.Freeze(localOperator(), *nodes, *reason)
	}
	if fault.Is(err, fault.InvalidArguments, fault.NodeNotFound, fault.NodeAmbiguous) {
		return Usagef("%w; nothing was changed, see `%s --help`", err, f.Name())
	}
	return errors.Join(err, printFreezes(env.Stdout, core.Team))
}

func liftFreezes(core *serve.Core, nodes []string) error {
	freezes, _ := core.Team.Freezes() // the listing names what cannot be read
	if nodes != nil {
		patterns, _ := core.Gate.Current().Patterns(nodes) // the nodes may have gone since
		freezes = slices.DeleteFunc(freezes, func(f team.Freeze) bool {
			return f.Nodes == nil || !sameSet(f.Nodes, nodes) && !sameSet(f.Nodes, patterns)
		})
		if len(freezes) == 0 {
			return errors.New("no freeze has just those nodes; give the list of one, or leave --nodes out to lift all")
		}
	}
	for _, freeze := range freezes {
		if err := core.Gate.Lift(localOperator(), freeze.ID); err != nil {
			return err
		}
	}
	return nil
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func printFreezes(w io.Writer, records *team.Team) error {
	freezes, unreadable := records.Freezes()
	if len(freezes) == 0 && unreadable == nil {
		_, err := fmt.Fprintln(w, "Nothing is frozen.")
		return err
	}
	t := newTable(w, "FROZEN", "SINCE", "BY", "REASON")
	for _, f := range freezes {
		t.row(team.NodeList(f.Nodes), f.CreatedAt.Format(time.RFC3339), f.By, f.Reason)
	}
	return errors.Join(t.Flush(), unreadable)
}
