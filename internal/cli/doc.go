// Package cli is the commands of xops: flags in, text out. The work itself is
// done by the packages they call; serve runs the server, and doctor the checks.
//
// Each command is a function that main lists by name. It describes itself with
// newFlags (flags.go), writes only to its [Env], and returns an error for main
// to print. Text that comes from a client, a node or a log is printed through
// text.Visible (print.go). Whatever a person must confirm goes through
// askOnTerminal (terminal.go), whose goroutine reads one line.
package cli
