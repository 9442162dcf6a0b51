package e2e

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"xops/internal/base/digest"
	"xops/sshx/sshtest"
)

// A viewer is a browser without a screen. Chromium's tests are in internal/interop.
type viewer struct {
	t    *testing.T
	base string
	web  *http.Client

	// Of the last reply:
	status int
	header http.Header
	page   string
}

func newViewer(t *testing.T, base string) *viewer {
	jar, err := cookiejar.New(nil)
	check(t, err)
	return &viewer{t: t, base: base, web: &http.Client{Jar: jar, Timeout: patience}}
}

// send gets the path, or posts the form if there is one.
func (v *viewer) send(path string, form url.Values, header ...string) *viewer {
	v.t.Helper()
	request, err := http.NewRequest("GET", v.base+path, nil)
	if form != nil {
		request, err = http.NewRequest("POST", v.base+path, strings.NewReader(form.Encode()))
		header = append(header, "Content-Type", "application/x-www-form-urlencoded")
	}
	check(v.t, err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := v.web.Do(request)
	check(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(v.t, err)
	v.status, v.header, v.page = response.StatusCode, response.Header, string(body)
	return v
}

func (v *viewer) get(path string) *viewer { return v.send(path, nil) }

// form has the hidden fields of the last page, and the given ones.
func (v *viewer) form(nameValue ...string) url.Values {
	form := url.Values{}
	for _, m := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(v.page, -1) {
		form.Set(m[1], html.UnescapeString(m[2]))
	}
	for i := 0; i < len(nameValue); i += 2 {
		form.Set(nameValue[i], nameValue[i+1])
	}
	return form
}

func (v *viewer) want(status int, parts ...string) *viewer {
	v.t.Helper()
	if v.status != status {
		v.t.Fatalf("got status %d, want %d:\n%.3000s", v.status, status, v.page)
	}
	wantText(v.t, v.page, parts...)
	return v
}

func (v *viewer) wantNo(parts ...string) *viewer {
	v.t.Helper()
	for _, part := range parts {
		if strings.Contains(v.page, part) {
			v.t.Errorf("%q is in:\n%.3000s", part, v.page)
		}
	}
	return v
}

// A consoleRig is the HTTP service with its console, and two nodes.
type consoleRig struct {
	*rig
	console string
}

func startConsole(t *testing.T, config string, env ...string) consoleRig {
	t.Parallel()
	node := sshtest.InProcess(t, sshtest.Options{Exec: sshtest.Shell})
	r := install(t, "nodes:\n"+node.YAML("web-1")+node.YAML("db-1")+"credential: {stores: {env: {type: env}}, default_store: env}\n"+config)
	r.Env = env
	r.serve("http").Form = nil
	address, err := r.ConsoleURL()
	check(t, err)
	return consoleRig{rig: r, console: address}
}

const consoleOnLoopback = "console: {listen: '127.0.0.1:0'}\n"

func (r consoleRig) tokenOf(name, role string, flags ...string) string {
	r.t.Helper()
	token, err := r.AddPerson(name, role, flags...)
	check(r.t, err)
	return token
}

func (r consoleRig) signIn(name string, flags ...string) *viewer {
	r.t.Helper()
	return newViewer(r.t, r.console).send("/sign-in", url.Values{"token": {r.tokenOf(name, "approve", flags...)}}).want(200, "Sign out")
}

func mkdirOn(node, name string) Args { return Args{"nodeID": node, "command": "mkdir " + name} }

func TestOnlyALiveApproveTokenOpensTheConsole(t *testing.T) {
	r := startConsole(t, consoleOnLoopback)
	id := r.pending("ssh_run", mkdirOn("web-1", "private"))
	stranger := newViewer(t, r.console)
	for _, path := range []string{"/", "/requests/" + id, "/history", "/jobs", "/grants", "/freeze"} {
		stranger.get(path).want(200, "Sign in").wantNo("mkdir", "web-1")
	}
	stranger.send("/freeze", url.Values{"reason": {"none"}}).want(401)
	for _, token := range []string{"", r.Token, r.tokenOf("alice", "operate"), digest.Random(32)} {
		stranger.send("/sign-in", url.Values{"token": {token}}).want(401)
	}
	for range 10 {
		stranger.send("/sign-in", url.Values{"token": {"wrong"}})
	}
	stranger.want(429)

	bob := r.signIn("bob") // whom those have not locked out
	form := bob.get("/requests/"+id).want(200, "mkdir private").form()
	r.cli(0, "people", "revoke", "bob")
	r.tokenOf("bob", "approve") // another person of that name
	bob.send("/requests/"+id+"/approve", form).want(401)
	r.pending("ssh_run", mkdirOn("web-1", "private"))
}

func TestSigningInLeadsOnlyToOurOwnPages(t *testing.T) {
	r := startConsole(t, consoleOnLoopback)
	token := r.tokenOf("bob", "approve")
	v := newViewer(t, r.console)
	v.web.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for next, want := range map[string]string{
		"/requests/ab12": "/requests/ab12", "/history?node=web-1": "/history?node=web-1",
		"//other.example": "/", `/\other.example`: "/", "https://other.example": "/", "/\t/other.example": "/", "/a/../..//b": "/",
	} {
		if got := v.send("/sign-in", url.Values{"token": {token}, "next": {next}}).want(303).header.Get("Location"); got != want {
			t.Errorf("next=%q leads to %q, want %q", next, got, want)
		}
	}
	wantText(t, v.header.Get("Set-Cookie"), "HttpOnly", "SameSite=Lax", "Max-Age=28800")
	wantText(t, v.header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	v.send("/", nil, "Host", "other.example").want(421)
	v.send("/sign-in", url.Values{"token": {token}}, "Origin", "http://other.example").want(403)
}

func TestAnApprovalNeedsItsOwnSessionAndWhatWasShown(t *testing.T) {
	r := startConsole(t, consoleOnLoopback)
	call := mkdirOn("web-1", "one")
	page, other := "/requests/"+r.pending("ssh_run", call), "/requests/"+r.pending("ssh_run", mkdirOn("web-1", "two"))
	bob, carol := r.signIn("bob"), r.signIn("carol")
	ofOther, ofCarol := bob.get(other).form(), carol.get(page).form()

	bob.send(page+"/approve", ofOther).want(409)
	bob.send(page+"/approve", ofCarol).want(403)
	bob.send(page+"/approve", bob.get(page).form("csrf", "")).want(403)
	bob.send(page+"/approve", bob.get(page).form("shown", "")).want(409)
	bob.send(page+"/approve", bob.get(page).form(), "Sec-Fetch-Site", "same-site").want(403)
	bob.send(page+"/grant", bob.get(page).form("for", "25h")).want(400)
	bob.get(page + "/approve?" + bob.get(page).form().Encode()).want(404)
	r.pending("ssh_run", call)

	form := bob.get(page).form()
	bob.send(page+"/approve", form).want(200, "Approved.")
	bob.send(page+"/approve", form).want(409)
	r.call("ssh_run", call, nil)
	bob.get(page).want(404, "has been used")
}

func TestTheConsoleKeepsApproversFromTheirOwnRequestsAndOthersNodes(t *testing.T) {
	r := startConsole(t, consoleOnLoopback)
	r.Client = HTTPClient(r.URL+"/mcp", r.tokenOf("alice", "propose"))
	onWeb, onDB := "/requests/"+r.pending("ssh_run", mkdirOn("web-1", "site")), "/requests/"+r.pending("ssh_run", mkdirOn("db-1", "tables"))

	alice := r.signIn("alice").get(onDB).want(200, "another person must approve").wantNo("/approve")
	formForDB := alice.form()
	alice.send(onDB+"/approve", formForDB).want(403)

	r.cli(0, "freeze", "--nodes", "db-1", "--reason", "tables are moving")
	walt := r.signIn("walt", "--nodes", "web-*")
	for _, path := range []string{"/", "/history", "/jobs", "/grants", "/freeze"} {
		walt.get(path).want(200).wantNo("db-1", "tables")
	}
	walt.get("/history?person=alice").want(200, "mkdir site")
	walt.get(onDB).want(404).wantNo("tables")
	for _, line := range r.audit() {
		if line.Node == "db-1" {
			walt.get("/history/" + line.OpID).want(404)
		}
	}
	walt.send(onDB+"/approve", walt.get(onWeb).form("shown", formForDB.Get("shown"))).want(403)
	walt.send(onDB+"/deny", walt.form()).want(403)
	walt.send("/freeze", walt.form("reason", "all", "nodes", "db-1")).want(403)
	walt.send(onWeb+"/approve", walt.get(onWeb).form()).want(200)
}

func TestAJobIsCancelledOnlyByAnApproverOfItsNode(t *testing.T) {
	r := startConsole(t, consoleOnLoopback)
	r.Form = Yes
	var job struct{ JobID string }
	r.call("ssh_run", Args{"nodeID": "db-1", "command": "sleep 120; mkdir late", "waitSeconds": 0}, &job)
	cancel := "/jobs/" + job.JobID + "/cancel"

	walt := r.signIn("walt", "--nodes", "web-*").get("/jobs").wantNo("sleep 120")
	walt.send(cancel, walt.form()).want(404)
	walt.get("/metrics").want(200, "xops_jobs_running 1\n")

	console, err := r.Console() // another process than the job's
	check(t, err)
	defer func() { check(t, console.Stop()) }()
	bob := consoleRig{rig: r.rig, console: console.URL}.signIn("bob").get("/jobs").want(200, "sleep 120")
	bob.send(cancel, bob.form()).want(200, "has ended", "No job is running")
}

func TestALargeRequestIsShownWhole(t *testing.T) {
	r := startConsole(t, consoleOnLoopback)
	content := strings.Repeat("<line>\n", 300_000) + "the end\n"
	call := Args{"nodeID": "web-1", "path": t.TempDir() + "/large", "content": content}
	page := "/requests/" + r.pending("write_file", call)
	bob := r.signIn("bob").get(page).want(200, "300001 lines")
	if !strings.Contains(bob.page, html.EscapeString(content)) {
		t.Errorf("the page, of %d bytes, lacks some of the content", len(bob.page))
	}
	bob.send(page+"/approve", bob.form()).want(200)
	r.call("write_file", call, nil)
}

func TestTheHistoryHasPagesThatLeaveNothingOut(t *testing.T) {
	r := startConsole(t, consoleOnLoopback)
	const requests = 60
	for i := range requests {
		r.pending("ssh_run", mkdirOn("web-1", fmt.Sprint("dir", i)))
	}
	bob := r.signIn("bob")
	pages := bob.get("/history?node=web-1").page
	older := regexp.MustCompile(`href="([^"]*)">Older`).FindStringSubmatch(pages)
	pages += bob.get(html.UnescapeString(older[1])).wantNo("Older").page
	for i := range requests {
		if count := strings.Count(pages, fmt.Sprint("mkdir dir", i, "<")); count != 1 {
			t.Errorf("operation %d is listed %d times", i, count)
		}
	}
}

func TestAStdioServerTellsTheWebhookAndTheConsoleAloneApproves(t *testing.T) {
	t.Parallel()
	texts, release := make(chan string, 10), make(chan struct{})
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var message struct{ Text string }
		json.NewDecoder(request.Body).Decode(&message)
		texts <- message.Text
		<-release // it hangs, and no call may wait for it
	}))
	defer hook.Close()
	defer close(release)

	node := sshtest.InProcess(t, sshtest.Options{Exec: sshtest.Shell})
	address, password := freeAddress(t), digest.Random(12)
	r := install(t, "nodes:\n"+node.YAML("web-1")+"credential: {stores: {env: {type: env}}}\n"+
		"console: {listen: '"+address+"', notify_url_ref: {store_id: env, item_id: HOOK}}\n")
	r.Env = []string{"HOOK=" + hook.URL}
	r.serve("stdio").Form = nil
	call := Args{"nodeID": "web-1", "command": "DB_PASSWORD=" + password + " mkdir '<!channel>'", "reason": "@here hurry"}
	began := time.Now()
	id := r.pending("ssh_run", call)
	r.pending("ssh_run", call) // which joins it, and so is no news
	if took := time.Since(began); took > 8*time.Second {
		t.Errorf("the calls took %s beside a webhook that hangs", took)
	}
	text := <-texts
	wantText(t, text, "web-1", "mkdir", "[secret:", "hurry", "http://"+address+"/requests/"+id)
	if strings.Contains(text, password) || strings.ContainsAny(text, "<@") || len(texts) > 0 {
		t.Errorf("want one message, masked and inert; got %d more after:\n%s", len(texts), text)
	}

	console, err := r.Console("--listen", address)
	check(t, err)
	defer func() { check(t, console.Stop()) }()
	bob := consoleRig{rig: r, console: console.URL}.signIn("bob").get("/requests/" + id)
	bob.send("/requests/"+id+"/approve", bob.form()).want(200)
	r.call("ssh_run", call, nil)
	bob.get("/metrics").want(200, `xops_calls_total{tool="xops_ssh_run"} 3`, `xops_outcomes_total{outcome="executed"} 1`)
}

func TestMetricsAreForThisMachineOrTheirToken(t *testing.T) {
	token := digest.Random(32)
	r := startConsole(t, "console: {listen: '127.0.0.1:0', metrics_token_ref: {item_id: METRICS}}\n", "METRICS="+token)
	r.call("ssh_query", Args{"nodeID": "web-1", "command": "uname"}, nil)
	r.pending("ssh_run", mkdirOn("web-1", "one"))
	denied := r.pending("ssh_run", mkdirOn("web-1", "two"))
	r.cli(0, "approvals", "deny", denied)

	v := newViewer(t, r.console)
	for range 2 {
		v.get("/metrics").wantNo("web-1", "mkdir").want(200,
			`xops_calls_total{tool="xops_ssh_query"} 1`, `xops_calls_total{tool="xops_ssh_run"} 2`,
			`xops_decisions_total{decision="allow"} 1`, `xops_decisions_total{decision="need_approval"} 2`,
			`xops_decisions_total{decision="deny"} 1`, "xops_requests_waiting 1\n", "xops_jobs_running 0\n", "xops_ssh_connections 1\n")
	}
	v.send("/metrics", nil, "X-Forwarded-For", "192.0.2.1").want(401)
	v.send("/metrics", nil, "Host", "ops.example").want(401)
	v.send("/metrics", nil, "Host", "ops.example", "Authorization", "Bearer "+r.Token).want(401)
	v.send("/metrics", nil, "Host", "ops.example", "Authorization", "Bearer "+token).want(200)
}

func TestTheConsoleRefusesToStartBeyondLoopbackWithoutTLS(t *testing.T) {
	t.Parallel()
	_, stderr := install(t, "").cli(2, "console", "--listen", "0.0.0.0:0")
	wantText(t, stderr, "console.public_url", "https")
}

func TestDoctorChecksWhatATeamNeeds(t *testing.T) {
	t.Parallel()
	key := digest.Random(12)
	r := install(t, "credential: {stores: {env: {type: env}}, default_store: env}\n"+
		"console: {listen: '127.0.0.1:8081', notify_url_ref: {item_id: HOOK}}\n")
	r.Env = []string{"HOOK=" + key}
	report, _ := r.cli(1, "doctor")
	wantText(t, report, "nobody can sign in", "is not a URL")

	r.Env = []string{"HOOK=https://hooks.example/" + key}
	_, err := r.AddPerson("bob", "approve")
	check(t, err)
	r.cli(0, "freeze", "--reason", "failover")
	mended, _ := r.cli(0, "doctor")
	wantText(t, mended, "tokens in force: 1", "with an approver", "nothing was posted", "failover")
	if strings.Contains(report+mended, key) {
		t.Errorf("the webhook's URL is in:\n%s%s", report, mended)
	}

	check(t, os.Chmod(r.Path("team"), 0o777))
	report, _ = r.cli(1, "doctor")
	wantText(t, report, "other accounts can read or change "+r.Path("team"))
}
