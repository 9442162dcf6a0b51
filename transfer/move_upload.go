package transfer

import (
	"context"
	"errors"
	"io"

	"xops/internal/base/fault"
	"xops/sshx/files"
	"xops/transfer/meter"
)

// upload fills a temporary file from body, and commits it if the gate finds
// all of it right. atEnd is called when body has ended, and can still refuse it.
func (m *move) upload(body io.Reader, atEnd func() error) error {
	m.watchForStall()
	doomed := m.lookAtDestination()
	if err := m.stage(); err != nil {
		return err
	}
	whole := func(sha256 string) error {
		if err := atEnd(); err != nil {
			return err
		}
		m.stopWatch() // the node may take long to sync a large file
		m.outcome.sha256 = sha256
		m.journal.verified(sha256)
		return nil
	}
	watched := &watchedBody{body: body, meter: m.meter, doomed: doomed}
	if err := m.staged.Fill(m.ctx, watched, whole); err != nil {
		return err
	}
	return m.commit()
}

// lookAtDestination sends an error if the commit is bound to refuse the
// destination, which spares the rest of a large body. The commit has the last
// word, so nothing waits for this look.
func (m *move) lookAtDestination() <-chan error {
	doomed := make(chan error, 1)
	go func() {
		err := m.remote.CheckDestination(m.ctx)
		if fault.Is(err, fault.FileExists, fault.NotRegularFile) {
			doomed <- err
		}
	}()
	return doomed
}

// stage creates the temporary file.
func (m *move) stage() error {
	staged, err := m.remote.Stage(m.ctx, m.id, m.meter.Touch)
	if err != nil {
		m.outcome.tempExists = errors.Is(err, files.ErrLeftover)
		return err
	}
	m.staged = staged
	m.outcome.tempExists = true
	return m.journal.created()
}

// commit gives the temporary file the destination's name, under the lock that
// every write to that path takes. finish releases it.
func (m *move) commit() error {
	unlock, err := m.remote.Lock(m.ctx)
	if err != nil {
		return err
	}
	m.unlockPath = unlock
	if err := m.journal.committing(); err != nil {
		return err
	}
	m.committing = true

	// A rename that is given up has an unknown outcome, so only its own limit ends it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(m.ctx), m.limits.Commit)
	defer cancel()
	if err := m.staged.Commit(ctx); err != nil {
		return err
	}
	m.outcome.warn(m.remote.MaskWarning(m.staged.Warning()))
	return nil
}

// A watchedBody counts an upload's bytes, and ends early if it is doomed.
type watchedBody struct {
	body   io.Reader
	meter  *meter.Meter
	doomed <-chan error // from lookAtDestination
}

func (b *watchedBody) Read(p []byte) (int, error) {
	select {
	case err := <-b.doomed:
		return 0, err
	default:
	}
	n, err := b.body.Read(p)
	if n > 0 {
		b.meter.Write(p[:n])
	}
	return n, err
}
