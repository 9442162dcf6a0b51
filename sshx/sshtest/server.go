package sshtest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// Options choose what an in-process server does.
type Options struct {
	// Exec stands in for a shell, and returns the exit status. Without it, a
	// command is recorded, runs nothing and succeeds.
	Exec func(ctx context.Context, h *Host, line string, channel ssh.Channel) int
	// SFTP serves the subsystem. Without it, pkg/sftp serves the file system,
	// with no fsync and small reads.
	SFTP func(channel ssh.Channel)
	// Configure may change how users log in; the default is the Host's key only.
	Configure func(*ssh.ServerConfig)
}

// Shell is an Exec that really runs the line, with sh in the host's home.
func Shell(ctx context.Context, h *Host, line string, channel ssh.Channel) int {
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir, cmd.Env = h.Home, []string{"HOME=" + h.Home, "PATH=" + os.Getenv("PATH"), "SHELL=/bin/sh"}
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	ownSession(cmd) // as under sshd; a stop signals the whole group
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return 127
	}
	go func() {
		io.Copy(stdin, channel)
		stdin.Close()
	}()
	cmd.Run()
	return cmd.ProcessState.ExitCode() & 255
}

// A Server is an SSH server in this process. It needs nothing but Go.
type Server struct {
	*Host
	options Options

	mu       sync.Mutex
	commands []string
}

// InProcess starts a Server for the length of a test.
func InProcess(t testing.TB, o Options) *Server {
	t.Helper()
	s, err := StartServer(t.TempDir(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// StartServer is InProcess without a test.
func StartServer(dir string, o Options) (*Server, error) {
	h, err := newHost(dir, "deploy")
	if err != nil {
		return nil, err
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), h.userKey.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}}
	if config.AddHostKey(h.hostKey); o.Configure != nil {
		o.Configure(config)
	}
	s := &Server{Host: h, options: o}
	h.Port, h.Close, err = accept(func(ctx context.Context, c net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(c, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for channel := range channels {
			go s.session(ctx, channel)
		}
	})
	return s, err
}

// accept serves a new loopback port until stop, which closes every connection.
func accept(serve func(context.Context, net.Conn)) (port int, stop func(), err error) {
	l, port, err := listen()
	if err != nil {
		return 0, nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				defer context.AfterFunc(ctx, func() { c.Close() })()
				serve(ctx, c)
			}()
		}
	}()
	return port, func() { l.Close(); cancel() }, nil
}

// Commands returns the lines that the server was asked to run.
func (s *Server) Commands() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.commands)
}

func (s *Server) session(ctx context.Context, opening ssh.NewChannel) {
	if opening.ChannelType() != "session" {
		opening.Reject(ssh.Prohibited, "sessions only")
		return
	}
	channel, requests, err := opening.Accept()
	if err != nil {
		return
	}
	for req := range requests {
		var arg struct{ Text string }
		ok := ssh.Unmarshal(req.Payload, &arg) == nil && (req.Type == "exec" || req.Type == "subsystem" && arg.Text == "sftp")
		if ok && req.Type == "exec" {
			s.mu.Lock()
			s.commands = append(s.commands, arg.Text)
			s.mu.Unlock()
		}
		if req.Reply(ok, nil); ok {
			go s.run(ctx, req.Type, arg.Text, channel)
		}
	}
}

func (s *Server) run(ctx context.Context, kind, line string, channel ssh.Channel) {
	defer channel.Close()
	status := 0
	switch {
	case kind == "exec" && s.options.Exec != nil:
		status = s.options.Exec(ctx, s.Host, line, channel)
	case kind == "exec":
	case s.options.SFTP != nil:
		s.options.SFTP(channel)
	default:
		if server, err := sftp.NewServer(channel, sftp.WithServerWorkingDirectory(s.Home)); err == nil {
			server.Serve()
		}
	}
	if kind == "exec" { // an SFTP server may still be writing, and CloseWrite races with that
		channel.CloseWrite()
	}
	channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
}
