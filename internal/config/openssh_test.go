package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

// ssh -G only prints, so nothing connects to these addresses.
func TestImportTakesWhatSSHTakes(t *testing.T) {
	sshtest.Need(t, "ssh")
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Chdir(dir)
	for name, content := range map[string]string{"key": "", "config": `
Host six
  ProxyJump me@[2001:db8::1]:2222
Host four
  ProxyJump 192.0.2.1
Host directory
  ProxyJump me@corp@edge
Host tokens
  User deploy
  ProxyJump %r@edge-%h
Host odd
  User no
  IdentityFile key
Host agentless
  IdentityAgent none
`} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	im, err := ImportHosts(t.Context(), "config", []string{"*"})
	if err != nil {
		t.Fatal(err)
	}
	c, err := Parse(filepath.Join(dir, "elsewhere", "xops_config.yaml"), []byte("nodes:\n"+im.YAML()), Flags{})
	if err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]string{"six": "me@[2001:db8::1]:2222", "four": "@192.0.2.1:22", "directory": "me@corp@edge:22", "tokens": "deploy@edge-tokens:22"} {
		if got := c.Nodes.Get(id).Jump.Account(); !strings.HasSuffix(got, want) {
			t.Errorf("%s jumps through %s, want %s", id, got, want)
		}
	}
	if n := c.Nodes.Get("odd"); n.User != "no" || n.KeyPath != filepath.Join(dir, "key") {
		t.Errorf("got the user %q and the key %q", n.User, n.KeyPath)
	}
	if !strings.Contains(fmt.Sprint(im.Notes), "agentless: no key was found") {
		t.Errorf("notes: %q", im.Notes)
	}
}

func TestOnlyAPlainForwardBecomesAJump(t *testing.T) {
	for command, want := range map[string]string{
		"ssh -W %h:%p gate":                       "gate",
		"exec /usr/bin/ssh me@gate -qW '[%h]:%p'": "me@gate",
		"ssh -q -l me -p2222 -W%h:%p gate-%h":     "me@gate-%h:2222",
		"ssh -i key -W %h:%p gate":                "",
		"ssh -W other:%p gate":                    "",
		"ssh -W %h:%p gate 2>/dev/null":           "",
		"ssh -W %h:%p $GATE":                      "",
		"ssh -l me -W %h:%p you@gate":             "",
		"ssh gate nc %h %p":                       "",
		"ssh -W":                                  "",
		"nc %h %p":                                "",
	} {
		if got := jumpOfCommand(command); got != want {
			t.Errorf("%s gave %q, want %q", command, got, want)
		}
	}
}

func TestImportCarriesOverOrNotesWhatALoginNeeds(t *testing.T) {
	sshtest.Need(t, "ssh")
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("SSH_AUTH_SOCK", "")
	t.Chdir(dir)
	for _, name := range []string{"one", "two", "three.pub"} {
		writeFile(t, name, "")
	}
	for settings, want := range map[string]string{
		"ProxyCommand ssh -W %h:%p gate":                            "proxy_jump: gate",
		"ProxyCommand nc -X 5 %h %p":                                "proxy_command: nc -X 5 %h %p",
		"ProxyJump me@gate\nHost gate\nProxyCommand to %n":          "proxy_command: to gate",
		"ProxyCommand ssh -W %h:%p web":                             "loops",
		"ProxyCommand nc -F %h %p\nProxyUseFdpass yes":              "ProxyUseFdpass",
		"IdentityFile ~/one\nIdentityFile gone\nIdentityFile ~/two": "key_path: [~/one, ~/two]",
		"IdentityFile ~/three":                                      "key_path: ~/three.pub",
		"IdentityFile ~/one\nIdentityAgent /run/%h.sock":            "identities_only: false\n    agent_socket: /run/web.sock",
		"IdentityAgent $XOPS_UNSET":                                 "set agent_socket",
		"UserKnownHostsFile one":                                    filepath.Join(dir, "one"),
		"KexAlgorithms +diffie-hellman-group1-sha1":                 "legacy_algorithms: true",
		"MACs hmac-sha1":                                            "legacy_algorithms: true",
		"Ciphers aes256-cbc":                                        "lacks the algorithm aes256-cbc",
		"PreferredAuthentications password":                         "login_password_ref and auth_type",
		"HostbasedAuthentication yes":                               "HostbasedAuthentication was not carried over",
	} {
		writeFile(t, "config", "Host web\n"+settings)
		im, err := ImportHosts(t.Context(), "config", []string{"web"})
		if err != nil {
			t.Fatalf("%s: %v", settings, err)
		}
		if got := im.YAML() + strings.Join(im.Notes, "\n"); !strings.Contains(got, want) {
			t.Errorf("%s gave:\n%s\nwant %s", settings, got, want)
		}
		if _, err := Parse(filepath.Join(dir, "x.yaml"), []byte("nodes:\n"+im.YAML()), Flags{}); err != nil {
			t.Errorf("%s: %v", settings, err)
		}
	}
}

func writeFile(t *testing.T, name, content string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(content+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
}
