//go:build unix

package files

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

// A site is a directory on a test server, which is this machine.
type site struct {
	*testing.T
	*Files
	host *sshtest.Host
	dir  string
}

func siteOn(t *testing.T, h *sshtest.Host, changes ...func(*sshx.Node)) site {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if h.Root != "" {
		dir = h.Home
	}
	service := serviceOn(nodetest.Pool(t, sshx.PoolOptions{}))
	s := site{T: t, Files: service.On(nodetest.Node(t, h, changes...), false), host: h, dir: dir}
	s.must(err)
	s.must(os.Chmod(dir, 0o755))
	return s
}

// onEachServer covers OpenSSH, and a server with small reads, no fsync, no link
// resolution, a rename that overwrites, and no shell.
func onEachServer(t *testing.T, test func(site)) {
	t.Run("openssh", func(t *testing.T) { test(siteOn(t, sshtest.OpenSSH(t))) })
	t.Run("in-process", func(t *testing.T) { test(siteOn(t, sshtest.InProcess(t, sshtest.Options{}).Host)) })
}

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) fails(err error, code string, parts ...string) {
	s.Helper()
	if fault.CodeOf(err).String() != code {
		s.Fatalf("got %v, want %s", err, code)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			s.Fatalf("%q lacks %q", err, part)
		}
	}
}

func (s site) path(name string) string { return s.dir + "/" + name }

func (s site) remote(name string) string {
	return strings.TrimSuffix(s.host.Remote(s.dir), "/") + "/" + name
}

func (s site) put(name string, data []byte) string {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	s.must(os.WriteFile(s.path(name), data, 0o644))
	return s.path(name)
}

func (s site) holds(name string, want []byte) {
	s.Helper()
	if got, err := os.ReadFile(s.path(name)); err != nil || !bytes.Equal(got, want) {
		s.Fatalf("%q holds %d bytes %.40q (%v), want %d bytes %.40q", name, len(got), got, err, len(want), want)
	}
}

func (s site) tidy() {
	s.Helper()
	if left, _ := filepath.Glob(s.path(".xops-*")); len(left) > 0 {
		s.Fatalf("left behind: %q", left)
	}
}

func (s site) at(name string) Location {
	s.Helper()
	l, err := s.Resolve(s.Context(), s.remote(name), true)
	s.must(err)
	return l
}

// stage starts an upload that ends with the test.
func (s site) stage(name string, o StageOptions) *Staged {
	s.Helper()
	staged, err := s.Stage(s.Context(), s.remote(name), o)
	s.must(err)
	s.Cleanup(func() { staged.Abort(context.Background()) })
	return staged
}

func (s site) filled(name string, data []byte, overwrite bool) *Staged {
	s.Helper()
	staged := s.stage(name, StageOptions{ID: digest.Random(4), Size: int64(len(data)), Overwrite: overwrite})
	s.must(staged.Fill(s.Context(), bytes.NewReader(data)))
	return staged
}

func (s site) upload(name string, data []byte) {
	s.Helper()
	staged := s.filled(name, data, false)
	s.must(staged.Commit(s.Context()))
	if staged.Abort(s.Context()) {
		s.Fatal("the upload left its temporary file")
	}
}

func (s site) download(name string, w io.Writer) error {
	l := s.at(name)
	_, err := s.Fetch(s.Context(), Source{Path: l.Path, Size: l.Info.Size, ModTime: l.Info.ModTime}, w, nil)
	return err
}

func (s site) write(name, text string, o WriteOptions) error {
	s.Helper()
	return s.Write(s.Context(), s.at(name), []byte(text), o)
}

// run runs a program of this machine in the directory.
func (s site) run(program string, args ...string) string {
	s.Helper()
	cmd := exec.Command(sshtest.Need(s.T, program), args...)
	cmd.Dir = s.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v: %s", program, err, out)
	}
	return string(out)
}

func (s site) roundTrip(name string, data []byte) {
	s.Helper()
	s.upload(name, data)
	s.holds(name, data)
	var back bytes.Buffer
	s.must(s.download(name, &back))
	if !bytes.Equal(back.Bytes(), data) {
		s.Fatalf("%d bytes came back as %d others", len(data), back.Len())
	}
	s.tidy()
}

func noise(size int) []byte {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

const large = 2*smallFile + 3*maxBlock + 1

// relayTo is a server whose SFTP requests reach a real one through pass.
func relayTo(t *testing.T, real *sshtest.Host, pass func(from io.Reader, to io.Writer, hangUp func())) *sshtest.Host {
	pool, n := nodetest.Pool(t, sshx.PoolOptions{}), nodetest.Node(t, real)
	return sshtest.InProcess(t, sshtest.Options{SFTP: func(channel ssh.Channel) {
		newSession := func(ctx context.Context) (*sshx.Session, error) { return pool.Session(ctx, n) }
		s, err := requestSubsystem(t.Context(), newSession, io.Discard)
		if err != nil {
			return
		}
		defer s.Close()
		go io.Copy(channel, s)
		pass(channel, s, func() { channel.Close() })
	}}).Host
}

func framed(packet []byte) []byte { return ssh.Marshal(struct{ Packet []byte }{packet}) }

// tap shows each request to a function, which may change it.
func tap(t *testing.T, request func(kind byte, packet []byte, hangUp func())) *sshtest.Host {
	// A download takes the owner of the starting directory for the account.
	return relayTo(t, sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -d "+t.TempDir()), func(from io.Reader, to io.Writer, hangUp func()) {
		for packet, err := readPacket(from); err == nil; packet, err = readPacket(from) {
			request(packet[0], packet, hangUp)
			to.Write(framed(packet))
		}
	})
}

func serviceOn(pool *sshx.Pool) *Service { return NewService(pool, command.NewRunner(pool), Options{}) }

func calledJump(n *sshx.Node) { n.ID = "jump" }
