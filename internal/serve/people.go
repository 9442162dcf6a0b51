package serve

import (
	"cmp"
	"context"
	"errors"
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
// used has an MCP server, and a goroutine that watches its record.
type people struct {
	records *team.Team
	server  *server
	stopped context.Context // ends the watching; set before the door serves

	mu      sync.Mutex
	byToken map[string]*front.Person // by its digest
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
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byToken[person.TokenDigest] == nil {
		p.byToken[person.TokenDigest] = p.open(person, endpoint)
	}
	return p.byToken[person.TokenDigest]
}

// open serves the tools of a role to a person. No reload changes those.
func (p *people) open(person team.Person, endpoint *gate.Endpoint) *front.Person {
	caller := gate.Caller{Endpoint: endpoint.Name, Person: person.Name}
	list, instructions := p.server.core.tools.BindFor(caller, tools.Catalog(true), endpoint)
	own := mcp.NewServer(mcp.Info{Name: serverName, Version: p.server.Version, Endpoint: caller.Key(), Instructions: instructions})
	own.SetTools(list)

	valid, end := context.WithCancel(context.Background())
	go func() {
		if p.awaitRevocation(person) {
			p.forget(person)
			end()
			p.server.core.tools.Tasks.CancelAllOf(caller)
		}
	}()
	return &front.Person{Name: caller.Key(), Server: own, Valid: valid}
}

// awaitRevocation reports true once the token is no longer valid, and false if the service stops first.
func (p *people) awaitRevocation(person team.Person) bool {
	ticker := time.NewTicker(revocationCheck)
	defer ticker.Stop()
	for p.records.Check(person) == nil {
		select {
		case <-ticker.C:
		case <-p.stopped.Done():
			return false
		}
	}
	return true
}

func (p *people) forget(person team.Person) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byToken, person.TokenDigest)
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
