package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"xops/internal/base/text"
	"xops/internal/config"
	"xops/mcp/tools"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
	"xops/store"
	"xops/transfer"
)

// Recover is `xops mcp recover`.
func Recover(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "mcp recover", "", "Lists transfer tasks, as a table on a terminal and as JSON otherwise. The actions\n"+
		"settle one task, in the order verify, resolve, cleanup; stop the service first.",
		"xops mcp recover --id TASK_ID --verify")
	var over config.Flags
	var a transfer.Actions
	load := f.configFlagWith(&over)
	f.Func("state-dir", "the `DIR` of the records; listing it needs no configuration", func(s string) (err error) {
		over.StateDir, err = filepath.Abs(s)
		return err
	})
	id := f.String("id", "", "only the task with this `ID`")
	f.BoolVar(&a.Verify, "verify", false, "read the remote file back, and compare its size and digest")
	f.BoolVar(&a.Resolve, "resolve-unknown", false, "record --reason, and allow uploads to the destination again")
	f.BoolVar(&a.Cleanup, "cleanup", false, "remove the task's temporary file from the node")
	f.StringVar(&a.Reason, "reason", "", "the `TEXT` of your finding")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	acts := a.Verify || a.Resolve || a.Cleanup
	if err := a.Validate(); err != nil {
		return UsageError{err}
	} else if acts && *id == "" {
		return Usagef("an action needs --id; list the tasks with `xops mcp recover`")
	}

	c := &config.Config{StateDir: over.StateDir}
	if acts || over.StateDir == "" {
		var err error
		if c, err = load(); errors.Is(err, fs.ErrNotExist) && !a.Verify && !a.Cleanup && f.Lookup("config").Value.String() == "" {
			path, _ := config.DefaultPath()
			c, err = config.Parse(path, nil, over) // what needs no node does with the defaults
		}
		if err != nil {
			return err
		}
	}
	if !acts {
		reports, err := transfer.List(c.StateDir, *id)
		if err != nil && len(reports) == 0 {
			return err
		}
		return cmp.Or(printReports(env.Stdout, reports, *id != ""), err)
	}
	pool := sshx.NewPool(sshx.PoolOptions{})
	defer pool.Close()
	report, err := transfer.Recover(ctx, transferOptions(c, files.NewService(pool, command.NewRunner(pool), files.Options{}), newGate(c).Audit, func() *tools.Snapshot { return c.Snapshot(c.Endpoints) }), *id, a)
	if err != nil {
		return err
	}
	return printReports(env.Stdout, []transfer.Report{report}, true)
}

func transferOptions(c *config.Config, remote *files.Service, audit *store.Audit, current func() *tools.Snapshot) transfer.Options {
	return transfer.Options{
		Dir: c.StateDir, Limits: c.Transfers, Files: remote, Audit: audit, DefaultEndpoint: config.DefaultEndpoint,
		Lookup: func(endpoint, nodeID string) (*sshx.Node, string) { return current().Lookup(endpoint, nodeID) },
		Offers: func(endpoint, tool string) bool { return current().Offers(endpoint, tool) },
	}
}

func printReports(w io.Writer, reports []transfer.Report, detailed bool) error {
	if !isTerminal(w) {
		var indented bytes.Buffer
		line, err := text.JSON(reports)
		if err = cmp.Or(err, json.Indent(&indented, line, "", "  ")); err == nil {
			_, err = fmt.Fprintf(w, "%s\n", &indented)
		}
		return err
	}
	t := newTable(w, "ID", "UPDATED", "STATE", "TRANSFER", "NEXT")
	for _, r := range reports {
		st := r.Task
		t.row(st.ID, st.UpdatedAt.Format(time.RFC3339), string(st.State), fmt.Sprintf("%s %s:%s", st.Direction, st.NodeID, text.Clip(st.RemotePath, 100)), cmp.Or(r.Next, "none"))
	}
	if err := t.Flush(); err != nil || !detailed {
		return err
	}
	r := reports[0]
	for _, line := range [][2]string{
		{"Error", r.Task.Error}, {"Warning", r.Task.Warning}, {"Temporary file", r.TemporaryPath}, {"Verified", finding(r)}, {"Resolution", r.Resolution},
	} {
		if line[1] != "" {
			fmt.Fprintf(w, "%s: %s\n", line[0], text.Visible(line[1]))
		}
	}
	return nil
}

func finding(r transfer.Report) string {
	switch {
	case !r.Verified:
		return ""
	case !r.DestinationExists:
		return "the remote file does not exist"
	case r.MatchesExpected:
		return "the remote file has the expected size and SHA-256"
	}
	return fmt.Sprintf("the remote file DIFFERS: it has %d bytes, with SHA-256 %s", *r.ActualSize, r.ActualSHA256)
}
