// Package sshtest starts SSH servers on loopback. It is for tests, the demo and
// the benchmark, and is not part of the binary.
//
// Every starter returns a [Host], which says how to log in:
//
//   - [InProcess] needs nothing but Go. It records commands and runs none,
//     unless it is told to.
//   - [OpenSSH] logs in to this very machine, as the user who runs the test.
//   - [Rclone] and [NewestRclone] serve one folder of the test.
//   - [Accounts], [NewestOpenSSH], [Dropbear], [BusyBox], [Chroot] and [ProFTPD]
//     run in a mount namespace with accounts of its own, which needs root.
//   - [Via] puts a line that can be slowed or cut in front of any of them.
//
// Programs are found through PATH. Those that cannot be installed beside the
// system's own are in the folder that XOPS_SERVERS names, which .ci/run fills.
// A test that lacks its program is skipped, and under CI it fails.
//
// A server lives until Host.Close, which the starters that take a test call at
// its end. One goroutine waits for each real server's process; an in-process
// server has one for its listener and one for each connection and session.
package sshtest
