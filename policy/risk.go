package policy

import (
	"fmt"

	"xops/policy/internal/show"
)

// Risk orders operations by the harm they can do.
type Risk int

const (
	Unrated   Risk = iota // nobody has rated it, so it may not run
	Safe                  // proven to change nothing and to name no secret
	Moderate              // not proven safe
	Dangerous             // loses data or service
	Blocked               // destroys a machine, or the operator forbids it
)

func (r Risk) String() string {
	switch r {
	case Safe:
		return "safe"
	case Moderate:
		return "moderate"
	case Dangerous:
		return "dangerous"
	case Blocked:
		return "blocked"
	}
	return "unrated"
}

// MarshalText gives the name that records and digests hold.
func (r Risk) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads the name of any risk but Unrated.
func (r *Risk) UnmarshalText(name []byte) error {
	for risk := Safe; risk <= Blocked; risk++ {
		if risk.String() == string(name) {
			*r = risk
			return nil
		}
	}
	return fmt.Errorf("unknown risk %s; use safe, moderate or dangerous", show.Text(string(name)))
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
	return Rating{Risk: risk, Reason: fmt.Sprintf(format, args...)}
}
