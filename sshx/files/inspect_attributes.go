package files

import (
	"encoding/hex"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"xops/internal/base/lazy"
	"xops/internal/base/text"
)

const (
	labelAttribute      = "security.selinux"
	capabilityAttribute = "security.capability"
	aclAttribute        = "system.posix_acl_access"

	lossOfLabel        = "change its SELinux label"
	lossOfCapabilities = "lose its capabilities, which any write also clears, so that setcap must follow"
)

// extendedAttributes are the values that one file has, by name.
type extendedAttributes map[string]string

// splitByFile sorts getfattr's lines, such as user.origin=0x6f7073, by the path that
// heads them. It leaves out a file that has no attributes, as getfattr does.
func splitByFile(lines []string) map[string][]string {
	byPath := map[string][]string{}
	var current string
	for _, line := range lines {
		if name, isHeading := strings.CutPrefix(line, "# file: "); isHeading {
			current = path.Clean(unescapeOctal(name))
		} else {
			byPath[current] = append(byPath[current], line)
		}
	}
	return byPath
}

var octalEscape = lazy.Compile(`\\[0-3][0-7][0-7]`)

// unescapeOctal reads a name as getfattr writes it.
func unescapeOctal(name string) string {
	return octalEscape.ReplaceAllStringFunc(name, func(escape string) string {
		value, _ := strconv.ParseUint(escape[1:], 8, 8)
		return string([]byte{byte(value)})
	})
}

// parseAttributes returns the attributes by path, or nil unless all are known. Those
// under a name that was not asked for could be any file's.
func parseAttributes(lines []string, paths []string) map[string]extendedAttributes {
	last := len(lines) - 1
	if last < 0 || lines[last] != "listed" {
		return nil
	}
	byPath := map[string]extendedAttributes{}
	for name, own := range splitByFile(lines[:last]) {
		if !slices.Contains(paths, name) {
			return nil
		}
		byPath[name] = extendedAttributes{}
		for _, line := range own {
			attribute, encoded, _ := strings.Cut(line, "=")
			value, _ := hex.DecodeString(strings.TrimPrefix(encoded, "0x"))
			byPath[name][attribute] = string(value)
		}
	}
	return byPath
}

// judgeAttributes compares a file with the one that is to replace it.
func judgeAttributes(old, fresh extendedAttributes) hiddenMetadata {
	_, inheritsACL := fresh[aclAttribute]
	_, hasCapabilities := old[capabilityAttribute]
	return hiddenMetadata{seen: !inheritsACL, loss: attributeLoss(old, fresh), noCapabilities: !hasCapabilities}
}

// judgeWithoutGetfattr reads what other programs tell of one file.
func judgeWithoutGetfattr(p parts) hiddenMetadata {
	if labels := p["labels"]; len(labels) == 2 && !sameLabel(labels[0], labels[1]) {
		return hiddenMetadata{loss: lossOfLabel}
	}
	noCapabilities := slices.Equal(p["capabilities"], []string{"listed"})
	if len(p["capabilities"]) > 0 && !noCapabilities {
		return hiddenMetadata{loss: lossOfCapabilities}
	}
	noAttributes := slices.Equal(p["no attributes"], []string{"true"})
	return hiddenMetadata{seen: noAttributes, noCapabilities: noAttributes || noCapabilities}
}

// attributeLoss names the first attribute of the old file that the new one lacks.
func attributeLoss(old, fresh extendedAttributes) string {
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
