package cli

import (
	"os"

	"xops/internal/config"
	"xops/policy"
	"xops/sshx/command"
	"xops/store"
)

// configFlag adds --config, and returns what loads that file after parsing.
func (f *flags) configFlag() func() (*config.Config, error) {
	return f.configFlagWith(new(config.Flags))
}

func (f *flags) configFlagWith(over *config.Flags) func() (*config.Config, error) {
	path := f.String("config", "", "the configuration `FILE` (default: xops_config.yaml in $XOPS_CONFIG_DIR or ~/.xops)")
	return func() (*config.Config, error) {
		c, err := config.Load(*path, *over)
		if err != nil {
			return nil, UsageError{err}
		}
		return c, nil
	}
}

func newGate(c *config.Config) *policy.Gate {
	g := &policy.Gate{Audit: store.NewAudit(c.AuditLog, c.AuditMaxBytes), Approvals: policy.NewApprovals(c.ApprovalsDir)}
	// The operator's shell will not have the server's XOPS_CONFIG_DIR.
	if usual, err := config.DefaultPath(); err != nil || usual != c.Path || os.Getenv("XOPS_CONFIG_DIR") != "" {
		g.Flags = " --config " + command.Quote(c.Path)
	}
	return g
}
