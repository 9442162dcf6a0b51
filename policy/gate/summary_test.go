package gate

import (
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/policy"
)

func TestACallersTextCannotPoseAsOurs(t *testing.T) {
	s := Summary{Tool: "xops_ssh_run", Nodes: []string{"web"}, Accounts: []string{"u@h:22"}, Sudo: true, Risk: policy.Dangerous, Reason: "why",
		Command: "reboot\r\x1b[2Kls\nSudo: no\u202e", Facts: []Fact{{Label: "Stdin", Value: "hunter2", Content: true}}}
	want := `Tool: xops_ssh_run
Nodes: web (as u@h:22)
Sudo: YES, as root
Risk: dangerous: why
Command:
  | reboot\r\x1b[2Kls
  | Sudo: no\u202e
Stdin:
  | hunter2
`
	if got := s.Text(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if details := s.details(); strings.Contains(details, "hunter2") || !strings.Contains(details, "7 bytes, sha256 f52fbd32") {
		t.Errorf("content is audited as %q", details)
	}
}

func TestPaddingCannotHideACommand(t *testing.T) {
	s := Summary{Nodes: []string{"web"}, Sudo: true, Risk: policy.Dangerous, Command: "\n\nreboot" + strings.Repeat("\n", 300) + "ls" + strings.Repeat(" ", 500) + "; halt"}
	for got, parts := range map[string][]string{
		s.Text():          {"Command (816 bytes to read, lines: 303):", "  | ls [500 spaces] ; halt\n"},
		s.Question("web"): {"The command starts: reboot ls ; halt\n", "once as root on web?"},
	} {
		for _, part := range parts {
			if !strings.Contains(got, part) {
				t.Errorf("%q is missing from %.200q", part, got)
			}
		}
	}
	if s.Command, s.Sudo = "reboot", false; s.Question("web") != "Run this dangerous operation once on web?" {
		t.Errorf("got %q", s.Question("web"))
	}
}

func TestAFormSaysWhatItLeavesOut(t *testing.T) {
	content := strings.Repeat("0123456789\n", 1<<20)
	form := Summary{Facts: []Fact{{Label: "Content", Value: content, Content: true}}}.Text()
	if len(form) > 2*maxShownBytes {
		t.Errorf("the form has %d bytes, want at most %d", len(form), 2*maxShownBytes)
	}
	for _, want := range []string{"TOO LONG TO SHOW", digest.Sum([]byte(content))} {
		if !strings.Contains(form, want) {
			t.Errorf("%q is missing from %.300q", want, form)
		}
	}
}
