// Package readonly proves that a command changes nothing, and gives the script
// to send in its place. It is the only way for a command to run unasked as a read.
//
// The proof allows what is listed, and never looks for what is forbidden:
//
//  1. Package shell parses the text, and tree.go visits every command in the
//     tree, also those in substitutions.
//  2. Each word is known or computed (words.go). Variables that the command
//     sets are renamed, so that they steer nothing (variables.go).
//  3. Each program must have a form in the tables (table.go, table_*.go), and
//     each of its options must be listed there (form.go).
//  4. The form's rule says what each operand is to the program: a [Use]
//     (operands.go, call.go). A program inside another is proven in turn (inner.go).
//  5. A computed word for which no rule has given a Use ends the proof. For the
//     others, and for every path, guard.go puts guards before the program.
//  6. [Prove] returns the paths that the text tells, for the caller to judge.
//
// # On the node
//
// The guards are the shell functions in guards/. Each computed word is expanded
// once, into "$@", where it is checked and from where the program gets it. What
// could cause a change, such as a word that starts with a dash, is refused
// there, before the program starts.
//
// What could only show a secret is left to the gateway, in the same round trip.
// The guards print records before the program's output: where each path leads,
// and the content that it is about to cut up (flow.go). A [Reader] takes them
// out, asks a [Judge], and passes on nothing after a check that fails.
//
// # Adding a form
//
// Read the program's manual for options that write or execute, and for operands
// that it takes as code, a list of arguments, a configuration, a plug-in or a
// remote address. A field that a form leaves out allows the least: no computed
// word, and an output in which no mask holds. The exception is effectOnly.
//
// The package is pure: no I/O, goroutine or lock. The tables are indexed on
// first use, and never change. A Reader belongs to one goroutine at a time.
package readonly
