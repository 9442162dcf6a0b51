package command

import (
	"testing"

	"xops/sshx"
	"xops/sshx/sshtest/nodetest"
)

func runnerFor(t *testing.T, o sshx.PoolOptions) *Runner { return NewRunner(nodetest.Pool(t, o)) }
