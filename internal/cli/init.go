package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"xops/internal/base/digest"
	"xops/internal/clientsetup"
	"xops/internal/config"
	"xops/internal/serve"
	"xops/mcp/front"
	"xops/store"
)

const (
	tokenBytes = 32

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
  approver: client # or operator, which accepts only the console and "xops approvals approve"

mcp:
  token_file: mcp.token # for --transport http; it opens every tool at /mcp

# Narrower access, each at /NAME/mcp with a token of its own:
# endpoints:
#   observe: {packages: [ssh, files], token_env: XOPS_OBSERVE_TOKEN}

# For a team, "xops people add NAME --role ROLE" gives each person a token, and
# approvers get a web page, served by the HTTP service or by "xops console":
# console:
#   listen: 127.0.0.1:8081
#   public_url: https://mcp.example.com/console # behind a TLS proxy
#   notify_url_ref: {store_id: STORE, item_id: ITEM} # holds a chat webhook's URL
`
)

// Init is `xops init`.
func Init(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "init", "[HOST...]",
		"Writes a configuration and a token, and overwrites nothing. Each HOST, a name or\n"+
			"a glob, is imported from your OpenSSH configuration with its jump hosts. If the\n"+
			"configuration exists, it prints the nodes to add.",
		"xops init web-1 'db-*'")
	configFlag := f.String("config", "", "the `FILE` to write (default: xops_config.yaml in $XOPS_CONFIG_DIR or ~/.xops)")
	sshConfig := f.String("ssh-config", "", "import from this `FILE`, as with ssh -F")
	hosts, err := f.parse(args, 0, anyNumber)
	if err != nil {
		return err
	}
	path, err := config.Find(*configFlag)
	if err != nil {
		return UsageError{err}
	}
	imported, err := config.ImportHosts(ctx, *sshConfig, hosts)
	if err != nil {
		return UsageError{err}
	}
	for _, note := range imported.Notes {
		printNote(env, "%s", note)
	}

	c, err := config.Load(path, config.Flags{})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return writeFirstConfig(env, path, imported.YAML())
	case err != nil:
		return UsageError{err}
	case len(hosts) > 0:
		maps.DeleteFunc(imported.Nodes, func(id string, _ *config.ImportedNode) bool { return c.Nodes.Get(id) != nil })
		fmt.Fprintf(env.Stderr, "%s exists and was left alone. New nodes to add under nodes: %d\n",
			path, len(imported.Nodes))
		_, err := fmt.Fprint(env.Stdout, imported.YAML())
		return err
	}
	fmt.Fprintf(env.Stdout, "%s exists and was left alone.\n", path)
	return printClientSetup(env, c)
}

// writeFirstConfig writes the configuration last: once that exists, another
// init does nothing, and so would not make up for a missing token.
func writeFirstConfig(env *Env, path, nodesYAML string) error {
	content := fmt.Sprintf(firstConfig, cmp.Or(nodesYAML, sampleNode))
	c, err := config.Parse(path, []byte(content), config.Flags{})
	if err != nil {
		return Usagef("nothing was written, since it would not load: %w", err)
	}
	if err := writeToken(env, c.Endpoints[0].TokenFile); err != nil {
		return fmt.Errorf("no configuration was written, since it would have no token: %w", err)
	}
	if err := createPrivate(path, content); err != nil {
		return fmt.Errorf("no configuration was written: %w", err)
	}
	fmt.Fprintln(env.Stdout, "Wrote", path)

	next := "check the nodes"
	if nodesYAML == "" {
		next = "add your nodes to it, and check them"
	}
	fmt.Fprintf(env.Stdout, "Next, %s: xops doctor%s\n", next, serve.ConfigFlag(c))
	return printClientSetup(env, c)
}

// writeToken keeps a token that exists, if the service could use it.
func writeToken(env *Env, path string) error {
	err := createPrivate(path, digest.Random(tokenBytes)+"\n")
	if err == nil {
		fmt.Fprintln(env.Stdout, "Wrote", path)
		return nil
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if _, err := front.ReadToken(path, ""); err != nil {
		return fmt.Errorf("%w; or move %s away, and init makes a new one", err, path)
	}
	fmt.Fprintln(env.Stdout, "Kept", path)
	return nil
}

// createPrivate writes a new file whole, or leaves none.
func createPrivate(path, content string) error {
	dir := filepath.Dir(path)
	if err := store.MakeDir(dir); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	if err == nil {
		err = f.Sync()
	}
	f.Close()
	if err != nil {
		os.Remove(path)
		return err
	}
	return store.SyncDir(dir)
}

func printClientSetup(env *Env, c *config.Config) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	argv := []string{self, "mcp", "serve", "--config", c.Path}
	if c.Transport == "http" {
		argv = append(argv, "--transport", "stdio")
	}
	fmt.Fprintf(env.Stdout, "\nTo let a client on this machine start XOps, use its line:\n%s", clientsetup.Stdio(argv...))

	tokenFile := c.Endpoints[0].TokenFile
	if tokenFile == "" {
		return nil
	}
	fmt.Fprintf(env.Stdout, "\nOr run `xops mcp serve --transport http%s`, and connect with:\n%s",
		serve.ConfigFlag(c), clientsetup.HTTP(c.HTTP.URL()+c.HTTP.Endpoint, tokenFile))
	fmt.Fprintf(env.Stdout, "\nFor a team, see `xops people add --help` and `xops console --help`.\n")
	return nil
}
