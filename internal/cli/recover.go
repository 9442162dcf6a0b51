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
	"xops/internal/serve"
	"xops/transfer"
)

// maxListedPath bounds a path in the table of tasks.
const maxListedPath = 100

// recoverCommand is the command line of `xops mcp recover`.
type recoverCommand struct {
	id          string
	actions     transfer.Actions
	overrides   config.Flags
	load        func() (*config.Config, error)
	namedConfig bool // with --config
}

// Recover is `xops mcp recover`.
func Recover(ctx context.Context, env *Env, args []string) error {
	cmd, err := parseRecover(env, args)
	if err != nil {
		return err
	}
	if !cmd.acts() {
		return cmd.list(env.Stdout)
	}
	c, err := cmd.config()
	if err != nil {
		return err
	}
	core := serve.NewCore(c)
	defer core.Close()
	report, err := transfer.Recover(ctx, core.TransferOptions(), cmd.id, cmd.actions)
	if err != nil {
		return err
	}
	return cmd.print(env.Stdout, []transfer.Report{report})
}

func parseRecover(env *Env, args []string) (*recoverCommand, error) {
	f := newFlags(env, "mcp recover", "",
		"Lists transfer tasks, as a table on a terminal and as JSON otherwise. The actions\n"+
			"settle one task, in the order verify, resolve, cleanup; stop the service first.",
		"xops mcp recover --id TASK_ID --verify")
	cmd := new(recoverCommand)
	actions := &cmd.actions
	cmd.load = f.configFlagWith(&cmd.overrides)
	f.pathVar(&cmd.overrides.StateDir, "state-dir", "the `DIR` of the records; listing it needs no configuration")
	f.StringVar(&cmd.id, "id", "", "only the task with this `ID`")
	f.BoolVar(&actions.Verify, "verify", false, "read the remote file back, and compare its size and digest")
	f.BoolVar(&actions.Resolve, "resolve-unknown", false, "record --reason, and allow writes to the destination again")
	f.BoolVar(&actions.Cleanup, "cleanup", false, "remove the task's temporary file from the node")
	f.StringVar(&actions.Reason, "reason", "", "the `TEXT` of your finding")
	if _, err := f.parse(args, 0, 0); err != nil {
		return nil, err
	}
	cmd.namedConfig = f.given("config")

	if err := actions.Validate(); err != nil {
		return nil, Usagef("%w", err)
	}
	if cmd.acts() && cmd.id == "" {
		return nil, Usagef("an action needs --id; list the tasks with `xops mcp recover`")
	}
	return cmd, nil
}

func (cmd *recoverCommand) acts() bool {
	return cmd.actions.Verify || cmd.actions.Resolve || cmd.actions.Cleanup
}

// config loads the configuration. Where there is none, what needs no node makes
// do with the defaults.
func (cmd *recoverCommand) config() (*config.Config, error) {
	c, err := cmd.load()
	needsNode := cmd.actions.Verify || cmd.actions.Cleanup
	if !errors.Is(err, fs.ErrNotExist) || needsNode || cmd.namedConfig {
		return c, err
	}
	path, err := config.DefaultPath()
	if err != nil {
		return nil, err
	}
	return config.Parse(path, nil, cmd.overrides)
}

func (cmd *recoverCommand) list(w io.Writer) error {
	dir := cmd.overrides.StateDir
	if !filepath.IsAbs(dir) { // not given, or it starts with ~
		c, err := cmd.config()
		if err != nil {
			return err
		}
		dir = c.StateDir
	}
	// An unreadable record does not hide the others.
	reports, listErr := transfer.List(dir, cmd.id)
	if listErr != nil && len(reports) == 0 {
		return listErr
	}
	if err := cmd.print(w, reports); err != nil {
		return err
	}
	return listErr
}

func (cmd *recoverCommand) print(w io.Writer, reports []transfer.Report) error {
	if !isTerminal(w) {
		return printReportsAsJSON(w, reports)
	}
	if err := printReportTable(w, reports); err != nil {
		return err
	}
	if cmd.id != "" {
		printReportDetails(w, reports[0])
	}
	return nil
}

func printReportsAsJSON(w io.Writer, reports []transfer.Report) error {
	line, err := text.JSON(reports)
	if err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, line, "", "  "); err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s\n", &indented)
	return err
}

func printReportTable(w io.Writer, reports []transfer.Report) error {
	t := newTable(w, "ID", "UPDATED", "STATE", "TRANSFER", "NEXT")
	for _, r := range reports {
		task := r.Task
		what := fmt.Sprintf("%s %s:%s", task.Direction, task.NodeID, text.Clip(task.RemotePath, maxListedPath))
		t.row(task.ID, task.UpdatedAt.Format(time.RFC3339), string(task.State), what, cmp.Or(r.Next, "none"))
	}
	return t.Flush()
}

func printReportDetails(w io.Writer, r transfer.Report) {
	detail := func(label, value string) {
		if value != "" {
			fmt.Fprintf(w, "%s: %s\n", label, text.Visible(value))
		}
	}
	detail("Error", r.Task.Error)
	detail("Warning", r.Task.Warning)
	detail("Temporary file", r.TemporaryPath)
	detail("Verified", describeFinding(r.Finding))
	detail("Resolution", r.Resolution)
}

func describeFinding(f transfer.Finding) string {
	switch {
	case !f.Verified:
		return ""
	case !f.DestinationExists:
		return "the remote file does not exist"
	case f.MatchesExpected:
		return "the remote file has the expected size and SHA-256"
	}
	return fmt.Sprintf("the remote file DIFFERS: it has %d bytes, with SHA-256 %s", *f.ActualSize, f.ActualSHA256)
}
