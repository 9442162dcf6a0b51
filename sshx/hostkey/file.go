package hostkey

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/localfile"
)

const maxFileBytes = 64 << 20

const (
	markerNone      = ""
	markerRevoked   = "@revoked"
	markerAuthority = "@cert-authority"

	hashedPrefix = "|1|"
)

// A File is the usable lines of one known_hosts file.
type File []entry

// An entry is one line: [marker] names type key [comment].
type entry struct {
	marker  string
	keyType string
	key     ssh.PublicKey // nil if the library does not know the type

	patterns []string // nil if the name is hashed
	salt     []byte
	hash     []byte
}

// ReadFile takes a missing file for an empty one.
func ReadFile(name string) (File, error) {
	data, err := localfile.Read(name, maxFileBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var file File
	content := strings.TrimPrefix(string(data), "\ufeff")
	for i, line := range strings.Split(content, "\n") {
		e, usable, err := parseLine(line)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, i+1, err)
		}
		if usable {
			file = append(file, e)
		}
	}
	return file, nil
}

// parseLine skips a broken line as ssh does, since that only withholds trust.
// A broken line with a marker is an error, since it may be a revocation.
func parseLine(line string) (e entry, usable bool, err error) {
	fields := strings.Fields(line)
	if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
		return entry{}, false, nil
	}
	if strings.HasPrefix(fields[0], "@") {
		e.marker = fields[0]
		fields = fields[1:]
	}
	if slices.ContainsFunc(fields, func(field string) bool { return strings.HasSuffix(field, markerRevoked) }) {
		return entry{}, false, errors.New("@revoked does not start the line, so it would be ignored; " +
			"give it a line of its own")
	}

	knownMarker := e.marker == markerNone || e.marker == markerRevoked || e.marker == markerAuthority
	if knownMarker && len(fields) >= 3 {
		usable = e.setKey(fields[1], decodeBase64(fields[2]))
		e.setNames(fields[0])
	}
	if !usable && e.marker != markerNone {
		return entry{}, false, errors.New("not a valid @revoked or @cert-authority line; mend or remove it")
	}
	return e, usable, nil
}

// setKey reports whether the key is well formed, as far as we can tell.
func (e *entry) setKey(keyType string, blob []byte) bool {
	e.keyType = keyType
	key, err := ssh.ParsePublicKey(blob)
	if err != nil {
		return isOfUnknownType(keyType, blob)
	}
	if cert, isCert := key.(*ssh.Certificate); isCert && e.marker == markerRevoked {
		key = cert.Key // as in ssh; else the host could offer its key bare
	}
	e.key = key
	return true
}

// isOfUnknownType reports whether blob is a key of a type that is too new for
// the library, such as ML-DSA. No host can pass our check with such a key.
func isOfUnknownType(keyType string, blob []byte) bool {
	var header struct {
		Type string
		Rest []byte `ssh:"rest"`
	}
	if ssh.Unmarshal(blob, &header) != nil || header.Type != keyType {
		return false
	}
	known := slices.Concat(ssh.SupportedAlgorithms().HostKeys, ssh.InsecureAlgorithms().HostKeys)
	return !slices.Contains(known, keyType) && !strings.HasPrefix(keyType, "sk-")
}

func (e *entry) setNames(names string) {
	hashed, isHashed := strings.CutPrefix(names, hashedPrefix)
	if !isHashed {
		e.patterns = strings.Split(strings.ToLower(names), ",")
		return
	}
	salt, hash, _ := strings.Cut(hashed, "|")
	e.salt = decodeBase64(salt)
	e.hash = decodeBase64(hash)
}

// decodeBase64 gives nothing for what is not base64.
func decodeBase64(s string) []byte {
	data, err := base64.StdEncoding.DecodeString(s)
	if err != nil {
		return nil
	}
	return data
}

// names reports whether the line is about a host: one of its patterns matches,
// and none of its negated ones.
func (e entry) names(host string) bool {
	if e.patterns == nil {
		mac := hmac.New(sha1.New, e.salt)
		mac.Write([]byte(host))
		return hmac.Equal(mac.Sum(nil), e.hash)
	}
	matches := func(pattern string) bool { return !strings.HasPrefix(pattern, "!") && Match(pattern, host) }
	return slices.ContainsFunc(e.patterns, matches) && !e.excludes(host)
}

// excludes reports whether one of the line's negated patterns matches a host.
func (e entry) excludes(host string) bool {
	return slices.ContainsFunc(e.patterns, func(pattern string) bool {
		pattern, negated := strings.CutPrefix(pattern, "!")
		return negated && Match(pattern, host)
	})
}

// Match applies a pattern as ssh does: * stands for any bytes and ? for one.
// Unlike in path.Match, slashes, brackets and backslashes are ordinary.
func Match(pattern, name string) bool {
	p, n := 0, 0
	afterStar, retryAt := -1, 0 // where to go on if the last * must take another byte
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			afterStar = p
			retryAt = n + 1
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == name[n]):
			p++
			n++
		case afterStar >= 0:
			p = afterStar
			n = retryAt
			retryAt++
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
