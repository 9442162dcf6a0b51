package mask

import (
	"bytes"
	"io"
	"strings"
)

// A Writer masks a stream as [Masker.Text] would mask the whole of it, whatever
// the sizes of the writes. It holds back the unfinished line, and lines that may
// turn out to be a private key's: under 100 KiB in all.
type Writer struct {
	// OnSecret, if set, is called for each mask before it is written.
	OnSecret func(Secret)

	dst     io.Writer
	masker  *Masker
	scanner scanner
	held    []byte
	flushed int // how much of held Flush has already written
	count   int
}

// NewWriter returns a Writer that writes to dst. Close writes the last of it.
func (m *Masker) NewWriter(dst io.Writer) *Writer {
	return &Writer{dst: dst, masker: m, scanner: newScanner(m, "")}
}

// Count returns the number of masks written so far.
func (w *Writer) Count() int {
	return w.count
}

// Learn makes w mask these values in all that it has not yet written, and their
// pieces too: a line, a field, or any 8 bytes in a row.
func (w *Writer) Learn(secrets ...Secret) {
	if w.scanner.learned == nil {
		w.scanner.learned = newValueSet()
	}
	for _, secret := range secrets {
		w.scanner.learned.addWithPieces(secret.Value)
	}
}

func (w *Writer) Write(p []byte) (int, error) {
	if w.masker == nil {
		return w.dst.Write(p)
	}
	written := 0
	for len(p) > 0 {
		part := p[:min(len(p), segmentSize)]
		p = p[len(part):]
		w.held = append(w.held, part...)
		if bytes.IndexByte(part, '\n') >= 0 || len(w.held) >= maxLine {
			if err := w.release(false); err != nil {
				return written, err
			}
		}
		written += len(part)
	}
	return written, nil
}

// Flush writes the unfinished line, up to where a secret may be starting.
func (w *Writer) Flush() error {
	if len(w.held) == 0 {
		return nil
	}
	text := string(w.held)
	safe := w.scanner.safePart(text)
	if safe <= w.flushed {
		return nil
	}
	err := w.emit(text[:safe], nil)
	w.flushed = safe
	return err
}

// Close ends the stream and writes all that was held. It does not close dst.
func (w *Writer) Close() error {
	if len(w.held) == 0 {
		return nil
	}
	return w.release(true)
}

// release writes as much of what is held as no later byte can change.
func (w *Writer) release(final bool) error {
	text := string(w.held)
	spans, settled := w.scanner.scan(text, final)
	err := w.emit(text[:settled], spans)
	w.held = append(w.held[:0], text[settled:]...)
	w.flushed = max(0, w.flushed-settled)
	return err
}

// emit writes text masked, but for the part that was flushed before.
func (w *Writer) emit(text string, spans []Span) error {
	next := w.flushed
	if next >= len(text) {
		return nil
	}
	var out bytes.Buffer
	out.Grow(len(text) + len(spans)*Len)
	for _, span := range spans {
		if span.End <= next {
			continue
		}
		value := text[span.Start:span.End]
		mask := w.masker.Of(value)
		if w.OnSecret != nil {
			w.OnSecret(Secret{Mask: mask, Value: strings.Clone(value)})
		}
		out.WriteString(text[next:max(next, span.Start)])
		out.WriteString(mask)
		next = span.End
		w.count++
	}
	out.WriteString(text[next:])
	_, err := w.dst.Write(out.Bytes())
	return err
}
