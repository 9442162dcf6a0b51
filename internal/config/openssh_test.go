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
