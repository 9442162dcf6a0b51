package interop

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"xops/sshx/sshtest"
)

const (
	browserPatience = 2 * time.Minute
	maxTabStops     = 60
)

// A browser is one tab of Chromium with the page's scripts off, driven over the
// DevTools protocol on a pipe. Its methods fail the test on any surprise.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	lastID   int
	tab      string // the protocol's session
	loads    int    // of pages, so far

	complaints []string // what Chromium says the content policy has blocked
}

type params = map[string]any

func openBrowser(t *testing.T) *browser {
	commandsEnd, commands, err := os.Pipe()
	check(t, err)
	replies, repliesEnd, err := os.Pipe()
	check(t, err)
	home := t.TempDir()
	cmd := exec.Command(sshtest.Need(t, "chromium"), "--headless", "--remote-debugging-pipe", "--user-data-dir="+home,
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--hide-scrollbars", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", // so that it reaches nothing but the test's servers
		"--ignore-certificate-errors")                              // the test's nginx signs its own
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	cmd.ExtraFiles = []*os.File{commandsEnd, repliesEnd}
	cmd.Stderr = new(strings.Builder) // with a pipe here, Wait also waits for Chromium's helpers
	cmd.WaitDelay = 10 * time.Second
	check(t, cmd.Start())
	commandsEnd.Close()
	repliesEnd.Close()
	t.Cleanup(func() {
		commands.Close() // Chromium ends with its pipe
		late := time.AfterFunc(browserPatience, func() { cmd.Process.Kill() })
		cmd.Wait()
		late.Stop()
		replies.Close()
	})

	b := &browser{t: t, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	var target struct{ TargetID string }
	b.send("Target.createTarget", params{"url": "about:blank"}, &target)
	var attached struct{ SessionID string }
	b.send("Target.attachToTarget", params{"targetId": target.TargetID, "flatten": true}, &attached)
	b.tab = attached.SessionID
	b.send("Page.enable", params{}, nil)
	b.send("Log.enable", params{}, nil)
	b.send("Emulation.setFocusEmulationEnabled", params{"enabled": true}, nil)
	b.send("Emulation.setScriptExecutionDisabled", params{"value": true}, nil)
	b.use(desktop)
	return b
}

type devToolsMessage struct {
	ID     int
	Method string
	Params struct{ Entry struct{ Source, Text string } }
	Result json.RawMessage
	Error  *struct{ Message string }
}

// next reads one message, and takes note of an event.
func (b *browser) next() (m devToolsMessage) {
	b.t.Helper()
	b.replies.SetReadDeadline(time.Now().Add(browserPatience))
	data, err := b.reader.ReadBytes(0)
	check(b.t, err)
	check(b.t, json.Unmarshal(data[:len(data)-1], &m))
	if m.Method == "Page.loadEventFired" {
		b.loads++
	}
	if m.Params.Entry.Source == "security" {
		b.complaints = append(b.complaints, m.Params.Entry.Text)
	}
	return m
}

func (b *browser) send(method string, arguments params, result any) {
	b.t.Helper()
	b.lastID++
	command := params{"id": b.lastID, "method": method, "params": arguments}
	if b.tab != "" {
		command["sessionId"] = b.tab
	}
	data, err := json.Marshal(command)
	check(b.t, err)
	_, err = b.commands.Write(append(data, 0))
	check(b.t, err)
	reply := b.next()
	for reply.ID != b.lastID {
		reply = b.next()
	}
	if reply.Error != nil {
		b.t.Fatalf("%s: %s", method, reply.Error.Message)
	}
	if result != nil {
		check(b.t, json.Unmarshal(reply.Result, result))
	}
}

// evaluate is the test's own look at the page, which works with scripts off.
func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	b.send("Runtime.evaluate", params{"expression": expression, "returnByValue": true}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// loading returns once what act does has loaded a page.
func (b *browser) loading(act func()) {
	b.t.Helper()
	before := b.loads
	act()
	for b.loads == before {
		b.next()
	}
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.loading(func() { b.send("Page.navigate", params{"url": url}, nil) })
}

func (b *browser) press(key string, code int, text string) {
	b.t.Helper()
	for _, kind := range []string{"keyDown", "keyUp"} {
		b.send("Input.dispatchKeyEvent", params{"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}, nil)
	}
}

// tabTo presses Tab until the focus is on what has a name that starts so.
func (b *browser) tabTo(name string) {
	b.t.Helper()
	const focused = `(e => e == document.body ? "" : (e.labels?.[0] ?? e).innerText)(document.activeElement)`
	var passed []string
	for range maxTabStops {
		passed = append(passed, evaluate[string](b, focused))
		if strings.HasPrefix(passed[len(passed)-1], name) {
			return
		}
		b.press("Tab", 9, "")
	}
	b.t.Fatalf("the Tab key never reached %q, only %q", name, passed)
}

// choose follows a link or presses a button, by keyboard.
func (b *browser) choose(name string) {
	b.t.Helper()
	b.tabTo(name)
	b.loading(func() { b.press("Enter", 13, "\r") })
}

func (b *browser) fill(label, text string) {
	b.t.Helper()
	b.tabTo(label)
	b.send("Input.insertText", params{"text": text}, nil)
}

func (b *browser) text() string { return evaluate[string](b, "document.body.innerText") }

func (b *browser) wantText(parts ...string) {
	b.t.Helper()
	page := b.text()
	for _, part := range parts {
		if !strings.Contains(page, part) {
			b.t.Fatalf("%q is missing from the page:\n%s", part, page)
		}
	}
}

// A screen is a size and a colour scheme.
type screen struct {
	name          string
	width, height int
	scheme        string
}

var (
	desktop = screen{"desktop", 1060, 600, "light"}
	phone   = screen{"phone", 360, 700, "dark"}
)

func (b *browser) use(s screen) {
	b.t.Helper()
	b.send("Emulation.setDeviceMetricsOverride", params{"width": s.width, "height": s.height, "deviceScaleFactor": 1, "mobile": s == phone}, nil)
	b.send("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": s.scheme}}}, nil)
}

// inspect checks what must hold of every page, on each screen. With XOPS_SCREENSHOTS
// set to a directory, it saves pictures there.
func (b *browser) inspect(name string) {
	b.t.Helper()
	for _, s := range []screen{phone, desktop} {
		b.use(s)
		if width := evaluate[int](b, "document.documentElement.scrollWidth"); width > s.width {
			b.t.Errorf("%s is %d pixels wide on a %s of %d", name, width, s.name, s.width)
		}
		if dir := os.Getenv("XOPS_SCREENSHOTS"); dir != "" {
			b.savePicture(filepath.Join(dir, fmt.Sprintf("%s-%s.png", name, s.name)), s)
		}
	}
	const unlabelled = `[...document.querySelectorAll("input:not([type=hidden]), select")].filter(e => !e.labels.length).length`
	if count := evaluate[int](b, unlabelled); count > 0 {
		b.t.Errorf("%s has %d fields without a label", name, count)
	}
	if len(b.complaints) > 0 {
		b.t.Fatalf("on %s, Chromium complains: %q", name, b.complaints)
	}
}

func (b *browser) savePicture(file string, s screen) {
	height := evaluate[int](b, "document.documentElement.scrollHeight")
	whole := params{"x": 0, "y": 0, "width": s.width, "height": height, "scale": 1}
	var picture struct{ Data []byte }
	b.send("Page.captureScreenshot", params{"clip": whole, "captureBeyondViewport": true}, &picture)
	check(b.t, os.WriteFile(file, picture.Data, 0o644))
}
