package gate

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/files"
	"xops/sshx/files/edit"
)

const (
	// maxEditBytes bounds one file, and also all files that are in memory at once.
	maxEditBytes = 32 << 20
	// maxKeptBytes is the size up to which a file is kept while its edit waits
	// for approval, which spares reading it again.
	maxKeptBytes = 64 << 10
)

// EditFile is the effect of replacing the one occurrence of a text in a file.
// It sets Done.Line, Done.Size and Done.SHA256.
type EditFile struct {
	Account
	Path, OldText, NewText string
	ExpectedSHA256         string // if set, what the file must have
	InPlace                bool
}

// A pendingEdit is an EditFile, and what was seen of its file before approval.
type pendingEdit struct {
	EditFile
	gate  *Gate
	node  *sshx.Node
	mode  fs.FileMode // tells a private file, which must stay so
	masks changeMasks

	// version names the file as the approver saw it: by its digest if it was
	// read, else by its size and time. It is empty if nobody is asked.
	version string
	peeked  bool
	kept    []byte // its content then, if that is small
}

// A foundEdit is an edit as it applies to one version of its file.
type foundEdit struct {
	edit.Change
	file     maskedFile
	before   string   // the digest of that version
	unmasked []string // the masks that it takes off
}

// An editPreview is what the approver is told of an edit.
type editPreview struct {
	action, diff string
	unmasked     []string
}

func (e EditFile) propose(ctx context.Context, look *Look) (*proposal, error) {
	if e.OldText == "" || e.OldText == e.NewText {
		return nil, fault.New(fault.InvalidArguments, "oldText must not be empty or equal to newText")
	}
	pending := &pendingEdit{EditFile: e, gate: look.gate}
	f, err := look.proposeFiles(ctx, e.Account, fileWork{
		places: []place{{name: e.Path, access: policy.Write, follow: true}},
		check:  func(at []files.Location) error { return at[0].Regular() },
		act:    pending.apply,
	})
	if err != nil {
		return nil, err
	}
	pending.node = f.node
	pending.masks, err = look.newChangeMasks(f.node, e.OldText, e.NewText)
	if err != nil {
		return nil, err
	}
	file := f.sightings[0].Location
	pending.mode = look.newFileMode(file)
	// Whether an edit matches gives content away, so it is rated as a read too.
	f.rating = f.rating.Max(look.snapshot.Rules.RatePath(policy.Read, file.Named, file.Path))

	preview, err := pending.preview(ctx, look, f)
	if err != nil {
		return nil, err
	}
	if !look.mustNotLearn(f) { // the rating would tell that oldText matches
		f.rating = f.rating.Max(pending.masks.announce(look, preview.unmasked))
	}
	look.summary.Facts = append(look.summary.Facts,
		Fact{Label: "Action", Value: preview.action + inPlaceWarning(e.InPlace), ofState: true},
		Fact{Label: "Diff", Value: preview.diff, Content: true, ofState: true})

	proposed := f.proposal()
	exact := digest.Of(digest.SumString(e.OldText), digest.SumString(e.NewText), e.ExpectedSHA256, e.InPlace)
	for _, version := range look.gate.edits.versions(f.node, file.Path, pending.version) {
		proposed.states = append(proposed.states, exact+version)
	}
	if look.decideOne(proposed.ratings[0]) == policy.Allow && !e.Sudo {
		pending.version = ""
	}
	return proposed, nil
}

// mayPeek reports whether a file may be read before approval, which is so only
// if reading it outright would need none.
func (l *Look) mayPeek(f *fileProposal) bool { return l.mayRead(f.node, f.sightings[0]) }

func (l *Look) mayRead(n *sshx.Node, file sighting) bool {
	read := l.snapshot.Rules.RatePath(policy.Read, file.Named, file.Path)
	return file.told && l.decideOne(rating{Rating: read, node: n}) == policy.Allow
}

// mustNotLearn reports whether the caller can neither read files nor approve
// this change. Such a caller must not learn what a file holds by guessing.
func (l *Look) mustNotLearn(f *fileProposal) bool {
	decision := l.decideOne(rating{Rating: f.rating, node: f.node})
	return !l.endpoint.Offers(ToolPrefix+"read_file") && decision != policy.Allow && decision != policy.Ask
}

// preview describes the edit from its file if that may be read, and otherwise
// from the caller's two texts.
func (p *pendingEdit) preview(ctx context.Context, look *Look, f *fileProposal) (editPreview, error) {
	file := f.sightings[0].Location
	if look.mayPeek(f) {
		preview, err := p.peek(ctx, file)
		onlyRootMayRead := p.Sudo && fault.Is(err, fault.PermissionDenied)
		if err == nil || !onlyRootMayRead && !look.mustNotLearn(f) {
			return preview, err
		}
	}
	p.version = infoVersion(file)
	// That version may come from an edit of ours which has yet to enter the history.
	unlock, err := p.gate.edits.lock(ctx, p.node, file.Path)
	if err != nil {
		return editPreview{}, err
	}
	unlock()
	return editPreview{action: "edit the file", diff: edit.Diff(p.OldText, p.NewText)}, nil
}

// peek finds the change in the file, and describes it with the lines around it.
// What the caller wrote is shown as it is, since a mask could hide what it does.
func (p *pendingEdit) peek(ctx context.Context, file files.Location) (preview editPreview, err error) {
	err = p.gate.withContent(ctx, p.gate.options.Files.On(p.node, false), file, func(content files.Chunk) error {
		found, err := p.find(file, content)
		if err != nil {
			return err
		}
		preview = editPreview{
			action:   fmt.Sprintf("edit the file (sha256 %s) at line %d", found.before, found.Line()),
			diff:     found.Diff(found.file.show, p.NewText),
			unmasked: found.unmasked,
		}
		p.version = found.before
		p.peeked = true
		if len(content.Data) <= maxKeptBytes {
			p.kept = content.Data
		}
		return nil
	})
	return preview, err
}

func (p *pendingEdit) find(file files.Location, content files.Chunk) (foundEdit, error) {
	if !content.EOF {
		return foundEdit{}, fault.New(fault.TooLarge,
			"%q is over the %d MiB that can be edited; use a command", file.Path, maxEditBytes>>20)
	}
	sum := digest.Sum(content.Data)
	if p.ExpectedSHA256 != "" && !strings.EqualFold(p.ExpectedSHA256, sum) {
		return foundEdit{}, fault.New(fault.FileChanged,
			"%q has sha256 %s, not the expected one; read it again", file.Path, sum)
	}
	masked := p.open(file.Path, content.Data)
	oldText, err := masked.resolve(p.OldText)
	if err != nil {
		return foundEdit{}, err
	}
	newText, err := masked.resolve(p.NewText)
	if err != nil {
		return foundEdit{}, err
	}
	change, err := edit.Find(file.Path, content.Data, masked.hidden(), oldText, newText)
	if err != nil {
		return foundEdit{}, err
	}
	unmasked := masked.unmaskedBy(change.Replaced(), p.NewText, change.Apply)
	return foundEdit{Change: change, file: masked, before: sum, unmasked: unmasked}, nil
}

// open searches all of a file for secrets, unless it is large and the edit has
// no mask and only one place where it could match.
func (p *pendingEdit) open(name string, content []byte) maskedFile {
	if len(content) > maxSearchedBytes && !holdsMask(p.OldText) && !holdsMask(p.NewText) {
		if change, err := edit.Find(name, content, nil, p.OldText, p.NewText); err == nil {
			return p.masks.openAround(name, content, change.Replaced())
		}
	}
	return p.masks.open(name, content)
}

// apply runs under the file's lock.
func (p *pendingEdit) apply(ctx context.Context, remote *files.Files, at []files.Location) (done Done, err error) {
	file := at[0]
	if p.kept != nil {
		done, err = p.write(ctx, remote, file, files.Chunk{Data: p.kept, EOF: true})
		if !fault.Is(err, fault.FileChanged) || fault.EffectOf(err) != fault.NoEffect {
			return done, err
		}
		// Nothing was written. What came between may have been an edit of ours.
	}
	err = p.gate.withContent(ctx, remote, file, func(content files.Chunk) (err error) {
		if !p.stillApproved(file, content.Data) {
			return files.ErrChanged(file.Path)
		}
		done, err = p.write(ctx, remote, file, content)
		return err
	})
	return done, err
}

// stillApproved reports whether the file is the one that the approver saw, but
// for other edits that this gateway has made to it.
func (p *pendingEdit) stillApproved(file files.Location, content []byte) bool {
	now := infoVersion(file)
	if p.peeked {
		now = digest.Sum(content)
	}
	return p.version == "" || slices.Contains(p.gate.edits.versions(p.node, file.Path, now), p.version)
}

func (p *pendingEdit) write(ctx context.Context, remote *files.Files, file files.Location, content files.Chunk) (Done, error) {
	found, err := p.find(file, content)
	if err != nil {
		return Done{}, err
	}
	if err := p.masks.checkAnnounced(file.Path, found.unmasked); err != nil {
		return Done{}, err
	}
	changed := found.Apply()
	done := Done{Path: file.Path, Line: found.Line(), Size: len(changed), SHA256: digest.Sum(changed)}
	done.details = "sha256 from " + found.before + " to " + done.SHA256

	// Another call can see the new version before Write returns, and must find it
	// in the history. Its digest is known now; for its size and time that call waits.
	p.gate.edits.add(p.node, file.Path, found.before, done.SHA256)
	unlock, err := p.gate.edits.lock(ctx, p.node, file.Path)
	if err != nil {
		return Done{}, err
	}
	defer unlock()
	options := files.WriteOptions{InPlace: p.InPlace, Mode: p.mode, Expect: content.Data}
	if err := remote.Write(ctx, file, changed, options); err != nil {
		return done, err
	}
	if !p.peeked {
		if now, err := remote.Resolve(ctx, file.Path, false); err == nil {
			p.gate.edits.add(p.node, file.Path, infoVersion(file), infoVersion(now))
		}
	}
	return done, nil
}

// infoVersion names the state of a file that may not be read. It is empty if
// the account cannot even see the file.
func infoVersion(file files.Location) string {
	if file.Info == nil {
		return ""
	}
	return digest.Of(file.Info)
}

// withContent lends use the first maxEditBytes of a file. Calls wait for each
// other, so that memory does not grow with their number.
func (g *Gate) withContent(ctx context.Context, remote *files.Files, file files.Location, use func(files.Chunk) error) error {
	weight := min(file.Info.Size, maxEditBytes)
	if weight > maxKeptBytes { // a small file need not queue behind large ones
		if g.fileContent.Acquire(ctx, weight) != nil {
			return context.Cause(ctx)
		}
		defer g.fileContent.Release(weight)
	}
	content, err := remote.Read(ctx, file, 0, maxEditBytes)
	if err != nil {
		return err
	}
	return use(content)
}
