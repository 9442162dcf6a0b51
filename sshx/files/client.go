package files

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"xops/internal/base/fault"
	"xops/sshx"
)

const (
	maxPacket = 256 << 10 // OpenSSH exits on a longer one
	maxBlock  = 252 << 10 // whole pages that fit in a packet
	safeBlock = 32 << 10  // what every server must take

	maxNoise = 64 << 10        // what start-up files may print before the server's greeting
	patience = 2 * time.Second // a channel that owes a reply for this long gets no new work
)

// packetPool holds the buffers of file data, on its way in or out.
var packetPool = sync.Pool{New: func() any { return new([maxPacket]byte) }}

func newBlock(n int) []byte {
	if n <= maxPacket*7/8 { // many smaller blocks must not each pin a whole packet
		return make([]byte, n)
	}
	return packetPool.Get().(*[maxPacket]byte)[:n]
}

func freeBlock(b []byte) {
	if cap(b) == maxPacket {
		packetPool.Put((*[maxPacket]byte)(b[:maxPacket]))
	}
}

// A client speaks to one SFTP server process. Sending never blocks, so whatever
// is sent before the first wait shares one round trip.
type client struct {
	session    *sshx.Session
	stream     io.ReadWriteCloser
	extensions []string
	isOpenSSH  bool     // the server is OpenSSH's own sftp-server
	program    []string // that a shell started; nil for the subsystem

	// These are asked at the start, and waited for when needed.
	homePath  *call
	homeStat  *call
	homeLstat *call
	limits    *call // nil if the server states none

	abandoned atomic.Bool   // a caller gave up on a reply
	noShell   atomic.Bool   // the account was found to run no commands
	wake      chan struct{} // tells writeLoop of unsent calls

	mu      sync.Mutex // guards the rest
	lastID  uint32
	unsent  []*call
	pending map[uint32]*call
	heard   time.Time // the last reply, or when the present wait began
	err     error     // set once the client is closed
}

// A call is one request and, once done is closed, its reply.
type call struct {
	client  *client
	request request
	sent    time.Time // zero if the client was already closed

	done  chan struct{}
	reply []byte // type, ID, body
	took  time.Duration
	err   error
}

// finish is called once the reply or the error is set.
func (c *call) finish() {
	close(c.done)
	notify(c.request.wake)
}

// notify leaves a signal in a channel that has room for one. The channel may be nil.
func notify(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// startClient greets the server at the other end of stream, which is the session
// or lies on top of it. What the node prints before the greeting goes to noise.
func startClient(
	ctx context.Context, session *sshx.Session, stream io.ReadWriteCloser, noise io.Writer,
) (*client, error) {
	defer session.Unhold() // between uses, the channel keeps no connection alive
	c := &client{session: session, stream: stream, pending: map[uint32]*call{}, wake: make(chan struct{}, 1)}
	in := bufio.NewReader(stream)
	if err := untilDone(ctx, func() error { return c.greet(in, noise) }); err != nil {
		c.close(err)
		return nil, err
	}
	go c.writeLoop()
	go c.readLoop(in)
	c.homePath = c.realpath(".")
	c.homeStat = c.stat(".")
	c.homeLstat = c.lstat(".")
	if c.offers(extLimits) {
		c.limits = c.send(newExtended(extLimits))
	}
	return c, nil
}

func (c *client) greet(in *bufio.Reader, noise io.Writer) error {
	// A server that has already left fails the read below, which says more.
	c.stream.Write([]byte{0, 0, 0, 5, fxpInit, 0, 0, 0, protocolVersion})
	skipNoise(in, noise)
	packet, err := readPacket(in)
	if err != nil {
		// A lost link ends the stream just as a missing server does.
		if _, _, err := c.session.Conn.SendRequest("keepalive@openssh.com", true, nil); err != nil {
			return errLostAtStart(err)
		}
		return errNoGreeting
	}
	d := &decoder{rest: packet[1:]}
	if packet[0] != fxpVersion || d.uint32() != protocolVersion {
		return errNoGreeting
	}
	for len(d.rest) > 0 && d.err == nil {
		name := string(d.bytes())
		d.bytes() // the extension's version
		if d.err == nil {
			c.extensions = append(c.extensions, name)
		}
	}
	c.isOpenSSH = greetsAsOpenSSH(c.extensions)
	return nil
}

// skipNoise passes over what start-up files print. Text holds no NUL, and the
// length of a packet starts with one.
func skipNoise(in *bufio.Reader, noise io.Writer) {
	for range maxNoise {
		next, err := in.Peek(1)
		if err != nil || next[0] == 0 {
			return
		}
		noise.Write(next)
		in.Discard(1)
	}
}

func (c *client) offers(extension string) bool { return slices.Contains(c.extensions, extension) }

func readPacket(in io.Reader) ([]byte, error) {
	packet, err := readPacketStart(in)
	if err != nil {
		return nil, err
	}
	_, err = io.ReadFull(in, packet[bodyAt:])
	return packet, err
}

// readPacketStart returns room for a whole packet, with its type and ID read.
func readPacketStart(in io.Reader) ([]byte, error) {
	var prefix [lengthBytes]byte
	if _, err := io.ReadFull(in, prefix[:]); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(prefix[:])
	if length < bodyAt || length > maxPacket {
		return nil, errMalformed
	}
	packet := newBlock(int(length))
	_, err := io.ReadFull(in, packet[:bodyAt])
	return packet, err
}

// send queues a request.
func (c *client) send(r request) *call {
	queued := &call{client: c, request: r, done: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		queued.err = c.err
		queued.finish()
		return queued
	}
	c.lastID++
	r.finish(c.lastID)
	queued.sent = time.Now()
	if len(c.pending) == 0 {
		c.heard = queued.sent
	}
	c.pending[c.lastID] = queued
	c.unsent = append(c.unsent, queued)
	notify(c.wake)
	return queued
}

func (c *client) writeLoop() {
	out := bufio.NewWriterSize(c.stream, safeBlock)
	for range c.wake {
		c.mu.Lock()
		calls := c.unsent
		c.unsent = nil
		c.mu.Unlock()
		for _, queued := range calls {
			out.Write(queued.request.head) // Flush reports the first error
			out.Write(queued.request.block)
			freeBlock(queued.request.block)
			queued.request.head = nil
			queued.request.block = nil
		}
		if err := out.Flush(); err != nil {
			c.close(err)
		}
	}
}

func (c *client) readLoop(in io.Reader) {
	for {
		if err := c.readReply(in); err != nil {
			c.close(err)
			return
		}
	}
}

func (c *client) readReply(in io.Reader) error {
	packet, err := readPacketStart(in)
	if err != nil {
		return err
	}
	id := binary.BigEndian.Uint32(packet[idAt:])
	c.mu.Lock()
	answered := c.pending[id]
	c.mu.Unlock()
	if answered == nil {
		return errMalformed
	}
	// On a slow link one block takes long, so each piece of it counts as progress.
	for rest := packet[bodyAt:]; len(rest) > 0; {
		n, err := io.ReadAtLeast(in, rest, 1)
		if err != nil {
			return err
		}
		rest = rest[n:]
		if progress := answered.request.progress; progress != nil {
			progress()
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err // close has already failed the call
	}
	delete(c.pending, id)
	c.heard = time.Now()
	answered.reply = packet
	answered.took = c.heard.Sub(answered.sent)
	answered.finish()
	return nil
}

// close fails all requests, present and future.
func (c *client) close(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return
	}
	// The cause is not wrapped: an io.EOF here must never pass for a file's end.
	c.err = fault.New(fault.ConnectionLost, "the SFTP connection ended (%v); try again", cause)
	for _, waiting := range c.pending {
		waiting.err = c.err
		waiting.finish()
	}
	c.pending = nil
	close(c.wake)
	go c.stream.Close() // may block behind a full socket
}

// usable says whether new work should go here. A server process does one thing
// at a time, so a request that hangs would hold up all that follow.
func (c *client) usable() bool {
	if c.abandoned.Load() || !c.session.Usable() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err == nil && (len(c.pending) == 0 || time.Since(c.heard) < patience)
}

// heardWithin says whether the server is known to have lived lately.
func (c *client) heardWithin(d time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err == nil && time.Since(c.heard) < d
}
