package cli

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"xops/transfer"
	"xops/transfer/client"
)

// Transfer is `xops transfer upload|download|status`.
func Transfer(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "transfer", "upload|download|status",
		"Runs a task from xops_prepare_upload or xops_prepare_download, once, on the machine\n"+
			"that has the local file, and prints its status. Needs no configuration.",
		"xops transfer upload --server https://mcp.example.com --task upload-task.json --file ./report.zip")
	server := f.String("server", "", "the XOps `ORIGIN`, without /mcp; the credential goes nowhere else")
	taskFile := f.String("task", "", "the `FILE` with the prepare tool's whole result, or - for stdin")
	file := f.String("file", "", "the local `FILE` to send or save")
	overwrite := f.Bool("overwrite-local", false, "let a download replace the local file")
	caFile := f.String("ca-file", "", "trust the certificates in this PEM `FILE`, in place of the system's")
	c := &client.Client{Idle: time.Minute, Timeout: 2 * time.Hour, Progress: func(int64) {}}
	f.Func("idle-timeout", "give up after this many `SECONDS` without progress (default 60)", seconds(&c.Idle))
	f.Func("timeout", "give up after this many `SECONDS` in all (default 7200)", seconds(&c.Timeout))
	operands, err := f.parse(args, 1, 1)
	if err != nil {
		return err
	}
	action := operands[0]
	origin, err := client.ParseServer(*server)
	switch {
	case action != "upload" && action != "download" && action != "status":
		return Usagef("%q is not upload, download or status; see `xops transfer --help`", action)
	case err != nil:
		return UsageError{err}
	case *taskFile == "":
		return Usagef("give --task, the file in which the prepare tool's result was saved")
	case action != "status" && (*file == "" || os.IsPathSeparator((*file)[len(*file)-1])):
		return Usagef("give --file, the local file's path and name")
	case *overwrite && action != "download":
		return Usagef("--overwrite-local is for downloads; an upload's overwrite is chosen when it is prepared")
	}
	if c.Roots, err = readRoots(*caFile); err != nil {
		return err
	}
	source := env.Stdin
	if *taskFile != "-" {
		opened, err := os.Open(*taskFile)
		if err != nil {
			return err
		}
		defer opened.Close()
		source = opened
	}
	if c.Task, err = client.ReadTask(source, origin); err != nil {
		return err
	}
	var result client.Result
	if action == "status" {
		result.Status, err = c.Status(ctx)
	} else {
		result, err = move(ctx, env, c, transfer.Direction(action), *file, *overwrite)
	}
	if err != nil {
		return err
	}
	return printJSON(env.Stdout, result)
}

func move(ctx context.Context, env *Env, c *client.Client, d transfer.Direction, file string, overwrite bool) (client.Result, error) {
	parent, name := filepath.Split(file) // not Dir, which would clean link/.. away
	dir, err := os.OpenRoot(parent + ".")
	if err != nil {
		return client.Result{}, fmt.Errorf("the directory of --file: %w", err)
	}
	defer dir.Close()
	if isTerminal(env.Stderr) {
		bar := &progressBar{w: env.Stderr, size: c.Task.Size, start: time.Now()}
		c.Progress = bar.show
		defer bar.clear()
	}
	if d == transfer.Upload {
		return c.Upload(ctx, transfer.LocalFile{Dir: dir, Name: name})
	}
	return c.Download(ctx, transfer.LocalFile{Dir: dir, Name: name}, overwrite)
}

func seconds(d *time.Duration) func(string) error {
	return func(s string) error {
		n, err := strconv.ParseFloat(s, 64)
		if err != nil || !(0.001 <= n && n <= 1e9) {
			return fmt.Errorf("use a number of seconds from 0.001 to 1000000000")
		}
		*d = time.Duration(n * float64(time.Second))
		return nil
	}
}

func readRoots(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, Usagef("--ca-file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, Usagef("--ca-file %s holds no PEM certificate", file)
	}
	return roots, nil
}

// A progressBar redraws one line of a terminal.
type progressBar struct {
	w     io.Writer
	size  int64
	start time.Time

	mu    sync.Mutex // a request may still be reading its body when the transfer returns
	drawn time.Time
	width int
}

func (b *progressBar) show(done int64) {
	const cells, every = 30, 100 * time.Millisecond
	b.mu.Lock()
	defer b.mu.Unlock()
	if done < b.size && time.Since(b.drawn) < every {
		return
	}
	b.drawn = time.Now()
	percent, mb := done*100/max(b.size, 1), float64(done)/1e6
	line := fmt.Sprintf("[%-*s] %3d%%  %.1f MB  %.1f MB/s", cells, strings.Repeat("#", int(percent)*cells/100), percent, mb, mb/time.Since(b.start).Seconds())
	b.width = max(b.width, len(line))
	fmt.Fprintf(b.w, "\r%-*s", b.width, line)
}

func (b *progressBar) clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	fmt.Fprintf(b.w, "\r%*s\r", b.width, "")
	b.w = io.Discard
}
