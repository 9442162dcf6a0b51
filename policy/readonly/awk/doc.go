// Package awk proves that an awk program only reads its input and prints.
//
// An awk program reaches outside through a few tokens only: a pipe, a > in a
// print statement, a < after getline, gawk's @, a function such as system, and
// an array such as ARGV or ENVIRON. So [Check] reads tokens, and accepts those
// that it lists, in the places that it lists. What is then not a program, awk
// itself rejects.
//
// That is sound only if every awk cuts the text into the same tokens. They
// differ on whether a / divides or starts a regular expression, and on where
// such an expression ends, and text that one takes for a string is then code
// to another. Check refuses every / on which gawk, mawk, BusyBox and the BSDs'
// awk might disagree.
//
// The package is pure: no I/O, goroutine or lock.
package awk
