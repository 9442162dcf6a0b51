package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"regexp"
	"slices"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/strictjson"
)

const (
	// DefaultMaxBytes bounds a message on either transport.
	DefaultMaxBytes = 10 << 20
	// DefaultWriteTimeout is how long a client may leave output unread.
	DefaultWriteTimeout = time.Minute

	maxStdioRequests      = 1024
	maxStdioSubscriptions = 32
	// lastWords is how long calls may go on after the end of input, so that
	// requests piped in get their replies, and how long a write may take after that.
	lastWords = time.Second
	// writeChunk is how much must be read within one write timeout.
	writeChunk = 64 << 10
)

// StdioOptions adjust [Server.ServeStdio]. Zero values select the defaults.
type StdioOptions struct {
	MaxBytes     int64
	WriteTimeout time.Duration
	Debug        bool   // log each message's method, never its arguments
	Stopping     func() // if set, is called in a goroutine once calls are told to end
}

// ServeStdio serves one client, a message a line, until in or ctx ends or out
// fails. Calls in flight then see [ErrShutdown]; it returns when they have.
func (s *Server) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, o StdioOptions) error {
	stop, shutDown := context.WithCancelCause(context.WithoutCancel(ctx))
	defer shutDown(ErrShutdown)
	defer context.AfterFunc(ctx, func() { shutDown(ErrShutdown) })()
	if o.Stopping != nil {
		context.AfterFunc(stop, o.Stopping)
	}
	w := &lineWriter{out: out, timeout: cmp.Or(o.WriteTimeout, DefaultWriteTimeout), stop: stop, fail: func() { shutDown(ErrShutdown) }}

	requests, subscriptions := make(chan struct{}, maxStdioRequests), make(chan struct{}, maxStdioSubscriptions)
	l := &link{session: digest.Random(16), stop: stop, gone: context.Background(), send: w.send}
	l.initialized = func(p peer) { l.peer = p }
	l.subscribe = func() (func(), bool) { return tryTake(subscriptions) }

	var running sync.WaitGroup
	messages := make(chan *Message)
	var readErr error // set before messages is closed
	go func() {
		defer close(messages)
		readErr = readMessages(stop, in, cmp.Or(o.MaxBytes, DefaultMaxBytes), messages)
	}()
	for stop.Err() == nil {
		select {
		case <-stop.Done():
		case m, more := <-messages:
			if !more {
				defer time.AfterFunc(lastWords, w.fail).Stop()
				running.Wait()
				return errors.Join(readErr, w.err)
			}
			if o.Debug {
				log.Printf("stdio %s", m)
			}
			if m.Control() {
				if t := s.accept(l, m); t != nil {
					w.send(t().frame)
				}
			} else if release, ok := tryTake(requests); ok {
				t := s.accept(l, m)
				running.Go(func() {
					defer release()
					w.send(t().frame)
				})
			} else {
				w.send(errorFrame(m.id, failed(codeInternal, "request_limit: %d requests are open; wait for one to end", maxStdioRequests)))
			}
		}
	}
	running.Wait()
	return w.err
}

func tryTake(slots chan struct{}) (release func(), ok bool) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, true
	default:
		return nil, false
	}
}

// readMessages skips a line that is too long, and keeps going.
func readMessages(stop context.Context, in io.Reader, limit int64, messages chan<- *Message) error {
	r := bufio.NewReaderSize(in, 64<<10)
	for {
		var line []byte
		err := bufio.ErrBufferFull
		for err == bufio.ErrBufferFull {
			var part []byte
			if part, err = r.ReadSlice('\n'); int64(len(line)) > limit {
				line = append(line[:limit+1], lastBytes(line[limit+1:], idWindow)...) // only its end is still of use
			}
			line = append(line, part...)
		}
		var m *Message
		if line = bytes.TrimSuffix(line, []byte("\n")); int64(len(line)) > limit {
			m = &Message{id: outerID(line), invalid: malformed(codeInvalidRequest,
				"mcp_body_limit: the message is over %d bytes; send less, or raise mcp.max_body_bytes", limit)}
		} else if len(bytes.TrimSpace(line)) > 0 {
			m = Parse(line)
		}
		if m != nil {
			select {
			case messages <- m:
			case <-stop.Done():
				return nil
			}
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return fmt.Errorf("read from the client: %w", err)
		}
	}
}

// idWindow is how near an end of an overlong message its ID is looked for.
const idWindow = 2 * maxIDBytes

// The SDKs put the ID ahead of all nested values, or last.
var outerIDPattern = regexp.MustCompile(`^\s*\{[^{\[]*?"id"\s*:\s*(-?\d+|"[^"\\]*")\s*,|,\s*"id"\s*:\s*(-?\d+|"[^"\\]*")\s*\}\s*$`)

// outerID finds the ID of a message that was not kept whole. Without it, the
// client would not learn which call was refused, and would wait for its timeout.
func outerID(line []byte) strictjson.Value {
	match := outerIDPattern.FindSubmatch(slices.Concat(line[:min(len(line), idWindow)], []byte("\n"), lastBytes(line, idWindow)))
	if match == nil {
		return nil
	}
	if id, err := strictjson.Parse(slices.Concat(match[1], match[2])); err == nil && validID(id) {
		return id
	}
	return nil
}

func lastBytes(b []byte, n int) []byte { return b[max(len(b)-n, 0):] }

// A lineWriter writes whole lines, and gives up on a client that stops reading.
type lineWriter struct {
	out     io.Writer
	timeout time.Duration
	stop    context.Context
	fail    func()

	mu  sync.Mutex
	err error // the first, after which nothing is written
}

func (w *lineWriter) send(f frame) error {
	if f == nil {
		return nil
	}
	line := bytes.Join(append(f, []byte("\n")), nil)
	w.mu.Lock()
	defer w.mu.Unlock()
	for ; len(line) > 0 && w.err == nil; line = line[min(len(line), writeChunk):] {
		if err := w.write(line[:min(len(line), writeChunk)]); err != nil {
			w.err = fmt.Errorf("write to the client: %w", err)
			w.fail()
		}
	}
	return w.err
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
	for stopping := w.stop.Done(); ; stopping = nil {
		select {
		case err := <-written:
			return err
		case <-stopping:
			deadline.Reset(lastWords)
		case <-deadline.C:
			return errors.New("it has stopped reading")
		}
	}
}
