package sshx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
)

// Authentication methods, as the protocol names them.
const (
	methodKey         = "publickey"
	methodPassword    = "password"
	methodInteractive = "keyboard-interactive"
)

var errGaveUp = errors.New("the host asks for what we cannot give")

// An authenticator offers a node's credentials during one login, and keeps what
// the server answered. Only the goroutine of the handshake uses it.
type authenticator struct {
	keys         []ssh.Signer
	readPassword func() ([]byte, error) // nil if the node logs in without one
	missing      error                  // set if there is nothing to offer
	problems     []error                // with credentials that could not be offered

	keysOffered  bool
	passwordSent bool
	gaveUp       bool // on a question or the password, after which nothing more is tried

	allowed  []string // the methods that the server would take next
	accepted []string // those that passed, but were not enough
	question string   // the last that the server asked
	banner   string   // the last that it sent
}

// newAuthenticator gathers n's credentials. They work until ctx ends.
func newAuthenticator(ctx context.Context, n *Node) *authenticator {
	a := &authenticator{}
	if n.AuthType != AuthPassword {
		a.keys, a.problems = loadKeys(ctx, n)
	}
	if n.Password != nil && n.AuthType != AuthKey && n.AuthType != AuthAgent {
		a.readPassword = sync.OnceValues(func() ([]byte, error) { return n.Password.Read(ctx) })
	}
	switch {
	case len(a.keys) > 0: // the password is read only if they do not do
	case a.readPassword != nil:
		_, a.missing = a.readPassword()
	default:
		a.missing = errNoKey(n, a.problems)
	}
	return a
}

func errNoKey(n *Node, problems []error) error {
	var causes []string
	for _, problem := range problems {
		causes = append(causes, problem.Error())
	}
	return fault.New(fault.CredentialUnavailable, "no key for %s: %s; "+
		"an operator must mend the node's key_path, passphrase_ref, cert_path or agent_socket",
		n.ID, strings.Join(causes, "; "))
}

// nextMethod is an ssh.ClientAuthCallback. The library calls it after each
// method that did not end the login, the first being "none". If it returns
// neither, the library gives its own error, which tells a hang-up from a refusal.
func (a *authenticator) nextMethod(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	a.allowed = state.AllowedMethods
	a.accepted = state.PartialSuccessMethods
	if a.gaveUp {
		return nil, errGaveUp
	}
	open := func(method string) bool {
		return slices.Contains(a.allowed, method) && !slices.Contains(state.TriedMethods, method)
	}
	// A second try of the password would only count toward a lockout.
	hasPassword := a.readPassword != nil && !a.passwordSent

	switch {
	case open(methodKey) && len(a.keys) > 0:
		a.keysOffered = true
		return ssh.PublicKeys(a.signers()...), nil
	case open(methodPassword) && hasPassword:
		return ssh.PasswordCallback(a.givePassword), nil
	case open(methodInteractive) && (hasPassword || len(a.accepted) > 0): // a second step may ask nothing
		return ssh.KeyboardInteractive(a.answer), nil
	}
	return nil, nil
}

// signers wraps the keys, so that a failure to sign is not taken for a refusal.
func (a *authenticator) signers() []ssh.Signer {
	signers := make([]ssh.Signer, len(a.keys))
	for i, key := range a.keys {
		signers[i] = key
		if withAlgorithms, ok := key.(ssh.AlgorithmSigner); ok {
			signers[i] = &reportingSigner{AlgorithmSigner: withAlgorithms, auth: a}
		}
	}
	return signers
}

// A reportingSigner notes why it could not sign, as when an agent wants a touch
// or a confirmation. The library drops that error.
type reportingSigner struct {
	ssh.AlgorithmSigner
	auth *authenticator
}

func (s *reportingSigner) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signature, err := s.AlgorithmSigner.SignWithAlgorithm(random, data, algorithm)
	if err != nil {
		s.auth.problems = append(s.auth.problems, fmt.Errorf("it would take a key that could not sign: %w", err))
	}
	return signature, err
}

func (a *authenticator) givePassword() (string, error) {
	password, err := a.readPassword()
	if err != nil {
		a.gaveUp = true
		a.problems = append(a.problems, fmt.Errorf("for the password, %w", errors.Unwrap(err)))
		return "", err
	}
	a.passwordSent = true
	return string(password), nil
}

// answer gives the password to a lone hidden question, once.
func (a *authenticator) answer(_, instruction string, questions []string, echo []bool) ([]string, error) {
	if len(questions) == 0 {
		return nil, a.noteBanner(instruction)
	}
	a.question = instruction + " " + strings.Join(questions, " ")
	if len(questions) > 1 || echo[0] || a.readPassword == nil || a.passwordSent {
		a.gaveUp = true
		return nil, errGaveUp
	}
	password, err := a.givePassword()
	if err != nil {
		return nil, err
	}
	return []string{password}, nil
}

// noteBanner is an ssh.BannerCallback.
func (a *authenticator) noteBanner(message string) error {
	if strings.TrimSpace(message) != "" {
		a.banner = message
	}
	return nil
}

// withoutPassword is for the server's text, which could repeat what it was sent.
func (a *authenticator) withoutPassword(said string) string {
	if !a.passwordSent {
		return said
	}
	password, _ := a.readPassword() // the same value again
	return strings.ReplaceAll(said, string(password), "[password]")
}

// summary says what the server was given.
func (a *authenticator) summary() string {
	var offered []string
	if a.keysOffered {
		offered = append(offered, fmt.Sprintf("%d key(s)", len(a.keys)))
	}
	if a.passwordSent {
		offered = append(offered, "the password")
	}
	if len(offered) == 0 {
		return "nothing could be offered"
	}
	return "it was offered " + strings.Join(offered, " and ")
}

// advice is the next move after a refusal.
func (a *authenticator) advice() string {
	switch {
	case a.gaveUp && a.question != "":
		return "XOps can answer only one question, with the password; an operator must let the account in by key"
	case !a.keysOffered && !a.passwordSent && len(a.allowed) > 0:
		return "an operator must give the node a credential of a kind that it takes: key_path or login_password_ref"
	case a.keysOffered && len(a.keys) > 1:
		return "an operator must check the node's user and credential, and choose among its keys with key_fingerprint"
	}
	return "an operator must check the node's user and credential"
}
