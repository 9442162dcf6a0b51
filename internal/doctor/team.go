package doctor

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"xops/internal/config"
	"xops/internal/console/webhook"
	"xops/store"
	"xops/store/team"
)

// recordDirs hold what must outlive a process, beside the requests and transfers.
func recordDirs(c *config.Config) []string {
	return []string{c.TeamDir, c.JobsDir, c.ChangesDir, store.Log{Path: c.AuditLog}.KeptDir()}
}

func checkRecordDirs(c *config.Config) HostFinding {
	const check = "records"
	for _, dir := range recordDirs(c) {
		if err := store.CheckDir(dir); err != nil {
			return found(check, Fail, "%v; %s", err, diskAdvice)
		}
	}
	return found(check, OK, "people, jobs, changes and output can be kept in %s", filepath.Dir(c.Path))
}

// checkTeam says nothing of what a single user does not have.
func checkTeam(ctx context.Context, c *config.Config) []HostFinding {
	records := team.New(c.TeamDir, store.NewAudit(c.AuditLog, c.AuditMaxBytes))
	people, unreadable := records.People()
	people = slices.DeleteFunc(people, team.Person.Expired)
	grants, unreadableGrants := records.Grants()

	var findings []HostFinding
	err := errors.Join(unreadable, unreadableGrants)
	switch {
	case err != nil:
		findings = append(findings, found("people", Fail, "%v", err))
	case len(people) > 0 || len(grants) > 0:
		findings = append(findings, found("people", OK, "tokens in force: %d, grants: %d", len(people), len(grants)))
	}
	findings = append(findings, checkFreezes(records)...)
	if c.Console.URL() != "" {
		findings = append(findings, checkConsole(c, people))
	}
	if c.Console.NotifyURL != nil {
		findings = append(findings, checkWebhook(ctx, c))
	}
	if c.Console.MetricsToken != nil {
		findings = append(findings, checkMetricsToken(ctx, c))
	}
	return findings
}

func checkFreezes(records *team.Team) (findings []HostFinding) {
	const check = "freeze"
	freezes, err := records.Freezes()
	if err != nil {
		return []HostFinding{found(check, Fail, "%v", err)}
	}
	for _, f := range freezes {
		findings = append(findings, found(check, Warn, "%s has frozen %s (%s); `xops freeze --lift` ends that",
			f.By, team.NodeList(f.Nodes), f.Reason))
	}
	return findings
}

func checkConsole(c *config.Config, people []team.Person) HostFinding {
	const check = "console"
	hasApprover := slices.ContainsFunc(people, func(p team.Person) bool { return p.Role == team.Approve })
	if !hasApprover {
		return found(check, Warn, "nobody can sign in at %s; run `xops people add NAME --role approve`", c.Console.URL())
	}
	return found(check, OK, "configured at %s, with an approver; not opened", c.Console.URL())
}

// checkWebhook posts nothing, which a whole channel would see.
func checkWebhook(ctx context.Context, c *config.Config) HostFinding {
	const check = "webhook"
	if _, err := webhook.ReadURL(ctx, c.Console.NotifyURL); err != nil {
		return found(check, Fail, "%v", err)
	}
	if c.Console.URL() == "" {
		return found(check, Warn, "its messages have no link; set console.public_url")
	}
	return found(check, OK, "its URL can be read; nothing was posted")
}

func checkMetricsToken(ctx context.Context, c *config.Config) HostFinding {
	const check = "metrics token"
	if _, err := c.Console.ReadMetricsToken(ctx); err != nil {
		return found(check, Fail, "%v", err)
	}
	return found(check, OK, "it can be read")
}
