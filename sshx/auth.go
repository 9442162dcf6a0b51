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
	"golang.org/x/sync/singleflight"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/localfile"
	"xops/sshx/secret"
)

// unlocking shares the work of decrypting a key, which is slow on purpose,
// among the nodes that are dialled together.
var unlocking singleflight.Group

// auth returns the ways to log in to n. They work once, until ctx ends, and
// set sent when they give out the password.
func (n *Node) auth(ctx context.Context, sent *bool) (methods []ssh.AuthMethod, err error) {
	usePassword := n.Password != nil && n.AuthType != "key" && n.AuthType != "agent"
	if n.AuthType != "password" {
		signers, err := n.signers(ctx)
		if err == nil {
			methods = append(methods, ssh.PublicKeys(signers...))
		} else if !usePassword {
			return nil, err
		}
	}
	if !usePassword {
		return methods, nil
	}
	read := sync.OnceValues(func() ([]byte, error) { return n.Password.Read(ctx) })
	if len(methods) == 0 { // sshd penalises a connection that never tries to log in
		if _, err := read(); err != nil {
			return nil, err
		}
	}
	password := func() (string, error) {
		if *sent { // a second try would only count toward a lockout
			return "", errors.New("the password was refused, or more than a password is asked for")
		}
		value, err := read()
		*sent = err == nil
		return string(value), err
	}
	return append(methods, ssh.PasswordCallback(password), ssh.KeyboardInteractive(func(_, _ string, questions []string, echo []bool) ([]string, error) {
		if len(questions) == 0 {
			return nil, nil
		}
		if len(questions) > 1 || echo[0] {
			return nil, errors.New("the host asks for more than a password")
		}
		answer, err := password()
		return []string{answer}, err
	})), nil
}

// signers offers a configured key alone: each refused key counts toward MaxAuthTries.
func (n *Node) signers(ctx context.Context) (signers []ssh.Signer, err error) {
	only := n.KeyFingerprint
	if n.KeyPath != "" {
		signers, only, err = n.fileKey(ctx)
	}
	if signers == nil && (n.KeyPath == "" || only != "") {
		var errAgent error
		if signers, errAgent = n.agentKeys(ctx); n.KeyPath == "" {
			err = errAgent
		}
	}
	if want := cmp.Or(n.KeyFingerprint, only); want != "" {
		signers = slices.DeleteFunc(signers, func(s ssh.Signer) bool { return plainFingerprint(s.PublicKey()) != want })
	}
	if len(signers) == 0 {
		err = cmp.Or(err, errors.New("there is no key, or none with the key_fingerprint"))
	} else {
		signers, err = n.certify(signers)
	}
	if err != nil {
		return nil, fault.New(fault.CredentialUnavailable, "no key for %s: %v; an operator must mend the node's key_path, passphrase_ref, cert_path or agent_socket", n.ID, err)
	}
	return signers, nil
}

// fileKey returns the key, or else the fingerprint by which an agent may have it.
func (n *Node) fileKey(ctx context.Context) (signers []ssh.Signer, fingerprint string, err error) {
	data, err := localfile.Read(n.KeyPath, secret.MaxBytes)
	if err != nil {
		return nil, "", err
	}
	if fingerprint = publicFingerprint(data); fingerprint != "" {
		return nil, fingerprint, fmt.Errorf("%s is a public key, and no agent has its private half", n.KeyPath)
	}
	signer, err := ssh.ParsePrivateKey(data)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		if n.Passphrase == nil {
			if locked.PublicKey != nil {
				fingerprint = ssh.FingerprintSHA256(locked.PublicKey)
			} else if data, err := localfile.Read(n.KeyPath+".pub", secret.MaxBytes); err == nil { // PEM hides the public half too
				fingerprint = publicFingerprint(data)
			}
			return nil, fingerprint, fmt.Errorf("%s needs a passphrase, and no agent has it", n.KeyPath)
		}
		var passphrase []byte
		if passphrase, err = n.Passphrase.Read(ctx); err == nil {
			var unlocked any
			unlocked, err, _ = unlocking.Do(digest.Of(data, passphrase), func() (any, error) { return ssh.ParsePrivateKeyWithPassphrase(data, passphrase) })
			signer, _ = unlocked.(ssh.Signer)
		}
	}
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", n.KeyPath, err)
	}
	return []ssh.Signer{signer}, "", nil
}

func (n *Node) agentKeys(ctx context.Context) ([]ssh.Signer, error) {
	socket := cmp.Or(n.AgentSocket, os.Getenv("SSH_AUTH_SOCK"))
	if socket == "" {
		return nil, errors.New("no key_path is set, and no agent is known (some clients withhold SSH_AUTH_SOCK)")
	}
	c, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { c.Close() })
	return agent.NewClient(c).Signers()
}

// certify puts the certified key first. Like ssh, it looks for KEY-cert.pub.
func (n *Node) certify(signers []ssh.Signer) ([]ssh.Signer, error) {
	if n.CertPath == "" && n.KeyPath == "" {
		return signers, nil
	}
	data, err := localfile.Read(cmp.Or(n.CertPath, n.KeyPath+"-cert.pub"), secret.MaxBytes)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(data)
	if cert, ok := key.(*ssh.Certificate); ok {
		for _, s := range signers {
			if certified, err := ssh.NewCertSigner(cert, s); err == nil {
				return []ssh.Signer{certified, s}, nil
			}
		}
	}
	if n.CertPath == "" {
		return signers, nil
	}
	return nil, cmp.Or(err, fmt.Errorf("%s is not a certificate for the key", n.CertPath))
}

// publicFingerprint is empty unless data is a public key.
func publicFingerprint(data []byte) string {
	key, _, _, _, err := ssh.ParseAuthorizedKey(data)
	if err != nil {
		return ""
	}
	return plainFingerprint(key)
}

func plainFingerprint(key ssh.PublicKey) string {
	if parsed, _ := ssh.ParsePublicKey(key.Marshal()); parsed != nil { // an agent's keys are opaque
		if cert, ok := parsed.(*ssh.Certificate); ok {
			key = cert.Key
		}
	}
	return ssh.FingerprintSHA256(key)
}
