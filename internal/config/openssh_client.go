package config

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/lazy"
	"xops/sshx/hostkey"
)

const (
	sshTimeout   = 20 * time.Second // Match exec and CanonicalizeHostname can be slow
	sshPipeGrace = time.Second      // for output that a child of Match exec keeps open
	maxIncludes  = 16               // nested, as in ssh
)

// An sshClient asks the user's ssh about its configuration. `ssh -G` only prints.
type sshClient struct {
	file        string   // the configuration
	flags       []string // that make ssh read it
	home        string   // $HOME
	accountHome string   // which is what ssh goes by
}

func newSSHClient(file string) *sshClient {
	c := &sshClient{file: file, flags: []string{"-F", file}}
	c.home, _ = os.UserHomeDir() // without one, no default file is found
	if me, err := user.Current(); err == nil {
		c.accountHome = me.HomeDir
	}
	if file != "" {
		return c
	}
	c.file = filepath.Join(c.home, ".ssh", "config")
	switch {
	case c.home == c.accountHome:
		c.flags = nil // -F would hide the system's file
	case c.exists(c.file):
		c.flags = []string{"-F", c.file}
	default:
		c.flags = []string{"-F", os.DevNull}
	}
	return c
}

// settingsOf returns the settings of the host that args name.
func (c *sshClient) settingsOf(ctx context.Context, args []string) (sshSettings, error) {
	return printSettings(ctx, slices.Concat(c.flags, args))
}

func (c *sshClient) stockSettings(ctx context.Context) (sshSettings, error) {
	return printSettings(ctx, []string{"-F", os.DevNull, "--", "localhost"})
}

func printSettings(ctx context.Context, args []string) (sshSettings, error) {
	ctx, cancel := context.WithTimeout(ctx, sshTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "ssh", slices.Concat([]string{"-G", "-T"}, args)...)
	cmd.Stderr = &stderr
	cmd.WaitDelay = sshPipeGrace
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("ssh -G %s: %w %s; mend that, or write the node by hand",
			args[len(args)-1], err, bytes.TrimSpace(stderr.Bytes()))
	}
	settings := sshSettings{}
	for line := range strings.Lines(string(output)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[name] = append(settings[name], value)
	}
	return settings, nil
}

// sshSettings are the lines of `ssh -G`, by their lower-case keyword.
type sshSettings map[string][]string

func (s sshSettings) first(name string) string {
	if len(s[name]) == 0 {
		return ""
	}
	return s[name][0]
}

// text is first for a command or a name, which only "none" turns off.
func (s sshSettings) text(name string) string {
	if s.first(name) == "none" {
		return ""
	}
	return s.first(name)
}

func (s sshSettings) isOn(name string) bool {
	return !slices.Contains([]string{"", "none", "no", "false"}, s.first(name))
}

// tokens expands the % tokens that `ssh -G` leaves in names of files and jump hosts.
func (s sshSettings) tokens() *strings.Replacer {
	localUser := ""
	if me, err := user.Current(); err == nil {
		localUser = me.Username
	}
	localHost, _ := os.Hostname() // without it, the file is not found
	shortLocalHost, _, _ := strings.Cut(localHost, ".")
	return strings.NewReplacer(
		"%%", "%",
		"%d", "~",
		"%h", s.first("hostname"),
		"%i", strconv.Itoa(os.Getuid()),
		"%k", cmp.Or(s.first("hostkeyalias"), s.first("host")),
		"%L", shortLocalHost,
		"%l", localHost,
		"%n", s.first("host"),
		"%p", s.first("port"),
		"%r", s.first("user"),
		"%u", localUser,
	)
}

var (
	hostOrIncludeLine = lazy.Compile(`(?im)^[ \t]*(host|include)[ \t=]+([^#\r\n]*)`)
	configWord        = lazy.Compile(`"[^"]*"|\S+`)
)

// hostsMatching expands a glob to the plain names on Host lines, which ssh itself cannot do.
func (c *sshClient) hostsMatching(pattern string) ([]string, error) {
	if !strings.ContainsAny(pattern, "*?") {
		return []string{pattern}, nil
	}
	names := slices.DeleteFunc(c.hostsIn(c.file, 0), func(name string) bool { return !hostkey.Match(pattern, name) })
	if len(names) == 0 {
		return nil, fmt.Errorf("no Host line of %s names a host that fits %q; give the names one by one", c.file, pattern)
	}
	return names, nil
}

func (c *sshClient) hostsIn(file string, depth int) []string {
	var names []string
	data, _ := readFile(file) // ssh reports a file that it cannot read
	for _, line := range hostOrIncludeLine.FindAllStringSubmatch(string(data), -1) {
		isInclude := strings.EqualFold(line[1], "include")
		for _, word := range configWord.FindAllString(line[2], -1) {
			word = strings.Trim(word, `"`)
			if isInclude && depth < maxIncludes {
				names = append(names, c.hostsIncluded(word, file, depth+1)...)
			}
			if !isInclude && !strings.ContainsAny(word, "*?!") {
				names = append(names, word)
			}
		}
	}
	return names
}

func (c *sshClient) hostsIncluded(glob, includer string, depth int) []string {
	glob = c.withoutTilde(glob)
	if !filepath.IsAbs(glob) {
		glob = filepath.Join(c.home, ".ssh", glob)
	}
	var names []string
	files, _ := filepath.Glob(glob) // a malformed glob includes nothing
	for _, file := range files {
		if file != includer {
			names = append(names, c.hostsIn(file, depth)...)
		}
	}
	return names
}

func (c *sshClient) exists(name string) bool {
	_, err := os.Stat(c.withoutTilde(name))
	return err == nil
}

func (c *sshClient) withoutTilde(name string) string {
	if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
		return filepath.Join(c.home, rest)
	}
	return name
}

// withTilde undoes ssh's expansion of a name under ~/.ssh.
func (c *sshClient) withTilde(name string) string {
	if rest, inHome := strings.CutPrefix(name, c.accountHome+"/.ssh/"); inHome {
		return "~/.ssh/" + rest
	}
	return name
}

// absolute fixes a relative name, which ssh starts at the working directory,
// whereas XOps would start it at its own file.
func absolute(name string) string {
	if name == "" || strings.HasPrefix(name, "~") {
		return name
	}
	whole, err := filepath.Abs(name)
	if err != nil {
		return name
	}
	return whole
}
