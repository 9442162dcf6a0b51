package sshx

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"xops/internal/base/fault"
	"xops/sshx/hostkey"
	"xops/sshx/secret"
	"xops/sshx/sshtest"
)

// saved writes a private file into a new folder.
func saved(t testing.TB, lines ...string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// keygen makes a key with OpenSSH's own program.
func keygen(t *testing.T, kind, passphrase string, args ...string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "key")
	args = append([]string{"-q", "-t", kind, "-N", passphrase, "-f", name}, args...)
	if out, err := exec.Command(sshtest.Need(t, "ssh-keygen"), args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return name
}

func freshKey(t testing.TB) (path string, signer ssh.Signer) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "key")
	signer, err := sshtest.NewKey(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, signer
}

func publicOf(t *testing.T, private string) ssh.PublicKey {
	t.Helper()
	data, _ := os.ReadFile(private + ".pub")
	key, _, _, _, err := ssh.ParseAuthorizedKey(data)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func keyLine(prefix string, key ssh.PublicKey) string {
	return strings.TrimSpace(prefix + " " + string(ssh.MarshalAuthorizedKey(key)))
}

func signedBy(t *testing.T, ca ssh.Signer, cert ssh.Certificate) string {
	t.Helper()
	if cert.ValidBefore == 0 {
		cert.ValidBefore = ssh.CertTimeInfinity
	}
	if err := cert.SignCert(rand.Reader, ca); err != nil {
		t.Fatal(err)
	}
	return saved(t, keyLine("", &cert))
}

// wantLogin connects afresh, and expects a fault code (or none) with certain words.
func wantLogin(t *testing.T, n *Node, code string, words ...string) {
	t.Helper()
	p := poolFor(t, PoolOptions{})
	defer p.Close()
	wantFault(t, p.Connect(t.Context(), n), code, words...)
}

func wantFault(t *testing.T, err error, code string, words ...string) {
	t.Helper()
	if fault.CodeOf(err).String() != code || code == "" && err != nil {
		t.Fatalf("got %v, want code %q", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

func trusting(t *testing.T, lines ...string) func(*Node) {
	return func(n *Node) { n.KnownHosts = []string{saved(t, lines...)} }
}

func TestKnownHostsDecideWhoIsBelieved(t *testing.T) {
	rsaPath, ecdsaPath := keygen(t, "rsa", "", "-b", "2048"), keygen(t, "ecdsa", "")
	h := sshtest.OpenSSH(t, "HostKey "+rsaPath, "HostKey "+ecdsaPath, "MaxStartups 100")
	ed, rsa, ecdsa := publicOf(t, filepath.Join(h.Dir, "host_key")), publicOf(t, rsaPath), publicOf(t, ecdsaPath)
	_, signer := freshKey(t)
	name, other := fmt.Sprintf("[127.0.0.1]:%d", h.Port), signer.PublicKey()
	for title, c := range map[string]struct {
		lines []string
		code  string
	}{
		"only Ed25519":                          {[]string{keyLine(name, ed)}, ""},
		"only RSA":                              {[]string{keyLine(name, rsa)}, ""},
		"only ECDSA":                            {[]string{keyLine(name, ecdsa)}, ""},
		"an old key, then the new":              {[]string{keyLine(name, other), keyLine(name, ed)}, ""},
		"hashed":                                {[]string{keyLine(knownhosts.HashHostname(name), rsa)}, ""},
		"a list with a wildcard":                {[]string{keyLine("db,[127.0.0.?]:*", ed)}, ""},
		"an untidy file":                        {[]string{"\ufeff# hosts\r", "\r", "torn ssh-ed25519 AAAA", "\t" + keyLine(name, ed) + " a comment\r"}, ""},
		"one type revoked":                      {[]string{keyLine(name, ed), keyLine(name, rsa), keyLine("@revoked *", ed)}, ""},
		"empty":                                 {nil, "host_key_unknown"},
		"without the port":                      {[]string{keyLine("127.0.0.1", ed)}, ""},
		"excluded with its port":                {[]string{keyLine("*,!"+name, ed)}, "host_key_unknown"},
		"another port":                          {[]string{keyLine("[127.0.0.1]:1", ed)}, "host_key_unknown"},
		"another key without the port":          {[]string{keyLine("127.0.0.1", other)}, "host_key_unknown"},
		"changed, whatever is without the port": {[]string{keyLine("127.0.0.1", ed), keyLine(name, other)}, "host_key_changed"},
		"another host, hashed":                  {[]string{keyLine(knownhosts.HashHostname("db"), ed)}, "host_key_unknown"},
		"a torn hash":                           {[]string{keyLine("|1|", ed)}, "host_key_unknown"},
		"negated":                               {[]string{keyLine("*,!127.0.0.1,!"+name, ed)}, "host_key_unknown"},
		"an authority's own key":                {[]string{keyLine("@cert-authority *", ed)}, "host_key_unknown"},
		"changed":                               {[]string{keyLine(name, other)}, "host_key_changed"},
		"revoked":                               {[]string{keyLine(name, ed), keyLine("@revoked *", ed)}, "host_key_revoked"},
		"revoked for another name":              {[]string{keyLine(name, ed), keyLine("@revoked db", ed)}, "host_key_revoked"},
	} {
		t.Run(title, func(t *testing.T) {
			n := nodeOf(t, h, trusting(t, c.lines...), func(n *Node) { n.HostKeyAlias = "" })
			before, _ := os.ReadFile(n.KnownHosts[0])
			if c.code == "" {
				wantLogin(t, n, "")
			} else {
				wantLogin(t, n, c.code, ssh.FingerprintSHA256(ed), "an operator must")
			}
			if after, _ := os.ReadFile(n.KnownHosts[0]); string(after) != string(before) {
				t.Error("known_hosts was written to")
			}
		})
	}
}

func TestHostCertificates(t *testing.T) {
	path, host := freshKey(t)
	_, ca := freshKey(t)
	rsaData, _ := os.ReadFile(keygen(t, "rsa", "", "-b", "2048"))
	rsaCA, _ := ssh.ParsePrivateKey(rsaData)
	sha1CA, _ := ssh.NewSignerWithAlgorithms(rsaCA.(ssh.AlgorithmSigner), []string{ssh.KeyAlgoRSA})
	authority, plain := keyLine("@cert-authority ssh*", ca.PublicKey()), keyLine(sshtest.Alias, host.PublicKey())
	past := uint64(time.Now().Add(-time.Hour).Unix())
	for title, c := range map[string]struct {
		ca        ssh.Signer
		principal string
		until     uint64
		lines     []string
		code      string
	}{
		"by its authority":            {ca, sshtest.Alias, 0, []string{authority}, ""},
		"by a wildcard":               {ca, "ssh*", 0, []string{authority}, ""},
		"by its plain key":            {ca, sshtest.Alias, 0, []string{plain}, ""},
		"plain key, other authority":  {rsaCA, sshtest.Alias, 0, []string{plain, authority}, ""},
		"plain key, expired":          {ca, sshtest.Alias, past, []string{plain, authority}, ""},
		"expired":                     {ca, sshtest.Alias, past, []string{authority}, "host_key_unknown"},
		"for another host":            {ca, "db", 0, []string{authority}, "host_key_unknown"},
		"by another authority":        {rsaCA, sshtest.Alias, 0, []string{authority}, "host_key_unknown"},
		"an authority of other hosts": {ca, sshtest.Alias, 0, []string{keyLine("@cert-authority db*", ca.PublicKey())}, "host_key_unknown"},
		"signed with SHA-1":           {sha1CA, sshtest.Alias, 0, []string{keyLine("@cert-authority *", rsaCA.PublicKey())}, "host_key_unknown"},
		"its key revoked":             {ca, sshtest.Alias, 0, []string{authority, keyLine("@revoked *", host.PublicKey())}, "host_key_revoked"},
		"its authority revoked":       {ca, sshtest.Alias, 0, []string{authority, keyLine("@revoked *", ca.PublicKey())}, "host_key_revoked"},
	} {
		t.Run(title, func(t *testing.T) {
			cert := signedBy(t, c.ca, ssh.Certificate{Key: host.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{c.principal}, ValidBefore: c.until})
			h := sshtest.OpenSSH(t, "HostKey "+path, "HostCertificate "+cert)
			wantLogin(t, nodeOf(t, h, trusting(t, c.lines...)), c.code)
		})
	}
}

func TestARevokedCertificateRevokesItsKey(t *testing.T) {
	path, host := freshKey(t)
	_, ca := freshKey(t)
	cert, _ := os.ReadFile(signedBy(t, ca, ssh.Certificate{Key: host.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"db"}}))
	trust := trusting(t, keyLine(sshtest.Alias, host.PublicKey()), "@revoked * "+string(cert))
	wantLogin(t, nodeOf(t, sshtest.OpenSSH(t, "HostKey "+path), trust), "host_key_revoked")
}

func TestAConnectionOutlivesItsHostCertificate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, host := freshKey(t)
		_, ca := freshKey(t)
		cert := &ssh.Certificate{Key: host.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{sshtest.Alias}, ValidBefore: uint64(time.Now().Unix() + 60)}
		wantFault(t, cert.SignCert(rand.Reader, ca), "")
		n := nodeOf(t, &sshtest.Host{}, trusting(t, keyLine("@cert-authority *", ca.PublicKey())))
		old, fresh := &hostkey.Check{Trust: n.hostTrust()}, &hostkey.Check{Trust: n.hostTrust()}
		wantFault(t, old.Verify("", nil, cert), "")
		time.Sleep(time.Hour)
		wantFault(t, old.Verify("", nil, cert), "")
		wantFault(t, old.Verify("", nil, ca.PublicKey()), "host_key_unknown")
		for range 2 {
			wantFault(t, fresh.Verify("", nil, cert), "host_key_unknown", "expired")
		}
	})
}

func TestKnownHostsThatCannotBeObeyedAreRefused(t *testing.T) {
	_, key := freshKey(t)
	revoked := keyLine("@revoked *", key.PublicKey())
	for file, want := range map[string]string{
		saved(t, "# keys", "@revoked * ssh-ed25519 AAAA"):             ":2:",
		saved(t, "", "\ufeff"+revoked):                                ":2:", // two files joined
		saved(t, keyLine("db", key.PublicKey())+" a comment"+revoked): ":1:", // added where a line end was missing
		saved(t, "@cert-authority *"):                                 ":1:",
		saved(t, "@revoke * ssh-ed25519 AAAA"):                        ":1:",
		t.TempDir():                                                   " is not a regular file",
	} {
		if _, err := NewInventory([]*Node{{ID: "web", KnownHosts: []string{file}}}); err == nil || !strings.Contains(err.Error(), file+want) {
			t.Errorf("got %v, want %s%s", err, file, want)
		}
	}
	if _, err := NewInventory([]*Node{{ID: "web", KnownHosts: []string{os.DevNull, filepath.Join(t.TempDir(), "absent")}}}); err != nil {
		t.Error(err)
	}
}

func TestDigestFollowsWhatMattersToTheNode(t *testing.T) {
	_, a := freshKey(t)
	_, b := freshKey(t)
	own, foreign := keyLine("sshtest", a.PublicKey()), keyLine("db", b.PublicKey())
	h := &sshtest.Host{Port: 22, User: "deploy", KnownHosts: saved(t, own)}
	digest := func(changes ...func(*Node)) string { return nodeOf(t, h, changes...).Digest() }
	through := func(changes ...func(*Node)) func(*Node) { return func(n *Node) { n.Jump = nodeOf(t, h, changes...) } }
	for title, change := range map[string]func(*Node){
		"another host's key":        trusting(t, foreign, own),
		"another host's revocation": trusting(t, own, keyLine("@revoked *", b.PublicKey())),
		"a repeated line":           trusting(t, own, own),
		"hashing":                   trusting(t, keyLine(knownhosts.HashHostname("sshtest"), a.PublicKey())),
		"tags and aliases":          func(n *Node) { n.Tags, n.Aliases = []string{"web"}, []string{"www"} },
	} {
		if digest(change) != digest() {
			t.Errorf("%s changed the digest", title)
		}
	}
	secret := func(store, item string) *secret.Secret {
		return &secret.Secret{Store: &secret.Store{Name: "s", Type: "directory", Path: store}, Item: item}
	}
	authority := keyLine("@cert-authority *", a.PublicKey())
	seen := map[string]int{digest(): -1}
	for i, change := range []func(*Node){
		trusting(t), trusting(t, own, keyLine("sshtest", b.PublicKey())), trusting(t, own, keyLine("@revoked *", a.PublicKey())),
		trusting(t, authority), trusting(t, authority, keyLine("@revoked *", b.PublicKey())),
		through(), through(trusting(t)),
		func(n *Node) { n.Address = "127.0.0.2" }, func(n *Node) { n.Port++ }, func(n *Node) { n.User = "root" },
		func(n *Node) { n.KeyPath = "other" }, func(n *Node) { n.CertPath = "other" }, func(n *Node) { n.AgentSocket = "other" },
		func(n *Node) { n.Password = secret("a", "a") }, func(n *Node) { n.Password = secret("a", "b") }, func(n *Node) { n.Password = secret("b", "a") },
		func(n *Node) { n.ProxyCommand = "nc" }, func(n *Node) { n.AllAgentKeys = true },
		func(n *Node) { n.KeyPath, n.MoreKeyPaths = "other", []string{"more"} },
		func(n *Node) { n.LegacyAlgorithms = true }, func(n *Node) { n.SudoMode = "none" }, func(n *Node) { n.Execution.Login = new(false) },
	} {
		if j, ok := seen[digest(change)]; ok {
			t.Errorf("changes %d and %d have one digest", i, j)
		}
		seen[digest(change)] = i
	}
}

func TestOldAlgorithmsAreOptedIntoPerNode(t *testing.T) {
	rsa := keygen(t, "rsa", "", "-b", "2048")
	for _, old := range []string{"KexAlgorithms diffie-hellman-group14-sha1", "Ciphers aes128-cbc", "Ciphers aes128-ctr\nMACs hmac-sha1", "HostKeyAlgorithms ssh-rsa"} {
		h := sshtest.OpenSSH(t, old, "HostKey "+rsa)
		trust := trusting(t, keyLine(sshtest.Alias, publicOf(t, rsa)))
		wantLogin(t, nodeOf(t, h, trust), "node_unreachable", "legacy_algorithms")
		wantLogin(t, nodeOf(t, h, trust, func(n *Node) { n.LegacyAlgorithms = true }), "")
	}
}
