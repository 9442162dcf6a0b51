package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/internal/serve"
	"xops/policy"
	"xops/policy/gate"
	"xops/store/team"
)

// GrantsAdd is `xops grants add`.
func GrantsAdd(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "grants add", "",
		"Spares a person, or the holders of an endpoint's token, some approvals for a time,\n"+
			"if you type yes on the terminal. No grant covers a blocked command, a secret read or reveal.",
		"xops grants add --person deploy-bot --nodes tag:web --for 1h --allow 'sudo systemctl reload app-*'")
	person := f.String("person", "", "the `NAME` of a person")
	endpoint := f.String("endpoint", "", "or the `NAME` of an endpoint, such as default")
	nodes := f.nodesFlag("(required)")
	lasts := f.durationFlag("for", 0, "the `TIME` that it lasts, 24h at most")
	var scope *team.Scope
	f.Func("allow", "`WHAT`: root_reads, probes, moderate, or a pattern as in allowed_commands", func(what string) (err error) {
		if scope != nil {
			return errors.New("a grant allows one thing; add another grant")
		}
		scope, err = parseScope(what)
		return err
	})
	core, _, err := f.parseForCore(args, 0)
	if err != nil {
		return err
	}
	defer core.Close()
	if (*person == "") == (*endpoint == "") || *nodes == nil || scope == nil {
		return Usagef("give one of --person and --endpoint, and --nodes, --for and --allow; see `%s --help`", f.Name())
	}
	if err := team.CheckGrantTime(*lasts); err != nil {
		return Usagef("--for: %w", err)
	}
	grant, err := checkedGrant(core, team.Grant{Person: *person, Endpoint: *endpoint, Nodes: *nodes, Scope: *scope, By: operatorName()})
	if err != nil {
		return UsageError{err}
	}

	question := fmt.Sprintf("Allow %s on %s to %s for %s, without approval?", grant.Scope, team.NodeList(grant.Nodes), grant.Holder(), lasts)
	yes, err := askOnTerminal(ctx, scopeWarning(*scope)+text.Visible(question))
	if err != nil {
		return fmt.Errorf("not granted: %w", err)
	}
	if !yes {
		return errors.New("not granted")
	}
	grant, err = core.Team.AddGrant(grant, *lasts)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, "Grant %s lasts until %s.\n", grant.ID, grant.ExpiresAt.Format(time.RFC3339))
	return err
}

func parseScope(what string) (*team.Scope, error) {
	switch kind := team.Kind(what); kind {
	case team.RootReads, team.Probes, team.Moderate:
		return &team.Scope{Kind: kind}, nil
	case "root_read", "root-reads", "probe", "safe", "dangerous", "blocked", "secret", "reveal", "all":
		// As the name of a program, each of these would be a grant that covers nothing.
	default:
		if policy.IsPattern(what) {
			return &team.Scope{Kind: team.Pattern, Words: strings.Fields(what)}, nil
		}
	}
	return nil, errors.New("give root_reads, probes, moderate, or plain words that start with a program, such as systemctl reload app-*")
}

func scopeWarning(scope team.Scope) string {
	if scope.Kind != team.Moderate {
		return ""
	}
	return "That takes in every program that XOps cannot judge, also as root.\n"
}

// checkedGrant returns a grant with its holder and nodes as the records name them.
func checkedGrant(core *serve.Core, grant team.Grant) (team.Grant, error) {
	snapshot := core.Gate.Current()
	patterns, err := snapshot.Patterns(grant.Nodes)
	if err != nil {
		return grant, fmt.Errorf("--nodes: %w", err)
	}
	grant.Nodes = patterns
	if grant.Person == "" {
		if snapshot.Endpoints[grant.Endpoint] == nil {
			return grant, fmt.Errorf("there is no endpoint %q; `xops mcp check` lists them", grant.Endpoint)
		}
		return grant, nil
	}
	person, err := core.Team.Agent(grant.Person)
	if err != nil {
		return grant, err
	}
	grant.Person = person.Name
	return grant, localOperator().MayApprove(gate.Request{Summary: gate.Summary{Person: person.Name, Role: person.Role}})
}

// GrantsList is `xops grants list`.
func GrantsList(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "grants list", "", "Lists the grants in force, oldest first.", "xops grants list")
	asJSON := f.Bool("json", false, "print a JSON array")
	core, _, err := f.parseForCore(args, 0)
	if err != nil {
		return err
	}
	defer core.Close()

	grants, unreadable := core.Team.Grants()
	if *asJSON {
		return errors.Join(printJSON(env.Stdout, append([]team.Grant{}, grants...)), unreadable) // never null
	}
	return errors.Join(printGrants(env.Stdout, grants), unreadable)
}

func printGrants(w io.Writer, grants []team.Grant) error {
	if len(grants) == 0 {
		_, err := fmt.Fprintln(w, "No grant is in force.")
		return err
	}
	t := newTable(w, "ID", "EXPIRES IN", "FOR", "NODES", "BY", "ALLOWS")
	for _, g := range grants {
		expiresIn := time.Until(g.ExpiresAt).Round(time.Second)
		t.row(g.ID, expiresIn.String(), g.Holder(), team.NodeList(g.Nodes), g.By, g.Scope.String())
	}
	return t.Flush()
}

// GrantsRevoke is `xops grants revoke`.
func GrantsRevoke(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "grants revoke", "ID", "Ends a grant at once.", "xops grants revoke 7c1e5a90b2d34f68")
	core, ids, err := f.parseForCore(args, 1)
	if err != nil {
		return err
	}
	defer core.Close()

	if err := core.Gate.RevokeGrant(localOperator(), ids[0]); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, "Grant %s is revoked.\n", ids[0])
	return err
}
