package mcp

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/strictjson"
)

const (
	formTimeout = 2 * time.Minute
	// maxSpent bounds the answers that are taken within one formTimeout.
	maxSpent = 1 << 16

	// The field is required because Codex accepts a form without fields unseen.
	formSchema = `{"type":"object","properties":{"approved":{"type":"boolean","title":"Approve","default":false}},"required":["approved"]}`
)

// ErrInputRequired ends the round of a modern call that asks for approval. The
// client then repeats the call with the answer.
var ErrInputRequired = errors.New("mcp: input required")

// A Form asks the client's user to approve one operation.
type Form struct {
	Message     string // what the user reads
	Binding     string // a digest of all that the approval is for
	OperationID string // comes back from [Call.ResumedOperation]
}

// An Answer is what came of a form.
type Answer int

const (
	NotApproved Answer = iota // declined, dismissed, late or replayed
	Approved
	NoForms // the client cannot show a form, so nobody was asked
)

const changedNotice = "The operation changed while the form was open. Review it again.\n\n"

// Ask shows the user a form with one box to tick.
//
// The tool must return any error unchanged: in the modern era the first round
// ends with [ErrInputRequired], and the tool runs again from its start. If that
// run gives another binding, a yes counts for nothing and Ask shows a fresh form.
func (c *Call) Ask(ctx context.Context, form Form) (Answer, error) {
	binding := digest.Of(c.server.info.Endpoint, c.tool.name, form.Binding)
	if a := c.answer; a != nil {
		c.answer = nil
		if a.approved && a.binding == binding {
			return Approved, nil
		}
		if !a.approved || !c.peer.forms {
			return NotApproved, nil
		}
		form.Message = changedNotice + form.Message
	}
	switch {
	case !c.peer.forms:
		return NoForms, nil
	case c.peer.modern():
		state := fmt.Sprintf("%s.%d.%s.%x.%x", digest.Random(16), c.server.age()+formTimeout, binding, c.tool.name, form.OperationID)
		c.question = fmt.Appendf(nil, `"resultType":"input_required","requestState":"%s","inputRequests":{"approval":`+
			`{"method":"elicitation/create","params":{"mode":"form","message":%s,"requestedSchema":%s}}}`,
			c.server.sign(state), encode(form.Message), formSchema)
		return NotApproved, ErrInputRequired
	case c.link.send == nil:
		return NoForms, nil
	}
	approved, err := c.elicit(ctx, form.Message)
	if !approved {
		return NotApproved, err
	}
	return Approved, nil
}

// ResumedOperation returns the OperationID of the form that this call answers. It
// is "" for a first call, and for a state that is replayed or has expired.
func (c *Call) ResumedOperation() string { return c.resumed }

// Confirm is Ask with its answer as two booleans.
func (c *Call) Confirm(ctx context.Context, message, binding string) (approved, asked bool, err error) {
	answer, err := c.Ask(ctx, Form{Message: message, Binding: binding})
	return answer == Approved, answer != NoForms, err
}

// elicit sends a legacy form on the call's own stream and awaits the answer.
func (c *Call) elicit(ctx context.Context, message string) (approved bool, err error) {
	s, id := c.server, encode(digest.Random(16))
	key, reply := exchangeKey{c.link.session, idKey(id)}, make(chan strictjson.Value, 1)
	s.mu.Lock()
	s.forms[key] = reply
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.forms, key)
	}()

	deadline := time.NewTimer(formTimeout)
	defer deadline.Stop()
	form := fmt.Appendf(nil, `,"method":"elicitation/create","params":{"message":%s,"requestedSchema":%s}}`, encode(message), formSchema)
	if c.link.send(frame{openID, id, form}) != nil {
		return false, nil
	}
	select {
	case result := <-reply:
		approved, _ = readAnswer(result)
		return approved, nil
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-deadline.C:
	case <-c.link.gone.Done():
	case <-c.link.revoked:
	}
	c.link.send(cancelFrame(id))
	return false, err
}

func readAnswer(result strictjson.Value) (approved, wellFormed bool) {
	var action, content, box strictjson.Value
	if result.Pick([]string{"action", "content"}, &action, &content) != nil || content.Pick([]string{"approved"}, &box) != nil {
		return false, false
	}
	a := action.Text()
	return a == "accept" && box.IsTrue(), a == "accept" || a == "decline" || a == "cancel"
}

// An answer came back with a state that this server signed.
type answer struct {
	binding  string
	approved bool
}

// takeAnswer spends the state of a repeated modern call, whatever the answer
// is. Without a state, inputResponses count for nothing.
func (c *Call) takeAnswer() *rpcError {
	p := &c.request.params
	if !c.peer.modern() || p.requestState.IsNull() {
		return nil
	}
	signed := p.requestState.Text()
	state := signed[:max(strings.LastIndexByte(signed, '.'), 0)]
	if !hmac.Equal([]byte(signed), []byte(c.server.sign(state))) {
		return failed(codeInvalidParams, "requestState is not from this endpoint, or is from before a restart; nothing ran, so call again without it")
	}
	parts := strings.Split(state, ".")
	expiry, _ := strconv.ParseInt(parts[1], 10, 64)
	// The clock is read last, for a nonce is forgotten only after it has expired.
	fresh := c.server.spent.add(parts[0]) && c.server.age() < time.Duration(expiry)
	fresh = fresh && parts[3] == hex.EncodeToString([]byte(c.tool.name))
	if fresh {
		id, _ := hex.DecodeString(parts[4])
		c.resumed = string(id)
	}

	var result strictjson.Value
	err := p.inputResponses.Pick([]string{"approval"}, &result)
	if err == nil && result == nil && (p.inputResponses.IsNull() || p.inputResponses.IsObject()) {
		return nil // Confirm asks again
	}
	approved, wellFormed := readAnswer(result)
	if err != nil || !wellFormed {
		return failed(codeInvalidParams, "inputResponses.approval needs an action of accept, decline or cancel; nothing ran, so call again without it")
	}
	c.answer = &answer{parts[2], approved && fresh}
	return nil
}

// age is the clock for expiry. Were it the time of day, setting that back would
// revive a state whose nonce has been forgotten.
func (s *Server) age() time.Duration { return time.Since(s.started) }

// sign uses a key that dies with the process, as the list of spent nonces does.
func (s *Server) sign(state string) string {
	mac := hmac.New(sha256.New, s.stateKey)
	mac.Write([]byte(state))
	return fmt.Sprintf("%s.%x", state, mac.Sum(nil))
}

// nonces remembers each nonce for at least formTimeout.
type nonces struct {
	mu           sync.Mutex
	recent, past map[string]bool
	since        time.Time
}

// add reports whether the nonce is new. When there is no room, none is.
func (n *nonces) add(nonce string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.since) > formTimeout {
		n.past, n.recent, n.since = n.recent, map[string]bool{}, time.Now()
	}
	if n.recent[nonce] || n.past[nonce] || len(n.recent) >= maxSpent {
		return false
	}
	n.recent[strings.Clone(nonce)] = true
	return true
}
