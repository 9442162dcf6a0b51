package files

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/sshx"
)

// XOps sends SFTP version 3 requests itself, because pkg/sftp's client cannot
// create a file with a mode, give up on a request, keep several directory
// reads in flight, or ask for a server's limits.

const (
	maxPacket = 256 << 10 // OpenSSH exits on a longer one
	maxBlock  = 252 << 10 // whole pages that fit in a packet
	safeBlock = 32 << 10  // what every server must take
)

// packets holds the buffers of file data, on its way in or out.
var packets = sync.Pool{New: func() any { return new([maxPacket]byte) }}

func newBlock(n int) []byte {
	if n <= maxPacket/2 { // many small blocks must not each pin a whole packet
		return make([]byte, n)
	}
	return packets.Get().(*[maxPacket]byte)[:n]
}

func freeBlock(b []byte) {
	if cap(b) == maxPacket {
		packets.Put((*[maxPacket]byte)(b[:maxPacket]))
	}
}

// An sftpClient speaks to one SFTP server process. Sending never blocks, so
// whatever is sent before the first wait shares one round trip.
type sftpClient struct {
	conn       *sshx.Conn
	stream     io.ReadWriteCloser
	extensions map[string]bool
	home       *sftpCall // asked at the start, waited for when needed
	limits     *sftpCall // likewise; nil if the server states none
	abandoned  atomic.Bool
	wake       chan struct{}

	mu      sync.Mutex
	lastID  uint32
	unsent  []*sftpCall
	pending map[uint32]*sftpCall
	heard   time.Time // the last reply, or when the present wait began
	err     error
}

// An sftpCall is one request and, once done is closed, its reply.
type sftpCall struct {
	client      *sftpClient
	head, block []byte // block comes from newBlock, and is freed once sent
	sent        time.Time

	done  chan struct{}
	reply []byte // type, ID, body
	err   error
}

// startSFTP greets the server at the other end of stream, which is s or lies
// on top of it.
func startSFTP(ctx context.Context, s *sshx.Session, stream io.ReadWriteCloser) (*sftpClient, error) {
	defer s.Unhold() // between uses, the channel keeps no connection alive
	c := &sftpClient{conn: s.Conn, stream: stream, extensions: map[string]bool{}, pending: map[uint32]*sftpCall{}, wake: make(chan struct{}, 1)}
	in := bufio.NewReader(stream)
	greeted := make(chan error, 1)
	go func() { greeted <- c.greet(in) }()
	var err error
	select {
	case err = <-greeted:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		c.close(err)
		return nil, err
	}
	go c.writeLoop()
	go c.readLoop(in)
	c.home = c.send(fxpRealpath, ".")
	if c.extensions[extLimits] {
		c.limits = c.send(fxpExtended, extLimits)
	}
	return c, nil
}

var errNoServer = fault.New(fault.SFTPUnavailable, "no SFTP version 3 server answered; check the Subsystem line in sshd_config and the account's shell")

func errLostAtStart(cause error) error {
	return fault.New(fault.ConnectionLost, "the connection ended while SFTP started (%v); try again", cause)
}

func (c *sftpClient) greet(in *bufio.Reader) error {
	// A server that has already left fails the read below, which says more.
	c.stream.Write([]byte{0, 0, 0, 5, fxpInit, 0, 0, 0, 3})
	if first, err := in.Peek(1); err == nil && first[0] != 0 {
		noise, _ := in.Peek(min(in.Buffered(), 80))
		return fault.New(fault.SFTPUnavailable, "a login script or forced command printed %q where SFTP should start; "+
			"keep it silent in sessions without a terminal, or set `Subsystem sftp internal-sftp` in sshd_config", noise)
	}
	packet, err := readPacket(in)
	if err != nil {
		// A lost link ends the stream just as a missing server does.
		if _, _, err := c.conn.SendRequest("keepalive@openssh.com", true, nil); err != nil {
			return errLostAtStart(err)
		}
	}
	if err != nil || packet[0] != fxpVersion || binary.BigEndian.Uint32(packet[1:]) != 3 {
		return errNoServer
	}
	var pair struct {
		Name, Version string
		Rest          []byte `ssh:"rest"`
	}
	for pair.Rest = packet[5:]; ssh.Unmarshal(pair.Rest, &pair) == nil; {
		c.extensions[pair.Name] = true
	}
	return nil
}

func readPacket(in io.Reader) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(in, length[:]); err != nil {
		return nil, err
	}
	n := binary.BigEndian.Uint32(length[:])
	if n < 5 || n > maxPacket {
		return nil, errMalformed
	}
	packet := newBlock(int(n))
	_, err := io.ReadFull(in, packet)
	return packet, err
}

// send queues a request. Its fields are strings, uint32s, int64 offsets, attrs
// and, last, a block of file data.
func (c *sftpClient) send(kind byte, fields ...any) *sftpCall {
	call := &sftpCall{client: c, done: make(chan struct{})}
	call.head, call.block = encodeRequest(kind, fields)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		call.err = c.err
		close(call.done)
		return call
	}
	c.lastID++
	binary.BigEndian.PutUint32(call.head[5:], c.lastID)
	call.sent = time.Now()
	if len(c.pending) == 0 {
		c.heard = call.sent
	}
	c.pending[c.lastID] = call
	c.unsent = append(c.unsent, call)
	select {
	case c.wake <- struct{}{}:
	default:
	}
	return call
}

func (c *sftpClient) writeLoop() {
	out := bufio.NewWriterSize(c.stream, safeBlock)
	for range c.wake {
		c.mu.Lock()
		calls := c.unsent
		c.unsent = nil
		c.mu.Unlock()
		for _, call := range calls {
			out.Write(call.head) // Flush reports the first error
			out.Write(call.block)
			freeBlock(call.block)
			call.head, call.block = nil, nil
		}
		if err := out.Flush(); err != nil {
			c.close(err)
		}
	}
}

func (c *sftpClient) readLoop(in io.Reader) {
	for {
		packet, err := readPacket(in)
		if err != nil {
			c.close(err)
			return
		}
		id := binary.BigEndian.Uint32(packet[1:])
		c.mu.Lock()
		call := c.pending[id]
		delete(c.pending, id)
		c.heard = time.Now()
		c.mu.Unlock()
		if call == nil {
			c.close(errMalformed)
			return
		}
		call.reply = packet
		close(call.done)
	}
}

// close fails all requests, present and future.
func (c *sftpClient) close(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return
	}
	// The cause is not wrapped: an io.EOF here must never pass for a file's end.
	c.err = fault.New(fault.ConnectionLost, "the SFTP connection ended (%v); try again", cause)
	for _, call := range c.pending {
		call.err = c.err
		close(call.done)
	}
	c.pending = nil
	close(c.wake)
	go c.stream.Close() // may block behind a full socket
}

// usable says whether new work should go here. A server process does one thing
// at a time, so a request that hangs would hold up all that follow.
func (c *sftpClient) usable() bool {
	const patience = 2 * time.Second
	if c.abandoned.Load() || !c.conn.Usable() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err == nil && (len(c.pending) == 0 || time.Since(c.heard) < patience)
}

// wait returns the body of the reply, which must be of the given kind. Any
// status but success is an sftpStatus.
func (call *sftpCall) wait(ctx context.Context, kind byte) ([]byte, error) {
	select {
	case <-call.done:
	case <-ctx.Done():
		if !call.answered() {
			call.client.abandoned.Store(true)
			return nil, context.Cause(ctx)
		}
	}
	if call.err != nil {
		return nil, call.err
	}
	body := call.reply[5:]
	if call.reply[0] == fxpStatus {
		if len(body) < 4 {
			return nil, errMalformed
		}
		if status := sftpStatus(binary.BigEndian.Uint32(body)); status != 0 {
			return nil, status
		}
	}
	if call.reply[0] != kind {
		return nil, errMalformed
	}
	return body, nil
}

func (call *sftpCall) answered() bool {
	select {
	case <-call.done:
		return true
	default:
		return false
	}
}

// ok waits for a request whose only answer is a status.
func (call *sftpCall) ok(ctx context.Context) error {
	_, err := call.wait(ctx, fxpStatus)
	return err
}

// ErrUnknown marks a change that was sent to a node but never answered.
var ErrUnknown = errors.New("the change may or may not have been made")

// change sends a request that changes the node, and waits for its outcome.
func (c *sftpClient) change(ctx context.Context, kind byte, fields ...any) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	call := c.send(kind, fields...)
	return call.outcome(call.ok(ctx))
}

// outcome marks err as ErrUnknown unless the request was refused or never sent.
func (call *sftpCall) outcome(err error) error {
	if err == nil || refused(err) || call.sent.IsZero() {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnknown, err)
}

// blocks returns how much the server reads and writes in one request.
func (c *sftpClient) blocks(ctx context.Context) (read, write int) {
	if c.limits == nil {
		return safeBlock, safeBlock
	}
	var limits struct{ Packet, Read, Write, Handles uint64 }
	if body, err := c.limits.wait(ctx, fxpExtendedReply); err != nil || ssh.Unmarshal(body, &limits) != nil {
		return safeBlock, safeBlock
	}
	block := func(stated uint64) int {
		if stated == 0 {
			return safeBlock
		}
		return int(min(stated, maxBlock))
	}
	return block(limits.Read), block(limits.Write)
}
