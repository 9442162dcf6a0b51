// Package readonly proves that a command only reads. It is the only way to the
// rating safe.
//
// The proof allows what is listed, and never looks for what is forbidden:
//
//  1. Package shell splits the text into steps of plain words.
//  2. Each step must start with the name of a form in the tables (table_*.go).
//  3. Each of its options must be listed in that form (form.go).
//  4. Its operands must pass the form's rule (operands.go, or beside the form),
//     which also says what paths they name.
//  5. Prove returns those paths, each with every directory that the shell may
//     be in (proof.go). The caller must check that none of them is secret.
//
// Before adding a form, read the program's manual for options that write or
// execute, and for operands that it takes as code, a list of arguments, a
// configuration, a plug-in or a remote address. These are left out on purpose:
//
//   - find, sed, awk, file, ss, journalctl and pagers, which can write or execute;
//   - git, which runs programs that a repository's configuration names;
//   - env, docker inspect and kubectl describe, which print environments;
//   - curl, dig, ping and their like, which send the caller's text to other hosts;
//   - pip, go, pm2 and their like, which may fetch or start something when asked a question.
//
// The package is pure: no I/O, goroutine or lock. The tables are indexed on
// first use, and never change.
package readonly
