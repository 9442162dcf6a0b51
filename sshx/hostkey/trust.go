package hostkey

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/order"

	"golang.org/x/crypto/ssh"
)

const defaultPort = 22

// A Host is what must be known of a node to check its key.
type Host struct {
	ID               string
	Address          string
	Port             int
	HostKeyAlias     string
	KnownHosts       []string // the files' names, for errors
	LegacyAlgorithms bool
}

// bareName is the host's name without a port, as a certificate lists it.
func (h Host) bareName() string { return strings.ToLower(cmp.Or(h.HostKeyAlias, h.Address)) }

// fullName is the name under which ssh would record the host's key.
func (h Host) fullName() string {
	if h.HostKeyAlias != "" || h.Port == defaultPort {
		return h.bareName()
	}
	return fmt.Sprintf("[%s]:%d", h.bareName(), h.Port)
}

type keySet []ssh.PublicKey

func (s keySet) has(key ssh.PublicKey) bool {
	wanted := key.Marshal()
	return slices.ContainsFunc(s, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), wanted) })
}

func (s keySet) fingerprints() []string {
	var all []string
	for _, key := range s {
		all = append(all, ssh.FingerprintSHA256(key))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Trust is what known_hosts says about one host.
type Trust struct {
	host         Host
	keys         keySet
	authorities  keySet
	revoked      keySet
	unknownTypes []string // of the host's keys that the library cannot check
	fromBareName bool     // keys were listed without the port, so may be those of another server there
}

// TrustFor picks out the lines about a host. As in ssh, those without the port
// count unless a key is listed with it.
func TrustFor(host Host, files []File) Trust {
	t := trustByName(host, host.fullName(), files)
	if host.fullName() == host.bareName() || len(t.keys) > 0 || len(t.unknownTypes) > 0 {
		return t
	}
	bare := trustByName(host, host.bareName(), files)
	t.keys = bare.keys
	t.authorities = append(t.authorities, bare.authorities...)
	t.fromBareName = true
	return t
}

func trustByName(host Host, name string, files []File) Trust {
	t := Trust{host: host}
	for _, file := range files {
		for _, e := range file {
			// A revoked key is good for no host, whatever its line names.
			// A line that excludes the host with its port does not count without it.
			if e.marker == markerRevoked || e.names(name) && !e.excludes(host.fullName()) {
				t.add(e)
			}
		}
	}
	return t
}

func (t *Trust) add(e entry) {
	if e.key == nil {
		if e.marker == markerNone {
			t.unknownTypes = append(t.unknownTypes, e.keyType)
		}
		return
	}
	switch e.marker {
	case markerNone:
		t.keys = append(t.keys, e.key)
	case markerAuthority:
		t.authorities = append(t.authorities, e.key)
	case markerRevoked:
		t.revoked = append(t.revoked, e.key)
	}
}

// Fingerprints covers what decides whether the host is believed, and no more:
// its keys, its authorities, and the revocations that touch it. An authority may
// have signed any key, so beside one every revocation counts.
func (t Trust) Fingerprints() [3][]string {
	revoked := t.revoked
	if len(t.authorities) == 0 {
		revoked = slices.DeleteFunc(slices.Clone(revoked), func(key ssh.PublicKey) bool { return !t.keys.has(key) })
	}
	return [3][]string{t.keys.fingerprints(), t.authorities.fingerprints(), revoked.fingerprints()}
}

// Ranks of host key algorithms, best first.
const (
	rankTrustedCertificate = iota
	rankKnownKey
	rankEd25519 // the key that an operator should be shown and add
	rankOtherKey
	rankOtherCertificate
)

// Prefer puts first the algorithms that could be verified. The others stay, so
// that a host with none of them is reported by its fingerprint.
func (t Trust) Prefer(algorithms []string) []string {
	byRank := func(a, b string) int { return t.rank(a) - t.rank(b) }
	return order.Sorted(algorithms, byRank)
}

func (t Trust) rank(algorithm string) int {
	isCertificate := strings.Contains(algorithm, "-cert-")
	switch {
	case isCertificate && len(t.authorities) > 0:
		return rankTrustedCertificate
	case isCertificate:
		return rankOtherCertificate
	case t.hasKeyFor(algorithm):
		return rankKnownKey
	case algorithm == ssh.KeyAlgoED25519:
		return rankEd25519
	}
	return rankOtherKey
}

func (t Trust) hasKeyFor(algorithm string) bool {
	keyType := algorithm
	if algorithm == ssh.KeyAlgoRSASHA256 || algorithm == ssh.KeyAlgoRSASHA512 {
		keyType = ssh.KeyAlgoRSA
	}
	return slices.ContainsFunc(t.keys, func(key ssh.PublicKey) bool {
		return key.Type() == keyType && !t.revoked.has(key)
	})
}
