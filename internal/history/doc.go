// Package history answers questions from the audit log: who did what, where,
// and what came of it. It serves `xops audit show` and the console.
//
// A [Filter] chooses lines. [Each], [Latest] and [Find] gather all lines of each
// chosen operation into an [Operation], which can also read the diffs and output
// that were kept. The package only reads, and has no goroutine and no lock.
package history
