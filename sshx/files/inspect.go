package files

import (
	"context"
	_ "embed"
	"encoding/hex"
	"maps"
	"path"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/internal/base/text"
)

// hiddenMetadata is what a file has that SFTP does not show, and that a rename
// over it would lose. The zero value says that nothing is known.
type hiddenMetadata struct {
	seen bool   // everything was checked
	loss string // what the rename would do, such as "lose its ACL", or ""

	noCapabilities bool // it was seen to have none
}

//go:embed inspect.sh
var inspectScript string

// An inspection asks the node's shell for some files' hiddenMetadata, while their
// new content is being written.
type inspection struct {
	cancel  context.CancelFunc
	targets chan []inspectionTarget
	done    chan struct{}             // closed once found is set
	found   map[string]hiddenMetadata // by name
}

// An inspectionTarget is a file, and the temporary file that is to replace it.
type inspectionTarget struct{ name, temp string }

// beginInspection starts the shell. The caller must stop the inspection.
func (f *Files) beginInspection(ctx context.Context, c *client) *inspection {
	ctx, cancel := context.WithCancel(ctx)
	i := &inspection{cancel: cancel, targets: make(chan []inspectionTarget, 1), done: make(chan struct{})}
	go func() {
		i.found = i.run(ctx, f, c)
		close(i.done)
	}()
	return i
}

// stop ends the inspection, if there is one.
func (i *inspection) stop() {
	if i != nil {
		i.cancel()
	}
}

// examine names the files, once their temporary files exist, if there is an inspection.
func (i *inspection) examine(targets ...inspectionTarget) {
	if i != nil {
		i.targets <- targets
	}
}

func (i *inspection) wait(ctx context.Context, name string) hiddenMetadata {
	select {
	case <-i.done:
		return i.found[name]
	case <-ctx.Done():
		return hiddenMetadata{}
	}
}

func (i *inspection) run(ctx context.Context, f *Files, c *client) map[string]hiddenMetadata {
	sh := f.startShell(ctx, c)
	if sh == nil {
		return nil
	}
	defer sh.close()
	select {
	case targets := <-i.targets:
		return inspect(ctx, sh, targets)
	case <-ctx.Done():
		return nil
	}
}

func inspect(ctx context.Context, sh *shell, targets []inspectionTarget) map[string]hiddenMetadata {
	var inMounts, paths []string
	for _, target := range targets {
		inMounts = append(inMounts, "/"+mountSpelling.Replace(path.Base(target.name))+" ")
		paths = append(paths, target.name, target.temp)
	}
	output := sh.run(ctx, inspectScript, append([]string{strings.Join(inMounts, "\n")}, paths...)...)
	sections := strings.Split(output, "\n== next\n")
	if len(sections) != len(targets)+1 {
		return nil
	}
	common := splitParts(sections[len(targets)])
	found := map[string]hiddenMetadata{}
	for i, target := range targets {
		own := splitParts(sections[i])
		maps.Copy(own, common)
		found[target.name] = judgeInspection(target.name, own)
	}
	return found
}

// parts are the lines of inspect.sh's output, by the part that they are in.
type parts map[string][]string

func splitParts(output string) parts {
	all := parts{}
	var current string
	for line := range strings.Lines(output) {
		line = strings.TrimSuffix(line, "\n")
		if name, isHeading := strings.CutPrefix(line, "== "); isHeading {
			current = name
			all[current] = []string{}
		} else if line != "" {
			all[current] = append(all[current], line)
		}
	}
	return all
}

// longListing matches ls on a file: the mark after its mode, and its link count.
var longListing = lazy.Compile(`^-[-rwxsStT]{9}([+@.]?) +(\d+) `)

func (p parts) listing(part string) (mark, links string, ok bool) {
	match := longListing.FindStringSubmatch(strings.Join(p[part], "\n"))
	if match == nil {
		return "", "", false
	}
	return match[1], match[2], true
}

func judgeInspection(name string, p parts) hiddenMetadata {
	mark, links, fileSeen := p.listing("file")
	tempMark, _, tempSeen := p.listing("temp")
	if !fileSeen || !tempSeen {
		return hiddenMetadata{}
	}
	attributes := p.judgeAttributes()
	switch {
	case links != "1":
		return hiddenMetadata{loss: "cut it off from its other hard links"}
	case mark == "+":
		return hiddenMetadata{loss: "lose its ACL"}
	case isMounted(name, p["own mounts"], p["mounts of the name"]):
		return hiddenMetadata{loss: "cut it off from a bind mount, such as a container's, which keeps the old content"}
	case attributes.loss != "":
		return attributes
	}
	// macOS hides the mark for an ACL behind "@", and a directory may hand an ACL down.
	marksAreClear := mark != "@" && tempMark != "+"
	return hiddenMetadata{
		seen:           attributes.seen && marksAreClear && p["end"] != nil,
		noCapabilities: attributes.noCapabilities,
	}
}

const (
	labelAttribute      = "security.selinux"
	capabilityAttribute = "security.capability"
	aclAttribute        = "system.posix_acl_access"

	lossOfLabel        = "change its SELinux label"
	lossOfCapabilities = "lose its capabilities, which any write also clears, so that setcap must follow"
)

func (p parts) judgeAttributes() hiddenMetadata {
	old, oldListed := parseAttributes(p["file attributes"])
	fresh, freshListed := parseAttributes(p["temp attributes"])
	if oldListed && freshListed {
		_, inheritsACL := fresh[aclAttribute]
		_, hasCapabilities := old[capabilityAttribute]
		return hiddenMetadata{seen: !inheritsACL, loss: attributeLoss(old, fresh), noCapabilities: !hasCapabilities}
	}
	if labels := p["labels"]; len(labels) == 2 && !sameLabel(labels[0], labels[1]) {
		return hiddenMetadata{loss: lossOfLabel}
	}
	// getcap prints nothing for a file that has none, and names none of a file that has all.
	noCapabilities := slices.Equal(p["capabilities"], []string{"listed"})
	if len(p["capabilities"]) > 0 && !noCapabilities {
		return hiddenMetadata{loss: lossOfCapabilities}
	}
	noAttributes := slices.Equal(p["no attributes"], []string{"true"})
	return hiddenMetadata{seen: noAttributes, noCapabilities: noAttributes || noCapabilities}
}

// parseAttributes reads getfattr's lines, such as user.origin=0x6f7073.
func parseAttributes(lines []string) (values map[string]string, listed bool) {
	values = map[string]string{}
	for _, line := range lines {
		if line == "listed" {
			return values, true
		}
		if !strings.HasPrefix(line, "#") {
			name, encoded, _ := strings.Cut(line, "=")
			value, _ := hex.DecodeString(strings.TrimPrefix(encoded, "0x"))
			values[name] = string(value)
		}
	}
	return nil, false
}

// attributeLoss names the first attribute of the old file that the new one lacks.
func attributeLoss(old, fresh map[string]string) string {
	for _, name := range slices.Sorted(maps.Keys(old)) {
		value, present := fresh[name]
		switch {
		case name == aclAttribute:
			return "lose its ACL"
		case name == capabilityAttribute:
			return lossOfCapabilities
		case name == labelAttribute:
			if !sameLabel(old[name], value) {
				return lossOfLabel
			}
		case name == "security.ima" || name == "security.evm" || strings.HasPrefix(name, "system."):
			// The kernel derives these from the content or the mode.
		case !present || value != old[name]:
			return "lose its extended attribute " + text.Clip(text.Visible(name), maxSaid)
		}
	}
	return ""
}

// sameLabel compares SELinux labels without their first field. That only says who
// made the file, and restorecon leaves it alone too.
func sameLabel(a, b string) bool {
	_, a, _ = strings.Cut(strings.TrimRight(a, "\x00"), ":")
	_, b, _ = strings.Cut(strings.TrimRight(b, "\x00"), ":")
	return a == b
}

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
