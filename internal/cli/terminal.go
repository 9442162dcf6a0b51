package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

var errNoTerminal = errors.New("a person must type yes on a terminal, and this process has none; " +
	"run it in one (with ssh, add -t)")

// askOnTerminal reports whether a person answered the question with yes. Every
// confirmation goes through it. It uses the controlling terminal, not stdin, so
// that a pipe cannot answer; and what was typed before the question showed is
// no answer to it.
func askOnTerminal(ctx context.Context, question string) (yes bool, err error) {
	screen, err := os.OpenFile(screenDevice, os.O_WRONLY, 0)
	if err != nil {
		return false, errNoTerminal
	}
	defer screen.Close()
	keyboard, err := os.OpenFile(keyboardDevice, os.O_RDWR, 0) // Windows discards nothing without write access
	if err != nil {
		return false, errNoTerminal
	}
	defer keyboard.Close()

	if err := discardInput(keyboard); err != nil {
		return false, fmt.Errorf("cannot discard what was typed before: %w; use another terminal", err)
	}
	if _, err := fmt.Fprintf(screen, "%s Type yes: ", question); err != nil {
		return false, err
	}
	answer := make(chan string, 1)
	go func() { // ends with the process at the latest
		line, _ := bufio.NewReader(keyboard).ReadString('\n')
		answer <- line
	}()
	select {
	case line := <-answer:
		return strings.TrimSpace(line) == "yes", nil
	case <-ctx.Done():
		fmt.Fprintln(screen)
		return false, nil
	}
}
