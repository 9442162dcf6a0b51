// Package jq proves that a jq filter only computes on its input.
//
// No filter can write or run a program, but one can read the environment
// (env, $ENV) and other files (import, include, modulemeta). Each of those
// needs a name, so [Check] finds every name outside the text of strings, and
// accepts fields, keys of objects, variables and a list of functions. It takes
// no def, and no comment, whose end differs between versions. What is then not
// a filter, jq itself rejects.
//
// The package is pure: no I/O, goroutine or lock.
package jq
