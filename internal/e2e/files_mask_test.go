//go:build unix

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/digest"
	"xops/sshx/sshtest"
	"xops/transfer"
)

var fileMask = regexp.MustCompile(`\[secret:[0-9a-f]{8}\]`)

const revealNotice = "Reveals secrets"

// A maskedFolder has app.ini, which holds one password, and notes each form.
type maskedFolder struct {
	folder
	password string
	ini      string
	forms    *[]string
}

func openMaskedFolder(t *testing.T, guardrail string) maskedFolder {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	h := sshtest.OpenSSH(t)
	config := "guardrail: {" + guardrail + "}\nnodes:\n" + h.YAML("web") + h.YAML("other")
	f := maskedFolder{folder: folder{rig: start(t, "stdio", config), dir: dir}, password: rand.Text(), forms: new([]string)}
	f.ini = "[db]\r\nhost = db1\r\npassword = " + f.password + "\r\nport = 5432\r\n"
	f.put("app.ini", f.ini)
	f.Form = func(form string) bool {
		*f.forms = append(*f.forms, form)
		return true
	}
	return f
}

type maskedPage struct {
	Content, Encoding, SHA256 string
	Masked, NextOffset        int
	EOF                       bool
}

func (f maskedFolder) read(args Args) (page maskedPage) {
	f.t.Helper()
	f.call("read_file", f.args(args), &page)
	return page
}

// maskIn returns the first mask in a read of the file.
func (f maskedFolder) maskIn(name string) string {
	f.t.Helper()
	content := f.read(Args{"path": name}).Content
	masked := fileMask.FindString(content)
	if masked == "" {
		f.t.Fatalf("%s reads as %q, want a mask in it", name, content)
	}
	return masked
}

// takeForms returns the forms since it was last called, as one text.
func (f maskedFolder) takeForms() string {
	forms := strings.Join(*f.forms, "\n")
	*f.forms = nil
	return forms
}

func wantHidden(t *testing.T, where, text, secret string) {
	t.Helper()
	if strings.Contains(text, secret) {
		t.Errorf("%s shows the secret %q:\n%s", where, secret, text)
	}
}

// wantNotKept searches the audit log and the requests for an operator.
func (f maskedFolder) wantNotKept(secret string) {
	f.t.Helper()
	requests, _ := filepath.Glob(f.Path("approvals/*.json"))
	for _, name := range append(requests, f.Path("audit.log")) {
		content, err := os.ReadFile(name)
		check(f.t, err)
		wantHidden(f.t, name, string(content), secret)
	}
}

func newKeyFile(t *testing.T) string {
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	check(t, err)
	return string(pem.EncodeToMemory(block))
}

func TestOrdinaryFilesAreReadMaskedAndWrittenBackWhole(t *testing.T) {
	f := openMaskedFolder(t, "")
	key := newKeyFile(t)
	for name, c := range map[string]struct{ content, secret, kept string }{
		"app.ini": {content: f.ini, secret: f.password, kept: "host = db1"},
		"compose.yaml": {
			content: "services:\n  db:\n    image: postgres:16\n    environment:\n      POSTGRES_PASSWORD: " + f.password + "\n",
			secret:  f.password,
			kept:    "image: postgres:16",
		},
		"app.service": {
			content: "[Service]\nUser=app\nEnvironment=\"API_SECRET=" + f.password + "\"\nExecStart=/usr/bin/app\n",
			secret:  f.password,
			kept:    "ExecStart=/usr/bin/app",
		},
		"notes.txt": {content: key, secret: strings.Split(key, "\n")[4], kept: "BEGIN OPENSSH"},
	} {
		f.put(name, c.content)
		page := f.read(Args{"path": name})
		wantHidden(t, name, page.Content, c.secret)
		wantText(t, page.Content, c.kept)
		if want := len(fileMask.FindAllString(page.Content, -1)); page.Masked != want {
			t.Errorf("%s: masked is %d, want %d", name, page.Masked, want)
		}
		if want := digest.SumString(c.content); page.SHA256 != want {
			t.Errorf("%s: sha256 is %q, want the real file's, %s", name, page.SHA256, want)
		}
		if forms := f.takeForms(); forms != "" {
			t.Errorf("reading %s asked:\n%s", name, forms)
		}

		written := f.do("write_file", Args{"path": name, "content": "# checked\n" + page.Content})
		f.holds(name, "# checked\n"+c.content)
		if want := digest.SumString("# checked\n" + c.content); written.SHA256 != want {
			t.Errorf("%s: the write gave sha256 %s, want %s", name, written.SHA256, want)
		}
		form := f.takeForms()
		wantHidden(t, "the form", form, c.secret)
		wantHidden(t, "the form", form, revealNotice)
		f.wantNotKept(c.secret)
	}
}

func TestPagesOfAMaskedFileAddUp(t *testing.T) {
	f := openMaskedFolder(t, "")
	key := newKeyFile(t)
	f.put("f", f.ini+key)
	var paged strings.Builder
	for page := (maskedPage{}); !page.EOF; paged.WriteString(page.Content) {
		page = f.read(Args{"path": "f", "offset": page.NextOffset, "limit": 23})
	}
	if whole := f.read(Args{"path": "f"}).Content; paged.String() != whole {
		t.Errorf("the pages give\n%s\nwant\n%s", paged.String(), whole)
	}

	filler := strings.Repeat("GET /index.html 200\n", 200_000)
	f.put("huge", filler+key+filler+f.ini)
	line := strings.Split(key, "\n")[4]
	inKey := len(filler) + strings.Index(key, line) + 10
	if page := f.read(Args{"path": "huge", "offset": inKey, "limit": 30}); page.Content != "" || page.NextOffset != inKey+30 {
		t.Errorf("a page inside a key is %+v, want no content and nextOffset %d", page, inKey+30)
	}
	const rest = "\r\nport = 5432\r\n"
	if page := f.read(Args{"path": "huge", "tail": true, "limit": len(rest) + 9}); page.Content != rest || page.Masked != 1 {
		t.Errorf("a tail from inside a password is %+v, want only %q and one masked", page, rest)
	}
}

func TestBase64FreesNoSecret(t *testing.T) {
	f := openMaskedFolder(t, "")
	masked := f.maskIn("app.ini")
	f.put("state", "\x00\x01\x02\x00DB_PASSWORD="+f.password+"\x00HOME=/srv\x00")
	page := f.read(Args{"path": "state"})
	got, err := base64.StdEncoding.DecodeString(page.Content)
	check(t, err)
	if want := "\x00\x01\x02\x00DB_PASSWORD=" + masked + "\x00HOME=/srv\x00"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRevealAlwaysAsksAndSaysSo(t *testing.T) {
	for _, guardrail := range []string{"approval_threshold: dangerous", "no_elicit_fallback: allow", "enabled: false"} {
		t.Run(guardrail, func(t *testing.T) {
			f := openMaskedFolder(t, guardrail)
			f.put(".env", "DB_PASSWORD="+f.password+"\n")
			wantHidden(t, "a read of a secret path", f.read(Args{"path": ".env"}).Content, f.password)
			f.takeForms()
			reveal := Args{"path": "app.ini", "reveal": true}
			if page := f.read(reveal); page.Content != f.ini || page.Masked != 0 {
				t.Errorf("got %+v, want the real file", page)
			}
			wantText(t, f.takeForms(), revealNotice)
			f.Form = nil
			f.fails("read_file", reveal, "approval_required")
		})
	}
}

func TestOnAReadEndpointOnlyAnOperatorReveals(t *testing.T) {
	h := sshtest.OpenSSH(t)
	r := start(t, "stdio", "endpoints: {a: {packages: [files], auth: none}}\nnodes:\n"+h.YAML("web"), "--endpoint", "a")
	content := "password=" + rand.Text() + "\n"
	check(t, os.WriteFile(h.Home+"/app.ini", []byte(content), 0o644))
	args := Args{"nodeID": "web", "path": h.Home + "/app.ini", "reveal": true}
	wantText(t, r.approve(r.pending("read_file", args)), revealNotice)
	var page maskedPage
	r.call("read_file", args, &page)
	if page.Content != content {
		t.Errorf("got %q, want %q", page.Content, content)
	}
}

func TestAMaskInAChangeStandsForItsValue(t *testing.T) {
	f := openMaskedFolder(t, "")
	for _, name := range []string{"app.ini", ".env"} { // the second is not read before approval
		f.put(name, f.ini)
		masked := f.maskIn(name)
		f.do("edit_file", Args{
			"path":           name,
			"oldText":        "password = " + masked + "\nport = 5432",
			"newText":        "port = 6432\ndb_password = " + masked,
			"expectedSHA256": digest.SumString(f.ini),
		})
		want := "[db]\r\nhost = db1\r\nport = 6432\r\ndb_password = " + f.password + "\r\n"
		f.holds(name, want)
		f.do("write_file", Args{"path": name, "content": "old_password = " + masked + "\r\n", "append": true})
		f.holds(name, want+"old_password = "+f.password+"\r\n")
		wantHidden(t, "a form", f.takeForms(), f.password)
	}
}

func TestTheContextOfADiffIsMasked(t *testing.T) {
	f := openMaskedFolder(t, "")
	masked := f.maskIn("app.ini")
	f.Form = nil
	screen := f.approve(f.pending("edit_file", f.args(Args{"path": "app.ini", "oldText": "5432", "newText": "6432"})))
	wantText(t, screen, "password = "+masked, "+port = 6432")
	f.wantNotKept(f.password)
}

func TestAnyOtherMaskIsNeverWritten(t *testing.T) {
	f := openMaskedFolder(t, "nodes: {other: {mask_secrets: false}}")
	masked := f.maskIn("app.ini")
	for _, name := range []string{"f", ".env"} {
		f.put(name, "a\n")
		for _, node := range []string{"web", "other"} {
			line := "password = " + masked
			f.fails("write_file", Args{"nodeID": node, "path": name, "content": line}, "unknown_mask", masked)
			f.fails("write_file", Args{"nodeID": node, "path": name, "content": line, "append": true}, "unknown_mask")
			f.fails("edit_file", Args{"nodeID": node, "path": name, "oldText": "a", "newText": line}, "unknown_mask")
		}
		f.holds(name, "a\n")
	}
	f.fails("write_file", Args{"path": "new", "content": masked}, "unknown_mask")
	f.wantMode("new", 0)

	const manual = "A mask looks like [secret:0123abcd].\n"
	f.put("manual", manual)
	f.do("write_file", Args{"path": "manual", "content": manual + "More.\n"})
	f.holds("manual", manual+"More.\n")
}

func TestAnEditTellsNothingOfAPartialGuess(t *testing.T) {
	f := openMaskedFolder(t, "")
	guess := func(oldText string) string {
		return f.refuses("edit_file", f.args(Args{"path": "app.ini", "oldText": oldText, "newText": "x"}), "no_match")
	}
	wrong := guess("password = ?")
	for _, right := range []string{"password = " + f.password[:1], f.password[5:15], f.password[20:] + "\nport"} {
		if got := guess(right); got != wrong {
			t.Errorf("a right guess gets %q, and a wrong one %q", got, wrong)
		}
	}
	// A caller that knows the whole value may name it.
	f.do("edit_file", Args{"path": "app.ini", "oldText": "password = " + f.password + "\n", "newText": ""})
	f.holds("app.ini", "[db]\r\nhost = db1\r\nport = 5432\r\n")
}

func TestAChangeThatUnmasksASecretSaysSoOrIsRefused(t *testing.T) {
	f := openMaskedFolder(t, "approval_threshold: dangerous")
	masked := f.maskIn("app.ini")
	for _, c := range []struct {
		tool string
		args Args
	}{
		{tool: "edit_file", args: Args{"oldText": "password", "newText": "colour"}},
		{tool: "edit_file", args: Args{"oldText": "db1", "newText": masked}},
		{tool: "write_file", args: Args{"content": "colour = " + masked}},
		{tool: "write_file", args: Args{"content": "colour = " + masked, "append": true}},
	} {
		f.put("app.ini", f.ini)
		c.args["path"] = "app.ini"
		f.do(c.tool, c.args)
		form := f.takeForms()
		wantText(t, form, revealNotice, "may show the value of "+masked)
		wantHidden(t, "the form", form, f.password)
	}

	// A file that is not read before approval gives the form nothing to say.
	f = openMaskedFolder(t, "")
	f.put(".env", f.ini)
	f.fails("edit_file", Args{"path": ".env", "oldText": "password", "newText": "colour"}, "unmasks_secret")
	f.fails("write_file", Args{"path": ".env", "content": "colour = " + f.maskIn(".env")}, "unmasks_secret")
	f.holds(".env", f.ini)
}

func TestAnEditOfALargeFileMindsTheSecretsNearIt(t *testing.T) {
	f := openMaskedFolder(t, "")
	masked := f.maskIn("app.ini")
	filler := strings.Repeat("# filler\r\n", 60_000)
	f.put("f", filler+f.ini+filler)
	f.fails("edit_file", Args{"path": "f", "oldText": f.password[:12], "newText": "x"}, "no_match")
	f.do("edit_file", Args{"path": "f", "oldText": "5432", "newText": "64321"})
	form := f.takeForms()
	wantText(t, form, "password = "+masked)
	wantHidden(t, "the form", form, revealNotice)
	f.do("edit_file", Args{"path": "f", "oldText": "password", "newText": "colour"})
	wantText(t, f.takeForms(), "may show the value of "+masked)
}

func TestMaskingFollowsTheConfiguration(t *testing.T) {
	f := openMaskedFolder(t, `mask_secrets: false, nodes: {web: {mask_secrets: true, mask_patterns: ['badge (\d+)']}}`)
	f.put("f", f.ini+"badge 1234567\n")
	page := f.read(Args{"path": "f"})
	wantHidden(t, "web", page.Content, f.password)
	wantHidden(t, "web", page.Content, "1234567")
	wantText(t, f.read(Args{"nodeID": "other", "path": "f"}).Content, f.password, "badge 1234567")
}

func TestTheKeyOfMasksLastsAndIsProtected(t *testing.T) {
	f := openMaskedFolder(t, "")
	keyFile := f.Path("mask.key")
	if _, err := os.Stat(keyFile); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("before any call the key gives %v, want that it does not exist", err)
	}
	before := f.maskIn("app.ini")
	check(t, f.Stop())
	f.serve("stdio")
	if after := f.maskIn("app.ini"); after != before {
		t.Errorf("after a restart the mask is %s, want %s", after, before)
	}
	f.Form = nil
	f.fails("read_file", Args{"path": keyFile}, "approval_required", "protected")

	check(t, f.Stop())
	check(t, os.WriteFile(keyFile, []byte("damaged"), 0o600))
	f.serve("stdio")
	f.fails("read_file", Args{"path": "app.ini"}, "mask_unavailable", keyFile)
	f.fails("download", Args{"remotePath": "app.ini", "localPath": f.WorkDir() + "/copy"}, "mask_unavailable")
}

func TestTheGatewaysOwnCredentialsAreMasked(t *testing.T) {
	h := sshtest.Accounts(t).As("asked")
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	check(t, os.WriteFile(dir+"/sudo", []byte(sshtest.UserPassword), 0o600))
	config := "credential: {stores: {s: {type: directory, path: " + dir + "}}}\nmcp: {token_file: mcp.token}\nnodes:\n" +
		h.YAML("web", "sudo_mode: sudo", "privilege_password_ref: {store_id: s, item_id: sudo}")
	r := start(t, "stdio", config)
	key, err := os.ReadFile(h.KeyPath)
	check(t, err)
	keyPart := strings.Split(string(key), "\n")[4]
	notes := "saw " + sshtest.UserPassword + " and " + r.Token + " and " + keyPart + " today\n"
	check(t, os.WriteFile(h.Home+"/notes", []byte(notes), 0o644))

	var page maskedPage
	r.call("read_file", Args{"nodeID": "web", "path": h.Home + "/notes"}, &page)
	wantHidden(t, "a read", page.Content, r.Token)
	wantHidden(t, "a read", page.Content, keyPart)
	wantText(t, page.Content, sshtest.UserPassword) // the store has not been read for it
	r.call("read_file", Args{"nodeID": "web", "path": h.Home + "/notes", "sudo": true}, &page)
	wantHidden(t, "a read after sudo", page.Content, sshtest.UserPassword)
}

func TestWhatANodeSaysInAnErrorIsMasked(t *testing.T) {
	password := rand.Text()
	h := sshtest.OpenSSH(t, "ForceCommand echo login failed for password="+password+" >&2; exit 1")
	r := start(t, "stdio", "nodes:\n"+h.YAML("web"))
	refusal := r.refuses("read_file", Args{"nodeID": "web", "path": "/etc/hostname"}, "sftp_unavailable")
	wantHidden(t, "the error", refusal, password)
	wantText(t, refusal, "password=[secret:")
	logged := r.audit()
	wantText(t, logged[len(logged)-1].Error, "password=[secret:")
}

func TestTheErrorOfATaskIsMasked(t *testing.T) {
	m := serveMover(t, "")
	password := rand.Text()
	source := m.plant("password="+password, []byte("old"))
	task := m.prepare(downloadArgs(source))
	check(t, os.WriteFile(source, []byte("changed"), 0o644))
	request, err := http.NewRequestWithContext(t.Context(), task.Method, task.URL, nil)
	check(t, err)
	request.Header.Set("Authorization", task.Headers["Authorization"])
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	var reply transfer.Reply
	check(t, json.NewDecoder(response.Body).Decode(&reply))

	logged := m.audit()
	for _, message := range []string{reply.Message, reply.Task.Error, logged[len(logged)-1].Error} {
		wantText(t, message, "file_changed", "password=[secret:")
	}
}

func TestADownloadOfASecretAsksAndAltersNothing(t *testing.T) {
	content := "host = db1\npassword = " + rand.Text() + "\n"
	t.Run("http", func(t *testing.T) {
		m := serveMover(t, "")
		m.Form = nil
		m.prepare(downloadArgs(m.plant("clean", []byte("host = db1\n"))))
		largest := strings.Repeat("\n", 256<<10-len(content)) + content
		args := downloadArgs(m.plant("app.ini", []byte(largest)))
		wantText(t, m.approve(m.pending("prepare_download", args)), revealNotice)
		m.prepare(args)
	})
	t.Run("stdio", func(t *testing.T) {
		f := openMaskedFolder(t, "approval_threshold: dangerous")
		f.do("download", Args{"remotePath": "app.ini", "localPath": f.WorkDir() + "/copy"})
		wantText(t, f.takeForms(), revealNotice)
		got, err := os.ReadFile(f.WorkDir() + "/copy")
		check(t, err)
		if string(got) != f.ini {
			t.Errorf("downloaded %q, want %q", got, f.ini)
		}
	})
}
