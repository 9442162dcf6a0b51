package config

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/internal/base/text"
	"xops/sshx"
	"xops/sshx/command"
)

const (
	maxNodeIDBytes   = 255
	maxHostNameBytes = 254
)

var (
	fingerprintPattern = lazy.Compile(`^SHA256:[A-Za-z0-9+/]{43}$`)
	hostNamePattern    = lazy.Compile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
)

// sharedSettings are the top-level settings that nodes inherit.
type sharedSettings struct {
	stores    storesByName
	execution sshx.Execution
	prompt    *regexp.Regexp
}

// nodes builds every node, sorted by ID.
func (l *loader) nodes(stores storesByName) []*sshx.Node {
	shared := sharedSettings{
		stores:    stores,
		execution: l.execution(l.Execution, sshx.Execution{}, l.at("execution")),
		prompt:    l.prompt(l.PasswordPrompt, l.at("password_prompt_pattern")),
	}
	var nodes []*sshx.Node
	for _, id := range sortedKeys(l.Nodes) {
		n := &sshx.Node{ID: id, Tags: l.Nodes[id].Tags}
		l.setHost(n)
		l.setIdentity(n, shared)
		l.setCommands(n, shared)
		l.checkNode(n)
		nodes = append(nodes, n)
	}
	l.linkJumps(nodes)
	return nodes
}

// atNode finds a key in a node, or else in the identity or host that it refers to.
func (l *loader) atNode(id, name string) key {
	own := l.Nodes[id]
	for _, section := range []string{"nodes." + id, "identities." + own.IdentityRef, "hosts." + own.HostRef} {
		if l.has(section, name) {
			return l.at(section, name)
		}
	}
	return l.at("nodes", id, name)
}

// setHost lays the node's own keys over those of its host_ref.
func (l *loader) setHost(n *sshx.Node) {
	own := l.Nodes[n.ID]
	host := l.Hosts[own.HostRef]
	n.Aliases = slices.Concat(own.Alias, host.Alias)
	n.Address = cmp.Or(own.Address, host.Address)
	n.Port = cmp.Or(own.Port, host.Port, defaultPort)
	n.ProxyCommand = own.ProxyCommand
	n.KnownHosts = l.paths(firstList(own.KnownHosts, host.KnownHosts, l.KnownHosts))
	n.HostKeyAlias = cmp.Or(own.HostKeyAlias, host.HostKeyAlias)
	n.LegacyAlgorithms = *cmp.Or(own.LegacyAlgorithms, host.LegacyAlgorithms, new(false))
}

// setIdentity lays the node's own keys over those of its identity_ref.
func (l *loader) setIdentity(n *sshx.Node, shared sharedSettings) {
	own := l.Nodes[n.ID]
	identity := l.Identities[own.IdentityRef]
	n.User = cmp.Or(own.User, identity.User)
	if keyPaths := l.paths(firstList(own.KeyPaths, identity.KeyPaths)); len(keyPaths) > 0 {
		n.KeyPath = keyPaths[0]
		n.MoreKeyPaths = keyPaths[1:]
	}
	n.AllAgentKeys = !*cmp.Or(own.IdentitiesOnly, identity.IdentitiesOnly, new(true))
	n.KeyFingerprint = cmp.Or(own.KeyFingerprint, identity.KeyFingerprint)
	n.CertPath = l.path(cmp.Or(own.CertPath, identity.CertPath))
	n.AgentSocket = l.path(cmp.Or(own.AgentSocket, identity.AgentSocket, l.AgentSocket))
	n.Password = l.secret(cmp.Or(own.Password, identity.Password), shared.stores, l.atNode(n.ID, "login_password_ref"))
	n.Passphrase = l.secret(cmp.Or(own.Passphrase, identity.Passphrase), shared.stores, l.atNode(n.ID, "passphrase_ref"))
	n.AuthType = cmp.Or(own.AuthType, identity.AuthType, impliedAuthType(n))
}

// impliedAuthType offers a host only the credential that its node names.
func impliedAuthType(n *sshx.Node) string {
	switch {
	case n.KeyPath != "" && n.Password == nil:
		return sshx.AuthKey
	case n.KeyPath == "" && n.Password != nil:
		return sshx.AuthPassword
	}
	return sshx.AuthAuto
}

// setCommands sets how commands are run, and how they become root's.
func (l *loader) setCommands(n *sshx.Node, shared sharedSettings) {
	own := l.Nodes[n.ID]
	n.SudoMode = cmp.Or(own.SudoMode, "auto")
	n.SFTPServer = own.SFTPServer
	n.PrivilegePassword = l.secret(own.PrivilegePassword, shared.stores, l.atNode(n.ID, "privilege_password_ref"))
	n.Execution = l.execution(own.Execution, shared.execution, l.atNode(n.ID, "execution"))
	n.PasswordPrompt = shared.prompt
	if own.PasswordPrompt != "" {
		n.PasswordPrompt = l.prompt(own.PasswordPrompt, l.atNode(n.ID, "password_prompt_pattern"))
	}
}

func (l *loader) prompt(pattern string, at key) *regexp.Regexp {
	if pattern == "" {
		return nil
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		l.fail(at, "%w; use Go's regular expressions", err)
	}
	return compiled
}

func (l *loader) execution(keys executionKeys, inherited sshx.Execution, at key) sshx.Execution {
	if keys == (executionKeys{}) {
		return inherited // whose problems were reported where it is set
	}
	own := sshx.Execution{Interpreter: keys.Interpreter, Dialect: keys.Dialect, Login: keys.Login}
	execution := own.Over(inherited)
	if err := execution.Validate(); err != nil {
		l.fail(at, "%w", err)
	}
	return execution
}

// checkNode reports a node's first problem, since the others may follow from it.
func (l *loader) checkNode(n *sshx.Node) {
	own := l.Nodes[n.ID]
	at := func(name string) key { return l.atNode(n.ID, name) }
	_, hostDefined := l.Hosts[own.HostRef]
	_, identityDefined := l.Identities[own.IdentityRef]
	_, proxyErr := n.ProxyLine()
	switch {
	case !isValidNodeID(n.ID):
		l.fail(l.at("nodes", n.ID), "a node's name has up to 255 characters, without spaces, commas or a leading tag:")
	case own.HostRef != "" && !hostDefined:
		l.fail(at("host_ref"), "must name an entry under hosts: %s", listKeys(l.Hosts))
	case own.IdentityRef != "" && !identityDefined:
		l.fail(at("identity_ref"), "must name an entry under identities: %s", listKeys(l.Identities))
	case !isValidAddress(n.Address):
		l.fail(at("address"), "give a host name or IP address alone, here or through host_ref; "+
			"user and port have their own keys")
	case n.User == "":
		l.fail(at("user"), "give the account to log in as, here or through identity_ref")
	case own.ProxyCommand != "" && own.ProxyJump != "":
		l.fail(at("proxy_command"), "set proxy_command or proxy_jump, not both")
	case proxyErr != nil:
		l.fail(at("proxy_command"), "%w", proxyErr)
	case n.KeyPath == "" && len(n.MoreKeyPaths) > 0 || slices.Contains(n.MoreKeyPaths, ""):
		l.fail(at("key_path"), "an item is empty; remove it")
	case n.AuthType == sshx.AuthKey && n.KeyPath == "":
		l.fail(at("auth_type"), "key needs a key_path")
	case n.AuthType == sshx.AuthPassword && n.Password == nil:
		l.fail(at("auth_type"), "password needs a login_password_ref")
	case n.KeyFingerprint != "" && !fingerprintPattern.MatchString(n.KeyFingerprint):
		l.fail(at("key_fingerprint"), "use the SHA256:... value that ssh-keygen -l prints")
	case !slices.Contains(command.SudoModes, n.SudoMode):
		l.fail(at("sudo_mode"), "use one of: %s", strings.Join(command.SudoModes, ", "))
	}
}

func isValidNodeID(id string) bool {
	if id == "" || len(id) > maxNodeIDBytes || text.Visible(id) != id {
		return false
	}
	return !strings.ContainsAny(id, " ,") && !strings.HasPrefix(id, "tag:")
}

func isValidAddress(address string) bool {
	if _, err := netip.ParseAddr(address); err == nil {
		return true
	}
	return len(address) <= maxHostNameBytes && hostNamePattern.MatchString(address)
}

// linkJumps gives each node its jump host, and refuses chains that do not end.
func (l *loader) linkJumps(nodes []*sshx.Node) {
	byID := map[string]*sshx.Node{}
	for _, n := range nodes {
		byID[n.ID] = n
	}
	for _, n := range nodes {
		jump := l.Nodes[n.ID].ProxyJump
		if jump == "" {
			continue
		}
		n.Jump = byID[jump]
		if n.Jump == nil {
			l.fail(l.at("nodes", n.ID, "proxy_jump"),
				"must name one node, which may have a proxy_jump of its own: %s", listKeys(byID))
		}
	}
	for _, n := range nodes {
		hops := 0
		for hop := n.Jump; hop != nil && hops <= sshx.MaxJumps; hop = hop.Jump {
			hops++
		}
		if hops > sshx.MaxJumps {
			l.fail(l.at("nodes", n.ID, "proxy_jump"), "the chain loops, or has over %d hops", sshx.MaxJumps)
		}
	}
}

// firstList returns the first list that is not empty.
func firstList(lists ...[]string) []string {
	for _, list := range lists {
		if len(list) > 0 {
			return list
		}
	}
	return nil
}
