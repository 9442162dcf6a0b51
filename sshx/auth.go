package sshx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"xops/internal/fault"
)

// auth returns the ways to log in to n. They work until ctx ends.
func (n *Node) auth(ctx context.Context) (methods []ssh.AuthMethod, err error) {
	if n.AuthType != "password" {
		signers, err := n.signers(ctx)
		if err != nil && (n.Password == nil || n.AuthType == "key" || n.AuthType == "agent") {
			return nil, err
		}
		if err == nil {
			methods = append(methods, ssh.PublicKeys(signers...))
		}
	}
	if n.Password == nil || n.AuthType == "key" || n.AuthType == "agent" {
		return methods, nil
	}
	sent := false
	password := func() (string, error) {
		if sent { // a second try would only count toward a lockout
			return "", errors.New("unable to authenticate: the password was refused, or more than a password is asked for")
		}
		sent = true
		secret, err := n.Password.Read(ctx)
		return string(secret), err
	}
	return append(methods, ssh.PasswordCallback(password), ssh.KeyboardInteractive(func(_, _ string, questions []string, echo []bool) ([]string, error) {
		if len(questions) == 0 {
			return nil, nil
		}
		if len(questions) > 1 || echo[0] {
			return nil, errors.New("unable to authenticate: the host asks for more than a password")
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
		return nil, fault.New(codeCredential, "no key for %s: %v; an operator must mend the node's key_path, passphrase_ref, cert_path or agent_socket", n.ID, err)
	}
	return signers, nil
}

// fileKey returns the key, or else the fingerprint by which an agent may have it.
func (n *Node) fileKey(ctx context.Context) (signers []ssh.Signer, fingerprint string, err error) {
	data, err := readBounded(n.KeyPath)
	if err != nil {
		return nil, "", err
	}
	if public, _, _, _, err := ssh.ParseAuthorizedKey(data); err == nil {
		return nil, plainFingerprint(public), fmt.Errorf("%s is a public key, and no agent has its private half", n.KeyPath)
	}
	signer, err := ssh.ParsePrivateKey(data)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		if n.Passphrase == nil {
			if locked.PublicKey != nil {
				fingerprint = ssh.FingerprintSHA256(locked.PublicKey)
			}
			return nil, fingerprint, fmt.Errorf("%s needs a passphrase, and no agent has it", n.KeyPath)
		}
		var passphrase []byte
		if passphrase, err = n.Passphrase.Read(ctx); err == nil {
			signer, err = ssh.ParsePrivateKeyWithPassphrase(data, passphrase)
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
	name := cmp.Or(n.CertPath, n.KeyPath+"-cert.pub")
	data, err := readBounded(name)
	if n.CertPath == "" && (n.KeyPath == "" || err != nil) {
		return signers, nil
	} else if err != nil {
		return nil, err
	}
	key, _, _, _, _ := ssh.ParseAuthorizedKey(data)
	if cert, ok := key.(*ssh.Certificate); ok {
		for _, s := range signers {
			if certified, err := ssh.NewCertSigner(cert, s); err == nil {
				return []ssh.Signer{certified, s}, nil
			}
		}
	}
	return nil, fmt.Errorf("%s is not a certificate for the key", name)
}

func plainFingerprint(key ssh.PublicKey) string {
	if parsed, _ := ssh.ParsePublicKey(key.Marshal()); parsed != nil { // an agent's keys are opaque
		if cert, ok := parsed.(*ssh.Certificate); ok {
			key = cert.Key
		}
	}
	return ssh.FingerprintSHA256(key)
}
