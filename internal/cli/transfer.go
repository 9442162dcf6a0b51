package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"xops/transfer/client"
	"xops/transfer/local"
)

const (
	defaultTransferIdle    = time.Minute
	defaultTransferTimeout = 2 * time.Hour
	minTimeoutSeconds      = 0.001
	maxTimeoutSeconds      = 1e9

	progressCells  = 30
	progressPeriod = 100 * time.Millisecond
)

// transferCommand is the command line of `xops transfer`.
type transferCommand struct {
	action    string
	server    client.Server
	taskFile  string
	file      string
	caFile    string
	overwrite bool
	idle      time.Duration
	timeout   time.Duration
}

// Transfer is `xops transfer upload|download|status`.
func Transfer(ctx context.Context, env *Env, args []string) error {
	cmd, err := parseTransfer(env, args)
	if err != nil {
		return err
	}
	roots, err := readCertificates(cmd.caFile)
	if err != nil {
		return err
	}
	task, err := cmd.readTask(env.Stdin)
	if err != nil {
		return err
	}
	c := &client.Client{Task: task, Idle: cmd.idle, Timeout: cmd.timeout, Roots: roots}
	var result client.Result
	if cmd.action == "status" {
		result.Status, err = c.Status(ctx)
	} else {
		result, err = cmd.moveFile(ctx, c, env.Stderr)
	}
	if err != nil {
		return err
	}
	return printJSON(env.Stdout, result)
}

func parseTransfer(env *Env, args []string) (*transferCommand, error) {
	f := newFlags(env, "transfer", "upload|download|status",
		"Runs a task from xops_prepare_upload or xops_prepare_download, once, on the machine\n"+
			"that has the local file, and prints its status. Needs no configuration.",
		"xops transfer upload --server https://mcp.example.com --task upload-task.json --file ./report.zip")
	cmd := &transferCommand{idle: defaultTransferIdle, timeout: defaultTransferTimeout}
	server := f.String("server", "", "the XOps `ORIGIN`, without /mcp; the credential goes nowhere else")
	f.StringVar(&cmd.taskFile, "task", "", "the `FILE` with the prepare tool's whole result, or - for stdin")
	f.StringVar(&cmd.file, "file", "", "the local `FILE` to send or save")
	f.BoolVar(&cmd.overwrite, "overwrite-local", false, "let a download replace the local file")
	f.StringVar(&cmd.caFile, "ca-file", "", "trust the certificates in this PEM `FILE`, in place of the system's")
	f.Func("idle-timeout", "give up after this many `SECONDS` without progress (default 60)", setSeconds(&cmd.idle))
	f.Func("timeout", "give up after this many `SECONDS` in all (default 7200)", setSeconds(&cmd.timeout))
	operands, err := f.parse(args, 1, 1)
	if err != nil {
		return nil, err
	}
	cmd.action = operands[0]
	if cmd.action != "upload" && cmd.action != "download" && cmd.action != "status" {
		return nil, Usagef("%q is not upload, download or status; see `xops transfer --help`", cmd.action)
	}
	cmd.server, err = client.ParseServer(*server)
	if err != nil {
		return nil, Usagef("%w", err)
	}
	_, fileName := filepath.Split(cmd.file)
	switch {
	case cmd.taskFile == "":
		return nil, Usagef("give --task, the file in which the prepare tool's result was saved")
	case cmd.action != "status" && fileName == "":
		return nil, Usagef("give --file, the local file's path and name")
	case cmd.overwrite && cmd.action != "download":
		return nil, Usagef("--overwrite-local is for downloads; an upload's overwrite is chosen when it is prepared")
	}
	return cmd, nil
}

func setSeconds(d *time.Duration) func(string) error {
	return func(value string) error {
		seconds, err := strconv.ParseFloat(value, 64)
		if err != nil {
			var withUnit time.Duration
			withUnit, err = parseDuration(value)
			seconds = withUnit.Seconds()
		}
		inRange := minTimeoutSeconds <= seconds && seconds <= maxTimeoutSeconds // which NaN is not
		if err != nil || !inRange {
			return errors.New("use a number of seconds from 0.001 to 1000000000, or a time such as 3h")
		}
		*d = time.Duration(seconds * float64(time.Second))
		return nil
	}
}

// readCertificates returns nil, which stands for the system's, if no file is named.
func readCertificates(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, Usagef("--ca-file: %w", err)
	}
	roots := x509.NewCertPool()
	if added := roots.AppendCertsFromPEM(pem); !added {
		return nil, Usagef("--ca-file %s holds no PEM certificate", file)
	}
	return roots, nil
}

func (cmd *transferCommand) readTask(stdin io.Reader) (*client.Task, error) {
	if cmd.taskFile == "-" {
		return client.ReadTask(stdin, cmd.server)
	}
	file, err := os.Open(cmd.taskFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return client.ReadTask(file, cmd.server)
}

func (cmd *transferCommand) moveFile(ctx context.Context, c *client.Client, stderr io.Writer) (client.Result, error) {
	parent, name := filepath.Split(cmd.file) // not Dir, which would clean link/.. away
	dir, err := os.OpenRoot(parent + ".")
	if err != nil {
		return client.Result{}, fmt.Errorf("the directory of --file: %w", err)
	}
	file := local.File{Dir: dir, Name: name}
	defer file.Close()
	if isTerminal(stderr) {
		bar := &progressBar{w: stderr, size: c.Task.Size, start: time.Now()}
		c.Progress = bar.show
		defer bar.clear()
	}
	if cmd.action == "upload" {
		return c.Upload(ctx, file)
	}
	return c.Download(ctx, file, cmd.overwrite)
}

// A progressBar redraws one line of a terminal.
type progressBar struct {
	size  int64
	start time.Time

	mu    sync.Mutex // a request may still be reading its body when the transfer returns
	w     io.Writer
	drawn time.Time
	width int
}

func (b *progressBar) show(done int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if done < b.size && time.Since(b.drawn) < progressPeriod {
		return
	}
	b.drawn = time.Now()
	percent := int(done * 100 / max(b.size, 1))
	filled := strings.Repeat("#", percent*progressCells/100)
	megabytes := float64(done) / 1e6
	rate := megabytes / time.Since(b.start).Seconds()
	line := fmt.Sprintf("[%-*s] %3d%%  %.1f MB  %.1f MB/s", progressCells, filled, percent, megabytes, rate)
	b.width = max(b.width, len(line))
	fmt.Fprintf(b.w, "\r%-*s", b.width, line)
}

// clear erases the bar for good.
func (b *progressBar) clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	fmt.Fprintf(b.w, "\r%*s\r", b.width, "")
	b.w = io.Discard
}
