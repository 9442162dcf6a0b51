package files

import (
	"path"
	"slices"
	"strings"
)

// mountSpelling escapes a path as /proc/PID/mountinfo does.
var mountSpelling = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)

// A mount is a line of mountinfo: root, a path within a device, appears at point.
type mount struct{ device, root, point string }

func parseMounts(lines []string) (mounts []mount) {
	for _, line := range lines {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			mounts = append(mounts, mount{device: fields[2], root: fields[3], point: fields[4]})
		}
	}
	return mounts
}

// isMounted says whether the file is a mount point, or what some mount shows.
func isMounted(name string, ownLines, otherLines []string) bool {
	name = mountSpelling.Replace(name)
	others := parseMounts(otherLines)
	for _, own := range parseMounts(ownLines) {
		if own.point == name {
			return true
		}
		below, inside := strings.CutPrefix(name, strings.TrimSuffix(own.point, "/")+"/")
		showsFile := func(m mount) bool { return m.device == own.device && m.root == path.Join(own.root, below) }
		if inside && slices.ContainsFunc(others, showsFile) {
			return true
		}
	}
	return false
}
