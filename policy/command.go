package policy

// A Command is what a caller asks to run.
type Command struct {
	Text, Stdin, Cwd string
	Sudo             bool
	Dialect          string // of the interpreter that reads Text: posix, fish, powershell, cmd or unknown
	Vouched          bool   // the dialect comes from the configuration or the probe
}

// Block reports whether text is blocked before its dialect is known.
func (r *Rules) Block(text string) (Rating, bool) { return Rating{}, false }

// RateCommand rates c.
func (r *Rules) RateCommand(c Command) Rating {
	if err := r.prove(c); err != nil {
		return Rating{Moderate, err.Error()}
	}
	return Rating{Safe, "only reads, and names no secret"}
}
