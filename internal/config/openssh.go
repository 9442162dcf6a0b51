package config

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"xops/sshx"
)

const (
	askTimeout  = 20 * time.Second // Match exec and CanonicalizeHostname can be slow
	maxIncludes = 16               // nested, as in ssh
)

// An Import is hosts of the user's OpenSSH configuration, as nodes.
type Import struct {
	Nodes map[string]*ImportedNode
	Notes []string // what could not be carried over

	home, sshHome string   // $HOME, and the account's home, which is what ssh goes by
	flags         []string // for ssh
}

// An ImportedNode is a node in its short form.
type ImportedNode struct {
	Address      string   `yaml:"address"`
	Port         int      `yaml:"port,omitempty"`
	User         string   `yaml:"user"`
	KeyPath      string   `yaml:"key_path,omitempty"`
	CertPath     string   `yaml:"cert_path,omitempty"`
	AgentSocket  string   `yaml:"agent_socket,omitempty"`
	KnownHosts   []string `yaml:"known_hosts,omitempty,flow"`
	HostKeyAlias string   `yaml:"host_key_alias,omitempty"`
	ProxyJump    string   `yaml:"proxy_jump,omitempty"`
}

// ImportHosts asks ssh what each name or glob means. file is its -F, or "".
func ImportHosts(ctx context.Context, file string, patterns []string) (*Import, error) {
	im := &Import{Nodes: map[string]*ImportedNode{}}
	im.home, _ = os.UserHomeDir()
	if me, err := user.Current(); err == nil {
		im.sshHome = me.HomeDir
	}
	if usual := filepath.Join(im.home, ".ssh", "config"); file != "" {
		im.flags = []string{"-F", file}
	} else if file = usual; im.home != im.sshHome {
		im.flags = []string{"-F", cmp.Or(im.firstExisting([]string{usual}), os.DevNull)}
	}
	for _, pattern := range patterns {
		names := []string{pattern}
		if strings.ContainsAny(pattern, "*?") {
			names = slices.DeleteFunc(im.hostsIn(file, 0), func(name string) bool { ok, _ := path.Match(pattern, name); return !ok })
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("no Host line of %s names a host that fits %q; give the names one by one", file, pattern)
		}
		for _, name := range names {
			if err := im.add(ctx, name, 0, "--", name); errors.Is(err, errCannotImport) {
				im.note(name, "%v", err)
			} else if err != nil {
				return nil, err
			}
		}
	}
	return im, nil
}

var (
	hostOrInclude   = regexp.MustCompile(`(?im)^[ \t]*(host|include)[ \t=]+([^#\r\n]*)`)
	configWord      = regexp.MustCompile(`"[^"]*"|\S+`)
	errCannotImport = errors.New("not imported")
)

// hostsIn lists the plain names on Host lines, which ssh itself cannot do.
func (im *Import) hostsIn(file string, depth int) (names []string) {
	data, _ := read(file) // ssh reports a file that it cannot read
	for _, m := range hostOrInclude.FindAllStringSubmatch(string(data), -1) {
		for _, word := range configWord.FindAllString(m[2], -1) {
			if word = strings.Trim(word, `"`); strings.EqualFold(m[1], "host") && !strings.ContainsAny(word, "*?!") {
				names = append(names, word)
			} else if strings.EqualFold(m[1], "include") && depth < maxIncludes {
				if word = im.untilde(word); !filepath.IsAbs(word) {
					word = filepath.Join(im.home, ".ssh", word)
				}
				files, _ := filepath.Glob(word)
				for _, f := range slices.DeleteFunc(files, func(f string) bool { return f == file }) {
					names = append(names, im.hostsIn(f, depth+1)...)
				}
			}
		}
	}
	return names
}

func (im *Import) note(id, format string, args ...any) {
	im.Notes = append(im.Notes, id+": "+fmt.Sprintf(format, args...))
}

func (im *Import) ask(ctx context.Context, args []string) (map[string][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "ssh", slices.Concat(im.flags, []string{"-G", "-T"}, args)...)
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("ssh -G %s: %w %s; mend that, or write the node by hand", args[len(args)-1], err, bytes.TrimSpace(stderr.Bytes()))
	}
	settings := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[name] = append(settings[name], value)
	}
	return settings, nil
}

func (im *Import) add(ctx context.Context, id string, hops int, args ...string) error {
	if im.Nodes[id] != nil {
		return nil
	}
	settings, err := im.ask(ctx, args)
	if err != nil {
		return err
	}
	raw := func(name string) string { return append(settings[name], "")[0] }
	get := func(name string) string {
		if value := raw(name); !slices.Contains([]string{"none", "no", "SSH_AUTH_SOCK"}, value) {
			return value
		}
		return ""
	}
	n := &ImportedNode{Address: raw("hostname"), User: raw("user"), HostKeyAlias: raw("hostkeyalias"), AgentSocket: os.ExpandEnv(get("identityagent"))}
	if raw("port") != "22" {
		n.Port, _ = strconv.Atoi(raw("port"))
	}
	tokens := strings.NewReplacer("%%", "%", "%d", "~", "%h", n.Address, "%n", raw("host"), "%p", raw("port"), "%r", n.User, "%k", cmp.Or(n.HostKeyAlias, raw("host")))
	switch chain := strings.Split(tokens.Replace(get("proxyjump")), ","); {
	case get("proxycommand") != "":
		return fmt.Errorf("%w, since %s has a ProxyCommand; use ProxyJump, or give an address that can be reached", errCannotImport, id)
	case hops > sshx.MaxJumps:
		return fmt.Errorf("%w, since its ProxyJump chain loops", errCannotImport)
	case chain[0] != "":
		n.ProxyJump = unbracket.Replace(strings.Join(chain, "+"))
		if err := im.add(ctx, n.ProxyJump, hops+1, jumpArgs(chain)...); err != nil {
			return err
		}
	}

	existing := func(names []string) (found []string) {
		for _, name := range names {
			if name = os.ExpandEnv(tokens.Replace(name)); !strings.HasPrefix(name, "~") {
				name, _ = filepath.Abs(name) // ssh starts at the working directory, and XOps at its file
			}
			if im.firstExisting([]string{name}) != "" {
				found = append(found, name)
			} else if strings.Contains(name, "%") {
				im.note(id, "%s was not carried over, because of a %% token in it", name)
			}
		}
		return found
	}
	keys := existing(settings["identityfile"])
	if usual := "~/.ssh/id_ed25519"; len(settings["identityfile"]) > 4 && slices.Contains(keys, usual) {
		n.KeyPath = usual // nothing is configured, and ssh lists its defaults oldest first
	} else {
		n.KeyPath = im.firstExisting(keys)
	}
	if len(keys) > 1 {
		im.note(id, "of the keys %s only %s is offered; change key_path if it is another", strings.Join(keys, ", "), n.KeyPath)
	}
	n.CertPath = im.firstExisting(existing(settings["certificatefile"]))
	n.KnownHosts = im.knownHosts(get("userknownhostsfile") + " " + get("globalknownhostsfile"))

	for _, name := range []string{"PKCS11Provider", "KnownHostsCommand", "RevokedHostKeys", "BindAddress", "BindInterface", "RemoteCommand", "SetEnv", "ForwardAgent", "LocalForward", "RemoteForward", "DynamicForward"} {
		if get(strings.ToLower(name)) != "" {
			im.note(id, "%s was not carried over; XOps has no such setting", name)
		}
	}
	if n.KeyPath == "" && (raw("identityagent") == "none" || raw("identitiesonly") == "yes") {
		im.note(id, "no key was found, so the agent's keys are offered, which ssh would not do; set key_path or login_password_ref")
	}
	if strict := get("stricthostkeychecking"); strict != "ask" && strict != "true" {
		im.note(id, "StrictHostKeyChecking was not carried over; the host's key must be known beforehand")
	}
	im.Nodes[id] = n
	return nil
}

var unbracket = strings.NewReplacer("[", "", "]", "")

// jumpArgs asks for the last hop as ssh does, with the others as its own -J. An
// ssh:// address would not do: it takes no IPv6 address, and no @ in a user.
func jumpArgs(chain []string) (args []string) {
	last := len(chain) - 1
	host := chain[last]
	if last > 0 {
		args = []string{"-J", strings.Join(chain[:last], ",")}
	}
	if at := strings.LastIndexByte(host, '@'); at >= 0 {
		args, host = append(args, "-l", host[:at]), host[at+1:]
	}
	if name, port, err := net.SplitHostPort(host); err == nil {
		args, host = append(args, "-p", port), name
	}
	return append(args, "--", unbracket.Replace(host))
}

// knownHosts splits the list, which ssh prints unquoted. Nil means the default.
func (im *Import) knownHosts(list string) (files []string) {
	for i, name := range strings.Split(" "+strings.TrimSpace(list), " /")[1:] {
		if name = "/" + name; strings.HasPrefix(name, im.sshHome+"/.ssh/") {
			name = "~" + strings.TrimPrefix(name, im.sshHome)
		}
		if name != os.DevNull && (i == 0 || im.firstExisting([]string{name}) != "") {
			files = append(files, name)
		}
	}
	if slices.Equal(files, defaults().KnownHosts) {
		return nil
	}
	return files
}

func (im *Import) untilde(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(im.home, rest)
	}
	return name
}

func (im *Import) firstExisting(names []string) string {
	for _, name := range names {
		if _, err := os.Stat(im.untilde(name)); err == nil {
			return name
		}
	}
	return ""
}

// YAML returns the lines that go under nodes.
func (im *Import) YAML() string {
	if len(im.Nodes) == 0 {
		return ""
	}
	var b strings.Builder
	out := yaml.NewEncoder(&b)
	out.SetIndent(2)
	out.Encode(struct{ Nodes any }{im.Nodes}) // these types cannot fail
	return strings.TrimPrefix(b.String(), "nodes:\n")
}
