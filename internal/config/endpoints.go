package config

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"xops/mcp/tools"
	"xops/sshx"
)

// DefaultEndpoint names /mcp and plain stdio, which have every tool and node.
const DefaultEndpoint = "default"

// An Endpoint is what it offers, and how it is reached over HTTP.
type Endpoint struct {
	*tools.Endpoint
	Packages            []string
	TokenFile, TokenEnv string
	Open                bool // auth: none
	AllowRemote         bool
}

var (
	endpointName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	tokenName    = regexp.MustCompile(`^([A-Za-z_][A-Za-z0-9_]*)?_TOKEN$`)
)

func (l *loader) defaultEndpoint(nodes *sshx.Inventory) Endpoint {
	e := Endpoint{
		Endpoint: &tools.Endpoint{Name: DefaultEndpoint, Access: tools.Both, Nodes: nodes},
		Packages: tools.Packages, TokenFile: l.path(l.MCP.TokenFile), TokenEnv: l.MCP.TokenEnv,
	}
	for _, pkg := range e.Packages {
		e.Tools = append(e.Tools, toolsOf(pkg, tools.Both)...)
	}
	if e.TokenFile != "" && e.TokenEnv != "" {
		l.fail(l.at("mcp", "token_env"), "set token_file or token_env, not both")
	}
	return e
}

// toolsOf covers both transports, since one file serves both.
func toolsOf(pkg string, access tools.Access) []string {
	names := slices.Concat(tools.Names(pkg, access, true), tools.Names(pkg, access, false))
	slices.Sort(names)
	return slices.Compact(names)
}

func (l *loader) endpoint(name string, nodes *sshx.Inventory) Endpoint {
	k := l.Endpoints[name]
	at := func(names ...string) key { return l.at(append([]string{"endpoints", name}, names...)...) }
	e := Endpoint{
		Endpoint:  &tools.Endpoint{Name: name, Access: tools.Read, Nodes: nodes},
		TokenFile: l.path(k.TokenFile), TokenEnv: k.TokenEnv, Open: k.Auth == "none", AllowRemote: k.AllowRemote,
	}
	if len(k.Packages) > 0 && strings.HasSuffix(k.Packages[0], ":write") {
		e.Access = tools.Write
	}
	for _, item := range k.Packages {
		pkg, write := strings.CutSuffix(item, ":write")
		switch {
		case write != (e.Access == tools.Write):
			l.fail(at("packages"), "read and write never mix; end all packages in :write or none, and give the others an endpoint of their own")
		case slices.Contains(e.Packages, pkg):
			l.fail(at("packages"), "%s is listed twice; keep one", item)
		}
		e.Packages = append(e.Packages, pkg)
		e.Tools = append(e.Tools, l.choose(k, pkg, toolsOf(pkg, e.Access), at)...)
	}
	for list, byPackage := range map[string]map[string][]string{"include": k.Include, "exclude": k.Exclude} {
		if _, set := l.lines[at(list).path]; set && len(byPackage) == 0 {
			l.fail(at(list), "name a package and its tools, or remove the key to serve every tool")
		}
		for pkg := range byPackage {
			if !slices.Contains(e.Packages, pkg) {
				l.fail(at(list, pkg), "not a package of this endpoint; use one of: %s", strings.Join(e.Packages, ", "))
			}
		}
	}

	// An empty or misspelt list must not come to mean every node.
	if _, set := l.lines[at("nodes").path]; set {
		if e.Nodes = nodes.Only(k.Nodes); len(k.Nodes) == 0 {
			l.fail(at("nodes"), "list globs or tag:NAME, or remove the key to allow every node")
		}
		for _, glob := range k.Nodes {
			if _, err := path.Match(glob, ""); err != nil || strings.HasPrefix(glob, "!") {
				l.fail(at("nodes"), "%q is not a valid glob; list the nodes to allow with * and ?, or tag:NAME", glob)
			}
		}
	}

	switch tokens := len(slices.DeleteFunc([]string{k.TokenFile, k.TokenEnv}, func(s string) bool { return s == "" })); {
	case !endpointName.MatchString(name) || name == DefaultEndpoint:
		l.fail(at(), "a name has up to 64 letters, digits, - and _, and %s is taken", DefaultEndpoint)
	case len(k.Packages) == 0:
		l.fail(at("packages"), "list some of %s, all or none ending in :write", strings.Join(tools.Packages, ", "))
	case len(e.Tools) == 0 && len(k.Include) == 0: // an include that leaves none has its own error
		l.fail(at("exclude"), "no tool is left; exclude fewer, or remove the endpoint")
	case e.Open && tokens > 0:
		l.fail(at("auth"), "none would ignore the token; remove one of the two")
	case tokens > 1:
		l.fail(at("token_env"), "set token_file or token_env, not both")
	case k.TokenEnv != "" && !tokenName.MatchString(k.TokenEnv):
		l.fail(at("token_env"), "give the name of a variable that ends in _TOKEN, never the token")
	}
	return e
}

// choose applies include or exclude to the tools of one package.
func (l *loader) choose(k endpointKeys, pkg string, all []string, at func(...string) key) []string {
	include, including := k.Include[pkg]
	exclude, excluding := k.Exclude[pkg]
	list, named := "exclude", exclude
	if including {
		list, named = "include", include
	}
	switch {
	case including && excluding:
		l.fail(at("exclude", pkg), "a package takes include or exclude, not both")
	case (including || excluding) && len(named) == 0:
		l.fail(at(list, pkg), "the list is empty; name some of: %s", strings.Join(all, ", "))
	}
	for _, name := range named {
		if !slices.Contains(all, name) {
			l.fail(at(list, pkg), "%q is not a tool of this package here; use some of: %s", name, strings.Join(all, ", "))
		}
	}
	return slices.DeleteFunc(all, func(name string) bool { return slices.Contains(named, name) != including })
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
