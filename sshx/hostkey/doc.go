// Package hostkey decides from known_hosts whether a host is who it claims to be.
//
// [ReadFile] parses a file once, when the configuration is loaded. [TrustFor]
// picks out what the files say about one host, and a [Check] applies that to one
// connection. Nothing here writes a file, starts a goroutine or takes a lock.
//
// Names are matched as ssh matches them. Package knownhosts of x/crypto is not
// used: it skips a broken @revoked line, and takes an authority's own key for a
// host key.
package hostkey
