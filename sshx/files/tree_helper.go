package files

import (
	"bufio"
	"context"
	_ "embed"
	"io"
	"strings"
	"sync"

	"xops/internal/base/fault"
	"xops/sshx/command"
)

//go:embed tree.sh
var treeScript string

// A helper is tree.sh on the node, waiting for its one job. It only saves time:
// whatever it fails to do is done over SFTP.
type helper struct {
	channel *command.Channel
	input   *bufio.Writer
	stop    func() bool // ends the watch on the job's context
}

// Prepare starts helpers for later calls, which then need not wait for them: as many
// as Fill would use for so many small files and bytes. It is called at most once,
// before the Batch is shared among goroutines.
func (b *Batch) Prepare(ctx context.Context, files int, bytes int64) {
	count := packersFor(files, bytes)
	if count == 0 {
		return
	}
	spares := make(chan *helper, count)
	b.spares = spares
	var starting sync.WaitGroup
	for range count {
		starting.Go(func() { spares <- b.startHelper(ctx) })
	}
	go func() {
		starting.Wait()
		close(spares)
	}()
}

// startHelper returns nil if there is no shell to ask: see startShell.
func (b *Batch) startHelper(ctx context.Context) *helper {
	c := b.client
	if !c.isOpenSSH || c.noShell.Load() {
		return nil
	}
	starting, cancel := context.WithTimeout(ctx, shellTimeout)
	defer cancel()
	f := b.files
	channel, err := f.service.commands.Channel(starting, f.node, f.sudo, []string{"sh", "-c", oneLine(treeScript)})
	if err == nil {
		return &helper{channel: channel, input: bufio.NewWriterSize(channel, safeBlock)}
	}
	if ctx.Err() == nil && fault.Is(err, fault.ShellUnknown, fault.ExecRefused, fault.SudoFailed) {
		c.noShell.Store(true)
	}
	return nil
}

// begin gives a helper its job, or returns nil. The caller closes the helper.
func (b *Batch) begin(ctx context.Context, job, dir, word string) *helper {
	if !fitsLine(dir) {
		return nil
	}
	var h *helper
	if b.spares != nil {
		h = <-b.spares
	}
	if h == nil {
		h = b.startHelper(ctx)
	}
	if h == nil {
		return nil
	}
	h.stop = context.AfterFunc(ctx, func() { h.channel.Close() })
	h.input.WriteString(job + "\n" + dir + "\n" + word + "\n")
	return h
}

// fitsLine says that every make of sha256sum prints and reads a name as it is.
func fitsLine(name string) bool { return !strings.ContainsAny(name, "\n\r\\") }

func (h *helper) endInput() {
	h.input.Flush() // a helper that has left shows that in its output
	h.channel.CloseWrite()
}

// succeeded ends the input, and waits for the helper to leave.
func (h *helper) succeeded(ctx context.Context) bool {
	var output []byte
	err := untilDone(ctx, func() (err error) {
		h.endInput()
		output, err = io.ReadAll(io.LimitReader(h.channel, maxSaid))
		return err
	})
	return err == nil && string(output) == "done\n"
}

func (h *helper) close() {
	if h == nil {
		return
	}
	if h.stop != nil {
		h.stop()
	}
	go h.channel.Close() // may block behind a full socket
}
