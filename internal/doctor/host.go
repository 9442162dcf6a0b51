package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"xops/internal/config"
	"xops/mcp/front"
	"xops/sshx"
	"xops/sshx/secret"
	"xops/store"
	"xops/transfer"
)

const diskAdvice = "free some space there, or make it writable for this account"

// A HostFinding is about this machine.
type HostFinding struct {
	Check   string `json:"check"`
	Status  string `json:"status"`
	Details string `json:"details"` // unless all is well, the cause and the fix
}

func found(check, status, format string, args ...any) HostFinding {
	return HostFinding{Check: check, Status: status, Details: fmt.Sprintf(format, args...)}
}

func examineHost(ctx context.Context, c *config.Config, nodes []*sshx.Node) []HostFinding {
	nodes = withJumpHosts(nodes) // their files and secrets count too
	findings := []HostFinding{checkConfig(c)}
	findings = append(findings, checkModes(c, nodes)...)
	findings = append(findings, checkTokens(c.Endpoints)...)
	for _, s := range c.Stores {
		findings = append(findings, checkStore(ctx, s, nodes))
	}
	findings = append(findings, checkAuditLog(c), checkSharedState(c), checkRecordDirs(c), checkStateDir(c))
	return append(findings, checkTeam(ctx, c)...)
}

func withJumpHosts(nodes []*sshx.Node) []*sshx.Node {
	var all []*sshx.Node
	seen := map[*sshx.Node]bool{}
	for _, n := range nodes {
		for hop := n; hop != nil && !seen[hop]; hop = hop.Jump {
			seen[hop] = true
			all = append(all, hop)
		}
	}
	return all
}

func checkConfig(c *config.Config) HostFinding {
	count := len(c.Nodes.All())
	if count == 0 {
		return found("config", Warn, "%s has no nodes; add some, or import them with `xops init HOST`", c.Path)
	}
	return found("config", OK, "%s, nodes: %d", c.Path, count)
}

func checkTokens(endpoints []config.Endpoint) (findings []HostFinding) {
	opens := map[front.Token]string{}
	for _, e := range endpoints {
		if !e.HasToken() {
			continue
		}
		check := "token " + e.Name
		token, err := front.ReadToken(e.TokenFile, e.TokenEnv)
		switch {
		case err != nil && e.TokenEnv != "": // the service may have a variable that this shell lacks
			findings = append(findings, found(check, Warn, "%v", err))
		case err != nil:
			findings = append(findings, found(check, Fail, "%v", err))
		case opens[*token] != "":
			findings = append(findings,
				found(check, Warn, "it also opens %s; give each endpoint a token of its own", opens[*token]))
		default:
			opens[*token] = e.Name
			findings = append(findings, found(check, OK, "%s", cmp.Or(e.TokenFile, "$"+e.TokenEnv)))
		}
	}
	return findings
}

// checkStore reads each secret that the nodes have in s, once.
func checkStore(ctx context.Context, s *secret.Store, nodes []*sshx.Node) HostFinding {
	check := "store " + s.Name
	if err := s.Check(); err != nil {
		return found(check, Fail, "%v; mend credential.stores.%s", err, s.Name)
	}
	read := map[string]bool{}
	for _, wanted := range secretsOf(nodes) {
		if wanted.Store != s || read[wanted.Item] {
			continue
		}
		if _, err := wanted.Read(ctx); err != nil {
			return found(check, Fail, "%v", err)
		}
		read[wanted.Item] = true
	}
	return found(check, OK, "%s, secrets read: %d", s.Type, len(read))
}

func secretsOf(nodes []*sshx.Node) []*secret.Secret {
	var secrets []*secret.Secret
	for _, n := range nodes {
		secrets = append(secrets, n.Password, n.Passphrase, n.PrivilegePassword)
	}
	return slices.DeleteFunc(secrets, func(s *secret.Secret) bool { return s == nil })
}

func checkAuditLog(c *config.Config) HostFinding {
	const check = "audit log"
	err := store.NewAudit(c.AuditLog, c.AuditMaxBytes).Check()
	if err != nil {
		return found(check, Fail, "nothing can run, since no line can be written: %v", err)
	}
	verified, err := store.Log{Path: c.AuditLog}.Verify("", "")
	if err != nil {
		return found(check, Warn, "xops audit verify: %v", err)
	}
	return found(check, OK, "%s, lines: %d", c.AuditLog, verified.Lines)
}

// checkSharedState is about what all processes keep beside the configuration.
func checkSharedState(c *config.Config) HostFinding {
	const check = "approvals and locks"
	for _, dir := range []string{c.ApprovalsDir, c.LockDir} {
		if err := store.CheckDir(dir); err != nil {
			return found(check, Fail, "%v; %s", err, diskAdvice)
		}
	}
	return found(check, OK, "writable in %s", filepath.Dir(c.Path))
}

func checkStateDir(c *config.Config) HostFinding {
	const check = "state directory"
	tasks, err := transfer.List(c.StateDir, "")
	if err != nil {
		return found(check, Fail, "%v", err)
	}
	if err := store.CheckDir(c.StateDir); err != nil {
		status := Warn // a stdio server keeps nothing there
		if c.Transport == "http" {
			status = Fail
		}
		return found(check, status, "the HTTP service cannot record transfers: %v; %s", err, diskAdvice)
	}
	if slices.ContainsFunc(tasks, needsAttention) {
		return found(check, Warn, "some transfers need attention; see `xops mcp recover`")
	}
	return found(check, OK, "%s, tasks: %d", c.StateDir, len(tasks))
}

func needsAttention(r transfer.Report) bool {
	unsettled := r.Task.State == transfer.Unknown && !r.Task.Resolved
	return unsettled || r.Task.CleanupPending
}
