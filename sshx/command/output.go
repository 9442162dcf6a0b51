package command

import (
	"bufio"
	"io"
	"strings"
	"sync"

	"xops/internal/base/text"
)

const (
	smallReadBytes = 2 << 10 // most commands print little
	largeReadBytes = 16 << 10

	keptEndBytes = 8 << 10 // of each end of what our own commands print

	// noiseBytes is kept of what precedes the prologue. A shell that finds a
	// syntax error quotes the whole line, so it is more than a command's size.
	noiseBytes   = 80 << 10
	excerptBytes = 300
)

// copyRunes copies r to write until it ends. It never splits a character
// between writes, so that another stream's bytes cannot land inside one.
func copyRunes(write func([]byte), r io.Reader) {
	buf := make([]byte, smallReadBytes)
	held := 0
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
		if n == len(buf) && n < largeReadBytes {
			buf = append(buf, make([]byte, largeReadBytes-n)...)
		}
	}
}

// copyLines copies r to write in whole lines, where they are of ordinary length.
// It is for the stderr of a shell that cannot merge its streams: programs write
// one message in several pieces, between which stdout would land.
func copyLines(write func([]byte), r io.Reader) {
	lines := bufio.NewReaderSize(r, largeReadBytes)
	for {
		line, err := lines.ReadSlice('\n')
		write(line)
		if err != nil && err != bufio.ErrBufferFull {
			return
		}
	}
}

// outputEnds keeps the beginning and the end of what is written to it.
type outputEnds struct {
	head []byte
	tail []byte
}

func (e *outputEnds) Write(p []byte) (int, error) {
	toHead := min(len(p), keptEndBytes-len(e.head))
	e.head = append(e.head, p[:toHead]...)
	e.tail = lastBytes(append(e.tail, p[toHead:]...), keptEndBytes)
	return len(p), nil
}

func (e *outputEnds) String() string { return string(e.head) + string(e.tail) }

func lastBytes(data []byte, n int) []byte { return data[max(len(data)-n, 0):] }

// noise keeps the end of what a stream brought before the command's own output.
type noise struct {
	mu   sync.Mutex
	data []byte
}

// add returns all that is kept.
func (n *noise) add(data []byte) []byte {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.data = append(lastBytes(n.data, noiseBytes), data...)
	return n.data
}

func (n *noise) set(data []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.data = data
}

func (n *noise) String() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return string(n.data)
}

// excerpt quotes the end of what a node said, for an error message. It starts
// with a line, since a secret that is cut from its key would not be masked.
func excerpt(said string) string {
	end := strings.TrimSpace(said)
	for len(end) > excerptBytes && strings.Contains(end, "\n") {
		_, end, _ = strings.Cut(end, "\n")
	}
	return `"` + text.Visible(text.Clip(end, excerptBytes)) + `"`
}
