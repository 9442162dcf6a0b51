package config

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"xops/internal/base/text"
	"xops/sshx"
	"xops/sshx/secret"
)

var fingerprint = regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`)

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// oneOf names the choices in an error, within reason.
func oneOf[V any](m map[string]V) string {
	names := sorted(m)
	if len(names) > 10 {
		names = append(names[:10], "...")
	}
	return cmp.Or(strings.Join(names, ", "), "none is defined")
}

func (l *loader) stores() map[string]*secret.Store {
	stores := map[string]*secret.Store{}
	for _, name := range sorted(l.Credential.Stores) {
		k, at := l.Credential.Stores[name], l.at("credential", "stores", name)
		s := &secret.Store{Name: name, Type: k.Type, Command: k.Command, Args: k.Args, Prefix: k.Prefix, Path: l.path(k.Path), Timeout: k.Timeout, CacheTTL: k.CacheTTL}
		if strings.Contains(k.Command, "/") {
			s.Command = l.path(k.Command)
		}
		switch {
		case k.Type == "":
			l.fail(at, "needs a type: helper, pass, env or directory")
		case k.Type == "helper" && k.Command == "":
			l.fail(at, "a helper store needs a command")
		case k.Type == "directory" && k.Path == "":
			l.fail(at, "a directory store needs a path")
		case !slices.Contains([]string{"helper", "pass", "env", "directory"}, k.Type):
			// Harmless until a node refers to it.
			l.inert, s = append(l.inert, at.path), nil
		}
		stores[name] = s
	}
	if _, ok := stores[l.Credential.DefaultStore]; !ok && l.Credential.DefaultStore != "" {
		l.inert = append(l.inert, "credential.default_store")
	}
	return stores
}

func (l *loader) secret(ref *secretRef, stores map[string]*secret.Store, at key) *secret.Secret {
	if ref == nil {
		return nil
	}
	name := cmp.Or(ref.Store, l.Credential.DefaultStore)
	store, defined := stores[name]
	switch {
	case ref.Item == "":
		l.fail(at, "needs an item_id")
	case !defined:
		l.fail(at, "store_id must name a store under credential.stores: %s", oneOf(stores))
	case store == nil:
		l.fail(at, "store %s is of type %s, which cannot be read; move the secret to a helper, pass, env or directory store", name, l.Credential.Stores[name].Type)
	}
	return &secret.Secret{Store: store, Item: ref.Item}
}

func (l *loader) prompt(pattern string, at key) *regexp.Regexp {
	if pattern == "" {
		return nil
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		l.fail(at, "%w; use Go's regular expressions", err)
	}
	return re
}

func (l *loader) execution(k executionKeys, base sshx.Execution, at key) sshx.Execution {
	e := sshx.Execution(k).Over(base)
	if err := e.Validate(); err != nil && k != (executionKeys{}) {
		l.fail(at, "%w", err)
	}
	return e
}

// nodes builds every node, its own keys laid over those it refers to.
func (l *loader) nodes(stores map[string]*secret.Store) []*sshx.Node {
	var (
		execution  = l.execution(l.Execution, sshx.Execution{}, l.at("execution"))
		prompt     = l.prompt(l.PasswordPrompt, l.at("password_prompt_pattern"))
		knownHosts = l.paths(l.KnownHosts)
		byID       = map[string]*sshx.Node{}
		nodes      []*sshx.Node
	)
	for _, id := range sorted(l.Nodes) {
		k := l.Nodes[id]
		host, hostOK := l.Hosts[k.HostRef]
		identity, identityOK := l.Identities[k.IdentityRef]
		// at finds a key in the node, or else in what the node refers to.
		at := func(name string) key {
			for _, at := range []string{"nodes." + id, "identities." + k.IdentityRef, "hosts." + k.HostRef} {
				if line := l.lines[at+"."+name]; line > 0 {
					return key{at + "." + name, line}
				}
			}
			return l.at("nodes", id, name)
		}
		n := &sshx.Node{
			ID: id, Aliases: slices.Concat(k.Alias, host.Alias), Tags: k.Tags,
			Address: cmp.Or(k.Address, host.Address), Port: cmp.Or(k.Port, host.Port, 22),
			KnownHosts: knownHosts, HostKeyAlias: cmp.Or(k.HostKeyAlias, host.HostKeyAlias),
			LegacyAlgorithms: *cmp.Or(k.LegacyAlgorithms, host.LegacyAlgorithms, new(false)),

			User: cmp.Or(k.User, identity.User), AuthType: cmp.Or(k.AuthType, identity.AuthType),
			KeyPath: l.path(cmp.Or(k.KeyPath, identity.KeyPath)), KeyFingerprint: cmp.Or(k.KeyFingerprint, identity.KeyFingerprint),
			CertPath: l.path(cmp.Or(k.CertPath, identity.CertPath)), AgentSocket: l.path(cmp.Or(k.AgentSocket, identity.AgentSocket, l.AgentSocket)),
			Password:   l.secret(cmp.Or(k.Password, identity.Password), stores, at("login_password_ref")),
			Passphrase: l.secret(cmp.Or(k.Passphrase, identity.Passphrase), stores, at("passphrase_ref")),

			SudoMode: cmp.Or(k.SudoMode, "auto"), SFTPServer: k.SFTPServer,
			PrivilegePassword: l.secret(k.PrivilegePassword, stores, at("privilege_password_ref")),
			PasswordPrompt:    cmp.Or(l.prompt(k.PasswordPrompt, at("password_prompt_pattern")), prompt),
			Execution:         l.execution(k.Execution, execution, at("execution")),
		}
		for _, files := range [][]string{host.KnownHosts, k.KnownHosts} {
			if len(files) > 0 {
				n.KnownHosts = l.paths(files)
			}
		}
		if n.AuthType == "" {
			n.AuthType = impliedAuth(n)
		}
		switch {
		case id == "" || len(id) > 255 || text.Visible(id) != id || strings.ContainsAny(id, " ,") || strings.HasPrefix(id, "tag:"):
			l.fail(l.at("nodes", id), "a node's name has up to 255 characters, without spaces, commas or a leading tag:")
		case k.HostRef != "" && !hostOK:
			l.fail(at("host_ref"), "must name an entry under hosts: %s", oneOf(l.Hosts))
		case k.IdentityRef != "" && !identityOK:
			l.fail(at("identity_ref"), "must name an entry under identities: %s", oneOf(l.Identities))
		case !validAddress(n.Address):
			l.fail(at("address"), "give a host name or IP address alone, here or through host_ref; user and port have their own keys")
		case n.User == "":
			l.fail(at("user"), "give the account to log in as, here or through identity_ref")
		case n.AuthType == "key" && n.KeyPath == "":
			l.fail(at("auth_type"), "key needs a key_path")
		case n.AuthType == "password" && n.Password == nil:
			l.fail(at("auth_type"), "password needs a login_password_ref")
		case n.KeyFingerprint != "" && !fingerprint.MatchString(n.KeyFingerprint):
			l.fail(at("key_fingerprint"), "use the SHA256:... value that ssh-keygen -l prints")
		}
		nodes, byID[id] = append(nodes, n), n
	}
	for _, n := range nodes {
		if jump := l.Nodes[n.ID].ProxyJump; jump != "" {
			if n.Jump = byID[jump]; n.Jump == nil {
				l.fail(l.at("nodes", n.ID, "proxy_jump"), "must name one node, which may have a proxy_jump of its own: %s", oneOf(byID))
			}
		}
	}
	for _, n := range nodes {
		hops := 0
		for j := n.Jump; j != nil && hops <= sshx.MaxJumps; j = j.Jump {
			hops++
		}
		if hops > sshx.MaxJumps {
			l.fail(l.at("nodes", n.ID, "proxy_jump"), "the chain loops, or has over %d hops", sshx.MaxJumps)
		}
	}
	return nodes
}

// impliedAuth offers a host only the credential that its node names.
func impliedAuth(n *sshx.Node) string {
	switch {
	case n.KeyPath != "" && n.Password == nil:
		return "key"
	case n.KeyPath == "" && n.Password != nil:
		return "password"
	}
	return "auto"
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

func validAddress(address string) bool {
	_, err := netip.ParseAddr(address)
	return err == nil || len(address) <= 254 && hostName.MatchString(address)
}
