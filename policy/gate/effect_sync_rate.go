package gate

import (
	"slices"
	"strings"
	"sync"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
	"xops/transfer/tree"
)

const (
	// maxSyncChanges bounds the plans of one call. Nodes that need the same share one.
	maxSyncChanges = 300_000

	maxRecalledSize = 4 << 20 // bytes of notes that wait for a second approval
)

// Why a path is named in a form.
const (
	whySecret  = "may hold secrets, or is protected"
	whySystem  = "a system path"
	whyBlocked = "blocked"
	whyDeleted = "deleted"
)

// A syncNote is a path that the approver must be told of by name.
type syncNote struct {
	name   string // below the root
	why    string
	rating policy.Rating
}

type syncNotes []syncNote

// lacking returns those of others that are not among the notes. Where the root
// itself is named as secret or as a system path, so is all below it.
func (notes syncNotes) lacking(others syncNotes) (lacking syncNotes) {
	named := map[[2]string]bool{}
	for _, note := range notes {
		named[[2]string{note.name, note.why}] = true
	}
	for _, note := range others {
		inherited := (note.why == whySecret || note.why == whySystem) && named[[2]string{"", note.why}]
		if !inherited && !named[[2]string{note.name, note.why}] {
			lacking = append(lacking, note)
		}
	}
	return lacking
}

// A syncPlan is a plan with its rating. Nodes that need the same share one.
type syncPlan struct {
	*tree.Plan
	key    string
	at     files.Location // only its names count
	rating policy.Rating
	notes  syncNotes // sensitive paths, and the deletions that an earlier approval brought to light
	rated  sync.Once
}

// rate rates every path of a plan.
func (t *syncTask) rate(plan *tree.Plan, target *syncTarget) (*syncPlan, error) {
	recalled := t.recall(target)
	at := files.Location{Named: target.at.Named, Path: target.at.Path}
	key := digest.Of(at.Named, at.Path, plan.Digest(), plan.Counts, recalled.lines(""))
	shared, err := t.share(&syncPlan{Plan: plan, key: key, at: at})
	if err != nil {
		return nil, err
	}
	shared.rated.Do(func() {
		shared.rating = target.at.rating
		shared.notes = slices.Concat(t.rootNotes(shared), recalled)
		risk, notes := t.rateChanges(at, plan.Changes)
		shared.rating = shared.rating.Max(risk)
		shared.notes = append(shared.notes, notes...)
		for _, note := range shared.notes {
			shared.rating = shared.rating.Max(note.rating)
		}
	})
	return shared, nil
}

func (t *syncTask) share(plan *syncPlan) (*syncPlan, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.plans[plan.key] != nil {
		return t.plans[plan.key], nil
	}
	if t.changes+len(plan.Changes) > maxSyncChanges {
		return nil, fault.New(fault.TooLarge, "the nodes differ from each other, and need over %d changes in all; "+
			"take fewer at a time", maxSyncChanges)
	}
	t.changes += len(plan.Changes)
	t.plans[plan.key] = plan
	return plan, nil
}

// rootNotes hold for all below the root. What could not be listed is rated as a whole tree.
func (t *syncTask) rootNotes(plan *syncPlan) syncNotes {
	if plan.Empty() {
		return nil
	}
	_, notes := t.rateChange(plan.at, tree.Change{Kind: tree.Unseen, IsDir: !t.source.IsFile()})
	if blocked, is := t.blockedAt(plan.at.Named, plan.at.Path); is {
		notes = append(notes, syncNote{why: whyBlocked, rating: blocked})
	}
	for _, name := range plan.Unlisted {
		whole := t.look.snapshot.Rules.RatePath(policy.WriteTree, bothNames(plan.at, name)...)
		if t.Delete {
			whole = whole.Max(t.look.snapshot.Rules.RatePath(policy.Remove, bothNames(plan.at, name)...))
		}
		notes = append(notes, syncNote{name: name, why: t.whyUnlisted(), rating: whole})
	}
	if t.source.Hidden() { // it may be one file
		_, asFile := t.rateChange(plan.at, tree.Change{Kind: tree.Unseen})
		notes = append(notes, asFile...)
	}
	return notes
}

func (t *syncTask) whyUnlisted() string {
	const why = "could not be compared before approval, so anything in it may be added or replaced"
	if t.Delete {
		return why + "; deletions there are named in a second form"
	}
	return why
}

// rateChanges shares a long list among the processors.
func (t *syncTask) rateChanges(at files.Location, changes []tree.Change) (risk policy.Rating, notes syncNotes) {
	const longList = 2000
	if len(changes) > longList {
		var laterRisk policy.Rating
		var laterNotes syncNotes
		var later sync.WaitGroup
		later.Go(func() { laterRisk, laterNotes = t.rateChanges(at, changes[len(changes)/2:]) })
		risk, notes = t.rateChanges(at, changes[:len(changes)/2])
		later.Wait()
		return risk.Max(laterRisk), append(notes, laterNotes...)
	}
	for _, change := range changes {
		ownRisk, ownNotes := t.rateChange(at, change)
		risk = risk.Max(ownRisk)
		notes = append(notes, ownNotes...)
	}
	return risk, notes
}

func (t *syncTask) rateChange(at files.Location, change tree.Change) (risk policy.Rating, notes syncNotes) {
	rules := t.look.snapshot.Rules
	names := bothNames(at, change.Name)
	access := policy.Write
	if change.Kind == tree.Delete {
		access = policy.RemoveFile
	}
	risk = rules.RatePath(access, names...)
	note := func(why string, rating policy.Rating) {
		notes = append(notes, syncNote{name: change.Name, why: why, rating: rating})
	}
	isSecret := slices.ContainsFunc(bothNames(at, tree.ContentPath(change.Name, change.IsDir)), rules.Secret)
	switch {
	case risk.Risk == policy.Blocked:
		note(whyBlocked, risk)
	case isSecret:
		note(whySecret, risk.Max(policy.Rating{Risk: policy.Dangerous, Reason: "changes a path that may hold secrets"}))
	case risk.Risk == policy.Dangerous:
		note(whySystem, risk)
	}
	switch {
	case change.SetsID:
		note(change.Remark, policy.Rating{Risk: policy.Dangerous, Reason: "installs a set-ID program"})
	case change.Remark != "":
		note(change.Remark, risk)
	}
	if change.Kind == tree.Delete && change.IsDir {
		risk = risk.Max(rules.RatePath(policy.Remove, names...))
	}
	return risk, notes
}

// admit holds what is about to be done to what was approved. Where nothing could
// be seen before, that is anything but a deletion or a sensitive path.
func (t *syncTask) admit(target *syncTarget, fresh *tree.Plan) error {
	approved := target.plan
	var found syncNotes
	for _, change := range fresh.Changes {
		if approved.Lists(change) {
			continue
		}
		if !approved.Hides(change.Name) && !target.unsettled {
			return fault.New(fault.FileChanged, "%q has changed since the sync was approved, so nothing was done; call again",
				target.at.Path+change.Name)
		}
		risk, notes := t.rateChange(approved.at, change)
		found = append(found, notes...)
		if change.Kind == tree.Delete {
			found = append(found, syncNote{name: change.Name, why: whyDeleted, rating: risk})
		}
	}
	if unnamed := approved.notes.lacking(found); unnamed != nil {
		return t.askAgain(target, unnamed)
	}
	return t.source.refusal
}

// askAgain has the next form for this sync name what only an approval could bring
// to light. A nil target stands for the source.
func (t *syncTask) askAgain(target *syncTarget, unnamed syncNotes) error {
	t.look.gate.syncs.remember(t.memoryKey(target), unnamed)
	return fault.New(fault.PathChanged, "nothing was done: where XOps could not look before approval, it has found paths "+
		"that the form did not name, such as %q (%s); repeat this call, and its form names them",
		strings.TrimPrefix(unnamed[0].name, "/"), unnamed[0].why)
}

// recall returns what askAgain has kept. That is for a form, and not for the caller of a dry run.
func (t *syncTask) recall(target *syncTarget) syncNotes {
	if t.dryRun {
		return nil
	}
	return t.look.gate.syncs.recall(t.memoryKey(target))
}

func (t *syncTask) memoryKey(target *syncTarget) string {
	var where string
	if target != nil {
		where = target.node.Digest() + target.at.Path
	}
	return digest.Of(t.look.call.Caller.Key(), t.SyncSpec, t.From.id, t.sudo, where)
}

// syncMemory is what a process keeps of syncs between calls. To lose it costs
// another approval.
type syncMemory struct {
	mu        sync.Mutex
	notes     map[string]syncNotes
	noteBytes int
}

func (m *syncMemory) remember(key string, notes syncNotes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.notes == nil || m.noteBytes > maxRecalledSize {
		m.notes = map[string]syncNotes{}
		m.noteBytes = 0
	}
	m.notes[key] = slices.Concat(m.notes[key], notes)
	for _, note := range notes {
		m.noteBytes += len(key) + len(note.name) + len(note.rating.Reason)
	}
}

func (m *syncMemory) recall(key string) syncNotes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.notes[key]
}

func (m *syncMemory) forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.notes, key)
}
