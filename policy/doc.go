// Package policy rates commands and paths, and says who must agree to them.
//
// Rules is the guardrail section of the configuration. Its methods give a
// Rating, which is a Risk with a reason, and turn that into a Decision:
//
//	Judge      a caller's shell text: its Rating and Effect   effect.go, command.go
//	RatePath   an Access to a file or a tree                  paths.go, secrets.go, paths_table.go
//	Decide     who must agree, on one node                    decision.go, allowed.go, probe.go
//	Script     what is sent for a command that runs unasked   script.go
//	NewReader  judges what the guards of that script report   script.go
//
// A command is judged by two packages that share no reader. Package readonly
// proves that it only reads, over the strict grammar of package shell, and is
// the only way to Safe and to an Effect that spares an approval.
// Package harm looks leniently through quotes and
// wrappers for what destroys, and can only raise a rating: what it misses is
// still Moderate.
//
// Zero values refuse: the zero Risk is Unrated, the zero Effect is
// EffectChange, and the zero Decision is Deny.
//
// The package is pure: no I/O, goroutine or lock. Rules must not change once in
// use, and may then be shared. A Reader belongs to one goroutine at a time.
// Package gate acts on the decisions.
package policy
