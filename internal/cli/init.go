package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"

	"xops/internal/base/digest"
	"xops/internal/base/text"
	"xops/internal/clientsetup"
	"xops/internal/config"
	"xops/internal/serve"
	"xops/store"
)

const (
	sampleNode = `  # web-1:
  #   address: 192.0.2.10
  #   user: deploy
  #   key_path: ~/.ssh/id_ed25519
  #   tags: [web]
`
	firstConfig = `# Check this file with "xops mcp check", and the nodes with "xops doctor".
# Secrets never stand here. Host keys come from ~/.ssh/known_hosts.

# Only these can be reached.
nodes:
%s
# Whatever can change a host needs approval.
guardrail:
  approver: client # or operator, which accepts only "xops approvals approve"

mcp:
  token_file: mcp.token # for --transport http; it opens every tool at /mcp

# Narrower access, each at /NAME/mcp with a token of its own:
# endpoints:
#   observe: {packages: [ssh, files], token_env: XOPS_OBSERVE_TOKEN}
`
)

// Init is `xops init`.
func Init(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "init", "[HOST...]", "Writes a configuration and a token, and overwrites nothing. Each HOST, a name or\n"+
		"a glob, is imported from your OpenSSH configuration with its jump hosts. If the\nconfiguration exists, it prints the nodes to add.", "xops init web-1 'db-*'")
	path := f.String("config", "", "the `FILE` to write (default: xops_config.yaml in $XOPS_CONFIG_DIR or ~/.xops)")
	sshConfig := f.String("ssh-config", "", "import from this `FILE`, as with ssh -F")
	hosts, err := f.parse(args, 0, math.MaxInt)
	if err != nil {
		return err
	}
	if *path, err = config.Find(*path); err != nil {
		return UsageError{err}
	}
	imported, err := config.ImportHosts(ctx, *sshConfig, hosts)
	if err != nil {
		return UsageError{err}
	}
	for _, note := range imported.Notes {
		fmt.Fprintln(env.Stderr, "note:", text.Visible(note))
	}

	c, err := config.Load(*path, config.Flags{})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		content := fmt.Sprintf(firstConfig, cmp.Or(imported.YAML(), sampleNode))
		if c, err = config.Parse(*path, []byte(content), config.Flags{}); err != nil {
			return Usagef("nothing was written, since it would not load: %w", err)
		}
		if err := cmp.Or(createPrivate(env, c.Endpoints[0].TokenFile, digest.Random(32)+"\n"), createPrivate(env, *path, content)); err != nil {
			return err
		}
		next := "check the nodes"
		if len(imported.Nodes) == 0 {
			next = "add your nodes to it, and check them"
		}
		fmt.Fprintf(env.Stdout, "Next, %s: xops doctor%s\n", next, serve.ConfigFlag(c))
	case err != nil:
		return UsageError{err}
	case len(hosts) > 0:
		maps.DeleteFunc(imported.Nodes, func(id string, _ *config.ImportedNode) bool { return c.Nodes.Get(id) != nil })
		fmt.Fprintf(env.Stderr, "%s exists and was left alone. New nodes to add under nodes: %d\n", *path, len(imported.Nodes))
		_, err := fmt.Fprint(env.Stdout, imported.YAML())
		return err
	default:
		fmt.Fprintf(env.Stdout, "%s exists and was left alone.\n", *path)
	}
	return printConnect(env, c)
}

// createPrivate leaves a file that exists as it is.
func createPrivate(env *Env, path, content string) error {
	if err := store.MakeDir(filepath.Dir(path)); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		fmt.Fprintln(env.Stdout, "Kept", path)
		return nil
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	if err = cmp.Or(err, f.Sync(), f.Close()); err != nil {
		os.Remove(path)
		return err
	}
	fmt.Fprintln(env.Stdout, "Wrote", path)
	return nil
}

func printConnect(env *Env, c *config.Config) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := []string{self, "mcp", "serve", "--config", c.Path}
	if c.Transport == "http" {
		command = append(command, "--transport", "stdio")
	}
	fmt.Fprintf(env.Stdout, "\nTo let a client on this machine start XOps, use its line:\n%s", clientsetup.Stdio(command...))
	if token := c.Endpoints[0].TokenFile; token != "" {
		fmt.Fprintf(env.Stdout, "\nOr run `xops mcp serve --transport http%s`, and connect with:\n%s", serve.ConfigFlag(c), clientsetup.HTTP(c.HTTP.URL()+c.HTTP.Endpoint, token))
	}
	return nil
}
