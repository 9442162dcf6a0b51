package gate

import (
	"context"
	"io"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx/files"
)

// A StagedUpload is the temporary file of an admitted upload. It measures the bytes
// on their way to the node, and commits none but those that were approved. It
// belongs to one goroutine.
type StagedUpload struct {
	terms  TransferTerms
	file   *files.Staged
	begun  bool
	filled bool // with the approved content, and synced
}

// Fill writes body to the temporary file, once. When all of it has proved right,
// and before its last bytes are sent, whole is told its SHA-256 and may still refuse.
func (u *StagedUpload) Fill(ctx context.Context, body io.Reader, whole func(sha256 string) error) error {
	if u.begun {
		return errWrongPermit
	}
	u.begun = true
	checked := &approvedBody{terms: u.terms, body: body, hash: digest.NewHasher(), whole: whole}
	if u.terms.Size == 0 { // it will not be read at all
		if err := checked.checkWhole(); err != nil {
			return err
		}
	}
	err := u.file.Fill(ctx, checked)
	if checked.err != nil {
		return checked.err // as it is, not as a failure of the node
	}
	u.filled = err == nil && checked.proven
	return err
}

// Commit is [files.Staged.Commit], after a Fill that succeeded.
func (u *StagedUpload) Commit(ctx context.Context) error {
	if !u.filled {
		return errWrongPermit
	}
	u.filled = false
	return u.file.Commit(ctx)
}

// Abort and Warning are those of [files.Staged].
func (u *StagedUpload) Abort(ctx context.Context) (leftover bool) { return u.file.Abort(ctx) }
func (u *StagedUpload) Warning() string                           { return u.file.Warning() }

// An approvedBody lets its last bytes through only if the whole has the size and
// the digest of the terms.
type approvedBody struct {
	terms  TransferTerms
	body   io.Reader
	hash   *digest.Hasher
	whole  func(sha256 string) error
	total  int64
	proven bool
	err    error // what Read last returned
}

func (b *approvedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.hash.Write(p[:n])
	b.total += int64(n)
	switch {
	case b.total == b.terms.Size && (err == nil || err == io.EOF):
		err = b.checkWhole()
	case err == io.EOF:
		err = fault.New(fault.SizeMismatch,
			"the body ended after %d of %d bytes; declare the file's true size", b.total, b.terms.Size)
	}
	b.err = err
	if err != nil {
		return 0, err
	}
	return n, nil
}

// checkWhole is called once the approved number of bytes has been read.
func (b *approvedBody) checkWhole() error {
	_, err := io.ReadFull(b.body, make([]byte, 1))
	if err == nil {
		return fault.New(fault.SizeMismatch,
			"the body is longer than %d bytes; declare the file's true size", b.terms.Size)
	}
	if err != io.EOF {
		return err
	}
	sum := b.hash.Sum()
	if b.terms.SHA256 != "" && sum != b.terms.SHA256 {
		return fault.New(fault.DigestMismatch,
			"the body's SHA-256 is %s, not the declared %s; hash the file again, and keep it unchanged",
			sum, b.terms.SHA256)
	}
	b.proven = true
	return b.whole(sum)
}
