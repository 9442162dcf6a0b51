// Package hostkey decides from known_hosts whether a host is who it claims to be.
package hostkey

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/internal/base/localfile"
)

// We match known_hosts ourselves: package knownhosts skips a broken @revoked
// line, and takes an authority's own key for a host key.

const maxKnownHostsBytes = 64 << 20

// A File is the usable lines of one known_hosts file.
type File []knownHost

type knownHost struct {
	marker    string
	key       ssh.PublicKey
	patterns  []string // or else
	salt, sum []byte
}

// ReadFile takes a missing file for an empty one.
func ReadFile(name string) (lines File, err error) {
	data, err := localfile.Read(name, maxKnownHostsBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for i, line := range strings.Split(strings.TrimPrefix(string(data), "\ufeff"), "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || fields[0][0] == '#' {
			continue
		}
		var h knownHost
		if fields[0][0] == '@' {
			h.marker, fields = fields[0], fields[1:]
		}
		if len(fields) >= 3 {
			h.key, _ = ssh.ParsePublicKey(unbase64(fields[2]))
		}
		if cert, ok := h.key.(*ssh.Certificate); ok && h.marker == "@revoked" {
			h.key = cert.Key // as in ssh; else the host could offer its key bare
		}
		switch {
		case slices.ContainsFunc(fields, func(field string) bool { return strings.HasSuffix(field, "@revoked") }):
			return nil, fmt.Errorf("%s:%d: @revoked does not start the line, so it would be ignored; give it a line of its own", name, i+1)
		case h.key != nil && slices.Contains([]string{"", "@revoked", "@cert-authority"}, h.marker):
			if hashed, ok := strings.CutPrefix(fields[0], "|1|"); ok {
				salt, sum, _ := strings.Cut(hashed, "|")
				h.salt, h.sum = unbase64(salt), unbase64(sum)
			} else {
				h.patterns = strings.Split(strings.ToLower(fields[0]), ",")
			}
			lines = append(lines, h)
		case h.marker != "": // to skip any other line only withholds trust
			return nil, fmt.Errorf("%s:%d: not a valid @revoked or @cert-authority line; mend or remove it", name, i+1)
		}
	}
	return lines, nil
}

// unbase64 gives nothing for what is not base64.
func unbase64(s string) []byte {
	data, err := base64.StdEncoding.DecodeString(s)
	if err != nil {
		return nil
	}
	return data
}

var literalBrackets = strings.NewReplacer(`[`, `\[`, `]`, `\]`, `\`, `\\`)

func (h knownHost) matches(host string) (match bool) {
	if h.patterns == nil {
		mac := hmac.New(sha1.New, h.salt)
		mac.Write([]byte(host))
		return hmac.Equal(mac.Sum(nil), h.sum)
	}
	for _, pattern := range h.patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		ok := pattern == host
		if strings.ContainsAny(pattern, "*?") {
			ok, _ = path.Match(literalBrackets.Replace(pattern), host)
		}
		if ok && negated {
			return false
		}
		match = match || ok
	}
	return match
}

// A Host is what must be known of a node to check its key.
type Host struct {
	ID, Address, HostKeyAlias string
	Port                      int
	KnownHosts                []string // the files' names, for errors
	LegacyAlgorithms          bool
}

// Trust is what known_hosts says about one node.
type Trust struct {
	host                       Host
	name                       string // as the file spells it
	keys, authorities, revoked []ssh.PublicKey
}

// TrustFor picks out the lines about a host.
func TrustFor(n Host, files []File) Trust {
	t := Trust{host: n, name: strings.ToLower(cmp.Or(n.HostKeyAlias, n.Address))}
	if n.HostKeyAlias == "" && n.Port != 22 {
		t.name = fmt.Sprintf("[%s]:%d", t.name, n.Port)
	}
	lists := map[string]*[]ssh.PublicKey{"": &t.keys, "@cert-authority": &t.authorities, "@revoked": &t.revoked}
	for _, file := range files {
		for _, h := range file {
			if h.marker == "@revoked" || h.matches(t.name) { // a revoked key is good for no host
				*lists[h.marker] = append(*lists[h.marker], h.key)
			}
		}
	}
	return t
}

// Fingerprints covers what decides whether the node is believed, and no more.
// An authority may have signed any key, so beside one every revocation counts.
func (t Trust) Fingerprints() (all [3][]string) {
	revoked := slices.DeleteFunc(slices.Clone(t.revoked), func(k ssh.PublicKey) bool { return len(t.authorities) == 0 && !holds(t.keys, k) })
	for i, keys := range [][]ssh.PublicKey{t.keys, t.authorities, revoked} {
		for _, key := range keys {
			all[i] = append(all[i], ssh.FingerprintSHA256(key))
		}
		slices.Sort(all[i])
		all[i] = slices.Compact(all[i])
	}
	return all
}

func holds(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return slices.ContainsFunc(keys, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), key.Marshal()) })
}

// Prefer puts first the algorithms that could be verified. The others stay, so
// that a host with none of them is reported by its fingerprint.
func (t Trust) Prefer(algorithms []string) []string {
	rank := func(algorithm string) int {
		switch certificate := strings.Contains(algorithm, "-cert-"); {
		case certificate && len(t.authorities) > 0:
			return 0
		case certificate:
			return 4
		case slices.ContainsFunc(t.keys, func(k ssh.PublicKey) bool {
			return !holds(t.revoked, k) && (k.Type() == algorithm || k.Type() == ssh.KeyAlgoRSA && strings.HasPrefix(algorithm, "rsa-sha2-"))
		}):
			return 1
		case algorithm == ssh.KeyAlgoED25519:
			return 2
		}
		return 3
	}
	return slices.SortedStableFunc(slices.Values(algorithms), func(a, b string) int { return rank(a) - rank(b) })
}

// A Check is for one connection. The library repeats it at every new key
// exchange, when a certificate may have expired under a running command; as in
// ssh, the same key then passes.
type Check struct {
	Trust    Trust
	Greeted  atomic.Bool
	believed []byte
}

// Verify is an ssh.HostKeyCallback.
func (c *Check) Verify(_ string, _ net.Addr, key ssh.PublicKey) error {
	if c.Greeted.Store(true); bytes.Equal(key.Marshal(), c.believed) {
		return nil
	}
	err := c.Trust.verify(key)
	if err == nil {
		c.believed = key.Marshal()
	}
	return err
}

func (t Trust) verify(offered ssh.PublicKey) error {
	n, key, why := t.host, offered, ""
	cert, certified := offered.(*ssh.Certificate)
	if certified {
		key = cert.Key
	}
	if holds(t.revoked, key) || certified && holds(t.revoked, cert.SignatureKey) {
		return fault.New(fault.HostKeyRevoked, "%s offered the key %s, which known_hosts revokes, or whose authority it revokes; an operator must replace it", n.ID, ssh.FingerprintSHA256(key))
	}
	if certified {
		checker := ssh.CertChecker{IsHostAuthority: func(ca ssh.PublicKey, _ string) bool { return holds(t.authorities, ca) }}
		err := checker.CheckHostKey(net.JoinHostPort(strings.ToLower(cmp.Or(n.HostKeyAlias, n.Address)), "22"), nil, cert)
		if err == nil && !n.LegacyAlgorithms && slices.Contains(ssh.InsecureAlgorithms().HostKeys, cert.Signature.Format) {
			err = errors.New("it is signed with SHA-1")
		}
		if err == nil {
			return nil
		}
		why = fmt.Sprintf(" (its certificate: %q)", err)
	}
	if holds(t.keys, key) {
		return nil
	}
	files := strings.Join(n.KnownHosts, " or ")
	if len(t.keys) > 0 {
		return fault.New(fault.HostKeyChanged, "%s offered the %s key %s%s, which is not the one that %s has for %s, so this may be another machine; "+
			"an operator must compare it with the host's own, replace the entry, and reload XOps", n.ID, key.Type(), ssh.FingerprintSHA256(key), why, files, t.name)
	}
	return fault.New(fault.HostKeyUnknown, "%s offered the %s key %s%s, and %s has none for %s; "+
		"an operator must compare it with the host's own, add it under that name, and reload XOps", n.ID, key.Type(), ssh.FingerprintSHA256(key), why, files, t.name)
}
