package command

import (
	"io"

	"xops/internal/base/text"
)

// copyRunes copies r to write until it ends, never splitting a character between
// writes, so that another stream's bytes cannot land inside one.
func copyRunes(write func([]byte), r io.Reader) {
	buf, held := make([]byte, 2<<10), 0
	for {
		n, err := r.Read(buf[held:])
		n += held
		if err != nil {
			write(buf[:n])
			return
		}
		whole := text.WholeRunes(buf[:n])
		write(buf[:whole])
		held = copy(buf, buf[whole:n])
		if n == len(buf) && n < captureBytes {
			buf = append(buf, make([]byte, captureBytes-n)...) // most commands print little
		}
	}
}

// ends keeps the first and the last captureBytes/2 of what is written to it.
type ends struct{ head, tail []byte }

func (e *ends) Write(p []byte) (int, error) {
	const half = captureBytes / 2
	n := min(len(p), half-len(e.head))
	e.head = append(e.head, p[:n]...)
	e.tail = append(e.tail, p[n:]...)
	e.tail = e.tail[max(len(e.tail)-half, 0):]
	return len(p), nil
}

func (e *ends) String() string { return string(e.head) + string(e.tail) }
