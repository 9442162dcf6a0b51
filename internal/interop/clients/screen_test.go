//go:build linux

package clients

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// A message comes from a client that is driven as an editor drives it.
type message struct {
	ID     any
	Method string
	Params json.RawMessage
	Result struct {
		Thread    struct{ ID string }
		SessionID string
	}
}

// attend stands in for the client's screen. It says hello, and then lets user
// answer each message until user returns false.
func (s *session) attend(cmd *exec.Cmd, hello object, user func(m message, send func(object)) bool) *exec.Cmd {
	in, err := cmd.StdinPipe()
	check(s.t, err)
	out, screen := io.Pipe()
	cmd.Stdout = screen
	context.AfterFunc(s.t.Context(), func() { out.Close() })
	send := func(m object) {
		m["jsonrpc"] = "2.0"
		json.NewEncoder(in).Encode(m)
	}
	go func() {
		defer io.Copy(io.Discard, out)
		defer in.Close()
		send(object{"id": "hello", "method": "initialize", "params": hello})
		for received := json.NewDecoder(out); ; {
			var m message
			if received.Decode(&m) != nil {
				return
			}
			if !user(m, send) {
				// Gemini CLI outlives its stdin for as long as any stdio server runs.
				syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
				return
			}
		}
	}()
	return cmd
}

// codexApp has a user who agrees to every form and command.
func (s *session) codexApp() *exec.Cmd {
	var forms []byte
	hello := object{"clientInfo": object{"name": "test", "version": "0"}}
	return s.attend(s.codex("app-server"), hello, func(m message, send func(object)) bool {
		switch {
		case m.Method == "mcpServer/elicitation/request":
			forms = append(forms, m.Params...)
			os.WriteFile(s.forms, forms, 0o600)
			send(object{"id": m.ID, "result": object{"action": "accept", "content": object{"approved": true}}})
		case m.Method == "item/commandExecution/requestApproval":
			send(object{"id": m.ID, "result": object{"decision": "accept"}})
		case m.ID == "hello":
			send(object{"method": "initialized"})
			send(object{"id": "thread", "method": "thread/start", "params": object{"approvalPolicy": "on-request"}})
		case m.ID == "thread":
			send(object{"id": "turn", "method": "turn/start", "params": object{"threadId": m.Result.Thread.ID, "input": []object{{"type": "text", "text": "go"}}}})
		}
		return m.Method != "turn/completed"
	})
}

// geminiACP has a user who allows each tool call, once.
func (s *session) geminiACP() *exec.Cmd {
	hello := object{"protocolVersion": 1, "clientCapabilities": object{}}
	return s.attend(s.gemini("--acp"), hello, func(m message, send func(object)) bool {
		switch {
		case m.Method == "session/request_permission":
			send(object{"id": m.ID, "result": object{"outcome": object{"outcome": "selected", "optionId": "proceed_once"}}})
		case m.ID == "hello":
			send(object{"id": "session", "method": "session/new", "params": object{"cwd": s.work, "mcpServers": []object{}}})
		case m.ID == "session":
			send(object{"id": "turn", "method": "session/prompt", "params": object{"sessionId": m.Result.SessionID, "prompt": []object{{"type": "text", "text": "go"}}}})
		}
		return m.ID != "turn"
	})
}
