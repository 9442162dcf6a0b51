package sshx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"xops/internal/base/localfile"
	"xops/sshx/secret"
)

type keySource func() ([]ssh.Signer, error)

// loadKeys returns the keys to offer to n, in order, and why others cannot be.
// It returns at least one key or one problem.
//
// A node with key files is offered only those unless it asks for more, since
// each refused key counts toward the server's MaxAuthTries.
func loadKeys(ctx context.Context, n *Node) (keys []ssh.Signer, problems []error) {
	fromAgent := sync.OnceValues(func() ([]ssh.Signer, error) { return agentKeys(ctx, n) })

	for _, path := range n.KeyPaths() {
		found, err := keysOfFile(ctx, n, path, fromAgent)
		if err != nil {
			problems = append(problems, err)
		}
		keys = append(keys, found...)
	}
	if n.KeyPath == "" || n.AllAgentKeys {
		found, err := fromAgent()
		if err != nil {
			problems = append(problems, err)
		}
		keys = append(keys, found...)
	}

	if n.KeyFingerprint != "" && len(keys) > 0 {
		keys = withFingerprint(keys, n.KeyFingerprint)
		if len(keys) == 0 {
			problems = append(problems, errors.New("no key has the key_fingerprint"))
		}
	}
	if n.CertPath != "" && len(keys) > 0 {
		certified, err := certify(keys, n.CertPath)
		if err != nil {
			problems = append(problems, err) // as in ssh, the keys may do without it
		} else {
			keys = slices.Insert(keys, 0, certified)
		}
	}
	return withoutRepeats(keys), problems
}

// keysOfFile returns the key of a file, after its certificate if it has one.
// The agent stands in for a file that we cannot sign with.
func keysOfFile(ctx context.Context, n *Node, path string, fromAgent keySource) ([]ssh.Signer, error) {
	file, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	var keys []ssh.Signer
	key, err := file.signer(ctx, n.Passphrase)
	if err == nil {
		keys = []ssh.Signer{key}
	} else if fingerprint := cmp.Or(file.fingerprint(), n.KeyFingerprint); fingerprint != "" {
		held, _ := fromAgent() // the file's problem is the one to mend
		keys = withFingerprint(held, fingerprint)
	}
	if len(keys) == 0 {
		return nil, err
	}

	if n.CertPath == "" {
		// Like ssh, we look for KEY-cert.pub, and do without one that is missing or stale.
		if certified, err := certify(keys, path+"-cert.pub"); err == nil {
			keys = slices.Insert(keys, 0, certified)
		}
	}
	return keys, nil
}

// agentKeys lists the agent's keys, which can sign until ctx ends.
func agentKeys(ctx context.Context, n *Node) ([]ssh.Signer, error) {
	socket := cmp.Or(n.AgentSocket, os.Getenv("SSH_AUTH_SOCK"))
	if socket == "" {
		return nil, errors.New("no agent is known (some clients withhold SSH_AUTH_SOCK)")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("the agent cannot be reached: %w", err)
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	keys, err := agent.NewClient(conn).Signers()
	if err != nil {
		return nil, fmt.Errorf("the agent lists no keys: %w", err)
	}
	if len(keys) == 0 {
		return nil, errors.New("the agent holds no key")
	}
	return keys, nil
}

// certify pairs the certificate in a file with the one of keys that it is for.
func certify(keys []ssh.Signer, path string) (ssh.Signer, error) {
	data, err := localfile.Read(path, secret.MaxBytes)
	if err != nil {
		return nil, err
	}
	parsed, _, _, _, _ := ssh.ParseAuthorizedKey(data)
	if cert, isCert := parsed.(*ssh.Certificate); isCert {
		for _, key := range keys {
			if certified, err := ssh.NewCertSigner(cert, key); err == nil {
				return certified, nil
			}
		}
	}
	return nil, fmt.Errorf("%s is not a certificate for the key", path)
}

// withFingerprint returns the key with a fingerprint, and its certificates.
func withFingerprint(keys []ssh.Signer, fingerprint string) []ssh.Signer {
	return slices.DeleteFunc(slices.Clone(keys), func(key ssh.Signer) bool {
		return fingerprintOf(key.PublicKey().Marshal()) != fingerprint
	})
}

func withoutRepeats(keys []ssh.Signer) []ssh.Signer {
	var distinct []ssh.Signer
	seen := map[string]bool{}
	for _, key := range keys {
		public := string(key.PublicKey().Marshal())
		if !seen[public] {
			seen[public] = true
			distinct = append(distinct, key)
		}
	}
	return distinct
}
