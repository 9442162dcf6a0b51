// Package policy decides what may run. It rates commands and paths, and
// takes whatever is not safe through approval.
//
// Rating has two halves that share nothing but the path tables. The proof
// (proof*.go) accepts a tiny grammar and a table of programs, and
// is the only way to Safe. The search (search*.go) looks
// through quotes and wrappers for what destroys, and can only raise a rating:
// what it misses is still Moderate.
package policy

import (
	"fmt"
	"slices"

	"xops/internal/base/text"
)

// Risk orders operations by the harm they can do.
type Risk int

const (
	Safe      Risk = iota // proven to change nothing and to name no secret
	Moderate              // not proven safe
	Dangerous             // loses data or service
	Blocked               // destroys a machine, or the operator forbids it
)

var riskNames = []string{"safe", "moderate", "dangerous", "blocked"}

func (r Risk) String() string { return riskNames[r] }

func (r Risk) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r *Risk) UnmarshalText(name []byte) error {
	i := slices.Index(riskNames, string(name))
	if i < 0 {
		return fmt.Errorf("unknown risk %s; use safe, moderate or dangerous", show(string(name)))
	}
	*r = Risk(i)
	return nil
}

// A Rating is a risk and its reason, which is one line and fit to print.
type Rating struct {
	Risk   Risk   `json:"risk"`
	Reason string `json:"reason"`
}

// Max returns the riskier of the two, and r if they are equal.
func (r Rating) Max(other Rating) Rating {
	if other.Risk > r.Risk {
		return other
	}
	return r
}

func rated(risk Risk, format string, args ...any) Rating {
	return Rating{risk, fmt.Sprintf(format, args...)}
}

// maxShown bounds the caller's text in a reason.
const maxShown = 80

// show quotes the caller's text for a reason.
func show(s string) string { return `"` + text.Visible(text.Clip(s, maxShown)) + `"` }

// A Decision says who must agree before an operation runs.
type Decision int

const (
	Allow       Decision = iota
	Ask                  // the client's user, or an operator
	AskOperator          // an operator only
	Deny
)

func (d Decision) String() string { return []string{"allow", "ask", "ask_operator", "deny"}[d] }
