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
	const cannotRun = 127
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir = h.Home
	cmd.Env = []string{"HOME=" + h.Home, "TMPDIR=" + h.Temp, "PATH=" + os.Getenv("PATH"), "SHELL=/bin/sh"}
	cmd.Stdout = channel
	cmd.Stderr = channel.Stderr()
	ownSession(cmd) // as under sshd; a stop signals the whole group

	// With cmd.Stdin set, Run would wait until the client closes its side.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return cannotRun
	}
	go func() {
		io.Copy(stdin, channel)
		stdin.Close()
	}()
	cmd.Run()
	return cmd.ProcessState.ExitCode() & 0xff // a signal's -1 becomes 255
}

// A Server is an SSH server in this process. It needs nothing but Go.
type Server struct {
	*Host
	options Options
	config  *ssh.ServerConfig

	mu       sync.Mutex
	commands []string
}

// InProcess starts a Server for the length of a test.
func InProcess(t testing.TB, o Options) *Server {
	t.Helper()
	s, err := StartServer(t.TempDir(), o)
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

// StartServer is InProcess without a test.
func StartServer(dir string, o Options) (*Server, error) {
	h, err := newHost(dir, "deploy")
	if err != nil {
		return nil, err
	}
	s := &Server{Host: h, options: o}
	s.config = &ssh.ServerConfig{PublicKeyCallback: s.checkKey}
	s.config.AddHostKey(h.hostKey)
	if o.Configure != nil {
		o.Configure(s.config)
	}
	h.Port, h.Close, err = accept(s.serveConn)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Commands returns the lines that the server was asked to run.
func (s *Server) Commands() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.commands)
}

func (s *Server) record(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commands = append(s.commands, line)
}

func (s *Server) checkKey(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
	if !bytes.Equal(key.Marshal(), s.userKey.PublicKey().Marshal()) {
		return nil, errors.New("unknown key")
	}
	return nil, nil
}

// accept serves a new loopback port until stop, which closes every connection.
func accept(serve func(context.Context, net.Conn)) (port int, stop func(), err error) {
	listener, port, err := listen()
	if err != nil {
		return 0, nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	serveAndClose := func(conn net.Conn) {
		defer conn.Close()
		forget := context.AfterFunc(ctx, func() { conn.Close() })
		defer forget()
		serve(ctx, conn)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go serveAndClose(conn)
		}
	}()
	stop = func() {
		listener.Close()
		cancel()
	}
	return port, stop, nil
}

func (s *Server) serveConn(ctx context.Context, conn net.Conn) {
	_, channels, requests, err := ssh.NewServerConn(conn, s.config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for opening := range channels {
		go s.serveSession(ctx, opening)
	}
}

func (s *Server) serveSession(ctx context.Context, opening ssh.NewChannel) {
	if opening.ChannelType() != "session" {
		opening.Reject(ssh.Prohibited, "sessions only")
		return
	}
	channel, requests, err := opening.Accept()
	if err != nil {
		return
	}
	for request := range requests {
		var arg struct{ Text string }
		err := ssh.Unmarshal(request.Payload, &arg)
		switch {
		case err == nil && request.Type == "exec":
			s.record(arg.Text)
			request.Reply(true, nil)
			go s.serveCommand(ctx, arg.Text, channel)
		case err == nil && request.Type == "subsystem" && arg.Text == "sftp":
			request.Reply(true, nil)
			go s.serveSFTP(channel)
		default:
			request.Reply(false, nil)
		}
	}
}

func (s *Server) serveCommand(ctx context.Context, line string, channel ssh.Channel) {
	status := 0
	if s.options.Exec != nil {
		status = s.options.Exec(ctx, s.Host, line, channel)
	}
	channel.CloseWrite()
	exit(channel, status)
}

// serveSFTP sends no EOF: the server may still be writing, and CloseWrite races with that.
func (s *Server) serveSFTP(channel ssh.Channel) {
	defer exit(channel, 0)
	if s.options.SFTP != nil {
		s.options.SFTP(channel)
		return
	}
	server, err := sftp.NewServer(channel, sftp.WithServerWorkingDirectory(s.Home))
	if err != nil {
		return
	}
	server.Serve()
}

// exit ends a session as RFC 4254, section 6.10, says.
func exit(channel ssh.Channel, status int) {
	payload := struct{ Status uint32 }{Status: uint32(status)}
	channel.SendRequest("exit-status", false, ssh.Marshal(payload))
	channel.Close()
}
