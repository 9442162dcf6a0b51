//go:build linux

package clients

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"xops/internal/e2e"
)

const patience = 2 * time.Minute // for the client's next request

// A step is what the model asks for: a tool of XOps, one of the client's own,
// or, without a name, the end of the turn.
type step struct {
	id, name string
	args     e2e.Args
	own      bool
}

// An api is one maker's wire format.
type api struct {
	path   string                               // how the URL of a turn ends
	result func(request []byte) string          // the last tool result in a request
	reply  func(step) (events []map[string]any) // a streamed answer
}

// A model answers a client's requests with the steps that the test gives it.
type model struct {
	t      *testing.T
	api    api
	url    string
	prompt string // the first request
	turns  chan []byte
	steps  chan step
	left   chan struct{} // closed when the client has exited
	count  int
}

func newModel(t *testing.T, a api) *model {
	m := &model{t: t, api: a, turns: make(chan []byte), steps: make(chan step), left: make(chan struct{})}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if strings.Contains(r.URL.Path, "count") {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"input_tokens":%d,"totalTokens":%[1]d}`, len(body)/4)
		return
	}
	var request struct{ Tools []json.RawMessage }
	if !strings.HasSuffix(r.URL.Path, m.api.path) || json.Unmarshal(body, &request) != nil {
		http.NotFound(w, r)
		return
	}
	var next step
	if len(request.Tools) > 0 { // otherwise it wants a title or a summary
		select {
		case m.turns <- body:
		case <-m.t.Context().Done():
		}
		select {
		case next = <-m.steps:
		case <-m.t.Context().Done():
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range m.api.reply(next) {
		if name, ok := event["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", encode(event))
	}
}

func (m *model) awaitTurn() []byte {
	m.t.Helper()
	select {
	case request := <-m.turns:
		return request
	case <-m.left:
		m.t.Fatal("the client has exited")
	case <-time.After(patience):
		m.t.Fatal("the client has not come back to the model")
	}
	return nil
}

// ask takes a step, and returns the result as the client shows it to the model.
func (m *model) ask(s step) string {
	m.t.Helper()
	m.count++
	s.id = fmt.Sprint("call_", m.count)
	m.steps <- s
	shown := m.api.result(m.awaitTurn())
	m.t.Logf("%s %.400s\n%.1800s", s.name, encode(s.args), shown)
	return shown
}

func encode(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

// flatten reads a result that is a string or a list of text blocks.
func flatten(raw json.RawMessage) (text string) {
	var blocks []struct{ Text string }
	if json.Unmarshal(raw, &blocks) != nil {
		json.Unmarshal(raw, &text)
	}
	for _, b := range blocks {
		text += b.Text + "\n"
	}
	return text
}

type object = map[string]any

var responsesAPI = api{
	path: "/responses",
	result: func(request []byte) string {
		var r struct {
			Input []struct {
				Type   string
				Output json.RawMessage
			}
		}
		json.Unmarshal(request, &r)
		for _, item := range slices.Backward(r.Input) {
			if item.Type == "function_call_output" {
				return flatten(item.Output)
			}
		}
		return ""
	},
	reply: func(s step) []object {
		item := object{"type": "message", "role": "assistant", "id": "m", "content": []object{{"type": "output_text", "text": "done"}}}
		if s.name != "" {
			item = object{"type": "function_call", "call_id": s.id, "name": s.name, "arguments": encode(s.args)}
			if !s.own {
				item["namespace"] = "mcp__xops"
			}
		}
		return []object{
			{"type": "response.created", "response": object{"id": "r"}},
			{"type": "response.output_item.done", "item": item},
			{"type": "response.completed", "response": object{"id": "r", "usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}},
		}
	},
}

var messagesAPI = api{
	path: "/messages",
	result: func(request []byte) (last string) {
		var r struct {
			Messages []struct{ Content json.RawMessage }
		}
		json.Unmarshal(request, &r)
		for _, message := range r.Messages {
			var blocks []struct {
				Type    string
				Content json.RawMessage
			}
			json.Unmarshal(message.Content, &blocks) // plain text has none
			for _, b := range blocks {
				if b.Type == "tool_result" {
					last = flatten(b.Content)
				}
			}
		}
		return last
	},
	reply: func(s step) []object {
		block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "done"}, "end_turn"
		if s.name != "" {
			if !s.own {
				s.name = "mcp__xops__" + s.name
			}
			block = object{"type": "tool_use", "id": s.id, "name": s.name, "input": object{}}
			delta, stop = object{"type": "input_json_delta", "partial_json": encode(s.args)}, "tool_use"
		}
		usage := object{"input_tokens": 1, "output_tokens": 1}
		return []object{
			{"type": "message_start", "message": object{"id": "msg_" + s.id, "type": "message", "role": "assistant", "model": "script", "content": []object{}, "usage": usage}},
			{"type": "content_block_start", "index": 0, "content_block": block},
			{"type": "content_block_delta", "index": 0, "delta": delta},
			{"type": "content_block_stop", "index": 0},
			{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
			{"type": "message_stop"},
		}
	},
}

var geminiAPI = api{
	path: ":streamGenerateContent",
	result: func(request []byte) (last string) {
		var r struct {
			Contents []struct {
				Parts []struct {
					FunctionResponse *struct {
						Response struct{ Output, Error string }
					}
				}
			}
		}
		json.Unmarshal(request, &r)
		for _, content := range r.Contents {
			for _, part := range content.Parts {
				if f := part.FunctionResponse; f != nil {
					last = f.Response.Output + f.Response.Error
				}
			}
		}
		return last
	},
	reply: func(s step) []object {
		part := object{"text": "done"}
		if s.name != "" {
			if !s.own {
				s.name = "mcp_xops_" + s.name
			}
			part = object{"functionCall": object{"name": s.name, "args": s.args}}
		}
		return []object{{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}}
	},
}
