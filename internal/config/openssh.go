package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"xops/sshx"
)

// errCannotImport marks a host that is left out with a note.
var errCannotImport = errors.New("not imported")

// An Import is hosts of the user's OpenSSH configuration, as nodes.
type Import struct {
	Nodes map[string]*ImportedNode
	Notes []string // what could not be carried over

	ssh   *sshClient
	stock sshSettings // what ssh does without any configuration; nil until needed
}

// An ImportedNode is a node in its short form.
type ImportedNode struct {
	Address          string   `yaml:"address"`
	Port             int      `yaml:"port,omitempty"`
	User             string   `yaml:"user"`
	KeyPaths         pathList `yaml:"key_path,omitempty,flow"`
	IdentitiesOnly   *bool    `yaml:"identities_only,omitempty"`
	CertPath         string   `yaml:"cert_path,omitempty"`
	AgentSocket      string   `yaml:"agent_socket,omitempty"`
	KnownHosts       []string `yaml:"known_hosts,omitempty,flow"`
	HostKeyAlias     string   `yaml:"host_key_alias,omitempty"`
	LegacyAlgorithms bool     `yaml:"legacy_algorithms,omitempty"`
	ProxyJump        string   `yaml:"proxy_jump,omitempty"`
	ProxyCommand     string   `yaml:"proxy_command,omitempty"`
}

// A pathList is written without brackets if it has one item.
type pathList []string

// MarshalYAML implements yaml.Marshaler.
func (p pathList) MarshalYAML() (any, error) {
	if len(p) == 1 {
		return p[0], nil
	}
	return []string(p), nil
}

// ImportHosts asks ssh what each name or glob means. file is its -F, or "".
func ImportHosts(ctx context.Context, file string, patterns []string) (*Import, error) {
	im := &Import{Nodes: map[string]*ImportedNode{}, ssh: newSSHClient(file)}
	for _, pattern := range patterns {
		names, err := im.ssh.hostsMatching(pattern)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			err := im.add(ctx, name, []string{"--", name}, nil)
			if errors.Is(err, errCannotImport) {
				im.note(name, "%v", err)
			} else if err != nil {
				return nil, err
			}
		}
	}
	return im, nil
}

// YAML returns the lines that go under nodes.
func (im *Import) YAML() string {
	if len(im.Nodes) == 0 {
		return ""
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.Encode(map[string]map[string]*ImportedNode{"nodes": im.Nodes}) // these types cannot fail
	return strings.TrimPrefix(text.String(), "nodes:\n")
}

func (im *Import) note(id, format string, args ...any) {
	im.Notes = append(im.Notes, id+": "+fmt.Sprintf(format, args...))
}

// add imports the host that args name to ssh, with its jump hosts. leadsTo is
// the nodes that are being imported, and that need this one as a jump host.
func (im *Import) add(ctx context.Context, id string, args, leadsTo []string) error {
	if im.Nodes[id] != nil {
		return nil
	}
	if slices.Contains(leadsTo, id) || len(leadsTo) > sshx.MaxJumps {
		return fmt.Errorf("%w, since its chain of jump hosts loops", errCannotImport)
	}
	settings, err := im.ssh.settingsOf(ctx, args)
	if err != nil {
		return err
	}

	n := &ImportedNode{
		Address:      settings.first("hostname"),
		User:         settings.first("user"),
		HostKeyAlias: settings.first("hostkeyalias"),
		KnownHosts:   im.knownHosts(settings),
	}
	if !isValidNodeID(id) || !isValidAddress(n.Address) {
		return fmt.Errorf("%w, since %q at %q is no name and address for a node; write it by hand",
			errCannotImport, id, n.Address)
	}
	if port, _ := strconv.Atoi(settings.first("port")); port != defaultPort {
		n.Port = port
	}
	if err := im.setRoute(ctx, id, n, settings, leadsTo); err != nil {
		return err
	}
	if err := im.setAlgorithms(ctx, id, n, settings); err != nil {
		return err
	}
	im.setKeys(id, n, settings)
	im.noteDifferences(id, settings)
	im.Nodes[id] = n
	return nil
}

// setKeys carries over IdentityFile, CertificateFile, IdentityAgent and IdentitiesOnly.
func (im *Import) setKeys(id string, n *ImportedNode, settings sshSettings) {
	n.KeyPaths = im.existingFiles(id, settings, "identityfile")
	certificates := im.existingFiles(id, settings, "certificatefile")
	if len(certificates) > 0 {
		n.CertPath = certificates[0]
	}
	if len(certificates) > 1 {
		im.note(id, "of the certificates %s only the first is offered; change cert_path if it is another",
			strings.Join(certificates, ", "))
	}

	agent := settings.first("identityagent")
	if agent != "" && agent != "none" && agent != "SSH_AUTH_SOCK" && agent != "$SSH_AUTH_SOCK" {
		n.AgentSocket = absolute(os.ExpandEnv(agent))
		if n.AgentSocket == "" {
			im.note(id, "IdentityAgent %s is not set here; set agent_socket", agent)
		}
	}
	offersAgent := agent != "none" && settings.first("identitiesonly") != "yes"
	hasAgent := cmp.Or(n.AgentSocket, os.Getenv("SSH_AUTH_SOCK")) != ""

	switch {
	case len(n.KeyPaths) > 0 && offersAgent && hasAgent:
		n.IdentitiesOnly = new(false)
	case len(n.KeyPaths) > 0:
	case !offersAgent:
		im.note(id, "no key was found, so the agent's keys are offered, which ssh would not do; "+
			"set key_path or login_password_ref")
	case !hasAgent:
		im.note(id, "no key and no agent were found, and XOps has no Kerberos and never prompts; "+
			"set key_path or login_password_ref, unless the host needs no credential")
	}
}

// existingFiles expands the names of a setting, and keeps those that exist.
func (im *Import) existingFiles(id string, settings sshSettings, setting string) []string {
	var found []string
	tokens := settings.tokens()
	for _, name := range settings[setting] {
		name = absolute(os.ExpandEnv(tokens.Replace(name)))
		switch {
		case im.ssh.exists(name):
			found = append(found, name)
		case im.ssh.exists(name + ".pub"): // for which ssh asks the agent
			found = append(found, name+".pub")
		case strings.Contains(name, "%"):
			im.note(id, "%s was not carried over, because of a %% token in it", name)
		}
	}
	return found
}

// knownHosts returns nil for the default.
func (im *Import) knownHosts(settings sshSettings) []string {
	listed := slices.Concat(
		splitPaths(settings.text("userknownhostsfile")),
		splitPaths(settings.text("globalknownhostsfile")),
	)
	var files []string
	for i, name := range listed {
		name = im.ssh.withTilde(absolute(name))
		// The first is where keys will be added, so it need not exist yet.
		if name != os.DevNull && (i == 0 || im.ssh.exists(name)) {
			files = append(files, name)
		}
	}
	if slices.Equal(files, []string{defaultKnownHosts}) {
		return nil
	}
	return files
}

// splitPaths undoes the unquoted list that ssh prints. A word without a leading
// slash is taken for the rest of a name with a space.
func splitPaths(list string) []string {
	var paths []string
	for word := range strings.FieldsSeq(list) {
		if len(paths) == 0 || strings.HasPrefix(word, "/") {
			paths = append(paths, word)
		} else {
			paths[len(paths)-1] += " " + word
		}
	}
	return paths
}

// setAlgorithms sets legacy_algorithms where the configuration adds a weak algorithm to ssh's own.
func (im *Import) setAlgorithms(ctx context.Context, id string, n *ImportedNode, settings sshSettings) error {
	if im.stock == nil {
		stock, err := im.ssh.stockSettings(ctx)
		if err != nil {
			return err
		}
		im.stock = stock
	}
	for _, setting := range []string{"kexalgorithms", "ciphers", "macs", "hostkeyalgorithms"} {
		if settings.first(setting) == im.stock.first(setting) {
			continue
		}
		listed := strings.Split(settings.first(setting), ",")
		stock := strings.Split(im.stock.first(setting), ",")
		hasModern := slices.ContainsFunc(listed, func(algorithm string) bool { return sshx.Offers(algorithm, false) })
		for _, algorithm := range listed {
			if sshx.Offers(algorithm, false) || hasModern && slices.Contains(stock, algorithm) {
				continue
			}
			if sshx.Offers(algorithm, true) {
				n.LegacyAlgorithms = true
				im.note(id, "legacy_algorithms is set for %s; remove it if the host does without", algorithm)
			} else {
				im.note(id, "XOps lacks the algorithm %s; the host must offer another", algorithm)
			}
		}
	}
	return nil
}

// unsupportedSettings are off unless the configuration sets them.
var unsupportedSettings = []string{
	"PKCS11Provider", "KnownHostsCommand", "RevokedHostKeys", "VerifyHostKeyDNS", "NoHostAuthenticationForLocalhost",
	"HostbasedAuthentication", "BindAddress", "BindInterface", "RemoteCommand", "SetEnv",
	"ForwardAgent", "LocalForward", "RemoteForward", "DynamicForward",
}

// noteDifferences names the settings that a login or a command may rest on, and that XOps lacks.
func (im *Import) noteDifferences(id string, settings sshSettings) {
	for _, name := range unsupportedSettings {
		if settings.isOn(strings.ToLower(name)) {
			im.note(id, "%s was not carried over; XOps has no such setting", name)
		}
	}
	if settings.first("addressfamily") != "any" {
		im.note(id, "AddressFamily was not carried over; give an IP address if the other family does not work")
	}
	if strict := settings.first("stricthostkeychecking"); strict != "ask" && strict != "true" {
		im.note(id, "StrictHostKeyChecking was not carried over; the host's key must be known beforehand")
	}
	methods := cmp.Or(settings.first("preferredauthentications"), "publickey")
	if !settings.isOn("pubkeyauthentication") || !strings.Contains(methods, "publickey") {
		im.note(id, "ssh logs in there without a key (PubkeyAuthentication, PreferredAuthentications); "+
			"for a password, set login_password_ref and auth_type: password")
	}
}
