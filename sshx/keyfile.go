package sshx

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/singleflight"

	"xops/internal/base/digest"
	"xops/internal/base/lazy"
	"xops/internal/base/localfile"
	"xops/sshx/secret"
)

// unlocking shares the work of decrypting a key, which is slow on purpose,
// among the nodes that are dialled together.
var unlocking singleflight.Group

// A keyFile is what a key_path names: a private key in any format, or a public key.
type keyFile struct {
	path string
	data []byte
}

func readKeyFile(path string) (keyFile, error) {
	data, err := localfile.Read(path, secret.MaxBytes)
	return keyFile{path: path, data: bytes.TrimPrefix(data, []byte("\ufeff"))}, err
}

// signer parses the private key. Its error assumes that the agent cannot stand in.
func (f keyFile) signer(ctx context.Context, passphrase *secret.Secret) (ssh.Signer, error) {
	key, err := ssh.ParsePrivateKey(f.data)
	if err == nil {
		return key, nil
	}
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); !locked {
		return nil, f.errUnreadable(err)
	}
	if passphrase == nil {
		return nil, fmt.Errorf("%s needs a passphrase, and %s", f.path, f.whyNoAgent())
	}

	phrase, err := passphrase.Read(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	unlocked, err, _ := unlocking.Do(digest.Of(f.data, phrase), func() (any, error) {
		return ssh.ParsePrivateKeyWithPassphrase(f.data, phrase)
	})
	if errors.Is(err, x509.IncorrectPasswordError) {
		return nil, fmt.Errorf("the passphrase of %s is incorrect", f.path)
	}
	if err != nil {
		return nil, f.errUnreadable(err)
	}
	return unlocked.(ssh.Signer), nil
}

// errUnreadable says what kind of file the library has refused, and how to make it usable.
func (f keyFile) errUnreadable(cause error) error {
	quoted := shellWord(f.path)
	block, _ := pem.Decode(f.data)
	var kind, remedy string
	switch {
	case publicKeyOfLine(f.data) != nil:
		return fmt.Errorf("%s is a public key, and no agent has its private half", f.path)
	case bytes.HasPrefix(f.data, []byte(puttyMagic)):
		kind = "a PuTTY key"
		remedy = fmt.Sprintf("convert it with `puttygen %s -O private-openssh -o NEW`", quoted)
	case bytes.HasPrefix(f.data, []byte("---- BEGIN SSH2")):
		kind = "a key of SSH.com's format"
		remedy = fmt.Sprintf("convert it with `ssh-keygen -i -f %s > NEW`", quoted)
	case block == nil:
		return fmt.Errorf("%s holds no private key; it may have been cut short, or have lost its line ends", f.path)
	case needsAgent(publicKeyOfOpenSSH(f.data)):
		kind = "a key of a type that only an agent can use"
		remedy = fmt.Sprintf("load it with `ssh-add %s`", quoted)
	default:
		kind = fmt.Sprintf("in a form that XOps cannot read (%s)", shown(cause.Error()))
		remedy = fmt.Sprintf("rewrite it with `ssh-keygen -p -Z aes256-ctr -f %s`", quoted)
	}
	return fmt.Errorf("%s is %s, and %s; %s", f.path, kind, f.whyNoAgent(), remedy)
}

func (f keyFile) whyNoAgent() string {
	if f.fingerprint() == "" {
		return fmt.Sprintf("the agent cannot be asked for it without %s.pub", f.path)
	}
	return "no agent has it"
}

// shellWord quotes a path for a command that an operator will paste.
func shellWord(path string) string {
	if plainWord.MatchString(strings.TrimPrefix(path, "/")) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

// needsAgent reports whether no format of such a key would let the library sign
// with it: it lives in a security key, or its type is too new.
func needsAgent(public []byte) bool {
	if public == nil {
		return false
	}
	key, err := ssh.ParsePublicKey(public)
	return err != nil || strings.HasPrefix(key.Type(), "sk-")
}

// fingerprint identifies the key without its passphrase, or is "". PEM hides the
// public half too, so like ssh we then look in KEY.pub.
func (f keyFile) fingerprint() string {
	for _, find := range []func([]byte) []byte{publicKeyOfOpenSSH, publicKeyOfPuTTY, publicKeyOfLine} {
		if public := find(f.data); public != nil {
			return fingerprintOf(public)
		}
	}
	beside, _ := readKeyFile(f.path + ".pub") // there may be none
	if public := publicKeyOfLine(beside.data); public != nil {
		return fingerprintOf(public)
	}
	return ""
}

// fingerprintOf takes a public key in wire format, also of a type that the
// library does not know. For a certificate it gives the fingerprint of its key.
func fingerprintOf(public []byte) string {
	parsed, _ := ssh.ParsePublicKey(public)
	if cert, isCert := parsed.(*ssh.Certificate); isCert {
		public = cert.Key.Marshal()
	}
	sum := sha256.Sum256(public)
	return "SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:])
}

// The functions below return the public key in one format of file, or nil.

const (
	openSSHMagic = "openssh-key-v1\x00"
	puttyMagic   = "PuTTY-User-Key-File-"
)

var (
	puttyPublicLines = lazy.Compile(`\nPublic-Lines: \d+\s+([A-Za-z0-9+/=\s]+)\n[A-Za-z]+-`)
	publicKeyLine    = lazy.Compile(`^(?:\s*#.*\n)*\s*(?:ssh|ecdsa|sk)-\S+ +(AAAA\S+)`)
)

// publicKeyOfOpenSSH reads the unencrypted header that PROTOCOL.key describes.
func publicKeyOfOpenSSH(data []byte) []byte {
	block, _ := pem.Decode(data)
	if block == nil {
		return nil
	}
	body, isOpenSSH := bytes.CutPrefix(block.Bytes, []byte(openSSHMagic))
	var header struct {
		Cipher     string
		KDF        string
		KDFOptions string
		Keys       uint32
		Public     []byte
		Rest       []byte `ssh:"rest"`
	}
	if !isOpenSSH || ssh.Unmarshal(body, &header) != nil {
		return nil
	}
	return header.Public
}

func publicKeyOfPuTTY(data []byte) []byte { return decodeMatch(puttyPublicLines, data) }

func publicKeyOfLine(data []byte) []byte { return decodeMatch(publicKeyLine, data) }

func decodeMatch(pattern *lazy.Regexp, data []byte) []byte {
	match := pattern.FindSubmatch(data)
	if match == nil {
		return nil
	}
	decoded, err := base64.StdEncoding.DecodeString(string(match[1])) // which skips line ends
	if err != nil {
		return nil
	}
	return decoded
}
