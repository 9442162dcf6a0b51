package sshx

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/lazy"
	"xops/internal/base/subprocess"
)

var (
	proxyToken = lazy.Compile(`(?s)%.?`)

	// A token can stand inside any quotes, or in text for a second shell, so no
	// quoting of ours would be right. Its value must mean nothing to a shell, and
	// must not look like an option.
	plainWord = lazy.Compile(`^[\pL\pN_:][\pL\pN_:.@+,/%-]*$`)
)

func (n *Node) proxyTokens() map[string]string {
	return map[string]string{
		"%h": n.Address,
		"%p": strconv.Itoa(n.Port),
		"%r": n.User,
		"%n": n.ID,
		"%k": cmp.Or(n.HostKeyAlias, n.ID),
		"%%": "%",
	}
}

// ProxyLine returns the proxy command with its tokens filled in.
func (n *Node) ProxyLine() (string, error) {
	values := n.proxyTokens()
	for _, token := range proxyToken.FindAllString(n.ProxyCommand, -1) {
		value, known := values[token]
		if !known {
			return "", fmt.Errorf("%q is not a token; use %%h, %%p, %%r, %%n or %%k, and %%%% for a percent sign", token)
		}
		if token != "%%" && !plainWord.MatchString(value) {
			return "", fmt.Errorf("a shell could read the value of %s as more than text; "+
				"write it into the command, quoted", token)
		}
	}
	return fillTokens(n.ProxyCommand, values), nil
}

func fillTokens(command string, values map[string]string) string {
	return proxyToken.ReplaceAllStringFunc(command, func(token string) string { return values[token] })
}

// proxyID is equal for proxy commands that differ only in the account.
func (n *Node) proxyID() string {
	values := n.proxyTokens()
	delete(values, "%r")
	return digest.Sum([]byte(fillTokens(n.ProxyCommand, values)))
}

// A proxyProcess is a running proxy command.
type proxyProcess struct {
	cmd    *exec.Cmd
	stderr subprocess.Tail
	reaped chan struct{}
}

// openProxySocket starts n's proxy command, which lives until the socket is closed.
func openProxySocket(n *Node) (*socket, error) {
	line, err := n.ProxyLine()
	if err != nil {
		return nil, fmt.Errorf("proxy_command: %w", err)
	}
	proxy := &proxyProcess{
		cmd:    subprocess.Command(context.Background(), "/bin/sh", "-c", line),
		reaped: make(chan struct{}),
	}
	proxy.cmd.Stderr = &proxy.stderr
	stdin, err := proxy.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := proxy.cmd.StdoutPipe()
	if err != nil {
		stdin.Close()
		return nil, err
	}
	if err := proxy.cmd.Start(); err != nil {
		return nil, fmt.Errorf("proxy_command: %w", err)
	}
	s := relayedSocket(stdout, stdin)
	s.proxy = proxy
	s.onClose(proxy.stop)
	return s, nil
}

// stop ends the command and its children. The command is reaped only after
// that, so the signal cannot reach another process with its ID.
func (p *proxyProcess) stop() {
	p.cmd.Cancel()
	go func() {
		p.cmd.Wait() // which closes the pipes
		close(p.reaped)
	}()
}

// complaint waits for a stopped command, and returns what it gave as a reason, or "".
func (p *proxyProcess) complaint() string {
	<-p.reaped
	var parts []string
	if state := p.cmd.ProcessState; state != nil && state.ExitCode() > 0 {
		parts = append(parts, fmt.Sprint("ended with status ", state.ExitCode()))
	}
	if said := strings.TrimSpace(p.stderr.String()); said != "" {
		parts = append(parts, "said: "+shown(said[max(0, len(said)-maxShownBytes):]))
	}
	return strings.Join(parts, " and ")
}
