package interop

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

const siteBefore = `server {
    listen 443 ssl;
    server_name shop.example.com;
    client_max_body_size 1m;
    proxy_read_timeout 30s;

    location / {
        proxy_pass http://shop;
    }
}
`

// A teamRig is a gateway with a console, deploy-bot's agent, and oncall's browser.
type teamRig struct {
	*browser
	gateway  *e2e.Gateway
	console  string
	agent    *e2e.Client
	approver string      // the token
	links    chan string // from the webhook
	dir      string      // on the nodes
}

// openTeam serves the console on loopback, or through nginx with the given site.
func openTeam(t *testing.T, binary, site, prefix string) *teamRig {
	r := &teamRig{browser: openBrowser(t), links: make(chan string, 100)}
	var err error
	r.dir, err = os.MkdirTemp("", "shop") // short, for the pictures
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(r.dir) })
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var message struct{ Text string }
		json.NewDecoder(request.Body).Decode(&message)
		r.links <- message.Text[strings.LastIndex(message.Text, " ")+1:]
	}))
	t.Cleanup(hook.Close)

	front, back, publicURL := freeAddress(t), freeAddress(t), ""
	if site != "" {
		publicURL = "https://" + front + prefix
		site = strings.NewReplacer("127.0.0.1:8081", back, "127.0.0.1:8080", freeAddress(t)).Replace(site)
		nginx, err := e2e.StartNginx(sshtest.Need(t, "nginx"), t.TempDir(), site, front)
		check(t, err)
		t.Cleanup(func() { nginx.Stop() })
	}
	node := sshtest.InProcess(t, sshtest.Options{Exec: sshtest.Shell})
	r.gateway, err = e2e.Install(binary, t.TempDir(), "nodes:\n"+node.YAML("web-1")+node.YAML("web-2")+
		"credential: {stores: {env: {type: env}}}\n"+
		fmt.Sprintf("console: {listen: %q, public_url: %q, notify_url_ref: {store_id: env, item_id: HOOK}}\n", back, publicURL))
	check(t, err)
	r.gateway.Env = []string{"HOOK=" + hook.URL}
	server, err := r.gateway.HTTP()
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	r.console, err = server.ConsoleURL()
	check(t, err)

	token, err := r.gateway.AddPerson("deploy-bot", "propose")
	check(t, err)
	r.agent = e2e.HTTPClient(server.URL+"/mcp", token)
	r.approver, err = r.gateway.AddPerson("oncall", "approve")
	check(t, err)
	return r
}

func freeAddress(t *testing.T) string {
	address, err := e2e.FreeAddress()
	check(t, err)
	return address
}

// ask makes a call that must wait, and returns the link that the webhook got.
func (r *teamRig) ask(tool string, args e2e.Args) string {
	r.t.Helper()
	r.refused(tool, args, "approval_required")
	return await(r.t, r.links, "the webhook's message")
}

func (r *teamRig) refused(tool string, args e2e.Args, words string) {
	r.t.Helper()
	if err := r.agent.Call(r.t.Context(), tool, args, nil); err == nil || !strings.Contains(err.Error(), words) {
		r.t.Fatalf("%s: got %v, want %q", tool, err, words)
	}
}

func (r *teamRig) run(tool string, args e2e.Args) {
	r.t.Helper()
	check(r.t, r.agent.Call(r.t.Context(), tool, args, nil))
}

// approveAnEdit goes from the webhook's link to the file that has changed.
func (r *teamRig) approveAnEdit() {
	file := filepath.Join(r.dir, "shop.conf")
	check(r.t, os.WriteFile(file, []byte(siteBefore), 0o644))
	edit := e2e.Args{"nodeID": "web-1", "path": file,
		"oldText": "1m;\n    proxy_read_timeout 30s", "newText": "20m;\n    proxy_read_timeout 120s"}
	link := r.ask("xops_edit_file", edit)

	// From another site, as from a chat.
	r.open("data:text/html,<a href='" + link + "'>Review</a>")
	r.choose("Review")
	r.inspect("sign-in")
	r.fill("Approver's token", r.approver)
	r.choose("Sign in")
	r.wantText("deploy-bot", "web-1", "-    client_max_body_size 1m;", "+    client_max_body_size 20m;")
	r.open("data:text/html,<a href='" + link + "'>Review</a>")
	r.choose("Review")
	r.inspect("request-edit")
	colours := evaluate[[]string](r.browser, `[".add", ".del", "pre"].map(s => getComputedStyle(document.querySelector(s)).backgroundColor)`)
	if colours[0] == colours[1] || colours[0] == colours[2] || colours[1] == colours[2] {
		r.t.Errorf("added, removed and other lines have the colours %q, want three", colours)
	}
	r.choose("Approve")
	r.wantText("Approved.", "No request is waiting")

	r.run("xops_edit_file", edit)
	if content, _ := os.ReadFile(file); !strings.Contains(string(content), "20m") {
		r.t.Fatalf("after the approval the file holds:\n%s", content)
	}
}

func TestConsoleInChromium(t *testing.T) {
	binary, err := e2e.Build(t.TempDir())
	check(t, err)
	r := openTeam(t, binary, "", "")
	r.approveAnEdit()
	r.inspect("requests-none")
	r.open(r.console + "/grants") // that page would reload itself under the test

	// Others' text stays text, and a denial's reason reaches the agent.
	odd := e2e.Args{"nodeID": "web-2", "reason": `<img src=x onerror="alert(1)"> trust me`,
		"command": "echo '</pre><button>Approve</button><script>alert(1)</script>'\necho \u202egnp.exe\r\x1b[2K " + strings.Repeat("long", 60)}
	plain := e2e.Args{"nodeID": "web-1", "command": "mkdir -pv " + r.dir + "/cache", "reason": "The upload cache is missing after the deploy"}
	oddLink, plainLink := r.ask("xops_ssh_run", odd), r.ask("xops_ssh_run", plain)
	r.choose("Requests")
	r.inspect("requests")
	r.open(oddLink)
	r.inspect("request-odd")
	r.wantText("</pre><button>Approve</button><script>", `\u202egnp.exe\r\x1b[2K`, "<img src=x")
	if count := evaluate[int](r.browser, `document.querySelectorAll("script, main img, pre button").length`); count > 0 {
		t.Errorf("the caller's text made %d elements", count)
	}
	r.fill("Reason", "Not during the sale")
	r.choose("Deny")
	r.refused("xops_ssh_run", odd, "Not during the sale")
	await(t, r.links, "the message for the repeated call")

	// For a time, until the grant is revoked.
	r.open(plainLink)
	r.inspect("request-command")
	r.choose("Approve for a time")
	r.run("xops_ssh_run", plain)
	r.run("xops_ssh_run", plain)
	r.choose("Grants")
	r.wantText("deploy-bot on web-1", "mkdir -pv")
	r.inspect("grants")

	r.choose("Freeze")
	r.fill("Reason", "Database failover in progress")
	r.choose("Freeze changes")
	r.inspect("freeze")
	r.refused("xops_ssh_run", plain, "frozen: ")
	r.choose("History")
	r.wantText("Changes are frozen")
	r.inspect("history")
	r.choose("Freeze")
	r.choose("Lift")
	r.choose("Grants")
	r.choose("Revoke")
	r.ask("xops_ssh_run", plain)

	r.choose("History")
	r.fill("Path", r.dir+"/shop.conf")
	r.choose("Search")
	r.choose("deploy-bot on web-1")
	r.wantText("+    client_max_body_size 20m;", "by oncall")
	r.inspect("operation")

	edit := e2e.Args{"action": "edit", "path": r.dir + "/shop.conf", "oldText": "20m", "newText": "50m"}
	reload := e2e.Args{"action": "run", "command": "nginx -s reload", "undoCommand": "nginx -s reload"}
	// This one is the README's picture. It is denied and never repeated, so it does not run.
	r.open(r.ask("xops_apply", e2e.Args{"nodeID": "web-1", "reason": "Customers cannot upload photos over 20 MB", "steps": []e2e.Args{edit, reload}}))
	r.inspect("request-change")
	r.wantText("Customers cannot", "+    client_max_body_size 50m;", "nginx -s reload")
	r.choose("Deny")

	steps := e2e.Args{"nodeID": "web-1", "steps": []e2e.Args{edit, {"action": "run", "command": "touch " + r.dir + "/done"}}}
	r.open(r.ask("xops_apply", steps))
	r.inspect("request-warning")
	if warning := evaluate[string](r.browser, `document.querySelector(".warning h2").innerText`); !strings.Contains(warning, "UNDONE") {
		t.Errorf("the page warns of %q, want a step that cannot be undone", warning)
	}
	r.choose("Approve")
	r.run("xops_apply", steps)
	r.choose("History")
	r.choose("deploy-bot on web-1")
	r.inspect("operation-change")
	r.wantText("+    client_max_body_size 50m;")

	job := e2e.Args{"nodeID": "web-2", "command": "sleep 120; touch " + r.dir + "/late", "waitSeconds": 0}
	r.open(r.ask("xops_ssh_run", job))
	r.choose("Approve")
	r.run("xops_ssh_run", job)
	r.choose("Jobs")
	r.wantText("deploy-bot on web-2", "sleep 120")
	r.inspect("jobs")
	r.choose("Cancel job")
	r.wantText("has ended", "No job is running")

	r.choose("Sign out")
	r.open(r.console + "/history")
	r.wantText("Sign in")
}

func TestConsoleInChromiumBehindNginx(t *testing.T) {
	binary, err := e2e.Build(t.TempDir())
	check(t, err)
	shipped, err := os.ReadFile("../../docs/deploy/nginx.conf")
	check(t, err)
	ownName := strings.NewReplacer("location ^~ /console/", "location /", "    location / {\n        return 404;\n    }\n", "")
	for prefix, site := range map[string]string{"/console": string(shipped), "": ownName.Replace(string(shipped))} {
		t.Run("at "+prefix+"/", func(t *testing.T) {
			t.Setenv("XOPS_SCREENSHOTS", "")
			r := openTeam(t, binary, site, prefix)
			r.approveAnEdit()
			for _, section := range []string{"History", "Jobs", "Grants", "Freeze"} {
				r.choose(section)
				r.inspect(section)
				r.wantText("Sign out")
			}
			for _, url := range []string{r.console + "/metrics", strings.TrimSuffix(r.console, prefix) + "/metrics"} {
				r.open(url)
				if page := r.text(); strings.Contains(page, "xops_calls_total") {
					t.Errorf("%s shows the metrics", url)
				}
			}
		})
	}
}
