package policy

import (
	"path"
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
	Write                    // create, replace or remove one file or empty directory
	WriteTree                // move a directory away, or copy one into place
	Remove                   // remove a directory with everything below
	RemoveFile               // remove one file or link
)

// Changes reports whether the access alters what is at the path.
func (a Access) Changes() bool { return a >= Write }

// RatePath rates an access by the riskiest of paths. Pass both the path that
// was requested and what it resolved to.
func (r *Rules) RatePath(access Access, paths ...string) Rating {
	rating := Rating{Safe, "reads no secret or protected path"}
	for _, p := range paths {
		if access == RemoveFile {
			rating = rating.Max(r.rateWrite(Write, p)).Max(rated(Moderate, "removes %s", show.Text(p)))
		} else if access >= Write {
			rating = rating.Max(r.rateWrite(access, p)).Max(rated(Moderate, "changes %s", show.Text(p)))
		} else {
			rating = rating.Max(r.rateRead(access, p))
		}
	}
	if len(r.ProtectedPaths) > 0 && !slices.ContainsFunc(paths, pathname.IsAbs) {
		rating = rating.Max(Rating{Moderate, "a relative path may lie in protected_paths; give an absolute one"})
	}
	return rating
}

// Secret reports whether p is a secret or protected file, or one of XOps's own.
func (r *Rules) Secret(p string) bool { return r.rateRead(Read, p).Risk > Safe }

// Hidden returns what a walk over a tree must skip: globs of file names, of
// directory names, and of whole paths with all below them, in which a leading
// */ stands for any directory. Match them without regard to case. It covers
// secrets that are known by name; Secret also distrusts the rest of /var/lib.
func (r *Rules) Hidden() (names, dirs, paths []string) {
	for _, name := range secretNames {
		names = append(names, name)
		if !strings.HasSuffix(name, "*") {
			names = append(names, name+`[.~_\-]*`)
		}
	}
	for _, p := range secretPaths {
		paths = append(paths, "*"+strings.TrimPrefix(p, "~"))
	}
	paths = append(paths, "/proc", "/dev", "/sys/firmware", "*/root/.*", "*/var/www/.*", "*/home/*/.*", "*/var/lib/*/.*", "/users/*/.*")
	return names, slices.Clone(secretDirs), slices.Concat(paths, r.ProtectedPaths, r.OwnPaths)
}

func (r *Rules) rateRead(access Access, name string) Rating {
	p := pathname.Normal(name)
	content := access == Read || access == ReadTree
	switch {
	// Our own files lie on this host, so they do not stop a du of every other.
	case touches(name, r.ProtectedPaths, access == ListTree || access == ReadTree), touches(name, r.OwnPaths, access == ReadTree):
		return rated(Moderate, "%s is or holds a protected path", show.Text(name))
	case secret(p, content), !pathname.IsAbs(name) && secret("/home"+p, content):
		return rated(Moderate, "%s may hold secrets", show.Text(name))
	case content && strings.HasPrefix(p, "/dev/") && !readableDevice.MatchString(p):
		return rated(Moderate, "%s is a raw device", show.Text(name))
	case access == ReadTree && (!pathname.IsAbs(name) || pathname.Climbs(name) || !within(p, openTrees)):
		return rated(Moderate, "a recursive read of %s may reach secrets; name the files", show.Text(name))
	}
	return Rating{}
}

// rateWrite returns the zero Rating for an ordinary write.
func (r *Rules) rateWrite(access Access, name string) Rating {
	p := pathname.Normal(name)
	// Where a relative path starts is unknown; only one that climbs is taken to reach the root.
	rooted := pathname.IsAbs(name) || strings.HasPrefix(name, "../../")
	if !rooted {
		p = "/home/~" + p
	}
	switch {
	case pathname.IsRoot(name) && access != Write:
		return Rating{Blocked, "removes or replaces the root directory"}
	case pathname.IsDisk(name):
		return rated(Blocked, "overwrites the block device %s", show.Text(name))
	case touches(name, r.ProtectedPaths, access != Write), touches(name, r.OwnPaths, access != Write):
		return rated(Dangerous, "changes the protected path %s", show.Text(name))
	case pathname.IsRoot(name), within(p, systemPaths) && !ordinaryDevice.MatchString(p), access != Write && liesAbove(p, systemPaths):
		return rated(Dangerous, "changes the system path %s", show.Text(name))
	case access == Remove:
		return rated(Dangerous, "removes %s recursively", show.Text(name))
	}
	return Rating{}
}

// touches reports whether name lies in one of dirs or, for a tree, holds one.
func touches(name string, dirs []string, tree bool) bool {
	p, relative := pathname.Normal(name), !pathname.IsAbs(name)
	for _, dir := range dirs {
		if dir == "" {
			continue
		}
		// A relative path may start in any directory on the way to dir.
		for dir = pathname.Normal(dir); dir != ""; _, dir = firstName(dir) {
			if restP, restDir, ok := commonStart(p, dir); ok && (restDir == "" || tree && !relative && restP == "") {
				return true
			}
			if !relative {
				break
			}
		}
	}
	return false
}

// secret reports whether p is secret by name, or, for a read of content, by place.
func secret(p string, content bool) bool {
	var places []string
	if content {
		places = placesOf(p)
	}
	if slices.ContainsFunc(places, kernelSecret.MatchString) {
		return true
	}
	if publicPath.MatchString(p) {
		return false
	}
	for dir := range strings.SplitSeq(p, "/") {
		if pathname.MatchAny(secretDirs, dir) {
			return true
		}
	}
	return secretName(path.Base(p)) && !strings.HasPrefix(p, "/proc/sys/") ||
		slices.ContainsFunc(places, func(p string) bool {
			return within(p, secretPaths) || programState.MatchString(p) && !knownState.MatchString(p)
		})
}

// placesOf returns p, and what it would be if it lay in a copy of the system's
// tree: a backup, a container's root, /usr/local/etc or /export/home.
func placesOf(p string) []string {
	places := []string{p}
	for _, top := range []string{"/etc/", "/var/", "/run/", "/proc/", "/home/", "/root/"} {
		if i := strings.LastIndex(p, top); i > 0 {
			places = append(places, p[i:])
		}
	}
	return places
}

// maxSuffixes is how many endings a backup may add, as in shadow.1.bak.gz.
const maxSuffixes = 4

// backupWords may follow a - or _, as a date may.
var backupWords = []string{"", "old", "new", "bak", "backup", "orig", "copy", "save"}

func secretName(name string) bool {
	for range maxSuffixes + 1 {
		if pathname.MatchAny(secretNames, name) {
			return true
		}
		cut := strings.LastIndexAny(name, ".~")
		if i := strings.LastIndexAny(name, "-_"); i > cut && (number(name[i+1:]) || slices.Contains(backupWords, name[i+1:])) {
			cut = i
		}
		if cut <= 0 {
			break
		}
		name = name[:cut]
	}
	return false
}

// within reports whether p is one of dirs or lies below one.
func within(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		if tail, anywhere := strings.CutPrefix(dir, "~"); anywhere {
			return strings.Contains(p+"/", tail+"/")
		}
		_, rest, ok := commonStart(p, dir)
		return ok && rest == ""
	})
}

// liesAbove reports whether one of dirs is p or lies below it.
func liesAbove(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		rest, _, ok := commonStart(p, dir)
		return ok && rest == ""
	})
}

// commonStart matches p to glob name by name until either ends, and returns what is left of each.
func commonStart(p, glob string) (restP, restGlob string, ok bool) {
	p, glob = strings.TrimSuffix(p, "/"), strings.TrimSuffix(glob, "/")
	for p != "" && glob != "" {
		var name, pattern string
		name, p = firstName(p)
		pattern, glob = firstName(glob)
		if !pathname.Match(pattern, name) {
			return "", "", false
		}
	}
	return p, glob, true
}

// firstName splits "/a/b" into "a" and "/b".
func firstName(p string) (name, rest string) {
	name, _, _ = strings.Cut(p[1:], "/")
	return name, p[1+len(name):]
}

func number(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
