//go:build !linux

package e2e

import "errors"

// OnTerminal needs Linux.
func (g *Gateway) OnTerminal(keys string, args ...string) (screen string, err error) {
	return "", errors.ErrUnsupported
}
