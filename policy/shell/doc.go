// Package shell reads the only shell text that may run unasked: plain words,
// joined by the operators | && || and ;.
//
// A plain word means itself to sh, bash, dash, ksh, zsh and csh, so the words
// that Parse returns are the words that the programs get. Whatever else a shell
// understands is an error here: quotes, globs, variables, substitutions, tabs,
// newlines, and every redirection but 2>/dev/null and 2>&1.
//
// Package readonly and the allowed_commands of package policy both rest on
// this grammar, so whatever is added to it widens both.
//
// The package is pure: no I/O, goroutine or lock.
package shell
