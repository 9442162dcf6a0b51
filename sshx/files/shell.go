package files

import (
	"context"
	_ "embed"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/sshx/command"
)

const shellTimeout = 10 * time.Second // for sh to start, and again for its script

//go:embed path.sh
var pathScript string

// A shell is sh on the node, waiting for one script.
type shell struct{ channel *command.Channel }

// startShell returns nil if there is no shell to ask. A server other than
// OpenSSH's may serve files that no shell sees, so it gets no command.
func (f *Files) startShell(ctx context.Context, c *client) *shell {
	if !c.isOpenSSH || c.noShell.Load() {
		return nil
	}
	starting, cancel := context.WithTimeout(ctx, shellTimeout)
	defer cancel()
	channel, err := f.service.commands.Channel(starting, f.node, f.sudo, []string{"sh"})
	if err == nil {
		return &shell{channel: channel}
	}
	if ctx.Err() == nil && fault.Is(err, fault.ShellUnknown, fault.ExecRefused, fault.SudoFailed) {
		c.noShell.Store(true)
	}
	return nil
}

// run returns what the script printed, or "" if it did not end in time.
func (sh *shell) run(ctx context.Context, script string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, shellTimeout)
	defer cancel()
	output, err := sh.channel.RunScript(ctx, script, args...)
	if err != nil {
		return ""
	}
	return output
}

func (sh *shell) close() {
	go sh.channel.Close() // may block behind a full socket
}

// ask runs one script in a shell of its own, and returns the parts of what it
// printed. They are empty if the node has no shell.
func (f *Files) ask(ctx context.Context, script string, args ...string) (parts, error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return nil, err
	}
	defer r.release()
	sh := f.startShell(ctx, r.client)
	if sh == nil {
		return nil, context.Cause(ctx)
	}
	defer sh.close()
	return splitParts(sh.run(ctx, script, args...)), context.Cause(ctx)
}

// parts are the lines of a script's output, by the part that they are in.
type parts map[string][]string

func splitParts(output string) parts {
	all := parts{}
	var current string
	for line := range strings.Lines(output) {
		line = strings.TrimSuffix(line, "\n")
		if name, isHeading := strings.CutPrefix(line, "== "); isHeading {
			current = name
			all[current] = []string{}
		} else if line != "" {
			all[current] = append(all[current], line)
		}
	}
	return all
}
