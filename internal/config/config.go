// Package config turns the YAML file into each package's own options. It reads
// no secret, and creates and connects to nothing.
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
	"slices"
	"strings"
	"time"

	"xops/mcp/front"
	"xops/mcp/tools"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/secret"
	"xops/store"
	"xops/transfer"
)

// A Config is one reading of the file, with flags laid over it.
type Config struct {
	Path      string
	Nodes     *sshx.Inventory
	Stores    []*secret.Store
	Rules     *policy.Rules
	Limits    tools.Limits
	Endpoints []Endpoint // the default one, then the named ones in order
	Inert     []string   // keys that are set and have no effect

	Transport     string
	HTTP          front.Options
	Transfers     transfer.Limits
	StateDir      string
	ApprovalsDir  string
	AuditLog      string
	AuditMaxBytes int64

	source *loader
}

// Flags are the settings of the command line. Those that are set beat the file.
type Flags struct {
	Transport, Listen, PublicURL  string
	TokenFile, TokenEnv, StateDir string
	AllowedHosts, AllowedOrigins  []string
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
func Find(path string) (_ string, err error) {
	if path == "" {
		if path, err = DefaultPath(); err != nil {
			return "", err
		}
	}
	return filepath.Abs(path)
}

type loader struct {
	file
	decoder
	dir string
}

func defaults() file {
	return file{
		KnownHosts: []string{"~/.ssh/known_hosts"},
		Guardrail:  guardrailKeys{Enabled: true, AuditLog: "audit.log", AuditMaxBytes: store.DefaultRotateBytes},
		MCP: mcpKeys{
			startKeys:   startKeys{"stdio", "mcp-transfers", front.DefaultOptions(), transfer.DefaultLimits()},
			ToolTimeout: 5 * time.Minute, JobTimeout: 24 * time.Hour, MaxJobs: 256,
		},
	}
}

// Load reads the file at path, or at DefaultPath if that is "". Its error has
// a line for each problem, and matches fs.ErrNotExist if there is no file.
func Load(path string, flags Flags) (c *Config, err error) {
	if path, err = Find(path); err != nil {
		return nil, err
	}
	data, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; make a configuration with `xops init`, or name one with --config", err)
	} else if err != nil {
		return nil, err
	}
	return Parse(path, data, flags)
}

func read(path string) ([]byte, error) {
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

// Parse is Load for the content of the file at an absolute path.
func Parse(path string, data []byte, flags Flags) (*Config, error) {
	l := &loader{file: defaults(), decoder: newDecoder(path), dir: filepath.Dir(path)}
	if l.document(data, &l.file); l.problems != nil {
		return nil, errors.Join(l.problems...)
	}
	l.apply(flags)
	stores := l.stores()
	nodes := l.nodes(stores)
	if l.problems != nil {
		return nil, errors.Join(l.problems...)
	}
	inventory, err := sshx.NewInventory(nodes)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", path, err)
	}
	c := &Config{
		Path: path, Nodes: inventory, Endpoints: []Endpoint{l.defaultEndpoint(inventory)},
		Limits: tools.Limits{
			ToolTimeout: l.MCP.ToolTimeout, JobTimeout: l.MCP.JobTimeout, ShutdownTimeout: l.MCP.ShutdownTimeout,
			MaxJobs: l.MCP.MaxJobs, LocalRoots: l.localRoots(),
		},
		Transport: l.MCP.Transport, HTTP: l.MCP.Options, Transfers: l.MCP.Limits, StateDir: l.path(l.MCP.StateDir),
		ApprovalsDir: l.path("approvals"), AuditLog: l.path(l.Guardrail.AuditLog), AuditMaxBytes: l.Guardrail.AuditMaxBytes,
		source: l,
	}
	c.HTTP.WriteTimeout = c.Transfers.Idle
	for _, name := range sorted(stores) {
		if stores[name] != nil {
			c.Stores = append(c.Stores, stores[name])
		}
	}
	for _, name := range sorted(l.Endpoints) {
		c.Endpoints = append(c.Endpoints, l.endpoint(name, inventory))
	}
	c.Rules = l.rules(c.ownPaths())
	l.checkNodeRules(c.Rules, nodes)
	c.Inert = l.inert

	options := c.HTTP
	options.PublicURL = cmp.Or(options.PublicURL, "http://localhost") // a flag may give it when serving
	l.problems = append(l.problems, c.Locate(options.Validate()), c.Locate(c.Transfers.Validate()), c.Locate(c.Rules.Validate()))
	if err := errors.Join(l.problems...); err != nil {
		return nil, err
	}
	return c, nil
}

func (l *loader) apply(f Flags) {
	m := &l.MCP
	if f.TokenFile != "" || f.TokenEnv != "" {
		m.tokenKeys = tokenKeys{}
	}
	override(l, "transport", &m.Transport, f.Transport)
	override(l, "listen", &m.Listen, f.Listen)
	override(l, "public_url", &m.PublicURL, f.PublicURL)
	override(l, "token_file", &m.TokenFile, f.TokenFile)
	override(l, "token_env", &m.TokenEnv, f.TokenEnv)
	override(l, "state_dir", &m.StateDir, f.StateDir)
	override(l, "allowed_hosts", &m.AllowedHosts, f.AllowedHosts)
	override(l, "allowed_origins", &m.AllowedOrigins, f.AllowedOrigins)
}

func override[T string | []string](l *loader, name string, setting *T, flag T) {
	if len(flag) > 0 {
		*setting, l.flags["mcp."+name] = flag, "--"+strings.ReplaceAll(name, "_", "-")
	}
}

// Locate adds file, line and key to another package's complaint about a value.
func (c *Config) Locate(err error) error {
	l := c.source
	if e, ok := errors.AsType[*front.OptionError](err); ok {
		section := []string{"endpoints", e.Endpoint}
		if e.Endpoint == "" || e.Endpoint == DefaultEndpoint {
			section = []string{"mcp"}
		}
		return l.problem(l.at(append(section, e.Key...)...), "%s", e.Problem)
	}
	if e, ok := errors.AsType[*transfer.LimitError](err); ok {
		return l.problem(l.at("mcp", e.Key), "must be %s", e.Allowed)
	}
	if e, ok := errors.AsType[*policy.RuleError](err); ok {
		return l.problem(l.at(append([]string{"guardrail"}, e.Key...)...), "must be %s", e.Allowed)
	}
	return err
}

// path makes a setting absolute: ~ is the home directory, and the rest is
// relative to the file.
func (l *loader) path(p string) string {
	if rest, ok := strings.CutPrefix(p, "~"); ok {
		home, err := os.UserHomeDir()
		if err != nil || rest != "" && !os.IsPathSeparator(rest[0]) {
			l.fail(key{}, "cannot expand the ~ in %q; write the whole path", p)
		}
		return filepath.Join(home, rest)
	}
	if p == "" || filepath.IsAbs(p) {
		return p
	}
	return filepath.Join(l.dir, p)
}

func (l *loader) paths(settings []string) (paths []string) {
	for _, p := range settings {
		paths = append(paths, l.path(p))
	}
	return paths
}

// localRoots defaults to the working directory, unless that would open up the
// home directory.
func (l *loader) localRoots() []string {
	if _, set := l.lines["mcp.local_roots"]; set { // also with every item commented out
		return l.paths(l.MCP.LocalRoots)
	}
	cwd, errCwd := os.Getwd()
	here, errHere := os.Stat(".")
	home, errHome := os.UserHomeDir()
	real, _ := filepath.EvalSymlinks(home)
	if cmp.Or(errCwd, errHere, errHome) != nil {
		return nil
	}
	for _, dir := range []string{home, cmp.Or(real, home)} {
		for last := ""; dir != last; last, dir = dir, filepath.Dir(dir) {
			if above, err := os.Stat(dir); err == nil && os.SameFile(here, above) {
				return nil
			}
		}
	}
	return []string{cwd}
}

func (l *loader) rules(own []string) *policy.Rules {
	k, r := l.Guardrail, policy.DefaultRules()
	threshold := func(name string) *policy.Risk {
		if risk := new(policy.Risk); risk.UnmarshalText([]byte(name)) == nil {
			return risk
		}
		return nil // not set
	}
	r.Enabled, r.Threshold = k.Enabled, *cmp.Or(threshold(k.Threshold), &r.Threshold)
	r.Fallback, r.Approver = cmp.Or(k.Fallback, r.Fallback), cmp.Or(k.Approver, r.Approver)
	r.BlockedPatterns, r.ProtectedPaths, r.AllowedCommands, r.OwnPaths = k.BlockedPatterns, k.ProtectedPaths, k.AllowedCommands, own
	for _, glob := range sorted(k.Nodes) {
		n := k.Nodes[glob]
		r.Nodes = append(r.Nodes, policy.NodeRule{Glob: glob, Threshold: threshold(n.Threshold), Approver: n.Approver, AllowedCommands: n.AllowedCommands})
	}
	return &r
}

// checkNodeRules finds the overrides that reach no node, and so leave the one
// that was meant to the global rules. Only a glob may wait for nodes to come.
func (l *loader) checkNodeRules(r *policy.Rules, nodes []*sshx.Node) {
	for _, rule := range r.Nodes {
		if slices.ContainsFunc(nodes, func(n *sshx.Node) bool { return rule.Matches(n.ID) }) {
			continue
		}
		at := l.at("guardrail", "nodes", rule.Glob)
		otherName := slices.ContainsFunc(nodes, func(n *sshx.Node) bool {
			return slices.ContainsFunc(slices.Concat(n.Aliases, []string{n.Address}), rule.Matches)
		})
		if otherName || nodes != nil && !strings.ContainsAny(rule.Glob, "*?[") {
			l.fail(at, "matches no node's ID, and aliases, addresses and tags do not count; use some of: %s", oneOf(l.Nodes))
		}
		l.inert = append(l.inert, at.path)
	}
}

// ownPaths are the files on which the gateway's safety rests.
func (c *Config) ownPaths() []string {
	own := []string{c.Path, c.StateDir, c.ApprovalsDir, c.AuditLog, c.AuditLog + ".*"}
	for _, e := range c.Endpoints {
		own = append(own, e.TokenFile)
	}
	for _, s := range c.Stores {
		own = append(own, s.Path, s.Command)
	}
	for _, n := range c.Nodes.All() {
		own = append(append(own, n.KeyPath), n.KnownHosts...)
	}
	own = slices.DeleteFunc(own, func(p string) bool { return !filepath.IsAbs(p) })
	slices.Sort(own)
	own = slices.Compact(own)
	for _, p := range own {
		if real := resolved(p); real != p {
			own = append(own, real)
		}
	}
	return own
}

// resolved follows the links in as much of p as exists.
func resolved(p string) string {
	if real, err := filepath.EvalSymlinks(p); err == nil {
		return real
	} else if dir := filepath.Dir(p); dir != p {
		return filepath.Join(resolved(dir), filepath.Base(p))
	}
	return p
}

// Snapshot is the part that tools see, and that a reload replaces. An endpoint
// that is no longer served is not in it, which voids its ready tasks.
func (c *Config) Snapshot(served []Endpoint) *tools.Snapshot {
	s := &tools.Snapshot{Rules: c.Rules, Limits: c.Limits, Endpoints: map[string]*tools.Endpoint{}}
	for _, e := range served {
		s.Endpoints[e.Name] = e.Endpoint
	}
	return s
}

// NeedsRestart names the keys that differ from those the process started with,
// and that only a restart changes.
func (c *Config) NeedsRestart(started *Config) (keys []string) {
	now, then := reflect.ValueOf(c.source.MCP.startKeys), reflect.ValueOf(started.source.MCP.startKeys)
	for _, f := range keysOf(now.Type()) {
		if !reflect.DeepEqual(now.FieldByIndex(f.Index).Interface(), then.FieldByIndex(f.Index).Interface()) {
			keys = append(keys, "mcp."+f.name)
		}
	}
	if c.AuditLog != started.AuditLog {
		keys = append(keys, "guardrail.audit_log")
	}
	if c.AuditMaxBytes != started.AuditMaxBytes {
		keys = append(keys, "guardrail.audit_max_bytes")
	}
	return keys
}
