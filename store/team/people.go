package team

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/store"
)

const (
	// A token is this prefix, the ID of its record, and a secret, both in hex.
	tokenPrefix = "xops_"
	secretBytes = 32
	tokenLength = len(tokenPrefix) + 2*idBytes + 2*secretBytes

	maxNameBytes   = 64
	nameStarts     = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	nameCharacters = nameStarts + "._-@"

	maxTokens      = 1000
	revocationRoom = 1 << 10
)

// A Role says what a token opens.
type Role string

const (
	Read    Role = "read"    // the tools of the read side
	Propose Role = "propose" // every tool, and another person approves
	Operate Role = "operate" // every tool, and its own forms
	Approve Role = "approve" // the console, and nothing else
)

// Roles lists them all.
func Roles() []Role { return []Role{Read, Propose, Operate, Approve} }

// A Person is a name with one token. A name has at most two: one for its
// agents, and one that approves.
type Person struct {
	Header
	Name        string    `json:"name"`
	Role        Role      `json:"role"`
	Nodes       []string  `json:"nodes,omitempty"` // globs of IDs and tag:NAME; none means all
	TokenDigest string    `json:"tokenDigest"`
	CreatedAt   time.Time `json:"createdAt"`
	ExpiresAt   time.Time `json:"expiresAt"`
	By          string    `json:"by"`
	revocation
}

// A revocation is the second line of a person's record.
type revocation struct {
	RevokedAt time.Time `json:"revokedAt,omitzero"`
}

// Expired reports whether the token's time is over.
func (p Person) Expired() bool { return !time.Now().Before(p.ExpiresAt) }

func (p Person) revoked() bool { return !p.RevokedAt.IsZero() }

func (p Person) check() error {
	switch {
	case p.revoked():
		return errRevoked(p.Name)
	case p.Expired():
		return fault.New(fault.AuthenticationRequired, "the token of %s has expired; ask an operator for a new one", p.Name)
	}
	return nil
}

func errRevoked(name string) error {
	return fault.New(fault.AuthenticationRequired, "the token of %s was revoked; ask an operator for a new one", name)
}

// personID ignores case, so that OnCall cannot pass for another person than oncall.
func personID(name string, approves bool) string {
	return digest.Of("person", strings.ToLower(name), approves)[:2*idBytes]
}

// CheckName returns an error unless a person can have this name.
func CheckName(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.Trim(name, nameCharacters) != "" || !strings.Contains(nameStarts, name[:1]) {
		return fault.New(fault.InvalidArguments,
			"a name has up to %d ASCII letters, digits and . _ - @, and starts with a letter or a digit", maxNameBytes)
	}
	return nil
}

// AddPerson records p's name, role, nodes and expiry, and returns the new token.
func (t *Team) AddPerson(p Person) (token string, err error) {
	if err := CheckName(p.Name); err != nil {
		return "", err
	}
	unlock, err := t.lock()
	if err != nil {
		return "", err
	}
	defer unlock()

	p.Header = Header{Version: recordVersion, ID: personID(p.Name, p.Role == Approve)}
	p.CreatedAt = time.Now().UTC()
	token = tokenPrefix + p.ID + digest.Random(secretBytes)
	p.TokenDigest = digest.SumString(token)
	if err := t.makeRoomFor(p); err != nil {
		return "", err
	}
	entry := p.entry("person_added", p.By)
	entry.Details += ", until " + p.ExpiresAt.Format(time.RFC3339)
	if err := t.logFirst(entry); err != nil {
		return "", err
	}
	return token, t.people.Create(p.ID, p)
}

// makeRoomFor removes what is left of an earlier token in p's place. The lock is held.
func (t *Team) makeRoomFor(p Person) error {
	if err := t.people.prepare(); err != nil {
		return err
	}
	if others, _ := t.People(); len(others) >= maxTokens {
		return fmt.Errorf("there are %d tokens already; revoke those that have expired", len(others))
	}
	earlier, err := t.people.get(p.ID)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case earlier.check() == nil:
		return fmt.Errorf("%s has a token with the role %s already; revoke it first. "+
			"A name can have approve beside one other role", earlier.Name, earlier.Role)
	}
	if p.Role != Approve {
		if _, err := t.endGrants(p.By, func(g Grant) bool { return g.Person == earlier.Name }); err != nil {
			return err
		}
	}
	return t.people.Remove(p.ID)
}

func (p Person) entry(outcome, by string) store.Entry {
	return store.Entry{
		Tool:       "people",
		Outcome:    outcome,
		Person:     p.Name,
		ApprovedBy: by,
		Route:      routeOperator,
		Details:    fmt.Sprintf("role %s, on %s", p.Role, NodeList(p.Nodes)),
	}
}

// HasPeople reports whether anybody has ever been added.
func (t *Team) HasPeople() bool {
	_, err := os.Stat(t.people.Dir)
	return err == nil
}

// People returns the tokens that have not been revoked, by name. Its error names
// the records that cannot be read, and comes beside the others.
func (t *Team) People() ([]Person, error) {
	people, unreadable := t.people.all()
	people = slices.DeleteFunc(people, Person.revoked)
	order.Sort(people, func(a, b Person) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Role, b.Role))
	})
	return people, unreadable
}

// Revoke ends the tokens of a name, and the grants that it has or gave. It
// returns what it has ended, also beside an error.
func (t *Team) Revoke(name, by string) (tokens []Person, grants []Grant, err error) {
	unlock, err := t.lock()
	if err != nil {
		return nil, nil, err
	}
	defer unlock()

	var problems error
	for _, approves := range []bool{false, true} {
		p, err := t.people.get(personID(name, approves))
		if errors.Is(err, fs.ErrNotExist) || p.revoked() {
			continue
		}
		if err == nil {
			err = t.people.Append(p.ID, revocation{RevokedAt: time.Now().UTC()})
		}
		if err == nil {
			tokens = append(tokens, p)
			err = t.logAfter(p.entry("person_revoked", by))
		}
		problems = errors.Join(problems, err)
	}
	if tokens == nil {
		return nil, nil, cmp.Or(problems, errNobody(name))
	}
	grants, err = t.endGrants(by, func(g Grant) bool {
		return strings.EqualFold(g.Person, name) || strings.EqualFold(g.By, name)
	})
	return tokens, grants, errors.Join(problems, err)
}

func errNobody(name string) error {
	return fault.New(fault.AuthenticationRequired, "nobody called %.64q has such a token; see `xops people list`", name)
}

// IsToken reports whether a secret has the shape of a person's token.
func IsToken(secret string) bool {
	return len(secret) == tokenLength && strings.HasPrefix(secret, tokenPrefix)
}

// ErrUnknownToken refuses a token that nobody was given.
var ErrUnknownToken = fault.New(fault.AuthenticationRequired, "the token is not known")

// Authenticate returns the holder of a token. If that is revoked or has expired,
// the person comes beside the error, for the log.
func (t *Team) Authenticate(token string) (Person, error) {
	if !IsToken(token) {
		return Person{}, ErrUnknownToken
	}
	p, err := t.people.get(token[len(tokenPrefix):][:2*idBytes])
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Person{}, errUnreadable(err)
	}
	if subtle.ConstantTimeCompare([]byte(digest.SumString(token)), []byte(p.TokenDigest)) != 1 {
		return Person{}, ErrUnknownToken
	}
	return p, p.check()
}

// Agent returns the valid token with which a name calls tools.
func (t *Team) Agent(name string) (Person, error) { return t.valid(personID(name, false), name) }

// Check returns nil if p's very token is still valid.
func (t *Team) Check(p Person) error {
	now, err := t.valid(p.ID, p.Name)
	if err == nil && now.TokenDigest != p.TokenDigest {
		return errRevoked(p.Name)
	}
	return err
}

func (t *Team) valid(id, name string) (Person, error) {
	p, err := t.people.get(id)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Person{}, errNobody(name)
	case err != nil:
		return Person{}, errUnreadable(err)
	}
	return p, p.check()
}

func errUnreadable(cause error) error {
	return fault.New(fault.AuthenticationRequired, "the token cannot be checked (%w); an operator must repair that", cause)
}
