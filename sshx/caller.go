package sshx

import "context"

type callerKey struct{}

// WithCaller names whose work ctx belongs to. The pool shares a node's sessions
// fairly among callers. All work without a name counts as one caller's.
func WithCaller(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, callerKey{}, name)
}

// CallerOf returns the name that WithCaller gave, or "".
func CallerOf(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return name
}
