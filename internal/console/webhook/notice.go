package webhook

import (
	"fmt"
	"strings"

	"xops/internal/base/text"
)

// A message is a summary; its link leads to the whole.
const (
	maxQuotedBytes = 600
	maxNamedNodes  = 8
)

// A Notice is what the channel is told of a request. Its secrets are masked already.
type Notice struct {
	ID    string
	Link  string // "" if there is no console
	Who   string
	Risk  string
	RunAs string // the account that sudo leads to, or "" without sudo
	Nodes []string
	What  string
	Does  string // its effect, or ""
	Why   string // in the caller's words, or ""
}

// Text is the message, in the markup that Slack and Mattermost share.
func (n Notice) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "XOps: %s asks to run a %s operation", quote(n.Who), n.Risk)
	if n.RunAs != "" {
		fmt.Fprintf(&b, " as %s", quote(n.RunAs))
	}
	named := n.Nodes[:min(len(n.Nodes), maxNamedNodes)]
	if len(named) > 0 {
		fmt.Fprintf(&b, " on %s", quote(strings.Join(named, ", ")))
	}
	if more := len(n.Nodes) - len(named); more > 0 {
		fmt.Fprintf(&b, " and %d more", more)
	}
	fmt.Fprintf(&b, ".\nWhat: %s\n", quote(n.What))
	if n.Does != "" {
		fmt.Fprintf(&b, "Effect: %s\n", quote(n.Does))
	}
	if n.Why != "" {
		fmt.Fprintf(&b, "Why, in its own words: %s\n", quote(n.Why))
	}
	if n.Link == "" {
		fmt.Fprintf(&b, "Review it on the XOps host: `xops approvals approve %s`", n.ID)
	} else {
		fmt.Fprintf(&b, "Review it: %s", n.Link)
	}
	return b.String()
}

// quote makes s one span of code, in which neither service reads emphasis. The
// signs that could end the span, or that act even inside it, become look-alikes:
// entities would do for Slack, but Markdown leaves them undecoded in code.
func quote(s string) string {
	inert := strings.NewReplacer(
		"`", "\u02cb",
		"<", "\uff1c",
		">", "\uff1e",
		"&", "\uff06",
		"@", "\uff20",
		"](", "]\uff08",
		"://", "\uff1a//",
	)
	return "`" + inert.Replace(text.Visible(text.Clip(s, maxQuotedBytes))) + "`"
}
