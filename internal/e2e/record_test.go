//go:build unix

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/sshx/files/edit"
)

// lastOperation is what `xops audit show` prints of the last one that started.
func (r *rig) lastOperation() string {
	r.t.Helper()
	intents := r.linesWith("intent")
	page, _ := r.cli(0, "audit", "show", "--op", intents[len(intents)-1].OpID, "--output")
	return page
}

func TestTheRecordHasWhatWasWrittenAndNoWayToItsSecrets(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	value := digest.Random(8)
	write := func(name, content string) Args { return Args{"nodeID": "n", "path": m.at(name), "content": content} }

	m.call("write_file", write("plain", "listen 80\n"), nil)
	wantText(t, m.lastOperation(), "+listen 80", digest.SumString("listen 80\n"))

	conf := "listen 80\npassword = " + value + "\n"
	env := "PLAIN_LOOKING=" + value + "\n" + value + "\n"
	for _, c := range []struct {
		tool          string
		args          Args
		content, kept string
	}{
		{"write_file", write("conf", conf), conf, "+password = [secret:"},
		{"write_file", write(".env", env), env, "+PLAIN_LOOKING=[secret:"},
		{"apply", Args{"nodeID": "n", "steps": []Args{writeStep(m.at("b.env"), env), writeStep(m.at("b"), "shown\n")}}, edit.Added(env), "+shown"},
		{"ssh_run", Args{"nodeID": "n", "command": "cat >" + m.at("pin"), "stdin": value}, value, "sha256 [secret:"},
	} {
		m.call(c.tool, c.args, nil)
		page := m.lastOperation()
		wantText(t, page, c.kept, "sha256 [secret:")
		log, err := os.ReadFile(m.Path("audit.log"))
		check(t, err)
		if strings.Contains(page, value) || strings.Contains(string(log), digest.SumString(c.content)) {
			t.Errorf("%s: the record has the secret, or its plain digest:\n%s", c.tool, page)
		}
	}
}

func TestASyncFromANodeEndsInTheHistory(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	m.plant("source", []byte("x"))
	agent := m.withToken(m.addPerson("deploy-bot", "operate"))
	m.cli(0, "freeze", "--nodes", "twin", "--reason", "a source is only read")
	agent.call("sync", Args{"nodeID": "n", "fromNodeID": "twin", "fromPath": m.at("source"), "path": m.at("copy")}, nil)
	wantText(t, m.lastOperation(), "Outcome: executed\n")

	step := Args{"action": "sync", "fromNodeID": "twin", "fromPath": m.at("source"), "path": m.at("second")}
	agent.call("apply", Args{"nodeID": "n", "steps": []Args{step}}, nil)
	wantText(t, m.lastOperation(), "Outcome: executed\n")
	rows, _ := m.cli(0, "audit", "show", "--person", "Deploy-Bot")
	wantText(t, rows, m.at("copy"), m.at("second"))
}

func TestTheWebhookIsMaskedAlsoWhereTheCallerIsNot(t *testing.T) {
	t.Parallel()
	posts := make(chan string, 1)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		posts <- string(body)
	}))
	defer hook.Close()
	secrets := t.TempDir()
	check(t, os.WriteFile(secrets+"/hook", []byte(hook.URL), 0o600))
	_, config := recorder(t)
	r := start(t, "stdio", config+"guardrail: {mask_secrets: false}\n"+
		"credential: {stores: {files: {type: directory, path: '"+secrets+"'}}}\n"+
		"console: {notify_url_ref: {store_id: files, item_id: hook}}\n")
	r.Form = nil
	value := digest.Random(8)
	r.pending("ssh_run", runOn("web", "app --password="+value))
	awaitCondition(t, "the webhook's message", func() bool { return len(posts) > 0 })
	if post := <-posts; strings.Contains(post, value) || !strings.Contains(post, "--password=") {
		t.Errorf("the webhook got %s, want the command masked", post)
	}
}
