package doctor

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"xops/internal/base/shellquote"
	"xops/internal/config"
	"xops/sshx"
	"xops/sshx/secret"
)

const modesCheck = "file modes"

// A modeRule is the permissions that a kind of file must not have.
type modeRule struct {
	forbidden fs.FileMode
	harm      string // what they let other accounts do
	chmod     string // what takes them away
}

var (
	// The group may read: that can be how the service reads what root owns.
	privateRule = modeRule{forbidden: 0o027, harm: "read or change", chmod: "go-rwx"}
	trustedRule = modeRule{forbidden: 0o022, harm: "change", chmod: "go-w"}
)

// checkModes finds files that other accounts can change, or secrets that they can read.
func checkModes(c *config.Config, nodes []*sshx.Node) []HostFinding {
	if runtime.GOOS == "windows" {
		return []HostFinding{found(modesCheck, Warn, "not checked on Windows; keep the files private with ACLs")}
	}
	findings := append(privateRule.check(privateFiles(c, nodes)), trustedRule.check(trustedFiles(c, nodes))...)
	if len(findings) == 0 {
		return []HostFinding{found(modesCheck, OK, "closed to other accounts")}
	}
	return findings
}

// privateFiles hold secrets or records.
func privateFiles(c *config.Config, nodes []*sshx.Node) []string {
	paths := append(recordDirs(c), c.AuditLog, c.StateDir, c.ApprovalsDir)
	for _, e := range c.Endpoints {
		paths = append(paths, e.TokenFile)
	}
	for _, n := range nodes {
		for _, key := range n.KeyPaths() {
			if !strings.HasSuffix(key, ".pub") {
				paths = append(paths, key)
			}
		}
	}
	for _, s := range append(secretsOf(nodes), c.Console.NotifyURL, c.Console.MetricsToken) {
		if s != nil && s.Store.Type == secret.TypeDirectory {
			paths = append(paths, filepath.Join(s.Store.Path, s.Item))
		}
	}
	return paths
}

// trustedFiles are no secret, but decide what the gateway does.
func trustedFiles(c *config.Config, nodes []*sshx.Node) []string {
	paths := []string{c.Path, filepath.Dir(c.Path), c.LockDir}
	for _, n := range nodes {
		paths = append(paths, n.KnownHosts...)
	}
	return paths
}

// check passes over files that are missing, which other checks report.
func (r modeRule) check(paths []string) (findings []HostFinding) {
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		info, err := os.Stat(path)
		if err != nil || path == os.DevNull || info.Mode()&r.forbidden == 0 {
			continue
		}
		findings = append(findings, found(modesCheck, Fail, "other accounts can %s %s; run chmod %s %s",
			r.harm, path, r.chmod, shellquote.Quote(path)))
	}
	return findings
}
