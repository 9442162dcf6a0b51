package gate

import (
	"context"
	"fmt"
	"time"
	"unicode/utf8"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/files"
)

// Upload is the effect of putting one file of the caller's on a node. Its permit
// is used with [Permit.Transfer].
type Upload struct {
	Node      Node
	Path      string
	Size      int64
	Overwrite bool
	Mode      string // octal, KeepMode, or empty for 0600

	// The content is named by its digest, or else by a file on this machine.
	SHA256        string
	LocalPath     string
	LocalModified time.Time

	// Check may refuse for reasons that the gate does not know, such as a limit.
	Check func(TransferTerms) error
}

// Download is the effect of giving the caller one file of a node. Its permit is
// used with [Permit.Transfer].
type Download struct {
	Node Node
	Path string

	// These are for a file that is saved on this machine.
	LocalPath      string
	OverwriteLocal bool

	Check func(TransferTerms) error // as for an Upload
}

// RepeatedTransfer is the effect of asking again for a transfer that was admitted
// before. It has no rating, so its permit opens no node: see [Permit.Repeat].
type RepeatedTransfer struct{ ID string }

func (e RepeatedTransfer) propose(_ context.Context, look *Look) (*proposal, error) {
	look.summary.addFact("Repeats transfer", e.ID)
	look.summary.Risk = policy.Safe
	return &proposal{open: e}, nil
}

// TransferTerms say what a transfer moves, and where.
type TransferTerms struct {
	Upload        bool
	NodeID        string
	Machine       string // as sshx.Node has these two
	TargetID      string
	RequestedPath string
	Path          string // with its directory resolved
	Size          int64
	SHA256        string    // of an upload, if it was declared
	Overwrite     bool      // for an upload
	ModTime       time.Time // of a download's source

	Access   files.Access    // of an upload, where that is not mode 0600 and the account's own
	Replaces *files.FileInfo // the file that Access was taken from, if any
}

// A transferProposal is an Upload or a Download whose path has been sighted.
type transferProposal struct {
	terms    TransferTerms
	node     *sshx.Node
	sighting sighting
	check    func(TransferTerms) error
	opened   bool          // a download's source is known to be readable
	searched *files.Source // the version of a download's source that was searched for secrets, if any
}

func (e Upload) propose(ctx context.Context, look *Look) (*proposal, error) {
	access, err := parseUploadMode(e.Mode)
	if err != nil {
		return nil, err
	}
	look.summary.addFact("Overwrite", overwriteFact(e.Overwrite))
	if e.LocalPath == "" {
		look.summary.addFact("Content", fmt.Sprintf("%d bytes, sha256 %s", e.Size, e.SHA256))
	} else {
		// With its size and time in the approval, a file that changes needs a new one.
		modified := e.LocalModified.UTC().Format(time.RFC3339Nano)
		look.summary.addFact("From local file", fmt.Sprintf("%s (%d bytes, modified %s)", e.LocalPath, e.Size, modified))
	}
	t := &transferProposal{
		terms: TransferTerms{Upload: true, Size: e.Size, SHA256: e.SHA256, Overwrite: e.Overwrite, Access: access},
		check: e.Check,
	}
	if err := t.sight(ctx, look, e.Node, place{name: e.Path, access: policy.Write}); err != nil {
		return nil, err
	}
	risk, err := t.settleAccess(ctx, look, e.Mode == KeepMode)
	if err != nil {
		return nil, err
	}
	return t.proposal(t.sighting.rating.Max(risk)), nil
}

func (e Download) propose(ctx context.Context, look *Look) (*proposal, error) {
	if e.LocalPath != "" {
		look.summary.addFact("To local file", e.LocalPath)
		look.summary.addFact("Overwrite", overwriteFact(e.OverwriteLocal))
		look.summary.addFact("Mode", files.ModeText(defaultUploadMode))
	}
	t := &transferProposal{check: e.Check}
	if err := t.sight(ctx, look, e.Node, place{name: e.Path, access: policy.Read}); err != nil {
		return nil, err
	}
	risk, err := t.rateSource(ctx, look)
	if err != nil {
		return nil, err
	}
	risk = t.sighting.rating.Max(risk)
	if e.LocalPath != "" {
		risk = risk.Max(look.snapshot.Rules.RatePath(policy.Write, e.LocalPath))
	}
	return t.proposal(risk), nil
}

// rateSource rates a small source by the secrets in it, since a transfer masks
// nothing, and refuses one that cannot be opened. It opens only a file that
// could be read unasked: any other asks anyway.
func (t *transferProposal) rateSource(ctx context.Context, look *Look) (policy.Rating, error) {
	if !look.mayRead(t.node, t.sighting) {
		return policy.Rating{}, nil
	}
	masker, err := look.snapshot.masker(t.node)
	if err != nil {
		return policy.Rating{}, err
	}
	file := t.sighting.Location
	remote := look.gate.options.Files.On(t.node, false)
	t.opened = true
	if masker == nil || t.terms.Size == 0 || t.terms.Size > maxSearchedBytes {
		return policy.Rating{}, remote.CheckReadable(ctx, file)
	}
	content, err := remote.Read(ctx, file, 0, t.terms.Size)
	if err != nil {
		return policy.Rating{}, err
	}
	t.searched = new(files.SampleOf(file, content.Data))
	if len(findSecrets(masker, file.Path, content.Data, 0)) == 0 {
		return policy.Rating{}, nil
	}
	return look.reveal("the file holds secrets, and a download masks nothing"), nil
}

func overwriteFact(overwrite bool) string {
	if overwrite {
		return "YES: an existing file is replaced"
	}
	return "no"
}

// IsSecret reports whether a path on this machine is secret or protected.
func (l *Look) IsSecret(localPath string) bool { return l.snapshot.Rules.Secret(localPath) }

// sight completes the terms from what is at the place. If that may be told, it
// refuses what is bound to fail, so that nobody is asked to approve it.
func (t *transferProposal) sight(ctx context.Context, look *Look, node Node, p place) error {
	n, err := look.target(node)
	if err != nil {
		return err
	}
	remote := look.gate.options.Files.On(n, false)
	seen, err := look.sight(ctx, remote, p, false)
	if err != nil {
		return err
	}
	t.node = n
	t.sighting = seen
	t.terms.NodeID = n.ID
	t.terms.Machine = n.Machine()
	t.terms.TargetID = n.TargetID()
	t.terms.RequestedPath = p.name
	t.terms.Path = seen.Path
	if !t.terms.Upload && seen.Regular() == nil {
		t.terms.Size = seen.Info.Size
		t.terms.ModTime = seen.Info.ModTime
	}
	if !seen.told {
		return nil
	}
	return t.checkFeasible(ctx, remote)
}

func (t *transferProposal) proposal(risk policy.Rating) *proposal {
	return &proposal{ratings: []rating{{Rating: risk, node: t.node}}, open: t}
}

// checkAdmitted makes the checks that had to wait for approval.
func (t *transferProposal) checkAdmitted(ctx context.Context, remote *files.Files) error {
	if !t.sighting.told {
		if err := t.checkFeasible(ctx, remote); err != nil {
			return err
		}
	}
	if t.terms.Upload || t.opened {
		return nil
	}
	return remote.CheckReadable(ctx, t.sighting.Location)
}

// checkFeasible refuses a transfer that is bound to fail. It changes nothing.
func (t *transferProposal) checkFeasible(ctx context.Context, remote *files.Files) error {
	at := t.sighting.Location
	if t.sighting.barred != nil {
		return t.sighting.barred
	}
	if !utf8.ValidString(at.Path) { // a record could not hold it
		return fault.New(fault.InvalidPath,
			"remotePath resolves to %q, which is not UTF-8; use another directory", at.Path)
	}
	// This comes first, since a lock explains more than the file that its upload left.
	if t.check != nil {
		if err := t.check(t.terms); err != nil {
			return err
		}
	}
	if !t.terms.Upload {
		return at.Regular()
	}
	if err := t.terms.checkDestination(at); err != nil {
		return err
	}
	if t.terms.Overwrite {
		if err := remote.CanReplace(ctx); err != nil {
			return err
		}
	}
	return remote.CheckWritable(ctx, at)
}

// checkDestination refuses what an upload may not take the place of.
func (t TransferTerms) checkDestination(at files.Location) error {
	if at.Info == nil {
		return at.HasParent()
	}
	if err := at.Regular(); err != nil {
		return err
	}
	if !t.Overwrite {
		return files.ErrExists(t.Path)
	}
	return nil
}
