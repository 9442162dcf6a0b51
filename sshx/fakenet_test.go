package sshx

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/sshx/sshtest"
)

// A fakeNet is SSH servers in memory, for tests on synctest's clock. Every
// address is a server whose one command is cat, and which can be a jump host.
type fakeNet struct {
	t    *testing.T
	host *sshtest.Host
	key  ssh.Signer

	// Set before the first dial.
	version     string
	maxStartups int64         // logins at once, beyond which it hangs up
	loginTime   time.Duration // after the key exchange
	maxLogins   int64         // ever, beyond which it refuses the key; 0 is no limit
	mute        bool          // it never speaks

	dials     atomic.Int64
	logins    atomic.Int64
	loggingIn atomic.Int64
	sockets   atomic.Int64 // that the pool has open
	peak      atomic.Int64 // of sockets

	mu       sync.Mutex
	lines    []*fakeLine
	channels []ssh.Channel
}

// onFakeNet runs a test in a bubble.
func onFakeNet(t *testing.T, test func(t *testing.T, network *fakeNet)) {
	synctest.Test(t, func(t *testing.T) {
		keyPath, key := freshKey(t)
		host := &sshtest.Host{Port: 22, User: "deploy", KeyPath: keyPath, KnownHosts: saved(t, keyLine(sshtest.Alias, key.PublicKey()))}
		network := &fakeNet{t: t, host: host, key: key, version: "SSH-2.0-OpenSSH_fake", maxStartups: 1000}
		t.Cleanup(func() {
			network.cut()
			time.Sleep(time.Hour) // for servers that are still asleep
		})
		test(t, network)
	})
}

// onFakeRoutes runs a test without a jump host, and with one.
func onFakeRoutes(t *testing.T, test func(t *testing.T, network *fakeNet, n *Node)) {
	t.Run("direct", func(t *testing.T) {
		onFakeNet(t, func(t *testing.T, network *fakeNet) { test(t, network, network.node("web")) })
	})
	t.Run("jump", func(t *testing.T) {
		onFakeNet(t, func(t *testing.T, network *fakeNet) {
			test(t, network, network.node("web", behind(network.node("jump"))))
		})
	})
}

func (f *fakeNet) node(id string, changes ...func(*Node)) *Node {
	named := func(n *Node) { n.ID, n.Address = id, id }
	return nodeOf(f.t, f.host, append([]func(*Node){named}, changes...)...)
}

func (f *fakeNet) pool(o PoolOptions) *Pool {
	o.Dial = f.dial
	return poolFor(f.t, o)
}

// A fakeLine is a connection with buffers, which can be made to lose all data.
type fakeLine struct {
	frozen atomic.Bool
	ends   []net.Conn
}

func (l *fakeLine) carry(to, from net.Conn) {
	queue := make(chan []byte, 1024)
	go func() {
		defer to.Close()
		for data := range queue {
			to.Write(data)
		}
	}()
	defer close(queue)
	for {
		buffer := make([]byte, 4096)
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if !l.frozen.Load() {
			queue <- buffer[:n]
		}
	}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (f *fakeNet) dial(context.Context, string, string) (net.Conn, error) {
	conn := f.connect()
	open := f.sockets.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.peak.Store(max(f.peak.Load(), open))
	return countedConn{Conn: conn, closed: sync.OnceFunc(func() { f.sockets.Add(-1) })}, nil
}

func (f *fakeNet) connect() net.Conn {
	f.dials.Add(1)
	client, near := net.Pipe()
	server, far := net.Pipe()
	line := &fakeLine{ends: []net.Conn{near, far}}
	go line.carry(near, far)
	go line.carry(far, near)
	f.mu.Lock()
	f.lines = append(f.lines, line)
	f.mu.Unlock()
	go f.serve(server)
	return client
}

// freeze makes the connections that exist lose all data. New ones work.
func (f *fakeNet) freeze() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, line := range f.lines {
		line.frozen.Store(true)
	}
}

func (f *fakeNet) cut() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, line := range f.lines {
		for _, end := range line.ends {
			end.Close()
		}
	}
}

func (f *fakeNet) sessions() []ssh.Channel {
	f.mu.Lock()
	defer f.mu.Unlock()
	return append([]ssh.Channel(nil), f.channels...)
}

func (f *fakeNet) serve(conn net.Conn) {
	defer conn.Close()
	if f.mute {
		io.Copy(io.Discard, conn)
		return
	}
	channels, err := f.login(conn)
	if err != nil {
		return
	}
	for opening := range channels {
		channel, requests, err := opening.Accept()
		if err != nil {
			return
		}
		if opening.ChannelType() == "session" {
			go f.cat(channel, requests)
			continue
		}
		next := f.connect()
		go ssh.DiscardRequests(requests)
		go func() { io.Copy(next, channel); next.Close() }()
		go func() { io.Copy(channel, next); channel.Close() }()
	}
}

func (f *fakeNet) login(conn net.Conn) (<-chan ssh.NewChannel, error) {
	defer f.loggingIn.Add(-1)
	if f.loggingIn.Add(1) > f.maxStartups {
		return nil, errors.New("too many are logging in")
	}
	config := &ssh.ServerConfig{
		ServerVersion: f.version,
		PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
			time.Sleep(f.loginTime)
			if f.logins.Add(1) > f.maxLogins && f.maxLogins > 0 {
				return nil, errors.New("too many logins")
			}
			return nil, nil
		},
	}
	config.AddHostKey(f.key)
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err == nil {
		go ssh.DiscardRequests(requests)
	}
	return channels, err
}

func (f *fakeNet) cat(channel ssh.Channel, requests <-chan *ssh.Request) {
	f.mu.Lock()
	f.channels = append(f.channels, channel)
	f.mu.Unlock()
	for req := range requests {
		req.Reply(true, nil)
		go func() {
			io.Copy(channel, channel)
			channel.Close()
		}()
	}
}

// numbered returns nodes on as many machines.
func (f *fakeNet) numbered(count int) []*Node {
	var nodes []*Node
	for i := range count {
		nodes = append(nodes, f.node("web-"+strconv.Itoa(i)))
	}
	return nodes
}

// needHosts is for tests that start many real programs.
func needHosts(t *testing.T) {
	t.Helper()
	if os.Getenv("XOPS_HOSTS") == "" {
		t.Skip("set XOPS_HOSTS=1 to run this")
	}
}
