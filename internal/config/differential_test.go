package config

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh/knownhosts"

	"xops/sshx"
	"xops/sshx/sshtest"
)

// A loginLab is one sshd, and a folder with keys in every format that it accepts.
// Texts name the lab's values as $NAME.
type loginLab struct {
	t      *testing.T
	dir    string
	values map[string]string
}

func (lab *loginLab) expand(text string) string {
	return os.Expand(text, func(name string) string { return lab.values[name] })
}

// run runs a line of sh in the lab's folder.
func (lab *loginLab) run(line string) {
	lab.t.Helper()
	cmd := exec.Command("sh", "-ec", lab.expand(line))
	cmd.Dir = lab.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		lab.t.Fatalf("%s: %v: %s", line, err, out)
	}
}

func (lab *loginLab) publicKey(path string) string {
	lab.t.Helper()
	line, err := os.ReadFile(path + ".pub")
	if err != nil {
		lab.t.Fatal(err)
	}
	return strings.Join(strings.Fields(string(line))[:2], " ")
}

func newLoginLab(t *testing.T) *loginLab {
	dir, err := os.MkdirTemp("", "login") // t.TempDir can be too long for the agent's socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	t.Setenv("HOME", dir)
	t.Setenv("SSH_AUTH_SOCK", "")
	newest := filepath.Dir(sshtest.NeedUnpacked(t, "openssh/bin/ssh"))
	lab := &loginLab{t: t, dir: dir, values: map[string]string{"DIR": dir, "NEWEST": newest}}

	lab.run(`
		ssh-keygen -q -N '' -f good -t ed25519; ssh-keygen -q -N '' -f stranger -t ed25519
		ssh-keygen -q -N '' -f certified -t ed25519; ssh-keygen -q -N '' -f ca -t ed25519
		ssh-keygen -q -N '' -f held -t ecdsa
		ssh-keygen -q -N '' -f rsa -t rsa -b 2048 -m PEM; ssh-keygen -q -N '' -f pkcs8 -t ecdsa -b 384 -m PKCS8
		$NEWEST/ssh-keygen -q -N '' -f mldsa -t mldsa44-ed25519
		cp held held-gcm; ssh-keygen -q -p -a 1 -N locked-away -Z aes256-gcm@openssh.com -f held-gcm
		cp held held-pkcs8; ssh-keygen -q -p -N locked-away -m PKCS8 -f held-pkcs8; cp held.pub held-pkcs8.pub
		cp held.pub only-public.pub
		cat good.pub held.pub rsa.pub pkcs8.pub > authorized`)
	h := sshtest.OpenSSH(t, lab.expand("AuthorizedKeysFile $DIR/authorized"), lab.expand("TrustedUserCAKeys $DIR/ca.pub"))
	lab.values["USER"] = h.User
	lab.values["PORT"] = fmt.Sprint(h.Port)
	lab.values["NAME"] = fmt.Sprintf("[127.0.0.1]:%d", h.Port)
	lab.values["HASHED"] = knownhosts.HashHostname("127.0.0.1")
	lab.values["KEY"] = lab.publicKey(filepath.Join(h.Dir, "host_key"))
	lab.values["OTHER"] = lab.publicKey(filepath.Join(dir, "stranger"))
	lab.values["MLDSA"] = lab.publicKey(filepath.Join(dir, "mldsa"))
	lab.run(`ssh-keygen -q -s ca -I test -n $USER certified.pub; mv certified-cert.pub elsewhere.pub`)
	lab.startAgent()
	return lab
}

// startAgent starts OpenSSH's agent with the key called held.
func (lab *loginLab) startAgent() {
	agent := exec.Command("ssh-agent", "-D", "-a", filepath.Join(lab.dir, "agent"))
	output, err := agent.StdoutPipe()
	if err != nil {
		lab.t.Fatal(err)
	}
	if err := agent.Start(); err != nil {
		lab.t.Fatal(err)
	}
	lab.t.Cleanup(func() {
		agent.Process.Kill()
		agent.Wait()
	})
	output.Read(make([]byte, 1)) // it prints once it listens
	lab.run("SSH_AUTH_SOCK=$DIR/agent ssh-add -q held")
}

type loginCase struct {
	settings   string // of the host web; without an IdentityFile, it has the good key
	knownHosts string // "" lists the host under its name and port
	logsIn     bool

	// ssh believes a line that excludes the host with its port, at its second look. XOps does not.
	refusedOnPurpose bool
}

var loginCases = map[string]loginCase{
	"a plain host":                     {logsIn: true},
	"a key that is not allowed":        {settings: "IdentityFile $DIR/stranger"},
	"the last of several keys":         {settings: "IdentityFile $DIR/stranger\nIdentityFile $DIR/gone\nIdentityFile $DIR/good", logsIn: true},
	"RSA in PEM":                       {settings: "IdentityFile $DIR/rsa", logsIn: true},
	"PKCS#8":                           {settings: "IdentityFile $DIR/pkcs8", logsIn: true},
	"a certificate":                    {settings: "IdentityFile $DIR/certified\nCertificateFile $DIR/elsewhere.pub", logsIn: true},
	"another key's certificate":        {settings: "CertificateFile $DIR/elsewhere.pub", logsIn: true},
	"a locked key":                     {settings: "IdentityFile $DIR/held-gcm"},
	"AES-GCM, with the agent":          {settings: "IdentityFile $DIR/held-gcm\nIdentityAgent $DIR/agent\nIdentitiesOnly yes", logsIn: true},
	"locked PKCS#8, with the agent":    {settings: "IdentityFile $DIR/held-pkcs8\nIdentityAgent $DIR/agent\nIdentitiesOnly yes", logsIn: true},
	"only the public half":             {settings: "IdentityFile $DIR/only-public\nIdentityAgent $DIR/agent\nIdentitiesOnly yes", logsIn: true},
	"the agent beside a wrong key":     {settings: "IdentityFile $DIR/stranger\nIdentityAgent $DIR/agent", logsIn: true},
	"the agent, with IdentitiesOnly":   {settings: "IdentityFile $DIR/stranger\nIdentityAgent $DIR/agent\nIdentitiesOnly yes"},
	"ProxyJump":                        {settings: "ProxyJump gate", logsIn: true},
	"ProxyCommand with ssh -W":         {settings: "ProxyCommand ssh -F $DIR/config -W %h:%p gate", logsIn: true},
	"ProxyCommand with a second shell": {settings: `ProxyCommand sh -c "ssh -F $DIR/config -W '[%h]:%p' %r@gate"`, logsIn: true},
	"ProxyCommand that fails":          {settings: "ProxyCommand false"},

	"no entry":                         {knownHosts: "# none"},
	"without the port":                 {knownHosts: "127.0.0.1 $KEY", logsIn: true},
	"hashed, without the port":         {knownHosts: "$HASHED $KEY", logsIn: true},
	"another port":                     {knownHosts: "[127.0.0.1]:1 $KEY"},
	"changed, but known without":       {knownHosts: "$NAME $OTHER\n127.0.0.1 $KEY"},
	"known, but changed without":       {knownHosts: "$NAME $KEY\n127.0.0.1 $OTHER", logsIn: true},
	"an authority, and without a port": {knownHosts: "@cert-authority * $OTHER\n127.0.0.1 $KEY", logsIn: true},
	"negated with the port":            {knownHosts: "*,!$NAME $KEY", logsIn: true, refusedOnPurpose: true},
	"negated both ways":                {knownHosts: "*,!$NAME,!127.0.0.1 $KEY"},
	"revoked":                          {knownHosts: "127.0.0.1 $KEY\n@revoked * $KEY"},
	"a star over a slash":              {settings: "HostKeyAlias prod/web", knownHosts: "*web $KEY", logsIn: true},
	"a negated star over a slash":      {settings: "HostKeyAlias prod/web", knownHosts: "prod/web,!*web $KEY"},
	"an alias in capitals":             {settings: "HostKeyAlias Web", knownHosts: "WEB $KEY", logsIn: true},
	"a bracket is no class":            {settings: "HostKeyAlias web", knownHosts: "[w]e* $KEY"},
	"beside ML-DSA": {
		knownHosts: "$NAME $MLDSA\n@cert-authority * $MLDSA\n@revoked * $MLDSA\n$NAME $KEY", logsIn: true,
	},
}

func (lab *loginLab) configure(c loginCase) {
	if !strings.Contains(c.settings, "IdentityFile") {
		c.settings += "\nIdentityFile $DIR/good"
	}
	if c.knownHosts == "" {
		c.knownHosts = "$NAME $KEY"
	}
	writeFile(lab.t, filepath.Join(lab.dir, "known_hosts"), lab.expand(c.knownHosts))
	writeFile(lab.t, filepath.Join(lab.dir, "config"), lab.expand("Host web\n"+c.settings+`
Host gate
  IdentityFile $DIR/good
Host *
  HostName 127.0.0.1
  Port $PORT
  User $USER
  UserKnownHostsFile $DIR/known_hosts
  GlobalKnownHostsFile /dev/null
  StrictHostKeyChecking yes
  UpdateHostKeys no
  BatchMode yes`))
}

// loginAsImported imports the host, and logs in to it.
func (lab *loginLab) loginAsImported(t *testing.T) error {
	im, err := ImportHosts(t.Context(), filepath.Join(lab.dir, "config"), []string{"web"})
	if err != nil {
		t.Fatal(err)
	}
	c, err := Parse(filepath.Join(lab.dir, "xops_config.yaml"), []byte("nodes:\n"+im.YAML()), Flags{})
	if err != nil {
		t.Fatal(err)
	}
	pool := sshx.NewPool(sshx.PoolOptions{DialTimeout: time.Minute})
	defer pool.Close()
	return pool.Connect(t.Context(), c.Nodes.Get("web"))
}

func TestHostsXOpsLogsInExactlyWhereSSHDoes(t *testing.T) {
	if os.Getenv("XOPS_HOSTS") == "" {
		t.Skip("set XOPS_HOSTS=1 to run this")
	}
	clients := map[string]string{"system": sshtest.Need(t, "ssh"), "newest": sshtest.NeedUnpacked(t, "openssh/bin/ssh")}
	lab := newLoginLab(t)
	for title, c := range loginCases {
		lab.configure(c)
		for name, client := range clients {
			t.Run(title+"/"+name, func(t *testing.T) {
				t.Setenv("PATH", filepath.Dir(client)+":"+os.Getenv("PATH"))
				output, sshErr := exec.Command(client, "-F", filepath.Join(lab.dir, "config"), "web", "true").CombinedOutput()
				if (sshErr == nil) != c.logsIn {
					t.Errorf("ssh gave %v, want a login: %v\n%s", sshErr, c.logsIn, output)
				}
				want := c.logsIn && !c.refusedOnPurpose
				if err := lab.loginAsImported(t); (err == nil) != want {
					t.Errorf("XOps gave %v, want a login: %v", err, want)
				}
			})
		}
	}
}
