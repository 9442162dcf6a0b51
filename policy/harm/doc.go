// Package harm searches a command for what is known to destroy.
//
// The search is lenient. It accepts any text, guesses at what it cannot know,
// and can be escaped by a script on the node or a computed name. So it only
// ever raises a rating, and nothing here can make a command safe.
//
// Search is the way in, and goes through these steps:
//
//	lexer.go, words.go    the text becomes pipelines, commands and words
//	search.go             these are walked, filling in what is known of variables and output
//	programs.go           each invocation is judged:
//	  terms.go, table*.go   by the tables of destructive invocations,
//	  writes.go             by the paths that it changes,
//	  wrappers.go, find.go  by the commands that it runs in turn,
//	  windows.go            and as a command of PowerShell or cmd
//	patterns.go           at every level, text is matched against blocked_patterns
//
// Its work is bounded by the size of the command. Where it must give up, it
// reports harm.
//
// The package is pure: no I/O, goroutine or lock. Each search has its own state.
package harm
