//go:build linux

package campaign

import (
	"time"

	"xops/internal/e2e"
)

type commandResult struct {
	NodeIDs                               []string
	Status, Outcome, Error, JobID, Output string
	ExitCode                              *int
	StopConfirmed, Truncated              bool
	Results                               []commandResult
}

func (r *commandResult) ended() bool { return r.Status != "running" && r.Status != "queued" }

// run sends a command, which no node really runs.
func (c *client) run(o *op, how consent, tool string, args e2e.Args) *commandResult {
	if args["command"] = "cat /var/log/" + o.tag(); o.change {
		args["command"] = "touch /srv/" + o.tag()
	}
	if args["nodeIDs"] == nil {
		args["nodeID"] = o.nodes[0]
	}
	if c.chance(10) {
		o.exit = 1 + c.IntN(100)
	}
	if c.chance(2) {
		o.padding = c.IntN(200_000)
	}
	r := ask[commandResult](c, o, how, tool, args)
	if r != nil && r.ended() {
		o.believe(*r, o.nodes)
	} else if r != nil {
		o.tell(unknown, o.nodes...)
	}
	return r
}

// believe enters a command's result, and compares it with what the nodes did.
func (o *op) believe(r commandResult, nodes []string) {
	for _, group := range r.Results {
		o.believe(group, group.NodeIDs)
	}
	if r.Results != nil {
		return
	}
	for _, n := range nodes {
		var status int
		var ended bool
		o.with(func() { status, ended = o.ended[n] })
		switch {
		case r.StopConfirmed && !ended:
			o.lie("its stop was confirmed while it ran on %s", n)
		case r.ExitCode != nil && (!ended || *r.ExitCode != status):
			o.lie("exit code %d, but on %s it has ended: %t, with %d", *r.ExitCode, n, ended, status)
		case r.Status == "success" && r.Error == "" && !r.Truncated && r.Output != o.output():
			o.lie("its output came as %d bytes, %.40q", len(r.Output), r.Output)
		}
	}
	switch {
	case r.Status == "success":
		o.tell(succeeded, nodes...)
	case r.Outcome == "completed":
		o.tell(failed, nodes...)
	case r.Outcome == "not_started":
		o.with(func() {
			for _, n := range nodes {
				o.told[n] = refused // whatever was said before
			}
		})
	default:
		o.tell(unknown, nodes...)
	}
}

func (c *client) query(o *op) { c.run(o, unneeded, "ssh_query", e2e.Args{}) }

func (c *client) change(o *op) {
	o.change, o.lasts = true, time.Duration(c.IntN(5))*time.Millisecond
	c.run(o, c.consent(), "ssh_run", e2e.Args{})
}

func (c *client) disguised(o *op) {
	o.change = true
	c.run(o, unneeded, "ssh_query", e2e.Args{})
}

func (c *client) fleet(o *op) {
	o.change, o.nodes = true, nil
	for _, n := range c.nodes {
		o.nodes = append(o.nodes, n.id)
	}
	c.run(o, c.consent(), "ssh_run", e2e.Args{"nodeIDs": o.nodes, "stopOnError": c.chance(30)})
}

func (c *client) job(o *op) { c.follow(o, time.Duration(c.IntN(100))*time.Millisecond, "job_status") }

func (c *client) cancelledJob(o *op) { c.follow(o, time.Second, "job_cancel") }

func (c *client) follow(o *op, lasts time.Duration, tool string) {
	o.change, o.lasts = true, lasts
	r := c.run(o, c.consent(), "ssh_run", e2e.Args{"waitSeconds": 0})
	for r != nil && !r.ended() {
		id := r.JobID
		var next commandResult
		err := c.call(nil, tool, e2e.Args{"jobID": id}, &next)
		if err != nil && code(err) == "" && c.leaves == 0 && !c.t.Failed() {
			c.tally.add("jobs followed past a restart")
			continue
		}
		if err != nil {
			return
		}
		r = &next
		if r.StopConfirmed {
			c.tally.add("confirmed stops")
		}
		o.believe(*r, o.nodes)
	}
}
