package console

import (
	"testing"
	"testing/synctest"
	"time"

	"xops/policy/gate"
)

func TestASessionEndsWhenIdleAndWhenOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := sessions{byKey: map[string]*session{}}
		busy, refreshing := all.begin(gate.LocalOperator("bob")), all.begin(gate.LocalOperator("bob"))
		for age := time.Duration(0); age <= sessionLifetime; age += 10 * time.Minute {
			if got, want := all.find(busy, true) != nil, age < sessionLifetime; got != want {
				t.Errorf("after %s a session in use is live: %t, want %t", age, got, want)
			}
			if got, want := all.find(refreshing, false) != nil, age < sessionIdleTime; got != want {
				t.Errorf("after %s a session that only refreshes is live: %t, want %t", age, got, want)
			}
			time.Sleep(10 * time.Minute)
		}
	})
}

func TestOnePersonsSessionsAreBoundedAndEndNobodyElses(t *testing.T) {
	all := sessions{byKey: map[string]*session{}}
	carol := all.begin(gate.LocalOperator("carol"))
	for range 3 * maxSessions {
		all.begin(gate.LocalOperator("bob"))
	}
	if len(all.byKey) != maxSessions+1 || all.find(carol, true) == nil {
		t.Errorf("%d sessions are left, want carol's and %d of bob's", len(all.byKey), maxSessions)
	}
}

func TestTheCookieIsAsNarrowAsItsAddressAllows(t *testing.T) {
	for address, want := range map[string]string{
		"http://127.0.0.1:8081":       "xops_session=v; Path=/; Max-Age=28800; HttpOnly; SameSite=Lax",
		"https://ops.example":         "__Host-xops_session=v; Path=/; Max-Age=28800; HttpOnly; Secure; SameSite=Lax",
		"https://ops.example/console": "__Secure-xops_session=v; Path=/console; Max-Age=28800; HttpOnly; Secure; SameSite=Lax",
	} {
		var c Console
		c.origin, c.prefix, _ = splitURL(address)
		if got := c.cookie("v").String(); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}
