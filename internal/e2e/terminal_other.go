//go:build !linux

package e2e

import "errors"

// OnTerminal needs Linux.
func (g *Gateway) OnTerminal(answer string, args ...string) (screen string, err error) {
	return "", errors.ErrUnsupported
}

// OnTerminalAfter needs Linux.
func (g *Gateway) OnTerminalAfter(typedAhead, answer string, args ...string) (screen string, err error) {
	return "", errors.ErrUnsupported
}
