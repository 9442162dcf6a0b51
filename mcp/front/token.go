package front

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
)

const (
	minTokenBytes = 32
	maxTokenBytes = 4096

	realm        = `Bearer realm="xops"`
	invalidToken = `, error="invalid_token"`
)

// A Token is the digest of a bearer token; the token itself is not kept.
type Token [sha256.Size]byte

// ReadToken reads a token from a file or an environment variable, whichever is named.
func ReadToken(file, env string) (*Token, error) {
	var secret, source string
	switch {
	case (file == "") == (env == ""):
		return nil, errors.New("a bearer token is needed; name it with one of token_file and token_env")
	case file != "":
		content, err := readTokenFile(file)
		if err != nil {
			return nil, err
		}
		if secret, source = content, file; secret == "" {
			return nil, fmt.Errorf("%s is empty; put a token in it, such as one from `openssl rand -hex 32`", file)
		}
	case len(env) >= minTokenBytes && !strings.HasSuffix(env, "_TOKEN") && os.Getenv(env) == "":
		return nil, errors.New("the variable that token_env names is not set; give the variable's name, never the token")
	default:
		if secret, source = os.Getenv(env), "$"+env; secret == "" {
			return nil, fmt.Errorf("%s is unset or empty; set it to a token, such as one from `openssl rand -hex 32`", source)
		}
	}
	blank := func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }
	if len(secret) < minTokenBytes || len(secret) > maxTokenBytes || strings.ContainsFunc(secret, blank) {
		return nil, fmt.Errorf("the token in %s must be %d to %d bytes without whitespace or invisible characters, saved as UTF-8; make one with `openssl rand -hex 32`", source, minTokenBytes, maxTokenBytes)
	}
	return new(Token(sha256.Sum256([]byte(secret)))), nil
}

func readTokenFile(name string) (string, error) {
	named, err := os.Lstat(name)
	if err != nil {
		return "", fmt.Errorf("%w; name a file with a token, such as one from `openssl rand -hex 32`", err)
	}
	if !named.Mode().IsRegular() {
		return "", fmt.Errorf("%s is a link or a special file; name a regular file", name)
	}
	f, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if opened, err := f.Stat(); err != nil || !os.SameFile(named, opened) {
		return "", fmt.Errorf("%s was replaced while it was opened; try again", name)
	}
	content, err := io.ReadAll(io.LimitReader(f, 2*maxTokenBytes))
	if len(content) == 2*maxTokenBytes {
		return string(content), err // too long for a token; trimmed, it could pass for the whole file
	}
	return strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff")), err
}

// challenge returns "" for the right credentials, and otherwise the value of
// WWW-Authenticate. A nil token takes anyone.
func (t *Token) challenge(authorization []string) string {
	if t == nil {
		return ""
	}
	if len(authorization) != 1 {
		return realm
	}
	scheme, secret, _ := strings.Cut(authorization[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return realm
	}
	if given := sha256.Sum256([]byte(strings.TrimLeft(secret, " "))); subtle.ConstantTimeCompare(given[:], t[:]) != 1 {
		return realm + invalidToken
	}
	return ""
}
