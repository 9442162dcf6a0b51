package gate

import (
	"bytes"

	"xops/internal/base/digest"
	"xops/policy/mask"
	"xops/sshx/files"
)

// A Page is part of a file, as a tool may have it. In Data each byte of a secret
// is overwritten, so offsets are the file's own; [Page.Show] puts the masks in.
type Page struct {
	files.Chunk
	SHA256 string // of the real file, if the page is all of it

	secrets []fileSecret // without their values, placed from origin
	origin  int64
}

// Show returns the file's bytes between two offsets within the page, masked, and
// how many secrets reach into them.
func (p Page) Show(from, to int64) (shown []byte, masked int) {
	data := p.Data[from-p.Offset : to-p.Offset]
	return withMasks(data, int(from-p.origin), p.secrets)
}

// withMasks returns part, which starts at offset among the secrets, with a mask
// where a secret starts and without the rest of it. So parts add up to the whole.
func withMasks(part []byte, offset int, secrets []fileSecret) (shown []byte, masked int) {
	next := 0
	for _, secret := range secrets {
		start, end := secret.Start-offset, secret.End-offset
		if max(start, 0) >= min(end, len(part)) {
			continue
		}
		if start >= 0 {
			shown = append(shown, part[next:start]...)
			shown = append(shown, secret.shown...)
		}
		next = min(end, len(part))
		masked++
	}
	return append(shown, part[next:]...), masked
}

// A pageWindow is what is read for a page: the page, and enough on each side
// to see a secret that reaches into it.
type pageWindow struct {
	offset, limit int64 // of the page, as in ReadFile
	before, after int64
}

// maxSearchedBytes is the size up to which a file is searched whole, since a
// line can say that all below it is secret, or name a value that stands above.
const maxSearchedBytes = 256 << 10

func newPageWindow(m *mask.Masker, fileSize, offset, limit int64) pageWindow {
	w := pageWindow{offset: offset, limit: limit}
	if m == nil {
		return w
	}
	w.before = mask.Context
	w.after = mask.Context
	if fileSize <= maxSearchedBytes {
		w.before = maxSearchedBytes
		w.after = max(w.after, fileSize-max(offset, 0)-limit)
	}
	return w
}

// bounds returns what to ask of [files.Files.Read].
func (w pageWindow) bounds() (offset, limit int64) {
	if w.offset < 0 {
		return w.offset - w.before, w.before + max(w.limit, -w.offset)
	}
	before := min(w.offset, w.before)
	return w.offset - before, before + w.limit + w.after
}

// start returns the page's offset in the file, given the window as it was read.
func (w pageWindow) start(read files.Chunk) int64 {
	switch {
	case w.offset >= 0:
		return w.offset
	case read.Offset > 0:
		return read.Offset + w.before
	}
	return max(int64(len(read.Data))+w.offset, 0)
}

// page cuts the page from the window as it was read. It also returns the secrets
// whose masks are on the page.
func (w pageWindow) page(m *mask.Masker, name string, read files.Chunk) (Page, []mask.Secret) {
	offset := w.start(read)
	length := int64(len(read.Data))
	start := int(min(offset-read.Offset, length))
	end := int(min(int64(start)+w.limit, length))
	page := Page{origin: read.Offset, Chunk: files.Chunk{
		Data:   bytes.Clone(read.Data[start:end]),
		Offset: offset,
		Size:   read.Size,
		EOF:    read.EOF && end == len(read.Data),
	}}
	if page.Offset == 0 && page.EOF {
		page.SHA256 = digest.Sum(read.Data)
	}

	var onPage []mask.Secret
	for _, secret := range findSecrets(m, name, read.Data, read.Offset) {
		if secret.End <= start || secret.Start >= end {
			continue
		}
		for i := max(secret.Start, start); i < min(secret.End, end); i++ {
			page.Data[i-start] = '*'
		}
		if secret.Start >= start && secret.Value != "" {
			onPage = append(onPage, secret.Secret)
		}
		page.secrets = append(page.secrets, fileSecret{Span: secret.Span, shown: secret.shown})
	}
	return page, onPage
}
