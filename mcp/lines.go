package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"xops/internal/base/fault"
)

const readBufferBytes = 64 << 10

// An inputLine is a message or, last of all, the error that ended the input.
type inputLine struct {
	message *Message
	size    int64
	err     error // io.EOF for an orderly end
}

// readLines parses lines in a goroutine, which ends with the input. If stop ends
// first, the goroutine stays until its read returns: stdin takes no deadline.
func readLines(stop context.Context, in io.Reader, maxBytes int64) <-chan inputLine {
	lines := make(chan inputLine)
	go func() {
		reader := bufio.NewReaderSize(in, readBufferBytes)
		for {
			line := nextMessage(reader, maxBytes)
			select {
			case lines <- line:
			case <-stop.Done():
				return
			}
			if line.err != nil {
				return
			}
		}
	}()
	return lines
}

// nextMessage skips blank lines. A line over maxBytes is not parsed, so its
// refusal has no ID.
func nextMessage(reader *bufio.Reader, maxBytes int64) inputLine {
	for {
		line, tooLong, err := readLine(reader, maxBytes)
		switch {
		case err != nil && err != io.EOF:
			return inputLine{err: fmt.Errorf("read from the client: %w", err)}
		case tooLong:
			refusal := malformed(codeInvalidRequest,
				"%s: the message is over %d bytes; send less, or raise mcp.max_body_bytes", fault.MCPBodyLimit, maxBytes)
			return inputLine{message: &Message{invalid: refusal}}
		case len(bytes.TrimSpace(line)) > 0:
			return inputLine{message: Parse(line), size: int64(len(line))}
		case err == io.EOF:
			return inputLine{err: io.EOF}
		}
	}
}

// readLine reads through the next newline, but keeps no more than maxBytes.
func readLine(reader *bufio.Reader, maxBytes int64) (line []byte, tooLong bool, err error) {
	var pieces [][]byte
	var size int64
	for {
		piece, err := reader.ReadSlice('\n')
		piece = bytes.TrimSuffix(piece, []byte("\n"))
		size += int64(len(piece))
		if size > maxBytes {
			pieces = nil
		} else {
			pieces = append(pieces, bytes.Clone(piece))
		}
		if err != bufio.ErrBufferFull {
			return slices.Concat(pieces...), size > maxBytes, err
		}
	}
}

// A lineWriter is the stream of stdio. It writes whole lines, and gives up on a
// client that stops reading.
type lineWriter struct {
	out       io.Writer
	timeout   time.Duration
	stopping  <-chan struct{} // once closed, a write has only stdioGrace
	onFailure func()

	mu  sync.Mutex
	err error // the first, after which nothing is written
}

// keepAlive has nothing to do: no proxy stands between the ends of a pipe.
func (w *lineWriter) keepAlive() error { return nil }

func (w *lineWriter) send(message []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	line := slices.Concat(message, []byte("\n"))
	for chunk := range slices.Chunk(line, writeChunk) {
		if err := w.write(chunk); err != nil {
			w.err = fmt.Errorf("write to the client: %w", err)
			w.onFailure()
			return w.err
		}
	}
	return nil
}

// write leaves a goroutine behind if it gives up: stdout takes no deadline.
func (w *lineWriter) write(chunk []byte) error {
	written := make(chan error, 1)
	go func() {
		_, err := w.out.Write(chunk)
		written <- err
	}()
	deadline := time.NewTimer(w.timeout)
	defer deadline.Stop()
	stopping := w.stopping
	for {
		select {
		case err := <-written:
			return err
		case <-stopping:
			stopping = nil
			deadline.Reset(stdioGrace)
		case <-deadline.C:
			return errors.New("it has stopped reading")
		}
	}
}
