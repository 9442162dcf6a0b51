package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
	"xops/transfer/tree"
)

// syncConcurrency is how many nodes are compared, or synced, at a time.
const syncConcurrency = 32

// A SyncSpec says what a path is to hold.
type SyncSpec struct {
	// The source is LocalPath on this machine, or else FromPath on the node From.
	LocalPath string
	From      Node
	FromPath  string
	Unpack    bool

	Path    string
	Owner   string
	Exclude []string
	Delete  bool
}

// Sync is the effect of making a path on some nodes hold what a source holds. Its
// permit is used with [Permit.Sync].
type Sync struct {
	SyncSpec
	Nodes []Node
	// Fleet gives a node that cannot be reached a failed result of its own.
	// Otherwise it fails the call.
	Fleet  bool
	Sudo   bool
	DryRun bool
	Reason string
}

// A syncTask is a source that has been scanned, and what it would do to each node.
type syncTask struct {
	SyncSpec
	look     *Look
	sudo     bool
	dryRun   bool
	source   *syncSource
	undoable bool // it is a step of a change

	mu      sync.Mutex
	plans   map[string]*syncPlan // equal ones are kept once
	changes int                  // in all of them
}

// A syncTarget is one node of a sync.
type syncTarget struct {
	node    *sshx.Node
	at      sighting
	owner   *files.Access // nil until it has been looked up
	plan    *syncPlan
	leftOut error // why nothing is done here

	// These are for a step of a change.
	unsettled bool // an earlier step may change what is there
	keeping   tree.Keeping
}

// A syncProposal is a Sync whose nodes have been compared.
type syncProposal struct {
	*syncTask
	targets []*syncTarget
	acts    bool // it is no dry run, and some node may need something
}

func (p *syncProposal) onlyReads() bool { return !p.acts }

func (e Sync) propose(ctx context.Context, look *Look) (*proposal, error) {
	if len(e.Nodes) == 0 || len(e.Nodes) > MaxFleetNodes {
		return nil, fault.New(fault.InvalidArguments, "that is %d nodes, and one call takes 1 to %d", len(e.Nodes), MaxFleetNodes)
	}
	look.summary.Sudo = e.Sudo
	look.summary.Paths = []string{e.Path}
	look.summary.addReason(e.Reason)
	var targets []*syncTarget
	for _, node := range e.Nodes {
		if slices.Contains(look.summary.Nodes, node.id) {
			continue
		}
		n, err := look.target(node)
		if err != nil {
			return nil, err
		}
		targets = append(targets, &syncTarget{node: n})
	}
	task, err := look.newSyncTask(e.SyncSpec, e.Sudo, e.DryRun)
	if err != nil {
		return nil, err
	}
	if blocked, is := task.blockedAt(e.Path); is {
		return &proposal{ratings: []rating{{Rating: blocked, node: targets[0].node}}}, nil
	}

	// The answer to a form may come in a call of its own. All that was seen for the
	// form is checked again before anything is done, so it need not be seen twice.
	p := look.gate.syncForm.take(look)
	if p == nil {
		p = &syncProposal{syncTask: task, targets: targets}
		if err := p.survey(ctx, e.Fleet); err != nil {
			return nil, err
		}
	}
	return p.proposal(look)
}

// blockedAt is true of a destination that no approval can allow. With delete, a sync
// empties it, and so counts as its removal.
func (t *syncTask) blockedAt(names ...string) (policy.Rating, bool) {
	access := policy.Write
	if t.Delete {
		access = policy.Remove
	}
	rated := t.look.snapshot.Rules.RatePath(access, names...)
	return rated, rated.Risk == policy.Blocked
}

// newSyncTask checks the arguments, and reaches no node.
func (l *Look) newSyncTask(spec SyncSpec, sudo, dryRun bool) (*syncTask, error) {
	if err := files.CheckPath(spec.Path); err != nil {
		return nil, err
	}
	if spec.Owner != "" {
		if err := files.CheckOwner(spec.Owner); err != nil {
			return nil, err
		}
	}
	source, err := l.newSyncSource(spec)
	if err != nil {
		return nil, err
	}
	return &syncTask{SyncSpec: spec, look: l, sudo: sudo, dryRun: dryRun, source: source, plans: map[string]*syncPlan{}}, nil
}

// survey scans the source while the nodes are reached, and then compares each.
func (p *syncProposal) survey(ctx context.Context, fleet bool) error {
	limit := p.look.snapshot.Limits.ToolTimeout
	if fleet {
		limit = reachTimeout
	}
	reaching, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	scanned := make(chan error, 1)
	go func() {
		err := guarded(func() error { return p.scan(ctx) })
		if err != nil {
			cancel()
		}
		scanned <- err
	}()
	p.eachTarget(readConcurrency, func(t *syncTarget) error { return p.reach(reaching, t) })
	if err := <-scanned; err != nil {
		return err
	}
	p.eachTarget(syncConcurrency, func(t *syncTarget) error { return p.compare(ctx, t) })

	sourceIsPrivate := p.source.node != nil && p.look.mustNotCompare(p.source.node)
	for _, t := range p.targets {
		if t.leftOut != nil && !fleet {
			return t.leftOut
		}
		mayNeedWork := t.leftOut == nil && (!t.plan.Empty() || p.look.mustNotCompare(t.node) || sourceIsPrivate)
		p.acts = p.acts || mayNeedWork && !p.dryRun
	}
	if p.acts {
		p.look.gate.syncForm.keep(p.look, p)
	}
	return nil
}

// eachTarget leaves out the nodes where work fails.
func (p *syncProposal) eachTarget(atOnce int, work func(*syncTarget) error) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, t := range p.targets {
		if t.leftOut == nil {
			group.Go(func() error {
				t.leftOut = guarded(func() error { return work(t) })
				return nil
			})
		}
	}
	group.Wait()
}

// guarded keeps a fault in one node's work from ending the process.
func guarded(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			panics.Recovered("a sync", value)
			err = errPanic
		}
	}()
	return work()
}

// sight is that of a Look, for any goroutine: it leaves the summary alone.
func (t *syncTask) sight(ctx context.Context, n *sshx.Node, p place) (sighting, error) {
	quiet := &Look{snapshot: t.look.snapshot}
	at, err := quiet.sight(ctx, t.look.gate.options.Files.On(n, false), p, t.sudo)
	return t.forReader(n, at), err
}

// forReader takes from the sighting of a dry run what only an approver may learn, even
// where the path leads. A dry run's findings go to the caller, and nobody is asked.
func (t *syncTask) forReader(n *sshx.Node, at sighting) sighting {
	if !t.dryRun || at.told && t.look.readsUnasked(n) && !t.look.mustNotCompare(n) {
		return at
	}
	return sighting{Location: files.Location{Named: at.Named, Path: at.Named}, rating: at.rating}
}

func (t *syncTask) reach(ctx context.Context, target *syncTarget) (err error) {
	if t.sudo {
		if err := command.CheckFileSudo(target.node); err != nil {
			return err
		}
	}
	target.at, err = t.sight(ctx, target.node, t.place())
	return err
}

// readsUnasked reports whether a safe read needs no approval on n.
func (l *Look) readsUnasked(n *sshx.Node) bool {
	return l.snapshot.decideByRules(rating{Rating: policy.Rating{Risk: policy.Safe}, node: n}) == policy.Allow
}

// mustNotCompare reports whether the caller can neither read files on n nor approve
// a change there. Such a caller must not learn unasked whether a file equals its guess.
func (l *Look) mustNotCompare(n *sshx.Node) bool {
	answers := l.mayAnswerForms() && l.snapshot.approver(n) == policy.Ask
	return !answers && !l.endpoint.Offers(ToolPrefix+"read_file")
}

// sightOn is what may be looked at below a sighted path before approval: what the
// caller could list or read unasked, as the login account.
func (t *syncTask) sightOn(n *sshx.Node, at sighting) (sight *tree.Sight, hidden bool) {
	allows := func(access policy.Access) func(string) bool {
		return func(path string) bool {
			name := strings.TrimPrefix(path, at.Path)
			return t.look.snapshot.Rules.RatePath(access, bothNames(at.Location, name)...).Risk == policy.Safe
		}
	}
	sight = &tree.Sight{MayList: allows(policy.List), MayRead: allows(policy.Read), RootFollows: t.sudo}
	return sight, !at.told || !t.look.readsUnasked(n)
}

// bothNames gives a path below a location as the caller would name it, and as it resolves.
func bothNames(at files.Location, name string) []string {
	below := func(root string) string {
		if name == "" {
			return root
		}
		return strings.TrimSuffix(root, "/") + "/" + strings.TrimPrefix(name, "/")
	}
	return slices.Compact([]string{below(at.Named), below(at.Path)})
}

func (t *syncTask) dest(target *syncTarget, remote *files.Files, at files.Location) tree.Dest {
	d := tree.Dest{Files: remote, At: at, IsDir: strings.HasSuffix(t.Path, "/"), Delete: t.Delete, Undoable: t.undoable}
	if target.owner != nil {
		d.Owner = *target.owner
	}
	return d
}

func (t *syncTask) lookUpOwner(ctx context.Context, target *syncTarget) error {
	if t.Owner == "" || target.owner != nil {
		return nil
	}
	owner, err := t.look.gate.options.Files.On(target.node, false).LookUpOwner(ctx, t.Owner)
	if err == nil {
		target.owner = &owner
	}
	return err
}

// compare gives a target its rated plan.
func (t *syncTask) compare(ctx context.Context, target *syncTarget) error {
	remote := t.look.gate.options.Files.On(target.node, false)
	sight, hidden := t.sightOn(target.node, target.at)
	if t.look.readsUnasked(target.node) {
		err := t.lookUpOwner(ctx, target)
		if err != nil && !(target.unsettled && fault.Is(err, fault.NotFound)) { // an earlier step may add the owner
			return err
		}
	}
	d := t.dest(target, remote, target.at.Location)
	d.Hidden = hidden
	if !hidden && !t.sudo && !target.unsettled && d.At.Missing == 1 {
		if err := remote.CheckWritable(ctx, d.At); err != nil {
			return err
		}
	}
	plan, keeping, err := t.source.Compare(ctx, d, sight)
	if err != nil {
		return err
	}
	target.keeping = keeping
	target.plan, err = t.rate(plan, target)
	return err
}

// proposal describes the sync in the summary, and gathers its ratings.
func (p *syncProposal) proposal(look *Look) (*proposal, error) {
	proposed := &proposal{open: p}
	states := []string{p.source.Digest()}
	var leftOut []string
	for _, t := range p.targets {
		if t.leftOut != nil {
			leftOut = append(leftOut, t.node.ID)
			continue
		}
		risk := t.plan.rating
		if !p.acts && risk.Risk != policy.Blocked {
			risk = policy.Rating{Risk: policy.Safe, Reason: "changes nothing"}
		}
		proposed.ratings = append(proposed.ratings, rating{Rating: risk, node: t.node})
		states = append(states, fmt.Sprint(t.node.ID, " ", t.plan.key, " ", digest.Of(t.owner)))
		if !slices.Contains(look.summary.Paths, t.at.Path) {
			look.summary.Paths = append(look.summary.Paths, t.at.Path)
		}
	}
	proposed.states = []string{digest.Of(states)}
	if p.acts {
		proposed.ratings = p.source.addRatings(look, proposed.ratings)
	} else {
		look.summary.Sudo = false
		look.summary.Effect = policy.EffectRead.String()
	}
	facts, err := p.describe(p.targets)
	look.summary.Facts = append(look.summary.Facts, facts...)
	if leftOut != nil {
		look.summary.addFact("Left out after an error", strings.Join(leftOut, ", "))
	}
	return proposed, err
}
