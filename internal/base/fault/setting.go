package fault

import "strings"

// A BadSetting is a value that a package refuses. Package config finds the key
// in the file, and reports the problem with its line.
type BadSetting struct {
	Key     []string // from the top of the configuration, such as mcp, listen
	Problem string   // the cause and the next move
}

func (e *BadSetting) Error() string { return strings.Join(e.Key, ".") + ": " + e.Problem }
