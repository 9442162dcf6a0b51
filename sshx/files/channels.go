// Package files reads and changes a node's files over SFTP.
package files

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/internal/base/keyed"
	"xops/sshx"
	"xops/sshx/command"
)

const (
	smallFile   = 4 << 20 // up to here, a second connection costs more than it gains
	maxLanes    = 8       // for data, and one more for fsyncs; sshd allows ten on a connection
	sftpStart   = time.Minute
	keptIdle    = 5 * time.Minute
	lanesIdle   = time.Minute
	lanesRecent = 5 * time.Second
)

// Files reaches one node's files, as its account or as root. Every method
// connects when it must, and returns when its context ends.
type Files struct {
	service *Service
	pool    *sshx.Pool
	node    *sshx.Node
	sudo    bool
}

// A Service keeps the SFTP channels of one process.
type Service struct {
	pool     *sshx.Pool
	commands *command.Runner
	kept     keptChannels
	options  Options

	pathLocks keyed.Mutex[string]
}

// Options say how writes to one path keep out of each other's way.
type Options struct {
	// LockDir is shared by all processes of the gateway. It is made at the first write.
	LockDir string
	// Held returns an error if an upload whose outcome is unknown has locked the path.
	Held func(n *sshx.Node, path string) error
}

// NewService uses no network, and creates nothing.
func NewService(pool *sshx.Pool, commands *command.Runner, options Options) *Service {
	return &Service{pool: pool, commands: commands, options: options}
}

// On uses no network, and needs no closing.
func (s *Service) On(n *sshx.Node, sudo bool) *Files { return &Files{s, s.pool, n, sudo} }

// keptChannels are the SFTP channels that stay open between calls.
type keptChannels struct {
	mu    sync.Mutex
	byKey map[keptKey]*kept
}

type keptKey struct {
	node       string
	sudo, bulk bool
}

// kept is either the one channel that all calls to a node share, or the lanes
// of one bulk transfer at a time.
type kept struct {
	ready   chan struct{} // guards the next four
	clients []*sftpClient
	own     []*sshx.Conn // connections that only these channels use
	opened  time.Time
	err     error

	users int
	idle  *time.Timer
}

func (k *kept) usable() bool {
	select {
	case <-k.ready:
		return k.err == nil && !slices.ContainsFunc(k.clients, func(c *sftpClient) bool { return !c.usable() })
	default:
		return true
	}
}

func (k *kept) close() {
	<-k.ready
	for _, c := range k.clients {
		c.close(io.ErrClosedPipe)
	}
	for _, c := range k.own {
		c.Close()
	}
}

// hold takes the kept channels, or starts new ones in their place. Those that
// were replaced close when their last user has finished.
func (f *Files) hold(bulk bool) (k *kept, release func()) {
	all, key := &f.service.kept, keptKey{f.node.Digest(), f.sudo, bulk}
	all.mu.Lock()
	defer all.mu.Unlock()
	if k = all.byKey[key]; k == nil || !k.usable() || bulk && k.users > 0 {
		if k != nil && k.users == 0 {
			k.idle.Reset(0)
		}
		k = &kept{ready: make(chan struct{})}
		if all.byKey == nil {
			all.byKey = map[keptKey]*kept{}
		}
		all.byKey[key] = k
		go f.open(k, bulk)
	}
	k.users++
	return k, sync.OnceFunc(func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if k.users--; k.users > 0 {
			return
		}
		wait := keptIdle
		if all.byKey[key] != k || !k.usable() {
			wait = 0
		} else if bulk || f.sudo {
			wait = lanesIdle
		}
		if k.idle != nil {
			k.idle.Reset(wait)
			return
		}
		k.idle = time.AfterFunc(wait, func() { all.expire(key, k) })
	})
}

func (all *keptChannels) expire(key keptKey, k *kept) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if k.users == 0 {
		if all.byKey[key] == k {
			delete(all.byKey, key)
		}
		go k.close()
	}
}

// await returns the channels once they are open.
func (k *kept) await(ctx context.Context) ([]*sftpClient, error) {
	select {
	case <-k.ready:
		return k.clients, k.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// use runs work on the kept channel.
func (f *Files) use(ctx context.Context, work func(*sftpClient) error) error {
	r, err := f.route(ctx, 0)
	if err != nil {
		return err
	}
	defer r.release()
	return work(r.sftpClient)
}

// A route is the channel for a file's requests, and any more for its data.
type route struct {
	*sftpClient
	lanes   []*sftpClient
	release func()
}

// newRoute keeps the channels' connections from idling or retiring meanwhile.
func newRoute(clients []*sftpClient, release func()) *route {
	var holds []func()
	for _, c := range clients {
		holds = append(holds, c.conn.Hold())
	}
	return &route{clients[0], clients[1:], func() {
		release()
		for _, done := range holds {
			done()
		}
	}}
}

// route keeps a large file off the connection that commands use, unless the
// server allows no other.
func (f *Files) route(ctx context.Context, size int64) (*route, error) {
	for bulk := size > smallFile && !f.sudo; ; {
		k, release := f.hold(bulk)
		clients, err := k.await(ctx)
		if err == nil && bulk && !k.answers(ctx) {
			release()
			continue
		}
		if err == nil {
			return newRoute(clients, release), nil
		}
		if release(); !bulk || ctx.Err() != nil {
			return nil, err
		}
		bulk = false
	}
}

// answers checks lanes that have lain idle, since a transfer is never repeated.
func (k *kept) answers(ctx context.Context) bool {
	if time.Since(k.opened) < lanesRecent {
		return true
	}
	_, err := k.clients[0].send(fxpRealpath, ".").name(ctx)
	return !fault.Is(err, fault.ConnectionLost)
}

// Warm starts to open the channels that a file of this size will need.
func (f *Files) Warm(size int64) {
	if size > smallFile {
		f.Expect()
		_, release := f.hold(true)
		release()
	}
}

// Expect is Warm for a file whose size only the node can tell.
func (f *Files) Expect() { f.pool.DialEarly(f.node) }

// CanReplace returns an error unless the server can replace a file in one step.
func (f *Files) CanReplace(ctx context.Context) error {
	return f.use(ctx, func(c *sftpClient) error {
		if !c.extensions[extRename] {
			return errNoReplace
		}
		return nil
	})
}

// Extensions sorts those that safe writes use by whether the server offers them.
func (f *Files) Extensions(ctx context.Context) (has, lacks []string, err error) {
	err = f.use(ctx, func(c *sftpClient) error {
		for _, extension := range []string{extRename, extLink, extSync} {
			if name, _, _ := strings.Cut(extension, "@"); c.extensions[extension] {
				has = append(has, name)
			} else {
				lacks = append(lacks, name)
			}
		}
		return nil
	})
	return has, lacks, err
}

// open has its own deadline, because several calls may be waiting for it.
func (f *Files) open(k *kept, bulk bool) {
	defer close(k.ready)
	ctx, cancel := context.WithTimeoutCause(f.pool.Context(), sftpStart,
		fault.New(fault.SFTPUnavailable, "SFTP on %s did not start within %v; check the node with xops doctor", f.node.ID, sftpStart))
	defer cancel()
	var c *sftpClient
	if bulk {
		k.clients, k.own, k.err = f.openLanes(ctx)
	} else if c, k.err = f.openShared(ctx); c != nil {
		k.clients = []*sftpClient{c}
	}
	k.opened = time.Now()
}

func (f *Files) openShared(ctx context.Context) (*sftpClient, error) {
	if f.sudo {
		return f.openAsRoot(ctx)
	}
	s, err := f.pool.Session(ctx, f.node)
	if err != nil {
		return nil, err
	}
	return subsystem(ctx, s)
}

// openLanes opens as many channels as the server gives, spread over the
// connections that a jump needs.
func (f *Files) openLanes(ctx context.Context) ([]*sftpClient, []*sshx.Conn, error) {
	// Commands log in first: the server may allow one login, or the password be wrong.
	if err := f.pool.Connect(ctx, f.node); err != nil {
		return nil, nil, err
	}
	conns, err := f.pool.Bulk(ctx, f.node, maxLanes)
	if err != nil {
		return nil, nil, err
	}
	lanes, errs := make([]*sftpClient, maxLanes+1), make([]error, maxLanes+1)
	var wg sync.WaitGroup
	for i := range lanes {
		wg.Go(func() {
			var s *sshx.Session
			if s, errs[i] = conns[i%len(conns)].Session(ctx); errs[i] == nil {
				lanes[i], errs[i] = subsystem(ctx, s)
			}
		})
	}
	wg.Wait()
	if lanes = slices.DeleteFunc(lanes, func(c *sftpClient) bool { return c == nil }); len(lanes) == 0 {
		return nil, conns, errs[0]
	}
	return lanes, conns, nil
}

// launch starts a subsystem or a command whose stderr is of no interest.
func launch(ctx context.Context, s *sshx.Session, kind, name string) error {
	go ssh.DiscardRequests(s.Requests)
	go io.Copy(io.Discard, s.Stderr())
	started := make(chan error, 1)
	go func() {
		ok, err := s.SendRequest(kind, true, ssh.Marshal(struct{ Name string }{name}))
		if err != nil {
			err = errLostAtStart(err)
		} else if !ok {
			err = fault.New(fault.SFTPUnavailable, "the server refuses SFTP; add `Subsystem sftp internal-sftp` to its sshd_config, or use commands")
		}
		started <- err
	}()
	var err error
	select {
	case err = <-started:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		go s.Close()
	}
	return err
}

func subsystem(ctx context.Context, s *sshx.Session) (*sftpClient, error) {
	if err := launch(ctx, s, "subsystem", "sftp"); err != nil {
		return nil, err
	}
	return startSFTP(ctx, s, s)
}

// sftpServers are where systems keep the program. The login account cannot write there.
var sftpServers = []string{
	"/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server", "/usr/lib/ssh/sftp-server",
	"/usr/libexec/ssh/sftp-server", "/usr/libexec/sftp-server", "/usr/lib/sftp-server",
}

func (f *Files) openAsRoot(ctx context.Context) (*sftpClient, error) {
	argv := append([]string{"sh", "-c", `for p; do [ -x "$p" ] && exec "$p"; done`, "sh"}, sftpServers...)
	if f.node.SFTPServer != "" {
		argv = []string{f.node.SFTPServer}
	}
	stream, err := f.service.commands.RootChannel(ctx, f.node, argv)
	if err != nil {
		return nil, err
	}
	c, err := startSFTP(ctx, stream.Session, stream)
	if err == errNoServer {
		err = fault.New(fault.SFTPUnavailable, "no sftp-server program started as root on %s; install it, or give its path as the node's sftp_server", f.node.ID)
	}
	return c, err
}

// shell starts sh, to read commands from the stream.
func (f *Files) shell(ctx context.Context) (io.ReadWriteCloser, error) {
	if f.sudo {
		return f.service.commands.RootChannel(ctx, f.node, []string{"sh"})
	}
	s, err := f.pool.Session(ctx, f.node)
	if err != nil {
		return nil, err
	}
	return s, launch(ctx, s, "exec", "sh")
}
