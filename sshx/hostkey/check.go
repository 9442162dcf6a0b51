package hostkey

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/internal/base/text"
)

const maxShownBytes = 300 // of text that comes from the host or the file

// A Check is for one connection. The library repeats it at every new key
// exchange, when a certificate may have expired under a running command; as in
// ssh, the same key then passes.
type Check struct {
	Trust Trust

	offered  atomic.Bool
	believed []byte
}

// Offered reports whether the host got as far as offering a key.
func (c *Check) Offered() bool { return c.offered.Load() }

// Verify is an ssh.HostKeyCallback.
func (c *Check) Verify(_ string, _ net.Addr, key ssh.PublicKey) error {
	c.offered.Store(true)
	if bytes.Equal(key.Marshal(), c.believed) {
		return nil
	}
	if err := c.Trust.verify(key); err != nil {
		return err
	}
	c.believed = key.Marshal()
	return nil
}

func (t Trust) verify(offered ssh.PublicKey) error {
	key := offered
	cert, isCert := offered.(*ssh.Certificate)
	if isCert {
		key = cert.Key
	}
	if t.revoked.has(key) || isCert && t.revoked.has(cert.SignatureKey) {
		return fault.New(fault.HostKeyRevoked, "%s offered the key %s, which known_hosts revokes, "+
			"or whose authority it revokes; an operator must replace it", t.host.ID, ssh.FingerprintSHA256(key))
	}
	if t.keys.has(key) {
		return nil
	}

	description := fmt.Sprintf("the %s key %s", key.Type(), ssh.FingerprintSHA256(key))
	if isCert {
		err := t.verifyCertificate(cert)
		if err == nil {
			return nil
		}
		description += fmt.Sprintf(" (its certificate: %s)", shown(err.Error()))
	}
	return t.errNotListed(description)
}

func (t Trust) verifyCertificate(cert *ssh.Certificate) error {
	// The library wants the name listed exactly, whereas ssh takes wildcards.
	name := t.host.bareName()
	principal := name
	for _, pattern := range cert.ValidPrincipals {
		if Match(pattern, name) {
			principal = pattern
		}
	}
	checker := ssh.CertChecker{
		IsHostAuthority: func(authority ssh.PublicKey, _ string) bool { return t.authorities.has(authority) },
	}
	if err := checker.CheckHostKey(net.JoinHostPort(principal, "22"), nil, cert); err != nil {
		return err
	}
	if !t.host.LegacyAlgorithms && slices.Contains(ssh.InsecureAlgorithms().HostKeys, cert.Signature.Format) {
		return errors.New("it is signed with SHA-1")
	}
	return nil
}

func (t Trust) errNotListed(offered string) error {
	files := strings.Join(t.host.KnownHosts, " or ")
	if len(t.keys) > 0 && !t.fromBareName {
		return fault.New(fault.HostKeyChanged, "%s offered %s, which is not the one that %s has for %s, "+
			"so this may be another machine; an operator must compare it with the host's own, "+
			"replace the entry, and reload XOps", t.host.ID, offered, files, t.host.fullName())
	}
	listed := "none"
	if len(t.unknownTypes) > 0 {
		listed = fmt.Sprintf("only a key of type %s, which XOps cannot check,", shown(t.unknownTypes[0]))
	}
	return fault.New(fault.HostKeyUnknown, "%s offered %s, and %s has %s for %s; "+
		"an operator must compare it with the host's own, add it under that name, and reload XOps",
		t.host.ID, offered, files, listed, t.host.fullName())
}

func shown(s string) string { return text.Visible(text.Clip(s, maxShownBytes)) }
