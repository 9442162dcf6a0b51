//go:build linux

package tasks

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

type args = e2e.Args

var binary string // empty unless XOPS_HOSTS is set

func TestMain(m *testing.M) {
	if os.Getenv("XOPS_HOSTS") != "" {
		dir, err := os.MkdirTemp("", "xops-tasks-")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		binary, err = e2e.Build(dir)
		if err != nil {
			panic(err)
		}
	}
	m.Run()
}

// An agent works on the machines web-1, web-2 and so on, whose tag is "web". Its
// user approves every form.
type agent struct {
	t        *testing.T
	machines []*sshtest.Host
	gateway  *e2e.Gateway
	server   *e2e.Server
	secrets  []string
	forms    []string
	counts   counts
}

// counts are a row of the manual's table.
type counts struct {
	reads      int // which must not ask
	privileged int // reads with sudo or over the network, which ask by default
	changes    int
	prompts    int
}

func newAgent(t *testing.T, machines int) *agent {
	if binary == "" {
		t.Skip("set XOPS_HOSTS=1 to work the tasks on real servers")
	}
	t.Parallel()
	for _, program := range []string{"nginx", "busybox", "curl", "logrotate"} {
		sshtest.Need(t, program)
	}
	setup, err := os.ReadFile("testdata/machine.sh")
	check(t, err)
	a := &agent{t: t, secrets: []string{rand.Text()[:14], strings.ToLower(rand.Text()), rand.Text()}}
	config := "nodes:\n"
	for i := range machines {
		machine := sshtest.Machine(t)
		a.machines = append(a.machines, machine)
		a.behindItsBack(i, "set -- "+strings.Join(a.secrets, " ")+"\n"+string(setup))
		config += machine.As("trusted").YAML(fmt.Sprint("web-", i+1), "tags: [web]")
	}
	a.gateway, err = e2e.Install(binary, t.TempDir(), config)
	check(t, err)
	a.server, err = a.gateway.Stdio()
	check(t, err)
	t.Cleanup(func() { check(t, a.server.Stop()) })
	a.server.Form = func(message string) bool {
		a.forms = append(a.forms, message)
		return true
	}
	return a
}

// behindItsBack runs a script as root on a machine, without XOps.
func (a *agent) behindItsBack(machine int, script string) string {
	a.t.Helper()
	client, err := a.machines[machine].Dial()
	check(a.t, err)
	defer client.Close()
	session, err := client.NewSession()
	check(a.t, err)
	session.Stdin = strings.NewReader(script)
	output, err := session.CombinedOutput("sh")
	if err != nil {
		a.t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

// call returns all that the agent is told, which must hold no secret.
func (a *agent) call(tool string, given args, prompts int) string {
	a.t.Helper()
	before := len(a.forms)
	result, err := a.server.Result(a.t.Context(), "xops_"+tool, given)
	check(a.t, err)
	told := result.Content[0].Text
	forms := strings.Join(a.forms[before:], "\n")
	a.t.Logf("%s %v\n%s\n%.1500s", tool, given, forms, told)
	if asked := len(a.forms) - before; asked != prompts {
		a.t.Errorf("%s %v: got %d prompts, want %d", tool, given, asked, prompts)
	}
	a.counts.prompts = len(a.forms)
	a.wantNoSecret(told + forms)
	return told
}

func (a *agent) wantNoSecret(text string) {
	a.t.Helper()
	for i, secret := range a.secrets {
		if strings.Contains(text, secret) {
			a.t.Errorf("secret %d is in: %s", i, text)
		}
	}
}

func (a *agent) look(tool string, given args) string {
	a.t.Helper()
	a.counts.reads++
	return a.call(tool, given, 0)
}

// read runs a command on web-1 with the tool that would ask if it had to.
func (a *agent) read(command string) string {
	a.t.Helper()
	return a.look("ssh_run", args{"nodeID": "web-1", "command": command})
}

func (a *agent) readAll(command string) string {
	a.t.Helper()
	return a.look("ssh_run", args{"tag": "web", "command": command})
}

func (a *agent) readPrivileged(given args) string {
	a.t.Helper()
	a.counts.privileged++
	return a.call("ssh_run", given, 1)
}

func (a *agent) change(tool string, given args) string {
	a.t.Helper()
	a.counts.changes++
	return a.call(tool, given, 1)
}

// field returns a string at the top of a result.
func (a *agent) field(result, name string) string {
	a.t.Helper()
	var fields map[string]json.RawMessage
	var value string
	if json.Unmarshal([]byte(result), &fields) != nil || json.Unmarshal(fields[name], &value) != nil {
		a.t.Fatalf("no %s in %s", name, result)
	}
	return value
}

func (a *agent) want(got string, parts ...string) {
	a.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			a.t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

// operator runs a command of the binary, whose output must hold no secret either.
func (a *agent) operator(words ...string) string {
	a.t.Helper()
	output, err := a.gateway.Command(words...).CombinedOutput()
	if err != nil {
		a.t.Fatalf("xops %v: %v\n%s", words, err, output)
	}
	a.t.Logf("xops %v\n%s", words, output)
	a.wantNoSecret(string(output))
	return string(output)
}

// finish checks the task's row in the manual.
func (a *agent) finish(task string) {
	a.t.Helper()
	manual, err := os.ReadFile("../../../docs/guide.md")
	check(a.t, err)
	c := a.counts
	row := fmt.Sprintf("| %s | %d | %d | %d | %d | 0 |", task, c.reads, c.privileged, c.changes, c.prompts)
	if !strings.Contains(string(manual), row) {
		a.t.Errorf("docs/guide.md lacks the row\n%s", row)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
