// Package shell reads the only shell text that may run unasked, and writes it
// out again so that no shell can take it for something else.
//
// [ParseScript] reads a strict subset of the POSIX shell into a [List]:
//
//   - words with quotes, escapes, ~, globs, $name, ${name}, $?, $$ and $(...)
//   - assignments, pipelines, !, &&, ||, ; and newlines, comments
//   - { }, ( ), if, for and while
//   - < FILE, output to /dev/null, 2>&1 and >&2
//
// Anything else is an [Error] that points at it. So is most of what bash,
// dash, zsh, ksh and BusyBox ash read differently. A few common spellings that
// some of them lack are given bash's meaning in all: a{b,c}, {1..9}, &>, $'\t',
// $'\n', and words such as === and a[ on which zsh would fail.
//
// [List.String] renders the tree, on one line but for newlines in quotes. That
// text is sent, never the caller's, so a mistake in reading a text changes what
// runs but cannot make something run that the tree does not show.
//
// What a shell does with a tree is still its own. zsh neither splits nor globs
// an unquoted variable, fails on a glob that matches nothing, and feeds a pipe
// even from a command that has >/dev/null. zsh and ksh run the last stage of a
// pipeline in the shell itself. bash and ksh connect when told to read from
// /dev/tcp. Some variables are special. All that is for package readonly to judge.
//
// [Parse] reads a far smaller language, plain words joined by | && || and ;.
// It defines the rating safe and what allowed_commands can match, so whatever
// is added to it widens both. A plain word also means itself to csh.
//
// The package is pure: no I/O, goroutine or lock.
package shell
