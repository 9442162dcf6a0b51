package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"xops/internal/base/fault"
	"xops/mcp/front"
	"xops/policy"
	"xops/policy/gate"
	"xops/sshx"
	"xops/sshx/secret"
	"xops/store"
	"xops/store/team"
	"xops/transfer"
)

// A Config is one reading of the file, with flags laid over it.
type Config struct {
	Path      string
	Nodes     *sshx.Inventory
	Stores    []*secret.Store
	Rules     *policy.Rules
	Limits    gate.Limits
	Endpoints []Endpoint // the default one, then the named ones in order
	Inert     []string   // keys that are set and have no effect

	Transport     string
	HTTP          front.Options
	Console       Console
	Transfers     transfer.Limits
	StateDir      string
	ApprovalsDir  string
	TeamDir       string // for people, grants and freezes
	ChangesDir    string // for the journals of change sets, and the content that they replaced
	JobsDir       string // for the records and the output of jobs
	LockDir       string // for the locks on remote paths that all processes share
	MaskKey       string // the file with the key that makes masks
	AuditLog      string
	AuditMaxBytes int64
	AuditTexts    store.Retention

	roles  map[team.Role]*gate.Endpoint
	source *loader
}

// DefaultPath is where the file is unless --config names it.
func DefaultPath() (string, error) {
	dir := os.Getenv("XOPS_CONFIG_DIR")
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; set it, or XOPS_CONFIG_DIR, or pass --config", err)
		}
		dir = filepath.Join(home, ".xops")
	}
	return filepath.Join(dir, "xops_config.yaml"), nil
}

// Find makes the value of --config absolute. "" is the DefaultPath.
func Find(path string) (string, error) {
	if path != "" {
		return filepath.Abs(path)
	}
	path, err := DefaultPath()
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// Load reads the file at path, or at DefaultPath if that is "". Its error has
// a line for each problem, and matches fs.ErrNotExist if there is no file.
func Load(path string, flags Flags) (*Config, error) {
	path, err := Find(path)
	if err != nil {
		return nil, err
	}
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; make a configuration with `xops init`, or name one with --config", err)
	}
	if err != nil {
		return nil, err
	}
	return Parse(path, data, flags)
}

// readFile also takes a pipe, such as a shell's <(...).
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over %d MiB; check that it is the configuration", path, maxFileBytes>>20)
	}
	return data, err
}

// A loader is the file as it is written, and the problems found in it so far.
type loader struct {
	file
	decoder
	dir string // of the file
}

// Parse is Load for the content of the file at an absolute path.
func Parse(path string, data []byte, flags Flags) (*Config, error) {
	l := &loader{file: defaults(), decoder: newDecoder(path), dir: filepath.Dir(path)}
	l.decodeDocument(data, &l.file)
	if err := l.err(); err != nil {
		return nil, err
	}
	l.applyFlags(flags)
	l.fitDefaults()

	stores := l.stores()
	nodes := l.nodes(stores)
	if err := l.err(); err != nil { // a chain of jump hosts may loop
		return nil, err
	}
	inventory, err := sshx.NewInventory(nodes)
	if err != nil {
		// Not wrapped, since fs.ErrNotExist must mean the configuration itself.
		return nil, fmt.Errorf("%s: %s", path, err)
	}

	c := l.config(path, inventory, stores)
	if err := errors.Join(l.err(), c.validate()); err != nil {
		return nil, err
	}
	return c, nil
}

func (l *loader) config(path string, nodes *sshx.Inventory, stores storesByName) *Config {
	c := &Config{
		Path:      path,
		Nodes:     nodes,
		Stores:    stores.readable(),
		Endpoints: l.endpoints(nodes),
		Limits: gate.Limits{
			ToolTimeout:     l.MCP.ToolTimeout,
			JobTimeout:      l.MCP.JobTimeout,
			ShutdownTimeout: l.MCP.ShutdownTimeout,
			MaxJobs:         l.MCP.MaxJobs,
			ChangeRetention: l.MCP.ChangeRetention,
			MaxChangeBytes:  l.MCP.MaxChangeBytes,
			LocalRoots:      l.localRoots(),
		},
		Transport:     l.MCP.Transport,
		HTTP:          l.MCP.Options,
		Console:       l.console(stores),
		Transfers:     l.MCP.Limits,
		StateDir:      l.path(l.MCP.StateDir),
		ApprovalsDir:  l.path("approvals"),
		ChangesDir:    l.path("changes"),
		TeamDir:       l.path("team"),
		JobsDir:       l.path("jobs"),
		LockDir:       l.path("locks"),
		MaskKey:       l.path("mask.key"),
		AuditLog:      l.path(l.Guardrail.AuditLog),
		AuditMaxBytes: l.Guardrail.AuditMaxBytes,
		AuditTexts:    store.Retention{Age: l.Guardrail.OutputRetention, Bytes: l.Guardrail.MaxOutputBytes},
		roles:         roleEndpoints(nodes),
		source:        l,
	}
	c.HTTP.WriteTimeout = c.Transfers.Idle // stream_idle_timeout sets both
	c.Rules = l.rules(c.ownPaths())
	l.checkNodeRules(c.Rules, nodes.All())
	c.Inert = l.inert
	return c
}

// validate lets each package check its own options.
func (c *Config) validate() error {
	http := c.HTTP
	http.PublicURL = cmp.Or(http.PublicURL, "http://localhost") // a flag may give it when serving
	return errors.Join(
		c.Locate(http.Validate()),
		c.Locate(c.Console.Validate()),
		c.Locate(c.Transfers.Validate()),
		c.Locate(c.Rules.Validate()),
	)
}

// Locate adds the file and line to a *fault.BadSetting. It returns any other error as it is.
func (c *Config) Locate(err error) error {
	l := c.source
	bad, ok := errors.AsType[*fault.BadSetting](err)
	if !ok {
		return err
	}
	return l.problem(l.at(bad.Key...), "%s", bad.Problem)
}

// Snapshot is the part that tools see, and that a reload replaces. An endpoint
// that is no longer served is not in it, which voids its ready tasks.
func (c *Config) Snapshot(served []Endpoint) *gate.Snapshot {
	s := &gate.Snapshot{Rules: c.Rules, Limits: c.Limits, Nodes: c.Nodes, Endpoints: map[string]*gate.Endpoint{}}
	s.Roles = c.roles
	s.ConsoleURL = c.Console.URL()
	for _, e := range served {
		s.Endpoints[e.Name] = e.Endpoint
	}
	return s
}

// NeedsRestart names the keys that differ from those the process started with,
// and that only a restart changes.
func (c *Config) NeedsRestart(started *Config) []string {
	var keys []string
	now := reflect.ValueOf(c.source.MCP.startKeys)
	then := reflect.ValueOf(started.source.MCP.startKeys)
	for _, f := range keysOf(now.Type()) {
		if !reflect.DeepEqual(now.FieldByIndex(f.Index).Interface(), then.FieldByIndex(f.Index).Interface()) {
			keys = append(keys, "mcp."+f.name)
		}
	}
	if c.Console.Listen != started.Console.Listen {
		keys = append(keys, "console.listen")
	}
	if c.Console.PublicURL != started.Console.PublicURL {
		keys = append(keys, "console.public_url")
	}
	if c.AuditLog != started.AuditLog {
		keys = append(keys, "guardrail.audit_log")
	}
	if c.AuditMaxBytes != started.AuditMaxBytes {
		keys = append(keys, "guardrail.audit_max_bytes")
	}
	if c.AuditTexts.Age != started.AuditTexts.Age {
		keys = append(keys, "guardrail.output_retention")
	}
	if c.AuditTexts.Bytes != started.AuditTexts.Bytes {
		keys = append(keys, "guardrail.max_output_bytes")
	}
	return keys
}
