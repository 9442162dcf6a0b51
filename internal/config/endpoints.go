package config

import (
	"path"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/mcp/tools"
	"xops/policy/gate"
	"xops/sshx"
	"xops/store/team"
)

// DefaultEndpoint names /mcp and plain stdio, which have every tool and node.
const DefaultEndpoint = "default"

const writeSuffix = ":write"

var (
	endpointNamePattern  = lazy.Compile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	tokenVariablePattern = lazy.Compile(`^([A-Za-z_][A-Za-z0-9_]*)?_TOKEN$`)
)

// An Endpoint is what it offers, and how it is reached over HTTP.
type Endpoint struct {
	*gate.Endpoint
	Packages    []string
	TokenFile   string
	TokenEnv    string
	Open        bool // auth: none
	AllowRemote bool
}

// HasToken reports whether a source for the endpoint's bearer is named.
func (e Endpoint) HasToken() bool { return e.TokenFile != "" || e.TokenEnv != "" }

// HTTPEndpoints leaves out the default endpoint, which has every tool, where
// there are named ones and it was given no token.
func (c *Config) HTTPEndpoints() []Endpoint {
	if len(c.Endpoints) > 1 && !c.Endpoints[0].HasToken() {
		return c.Endpoints[1:]
	}
	return c.Endpoints
}

// toolsOf names the tools on one side of a package. It covers both transports,
// since one file serves both.
func toolsOf(pkg string, access gate.Access) []string {
	names := slices.Concat(tools.Names(pkg, access, true), tools.Names(pkg, access, false))
	slices.Sort(names)
	return slices.Compact(names)
}

func (l *loader) endpoints(nodes *sshx.Inventory) []Endpoint {
	endpoints := []Endpoint{l.defaultEndpoint(nodes)}
	for _, name := range sortedKeys(l.Endpoints) {
		endpoints = append(endpoints, l.namedEndpoint(name, nodes))
	}
	return endpoints
}

func (l *loader) defaultEndpoint(nodes *sshx.Inventory) Endpoint {
	e := Endpoint{
		Endpoint:  withAllPackages(gate.Both, nodes),
		Packages:  tools.Packages,
		TokenFile: l.path(l.MCP.TokenFile),
		TokenEnv:  l.MCP.TokenEnv,
	}
	if e.TokenFile != "" && e.TokenEnv != "" {
		l.fail(l.at("mcp", "token_env"), "set token_file or token_env, not both")
	}
	return e
}

// withAllPackages is the default endpoint, or one side of it.
func withAllPackages(access gate.Access, nodes *sshx.Inventory) *gate.Endpoint {
	e := &gate.Endpoint{Name: DefaultEndpoint, Access: access, Nodes: nodes}
	for _, pkg := range tools.Packages {
		e.Tools = append(e.Tools, toolsOf(pkg, access)...)
	}
	return e
}

// roleEndpoints are what the tokens of people open. That of an approver opens none.
func roleEndpoints(nodes *sshx.Inventory) map[team.Role]*gate.Endpoint {
	everything := withAllPackages(gate.Both, nodes)
	return map[team.Role]*gate.Endpoint{
		team.Read:    withAllPackages(gate.Read, nodes),
		team.Propose: everything,
		team.Operate: everything,
	}
}

func (l *loader) namedEndpoint(name string, nodes *sshx.Inventory) Endpoint {
	keys := l.Endpoints[name]
	e := Endpoint{
		Endpoint:    &gate.Endpoint{Name: name, Nodes: l.endpointNodes(name, nodes)},
		TokenFile:   l.path(keys.TokenFile),
		TokenEnv:    keys.TokenEnv,
		Open:        keys.Auth == "none",
		AllowRemote: keys.AllowRemote,
	}
	e.Packages, e.Access = l.endpointPackages(name)
	for _, pkg := range e.Packages {
		e.Tools = append(e.Tools, l.chooseTools(name, pkg, toolsOf(pkg, e.Access))...)
	}
	// An endpoint that was denied commands must not be given a way to type them.
	if !slices.Contains(e.Tools, tools.TerminalTool) {
		e.Tools = slices.DeleteFunc(e.Tools, func(tool string) bool { return tool == tools.InputTool })
	}
	l.checkToolLists(e, "include", keys.Include)
	l.checkToolLists(e, "exclude", keys.Exclude)
	l.checkEndpoint(e)
	if !slices.Contains(e.Packages, "ssh") && len(keys.Include) == 0 {
		e.Tools = append(e.Tools, tools.ApprovalWait)
	}
	return e
}

// endpointPackages returns the packages without their suffix, and the one side that they are on.
func (l *loader) endpointPackages(name string) ([]string, gate.Access) {
	listed := l.Endpoints[name].Packages
	at := l.at("endpoints", name, "packages")
	writes := len(listed) > 0 && strings.HasSuffix(listed[0], writeSuffix)
	var packages []string
	for _, item := range listed {
		pkg, write := strings.CutSuffix(item, writeSuffix)
		switch {
		case write != writes:
			l.fail(at, "read and write never mix; end all packages in :write or none, "+
				"and give the others an endpoint of their own")
		case slices.Contains(packages, pkg):
			l.fail(at, "%s is listed twice; keep one", item)
		}
		packages = append(packages, pkg)
	}
	if writes {
		return packages, gate.Write
	}
	return packages, gate.Read
}

// endpointNodes never lets an empty or misspelt list come to mean every node.
func (l *loader) endpointNodes(name string, all *sshx.Inventory) *sshx.Inventory {
	if !l.has("endpoints", name, "nodes") {
		return all
	}
	patterns := l.Endpoints[name].Nodes
	at := l.at("endpoints", name, "nodes")
	if len(patterns) == 0 {
		l.fail(at, "list globs or tag:NAME, or remove the key to allow every node")
	}
	for _, pattern := range patterns {
		_, err := path.Match(pattern, "")
		if err != nil || strings.HasPrefix(pattern, "!") {
			l.fail(at, "%q is not a valid glob; list the nodes to allow with * and ?, or tag:NAME", pattern)
		}
	}
	return all.Only(patterns)
}

// chooseTools applies an endpoint's include or exclude to the tools of one package.
func (l *loader) chooseTools(endpoint, pkg string, all []string) []string {
	included, including := l.Endpoints[endpoint].Include[pkg]
	excluded, excluding := l.Endpoints[endpoint].Exclude[pkg]
	switch {
	case including && excluding:
		l.fail(l.at("endpoints", endpoint, "exclude", pkg), "a package takes include or exclude, not both")
	case including:
		l.checkToolNames(l.at("endpoints", endpoint, "include", pkg), included, all)
	case excluding:
		l.checkToolNames(l.at("endpoints", endpoint, "exclude", pkg), excluded, all)
	}
	return slices.DeleteFunc(all, func(tool string) bool {
		if including {
			return !slices.Contains(included, tool)
		}
		return slices.Contains(excluded, tool)
	})
}

func (l *loader) checkToolNames(at key, named, all []string) {
	if len(named) == 0 {
		l.fail(at, "the list is empty; name some of: %s", strings.Join(all, ", "))
	}
	for _, tool := range named {
		if !slices.Contains(all, tool) {
			l.fail(at, "%q is not a tool of this package here; use some of: %s", tool, strings.Join(all, ", "))
		}
	}
}

// checkToolLists refuses an include or exclude that would restrict nothing.
func (l *loader) checkToolLists(e Endpoint, listKey string, byPackage map[string][]string) {
	if l.has("endpoints", e.Name, listKey) && len(byPackage) == 0 {
		l.fail(l.at("endpoints", e.Name, listKey), "name a package and its tools, or remove the key to serve every tool")
	}
	for _, pkg := range sortedKeys(byPackage) {
		if !slices.Contains(e.Packages, pkg) {
			l.fail(l.at("endpoints", e.Name, listKey, pkg), "not a package of this endpoint; use one of: %s",
				strings.Join(e.Packages, ", "))
		}
	}
}

func (l *loader) checkEndpoint(e Endpoint) {
	at := func(name string) key { return l.at("endpoints", e.Name, name) }
	including := len(l.Endpoints[e.Name].Include) > 0
	switch {
	case !endpointNamePattern.MatchString(e.Name) || e.Name == DefaultEndpoint:
		l.fail(l.at("endpoints", e.Name),
			"a name has up to 64 letters, digits, - and _, and %s is taken", DefaultEndpoint)
	case len(e.Packages) == 0:
		l.fail(at("packages"), "list some of ssh, files and transfer, all or none ending in :write, which change:write may join")
	case len(e.Tools) == 0 && !including: // an include that leaves none has its own error
		l.fail(at("exclude"), "no tool is left; exclude fewer, or remove the endpoint")
	case e.Open && e.HasToken():
		l.fail(at("auth"), "none would ignore the token; remove one of the two")
	case e.TokenFile != "" && e.TokenEnv != "":
		l.fail(at("token_env"), "set token_file or token_env, not both")
	case e.TokenEnv != "" && !tokenVariablePattern.MatchString(e.TokenEnv):
		l.fail(at("token_env"), "give the name of a variable that ends in _TOKEN, never the token")
	}
}
