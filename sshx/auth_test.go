package sshx

import (
	"crypto/ed25519"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"xops/sshx/secret"
	"xops/sshx/sshtest"
)

func secretOf(t *testing.T, value string) *secret.Secret {
	dir, item := filepath.Split(saved(t, value))
	return &secret.Secret{Store: &secret.Store{Name: "test", Type: "directory", Path: dir}, Item: item}
}

// agentWith serves twenty useless keys, and then the keys in these files.
func agentWith(t *testing.T, passphrase string, files ...string) (socket string) {
	ring := agent.NewKeyring()
	for range 20 {
		_, key, _ := ed25519.GenerateKey(nil)
		ring.Add(agent.AddedKey{PrivateKey: key})
	}
	for _, file := range files {
		data, _ := os.ReadFile(file)
		key, err := ssh.ParseRawPrivateKey(data)
		if err != nil {
			key, _ = ssh.ParseRawPrivateKeyWithPassphrase(data, []byte(passphrase))
		}
		if err := ring.Add(agent.AddedKey{PrivateKey: key}); err != nil {
			t.Fatal(err)
		}
	}
	dir, _ := os.MkdirTemp("", "agent") // t.TempDir can be too long for a socket
	l, err := net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close(); os.RemoveAll(dir) })
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			go func() { agent.ServeAgent(ring, c); c.Close() }()
		}
	}()
	return l.Addr().String()
}

func TestKeysCertificatesAndAgents(t *testing.T) {
	const phrase = "correct horse"
	var (
		plain, _    = freshKey(t)
		stranger, _ = freshKey(t)
		beside, _   = freshKey(t)
		_, ca       = freshKey(t)
		locked      = keygen(t, "ed25519", phrase, "-a", "1")
		rsa, ecdsa  = keygen(t, "rsa", phrase, "-b", "2048", "-m", "PEM"), keygen(t, "ecdsa", "")
		allowed     []string
	)
	for _, key := range []string{plain, locked, rsa, ecdsa} {
		allowed = append(allowed, keyLine("", publicOf(t, key)))
	}
	h := sshtest.OpenSSH(t, "AuthorizedKeysFile "+saved(t, allowed...), "TrustedUserCAKeys "+saved(t, keyLine("", ca.PublicKey())))
	certFor := func(key string) string {
		return signedBy(t, ca, ssh.Certificate{Key: publicOf(t, key), CertType: ssh.UserCert, ValidPrincipals: []string{h.User}})
	}
	if err := errors.Join(os.Rename(certFor(beside), beside+"-cert.pub"), os.Rename(certFor(stranger), ecdsa+"-cert.pub")); err != nil {
		t.Fatal(err)
	}
	crowd, print := agentWith(t, phrase, plain, locked, rsa), ssh.FingerprintSHA256(publicOf(t, plain))
	for title, c := range map[string]struct {
		key, passphrase, cert, agent, fingerprint string
		code, says                                string
	}{
		"a key":                                 {key: plain},
		"a key beside a crowded agent":          {key: plain, agent: crowd},
		"a key beside a dead agent":             {key: plain, agent: crowd + "-gone"},
		"a key beside a stale certificate":      {key: ecdsa},
		"a passphrase":                          {key: locked, passphrase: phrase},
		"a passphrase on RSA in PEM":            {key: rsa, passphrase: phrase},
		"a certificate":                         {key: stranger, cert: certFor(stranger)},
		"a certificate found by its name":       {key: beside},
		"an agent's key by fingerprint":         {agent: crowd, fingerprint: print},
		"an agent's key by its public file":     {key: rsa + ".pub", agent: crowd},
		"an agent's key by its locked file":     {key: locked, agent: crowd},
		"an agent's key by its locked PEM":      {key: rsa, agent: crowd},
		"a crowded agent":                       {agent: crowd, code: "login_failed", says: "key_fingerprint"},
		"a key that is not allowed":             {key: stranger, code: "login_failed", says: h.User},
		"a missing key":                         {key: plain + "-gone", agent: crowd, code: "credential_unavailable", says: "-gone"},
		"a folder for a key":                    {key: h.Dir, code: "credential_unavailable", says: "not a regular file"},
		"another key than the pinned one":       {key: ecdsa, fingerprint: print, code: "credential_unavailable", says: "key_fingerprint"},
		"no passphrase":                         {key: locked, code: "credential_unavailable", says: "needs a passphrase"},
		"a wrong passphrase":                    {key: locked, passphrase: "wrong horse", code: "credential_unavailable", says: "incorrect"},
		"another key's certificate":             {key: stranger, cert: certFor(plain), code: "login_failed", says: "not a certificate for"},
		"a key that does without its cert_path": {key: plain, cert: certFor(stranger)},
		"no key and no agent":                   {code: "credential_unavailable", says: "SSH_AUTH_SOCK"},
	} {
		t.Run(title, func(t *testing.T) {
			err := poolFor(t, PoolOptions{}).Connect(t.Context(), nodeOf(t, h, func(n *Node) {
				n.AuthType, n.KeyPath, n.CertPath, n.AgentSocket, n.KeyFingerprint = "auto", c.key, c.cert, c.agent, c.fingerprint
				if c.passphrase != "" {
					n.Passphrase = secretOf(t, c.passphrase)
				}
			}))
			if wantFault(t, err, c.code); err != nil && (!strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "horse")) {
				t.Errorf("%v: want %q and no passphrase", err, c.says)
			}
		})
	}
	t.Run("the agent of the environment", func(t *testing.T) {
		p := poolFor(t, PoolOptions{})
		t.Setenv("SSH_AUTH_SOCK", crowd)
		wantFault(t, p.Connect(t.Context(), nodeOf(t, h, func(n *Node) { n.AuthType, n.KeyPath, n.KeyFingerprint = "agent", "", print })), "")
	})
}

// passwordHost takes the password "sesame" and no key. With questions it takes
// it only as their answer. heard returns all that it was told.
func passwordHost(t *testing.T, questions ...string) (h *sshtest.Host, heard func() []string) {
	var mu sync.Mutex
	var told []string
	judge := func(answers ...string) (*ssh.Permissions, error) {
		mu.Lock()
		defer mu.Unlock()
		if told = append(told, answers...); !slices.Equal(answers, []string{"sesame"}) {
			return nil, errors.New("wrong")
		}
		return nil, nil
	}
	s := sshtest.InProcess(t, sshtest.Options{Configure: func(c *ssh.ServerConfig) {
		c.PublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return judge() }
		if questions == nil {
			questions = []string{"Password: "}
			c.PasswordCallback = func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) { return judge(string(password)) }
		}
		c.KeyboardInteractiveCallback = func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			ask("", "Welcome", nil, nil)
			answers, _ := ask("", "", questions, make([]bool, len(questions)))
			return judge(answers...)
		}
	}})
	return s.Host, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(told)
	}
}

func TestAPasswordIsSentOnceAndOnlyToATrustedHost(t *testing.T) {
	for title, c := range map[string]struct {
		auth, password string
		questions      []string
		untrusted      bool
		code           string
		sent           int
	}{
		"password":               {auth: "password", password: "sesame", sent: 1},
		"after a refused key":    {auth: "auto", password: "sesame", sent: 1},
		"keyboard-interactive":   {auth: "password", password: "sesame", questions: []string{"Passwort: "}, sent: 1},
		"wrong":                  {auth: "password", password: "barley", code: "login_failed", sent: 1},
		"with a second factor":   {auth: "password", password: "sesame", questions: []string{"Password: ", "Code: "}, code: "login_failed"},
		"keys only":              {auth: "key", password: "sesame", code: "login_failed"},
		"unknown host":           {auth: "password", password: "sesame", untrusted: true, code: "host_key_unknown"},
		"unreadable":             {auth: "password", code: "credential_unavailable"},
		"unreadable after a key": {auth: "auto", code: "login_failed"},
	} {
		t.Run(title, func(t *testing.T) {
			h, heard := passwordHost(t, c.questions...)
			err := poolFor(t, PoolOptions{}).Connect(t.Context(), nodeOf(t, h, func(n *Node) {
				if n.AuthType, n.Password = c.auth, secretOf(t, c.password); c.untrusted {
					n.KnownHosts = nil
				}
			}))
			if wantFault(t, err, c.code); len(heard()) != c.sent {
				t.Errorf("the host heard %q, want %d passwords", heard(), c.sent)
			}
			if err != nil && c.password != "" && strings.Contains(err.Error(), c.password) {
				t.Errorf("the password is in %q", err)
			}
		})
	}
}

func TestAHangUpAfterThePasswordIsARefusal(t *testing.T) {
	var link atomic.Pointer[sshtest.Link]
	h := sshtest.InProcess(t, sshtest.Options{Configure: func(c *ssh.ServerConfig) {
		c.PasswordCallback = func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) {
			link.Load().Cut()
			return nil, errors.New("wrong")
		}
	}})
	link.Store(sshtest.Via(t, h.Host, 0, 0))
	wantLogin(t, nodeOf(t, link.Load().Host, func(n *Node) { n.AuthType, n.Password = "password", secretOf(t, "barley") }), "login_failed")
}

func TestFailedLoginsBackOffUntilAReload(t *testing.T) {
	h, heard := passwordHost(t)
	p := poolFor(t, PoolOptions{})
	n := nodeOf(t, h, func(n *Node) {
		n.AuthType, n.Password = "password", secretOf(t, "barley")
		n.Jump = nodeOf(t, sshtest.OpenSSH(t), func(n *Node) { n.ID = "jump" })
	})
	_, err := p.Bulk(t.Context(), n, 8)
	wantFault(t, err, "login_failed")
	g, unlock := p.lockGroup(n)
	if g.backoff != firstBackoff {
		t.Errorf("the back-off is %v, want %v", g.backoff, firstBackoff)
	}
	g.backoff = maxBackoff // so that a slow machine cannot outlast it
	unlock()
	for range 20 {
		wantFault(t, p.Connect(t.Context(), n), "login_failed")
		_, err := p.Bulk(t.Context(), n, 8)
		wantFault(t, err, "login_failed")
	}
	if len(heard()) != 1 {
		t.Errorf("the host heard %q", heard())
	}
	os.WriteFile(filepath.Join(n.Password.Store.Path, n.Password.Item), []byte("sesame"), 0o600)
	reload(t, p, n, n.Jump)
	wantFault(t, p.Connect(t.Context(), n), "")
}

func TestPasswordsOnOpenSSH(t *testing.T) {
	sshtest.Need(t, "sshd")
	if err := exec.Command(sshtest.Need(t, "unshare"), "-m", "true").Run(); err != nil {
		sshtest.Lacks(t, "root, for a private mount namespace")
	}
	shadow := saved(t, "root:$6$xopstest$MIYWttVwzit9Co.f8Odozkxaz.FlfeeYcDkhwaS1Pc9vFnLLbYCqfSslFQyc37Ewqw89Qh4d1j1UCW4ZOzp7G0:20000::::::") // sesame
	pam := saved(t, "auth required pam_unix.so nodelay", "account required pam_permit.so", "session required pam_permit.so")
	private := []string{"unshare", "-m", "sh", "-c", `mount --bind "$0" /etc/shadow && mount --bind "$1" /etc/pam.d/sshd && shift && exec "$@"`, shadow, pam}
	for _, method := range []string{"PasswordAuthentication yes", "KbdInteractiveAuthentication yes"} {
		// The password is no secret, so a login must be good for nothing.
		h, err := sshtest.StartOpenSSH(t.TempDir(), private, method, "UsePAM yes", "PubkeyAuthentication no", "MaxSessions 0", "DisableForwarding yes")
		wantFault(t, err, "")
		t.Cleanup(h.Close)
		for password, code := range map[string]string{"sesame": "", "barley": "login_failed"} {
			wantLogin(t, nodeOf(t, h, func(n *Node) { n.AuthType, n.Password = "password", secretOf(t, password) }), code)
		}
	}
}

func TestFurtherBulkLoginsSendAChangedPasswordOnce(t *testing.T) {
	h, heard := passwordHost(t)
	p := poolFor(t, PoolOptions{})
	n := nodeOf(t, h, func(n *Node) { n.AuthType, n.Password = "password", secretOf(t, "sesame") })
	wantFault(t, p.Connect(t.Context(), n), "")
	os.WriteFile(filepath.Join(n.Password.Store.Path, n.Password.Item), []byte("barley"), 0o600)
	var dials sync.WaitGroup
	for range 8 {
		dials.Go(func() {
			if _, err := p.MoreBulk(t.Context(), n, 2); err == nil {
				t.Error("a wrong password was let in")
			}
		})
	}
	dials.Wait()
	if got := heard(); !slices.Equal(got, []string{"sesame", "barley"}) {
		t.Errorf("the host heard %q, want each password once", got)
	}
	wantFault(t, p.Connect(t.Context(), n), "")
}
