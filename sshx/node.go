package sshx

import (
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"xops/internal/base/digest"
	"xops/sshx/hostkey"
	"xops/sshx/secret"
)

// MaxJumps bounds a chain of jump hosts.
const MaxJumps = 32

// The values of Node.AuthType.
const (
	AuthAuto     = "auto" // keys, then the password
	AuthKey      = "key"
	AuthAgent    = "agent"
	AuthPassword = "password"
)

// A Node is an account on a host. It does not change once it is in an Inventory.
type Node struct {
	ID      string
	Aliases []string
	Tags    []string

	// How the host is reached and recognised.
	Address          string
	Port             int
	Jump             *Node
	ProxyCommand     string // with its % tokens; never set together with Jump
	KnownHosts       []string
	HostKeyAlias     string
	LegacyAlgorithms bool

	// How to log in.
	User           string
	AuthType       string
	KeyPath        string
	MoreKeyPaths   []string // offered after KeyPath
	AllAgentKeys   bool     // the agent's other keys are offered after those of the files
	KeyFingerprint string
	CertPath       string
	AgentSocket    string
	Password       *secret.Secret
	Passphrase     *secret.Secret

	// How to run commands there.
	SudoMode          string
	PrivilegePassword *secret.Secret
	PasswordPrompt    *regexp.Regexp
	SFTPServer        string
	Execution         Execution

	generation int64 // of its inventory
	trustFiles []hostkey.File

	// Worked out on first use, since each hashed line of known_hosts takes an HMAC.
	derived sync.Once
	trust   hostkey.Trust
	digest  string
}

// HostPort is the address to dial.
func (n *Node) HostPort() string { return net.JoinHostPort(n.Address, strconv.Itoa(n.Port)) }

// Account is user@host:port.
func (n *Node) Account() string { return n.User + "@" + n.HostPort() }

// KeyPaths lists the node's key files in the order in which they are offered.
func (n *Node) KeyPaths() []string {
	if n.KeyPath == "" {
		return nil
	}
	return append([]string{n.KeyPath}, n.MoreKeyPaths...)
}

// canonicalHostPort is equal for all spellings of one host name.
func (n *Node) canonicalHostPort() string {
	host := strings.TrimSuffix(strings.ToLower(n.Address), ".")
	return net.JoinHostPort(host, strconv.Itoa(n.Port))
}

// TargetID is equal for all nodes that name one account at one address. It is
// for stored records; Machine tells whether two nodes are on the same host.
func (n *Node) TargetID() string {
	return digest.Sum([]byte(n.canonicalHostPort() + "\x00" + n.User))
}

// Machine is equal for all nodes that name one SSH server, whatever the account.
// It counts the way there, since one private address can be many hosts.
func (n *Node) Machine() string {
	switch {
	case n.Jump != nil:
		return n.canonicalHostPort() + " via " + n.Jump.Machine()
	case n.ProxyCommand != "":
		return n.canonicalHostPort() + " via proxy " + n.proxyID()
	}
	return n.canonicalHostPort()
}

// Digest changes with the target, credential, route, trust or execution.
func (n *Node) Digest() string {
	n.derived.Do(n.derive)
	return n.digest
}

// hostTrust is what known_hosts says about the node.
func (n *Node) hostTrust() hostkey.Trust {
	n.derived.Do(n.derive)
	return n.trust
}

func (n *Node) derive() {
	host := hostkey.Host{
		ID:               n.ID,
		Address:          n.Address,
		Port:             n.Port,
		HostKeyAlias:     n.HostKeyAlias,
		KnownHosts:       n.KnownHosts,
		LegacyAlgorithms: n.LegacyAlgorithms,
	}
	n.trust = hostkey.TrustFor(host, n.trustFiles)

	jumpDigest := ""
	if n.Jump != nil {
		jumpDigest = n.Jump.Digest()
	}
	// Stored approvals and tasks hold this digest, so its parts and their order are fixed.
	n.digest = digest.Of(
		n.ID, n.Account(), jumpDigest, n.HostKeyAlias, n.trust.Fingerprints(), n.LegacyAlgorithms,
		n.AuthType, n.KeyPath, n.KeyFingerprint, n.CertPath, n.AgentSocket,
		n.Password, n.Passphrase, n.PrivilegePassword,
		n.SudoMode, n.PasswordPrompt, n.SFTPServer, n.Execution,
	)
	// For the same reason, these count only where they are set.
	if n.ProxyCommand != "" || len(n.MoreKeyPaths) > 0 || n.AllAgentKeys {
		n.digest = digest.Of(n.digest, n.ProxyCommand, n.KeyPaths(), n.AllAgentKeys)
	}
}
