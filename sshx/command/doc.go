// Package command runs commands on nodes: it finds the shell, becomes root,
// follows a command to its end, and stops it. It decides nothing about whether
// a command may run.
//
// The aim is that a command behaves as under "ssh host command", and costs one
// round trip on an open connection.
//
// # Types
//
// A [Runner] settles a node's [Shell], and starts a [Command] as a [Process],
// which ends with a [Result]. [Runner.Channel] starts a program in the same
// way, and hands its byte stream to the caller.
//
// A launch is the line that the server gets. On Unix the command in it has a
// prologue, which prints a random mark and the ID of the process. That sets
// what start-up files print apart from the output, and names what to stop.
// Up to four stages come before the prologue, and each prints the mark too:
//
//	the account's shell and its start-up files
//	  load.sh      if the line is too long for the server: takes it from stdin
//	  raise.sh     for root: becomes sudo, doas or su, which may ask for a password
//	  raised.sh    the first thing to run as root
//	  env.sh       if the command has variables: takes them from stdin
//	the interpreter and its start-up files
//	  the prologue, then the caller's text
//
// A handshake follows these marks. Until the last has come, anything might be
// reading stdin, so a password is sent only to a prompt, and a script,
// variables or the caller's input only to a gate: a stage that has said it is
// listening, and that goes on only when we tell it to. While a gate is shut,
// the command cannot have started.
//
// # The life of a Process
//
// An attempt is one launch on one SSH session. Another attempt is made only
// when the last provably ran nothing, and a different launch may do better.
//
//	Start: wait for a turn at the password, open a session
//	  |
//	  v
//	handshake <---- a dropped session; a start-up file that reads stdin; sudo
//	  |   |  \____/ that wants a terminal, or allows only named commands
//	  |   |
//	  |   +-------> done: NotStarted, or Unknown without proof of that
//	  v
//	started ------> done: Unknown, if Abandon is called, or the link is lost
//	  |             with no shield
//	  |
//	  v
//	exited: wait for output that the exit status overtook
//	  |
//	  v
//	done: Completed
//	  |
//	  v
//	drain: discard what leftover children write, then close the session
//
// # Shields
//
// A command with a [Shield] has shield.sh between raised.sh and env.sh. That
// detaches it, and copies its output to a spool as well as to the channel. The
// handshake ends there, and a stream takes over. If the channel fails, follow.sh
// reads the spool over a new one; [Runner.Attach] does the same in another
// process. Where it finds no spool, it leaves a void that keeps the command from
// starting late. [Process.Collect] removes the spool.
//
// # Goroutines and locks
//
// Process.run owns each attempt's session, and closes it. An attempt has one
// goroutine for the server's requests, one for each output stream, and one for
// stdin; all end with the session. Stop and Abandon run on their caller's
// goroutine. Process.mu guards the current attempt and the output.
//
// The Runner's passwordGuard has a lock of its own for its records, and keyed
// locks for turns. A node's turn is always taken before an account's.
package command
