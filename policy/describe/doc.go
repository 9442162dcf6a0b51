// Package describe says what a command does, in an operator's words.
//
// A description is only shown. It decides nothing, and no rating rests on it.
// But a person relies on it, so it never says less than the command may do: each
// program in the text is either described from a table that knows every one of
// its options, or named as one that XOps cannot judge. Only proven reads beside
// a change go unsaid.
//
//	describe.go   the sentence for a whole command
//	steps.go      the walk over the parsed text
//	table.go      the common changes
//
// The package is pure: no I/O, goroutine or lock.
package describe
