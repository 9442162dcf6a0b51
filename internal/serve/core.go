package serve

import (
	"context"
	"net/http"
	"os"
	"sync"
	"time"

	"xops/internal/base/shellquote"
	"xops/internal/config"
	"xops/internal/console/webhook"
	"xops/mcp"
	"xops/mcp/tools"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
	"xops/sshx/job"
	"xops/store"
	"xops/store/team"
	"xops/transfer"
	"xops/transfer/change"
	"xops/transfer/tree"
)

// A Core is the gateway without its transport.
type Core struct {
	Gate     *gate.Gate
	Requests *gate.Requests
	Team     *team.Team
	Audit    *store.Audit
	Changes  *change.Engine

	started  *config.Config
	pool     *sshx.Pool
	commands *command.Runner
	locks    *transfer.Locks
	jobs     *job.Table
	masks    *gate.Masks
	tools    tool.Service
	webhook  *webhook.Poster

	consoleURL string // as at the start, since a reload moves no listener

	closeTransfers func(context.Context) error // set by openTasks or openCopier
}

// NewCore wires a gateway that has all endpoints of c. It creates no file and
// connects nowhere.
func NewCore(c *config.Config) *Core {
	core := &Core{
		Requests: gate.NewRequests(c.ApprovalsDir),
		Audit:    store.NewAudit(c.AuditLog, c.AuditMaxBytes),
		Changes:  change.New(change.Options{Dir: c.ChangesDir, Reverse: reversals}),
		started:  c,
		pool:     sshx.NewPool(sshx.PoolOptions{}),
		locks:    transfer.NewLocks(c.StateDir),
		jobs:     job.NewTable(c.JobsDir),
		masks:    gate.NewMasks(func() ([]byte, error) { return store.Key(c.MaskKey) }),
		webhook:  webhook.NewPoster(),
	}
	core.consoleURL = c.Console.URL()
	core.Audit.Retain(c.AuditTexts)
	core.Team = team.New(c.TeamDir, core.Audit)
	core.commands = command.NewRunner(core.pool)
	remoteFiles := files.NewService(core.pool, core.commands, files.Options{
		LockDir: c.LockDir,
		Held:    core.locks.Held,
	})
	core.Gate = gate.New(gate.Options{
		Audit:         core.Audit,
		Requests:      core.Requests,
		Team:          core.Team,
		Commands:      core.commands,
		Files:         remoteFiles,
		Jobs:          core.jobs,
		Changes:       core.Changes,
		OnRequest:     core.tellWebhook,
		OperatorFlags: ConfigFlag(c),
	})
	core.Gate.Replace(core.snapshot(c, c.Endpoints), nothingElse)
	core.tools = tool.Service{Gate: core.Gate}
	return core
}

// collectPatience is how long an ending process lets nodes remove the spools of ended jobs.
const collectPatience = 2 * time.Second

// Close lets go of the jobs, and ends the connections to nodes and to the webhook.
func (core *Core) Close() {
	core.jobs.Close()
	ctx, cancel := context.WithTimeout(context.Background(), collectPatience)
	defer cancel()
	core.jobs.AwaitSpools(ctx)
	core.commands.AwaitCollected(ctx)
	core.pool.Close()
	core.webhook.Close()
}

// adopt puts c in force with only the served endpoints, unless alongside fails.
// No call starts between the two.
func (core *Core) adopt(c *config.Config, served []config.Endpoint, alongside func() error) error {
	if err := core.Gate.Replace(core.snapshot(c, served), alongside); err != nil {
		return err
	}
	core.pool.Retire(c.Nodes)
	core.commands.Reloaded()
	core.webhook.Use(c.Console.NotifyURL)
	return nil
}

// snapshot is c as the gate takes it. The credentials of c are masked from now on,
// those in a store as soon as a login or sudo has read them.
func (core *Core) snapshot(c *config.Config, served []config.Endpoint) *gate.Snapshot {
	for _, s := range c.Stores {
		s.OnRead(core.masks.AddCredential)
	}
	core.masks.AddCredentialsLater(c.CredentialsAtHand)
	snapshot := c.Snapshot(served)
	snapshot.Masks = core.masks
	snapshot.ConsoleURL = core.consoleURL
	return snapshot
}

// nothingElse is adopt's alongside where there is no front door to update.
func nothingElse() error { return nil }

// toolsOf returns what an endpoint lists, and the instructions that go with it.
func (core *Core) toolsOf(e config.Endpoint) (list []*mcp.Tool, instructions string) {
	return core.tools.Bind(tools.Catalog(core.started.Transport == "http"), e.Endpoint)
}

// CountTools is how many tools an endpoint lists on HTTP or on stdio.
func CountTools(e config.Endpoint, overHTTP bool) int {
	list, _ := new(tool.Service).Bind(tools.Catalog(overHTTP), e.Endpoint)
	return len(list)
}

// TransferOptions are those of the transfer tasks in the state directory.
func (core *Core) TransferOptions() transfer.Options {
	return transfer.Options{
		Dir:             core.started.StateDir,
		Limits:          core.started.Transfers,
		Gate:            core.Gate,
		DefaultEndpoint: config.DefaultEndpoint,
	}
}

// openTasks starts the transfers of an HTTP service, and returns their data plane.
func (core *Core) openTasks(claim *transfer.Claim, publicURL string) (http.Handler, error) {
	options := core.TransferOptions()
	options.Claim = claim
	options.PublicURL = publicURL
	tasks, err := transfer.Open(options)
	if err != nil {
		return nil, err
	}
	core.tools.Tasks = tasks
	core.closeTransfers = tasks.Close
	return tasks, nil
}

// openCopier starts the transfers of a stdio server.
func (core *Core) openCopier() {
	core.tools.Copier = transfer.NewCopier(core.started.Transfers, core.locks)
	core.closeTransfers = core.tools.Copier.Close
}

// windDown stops jobs and transfers side by side, within one shutdown_timeout.
// The next start settles the tasks that have not ended by then.
func (core *Core) windDown() {
	ctx, cancel := context.WithTimeout(context.Background(), core.started.Limits.ShutdownTimeout)
	defer cancel()
	var both sync.WaitGroup
	both.Go(core.jobs.Close)
	both.Go(func() { core.closeTransfers(ctx) })
	both.Wait()
}

// ConfigFlag is what another xops command needs after its name to find c: "" or
// " --config FILE". The operator's shell will not have our XOPS_CONFIG_DIR.
func ConfigFlag(c *config.Config) string {
	usual, err := config.DefaultPath()
	if err == nil && usual == c.Path && os.Getenv("XOPS_CONFIG_DIR") == "" {
		return ""
	}
	return " --config " + shellquote.Quote(c.Path)
}

// reversals take back the steps that package change does not define.
var reversals = map[string]func(change.Entry) (change.Step, error){change.SyncAction: tree.Reverse}
