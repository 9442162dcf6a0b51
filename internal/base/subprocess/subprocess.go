// Package subprocess runs the programs that a configuration names on the
// gateway: secret helpers and proxy commands. Nobody is there to answer them,
// so they get no terminal to prompt on.
package subprocess

import (
	"context"
	"os/exec"
	"sync"
	"time"
)

const (
	pipeGrace = time.Second // for output that a program's leftover children keep open
	tailBytes = 4 << 10
)

// Command is exec.CommandContext for a program that cannot prompt, and whose
// children are ended with it.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = pipeGrace
	detach(cmd)
	return cmd
}

// A Tail keeps the last 4 KiB written to it, where a program says why it failed.
type Tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-tailBytes):]
	return len(p), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}
