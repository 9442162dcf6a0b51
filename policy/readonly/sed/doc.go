// Package sed proves that a sed script only reads its input and prints.
//
// [Check] accepts addresses, blocks, labels, s, y, and the commands that work
// on the pattern and hold spaces. It has no rule for r, R, w, W and e, nor for
// the flags w and e of s. The grammar is narrower than any one sed's: it takes
// only what GNU, BusyBox and BSD sed cut into the same commands, or reject. No
// command goes on over the end of a line, so all of them start each line afresh.
//
// The package is pure: no I/O, goroutine or lock.
package sed
