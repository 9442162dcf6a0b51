package team

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/store"
)

func newTeam(t *testing.T) (team *Team, log string) {
	dir := t.TempDir()
	log = filepath.Join(dir, "audit.log")
	return New(filepath.Join(dir, "team"), store.NewAudit(log, store.DefaultRotateBytes)), log
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func add(t *testing.T, team *Team, name string, role Role) string {
	t.Helper()
	token, err := team.AddPerson(Person{Name: name, Role: role, ExpiresAt: time.Now().Add(time.Hour)})
	check(t, err)
	return token
}

func plant(t *testing.T, records store.Records, id, content string) (path string) {
	t.Helper()
	check(t, store.MakeDir(records.Dir))
	path = filepath.Join(records.Dir, id+".json")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// aliceID is the ID of the record of alice's agents in every release.
const aliceID = "1ad2847309963108"

func TestVersion1RecordsOpen(t *testing.T) {
	team, _ := newTeam(t)
	synctest.Test(t, func(t *testing.T) { // whose clock starts with the year 2000
		const times = `"createdAt":"2000-01-01T00:00:00Z","expiresAt":"2000-01-01T01:00:00Z","by":"ops"}` + "\n"
		token := "xops_" + aliceID + strings.Repeat("0", 64)
		alice := `{"version":1,"id":"` + aliceID + `","name":"alice","role":"propose","nodes":["tag:web"],` +
			`"tokenDigest":"` + digest.SumString(token) + `",` + times
		plant(t, team.people.Records, aliceID, alice)
		plant(t, team.grants.Records, "a1",
			`{"version":1,"id":"a1","person":"alice","nodes":["web"],"scope":{"kind":"command","words":["touch","a b"]},"fromForm":true,`+times)
		plant(t, team.freezes.Records, "f1",
			`{"version":1,"id":"f1","nodes":["db"],"reason":"why","createdAt":"2000-01-01T00:00:00Z","by":"ops"}`+"\n")

		byToken, err := team.Authenticate(token)
		check(t, err)
		byName, err := team.Agent("alice")
		check(t, err)
		if !reflect.DeepEqual(byToken, byName) || byName.Role != Propose || byName.Nodes[0] != "tag:web" {
			t.Errorf("got %+v by token and %+v by name, want alice", byToken, byName)
		}
		if grants, err := team.Grants(); len(grants) != 1 || grants[0].Scope.String() != "the command touch 'a b'" || !grants[0].FromForm {
			t.Errorf("got %+v and %v, want the grant", grants, err)
		}
		if freezes, err := team.Freezes(); len(freezes) != 1 || freezes[0].Nodes[0] != "db" || freezes[0].Reason != "why" {
			t.Errorf("got %+v and %v, want the freeze", freezes, err)
		}
		plant(t, team.people.Records, aliceID, alice+`{"revokedAt":"2000-01-01T00:00:00Z"}`+"\n")
		if _, err := team.Authenticate(token); err == nil {
			t.Error("a revoked token is valid")
		}
	})
}

func TestARecordOfAnUnknownVersionOpensNothingAndStays(t *testing.T) {
	team, _ := newTeam(t)
	token := add(t, team, "alice", Operate)
	record, err := team.people.Read(aliceID)
	check(t, err)
	later := strings.Replace(string(record), `"version":1`, `"version":2`, 1)
	path := plant(t, team.people.Records, aliceID, later)

	_, authenticating := team.Authenticate(token)
	_, adding := team.AddPerson(Person{Name: "alice", Role: Read})
	_, _, revoking := team.Revoke("alice", "ops")
	_, listing := team.People()
	for _, err := range []error{authenticating, adding, revoking, listing} {
		if err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want an error that names %s", err, path)
		}
	}
	if got, _ := os.ReadFile(path); string(got) != later {
		t.Errorf("the record became %q, want %q", got, later)
	}
}

func TestOnlyTheWholeTokenIsValid(t *testing.T) {
	team, _ := newTeam(t)
	agent, approver := add(t, team, "alice", Operate), add(t, team, "alice", Approve)
	idEnd := len(tokenPrefix) + 2*idBytes
	for _, token := range []string{
		"", agent[:idEnd], agent + "0", strings.ToUpper(agent), digest.SumString(agent),
		approver[:idEnd] + agent[idEnd:], tokenPrefix + strings.Repeat("/", tokenLength-len(tokenPrefix)),
	} {
		if p, err := team.Authenticate(token); err != ErrUnknownToken || p.Name != "" {
			t.Errorf("%q: got %+v and %v, want an unknown token", token, p, err)
		}
	}
	if runtime.GOOS != "windows" {
		check(t, os.Chmod(team.people.Dir, 0o777))
		if _, err := team.Authenticate(agent); err == nil {
			t.Error("a record that others could have written is valid")
		}
	}
}

func TestWithTheLogBrokenRightsOnlyNarrow(t *testing.T) {
	team, log := newTeam(t)
	token := add(t, team, "alice", Operate)
	check(t, os.Remove(log))
	check(t, os.Mkdir(log, 0o700))

	_, adding := team.AddPerson(Person{Name: "bob", Role: Read})
	_, granting := team.AddGrant(Grant{Endpoint: "default"}, time.Hour)
	_, _, revoking := team.Revoke("alice", "ops")
	freezing := team.Freeze(nil, "why", "ops")
	freezes, _ := team.Freezes()
	for _, err := range []error{adding, granting, revoking, freezing, team.Lift(freezes[0].ID, "ops")} {
		if !fault.Is(err, fault.AuditUnavailable) {
			t.Errorf("got %v, want audit_unavailable", err)
		}
	}
	people, _ := team.People()
	grants, _ := team.Grants()
	freezes, _ = team.Freezes()
	if _, err := team.Authenticate(token); err == nil || len(people)+len(grants) > 0 || len(freezes) != 1 {
		t.Errorf("got %+v, %+v and %+v, want only the freeze", people, grants, freezes)
	}
}

func TestRefusalsThatGotNoLineAreCountedInTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r refusals
		for range refusalsPerPeriod + 7 {
			r.admit()
		}
		time.Sleep(refusalPeriod)
		if note, admitted := r.admit(); !admitted || !strings.Contains(note, "7 more") {
			t.Errorf("got %q and %t, want a line that counts 7", note, admitted)
		}
	})
}
