// Package sshx reaches nodes: host trust, credentials, a pool of connections,
// commands and SFTP. It never prompts, and never trusts a host on first use.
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

// A Node is an account on a host. It does not change once it is in an Inventory.
type Node struct {
	ID            string
	Aliases, Tags []string

	Address          string
	Port             int
	Jump             *Node
	KnownHosts       []string
	HostKeyAlias     string
	LegacyAlgorithms bool

	User, AuthType                          string
	KeyPath, KeyFingerprint                 string
	CertPath, AgentSocket                   string
	Password, Passphrase, PrivilegePassword *secret.Secret

	SudoMode       string
	PasswordPrompt *regexp.Regexp
	SFTPServer     string
	Execution      Execution

	generation int64 // of its inventory
	trustFiles []hostkey.File
	// Worked out on first use: against hashed entries it takes an HMAC a line.
	once   sync.Once
	trust  hostkey.Trust
	digest string
}

// HostPort is the address to dial.
func (n *Node) HostPort() string { return net.JoinHostPort(n.Address, strconv.Itoa(n.Port)) }

// Account is user@host:port.
func (n *Node) Account() string { return n.User + "@" + n.HostPort() }

// TargetID is equal for all nodes that name one account on one host.
func (n *Node) TargetID() string {
	host := strings.TrimSuffix(strings.ToLower(n.Address), ".")
	return digest.Sum([]byte(net.JoinHostPort(host, strconv.Itoa(n.Port)) + "\x00" + n.User))
}

// Digest changes with the target, credential, jumps, trust or execution.
func (n *Node) Digest() string {
	n.once.Do(func() {
		n.trust = hostkey.TrustFor(hostkey.Host{
			ID: n.ID, Address: n.Address, Port: n.Port, HostKeyAlias: n.HostKeyAlias,
			KnownHosts: n.KnownHosts, LegacyAlgorithms: n.LegacyAlgorithms,
		}, n.trustFiles)
		var jump string
		if n.Jump != nil {
			jump = n.Jump.Digest()
		}
		n.digest = digest.Of(n.ID, n.Account(), jump, n.HostKeyAlias, n.trust.Fingerprints(), n.LegacyAlgorithms,
			n.AuthType, n.KeyPath, n.KeyFingerprint, n.CertPath, n.AgentSocket, n.Password, n.Passphrase, n.PrivilegePassword,
			n.SudoMode, n.PasswordPrompt, n.SFTPServer, n.Execution)
	})
	return n.digest
}

// Machine is equal for all nodes that name one SSH server, whatever the account.
// It counts the jump hosts, since one private address can be many hosts.
func (n *Node) Machine() string {
	host := strings.TrimSuffix(strings.ToLower(n.Address), ".")
	machine := net.JoinHostPort(host, strconv.Itoa(n.Port))
	if n.Jump != nil {
		return machine + " via " + n.Jump.Machine()
	}
	return machine
}
