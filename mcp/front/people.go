package front

import (
	"context"
	"net/http"
	"net/netip"
	"strings"

	"xops/internal/base/web"
	"xops/mcp"
)

// peoplesShare keeps one share of each quota for people, so that none of them can
// shut out the others. No endpoint has this name.
const peoplesShare = "@people"

// People are the holders of tokens that no mount has. They call the path of the
// default endpoint, whether or not that is mounted.
type People interface {
	// Exist reports whether anybody has ever been given such a token.
	Exist() bool
	// Admit returns nil unless the token is valid, and is for an agent.
	Admit(token string) *Person
	// Refused is told of every token that the door has turned away.
	Refused(endpoint, token, from string)
}

// A Person is one token's way in.
type Person struct {
	Name   string      // unlike that of any endpoint
	Server *mcp.Server // their own, so that nobody else can cancel a call or answer a form
	// Valid ends when the token does, and with it all of the person's calls.
	Valid context.Context
}

// servePerson serves a request whose token is not that of the mount at its path,
// which may be nil.
func (x *exchange) servePerson(mount *activeMount) *refusal {
	options := &x.door.options
	isTheirPath := options.People != nil && x.r.URL.Path == options.Endpoint
	if mount == nil && !(isTheirPath && options.People.Exist()) {
		return errPath
	}
	x.target = x.r.URL.Path
	token, sent := web.Bearer(x.r.Header)
	if !sent {
		return x.challenge(web.Challenge)
	}
	var person *Person
	if isTheirPath {
		person = options.People.Admit(token)
	}
	if person == nil {
		return x.refuseToken(mount, token)
	}

	x.door.shareWithPeople()
	stop, cancel := context.WithCancelCause(x.door.stop)
	defer cancel(nil)
	stopWatching := context.AfterFunc(person.Valid, func() { cancel(mcp.ErrRevoked) })
	defer stopWatching()
	own := &activeMount{Mount: Mount{Name: person.Name, Path: x.target, Server: person.Server}, revoked: person.Valid.Done()}
	return x.serveMount(stop, own)
}

func (x *exchange) refuseToken(mount *activeMount, token string) *refusal {
	if people := x.door.options.People; people != nil {
		var endpoint string
		if mount != nil {
			endpoint = mount.Name
		}
		people.Refused(endpoint, token, Peer(x.r))
	}
	return x.challenge(wrongTokenChallenge)
}

// Peer says where a request came from, for the log.
func Peer(r *http.Request) string {
	hops := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
	last := hops[strings.LastIndexByte(hops, ',')+1:]
	client, err := netip.ParseAddr(strings.TrimSpace(last))
	if err != nil {
		return r.RemoteAddr
	}
	return r.RemoteAddr + ", which says that it forwards for " + client.WithZone("").String()
}

// shareWithPeople is called for each of their requests, and acts on the first.
func (d *Door) shareWithPeople() {
	if d.hasPeople.Load() {
		return
	}
	d.updating.Lock()
	defer d.updating.Unlock()
	d.hasPeople.Store(true)
	d.shareQuotas(*d.mounts.Load())
}

// shareQuotas divides the quotas among the mounts, and people. Door.updating is held.
func (d *Door) shareQuotas(mounts map[string]*activeMount) {
	var holders []string
	for _, mount := range mounts {
		holders = append(holders, mount.Name)
	}
	if d.hasPeople.Load() || holders == nil {
		holders = append(holders, peoplesShare)
	}
	d.quotas.shareAmong(holders)
}
