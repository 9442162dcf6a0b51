package front

import (
	"xops/internal/base/fault"
	"xops/mcp"
)

// A Mount puts the server of an endpoint at a path, and says who may call it.
type Mount struct {
	Name, Path string
	// Exactly one of Token and Insecure is set. Insecure lets anyone in, which
	// beyond loopback also takes AllowRemote.
	Token       *Token
	Insecure    bool
	AllowRemote bool
	Server      *mcp.Server
}

// An activeMount is a mount in service.
type activeMount struct {
	Mount
	revoked <-chan struct{} // closed when its token, or the endpoint, is withdrawn
	revoke  func()
}

// sameAs reports whether other admits the same callers to the same server.
func (m Mount) sameAs(other Mount) bool {
	if m.Name != other.Name || m.Server != other.Server || m.Insecure != other.Insecure {
		return false
	}
	if m.Insecure {
		return m.AllowRemote == other.AllowRemote
	}
	return *m.Token == *other.Token
}

func (m *activeMount) isRevoked() bool {
	select {
	case <-m.revoked:
		return true
	default:
		return false
	}
}

// Check returns the *fault.BadSetting with which [New] or [Door.Update] would
// refuse the mounts. It looks at no server.
func (o Options) Check(mounts []Mount) error {
	if len(mounts) == 0 && (o.People == nil || !o.People.Exist()) {
		return badOption("token_file", "no endpoint is served; give a token for %s, or add endpoints", o.Endpoint)
	}
	taken := map[string]bool{}
	for _, mount := range mounts {
		if taken[mount.Path] {
			return badOption("endpoint", "%s is also the path of a named endpoint; choose another", mount.Path)
		}
		taken[mount.Path] = true
		if problem := o.authProblem(mount); problem != "" {
			return &fault.BadSetting{Key: []string{"endpoints", mount.Name, "auth"}, Problem: problem}
		}
	}
	return nil
}

// authProblem says why a mount would let in callers that nobody chose, or gives "".
func (o Options) authProblem(mount Mount) string {
	hasToken := mount.Token != nil
	switch {
	case mount.Insecure == hasToken:
		return "give token_file or token_env, or else auth: none"
	case mount.Insecure && !mount.AllowRemote && !o.loopbackOnly():
		return "none needs a loopback listen and public_url; " +
			"give it a token, or set allow_remote if a gateway in front authenticates"
	case mount.Insecure && o.CORS.anyOrigin():
		return `none with cors origin "*" would let in every web page; give it a token, or list the origins`
	}
	return ""
}
