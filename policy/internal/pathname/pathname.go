package pathname

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

const MaxBytes = 4096

func MatchAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(g string) bool { return Match(g, name) })
}

// match also takes glob literally: a file's own name may hold brackets.
func Match(glob, name string) bool {
	ok, _ := path.Match(glob, name)
	return ok || glob == name
}

var (
	procRoot = regexp.MustCompile(`^(/proc/[^/]+(/task/[^/]+)?/root)+/`)
	drive    = regexp.MustCompile(`^[A-Za-z]:[/\\]`)
)

// normal spells a path as the tables do: rooted, clean, in lower case, and
// past the links that systems come with.
func Normal(name string) string {
	if !strings.HasPrefix(name, "/") || drive.MatchString(name[1:]) { // elsewhere \ is part of a name
		name = strings.ReplaceAll(name, `\`, "/")
	}
	p := path.Clean("/" + strings.ToLower(name))
	if strings.HasPrefix(p, "/proc/") {
		p = procRoot.ReplaceAllString(p, "/")
	}
	for _, link := range [][2]string{{"/private/etc", "/etc"}, {"/private/var", "/var"}, {"/var/run", "/run"}} {
		if rest, ok := strings.CutPrefix(p, link[0]); ok && (rest == "" || rest[0] == '/') {
			p = link[1] + rest
		}
	}
	return p
}

func IsAbs(name string) bool { return strings.HasPrefix(name, "/") || drive.MatchString(name) }

// climbs reports whether a .. follows a name. That name may be a link, so the
// text no longer tells where the path leads.
func Climbs(name string) bool {
	named := false
	for part := range strings.SplitSeq(name, "/") {
		if part == ".." && named {
			return true
		}
		named = named || part != ".." && part != "." && part != ""
	}
	return false
}

var rootPath = regexp.MustCompile(`^(/[a-z]:)?(/|(/\*+)+|/\*\.\*|/\{\*,.*)?$`)

// isRoot reports whether name is the root directory or all that is in it.
func IsRoot(name string) bool {
	return IsAbs(name) && !strings.Contains(name, "$") && rootPath.MatchString(Normal(name))
}

func IsDisk(name string) bool {
	p := Normal(name)
	return strings.HasPrefix(name, "/") && blockDevice.MatchString(p) && !otherDevice.MatchString(p)
}

// inDir joins without cleaning, so that climbs still sees each "..".
func InDir(dir, name string) string {
	if dir == "" || IsAbs(name) || strings.HasPrefix(name, "~") || strings.HasPrefix(name, "$") {
		return name
	}
	return strings.TrimSuffix(dir, "/") + "/" + name
}

// matchWord is match with a * that crosses /.
func MatchWord(glob, word string) bool {
	return Match(strings.ReplaceAll(glob, "/", " "), strings.ReplaceAll(word, "/", " "))
}

var (
	// blockDevice matches disks by their kernel names, and /dev/GROUP/VOLUME.
	blockDevice = regexp.MustCompile(`^/dev/((sd|hd|vd|xvd|dasd)[a-z*?[{$]|(nvme|mmcblk|md|dm-|r?disk|nbd|rbd|drbd|bcache|pmem|a?da|nvd)[0-9*?[{$]|root$|[^/]+/.)`)
	otherDevice = regexp.MustCompile(`^/dev/(shm|tcp|udp|fd|pts|mqueue|hugepages|net|input|snd|bus|dri|cpu|serial|usb)/`)
)
