package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/policy"
	"xops/policy/mask"
	"xops/sshx"
	"xops/sshx/command"
)

const (
	// MaxFleetNodes is the most nodes that one command takes.
	MaxFleetNodes = 1024

	readConcurrency   = 256
	changeConcurrency = 16
	// reachTimeout leaves a fleet's live nodes time to answer before a client gives up.
	reachTimeout = 30 * time.Second
	// lateAfter is how long an unasked read waits for one more node to show its shell.
	lateAfter = 500 * time.Millisecond
)

// Targets say where a command runs, in what order, and how its output is shown.
type Targets struct {
	Nodes []Node
	// Fleet gives a node that cannot be reached a failed result of its own.
	// Otherwise it fails the call.
	Fleet       bool
	Concurrency int           // 0 selects the default
	StopOnError bool          // start no more nodes after a failure
	Timeout     time.Duration // 0 selects the default
	Reveal      bool          // leave the output unmasked, which always needs approval
}

// A step is a command for one node, with its rating.
type step struct {
	command command.Command
	rating  rating
	effect  policy.Effect
	does    string        // the effect in an operator's words
	state   string        // what else the node showed that an approval depends on
	masker  *mask.Masker  // for its output; nil if that is not masked
	secrets []mask.Secret // that its variables hold
	doomed  error         // why it cannot work, which may be told only after approval

	searchedFile string // the one file that an inspection shows lines of, if any
}

// A member is one node of a fleet, and how far its step has been prepared.
type member struct {
	node    *sshx.Node
	step    step
	leftOut error // why no step could be prepared; then nothing runs here
	late    bool  // it has not answered yet, and is admitted only for a read that needs no approval
}

// A fleet takes one command to one node or many.
type fleet struct {
	targets  Targets
	look     *Look
	members  []member
	readOnly bool
	reveal   policy.Rating // the least that each step is rated, if the output is not masked
	prepare  func(context.Context, *sshx.Node) (step, error)
}

func (l *Look) newFleet(targets Targets) (*fleet, error) {
	if len(targets.Nodes) == 0 || len(targets.Nodes) > MaxFleetNodes {
		return nil, fault.New(fault.InvalidArguments, "that is %d nodes, and one call takes 1 to %d; split them over several calls",
			len(targets.Nodes), MaxFleetNodes)
	}
	f := &fleet{targets: targets, look: l}
	if targets.Reveal {
		f.reveal = l.reveal("the output is not masked")
	}
	seen := map[Node]bool{}
	for _, node := range targets.Nodes {
		if seen[node] { // two names of one node must not run it twice
			continue
		}
		seen[node] = true
		n, err := l.target(node)
		if err != nil {
			return nil, err
		}
		f.members = append(f.members, member{node: n, late: true})
	}
	return f, nil
}

// refused is the proposal for a command that is blocked whatever the shell. It
// is made without connecting, and opens nothing.
func (f *fleet) refused(blocked policy.Rating) *proposal {
	proposed := &proposal{}
	for _, m := range f.members {
		proposed.ratings = append(proposed.ratings, rating{Rating: blocked, node: m.node})
	}
	return proposed
}

// propose prepares and rates the step of each node.
func (f *fleet) propose(ctx context.Context) (*proposal, error) {
	caller := f.look.call.Caller
	// A full table is better found before an approval is spent.
	if err := f.look.gate.options.Jobs.CheckRoom(caller.owner(), f.look.snapshot.jobLimits(caller)); err != nil {
		return nil, err
	}
	f.prepareAll(ctx)

	proposed := &proposal{open: f}
	var shells, states, leftOut []string
	for _, m := range f.members {
		switch {
		case m.leftOut != nil && !f.targets.Fleet:
			return nil, m.leftOut
		case m.leftOut != nil:
			leftOut = append(leftOut, m.node.ID)
		case m.late:
			proposed.ratings = append(proposed.ratings, f.lateRating(m.node))
		default:
			proposed.ratings = append(proposed.ratings, m.step.rating)
			shells = append(shells, m.step.command.Shell.String())
			states = append(states, m.step.command.Shell.String()+"\x00"+m.step.state)
		}
	}
	proposed.states = []string{strings.Join(states, "\x00")}
	f.fillDefaults()
	f.describe()

	summary := &f.look.summary
	slices.Sort(shells)
	summary.Interpreter = strings.Join(slices.Compact(shells), ", ")
	if f.targets.Fleet && !f.readOnly {
		summary.addFact("Rollout", fmt.Sprintf("%d at a time, stopOnError %t", f.targets.Concurrency, f.targets.StopOnError))
	}
	if leftOut != nil {
		summary.addFact("Left out after an error", strings.Join(leftOut, ", "))
	}
	return proposed, nil
}

// lateRating is what a node is admitted for before it has answered.
func (f *fleet) lateRating(n *sshx.Node) rating {
	return rating{
		Rating: policy.Rating{Risk: policy.Safe, Reason: "only reads"},
		node:   n,
		spared: f.look.summary.Sudo && f.look.snapshot.Rules.SparesRootReads(n.ID),
	}
}

// prepareAll waits for every node, unless the call is a read that nobody will be
// asked about. Then a few silent nodes must not hold up the rest, and stay late.
func (f *fleet) prepareAll(ctx context.Context) {
	limit := f.look.snapshot.Limits.ToolTimeout
	if f.targets.Fleet {
		limit = reachTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	type answer struct {
		index int
		member
	}
	answers := make(chan answer, len(f.members))
	places := semaphore.NewWeighted(readConcurrency)
	unasked := true
	for index, m := range f.members {
		unasked = unasked && f.look.isUnaskedRead(f.lateRating(m.node))
		go func() {
			if places.Acquire(ctx, 1) == nil { // else preparing fails at once, and says why
				defer places.Release(1)
			}
			answers <- answer{index, f.prepareOne(ctx, m.node)}
		}()
	}

	anyRated := false
	for range f.members {
		var giveUp <-chan time.Time
		if unasked && anyRated {
			giveUp = time.After(lateAfter)
		}
		select {
		case a := <-answers:
			f.members[a.index] = a.member
			anyRated = anyRated || a.leftOut == nil
			unasked = unasked && (a.leftOut != nil || f.look.isUnaskedRead(a.step.rating))
		case <-giveUp:
			return
		}
	}
}

func (f *fleet) prepareOne(ctx context.Context, n *sshx.Node) (m member) {
	m = member{node: n, leftOut: fault.New(fault.InternalError, "nothing ran: preparing the command failed on a fault in XOps")}
	defer func() {
		if value := recover(); value != nil {
			panics.Recovered("preparing a command", value)
		}
	}()
	s, err := f.prepare(ctx, n)
	if err == nil {
		err = s.command.Check(n)
	}
	if err == nil && !f.targets.Reveal {
		s.masker, err = f.look.snapshot.masker(n)
	}
	s.rating.Rating = s.rating.Max(f.reveal)
	s.rating.node = n
	return member{node: n, step: s, leftOut: err}
}

// fillDefaults goes by whether the command can change anything.
func (f *fleet) fillDefaults() {
	f.readOnly = !slices.ContainsFunc(f.members, func(m member) bool {
		return m.leftOut == nil && !m.late && m.step.effect == policy.EffectChange
	})

	limits := f.look.snapshot.Limits
	timeout, concurrency := limits.JobTimeout, changeConcurrency
	if f.readOnly {
		timeout, concurrency = min(limits.ToolTimeout, limits.JobTimeout), readConcurrency
	}
	if f.targets.StopOnError {
		concurrency = 1
	}
	if f.targets.Timeout <= 0 {
		f.targets.Timeout = timeout
	}
	if f.targets.Concurrency <= 0 {
		f.targets.Concurrency = concurrency
	}
}
