package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"xops/internal/serve"
	"xops/policy/gate"
	"xops/sshx/job"
)

// defaultCancelWait covers a login, and TERM and then KILL.
const defaultCancelWait = 30 * time.Second

// JobsList is `xops jobs list`.
func JobsList(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "jobs list", "",
		"Lists the jobs of all callers, oldest first, from their records. It connects nowhere.",
		"xops jobs list")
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

	jobs, unreadable := core.Gate.Jobs()
	if *asJSON {
		return errors.Join(printJSON(env.Stdout, append([]job.Listing{}, jobs...)), unreadable) // never null
	}
	err = printJobs(env.Stdout, jobs)
	if slices.ContainsFunc(jobs, func(j job.Listing) bool { return !j.Status.Ended() && !j.Followed }) {
		printNote(env, "a job that is not followed may have ended; the next xops server to start finds out")
	}
	return errors.Join(err, unreadable)
}

func printJobs(w io.Writer, jobs []job.Listing) error {
	if len(jobs) == 0 {
		_, err := fmt.Fprintln(w, "No job is kept.")
		return err
	}
	t := newTable(w, "ID", "STARTED", "CALLER", "NODES", "STATUS", "COMMAND")
	for _, j := range jobs {
		status := string(j.Status)
		if j.CancelRequested {
			status += ", cancel pending"
		}
		if !j.Status.Ended() && !j.Followed {
			status += ", not followed"
		}
		caller := gate.Caller{Endpoint: j.Endpoint, Person: j.Person}
		t.row(j.ID, j.Began.Format(time.RFC3339), caller.Key(), nodeList(j.Nodes), status, j.Label)
	}
	return t.Flush()
}

// JobsCancel is `xops jobs cancel`.
func JobsCancel(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "jobs cancel", "ID",
		"Stops any caller's job (TERM, then KILL after 5 s), with or without a running server.\n"+
			"If a node does not answer, the cancel stands until a server reaches it.",
		"xops jobs cancel 3f9c2a7be01d4c55")
	load := f.configFlag()
	wait := f.Duration("wait", defaultCancelWait, "the `TIME` to wait for the job's end (default: "+defaultCancelWait.String()+")")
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

	ctx, cancel := context.WithTimeout(ctx, *wait)
	defer cancel()
	j, err := core.Gate.CancelJob(ctx, ids[0], operatorName())
	if err != nil {
		return err
	}
	if !j.Status.Ended() {
		return fmt.Errorf("job %s was not seen to end; the cancel stands, and a running server delivers it when the node answers. "+
			"Without one, repeat this command then", j.ID)
	}
	if j.Unconfirmed {
		return fmt.Errorf("job %s is over, but some of it may still be running; `xops audit show %s%s` says why",
			j.ID, j.OperationID, serve.ConfigFlag(c))
	}
	_, err = fmt.Fprintf(env.Stdout, "Job %s has ended, with status %s.\n", j.ID, j.Status)
	return err
}
