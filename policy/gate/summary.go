package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/internal/base/text"
	"xops/policy"
	"xops/store/team"
)

const (
	// Text beyond a glance is announced, since a form or a screen may show only one end of it.
	glanceLines = 10
	glanceBytes = 800
	// maxShownBytes bounds one value in a form or in the log. The form says what it leaves out.
	maxShownBytes = 256 << 10
	// maxReminderBytes is how much of a long command the last question repeats.
	maxReminderBytes = 80
)

// A Summary is what an approver is shown of an operation. It is part of an
// approval record, so its JSON may only gain optional fields.
type Summary struct {
	OperationID string      `json:"operationID"`
	Endpoint    string      `json:"endpoint"`
	Person      string      `json:"person,omitempty"`
	Role        team.Role   `json:"role,omitempty"`   // of the person's token
	Client      string      `json:"client,omitempty"` // the name it gives itself
	Tool        string      `json:"tool"`
	Nodes       []string    `json:"nodes"`
	Accounts    []string    `json:"accounts"` // user@host:port of each node
	Sudo        bool        `json:"sudo"`
	RunAs       string      `json:"runAs,omitempty"` // the account that sudo leads to, if not root
	Interpreter string      `json:"interpreter,omitempty"`
	Command     string      `json:"command,omitempty"`
	Paths       []string    `json:"paths,omitempty"`
	Facts       []Fact      `json:"facts,omitempty"`
	Risk        policy.Risk `json:"risk"`
	Reason      string      `json:"reason"`

	// InSteps says that Command and Paths are those of a change set, which Facts show one by one.
	InSteps bool `json:"inSteps,omitempty"`

	// These are set for commands and inspections.
	Effect      string      `json:"effect,omitempty"`   // the name of a policy.Effect
	Does        string      `json:"does,omitempty"`     // the same in an operator's words
	Unproven    string      `json:"unproven,omitempty"` // the part of Command that keeps it from being a read
	FailedCheck FailedCheck `json:"failedCheck,omitzero"`

	// needsPerson is set if the operation shows secrets or sets variables. No
	// setting lets that run without an approval.
	needsPerson bool
	// onTerminal is set if the operation opens a terminal or types into one. No grant covers that.
	onTerminal bool

	// For the caller: all of why it may not run unasked, and what that adds to Reason.
	obstacle string
	advice   string
}

// notSafe is the refusal of a tool that takes only reads.
func (s Summary) notSafe() error {
	switch {
	case s.needsPerson:
		return fault.New(fault.NotSafe,
			"nothing ran: reveal and env always need approval, and this tool never asks for it; leave them out")
	case s.FailedCheck != FailedCheck{}:
		return fault.New(fault.NotSafe, "the read was stopped, and its output withheld: %s; that needs approval", s.Reason)
	case s.Risk == policy.Moderate && s.obstacle != "":
		return fault.New(fault.NotSafe, "nothing ran: %s", s.obstacle)
	}
	return fault.New(fault.NotSafe, "nothing ran: %s; that needs approval", s.Reason)
}

// A Fact is one more thing that an approver should know, such as a diff.
type Fact struct {
	Label   string `json:"label"`
	Value   string `json:"value"`
	Content bool   `json:"content,omitempty"` // of a file or stdin: audited as a digest

	// ofState marks a fact that follows from the call and a proposal's state. An
	// approval is bound to those two, and so need not be bound to the fact.
	ofState bool
	// ofSecret marks the content or the diff of a secret or protected path.
	ofSecret bool
}

func (s *Summary) addFact(label, value string) {
	s.Facts = append(s.Facts, Fact{Label: label, Value: value})
}

// ReasonLabel is that of the fact in which the caller says why.
const ReasonLabel = "The caller's reason, in its own words"

func (s *Summary) addReason(reason string) {
	if reason != "" {
		s.addFact(ReasonLabel, reason)
	}
}

// Why returns the caller's reason, or "".
func (s Summary) Why() string {
	for _, fact := range s.Facts {
		if fact.Label == ReasonLabel {
			return fact.Value
		}
	}
	return ""
}

func (s *Summary) addContent(label, value string) {
	s.Facts = append(s.Facts, Fact{Label: label, Value: value, Content: true})
}

// logged is the value as the audit log has it.
func (f Fact) logged() string {
	if f.Label == envValuesLabel || f.Label == passwordLabel {
		return "not logged" // a digest would let a short password be guessed
	}
	if f.Content {
		return fmt.Sprintf("%d bytes, sha256 %s", len(f.Value), digest.SumString(f.Value))
	}
	return f.Value
}

// details are the parts of the summary that have no field in an audit line.
func (s Summary) details() string {
	var details []string
	if s.Interpreter != "" {
		details = append(details, "interpreter: "+s.Interpreter)
	}
	for _, fact := range s.Facts {
		details = append(details, fact.Label+": "+text.Clip(fact.logged(), maxShownBytes))
	}
	return strings.Join(details, "; ")
}

// bound is the summary as far as it must be the same when a call is repeated.
func (s Summary) bound() Summary {
	facts := s.Facts
	s.OperationID, s.Client, s.Facts = "", "", nil
	for _, fact := range facts {
		if !fact.ofState {
			s.addFact(fact.Label, fact.logged())
		}
	}
	return s
}

// subject is the digest of who would do what, and where. It leaves out the reason,
// the pace and the names given to the nodes, which a denial does not depend on.
func (s Summary) subject() string {
	var content []string
	for _, fact := range s.Facts {
		if fact.Content {
			content = append(content, digest.SumString(fact.Value))
		}
	}
	nodes := slices.Sorted(slices.Values(s.Nodes))
	return digest.Of(s.Endpoint, s.Person, s.Tool, nodes, s.Sudo, s.RunAs, strings.Fields(s.Command), s.Paths, content)
}

// Text lays the summary out for a form or a terminal. What a caller wrote
// comes last and behind a bar, so that it cannot pose as one of our lines.
func (s Summary) Text() string {
	sudo := "no"
	if s.Sudo {
		sudo = "YES, as " + s.SudoAccount()
	}
	var b strings.Builder
	writeLine(&b, "Effect", s.Does)
	writeLine(&b, "Tool", s.Tool)
	writeLine(&b, "Nodes", s.nodesWithAccounts())
	writeLine(&b, "Sudo", sudo)
	writeLine(&b, "Interpreter", s.Interpreter)
	writeLine(&b, "Risk", s.Risk.String()+": "+s.Reason)
	writeLine(&b, "Person", s.Person)
	writeLine(&b, "Endpoint", s.Endpoint)
	if s.Command != "" && !s.InSteps {
		writeBlock(&b, "Command", s.Command)
	}
	if s.Unproven != "" {
		writeBlock(&b, "The first part that is not a proven read", s.Unproven)
	}
	for _, path := range s.PathsToShow() {
		writeBlock(&b, "Path", path)
	}
	for _, fact := range s.Facts {
		writeBlock(&b, fact.Label, fact.Value)
	}
	return b.String()
}

// PathsToShow are the Paths, unless Facts show them.
func (s Summary) PathsToShow() []string {
	if s.InSteps {
		return nil
	}
	return s.Paths
}

// SudoAccount is the account that the operation acts as, if Sudo is set.
func (s Summary) SudoAccount() string { return cmp.Or(s.RunAs, "root") }

func (s Summary) nodesWithAccounts() string {
	nodes := make([]string, len(s.Nodes))
	for i, id := range s.Nodes {
		nodes[i] = id
		if i < len(s.Accounts) {
			nodes[i] += " (as " + s.Accounts[i] + ")"
		}
	}
	return strings.Join(nodes, ", ")
}

func writeLine(b *strings.Builder, label, value string) {
	if value != "" {
		fmt.Fprintf(b, "%s: %s\n", label, text.Visible(value))
	}
}

func writeBlock(b *strings.Builder, label, value string) {
	b.WriteString(text.Visible(label) + extent(value))
	shown := text.Clip(value, maxShownBytes)
	if shown != value {
		fmt.Fprintf(b, ", TOO LONG TO SHOW: only its first %d KiB follow, and all of it has sha256 %s", maxShownBytes>>10, digest.SumString(value))
	}
	b.WriteString(":\n")
	for line := range strings.Lines(shown) {
		line = strings.TrimSuffix(line, "\n")
		b.WriteString("  | " + padding.ReplaceAllStringFunc(text.Visible(line), countSpaces) + "\n")
	}
}

// padding could push the rest of a line out of sight, or wrap it to where our own lines start.
var padding = lazy.Compile(` {41,}`)

func countSpaces(run string) string { return fmt.Sprintf(" [%d spaces] ", len(run)) }

// extent announces the length of a value that is more than a glance.
func extent(value string) string {
	lines := strings.Count(strings.TrimSuffix(value, "\n"), "\n") + 1
	if lines <= glanceLines && len(value) <= glanceBytes {
		return ""
	}
	return fmt.Sprintf(" (%d bytes to read, lines: %d)", len(value), lines)
}

// Question follows Text on a terminal. A long request pushes its head off the
// screen, so this repeats it, and says where the caller's text starts.
func (s Summary) Question(nodes string) string {
	var reminder, asRoot string
	if size := extent(s.Text()); size != "" && s.Command != "" {
		start := text.Clip(strings.Join(strings.Fields(s.Command), " "), maxReminderBytes)
		reminder = "Scroll up for all of it" + size + ". The command starts: " + text.Visible(start) + "\n"
	}
	if s.Sudo {
		asRoot = " as " + text.Visible(s.SudoAccount())
	}
	return fmt.Sprintf("%sRun this %s operation once%s on %s?", reminder, s.Risk, asRoot, text.Visible(nodes))
}
