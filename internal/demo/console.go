package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"

	"xops/internal/e2e"
)

const sampleSite = `server {
    listen 443 ssl;
    server_name shop.example.com;
    client_max_body_size 1m;

    location / {
        proxy_pass http://shop;
    }
}
`

// A waitingEdit is a request of an agent's, for the visitor to answer.
type waitingEdit struct {
	agent *e2e.Client
	args  e2e.Args
	id    string
}

// offerConsole leaves a request, and says how to sign in and answer it.
func (t *tour) offerConsole(consoleURL, nodeHome string) (w waitingEdit) {
	t.title("deploy-bot proposes a change, which another person must approve")
	proposer, err := t.gateway.AddPerson("deploy-bot", "propose")
	t.fail(err)
	approver, err := t.gateway.AddPerson("oncall", "approve")
	t.fail(err)
	site := filepath.Join(nodeHome, "shop.conf")
	t.fail(os.WriteFile(site, []byte(sampleSite), 0o644))

	w.agent = e2e.HTTPClient(t.origin+"/mcp", proposer)
	w.args = e2e.Args{"nodeID": "demo", "path": site, "oldText": "1m", "newText": "20m"}
	refusal := w.agent.Call(t.ctx, "xops_edit_file", w.args, nil)
	if refusal == nil {
		t.fail(errors.New("the edit ran without an approval"))
		return w
	}
	link := regexp.MustCompile(`/requests/([0-9a-f]+)`).FindStringSubmatch(refusal.Error())
	if link == nil {
		t.fail(refusal)
		return w
	}
	w.id = link[1]
	t.printf("\nConsole: %s/\nSign in with this token, which ends with the demo: %s\n", consoleURL, approver)
	return w
}

// awaitAnswer does as an agent would: it waits, and once approved repeats its call.
func (t *tour) awaitAnswer(w waitingEdit) {
	answer := struct{ State string }{State: "pending"}
	for answer.State == "pending" && t.err == nil {
		t.fail(w.agent.Call(t.ctx, "xops_approval_wait", e2e.Args{"id": w.id, "waitSeconds": 20}, &answer))
	}
	t.title("The request is " + answer.State)
	if answer.State == "approved" {
		t.client = w.agent
		if _, err := t.send("edit_file", w.args); err != nil { // as after a freeze
			t.quote(err.Error())
			return
		}
		t.quote("The file is changed. The console's history has the diff.")
	}
}
