// Package secret fetches passwords and passphrases from where operators keep them.
//
// A [Store] is a helper program, pass, the environment or a directory, and a
// [Secret] names one item of it. Nothing is read until a login or sudo needs it,
// and nothing prompts. An error never repeats what a store printed: it names
// the cause in our own words.
//
// Callers that want an item at the same time share one read. It runs on a
// goroutine of its own, which the store's timeout ends.
package secret
