package files

import (
	"strings"

	"xops/internal/base/lazy"
)

// judgeInspection reads the output of inspect.sh, and returns what it shows of each target by name.
func judgeInspection(output string, targets []inspectionTarget) map[string]hiddenMetadata {
	sections := strings.Split(output, "\n== next\n")
	common := splitParts(sections[0])
	ofEachFile := sections[1:]
	attributes := parseAttributes(common["attributes"], pathsOf(targets))
	listings := parseListings(common["listing"])
	isWhole := strings.HasSuffix(output, "\n== end\n")
	if len(listings) != 2*len(targets) {
		return nil // which file is missing cannot be told, since ls may show two names alike
	}

	found := map[string]hiddenMetadata{}
	for i, target := range targets {
		var byAttributes hiddenMetadata
		switch {
		case attributes != nil:
			byAttributes = judgeAttributes(attributes[target.name], attributes[target.temp])
		case len(ofEachFile) == len(targets):
			byAttributes = judgeWithoutGetfattr(splitParts(ofEachFile[i]))
		}
		byAttributes.seen = byAttributes.seen && isWhole
		mounted := isMounted(target.name, common["own mounts"], common["mounts of the name"])
		found[target.name] = judgeTarget(target, listings, mounted, byAttributes)
	}
	return found
}

func judgeTarget(target inspectionTarget, listings []listing, mounted bool, byAttributes hiddenMetadata) hiddenMetadata {
	file, fileSeen := findListing(listings, target.name)
	temp, tempSeen := findListing(listings, target.temp)
	switch {
	case !fileSeen || !tempSeen:
		return hiddenMetadata{}
	case file.links != "1":
		return hiddenMetadata{loss: "cut it off from its other hard links"}
	case file.mark == "+":
		return hiddenMetadata{loss: "lose its ACL"}
	case mounted:
		return hiddenMetadata{loss: "cut it off from a bind mount, such as a container's, which keeps the old content"}
	case byAttributes.loss != "":
		return byAttributes
	}
	// macOS hides the mark for an ACL behind "@", and a directory may hand an ACL down.
	marksAreClear := file.mark != "@" && temp.mark != "+"
	return hiddenMetadata{seen: byAttributes.seen && marksAreClear, noCapabilities: byAttributes.noCapabilities}
}

// A listing is the line that ls prints of an ordinary file.
type listing struct {
	mark  string // after its mode
	links string
	line  string // blurred; it ends with the path
}

var longListing = lazy.Compile(`^-[-rwxsStT]{9}([+@.]?) +(\d+) `)

func parseListings(lines []string) (listings []listing) {
	for _, line := range lines {
		if match := longListing.FindStringSubmatch(line); match != nil {
			listings = append(listings, listing{mark: match[1], links: match[2], line: blurred(line)})
		}
	}
	return listings
}

var unprintable = lazy.Compile(`([^ -~]|\?)+`)

// blurred makes a name equal to what ls -q shows of it. That has a question mark
// for what it finds unprintable, and each ls counts such characters in its own way.
func blurred(name string) string { return unprintable.ReplaceAllLiteralString(name, "?") }

// findListing goes by the name, since ls sorts its lines. If several lines could
// be this file's, they must all say the same.
func findListing(listings []listing, name string) (found listing, ok bool) {
	ending := " " + blurred(name)
	for _, l := range listings {
		if !strings.HasSuffix(l.line, ending) {
			continue
		}
		if ok && (l.mark != found.mark || l.links != found.links) {
			return listing{}, false
		}
		found, ok = l, true
	}
	return found, ok
}
