package policy

import "xops/internal/base/fault"

// A RuleError is a BadSetting with its key given below guardrail.
type RuleError struct {
	Key     []string
	Allowed string
	*fault.BadSetting
}

func (e *RuleError) Unwrap() error { return e.BadSetting }
