package transfer

import (
	"context"
	"errors"
	"io"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

// upload fills a temporary file from body, and commits it if all of it is right.
// atEnd is called when body has ended, and can still refuse it.
func (m *move) upload(body io.Reader, atEnd func() error) error {
	m.watchForStall()
	doomed := m.lookAtDestination()
	if err := m.stage(); err != nil {
		return err
	}
	if err := m.fill(&checkedBody{move: m, body: body, atEnd: atEnd, doomed: doomed}); err != nil {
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

func (m *move) fill(body *checkedBody) error {
	if m.spec.Size == 0 { // Fill will not read at all
		if err := body.checkWhole(); err != nil {
			return err
		}
	}
	err := m.staged.Fill(m.ctx, body)
	if body.err != nil {
		return body.err // as it is, not as a failure of the node
	}
	return err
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

// A checkedBody measures an upload on its way to the node, and lets the last
// bytes through only if the whole is what was declared.
type checkedBody struct {
	move   *move
	body   io.Reader
	atEnd  func() error
	doomed <-chan error // from lookAtDestination
	err    error        // what Read last returned
}

func (b *checkedBody) Read(p []byte) (int, error) {
	select {
	case b.err = <-b.doomed:
		return 0, b.err
	default:
	}
	m := b.move
	n, err := b.body.Read(p)
	m.hash.Write(p[:n])
	m.meter.Write(p[:n])
	total := m.meter.Total()
	switch {
	case total == m.spec.Size && (err == nil || err == io.EOF):
		err = b.checkWhole()
	case err == io.EOF:
		err = fault.New(fault.SizeMismatch,
			"the body ended after %d of %d bytes; declare the file's true size", total, m.spec.Size)
	}
	b.err = err
	if err != nil {
		return 0, err
	}
	return n, nil
}

// checkWhole is called once the declared number of bytes has been read.
func (b *checkedBody) checkWhole() error {
	m := b.move
	_, err := io.ReadFull(b.body, make([]byte, 1))
	if err == nil {
		return fault.New(fault.SizeMismatch,
			"the body is longer than %d bytes; declare the file's true size", m.spec.Size)
	}
	if err != io.EOF {
		return err
	}
	if err := b.atEnd(); err != nil {
		return err
	}
	m.stopWatch() // the node may take long to sync a large file

	sum := m.hash.Sum()
	if m.spec.SHA256 != "" && sum != m.spec.SHA256 {
		return fault.New(fault.DigestMismatch,
			"the body's SHA-256 is %s, not the declared %s; hash the file again, and keep it unchanged",
			sum, m.spec.SHA256)
	}
	m.outcome.sha256 = sum
	m.journal.verified(sum)
	return nil
}
