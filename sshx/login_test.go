package sshx

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"xops/sshx/secret"
	"xops/sshx/sshtest"
)

func noCredential(n *Node) { n.AuthType, n.KeyPath = AuthAuto, "" }

func wantNotSaid(t *testing.T, err error, word string) {
	t.Helper()
	if err != nil && strings.Contains(err.Error(), word) {
		t.Errorf("%q must not hold %q", err, word)
	}
}

func connect(t *testing.T, n *Node) error { return poolFor(t, PoolOptions{}).Connect(t.Context(), n) }

func TestAHostThatNeedsNoCredentialLetsUsIn(t *testing.T) {
	h := sshtest.InProcess(t, sshtest.Options{Configure: func(c *ssh.ServerConfig) { c.NoClientAuth = true }}).Host
	wantLogin(t, nodeOf(t, h, noCredential), "")
	wantLogin(t, nodeOf(t, h, func(n *Node) { n.KeyPath += "-gone" }), "")
}

func TestAHostIsAskedOnlyOnceWhetherItNeedsACredential(t *testing.T) {
	link, p := sshtest.Via(t, sshtest.InProcess(t, sshtest.Options{}).Host, 0, 0), poolFor(t, PoolOptions{})
	later := filepath.Join(t.TempDir(), "key")
	n := nodeOf(t, link.Host, func(n *Node) { n.KeyPath = later })
	for range 3 {
		wantFault(t, p.Connect(t.Context(), n), "credential_unavailable", later)
	}
	if got := link.Dials.Load(); got != 1 {
		t.Errorf("got %d dials, want 1", got)
	}
	wantFault(t, os.Symlink(link.KeyPath, later), "")
	wantFault(t, p.Connect(t.Context(), n), "")
}

// afterKey takes any key, and then asks these questions.
func afterKey(t *testing.T, questions ...string) *sshtest.Host {
	ask := func(_ ssh.ConnMetadata, challenge ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
		_, err := challenge("", "", questions, make([]bool, len(questions)))
		return nil, err
	}
	return sshtest.InProcess(t, sshtest.Options{Configure: func(c *ssh.ServerConfig) {
		c.PublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
			return nil, &ssh.PartialSuccessError{Next: ssh.ServerAuthCallbacks{KeyboardInteractiveCallback: ask}}
		}
	}}).Host
}

func TestASecondFactorIsNamed(t *testing.T) {
	wantLogin(t, nodeOf(t, afterKey(t, "Verification code: ")), "login_failed", "accepted the key", "second factor", "Verification code")
	wantLogin(t, nodeOf(t, afterKey(t)), "") // a step that asks nothing
	h := sshtest.OpenSSH(t, "AuthenticationMethods publickey,password", "PasswordAuthentication yes")
	wantLogin(t, nodeOf(t, h), "login_failed", "accepted the key", "it takes password")
}

func TestTwoKeysCanBeTwoFactors(t *testing.T) {
	first, _ := freshKey(t)
	second, _ := freshKey(t)
	allowed := saved(t, keyLine("", publicOf(t, first)), keyLine("", publicOf(t, second)))
	h := sshtest.OpenSSH(t, "AuthenticationMethods publickey,publickey", "AuthorizedKeysFile "+allowed)
	wantLogin(t, nodeOf(t, h, func(n *Node) { n.KeyPath, n.MoreKeyPaths = first, []string{second} }), "")
	wantLogin(t, nodeOf(t, h, func(n *Node) { n.KeyPath = first }), "login_failed", "accepted the key")
}

func TestWhatTheServerSaidIsInTheError(t *testing.T) {
	t.Parallel()
	eachRoute(t, func(t *testing.T, route func(*Node)) {
		h := notSSH(t, func(c net.Conn) { io.WriteString(c, "Not allowed at this time\x1b[2J\r\n") })
		err := connect(t, nodeOf(t, h, route))
		wantFault(t, err, "node_unreachable", `Not allowed at this time\x1b[2J`, "PerSourcePenalties")
		wantNotSaid(t, err, "check its address")
	})
	h := sshtest.OpenSSH(t, "Banner "+saved(t, "Closed for maintenance"), "MaxAuthTries 1")
	stranger, _ := freshKey(t)
	wantLogin(t, nodeOf(t, h, func(n *Node) { n.KeyPath = stranger }), "login_failed", "Closed for maintenance", "Too many authentication failures")
}

func TestAPasswordThatTheServerRepeatsIsNotInTheError(t *testing.T) {
	h := sshtest.InProcess(t, sshtest.Options{Configure: func(c *ssh.ServerConfig) {
		c.PasswordCallback = func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			return nil, &ssh.BannerError{Err: errors.New("wrong"), Message: string(password) + " has expired"}
		}
	}}).Host
	err := connect(t, nodeOf(t, h, func(n *Node) { n.AuthType, n.Password = AuthPassword, secretOf(t, "barley") }))
	wantFault(t, err, "login_failed", "has expired")
	wantNotSaid(t, err, "barley")
}

func TestLongLinesBeforeTheVersionArePassedOver(t *testing.T) {
	real := sshtest.InProcess(t, sshtest.Options{}).Host
	front := *real
	front.Port = notSSH(t, func(c net.Conn) {
		io.WriteString(c, strings.Repeat("notice ", 200)+"\r\n")
		behind, err := net.Dial("tcp", real.Addr())
		if err != nil {
			return
		}
		go func() { io.Copy(behind, c); behind.Close() }()
		io.Copy(c, behind)
	}).Port
	wantLogin(t, nodeOf(t, &front), "")
}

func TestLegacyAlgorithmsAreAdvisedOnlyWhereTheyHelp(t *testing.T) {
	for config, offered := range map[string]string{
		"KexAlgorithms sntrup761x25519-sha512@openssh.com": "sntrup761",
		"Ciphers aes256-cbc":                           "aes256-cbc",
		"Ciphers aes128-ctr\nMACs umac-64@openssh.com": "umac-64",
	} {
		h := sshtest.OpenSSH(t, config)
		for _, legacy := range []bool{false, true} {
			err := connect(t, nodeOf(t, h, func(n *Node) { n.LegacyAlgorithms = legacy }))
			wantFault(t, err, "node_unreachable", "shares no algorithm", offered)
			wantNotSaid(t, err, "legacy_algorithms")
		}
	}
}

// TestMain lets this program be a proxy command, which joins its pipes to an address.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "as-proxy" {
		os.Exit(m.Run())
	}
	conn, err := net.Dial("tcp", os.Args[2])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(7)
	}
	go io.Copy(conn, os.Stdin)
	io.Copy(os.Stdout, conn)
}

func proxied(command string) func(*Node) { return func(n *Node) { n.ProxyCommand = command } }

func TestAProxyCommandCarriesTheConnectionAndEndsWithIt(t *testing.T) {
	self, err := os.Executable()
	wantFault(t, err, "")
	p := poolFor(t, PoolOptions{})
	n := nodeOf(t, sshtest.OpenSSH(t), proxied(shellWord(self)+" as-proxy '%h:%p'"))
	wantEcho(t, p, n)
	c, err := p.Conn(t.Context(), n)
	wantFault(t, err, "")
	p.Close()
	<-c.sock.proxy.reaped

	down := nodeOf(t, sshtest.Down(t), proxied(shellWord(self)+" as-proxy %h:%p"))
	wantLogin(t, down, "node_unreachable", "proxy_command", "connection refused")
}

func TestAProxyCommandThatComplainsRunsOnce(t *testing.T) {
	runs := filepath.Join(t.TempDir(), "runs")
	n := nodeOf(t, sshtest.Down(t), proxied("echo %n >>"+shellWord(runs)+"; echo 'token expired' >&2; exit 3"))
	wantLogin(t, n, "node_unreachable", "status 3", "token expired")
	if got, _ := os.ReadFile(runs); string(got) != "web\n" {
		t.Errorf("the command left %q, want one line with the node's name", got)
	}
}

func TestProxyTokensStayText(t *testing.T) {
	n := &Node{ID: "web", Address: "::1", Port: 22, User: "me@corp", ProxyCommand: "to %r %h %p %n %k 100%% %%h"}
	if got, err := n.ProxyLine(); got != "to me@corp ::1 22 web web 100% %h" {
		t.Errorf("got %q, %v; want every token filled in", got, err)
	}
	for _, user := range []string{"a;id", "$(id)", "`id`", "a b", "a'b", `a"b`, "-oX", "a\nb", "*", `a\b`, "~", ""} {
		n.User = user
		if got, err := n.ProxyLine(); err == nil {
			t.Errorf("the user %q gave %q, want a refusal", user, got)
		}
	}
}

func TestMachineCountsTheWayThere(t *testing.T) {
	machine := func(changes ...func(*Node)) string {
		return nodeOf(t, &sshtest.Host{Port: 22, KnownHosts: os.DevNull}, changes...).Machine()
	}
	asRoot := func(n *Node) { n.User = "root" }
	if machine(proxied("to %r@%h")) != machine(proxied("to %r@%h"), asRoot) {
		t.Error("two accounts behind one proxy are on two machines")
	}
	if machine(proxied("to %n")) == machine(proxied("to %n"), called("db")) {
		t.Error("two hosts that only their proxy tells apart are one machine")
	}
}

func TestAnAgentsOtherKeysAreOfferedOnlyOnRequest(t *testing.T) {
	h := sshtest.InProcess(t, sshtest.Options{Configure: func(c *ssh.ServerConfig) { c.MaxAuthTries = 50 }}).Host
	stranger, _ := freshKey(t)
	socket := agentWith(t, "", h.KeyPath)
	wrongFile := func(n *Node) { n.KeyPath, n.AgentSocket = stranger, socket }
	wantLogin(t, nodeOf(t, h, wrongFile), "login_failed")
	wantLogin(t, nodeOf(t, h, wrongFile, func(n *Node) { n.AllAgentKeys = true }), "")
	wantLogin(t, nodeOf(t, h, wrongFile, func(n *Node) { n.MoreKeyPaths = []string{stranger + "-gone", h.KeyPath} }), "")
}

func runProgram(t *testing.T, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(sshtest.Need(t, program), args...)
	home := t.TempDir()
	cmd.Env = []string{"HOME=" + home, "PUTTYDIR=" + home} // or puttygen leaves a file in the account's real home
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", program, err, out)
	}
}

func TestAKeyThatWeCannotParseIsSignedForByTheAgentOrConverted(t *testing.T) {
	const phrase = "correct horse"
	plain := keygen(t, "ecdsa", "")
	h := sshtest.OpenSSH(t, "AuthorizedKeysFile "+plain+".pub")
	socket := agentWith(t, "", plain)
	rewritten := func(args ...string) string {
		content, _ := os.ReadFile(plain)
		name := saved(t, strings.TrimSpace(string(content)))
		runProgram(t, "ssh-keygen", append([]string{"-p", "-a", "1", "-N", phrase, "-f", name}, args...)...)
		return name
	}
	pkcs8 := rewritten("-m", "PKCS8")
	wantFault(t, os.Symlink(plain+".pub", pkcs8+".pub"), "")
	putty := filepath.Join(t.TempDir(), "key.ppk")
	runProgram(t, "puttygen", plain, "-o", putty)

	for _, c := range []struct{ title, path, command string }{
		{"PKCS#8", pkcs8, "ssh-keygen -p"},
		{"AES-GCM", rewritten("-Z", "aes256-gcm@openssh.com"), "ssh-keygen -p"},
		{"ChaCha20", rewritten("-Z", "chacha20-poly1305@openssh.com"), "ssh-keygen -p"},
		{"PuTTY", putty, "puttygen " + putty},
	} {
		t.Run(c.title, func(t *testing.T) {
			withKey := func(n *Node) { n.KeyPath, n.Passphrase = c.path, secretOf(t, phrase) }
			wantLogin(t, nodeOf(t, h, withKey, func(n *Node) { n.AgentSocket = socket }), "")
			wantLogin(t, nodeOf(t, h, withKey), "credential_unavailable", c.command)
			if c.path != putty {
				runProgram(t, "ssh-keygen", "-p", "-Z", "aes256-ctr", "-f", c.path, "-a", "1", "-P", phrase, "-N", phrase)
				wantLogin(t, nodeOf(t, h, withKey), "")
			}
		})
	}
}

func TestDigestsOfStoredRecordsStayValid(t *testing.T) {
	n := &Node{
		ID: "web", Address: "192.0.2.10", Port: 2222, User: "deploy", AuthType: AuthKey, KeyPath: "/k", SudoMode: "auto",
		Passphrase: &secret.Secret{Store: &secret.Store{Name: "s", Type: "env"}, Item: "i"},
	}
	const want = "af92eaaa08ab34cc9e376e773295065183011ebcf6d5f70ac02b806df4cbab0c"
	if got := n.Digest(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHostsDropbearFailsNoParallelCall(t *testing.T) {
	needHosts(t)
	n := nodeOf(t, sshtest.Dropbear(t))
	for range 25 { // a third of the rounds crash a connection that has several sessions
		p := poolFor(t, PoolOptions{})
		var calls sync.WaitGroup
		for i := range 30 {
			calls.Go(func() {
				for range 3 {
					if out, err := echoOn(t.Context(), p, n, fmt.Sprint("echo ", i)); out != fmt.Sprintln(i) {
						t.Errorf("call %d gave %q, %v", i, out, err)
					}
				}
			})
		}
		calls.Wait()
		p.Close()
	}
}

func TestHostsAPenalisedSourceIsToldSo(t *testing.T) {
	needHosts(t)
	h := sshtest.NewestOpenSSH(t, "PerSourcePenalties authfail:60s min:1s")
	stranger, _ := freshKey(t)
	wantLogin(t, nodeOf(t, h, func(n *Node) { n.KeyPath = stranger }), "login_failed")
	var err error
	soon(t, "the penalty begins", func() bool {
		err = connect(t, nodeOf(t, h))
		return err != nil
	})
	wantFault(t, err, "node_unreachable", "Not allowed at this time", "PerSourcePenalties")
}

func TestHostsTheAgentSignsWithAKeyOfANewType(t *testing.T) {
	needHosts(t)
	program := func(name string) string { return sshtest.NeedUnpacked(t, "openssh/bin/"+name) }
	dir, err := os.MkdirTemp("", "agent") // t.TempDir can be too long for a socket
	wantFault(t, err, "")
	defer os.RemoveAll(dir)
	key, socket := filepath.Join(dir, "key"), filepath.Join(dir, "socket")
	runProgram(t, program("ssh-keygen"), "-q", "-t", "mldsa44-ed25519", "-N", "", "-f", key)
	h := sshtest.NewestOpenSSH(t, "AuthorizedKeysFile "+key+".pub", "PubkeyAcceptedAlgorithms +ssh-mldsa44-ed25519@openssh.com")
	withKey := func(n *Node) { n.KeyPath, n.AgentSocket = key, socket }
	wantLogin(t, nodeOf(t, h, withKey), "credential_unavailable", "ssh-add "+key)

	agent := exec.Command(program("ssh-agent"), "-D", "-a", socket)
	wantFault(t, agent.Start(), "")
	defer agent.Wait()
	defer agent.Process.Kill()
	soon(t, "the agent has the key", func() bool {
		add := exec.Command(program("ssh-add"), key)
		add.Env = []string{"SSH_AUTH_SOCK=" + socket}
		return add.Run() == nil
	})
	wantLogin(t, nodeOf(t, h, withKey), "")
}

func TestALinkCutWhileAKeyIsOfferedIsNoRefusal(t *testing.T) {
	var link atomic.Pointer[sshtest.Link]
	h := sshtest.InProcess(t, sshtest.Options{Configure: func(c *ssh.ServerConfig) {
		c.PublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
			link.Load().Cut()
			return nil, nil
		}
		c.PasswordCallback = func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return nil, nil }
	}})
	link.Store(sshtest.Via(t, h.Host, 0, 0))
	withPassword := func(n *Node) { n.AuthType, n.Password = AuthAuto, secretOf(t, "sesame") }
	wantLogin(t, nodeOf(t, link.Load().Host), "node_unreachable", "hung up")
	wantLogin(t, nodeOf(t, link.Load().Host, withPassword), "node_unreachable", "hung up")
}

func TestALinkCutBeforeAnythingIsOfferedIsNoRefusal(t *testing.T) {
	key, err := sshtest.NewKey(t.TempDir() + "/key")
	if err != nil {
		t.Fatal(err)
	}
	l := &login{sock: new(socket), auth: &authenticator{keys: []ssh.Signer{key}}}
	l.sock.broken.Store(true)
	method, err := l.nextAuthMethod(&ssh.ClientAuthContext{AllowedMethods: []string{methodKey}})
	if method != nil || !isHangUp(err) {
		t.Errorf("got %v and %v, want a hang-up", method, err)
	}
}
