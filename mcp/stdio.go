package mcp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
)

const (
	maxStdioRequests      = 1024
	maxStdioSubscriptions = 32
	// smallLine is the size up to which a message needs nothing of the byte budget.
	// maxStdioRequests bounds the sum of those.
	smallLine = 16 << 10
	// stdioRoomWait is how long a large message may wait for the byte budget.
	stdioRoomWait = 5 * time.Second
	// stdioGrace is how long calls may go on after the end of input, so that requests
	// piped in get their replies, and how long a write may take after that.
	stdioGrace = time.Second
)

var (
	errTooManyRequests = failed(codeInternal,
		"%s: %d requests are open; nothing ran, so wait for one to end", fault.RequestLimit, maxStdioRequests)
	errTooManyBytes = failed(codeInternal,
		"%s: too many large calls are open; nothing ran, so send it again when one has ended", fault.RequestLimit)
)

// StdioOptions adjust [Server.ServeStdio]. Zero values select the defaults.
type StdioOptions struct {
	MaxBytes     int64
	WriteTimeout time.Duration
	Debug        bool   // log each message's method, never its arguments
	Stopping     func() // if set, is called in a goroutine once calls are told to end

	byteBudget int64 // tests set a small one
}

// ServeStdio serves one client, a message a line, until in or ctx ends or out
// fails. Calls in flight then see [ErrShutdown]; it returns when they have.
func (s *Server) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, options StdioOptions) error {
	options.MaxBytes = cmp.Or(options.MaxBytes, DefaultMaxBytes)
	options.byteBudget = cmp.Or(options.byteBudget, ByteBudget(options.MaxBytes))
	options.WriteTimeout = cmp.Or(options.WriteTimeout, DefaultWriteTimeout)

	// Calls get a context apart from ctx, so that its cause is always ErrShutdown.
	stop, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	shutDown := func() { cancel(ErrShutdown) }
	defer shutDown()
	stopWatching := context.AfterFunc(ctx, shutDown)
	defer stopWatching()
	if options.Stopping != nil {
		context.AfterFunc(stop, options.Stopping)
	}

	writer := &lineWriter{out: out, timeout: options.WriteTimeout, stopping: stop.Done(), onFailure: shutDown}
	session := s.newStdioSession(stop, writer, options)
	readErr := session.serve(readLines(stop, in, options.MaxBytes))

	grace := time.AfterFunc(stdioGrace, shutDown)
	defer grace.Stop()
	session.running.Wait()
	return errors.Join(readErr, writer.err)
}

// A stdioSession admits the messages of the one client on stdio.
type stdioSession struct {
	server  *Server
	conn    *clientConn
	debug   bool
	running sync.WaitGroup // one for each open request

	requests    *semaphore.Weighted
	stopReserve *semaphore.Weighted
	byteBudget  *semaphore.Weighted
	// budgetStuck is set from a wait that brought no room until bytes are given back.
	budgetStuck atomic.Bool
}

func (s *Server) newStdioSession(stop context.Context, writer *lineWriter, options StdioOptions) *stdioSession {
	subscriptions := semaphore.NewWeighted(maxStdioSubscriptions)
	conn := &clientConn{
		session:   digest.Random(sessionRandomBytes),
		stop:      stop,
		gone:      context.Background(),
		stream:    writer,
		subscribe: func() (func(), bool) { return tryAcquire(subscriptions, 1) },
	}
	conn.initialized = func(profile clientProfile) { conn.profile = profile }
	return &stdioSession{
		server:      s,
		conn:        conn,
		debug:       options.Debug,
		requests:    semaphore.NewWeighted(maxStdioRequests),
		stopReserve: semaphore.NewWeighted(StopReserve),
		byteBudget:  semaphore.NewWeighted(options.byteBudget),
	}
}

// serve returns when the input ends or the process stops. Requests may still be open.
func (s *stdioSession) serve(lines <-chan inputLine) error {
	for s.conn.stop.Err() == nil {
		select {
		case <-s.conn.stop.Done():
		case line := <-lines:
			if line.err == io.EOF {
				return nil
			}
			if line.err != nil {
				return line.err
			}
			s.handle(line.message, line.size)
		}
	}
	return nil
}

func (s *stdioSession) handle(m *Message, size int64) {
	if s.debug {
		log.Printf("stdio %s", m)
	}
	if m.Control() {
		if respond := s.server.accept(s.conn, m); respond != nil { // a batch may be refused
			s.send(respond())
		}
		return
	}
	release, err := s.admit(m, size)
	if err != nil {
		s.conn.stream.send(errorMessage(m.id, err))
		return
	}
	respond := s.server.accept(s.conn, m)
	s.running.Go(func() {
		defer release()
		s.send(respond())
	})
}

func (s *stdioSession) send(reply response) {
	if reply.message != nil {
		s.conn.stream.send(reply.message)
	}
}

// admit takes what a request holds until it ends. It never waits for a slot: the
// answer or cancellation that would free one may be the next line of the input.
func (s *stdioSession) admit(m *Message, size int64) (release func(), err *rpcError) {
	releaseSlot, ok := tryAcquire(s.requests, 1)
	if !ok && s.server.Stops(m) {
		releaseSlot, ok = tryAcquire(s.stopReserve, 1)
	}
	if !ok {
		return nil, errTooManyRequests
	}
	if size <= smallLine {
		return releaseSlot, nil
	}
	if !s.awaitBytes(size) {
		releaseSlot()
		return nil, errTooManyBytes
	}
	return func() {
		s.byteBudget.Release(size)
		s.budgetStuck.Store(false)
		releaseSlot()
	}, nil
}

// awaitBytes holds up the input while it waits, since reading on would take the
// memory that the budget bounds. The open calls may need a line that is behind
// this one, so after one wait in vain it refuses at once until one of them ends.
func (s *stdioSession) awaitBytes(size int64) bool {
	if s.byteBudget.TryAcquire(size) {
		return true
	}
	// Set ahead of the wait, so that a call that ends meanwhile clears it.
	wasStuck := s.budgetStuck.Swap(true)
	if wasStuck {
		return false
	}
	ctx, cancel := context.WithTimeout(s.conn.stop, stdioRoomWait)
	defer cancel()
	if err := s.byteBudget.Acquire(ctx, size); err != nil {
		return false
	}
	s.budgetStuck.Store(false)
	return true
}

func tryAcquire(from *semaphore.Weighted, amount int64) (release func(), ok bool) {
	if !from.TryAcquire(amount) {
		return nil, false
	}
	return func() { from.Release(amount) }, true
}
