package mcp

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	yes        = `{"action":"accept","content":{"approved":true}}`
	approved   = "approved=true asked=true"
	unapproved = "approved=false asked=true"
)

func answering(state, answer string) string {
	return fmt.Sprintf(`"requestState":%q,"inputResponses":{"approval":%s},`, state, answer)
}

// confirm calls the change tool and answers its form as p's era demands.
func (p *pipe) confirm(answer string) wire {
	p.t.Helper()
	form := p.call("change", "reboot")
	contains(p.t, form.raw, `"method":"elicitation/create"`, `"message":"Run reboot?"`, `"required":["approved"]`)
	if form.Result.ResultType == "input_required" {
		return p.call("change", "reboot", answering(form.Result.RequestState, answer))
	}
	p.send(`{"jsonrpc":"2.0","id":%s,"result":%s}`, form.ID, answer)
	return p.read()
}

func TestOnlyATickedBoxApproves(t *testing.T) {
	inEra(t, offeredVersions[:3], func(t *testing.T, p *pipe) {
		for _, answer := range []string{
			`{"action":"accept"}`, `{"action":"accept","content":{}}`, `{"action":"accept","content":{"approved":false}}`,
			`{"action":"accept","content":{"approved":"true"}}`, `{"action":"accept","content":{"approved":1}}`,
			`{"action":"decline","content":{"approved":true}}`, `{"action":"cancel"}`,
		} {
			equal(t, p.confirm(answer).text(), unapproved)
		}
		for _, answer := range []string{`true`, `{"content":{"approved":true}}`, `{"action":"accept","content":{"Approved":true}}`} {
			got := p.confirm(answer)
			equal(t, got.text() == unapproved || got.Error.Code == codeInvalidParams, true)
		}
		equal(t, p.changes.Load(), 0)
		equal(t, p.confirm(yes).text(), approved)
	})
}

func TestClientWithoutFormsIsNotAsked(t *testing.T) {
	for _, version := range bothEras {
		for _, capabilities := range []string{`{}`, `{"elicitation":null}`, `{"elicitation":{"url":{}}}`} {
			p := dial(t, newFixture("e"), StdioOptions{}).greet(version, capabilities)
			equal(t, p.call("change", "").text(), "approved=false asked=false")
		}
		equal(t, dial(t, newFixture("e"), StdioOptions{}).greet(version, `{"elicitation":{"form":{},"url":{}}}`).confirm(yes).text(), approved)
	}
}

func TestFormThatIsNeverAnsweredIsWithdrawn(t *testing.T) {
	inEra(t, legacyEra, func(t *testing.T, p *pipe) {
		start, form := time.Now(), p.call("change", "")
		contains(t, p.read().raw, `"method":"notifications/cancelled","params":{"requestId":`+string(form.ID))
		equal(t, p.read().text(), unapproved)
		equal(t, time.Since(start), 2*time.Minute)
		p.send(`{"jsonrpc":"2.0","id":%s,"result":%s}`, form.ID, yes)
		p.quiet()
		equal(t, len(p.forms)+len(p.calls)+int(p.changes.Load()), 0)
	})
}

func TestAnswerCountsForItsOwnFormOnly(t *testing.T) {
	inEra(t, legacyEra, func(t *testing.T, p *pipe) {
		p.start(1, "change", "first")
		first := p.read()
		second := p.call("change", "second")
		dial(t, p.fixture, StdioOptions{}).send(`{"jsonrpc":"2.0","id":%s,"result":%s}`, first.ID, yes)
		p.send(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no forms"}}`, second.ID)
		equal(t, p.read().text(), unapproved)
		p.cancel(1)
		contains(t, p.read().raw, `"requestId":`+string(first.ID))
		p.quiet()
		equal(t, p.changes.Load(), 0)
	})
}

func TestStateIsBoundExpiresAndIsSpentOnce(t *testing.T) {
	inEra(t, modernEra, func(t *testing.T, p *pipe) {
		ask := func() string { return p.call("change", "a").Result.RequestState }
		equal(t, p.call("change", "b", answering(ask(), yes)).Result.ResultType, "input_required")
		equal(t, p.call("other_change", "a", answering(ask(), yes)).text(), unapproved)
		equal(t, p.call("change", "a", `"inputResponses":{"approval":`+yes+`},`).Result.ResultType, "input_required")
		equal(t, p.call("change", "a", fmt.Sprintf(`"requestState":%q,`, ask())).Result.ResultType, "input_required")

		state := ask()
		payload, signature, _ := strings.Cut(state, ".")
		otherPayload, _, _ := strings.Cut(ask(), ".")
		for _, forged := range []string{"", ".", state + "0", "0" + state, otherPayload + "." + signature, payload, payload + "."} {
			equal(t, p.call("change", "a", answering(forged, yes)).Error.Code, codeInvalidParams)
		}
		for _, elsewhere := range []string{"other endpoint", "e" /* after a restart */} {
			q := dial(t, newFixture(elsewhere), StdioOptions{}).greet(modernVersion)
			equal(t, q.call("change", "a", answering(state, yes)).Error.Code, codeInvalidParams)
		}
		equal(t, p.call("change", "a", answering(state, `{"action":"decline"}`)).text(), unapproved)
		equal(t, p.call("change", "a", answering(state, yes)).text(), unapproved)

		state = ask()
		time.Sleep(2 * time.Minute)
		equal(t, p.call("change", "a", answering(state, yes)).text(), unapproved)
		equal(t, p.changes.Load(), 0)

		state = ask()
		for range 30 { // across several turns of the spent list
			p.call("change", "a", answering(state, yes))
			time.Sleep(17 * time.Second)
		}
		equal(t, p.changes.Load(), 1)
	})
}

func TestRacingAnswersApproveOnce(t *testing.T) {
	p := dial(t, newFixture("e"), StdioOptions{}).greet(modernVersion)
	again := answering(p.call("change", "a").Result.RequestState, yes)
	var racers []*pipe
	for range 50 {
		q := dial(t, p.fixture, StdioOptions{}).greet(modernVersion)
		racers = append(racers, q)
		go q.start(1, "change", "a", again)
	}
	for _, q := range racers {
		q.read()
	}
	equal(t, p.changes.Load(), 1)
}

// Dropping the capability in the second round must not turn a refusal into
// "not asked", for which a fallback may allow the call.
func TestDeclinedFormStaysAsked(t *testing.T) {
	inEra(t, modernEra, func(t *testing.T, p *pipe) {
		state := p.call("change", "a").Result.RequestState
		equal(t, p.greet(modernVersion, "{}").call("change", "a", answering(state, `{"action":"decline"}`)).text(), unapproved)
	})
}

func TestFullSpentListFailsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n nonceSet
		for i := range maxSpent {
			equal(t, n.add(fmt.Sprint(i)), true)
		}
		equal(t, n.add("new"), false)
		time.Sleep(formTimeout + 1)
		equal(t, n.add("new"), true)
		equal(t, n.add("0"), false)
	})
}

func TestYesToAChangedOperationAsksAgain(t *testing.T) {
	inEra(t, modernEra, func(t *testing.T, p *pipe) {
		ask := func() string { return p.call("change", "a").Result.RequestState }
		second := p.call("change", "b", answering(ask(), yes))
		contains(t, second.raw, `"message":"The operation changed while the form was open.`, `Run b?"`)
		equal(t, p.call("change", "b", answering(ask(), `{"action":"decline"}`)).text(), unapproved)
		equal(t, p.changes.Load(), 0)
		equal(t, p.call("change", "b", answering(second.Result.RequestState, yes)).text(), approved)

		state := ask()
		equal(t, p.greet(modernVersion, "{}").call("change", "b", answering(state, yes)).text(), unapproved)
	})
}

func TestOperationKeepsItsIDAcrossAFormOnce(t *testing.T) {
	inEra(t, modernEra, func(t *testing.T, p *pipe) {
		ask := func() string { return p.call("change", "a").Result.RequestState }
		resumedBy := func(tool, state, answer string) string {
			p.call(tool, "a", answering(state, answer))
			return *p.resumed.Load()
		}
		state := ask()
		equal(t, *p.resumed.Load(), "")
		equal(t, resumedBy("change", state, yes), "op.a")
		equal(t, resumedBy("change", state, yes), "")
		equal(t, resumedBy("change", ask(), `{"action":"decline"}`), "op.a")
		equal(t, resumedBy("other_change", ask(), yes), "")
		state = ask()
		time.Sleep(formTimeout)
		equal(t, resumedBy("change", state, yes), "")
	})
}

func TestOnlyAPersonsNoDeclines(t *testing.T) {
	for _, c := range []struct {
		response string
		after    time.Duration
		want     Answer
	}{
		{`{"action":"accept","content":{"approved":false}}`, 0, Declined},
		{`{"action":"accept","content":{"approved":false,"alsoFor30Minutes":true}}`, 0, Declined},
		{`{"action":"decline"}`, readingTime, Declined},
		{`{"action":"decline"}`, readingTime - time.Millisecond, NotApproved},
		{`{"action":"cancel"}`, time.Minute, NotApproved},
		{`{"action":"accept","content":{"alsoFor30Minutes":true}}`, time.Minute, NotApproved},
		{`{"action":"accept","content":{"approved":true,"alsoFor30Minutes":"true"}}`, 0, Approved},
		{`{"action":"accept","content":{"approved":true,"alsoFor30Minutes":true}}`, 0, ApprovedWithOffer},
	} {
		inEra(t, bothEras, func(t *testing.T, p *pipe) {
			var got Answer
			p.SetTools([]*Tool{NewTool("ask", "", Hints{}, func(ctx context.Context, call *Call, _ textArgs) (_ any, err error) {
				got, err = call.Ask(ctx, Form{Message: "Run?", Offer: `a "quoted" 100% offer`})
				return struct{}{}, err
			})})
			form := p.call("ask", "")
			contains(t, form.raw, `"description":"a \"quoted\" 100% offer"`)
			time.Sleep(c.after)
			if form.Result.ResultType == "input_required" {
				p.call("ask", "", answering(form.Result.RequestState, c.response))
			} else {
				p.send(`{"jsonrpc":"2.0","id":%s,"result":%s}`, form.ID, c.response)
				p.read()
			}
			if got != c.want {
				t.Errorf("%s after %s: got answer %d, want %d", c.response, c.after, got, c.want)
			}
		})
	}
}
