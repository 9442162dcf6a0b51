package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"xops/internal/config"
	"xops/mcp/front"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/secret"
	"xops/store"
	"xops/transfer"
)

const (
	statusOK   = "OK"
	statusWarn = "WARN"
	statusFail = "FAIL"
)

type Report struct {
	Checks []HostFinding `json:"checks"`
	Nodes  []NodeFinding `json:"nodes"`
}

// A HostFinding is about this machine.
type HostFinding struct {
	Check   string `json:"check"`
	Status  string `json:"status"`
	Details string `json:"details"`
}

// Examine checks this machine and the nodes.
func Examine(ctx context.Context, c *config.Config, nodes []*sshx.Node) *Report {
	d := new(Report)
	d.checkHost(ctx, c, nodes)
	d.Nodes = examineAll(ctx, nodes)
	return d
}

// Failed reports whether any finding is a FAIL.
func (d *Report) Failed() bool {
	return slices.ContainsFunc(d.Checks, func(f HostFinding) bool { return f.Status == statusFail }) ||
		slices.ContainsFunc(d.Nodes, func(n NodeFinding) bool { return n.Status == statusFail })
}

// report adds a finding: OK with the details, or else the status with the error.
func (d *Report) report(check, details, status string, err error) {
	if err == nil {
		d.Checks = append(d.Checks, HostFinding{check, statusOK, details})
	} else {
		d.Checks = append(d.Checks, HostFinding{check, status, err.Error()})
	}
}

func (d *Report) checkHost(ctx context.Context, c *config.Config, nodes []*sshx.Node) {
	var problem error
	if len(c.Nodes.All()) == 0 {
		problem = fmt.Errorf("%s has no nodes; add some, or import them with `xops init HOST`", c.Path)
	}
	d.report("config", fmt.Sprintf("%s, nodes: %d", c.Path, len(c.Nodes.All())), statusWarn, problem)
	for i := 0; i < len(nodes); i++ { // a jump host's files and secrets count too
		if jump := nodes[i].Jump; jump != nil && !slices.Contains(nodes, jump) {
			nodes = append(slices.Clip(nodes), jump)
		}
	}
	d.checkModes(c, nodes)
	holders := map[front.Token]string{}
	for _, e := range c.Endpoints {
		if e.HasToken() {
			status := statusFail
			if e.TokenEnv != "" { // the service may have a variable that this shell lacks
				status = statusWarn
			}
			token, err := front.ReadToken(e.TokenFile, e.TokenEnv)
			if err == nil {
				if other := holders[*token]; other != "" {
					status, err = statusWarn, fmt.Errorf("it also opens %s; give each endpoint a token of its own", other)
				}
				holders[*token] = e.Name
			}
			d.report("token "+e.Name, cmp.Or(e.TokenFile, "$"+e.TokenEnv), status, err)
		}
	}
	for _, s := range c.Stores {
		err, read := s.Check(), map[string]bool{}
		if err != nil {
			err = fmt.Errorf("%w; mend credential.stores.%s", err, s.Name)
		}
		for _, n := range nodes {
			for _, secret := range secretsOf(n) {
				if err == nil && secret.Store == s && !read[secret.Item] {
					read[secret.Item] = true
					_, err = secret.Read(ctx)
				}
			}
		}
		d.report("store "+s.Name, fmt.Sprintf("%s, secrets read: %d", s.Type, len(read)), statusFail, err)
	}

	lines, _, err := store.VerifyAudit(c.AuditLog, "", "")
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	d.report("audit log", fmt.Sprintf("%s, lines: %d", c.AuditLog, lines), statusWarn, err)
	tasks, err := transfer.List(c.StateDir, "")
	status := statusFail
	if err == nil && slices.ContainsFunc(tasks, func(r transfer.Report) bool {
		return r.Task.CleanupPending || r.Task.State == transfer.Unknown && !r.Task.Resolved
	}) {
		status, err = statusWarn, errors.New("some transfers need attention; see `xops mcp recover`")
	}
	d.report("state directory", fmt.Sprintf("%s, tasks: %d", c.StateDir, len(tasks)), status, err)
}

func secretsOf(n *sshx.Node) []*secret.Secret {
	return slices.DeleteFunc([]*secret.Secret{n.Password, n.Passphrase, n.PrivilegePassword}, func(s *secret.Secret) bool { return s == nil })
}

// checkModes finds files that other accounts can change, or secrets that they can read.
func (d *Report) checkModes(c *config.Config, nodes []*sshx.Node) {
	if runtime.GOOS == "windows" {
		d.report("file modes", "", statusWarn, errors.New("not checked on Windows; keep the files private with ACLs"))
		return
	}
	private, shared := []string{c.AuditLog, c.StateDir, c.ApprovalsDir}, []string{c.Path, filepath.Dir(c.Path)}
	for _, e := range c.Endpoints {
		private = append(private, e.TokenFile)
	}
	for _, n := range nodes {
		if shared = append(shared, n.KnownHosts...); !strings.HasSuffix(n.KeyPath, ".pub") {
			private = append(private, n.KeyPath)
		}
		for _, secret := range secretsOf(n) {
			if secret.Store.Type == "directory" {
				private = append(private, filepath.Join(secret.Store.Path, secret.Item))
			}
		}
	}
	before := len(d.Checks)
	check := func(names []string, bits fs.FileMode, harm, fix string) {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if info, err := os.Stat(name); err == nil && info.Mode()&bits != 0 && name != os.DevNull {
				d.report("file modes", "", statusFail, fmt.Errorf("other accounts can %s %s; run chmod %s %s", harm, name, fix, command.Quote(name)))
			}
		}
	}
	// A group may be how the service reads what root owns.
	check(private, 0o027, "read or change", "go-rwx")
	check(shared, 0o022, "change", "go-w")
	if len(d.Checks) == before {
		d.report("file modes", "closed to other accounts", "", nil)
	}
}
