package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/internal/clientsetup"
	"xops/internal/config"
	"xops/internal/serve"
	"xops/policy/gate"
	"xops/sshx/job"
	"xops/store/team"
)

const (
	defaultTokenLife = 30 * 24 * time.Hour
	maxTokenLife     = 3650 * 24 * time.Hour
)

// PeopleAdd is `xops people add`.
func PeopleAdd(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "people add", "NAME",
		"Gives a person a token, in effect at once. It is printed once, alone on stdout.\n\n"+
			"  read     the tools that only look\n"+
			"  propose  every tool; another person approves the changes\n"+
			"  operate  every tool; may answer its own forms where approver is client\n"+
			"  approve  the console, and nothing else; can be had beside one other role",
		"xops people add deploy-bot --role propose --nodes tag:web --expires 30d")
	load := f.configFlag()
	role := f.String("role", "", "the `ROLE`: read, propose, operate or approve")
	nodes := f.nodesFlag("(default: all)")
	life := f.durationFlag("expires", defaultTokenLife, "the `TIME` until the token expires (default: 30d)")
	names, err := f.parse(args, 1, 1)
	if err != nil {
		return err
	}
	if err := team.CheckName(names[0]); err != nil {
		return UsageError{err}
	}
	if !slices.Contains(team.Roles(), team.Role(*role)) {
		return Usagef("--role must be read, propose, operate or approve")
	}
	if *life <= 0 || *life > maxTokenLife {
		return Usagef("--expires must be a time from now, of 3650d at most")
	}
	c, err := load()
	if err != nil {
		return err
	}
	core := serve.NewCore(c)
	defer core.Close()

	person := team.Person{Name: names[0], Role: team.Role(*role), ExpiresAt: time.Now().UTC().Add(*life), By: operatorName()}
	person.Nodes, err = personsNodes(env, core.Gate.Current(), *nodes)
	if err != nil {
		return err
	}
	token, err := core.Team.AddPerson(person)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(env.Stdout, token); err != nil {
		return fmt.Errorf("the token could not be printed (%w); revoke %s, and add them again", err, person.Name)
	}
	printWelcome(env.Stderr, c, person)
	return nil
}

// personsNodes lets a glob or a tag wait for nodes that are yet to be added.
func personsNodes(env *Env, snapshot *gate.Snapshot, names []string) (patterns []string, err error) {
	for _, name := range names {
		matching, err := snapshot.Patterns([]string{name})
		_, malformed := path.Match(name, "")
		mayMatchLater := malformed == nil && name[0] != '!' && (strings.HasPrefix(name, "tag:") || strings.ContainsAny(name, "*?["))
		switch {
		case err == nil:
			patterns = append(patterns, matching...)
		case mayMatchLater:
			printNote(env, "%s matches no node at present", name)
			patterns = append(patterns, name)
		default:
			return nil, Usagef("--nodes: %w", err)
		}
	}
	return patterns, nil
}

func printWelcome(w io.Writer, c *config.Config, person team.Person) {
	fmt.Fprintf(w, "%s has the role %s on %s until %s. The token is shown only this once.\n",
		person.Name, person.Role, text.Visible(team.NodeList(person.Nodes)), person.ExpiresAt.Format(time.RFC3339))
	switch {
	case person.Role != team.Approve:
		fmt.Fprintf(w, "\nWith it in the place of THE_TOKEN, these lines connect their client:\n%s",
			clientsetup.Person(c.HTTP.URL()+c.HTTP.Endpoint))
	case c.Console.URL() != "":
		fmt.Fprintf(w, "\nThey sign in with it at %s\n", c.Console.URL())
	default:
		fmt.Fprintf(w, "\nThey sign in with it at the console: set console.listen, or run `xops console%s`.\n", serve.ConfigFlag(c))
	}
}

// A listedPerson is a token as `xops people list --json` prints it.
type listedPerson struct {
	Name      string    `json:"name"`
	Role      team.Role `json:"role"`
	Nodes     []string  `json:"nodes,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt"`
	Expired   bool      `json:"expired"`
	By        string    `json:"by"`
}

// PeopleList is `xops people list`.
func PeopleList(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "people list", "", "Lists the people who have a token, with a row for each token.", "xops people list")
	asJSON := f.Bool("json", false, "print a JSON array")
	core, _, err := f.parseForCore(args, 0)
	if err != nil {
		return err
	}
	defer core.Close()

	people, unreadable := core.Team.People()
	listed := []listedPerson{} // never null
	for _, p := range people {
		listed = append(listed, listedPerson{
			Name: p.Name, Role: p.Role, Nodes: p.Nodes, CreatedAt: p.CreatedAt, ExpiresAt: p.ExpiresAt, Expired: p.Expired(), By: p.By,
		})
	}
	if *asJSON {
		return errors.Join(printJSON(env.Stdout, listed), unreadable)
	}
	return errors.Join(printPeople(env.Stdout, listed), unreadable)
}

func printPeople(w io.Writer, people []listedPerson) error {
	if len(people) == 0 {
		_, err := fmt.Fprintln(w, "Nobody has a token.")
		return err
	}
	t := newTable(w, "NAME", "ROLE", "NODES", "EXPIRES", "ADDED BY")
	for _, p := range people {
		expires := p.ExpiresAt.Format(time.RFC3339)
		if p.Expired {
			expires += " (expired)"
		}
		t.row(p.Name, string(p.Role), team.NodeList(p.Nodes), expires, p.By)
	}
	return t.Flush()
}

// PeopleRevoke is `xops people revoke`.
func PeopleRevoke(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "people revoke", "NAME",
		"Ends a person's tokens, calls, requests, transfers and grants.\n"+
			"Their running jobs go on, since stopping one halfway may do harm, and are listed.",
		"xops people revoke deploy-bot")
	core, names, err := f.parseForCore(args, 1)
	if err != nil {
		return err
	}
	defer core.Close()

	tokens, grants, problems := core.Team.Revoke(names[0], operatorName())
	if tokens == nil {
		return problems
	}
	name := tokens[0].Name
	requests, err := core.Gate.EndRequestsOf(name, operatorName())
	fmt.Fprintf(env.Stdout, "%s is revoked. Ended: tokens %d, requests %d, grants %d.\n", name, len(tokens), requests, len(grants))
	return errors.Join(problems, err, printRunningJobs(env.Stdout, core, name))
}

func printRunningJobs(w io.Writer, core *serve.Core, person string) error {
	jobs, unreadable := core.Gate.Jobs()
	jobs = slices.DeleteFunc(jobs, func(j job.Listing) bool { return !strings.EqualFold(j.Person, person) || j.Status.Ended() })
	if len(jobs) == 0 {
		fmt.Fprintln(w, "No job of theirs is running.")
		return unreadable
	}
	fmt.Fprintln(w, "These jobs of theirs are still running; `xops jobs cancel ID` stops one:")
	return errors.Join(printJobs(w, jobs), unreadable)
}

// parseForCore parses a command that has --config and this many operands, and
// returns the gateway of that configuration. The caller must close it.
func (f *flags) parseForCore(args []string, count int) (core *serve.Core, operands []string, err error) {
	load := f.configFlag()
	operands, err = f.parse(args, count, count)
	if err != nil {
		return nil, nil, err
	}
	c, err := load()
	if err != nil {
		return nil, nil, err
	}
	return serve.NewCore(c), operands, nil
}

// nodesFlag adds --nodes. An empty list, as from an unset variable, never comes to mean every node.
func (f *flags) nodesFlag(note string) *[]string {
	nodes := new([]string)
	f.Func("nodes", "a comma `LIST` of IDs, globs and tag:NAME "+note, func(value string) error {
		listed := strings.Fields(strings.ReplaceAll(value, ",", " "))
		if len(listed) == 0 {
			return errors.New("name at least one node, or leave the flag out")
		}
		*nodes = append(*nodes, listed...)
		return nil
	})
	return nodes
}

func (f *flags) durationFlag(name string, initial time.Duration, usage string) *time.Duration {
	f.Func(name, usage, func(value string) (err error) {
		initial, err = parseDuration(value)
		return err
	})
	return &initial
}
