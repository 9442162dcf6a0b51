package transfer

import (
	"context"
	"fmt"
	"io"
	"time"

	"xops/internal/base/digest"
	"xops/policy/gate"
	"xops/sshx/files"
)

const (
	// oneRead is what every SFTP server reads in one piece.
	oneRead = 32 << 10
	// timeGrain is the second in which SFTP tells time, and the tick by which a
	// kernel's file times can lag.
	timeGrain = time.Second + 20*time.Millisecond
	// A file that was written within recentWrite may be a log that goes on growing.
	recentWrite = 10 * time.Minute
)

// A source is the file of a download, as it was at the start.
type source struct {
	files.Source
	sampledAt time.Time // zero for a file that was not written recently
}

// pinSource fixes what an admitted download is to deliver. Of a file that may be
// growing it takes a sample, by which a later append can be told from a rewrite.
// That costs two round trips, so any other file just has to stay as it is.
func pinSource(ctx context.Context, permit *gate.TransferPermit, limits Limits) (source, error) {
	terms := permit.Terms()
	if time.Since(terms.ModTime) > recentWrite {
		return source{Source: files.Source{Path: terms.Path, Size: terms.Size, ModTime: terms.ModTime}}, nil
	}
	remote, err := permit.Open()
	if err != nil {
		return source{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limits.Idle, limits.stallError())
	defer cancel()
	sample, err := remote.Sample(ctx)
	if err != nil {
		return source{}, err
	}
	return source{Source: sample, sampledAt: time.Now()}, limits.checkSize(sample.Size)
}

// awaitNextSecond lets the second pass in which the source was last written. An
// edit during the copy then has to show in its time, even if its size stays.
func (s source) awaitNextSecond(ctx context.Context) {
	if s.Size <= oneRead {
		return
	}
	// The second term bounds the wait where the node's clock is ahead.
	sleep(ctx, min(time.Until(s.ModTime.Add(timeGrain)), time.Until(s.sampledAt.Add(timeGrain))))
}

// download writes the source to w. The last byte comes only after every check.
// The watch for a stall goes on, since the caller may still have to flush w.
func (m *move) download(from source, w io.Writer) error {
	from.awaitNextSecond(m.ctx)
	m.watchForStall()
	hash := digest.NewHasher()
	grew, err := m.remote.Fetch(m.ctx, from.Source, io.MultiWriter(hash, w, m.meter), m.meter.Touch)
	if err != nil {
		return err
	}
	if grew {
		m.outcome.warn(fmt.Sprintf("the file has grown; these are the %d bytes that it had at the start", from.Size))
	}
	m.outcome.sha256 = hash.Sum()
	m.journal.verified(m.outcome.sha256)
	return nil
}
