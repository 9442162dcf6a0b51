package gate

import (
	"context"

	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
	"xops/transfer/change"
)

// An Account says on which node, and as whom, a file effect acts.
type Account struct {
	Node Node
	Sudo bool
}

// Done is what a file effect did. Each effect says which fields it sets.
type Done struct {
	change.Outcome // all set its Path
	ChangeID       string
	Page           Page
	Listing        []files.Entry
	Warning        string // what a change that succeeded could not keep; any effect may set it
}

func doneAt(path string) Done { return Done{Outcome: change.Outcome{Path: path}} }

// fileWork is what a file effect does at its places.
type fileWork struct {
	places []place
	// check refuses what cannot work. It is asked before approval if the places
	// may be told of, and always just before act.
	check func(at []files.Location) error
	act   func(ctx context.Context, remote *files.Files, at []files.Location) (Done, error)
}

// A fileProposal is fileWork whose places have been sighted.
type fileProposal struct {
	fileWork
	node      *sshx.Node
	sudo      bool
	sightings []sighting
	rating    policy.Rating
}

// proposeFiles rates work on its paths as they were given and as they resolve.
func (l *Look) proposeFiles(ctx context.Context, account Account, work fileWork) (*fileProposal, error) {
	l.summary.Sudo = account.Sudo
	n, err := l.target(account.Node)
	if err != nil {
		return nil, err
	}
	if account.Sudo {
		if err := command.CheckFileSudo(n); err != nil {
			return nil, err
		}
	}
	f := &fileProposal{fileWork: work, node: n, sudo: account.Sudo}
	for _, p := range work.places {
		s, err := l.sight(ctx, l.gate.options.Files.On(n, false), p, account.Sudo)
		if err != nil {
			return nil, err
		}
		f.sightings = append(f.sightings, s)
		f.rating = s.rating.Max(f.rating)
	}
	if at, told := f.locations(); told {
		if err := work.check(at); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// locations returns what was sighted, and whether all of it may be told.
func (f *fileProposal) locations() (at []files.Location, told bool) {
	told = true
	for _, s := range f.sightings {
		at = append(at, s.Location)
		told = told && s.told
	}
	return at, told
}

func (f *fileProposal) proposal() *proposal {
	return &proposal{ratings: []rating{{Rating: f.rating, node: f.node}}, open: f}
}

// proposeWork is all of propose for an effect that needs no further look.
func (l *Look) proposeWork(ctx context.Context, account Account, work fileWork) (*proposal, error) {
	f, err := l.proposeFiles(ctx, account, work)
	if err != nil {
		return nil, err
	}
	return f.proposal(), nil
}

// Apply carries out an admitted file effect, and writes its outcome to the log.
func (p *Permit) Apply(ctx context.Context) (done Done, err error) {
	if c, isChange := p.open.(*changeProposal); isChange && c.alone {
		return p.applyAlone(ctx)
	}
	f, err := spend[*fileProposal](p)
	if err != nil {
		return Done{}, err
	}
	ctx, cancel := p.snapshot.limited(ctx)
	defer cancel()
	err = errPanic // unless apply returns
	defer func() { p.finish(p.trail.closingLine(outcomeOf(err), err, done.Details)) }()
	var warnings []string
	remote := p.gate.options.Files.On(f.node, f.sudo).WithWarnings(func(warning string) { warnings = append(warnings, warning) })
	done, err = f.apply(ctx, remote, p)
	done.Warning = p.trail.mask.text(joinWarnings(warnings))
	return done, p.trail.mask.error(err)
}

func (f *fileProposal) apply(ctx context.Context, remote *files.Files, permit *Permit) (Done, error) {
	at, told := f.locations()
	if f.rating.Risk == policy.Safe && told && !f.sudo {
		return f.act(ctx, remote, at) // a read looks at its path again by itself
	}

	var changed []string
	for i, p := range f.places {
		if p.access.Changes() {
			changed = append(changed, at[i].Path)
		}
	}
	if changed != nil {
		unlock, err := remote.Lock(ctx, changed...)
		if err != nil {
			return Done{}, err
		}
		defer unlock()
	}

	// Approval may have taken long, so the work rests on a fresh look.
	for i, p := range f.places {
		now, err := p.resolve(ctx, remote)
		if err != nil {
			return Done{}, err
		}
		if now.Path != at[i].Path {
			return Done{}, p.exported().ErrLeadsElsewhere(now.Path, at[i].Path)
		}
		at[i] = now
	}
	if err := f.check(at); err != nil {
		return Done{}, err
	}
	if err := permit.checkCurrent(f.node); err != nil { // the wait for the lock may have been long too
		return Done{}, err
	}
	return f.act(ctx, remote, at)
}
