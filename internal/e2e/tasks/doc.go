// Package tasks works five everyday tasks through the binary, on real sshd, nginx
// and sudo, with default settings and the calls that an agent would make. It counts
// the prompts, and looks for planted secrets in all that the agent is told.
// It has only tests, which XOPS_HOSTS=1 turns on.
package tasks
