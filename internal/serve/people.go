package serve

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"xops/internal/config"
	"xops/mcp"
	"xops/mcp/front"
	"xops/mcp/tools"
	"xops/policy/gate"
	"xops/store/team"
)

// revocationCheck is how soon the open calls and transfers of a revoked person
// end. New ones are refused at once, since each reads the record.
const revocationCheck = 250 * time.Millisecond

// people lets the tokens of people through the front door. Each that has been
// used has an MCP server. From the first on, one goroutine watches their records.
type people struct {
	records *team.Team
	server  *server
	stopped context.Context // ends the watching; set before the door serves

	watching sync.Once
	mu       sync.Mutex
	byToken  map[string]*admitted // by its digest
}

// An admitted is a token that is in use.
type admitted struct {
	front.Person
	record team.Person
	caller gate.Caller
	end    context.CancelFunc // of Valid
}

func (p *people) Exist() bool { return p.records.HasPeople() }

func (p *people) Admit(token string) *front.Person {
	person, err := p.records.Authenticate(token)
	if err != nil {
		return nil
	}
	endpoint := p.server.core.Gate.Current().Roles[person.Role]
	if endpoint == nil {
		return nil
	}
	p.watching.Do(func() { go p.watch() })
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byToken[person.TokenDigest] == nil {
		p.byToken[person.TokenDigest] = p.open(person, endpoint)
	}
	return &p.byToken[person.TokenDigest].Person
}

// open serves the tools of a role to a person. No reload changes those.
func (p *people) open(person team.Person, endpoint *gate.Endpoint) *admitted {
	caller := gate.Caller{Endpoint: endpoint.Name, Person: person.Name}
	list, instructions := p.server.core.tools.BindFor(caller, tools.Catalog(true), endpoint)
	own := mcp.NewServer(mcp.Info{Name: serverName, Version: p.server.Version, Endpoint: caller.Key(), Instructions: instructions})
	own.SetTools(list)
	valid, end := context.WithCancel(context.Background())
	return &admitted{Person: front.Person{Name: caller.Key(), Server: own, Valid: valid}, record: person, caller: caller, end: end}
}

// watch ends the calls and the transfers of each token that is no longer valid.
func (p *people) watch() {
	ticker := time.NewTicker(revocationCheck)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-p.stopped.Done():
			return
		}
		for _, a := range p.all() {
			if p.records.Check(a.record) != nil {
				p.forget(a)
				a.end()
				p.server.core.tools.Tasks.CancelAllOf(a.caller)
			}
		}
	}
}

func (p *people) all() []*admitted {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.byToken))
}

func (p *people) forget(a *admitted) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byToken, a.record.TokenDigest)
}

var errOtherDoor = errors.New("the token is valid, but does not open this path")

func (p *people) Refused(endpoint, token, from string) {
	person, err := p.records.Authenticate(token)
	p.records.LogRefusal(team.Refusal{
		Door:   cmp.Or(endpoint, config.DefaultEndpoint),
		From:   from,
		Person: person.Name,
		Cause:  cmp.Or(err, errOtherDoor),
	})
}
