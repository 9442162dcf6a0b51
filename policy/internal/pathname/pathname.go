// Package pathname says what the text of a path on a node shows. It never
// looks at a file system, so it knows only the links that systems come with.
package pathname

import (
	"path"
	"strings"

	"xops/internal/base/lazy"
)

// MaxBytes is the length of the longest directory that a rating follows.
const MaxBytes = 4096

var (
	drive = lazy.Compile(`^[A-Za-z]:[/\\]`)
	// processRoot matches the links under /proc that lead back to the root directory.
	processRoot = lazy.Compile(`^(/proc/[^/]+(/task/[^/]+)?/root)+/`)
)

// systemLinks are the links that macOS and Linux come with.
var systemLinks = []struct{ from, to string }{
	{from: "/private/etc", to: "/etc"},
	{from: "/private/var", to: "/var"},
	{from: "/var/run", to: "/run"},
}

// Normal spells a path as the tables do: rooted, clean, in lower case, and
// past the links that systems come with.
func Normal(name string) string {
	// In an absolute Unix path, a backslash is part of a name.
	isUnix := strings.HasPrefix(name, "/") && !startsAtDrive(name[1:])
	if !isUnix {
		name = strings.ReplaceAll(name, `\`, "/")
	}
	if !strings.HasPrefix(name, "/") {
		name = "/" + name
	}
	p := path.Clean(strings.ToLower(name))
	if strings.HasPrefix(p, "/proc/") {
		p = processRoot.ReplaceAllString(p, "/")
	}
	for _, link := range systemLinks {
		rest, found := strings.CutPrefix(p, link.from)
		if found && (rest == "" || rest[0] == '/') {
			p = link.to + rest
		}
	}
	return p
}

// IsAbs reports whether name starts at the root directory or at a drive.
func IsAbs(name string) bool {
	return strings.HasPrefix(name, "/") || startsAtDrive(name)
}

func startsAtDrive(name string) bool {
	return len(name) > 1 && name[1] == ':' && drive.MatchString(name)
}

// Climbs reports whether a .. follows a name. That name may be a link, so the
// text no longer tells where the path leads.
func Climbs(name string) bool {
	afterName := false
	for part := range strings.SplitSeq(name, "/") {
		switch part {
		case "", ".":
		case "..":
			if afterName {
				return true
			}
		default:
			afterName = true
		}
	}
	return false
}

// InDir is name as seen from dir, which is empty if unknown. It does not
// clean the result, so that Climbs still sees each "..".
func InDir(dir, name string) string {
	expands := strings.HasPrefix(name, "~") || strings.HasPrefix(name, "$")
	if dir == "" || IsAbs(name) || expands {
		return name
	}
	return strings.TrimSuffix(dir, "/") + "/" + name
}

// wholeRoot matches / and C:, and the globs for all that is in them.
var wholeRoot = lazy.Compile(`^(/[a-z]:)?(/|(/\*+)+|/\*\.\*|/\{\*,.*)?$`)

// IsRoot reports whether name is the root directory or all that is in it.
func IsRoot(name string) bool {
	return IsAbs(name) && !strings.Contains(name, "$") && wholeRoot.MatchString(Normal(name))
}

var (
	// disk matches block devices by their kernel names, also where a glob or a
	// variable completes the name, and logical volumes as /dev/GROUP/VOLUME.
	disk = lazy.Compile(`^/dev/(` +
		`(sd|hd|vd|xvd|dasd)[a-z*?[{$]|` +
		`(nvme|mmcblk|md|dm-|r?disk|nbd|rbd|drbd|bcache|pmem|a?da|nvd)[0-9*?[{$]|` +
		`root$|[^/]+/.)`)
	// notVolumeGroup matches the directories in /dev that hold no block devices.
	notVolumeGroup = lazy.Compile(`^/dev/(` +
		`shm|tcp|udp|fd|mqueue|hugepages|pts|pty|tts|vc|cua|term|serial|char|` +
		`net|input|snd|bus|usb|dri|cpu|vfio|dvb|v4l|infiniband|accel|dma_heap|nvidia-caps|xen|virtio-ports)/`)
)

// IsDisk reports whether name is that of a block device.
func IsDisk(name string) bool {
	if !strings.HasPrefix(name, "/") {
		return false
	}
	p := Normal(name)
	return disk.MatchString(p) && !notVolumeGroup.MatchString(p)
}

// Match is path.Match, but also takes glob literally, since a file's own name
// may hold brackets. A malformed glob matches only itself.
func Match(glob, name string) bool {
	if glob == name {
		return true
	}
	if !mayMatch(glob, name) {
		return false
	}
	matched, _ := path.Match(glob, name)
	return matched
}

// mayMatch rules out most pairs cheaply: name must hold the glob's last plain
// byte, and the plain text that comes first in it.
func mayMatch(glob, name string) bool {
	if glob == "" {
		return false
	}
	if last := glob[len(glob)-1]; isPlain(last) && (name == "" || name[len(name)-1] != last) {
		return false
	}
	if isPlain(glob[0]) {
		return name != "" && name[0] == glob[0]
	}
	if glob[0] != '*' {
		return true
	}
	end := 1
	for end < len(glob) && isPlain(glob[end]) {
		end++
	}
	return strings.Contains(name, glob[1:end])
}

// StartApart rules out most pairs of paths cheaply: they differ before either
// ends, and before the glob's first special character.
func StartApart(glob, name string) bool {
	for i := range min(len(glob), len(name)) {
		if !isPlain(glob[i]) {
			return false
		}
		if glob[i] != name[i] {
			return true
		}
	}
	return false
}

func isPlain(c byte) bool { return c != '*' && c != '?' && c != '[' && c != ']' && c != '\\' }

// MatchAny reports whether one of globs matches name.
func MatchAny(globs []string, name string) bool {
	for _, glob := range globs {
		if Match(glob, name) {
			return true
		}
	}
	return false
}

// MatchWord is Match with a * that also stands for slashes.
func MatchWord(glob, word string) bool {
	return Match(strings.ReplaceAll(glob, "/", " "), strings.ReplaceAll(word, "/", " "))
}
