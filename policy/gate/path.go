package gate

import (
	"context"
	"path"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
)

// maxClimbs bounds the ".." in a path whose every step is rated.
const maxClimbs = 16

// A place is a path that an effect names, and what the effect does there.
type place struct {
	name   string
	access policy.Access
	follow bool   // a link as the last name
	inside string // if name is a directory, the entry in it that is meant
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
	rules := l.snapshot.Rules
	l.summary.Paths = append(l.summary.Paths, p.name)
	if named := rules.RatePath(p.access, p.name); named.Risk == policy.Blocked && path.IsAbs(p.name) && p.inside == "" {
		// No node need be asked about what is blocked as it stands.
		return sighting{Location: files.Location{Named: p.name, Path: path.Clean(p.name)}, rating: named}, nil
	}

	found, err := p.resolve(ctx, remote)
	sight := l.rateSight(found.Named, found.Path)
	guarded := sight.Risk != policy.Safe
	if err != nil && !(found.Answered(err) && (guarded || asRoot)) {
		return sighting{}, err
	}
	l.summary.Paths = slices.Compact(append(l.summary.Paths, found.Path))
	s := sighting{Location: found, told: err == nil && !guarded, barred: err}

	access := p.access
	if access == policy.Remove && s.told && !s.IsDir() {
		access = policy.RemoveFile
	}
	s.rating = rules.RatePath(access, found.Named, found.Path).Max(sight)
	return s, nil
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

func (p place) resolve(ctx context.Context, remote *files.Files) (files.Location, error) {
	found, err := remote.Resolve(ctx, p.name, p.follow)
	switch {
	case err != nil || found.Info == nil:
		return found, err
	case found.IsDir() && p.inside != "":
		return remote.Resolve(ctx, p.name+"/"+p.inside, p.follow)
	case !found.IsDir() && strings.HasSuffix(p.name, "/"):
		return found, fault.New(fault.NotDirectory, "%q ends in a slash but is a file or a link; leave the slash out", p.name)
	}
	return found, nil
}
