package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/strictjson"
)

const (
	// formTimeout is how long a user has to answer.
	formTimeout = 2 * time.Minute

	// readingTime is the least that a person needs for a form. A quicker decline
	// comes from a client that has shown nothing.
	readingTime = time.Second

	formMethod = "elicitation/create"
	// formSchema has a required field because Codex accepts a form without fields unseen.
	formSchema = `{
		"type": "object",
		"properties": {"approved": {"type": "boolean", "title": "Approve", "default": false}%s},
		"required": ["approved"]
	}`
	offerField  = "alsoFor30Minutes"
	offerSchema = `, "` + offerField + `": {"type": "boolean", "title": "Approve also for 30 minutes", "description": %s, "default": false}`

	changedNotice = "The operation changed while the form was open. Review it again.\n\n"
)

// A Form asks the client's user to approve one operation.
type Form struct {
	Message     string // what the user reads
	Offer       string // if set, a second box allows this for 30 minutes
	Binding     string // stands for all that the approval is for
	OperationID string // comes back from [Call.ResumedOperation]
}

func (f Form) schema() json.RawMessage {
	var offer string
	if f.Offer != "" {
		offer = fmt.Sprintf(offerSchema, encode(f.Offer))
	}
	return fmt.Appendf(nil, formSchema, offer)
}

// An Answer is what came of a form.
type Answer int

const (
	NotApproved Answer = iota // dismissed, late or replayed
	Approved
	NoForms           // the client cannot show a form, so nobody was asked
	Declined          // a person said no
	ApprovedWithOffer // both boxes are ticked
)

func (a Answer) approves() bool { return a == Approved || a == ApprovedWithOffer }

// ErrInputRequired ends the round of a modern call that asks for approval. The
// client then repeats the call with the answer.
var ErrInputRequired = errors.New("mcp: input required")

// Ask shows the user a form with a box to tick.
//
// The tool must return any error unchanged: in the modern era the first round
// ends with [ErrInputRequired], and the tool runs again from its start. If that
// run gives another binding, a yes counts for nothing and Ask shows a fresh form.
func (c *Call) Ask(ctx context.Context, form Form) (Answer, error) {
	switch {
	case c.resumed != nil && c.resumed.hasAnswer:
		return c.useAnswer(form)
	case !c.profile.hasForms:
		return NoForms, nil
	case c.profile.modern():
		return NotApproved, c.endWithForm(form)
	case c.conn.stream == nil:
		return NoForms, nil
	}
	return c.askAndWait(ctx, form)
}

type formParams struct {
	Mode    string          `json:"mode,omitempty"` // which not every legacy revision has
	Message string          `json:"message"`
	Schema  json.RawMessage `json:"requestedSchema"`
}

// readAnswer reads the result of a form that was open for some time. Only an
// accepted form with a ticked box approves.
func readAnswer(result strictjson.Value, open time.Duration) (answer Answer, wellFormed bool) {
	members := result.Members()
	content := members["content"].Members()
	if members.CheckSpelling("action", "content") != nil || content.CheckSpelling("approved", offerField) != nil {
		return NotApproved, false
	}
	action := members["action"].Text()
	approved := content["approved"]
	switch {
	case action == "accept" && approved.IsTrue() && content[offerField].IsTrue():
		return ApprovedWithOffer, true
	case action == "accept" && approved.IsTrue():
		return Approved, true
	case action == "accept" && approved.IsBool(), action == "decline" && open >= readingTime:
		return Declined, true
	}
	return NotApproved, action == "accept" || action == "decline" || action == "cancel"
}

// The legacy era: the call sends the form on its own stream, and waits.

func (c *Call) askAndWait(ctx context.Context, form Form) (Answer, error) {
	id := encode(digest.Random(nonceBytes))
	key := c.conn.keyOf(id)
	results := c.server.addForm(key)
	defer c.server.removeForm(key)
	deadline := time.NewTimer(formTimeout)
	defer deadline.Stop()

	params := formParams{Message: form.Message, Schema: form.schema()}
	if err := c.conn.stream.send(requestMessage(id, formMethod, params)); err != nil {
		return NotApproved, nil
	}
	shown := time.Now()
	var err error
	select {
	case result := <-results:
		answer, _ := readAnswer(result, time.Since(shown))
		return answer, nil
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-deadline.C:
	case <-c.conn.gone.Done():
	case <-c.conn.revoked:
	}
	c.conn.stream.send(cancelMessage(id)) // takes the form off the user's screen
	return NotApproved, err
}

func (s *Server) addForm(key requestKey) <-chan strictjson.Value {
	results := make(chan strictjson.Value, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forms[key] = results
	return results
}

func (s *Server) removeForm(key requestKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.forms, key)
}

// deliverAnswer passes on the first response to a form, and no other.
func (s *Server) deliverAnswer(key requestKey, result strictjson.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if results := s.forms[key]; results != nil {
		delete(s.forms, key)
		results <- result
	}
}

// The modern era: the call ends with the form and a signed state, and the client
// repeats the call with that state and the answer.

// approvalInput names our form in inputRequests and inputResponses.
const approvalInput = "approval"

// inputRequired is the part of a result that asks for a form.
type inputRequired struct {
	RequestState  string                  `json:"requestState"`
	InputRequests map[string]inputRequest `json:"inputRequests"`
}

type inputRequest struct {
	Method string     `json:"method"`
	Params formParams `json:"params"`
}

// A resumption is what a repeated call brought back.
type resumption struct {
	state     formState // zero if it was replayed, had expired or is another tool's
	hasAnswer bool      // until Ask has used it
	answer    Answer
}

var (
	errForeignState = failed(codeInvalidParams,
		"requestState is not from this endpoint, or is from before a restart; nothing ran, so call again without it")
	errBadAnswer = failed(codeInvalidParams,
		"inputResponses.approval needs an action of accept, decline or cancel; nothing ran, so call again without it")
)

// endWithForm prepares the result that asks, and returns [ErrInputRequired].
func (c *Call) endWithForm(form Form) error {
	state := formState{Tool: c.tool.listing.Name, Binding: c.bindingOf(form), OperationID: form.OperationID}
	params := formParams{Mode: "form", Message: form.Message, Schema: form.schema()}
	c.question = &inputRequired{
		RequestState:  c.server.states.issue(state),
		InputRequests: map[string]inputRequest{approvalInput: {Method: formMethod, Params: params}},
	}
	return ErrInputRequired
}

func (c *Call) bindingOf(form Form) string {
	return digest.Of(c.server.endpoint, c.tool.listing.Name, form.Binding, form.Offer)
}

// resume spends the state of a repeated call before its tool runs, whatever the
// answer is. Without a state, inputResponses count for nothing.
func (c *Call) resume(params strictjson.Object) *rpcError {
	if !c.profile.modern() || params["requestState"].IsNull() {
		return nil
	}
	state, genuine := c.server.states.verify(params["requestState"].Text())
	if !genuine {
		return errForeignState
	}
	fresh := c.server.states.spend(state)
	resumed, err := readInputResponses(params["inputResponses"], c.server.states.sinceIssue(state))
	if err != nil {
		return err
	}
	if fresh && state.Tool == c.tool.listing.Name {
		resumed.state = state
	} else if resumed.answer.approves() {
		resumed.answer = NotApproved
	}
	c.resumed = &resumed
	return nil
}

func readInputResponses(value strictjson.Value, open time.Duration) (resumption, *rpcError) {
	if value.IsNull() {
		return resumption{}, nil
	}
	responses := value.Members()
	if !value.IsObject() || responses.CheckSpelling(approvalInput) != nil {
		return resumption{}, errBadAnswer
	}
	if responses[approvalInput] == nil {
		return resumption{}, nil
	}
	answer, wellFormed := readAnswer(responses[approvalInput], open)
	if !wellFormed {
		return resumption{}, errBadAnswer
	}
	return resumption{hasAnswer: true, answer: answer}, nil
}

// useAnswer never gives NoForms: this user was asked, and a client must not reach
// the fallback for those without forms by dropping the capability now.
func (c *Call) useAnswer(form Form) (Answer, error) {
	c.resumed.hasAnswer = false
	switch {
	case !c.resumed.answer.approves(), c.resumed.state.Binding == c.bindingOf(form):
		return c.resumed.answer, nil
	case !c.profile.hasForms:
		return NotApproved, nil
	}
	form.Message = changedNotice + form.Message
	return NotApproved, c.endWithForm(form)
}

// ResumedOperation returns the OperationID of the form that this call answers. It
// is "" for a first call, and for a state that is replayed or has expired.
func (c *Call) ResumedOperation() string {
	if c.resumed == nil {
		return ""
	}
	return c.resumed.state.OperationID
}
