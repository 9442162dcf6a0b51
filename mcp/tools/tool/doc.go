// Package tool joins the protocol to the gate.
//
// [Define] makes a [Tool] of a [Spec] and a plan, and a [Service] binds tools to
// an endpoint. Only this package holds the gate and answers its forms. What it
// gives a plan, a [Request], leads to neither, so package tools cannot approve
// its own calls or pass for another caller.
//
// There is no goroutine and no lock.
package tool
