package files

import (
	"bufio"
	"context"
	_ "embed"
	"io"
	"strings"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/command"
)

//go:embed tree.sh
var treeScript string

// A helper is tree.sh on the node, waiting for its one job. It only saves time:
// whatever it fails to do is done over SFTP.
type helper struct {
	channel *command.Channel
	conn    *sshx.Conn // if it has one to itself
	input   *bufio.Writer
	stop    func() bool // ends the watch on the job's context
}

// Prepare starts helpers for later calls, which then need not wait for them: as many
// as Fill would use for so many small files and bytes.
func (b *Batch) Prepare(ctx context.Context, files int, bytes int64) {
	if !packsApart(bytes) {
		b.keepSpares(ctx, packersFor(files, bytes))
	}
}

func (b *Batch) keepSpares(ctx context.Context, count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.spares) < count {
		spare := make(chan *helper, 1)
		b.spares = append(b.spares, spare)
		go func() { spare <- b.startHelper(ctx, nil) }()
	}
}

func (b *Batch) hasSpare() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.spares) > 0
}

// takeSpare returns nil if none is left.
func (b *Batch) takeSpare() chan *helper {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.spares) == 0 {
		return nil
	}
	spare := b.spares[0]
	b.spares = b.spares[1:]
	return spare
}

func (b *Batch) awaitSpare() *helper {
	if spare := b.takeSpare(); spare != nil {
		return <-spare
	}
	return nil
}

// mayHaveShell is false if there is known to be no shell to ask: see startShell.
func (b *Batch) mayHaveShell() bool { return b.client.isOpenSSH && !b.client.noShell.Load() }

// startHelper returns nil if none starts. It uses a shared connection if conn is nil.
func (b *Batch) startHelper(ctx context.Context, conn *sshx.Conn) *helper {
	if !b.mayHaveShell() {
		return nil
	}
	starting, cancel := context.WithTimeout(ctx, shellTimeout)
	defer cancel()
	f := b.files
	channel, err := f.service.commands.ChannelOn(starting, conn, f.node, f.sudo, []string{"sh", "-c", oneLine(pathScript + treeScript)})
	if err == nil {
		return &helper{channel: channel, conn: conn, input: bufio.NewWriterSize(channel, safeBlock)}
	}
	if ctx.Err() == nil && fault.Is(err, fault.ShellUnknown, fault.ExecRefused, fault.SudoFailed) {
		b.client.noShell.Store(true)
	}
	return nil
}

// startHelperApart gives a helper a connection of its own, if the server allows one more.
func (b *Batch) startHelperApart(ctx context.Context) *helper {
	if !b.mayHaveShell() {
		return nil
	}
	dialling, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	conns, err := b.files.service.pool.MoreBulk(dialling, b.files.node, 1)
	if err != nil {
		return nil
	}
	h := b.startHelper(ctx, conns[0])
	if h == nil {
		closeAll(conns)
	}
	return h
}

// A helperJob is what tree.sh is told first.
type helperJob struct {
	name, dir, word string
	apart           bool // its data is to stay off the connection of the commands
}

// begin gives a helper its job, or returns nil. The caller closes the helper.
func (b *Batch) begin(ctx context.Context, job helperJob) *helper {
	if !fitsLine(job.dir) {
		return nil
	}
	var h *helper
	if job.apart {
		h = b.startHelperApart(ctx)
	}
	if h == nil {
		h = b.awaitSpare()
	}
	if h == nil {
		h = b.startHelper(ctx, nil)
	}
	if h == nil {
		return nil
	}
	h.stop = context.AfterFunc(ctx, h.hangUp)
	h.input.WriteString(job.name + "\n" + job.dir + "\n" + job.word + "\n")
	return h
}

// fitsLine says that every make of sha256sum prints and reads a name as it is.
func fitsLine(name string) bool { return !strings.ContainsAny(name, "\n\r\\") }

func (h *helper) endInput() {
	h.input.Flush() // a helper that has left shows that in its output
	h.channel.CloseWrite()
}

// succeeded ends the input, and waits for the helper to finish.
func (h *helper) succeeded(ctx context.Context) bool {
	var output string
	err := untilDone(ctx, func() (err error) {
		h.endInput()
		output, err = lastWord(h.channel, maxSaid)
		return err
	})
	return err == nil && output == "done\n"
}

// lastWord reads the line with which a helper ends. The end of its output may never
// come, if a start-up file has left a child that holds it open.
func lastWord(output io.Reader, limit int64) (string, error) {
	return bufio.NewReader(io.LimitReader(output, limit)).ReadString('\n')
}

func (h *helper) close() {
	if h == nil {
		return
	}
	if h.stop != nil {
		h.stop()
	}
	go h.hangUp() // may block behind a full socket
}

func (h *helper) hangUp() {
	if h.conn != nil {
		h.conn.Close()
	}
	h.channel.Close()
}
