package sshx

import (
	"context"
	"errors"

	"xops/internal/base/fault"
)

// poolCodes are the failures of getting a session. They say nothing about what
// the session would have found.
var poolCodes = []fault.Code{
	fault.CredentialUnavailable,
	fault.HostKeyChanged,
	fault.HostKeyRevoked,
	fault.HostKeyUnknown,
	fault.LoginFailed,
	fault.NodeBusy,
	fault.NodeChanged,
	fault.NodeUnreachable,
	fault.SessionRefused,
}

type answer[T any] struct {
	value T
	err   error
}

// Remember runs find once for a connection and a key, and gives later callers
// its value or error. An error is not kept if time ran out, if no session could
// be had, or if it has one of the transient codes. A key always has the same T.
func Remember[T any](
	ctx context.Context, c *Conn, key string, find func(context.Context) (T, error), transient ...fault.Code,
) (T, error) {
	unlock, err := c.finding.Lock(ctx, key)
	if err != nil {
		var none T
		return none, WaitError(ctx, c.node)
	}
	defer unlock()

	if stored, known := c.answers.Load(key); known {
		kept := stored.(answer[T])
		return kept.value, kept.err
	}
	value, err := find(ctx)
	if err == nil || isLasting(ctx, err, transient) {
		c.answers.Store(key, answer[T]{value: value, err: err})
	}
	return value, err
}

func isLasting(ctx context.Context, err error, transient []fault.Code) bool {
	interrupted := ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	return !interrupted && !fault.Is(err, poolCodes...) && !fault.Is(err, transient...)
}
