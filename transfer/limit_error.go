package transfer

// A LimitError is no longer returned: Validate returns a *fault.BadSetting.
type LimitError struct{ Key, Allowed string }

func (e *LimitError) Error() string { return e.Key + " must be " + e.Allowed }
