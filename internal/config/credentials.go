package config

import (
	"os"
	"slices"
	"strings"

	"xops/internal/base/localfile"
	"xops/sshx/secret"
)

// minKeyLineBytes leaves out the short last line of a key, which many keys share.
const minKeyLineBytes = 16

// CredentialsAtHand returns the bearer tokens, and the lines of the private key
// files, so that they can be masked. It asks no store, and skips what it cannot read.
func (c *Config) CredentialsAtHand() []string {
	var values, keyPaths []string
	for _, e := range c.Endpoints {
		values = append(values, os.Getenv(e.TokenEnv), strings.TrimSpace(readCredential(e.TokenFile)))
	}
	for _, n := range c.Nodes.All() {
		keyPaths = append(keyPaths, n.KeyPaths()...)
	}
	slices.Sort(keyPaths)
	for _, path := range slices.Compact(keyPaths) {
		values = append(values, privateKeyLines(readCredential(path))...)
	}
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}

func readCredential(path string) string {
	content, _ := localfile.Read(path, secret.MaxBytes) // whoever needs the file reports the error
	return strings.TrimPrefix(string(content), "\ufeff")
}

// privateKeyLines returns the body of a key file. A public key, which names one
// in an agent, has none.
func privateKeyLines(content string) []string {
	if !strings.Contains(content, "PRIVATE KEY-----") {
		return nil
	}
	var body []string
	for line := range strings.Lines(content) {
		line = strings.TrimSpace(line)
		isHeader := strings.ContainsAny(line, "-:")
		if !isHeader && len(line) >= minKeyLineBytes {
			body = append(body, line)
		}
	}
	return body
}
