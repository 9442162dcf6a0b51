package gate

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"xops/policy"
	"xops/sshx"
	"xops/sshx/files"
	"xops/transfer/change"
)

// maxClimbs bounds the ".." in a path whose every step is rated.
const maxClimbs = 16

// A place is a path that an effect names, and what the effect does there.
type place struct {
	name   string
	access policy.Access
	follow bool // a link as the last name
}

// A sighting is what was found at a place before approval.
type sighting struct {
	files.Location
	rating policy.Rating
	// told says that the node answered, and that the caller may learn the answer
	// unasked. Otherwise not even the path's existence may show before approval.
	told bool
	// barred is why the node showed nothing there, if that may not be told.
	barred error
}

// sight resolves and rates a place, and adds it to the summary. remote is the
// login account's, so nothing runs as root before approval. With asRoot, what
// bars that account is no reason to refuse.
func (l *Look) sight(ctx context.Context, remote *files.Files, p place, asRoot bool) (sighting, error) {
	if err := files.CheckPath(p.name); err != nil {
		return sighting{}, err
	}
	l.summary.Paths = append(l.summary.Paths, p.name)
	if blocked, is := blockedAsNamed(l.snapshot.Rules, p.exported()); is {
		return sighting{Location: files.Location{Named: p.name, Path: path.Clean(p.name)}, rating: blocked}, nil
	}
	found, err := p.resolve(ctx, remote)
	s := l.ratePlace(p.exported(), found, err, asRoot)
	if s.Err != nil {
		return sighting{}, s.Err
	}
	l.summary.Paths = slices.Compact(append(l.summary.Paths, found.Path))
	return sighting{Location: found, rating: s.Rating, told: s.Told, barred: err}, nil
}

// blockedAsNamed is true of a place about which no node need be asked.
func blockedAsNamed(rules *policy.Rules, p change.Place) (policy.Rating, bool) {
	named := rules.RatePath(p.Access, p.Name)
	return named, named.Risk == policy.Blocked && path.IsAbs(p.Name) && p.Inside == ""
}

// ratePlace rates a place as it was named and as it resolved, with the error of that.
func (l *Look) ratePlace(p change.Place, found files.Location, err error, asRoot bool) change.Sighting {
	sight := l.rateSight(found.Named, found.Path)
	guarded := sight.Risk != policy.Safe
	s := change.Sighting{Location: found, Told: err == nil && !guarded}
	if err != nil && !(found.Answered(err) && (guarded || asRoot)) {
		s.Err = err
	}
	access := p.Access
	s.RatedAsFile = access == policy.Remove && s.Told && s.Info != nil && !s.IsDir()
	if s.RatedAsFile {
		access = policy.RemoveFile
	}
	s.Rating = l.snapshot.Rules.RatePath(access, found.Named, found.Path).Max(sight)
	if guarded {
		s.Rating = l.withoutTarget(s.Rating, access, found.Named)
	}
	return s
}

// withoutTarget rewords a rating that is due to where a guarded name leads. The
// reason goes to the caller, who may not learn that unasked; the form shows it.
func (l *Look) withoutTarget(r policy.Rating, access policy.Access, named string) policy.Rating {
	sight := l.rateSight(named, named)
	byName := l.snapshot.Rules.RatePath(access, named).Max(sight)
	if sight.Risk != policy.Safe && r.Risk > byName.Risk {
		r.Reason = fmt.Sprintf("%q leads to a path that is riskier than its name", named)
	}
	return r
}

// judgePlace is ratePlace for a step of a change, which may also look into the place.
func (l *Look) judgePlace(n *sshx.Node, p change.Place, found files.Location, err error, asRoot bool) change.Sighting {
	s := l.ratePlace(p, found, err, asRoot)
	s.Private = l.snapshot.Rules.Secret(found.Path)
	s.Readable = s.Told && l.mayLook(n, policy.Read, found)
	if found.IsDir() {
		s.Readable = s.Readable && l.mayLook(n, policy.ListTree, found)
	}
	return s
}

// mayRead reports whether a file may be read before approval, which is so only
// if reading it outright would need none.
func (l *Look) mayRead(n *sshx.Node, file sighting) bool {
	return file.told && l.mayLook(n, policy.Read, file.Location)
}

func (l *Look) mayLook(n *sshx.Node, access policy.Access, at files.Location) bool {
	return l.decideOne(rating{Rating: l.snapshot.Rules.RatePath(access, at.Named, at.Path), node: n}) == policy.Allow
}

// rateSight rates learning what is at a path. A ".." gives away whether the
// name before it exists, so that name is rated too.
func (l *Look) rateSight(named, resolved string) policy.Rating {
	var climbed []string
	for i := 1; i < len(named); i++ {
		if strings.HasPrefix(named[i:], "/../") || named[i:] == "/.." {
			climbed = append(climbed, named[:i])
		}
	}
	if len(climbed) > maxClimbs {
		return policy.Rating{Risk: policy.Moderate, Reason: "the path has too many .. to follow"}
	}
	return l.snapshot.Rules.RatePath(policy.List, append([]string{named, resolved}, climbed...)...)
}

func (p place) exported() change.Place {
	return change.Place{Name: p.name, Access: p.access, Follow: p.follow}
}

func (p place) resolve(ctx context.Context, remote *files.Files) (files.Location, error) {
	return p.exported().Resolve(ctx, remote)
}
