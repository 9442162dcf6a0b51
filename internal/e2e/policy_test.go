package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"xops/policy"
)

func TestPolicyCheckAppliesTheConfiguration(t *testing.T) {
	r := install(t, `
nodes:
  db-1: {address: 192.0.2.1, user: ops, auth_type: agent, alias: [main]}
  dev-1: {address: 192.0.2.2, user: ops, auth_type: agent}
  fish-1: {address: 192.0.2.3, user: ops, auth_type: agent, execution: {interpreter: fish}}
  fixed-1: {address: 192.0.2.4, user: ops, auth_type: agent, execution: {launch_dialect: posix}}
guardrail:
  blocked_patterns: ["docker rm *"]
  protected_paths: [/srv/*/private]
  nodes:
    "db-*": {approver: operator}
    "dev-*": {allowed_commands: ["docker restart app-*"]}
`)
	for want, args := range map[string][]string{
		"safe allow":             {"grep reboot /var/log/syslog"},
		"blocked deny":           {"ls; docker rm web"},
		"dangerous ask_operator": {"--node", "main", "reboot"},
		"dangerous ask":          {"--cwd", "/srv/app/private", "touch a"},
		"moderate allow":         {"docker restart app-1", "--node", "dev-1"},
		"moderate ask":           {"--node", "fish-1", "touch a"},
	} {
		risk, decision, _ := strings.Cut(want, " ")
		out, _ := r.cli(0, append([]string{"policy", "check"}, args...)...)
		wantText(t, out, "risk:     "+risk+"\nreason:   ", "decision: "+decision+"\n")
	}
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"--node", "fish-1", "ls"}, `{"interpreter":"sh"}`},
		{[]string{"--node", "fixed-1", "getent passwd"}, "may be a BSD"},
		{[]string{"--node", "dev-1", "getent passwd"}, "risk:     safe"},
		{[]string{"--dialect", "csh", "uptime"}, "risk:     safe"},
	} {
		out, _ := r.cli(0, append([]string{"policy", "check"}, c.args...)...)
		wantText(t, out, c.want)
	}
	for _, args := range [][]string{{}, {"ls", "a"}, {"--jsonl", "ls"}, {"--node", "nope", "ls"}, {"--dialect", "rc", "ls"}, {"--config", r.Path("missing"), "ls"}} {
		r.cli(2, append([]string{"policy", "check"}, args...)...)
	}
	check(t, r.Configure("guardrail: {blocked: []}"))
	r.cli(2, "policy", "check", "ls") // never the defaults in place of a broken file
}

func TestPolicyCheckRatesLinesWithoutAConfiguration(t *testing.T) {
	r := install(t, "")
	check(t, os.RemoveAll(r.Path("")))
	cases, err := os.ReadFile("../../testdata/risk-cases.jsonl")
	check(t, err)
	cmd := r.Command("policy", "check", "--jsonl")
	cmd.Stdin = bytes.NewReader(cases)
	out, err := cmd.Output()
	check(t, err)
	ratings := json.NewDecoder(bytes.NewReader(out))
	for line := range bytes.Lines(cases) {
		var want struct{ Min, Max policy.Risk }
		var got policy.Rating
		check(t, json.Unmarshal(line, &want))
		check(t, ratings.Decode(&got))
		if got.Risk < want.Min || got.Risk > want.Max || got.Reason == "" {
			t.Errorf("%v for %s", got, line)
		}
	}
	if _, err := os.Stat(r.Path("")); err == nil {
		t.Error("it created the configuration directory")
	}

	cmd = r.Command("policy", "check", "--jsonl")
	cmd.Stdin = strings.NewReader("\ufeff{\"command\":\"ls\"}\r\n\r\n{\"comand\":\"ls\"}\r\n")
	out, _ = cmd.CombinedOutput()
	wantText(t, string(out), `{"risk":"safe",`, "line 3 is not")
	if cmd.ProcessState.ExitCode() != 2 {
		t.Errorf("a bad line gave %v", cmd.ProcessState)
	}
}
