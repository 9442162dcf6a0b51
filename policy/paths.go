package policy

import (
	"slices"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
)

// Access is what an operation does to a path.
type Access int

const (
	Read       Access = iota // one file's content
	List                     // names and metadata
	ListTree                 // the names of everything below
	ReadTree                 // the content of everything below
	Write                    // create or replace one file or empty directory
	WriteTree                // move a directory away, or copy one into place
	Remove                   // remove a directory with everything below
	RemoveFile               // remove one file or link
)

// Changes reports whether the access alters what is at the path.
func (a Access) Changes() bool { return a >= Write }

func (a Access) readsContent() bool { return a == Read || a == ReadTree }

func (a Access) reachesBelow() bool {
	return a == ListTree || a == ReadTree || a == WriteTree || a == Remove
}

// RatePath rates an access by the riskiest of names. Pass both the path that
// was requested and what it resolved to.
func (r *Rules) RatePath(access Access, names ...string) Rating {
	rating := Rating{Risk: Safe, Reason: "reads no secret or protected path"}
	for _, name := range names {
		if access.Changes() {
			rating = rating.Max(r.rateChange(access, name))
		} else {
			rating = rating.Max(r.rateRead(access, name))
		}
	}
	if len(r.ProtectedPaths) > 0 && !slices.ContainsFunc(names, pathname.IsAbs) {
		rating = rating.Max(rated(Moderate, "a relative path may lie in protected_paths; give an absolute one"))
	}
	return rating
}

// Secret reports whether name is a secret or protected file, or one of XOps's own.
func (r *Rules) Secret(name string) bool {
	return r.rateRead(Read, name).Risk != Safe
}

// Protected reports whether name is in protected_paths, or one of XOps's own files.
func (r *Rules) Protected(name string) bool {
	return touches(name, r.ProtectedPaths, false) || touches(name, r.OwnPaths, false)
}

func (r *Rules) rateRead(access Access, name string) Rating {
	p := pathname.Normal(name)
	isProtected := touches(name, r.ProtectedPaths, access.reachesBelow())
	// Our own files lie on this host only, so they do not stop a du of every other.
	isOwn := touches(name, r.OwnPaths, access == ReadTree)
	switch {
	case isProtected || isOwn:
		return rated(Moderate, "%s is or holds a protected path", show.Text(name))
	case holdsSecrets(name, access):
		return rated(Moderate, "%s may hold secrets", show.Text(name))
	case access.readsContent() && strings.HasPrefix(p, "/dev/") && !readableDevice.MatchString(p):
		return rated(Moderate, "%s is a raw device", show.Text(name))
	case access == ReadTree && !inOpenTree(name):
		return rated(Moderate, "a recursive read of %s may reach secrets; name the files", show.Text(name))
	}
	return Rating{Risk: Safe}
}

func inOpenTree(name string) bool {
	return pathname.IsAbs(name) && !pathname.Climbs(name) && within(pathname.Normal(name), openTrees)
}

func (r *Rules) rateChange(access Access, name string) Rating {
	p := pathname.Normal(name)
	// Where a relative path starts is unknown. It is taken to start in a home
	// directory, unless it climbs far enough to reach the root from there.
	if !pathname.IsAbs(name) && !strings.HasPrefix(name, "../../") {
		p = "/home/~" + p
	}
	tree := access.reachesBelow()
	shown := show.Text(name)
	switch {
	case pathname.IsRoot(name) && tree:
		return rated(Blocked, "removes or replaces the root directory")
	case pathname.IsDisk(name) && access == RemoveFile:
		return rated(Dangerous, "removes the device node %s", shown)
	case pathname.IsDisk(name):
		return rated(Blocked, "overwrites the block device %s", shown)
	case touches(name, r.ProtectedPaths, tree), touches(name, r.OwnPaths, tree):
		return rated(Dangerous, "changes the protected path %s", shown)
	case strings.HasPrefix(p, "/dev/") && !ordinaryDevice.MatchString(p):
		return rated(Dangerous, "changes the device %s", shown)
	case pathname.IsRoot(name), inSystemPath(p), tree && holdsOneOf(p, systemPaths):
		return rated(Dangerous, "changes the system path %s", shown)
	case access == Remove:
		return rated(Dangerous, "removes %s recursively", shown)
	case access == RemoveFile:
		return rated(Moderate, "removes %s", shown)
	}
	return rated(Moderate, "changes %s", shown)
}

func inSystemPath(p string) bool {
	return within(p, systemPaths) && !ordinaryDevice.MatchString(p)
}

// touches reports whether name lies in one of the directories that globs
// match, or, if the whole tree at name is meant, holds one.
func touches(name string, globs []string, tree bool) bool {
	if len(globs) == 0 {
		return false
	}
	p := pathname.Normal(name)
	absolute := pathname.IsAbs(name)
	for _, glob := range globs {
		if glob == "" {
			continue
		}
		glob = pathname.Normal(glob)
		switch {
		case liesIn(p, glob):
			return true
		case absolute && tree && holds(p, glob):
			return true
		case !absolute && liesInTail(p, glob):
			return true
		}
	}
	return false
}

// liesInTail is liesIn for a relative path, which may start in any directory on the way to glob.
func liesInTail(p, glob string) bool {
	for glob != "" {
		if liesIn(p, glob) {
			return true
		}
		_, glob = cutFirstName(glob)
	}
	return false
}

// within reports whether p lies in one of globs. In these, a leading ~ stands for any directory.
func within(p string, globs []string) bool {
	for _, glob := range globs {
		tail, anywhere := strings.CutPrefix(glob, "~")
		if anywhere && strings.Contains(p+"/", tail+"/") {
			return true
		}
		if !anywhere && liesIn(p, glob) {
			return true
		}
	}
	return false
}

func holdsOneOf(p string, globs []string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return holds(p, glob) })
}

// liesIn reports whether glob matches p or a directory above it.
func liesIn(p, glob string) bool {
	_, globLeft, matched := matchStart(p, glob)
	return matched && globLeft == ""
}

// holds reports whether glob matches p or could match something below it.
func holds(p, glob string) bool {
	pathLeft, _, matched := matchStart(p, glob)
	return matched && pathLeft == ""
}

// matchStart matches p to glob name by name until either ends, and returns what is left of each.
func matchStart(p, glob string) (pathLeft, globLeft string, matched bool) {
	if pathname.StartApart(glob, p) {
		return "", "", false
	}
	pathLeft = strings.TrimSuffix(p, "/")
	globLeft = strings.TrimSuffix(glob, "/")
	for pathLeft != "" && globLeft != "" {
		var name, pattern string
		name, pathLeft = cutFirstName(pathLeft)
		pattern, globLeft = cutFirstName(globLeft)
		if !pathname.Match(pattern, name) {
			return "", "", false
		}
	}
	return pathLeft, globLeft, true
}

// cutFirstName splits "/a/b" into "a" and "/b".
func cutFirstName(p string) (name, rest string) {
	name, _, _ = strings.Cut(p[1:], "/")
	return name, p[1+len(name):]
}
