// Package gate is the one way from a tool to a node.
//
// [Gate.Run] takes every call through the same steps:
//
//	check the log → plan → look and rate → approve → write the intent → act → write the outcome
//
// A tool's [Plan] gets a [Look], which knows the caller's nodes and limits but
// reaches no node, and returns an [Effect]: plain data that says what is to be
// done, such as [Run] or [WriteFile]. Only this package can define an effect. The gate
// looks at the node as far as it must to rate the effect, describes it to the
// approver, and carries it out when the tool uses its [Permit]. So what is
// rated, what is shown, what is logged and what is done all come from one
// value, and no tool ever holds a connection or a credential.
//
// Zero values refuse: an operation without an effect, an effect without a
// rating, a [Node] that no Look returned and a Permit that no gate made open nothing.
//
// All text from a node is masked before a tool gets it: see [Masks], and the
// outlet for commands. A command that runs unasked is sent as the script that
// its proof gives. If that fails a check on the node, its output is withheld and
// the operation is rated again, with the [FailedCheck].
//
// A [Snapshot] is one reading of the configuration, and a call keeps the one
// that it began with. [Requests] holds what waits for an [Operator]. The records
// of people, grants and freezes are in package team, and are read afresh for each
// decision: see standing.go and grants.go.
//
// A job that another process was permitted to start is followed, and its end
// logged, by fleet_resume.go, which can start nothing. An [Input] is rated and
// typed under the lock of its terminal.
//
// The gate's own goroutines are those that look at the nodes of a fleet. Those
// of late nodes are cancelled before the rating, and their answers are dropped.
// Gate.mu guards only the snapshot's pointer, Masks.mu the key and the maskers,
// shownSecrets.mu the masks that were shown, and formMemory.mu its own fields.
package gate
