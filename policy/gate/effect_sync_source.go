package gate

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
	"xops/transfer/local"
	"xops/transfer/tree"
)

// A syncSource is the source of a sync, as far as it could be seen before approval.
type syncSource struct {
	*tree.Source // set by scan
	exclude      tree.Exclude

	local tree.Origin // unless it is on a node
	node  *sshx.Node
	at    sighting

	secrets syncNotes
	// refusal is set after approval if it has secrets that the form did not name.
	// The nodes are still compared, so that the next form lacks nothing.
	refusal error
}

// newSyncSource adds a source's node to the summary.
func (l *Look) newSyncSource(spec SyncSpec) (s *syncSource, err error) {
	s = new(syncSource)
	s.exclude, err = tree.ParseExclude(spec.Exclude)
	if err != nil {
		return nil, err
	}
	if spec.LocalPath != "" {
		roots := local.Roots{Dirs: l.snapshot.Limits.LocalRoots, Secret: l.IsSecret}
		s.local, err = tree.Local(roots, l.withholds, spec.LocalPath)
		return s, err
	}
	if slices.Contains(l.summary.Nodes, spec.From.id) {
		s.node = l.endpoint.Nodes.Get(spec.From.id)
		return s, nil
	}
	s.node, err = l.target(spec.From)
	return s, err
}

// withholds keeps on this machine what is protected, and hidden secrets such as .env
// and .ssh. Other secret names are common in a release, which would be broken without
// its token.js or cacert.pem. Those are named in the form, as a node's are.
func (l *Look) withholds(localPath string, isDir bool) bool {
	content := tree.ContentPath(localPath, isDir)
	isHidden := strings.HasPrefix(filepath.Base(localPath), ".")
	return l.snapshot.Rules.Protected(content) || isHidden && l.IsSecret(content)
}

func (t *syncTask) sourcePlace() place {
	return place{name: t.FromPath, access: policy.Read, follow: true}
}

func (t *syncTask) unpacked(origin tree.Origin) tree.Origin {
	if t.Unpack {
		return tree.Unpacked(origin)
	}
	return origin
}

func (t *syncTask) scan(ctx context.Context) (err error) {
	s := t.source
	origin := s.local
	if origin == nil {
		s.at, err = t.sight(ctx, s.node, t.sourcePlace())
		if err != nil {
			return err
		}
		seen := s.at.Location
		sight, hidden := t.sightOn(s.node, s.at)
		if hidden {
			seen = files.Location{Path: seen.Path}
		} else if err := seen.Exists(); err != nil {
			return err
		}
		origin = tree.OnNode(t.look.gate.options.Files.On(s.node, false), seen, sight)
	}
	s.Source, err = tree.Scan(ctx, t.unpacked(origin), s.exclude)
	if err != nil {
		return err
	}
	s.secrets = slices.Concat(t.secretsIn(s.Source), t.recall(nil))
	return nil
}

// secretsIn names the secret files of a source.
func (t *syncTask) secretsIn(source *tree.Source) (notes syncNotes) {
	s := t.source
	at := s.at.Location
	if s.local != nil {
		at = files.Location{Named: source.Path(), Path: source.Path()}
	}
	note := func(name string, isDir bool) {
		names := bothNames(at, tree.ContentPath(name, isDir))
		if slices.ContainsFunc(names, t.look.IsSecret) {
			notes = append(notes, syncNote{name: name, why: whySecret})
		}
	}
	if source.Hidden() || t.Unpack { // the root may be a file, and is no entry
		note("", false)
	}
	if source.Hidden() && notes == nil {
		note("", true)
	}
	for _, e := range source.Entries() {
		if !e.Mode.IsDir() || e.Closed || e.Name == "" && notes == nil {
			note(e.Name, e.Mode.IsDir())
		}
	}
	return notes
}

// addRatings rates the reading of the source. No setting lets a secret travel
// unasked: its copy may have a name under which anyone can read it.
func (s *syncSource) addRatings(look *Look, ratings []rating) []rating {
	if s.node != nil {
		ratings = append(ratings, rating{Rating: s.at.rating, node: s.node})
		look.summary.Paths = append(look.summary.Paths, s.at.Path)
	}
	if len(s.secrets) == 0 {
		return ratings
	}
	look.summary.needsPerson = true
	copies := policy.Rating{Risk: policy.Dangerous, Reason: "copies files that may hold secrets"}
	for i := range ratings {
		ratings[i].Rating = copies.Max(ratings[i].Rating)
	}
	return ratings
}

// confirmSource sees all of an admitted source, and fails unless it is the one that
// was approved. The caller closes the result.
func (t *syncTask) confirmSource(ctx context.Context, permit *Permit) (*tree.Source, error) {
	s := t.source
	if s.node != nil {
		if err := permit.checkCurrent(s.node); err != nil {
			return nil, err
		}
	}
	confirmed, err := t.confirmAs(ctx, false)
	if t.sudo && s.node != nil && fault.Is(err, fault.PermissionDenied) && command.CheckFileSudo(s.node) == nil {
		confirmed, err = t.confirmAs(ctx, true)
	}
	if err != nil || s.Seen() {
		return confirmed, err
	}
	if unnamed := s.secrets.lacking(t.secretsIn(confirmed)); unnamed != nil {
		s.refusal = t.askAgain(nil, unnamed)
	}
	return confirmed, nil
}

func (t *syncTask) confirmAs(ctx context.Context, root bool) (*tree.Source, error) {
	s := t.source
	origin := s.local
	if origin == nil {
		remote := t.look.gate.options.Files.On(s.node, root)
		now, err := resolveAsApproved(ctx, remote, t.sourcePlace(), s.at)
		if err != nil {
			return nil, err
		}
		origin = tree.OnNode(remote, now, nil)
	}
	return s.Confirm(ctx, t.unpacked(origin))
}

func resolveAsApproved(ctx context.Context, remote *files.Files, p place, approved sighting) (files.Location, error) {
	now, err := p.resolve(ctx, remote)
	if err == nil && now.Path != approved.Path {
		return now, fault.New(fault.PathChanged, "%q leads to %q, not to %q as approved, so nothing was done; "+
			"call again with the path you mean", p.name, now.Path, approved.Path)
	}
	return now, err
}
