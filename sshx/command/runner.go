// Package command runs commands on nodes: it finds the shell, becomes root,
// follows a command to its end, and stops it.
package command

import (
	"sync"

	"xops/sshx"
)

// A Runner starts commands on the pool's connections.
type Runner struct {
	pool   *sshx.Pool
	trials sync.Map // Node.Digest and sudo mode to *trial
}

// NewRunner uses no network.
func NewRunner(pool *sshx.Pool) *Runner { return &Runner{pool: pool} }

// Reloaded forgets refused sudo passwords, which may have been mended.
func (p *Runner) Reloaded() { p.trials.Clear() }
