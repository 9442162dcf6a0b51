package change

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

// A Reach says how far a preview may go with files that are Readable.
type Reach int

const (
	// Blind reads no file.
	Blind Reach = iota
	// Discreet reads them for the approver, and lets no error or rating tell the
	// caller what they hold.
	Discreet
	// Open reads them, and refuses a step that cannot work.
	Open
)

// A View is what a step's Preview works with.
type View struct {
	Files    *files.Files // of the login account
	At       []Sighting   // as the earlier steps will leave them
	Sudo     bool
	AfterRun bool // a command comes first, and may change what is there

	previewer *previewer
}

// Kept returns what the change that is being undone has kept.
func (v *View) Kept(sum string) ([]byte, error) { return v.previewer.Undoes.kept(sum) }

func (v *View) alone() bool { return v.previewer.plan.outlook.Alone }

func (v *View) masks() Masks { return v.previewer.plan.outlook.Masks }

// mayCheckRights reports whether the login account's rights at a place tell
// whether the step can work. A file tool leaves that to the node.
func (v *View) mayCheckRights(at Sighting) bool {
	return at.Told && !at.planned && !v.Sudo && !v.alone()
}

// A trace is what a step leaves at a path.
type trace struct {
	path    string
	info    *files.FileInfo // nil if nothing
	content []byte          // of a file; nil if it may not be told
	isNew   bool            // nothing is below it but what later steps put there
	opaque  bool            // nothing is known of the path, or of any below it
}

// A Previewing holds what the previews of one change share.
type Previewing struct {
	Engine *Engine
	Reach  Reach
	Undoes *Record // nil unless the change is an undo

	cachedBytes atomic.Int64
}

// A previewer takes one plan through its steps.
type previewer struct {
	*Previewing
	plan     *Plan
	contents map[string]fileRead // by path, as the node has them now
	traces   []trace
	owners   map[string]files.Access
	afterRun bool
}

// Preview fills in what each step of the plan will do. earlier, which may be nil, is
// what an earlier preview of the same steps has read on that node.
func (all *Previewing) Preview(ctx context.Context, plan *Plan, earlier Contents) error {
	p := &previewer{Previewing: all, plan: plan, owners: map[string]files.Access{}}
	release, err := p.readFiles(ctx, earlier)
	if err != nil {
		return err
	}
	defer release()
	for i := range plan.Steps {
		step := &plan.Steps[i]
		if err := p.preview(ctx, step); err != nil {
			return plan.inStep(i, err)
		}
		p.leave(step)
	}
	p.cacheSmallFiles()
	return nil
}

// inStep says in an error which step it is about, unless there is only a file tool's.
func (p *Plan) inStep(index int, err error) error {
	if p.outlook.Alone {
		return err
	}
	return Within(fmt.Sprintf("step %d", index+1), err)
}

// Within puts words before the message of an error, and keeps its code and effect.
func Within(where string, err error) error {
	if !fault.HasCode(err) {
		return fmt.Errorf("%s: %w", where, err)
	}
	code := fault.CodeOf(err)
	message := strings.TrimPrefix(err.Error(), code.String()+": ")
	return &fault.Error{Code: code, Effect: fault.EffectOf(err), Err: fmt.Errorf("%s: %s", where, message)}
}

func (p *previewer) preview(ctx context.Context, step *PlannedStep) (err error) {
	view := &View{Files: p.plan.outlook.Files, Sudo: p.plan.outlook.Sudo, AfterRun: p.afterRun, previewer: p}
	for i, seen := range step.At {
		at := p.afterEarlierSteps(seen)
		if at.Err != nil {
			return at.Err
		}
		if err := p.checkAwaited(ctx, step.Step, seen, at); err != nil {
			return err
		}
		step.At[i].planned = at.planned
		step.At[i].awaited = at.awaited
		view.At = append(view.At, at)
	}
	step.Preview, err = step.Step.Preview(ctx, view)
	if p.Reach == Discreet && (err != nil || step.Preview.Unmasked != nil) {
		for i := range view.At {
			view.At[i].Readable = false
			view.At[i].content = nil
		}
		step.Preview, err = step.Step.Preview(ctx, view)
	}
	if err != nil {
		return err
	}
	if step.Preview.expect != nil {
		step.Preview.Version = versionOf(step.Preview.expect)
	}
	return nil
}

// checkAwaited refuses a new name in a directory where the account may make none.
func (p *previewer) checkAwaited(ctx context.Context, step Step, seen, at Sighting) error {
	_, removes := step.(Remove)
	if !at.awaited || seen.Missing != 1 || removes || p.plan.outlook.Sudo {
		return nil
	}
	return p.plan.outlook.Files.CheckChangeable(ctx, seen.Location, files.Access{})
}

// afterEarlierSteps returns a place as its step will find it.
func (p *previewer) afterEarlierSteps(at Sighting) Sighting {
	at.Readable = at.Readable && p.Reach != Blind
	if at.Readable {
		at.content = p.contents[at.Path].content
	}
	for _, left := range p.traces {
		rest, isBelow := below(at.Path, left.path)
		switch {
		case !isBelow:
		case left.opaque:
			at = at.unknown()
		case rest == "":
			at.become(left.info, left.content, 1)
		case left.info == nil:
			at.become(nil, nil, strings.Count(rest, "/")+1)
		case left.isNew:
			at.become(nil, nil, strings.Count(rest, "/"))
		}
	}
	if p.afterRun && at.Told && at.Info == nil {
		awaited := at.Told && !at.planned
		at = at.unknown() // the command may make it, or its directory
		at.awaited = awaited
	}
	return at
}

func (s *Sighting) become(info *files.FileInfo, content []byte, missingIfAbsent int) {
	s.Location = files.Location{Named: s.Named, Path: s.Path, Info: info}
	if info == nil {
		s.Missing = missingIfAbsent
	}
	s.planned = true
	s.Err = nil
	s.content = nil
	if s.Readable {
		s.content = content
	}
}

func (s Sighting) unknown() Sighting {
	return Sighting{Location: files.Location{Named: s.Named, Path: s.Path}, Rating: s.Rating, Private: s.Private, planned: true}
}

// leave notes what a step does to the node, for the steps after it.
func (p *previewer) leave(step *PlannedStep) {
	preview := &step.Preview
	leaves := preview.leaves
	preview.leaves = nil // it may hold a large file
	_, isRun := step.Step.(Run)
	switch {
	case isRun:
		p.afterRun = true
	case preview.Unchanged:
	case leaves != nil:
		p.replaceTrace(*leaves)
	default:
		for i, place := range step.Step.Places() {
			if place.Access.Changes() {
				p.traces = append(p.traces, trace{path: step.At[i].Path, opaque: true})
			}
		}
	}
}

// replaceTrace lets go of the content that earlier steps left at the same path.
func (p *previewer) replaceTrace(next trace) {
	for i := range p.traces {
		if p.traces[i].path == next.path {
			p.traces[i].content = nil
		}
	}
	p.traces = append(p.traces, next)
}

// madeDirs notes directories that a step is about to make above its own path.
func (v *View) madeDirs(paths []string) {
	for _, name := range paths {
		v.previewer.traces = append(v.previewer.traces, trace{path: name, info: &files.FileInfo{Mode: fs.ModeDir}, isNew: true})
	}
}

// access turns a step's mode and owner into numbers. After a command, which may
// add the owner, one that is not known yet is left out, and known is false.
func (v *View) access(ctx context.Context, asked Permissions) (access files.Access, known bool, err error) {
	access, err = asked.lookUp(ctx, v.Files, v.previewer.owners)
	if v.AfterRun && fault.Is(err, fault.NotFound) {
		return files.Access{Mode: asked.Mode}, false, nil
	}
	return access, true, err
}

// Allot shares the room for old content among the steps, and marks as Lost those
// that get none. Like files on several nodes are kept once.
func Allot(plans []*Plan, limits Limits) {
	room := limits.room()
	counted := map[string]bool{}
	for _, plan := range plans {
		for i := range plan.Steps {
			preview := &plan.Steps[i].Preview
			key := preview.contentDigest()
			switch {
			case preview.Lost != "" || preview.Unchanged || counted[key]:
			case preview.Keep > room:
				preview.Lost = fmt.Sprintf("what it replaces is too large to keep, since one change keeps %s in all", sizeText(limits.room()))
			default:
				room -= preview.Keep
				counted[key] = key != ""
			}
		}
	}
}

func (p Preview) contentDigest() string {
	if len(p.expect) == 0 {
		return p.KeepKey
	}
	return p.expect[0].SHA256
}

func sizeText(bytes int64) string {
	if bytes%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d bytes", bytes)
}

const lostAsUnreadable = "the account cannot read what it replaces, so that cannot be kept"

func lostAsTooLarge(size int64) string {
	return fmt.Sprintf("the file has %d bytes, and one over %d MiB is too large to keep", size, MaxKeptFile>>20)
}

// planKeeping says in the preview whether what is at a place can be kept.
func (p *Preview) planKeeping(at Sighting, now State) {
	switch {
	case !at.Told:
		p.Unseen = true
	case now.Kind == Special:
		p.Lost = "a device, pipe or socket cannot be kept"
	case now.Kind == File && now.size() > MaxKeptFile:
		p.Lost = lostAsTooLarge(now.size())
	default:
		p.Keep = now.size()
	}
}
