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
	// maxTokenFileBytes leaves room for white space around the longest token.
	maxTokenFileBytes = 2 * maxTokenBytes

	byteOrderMark = "\ufeff"
	tokenCommand  = "`openssl rand -hex 32`"
)

// A Token is the digest of a bearer token; the token itself is not kept.
type Token [sha256.Size]byte

func (t *Token) matches(secret string) bool {
	given := sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(given[:], t[:]) == 1
}

// ReadToken reads a token from a file or an environment variable, whichever is named.
func ReadToken(file, env string) (*Token, error) {
	switch {
	case file != "" && env == "":
		return tokenFromFile(file)
	case file == "" && env != "":
		return tokenFromEnv(env)
	}
	return nil, errors.New("a bearer token is needed; name it with one of token_file and token_env")
}

func tokenFromEnv(name string) (*Token, error) {
	if secret := os.Getenv(name); secret != "" {
		return newToken(secret, "$"+name)
	}
	mayBeTheToken := len(name) >= minTokenBytes && !strings.HasSuffix(name, "_TOKEN")
	if mayBeTheToken {
		return nil, errors.New("the variable that token_env names is not set; give the variable's name, never the token")
	}
	return nil, fmt.Errorf("$%s is unset or empty; set it to a token, such as one from %s", name, tokenCommand)
}

func tokenFromFile(name string) (*Token, error) {
	content, err := readRegularFile(name)
	if err != nil {
		return nil, err
	}
	if len(content) >= maxTokenFileBytes { // once trimmed, its start could pass for the whole file
		return nil, badToken(name)
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(content), byteOrderMark))
	if secret == "" {
		return nil, fmt.Errorf("%s is empty; put a token in it, such as one from %s", name, tokenCommand)
	}
	return newToken(secret, name)
}

// readRegularFile follows no link, and reads up to maxTokenFileBytes.
func readRegularFile(name string) ([]byte, error) {
	named, err := os.Lstat(name)
	if err != nil {
		return nil, fmt.Errorf("%w; name a file with a token, such as one from %s", err, tokenCommand)
	}
	if !named.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is a link or a special file; name a regular file", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	opened, err := file.Stat()
	if err != nil || !os.SameFile(named, opened) {
		return nil, fmt.Errorf("%s was replaced while it was opened; try again", name)
	}
	return io.ReadAll(io.LimitReader(file, maxTokenFileBytes))
}

func newToken(secret, source string) (*Token, error) {
	invisible := func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }
	if len(secret) < minTokenBytes || len(secret) > maxTokenBytes || strings.ContainsFunc(secret, invisible) {
		return nil, badToken(source)
	}
	return new(Token(sha256.Sum256([]byte(secret)))), nil
}

func badToken(source string) error {
	return fmt.Errorf("the token in %s must be %d to %d bytes without whitespace or invisible characters, "+
		"saved as UTF-8; make one with %s", source, minTokenBytes, maxTokenBytes, tokenCommand)
}
