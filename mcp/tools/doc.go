// Package tools is the xops_* tools: their inputs, their plans and the shapes
// of their results.
//
// A tool is a spec and a plan, joined by [tool.Define] and listed in [Catalog].
// The plan turns the arguments into an effect of package gate, and says how to
// make a result of what the permit then did. A tool holds no connection, rates
// nothing and writes no audit line, and this package starts no goroutine and
// has no lock.
package tools
