package layout

import (
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// filesOf expands a pattern of the guide, which may have one {a,b} and globs.
func filesOf(t *testing.T, pattern string) (names []string) {
	if before, rest, found := strings.Cut(pattern, "{"); found {
		choices, after, _ := strings.Cut(rest, "}")
		for choice := range strings.SplitSeq(choices, ",") {
			names = append(names, filesOf(t, before+choice+after)...)
		}
		return names
	}
	matches, _ := fs.Glob(repository, pattern)
	if matches == nil {
		t.Errorf("the guide names %s, and there is no such file", pattern)
	}
	for _, name := range matches {
		if !strings.HasSuffix(name, "_test.go") {
			names = append(names, name)
		}
	}
	return names
}

func TestTheGuideListsTheFilesThatDecideWithTheirSizes(t *testing.T) {
	listed := map[string]bool{"policy/gate/doc.go": true}
	for _, row := range regexp.MustCompile("(?m)^\\| (`.*`) \\| ([\\d,]+) \\|").FindAllStringSubmatch(read(t, "docs/architecture.md"), -1) {
		lines := 0
		for pattern := range strings.SplitSeq(strings.Trim(row[1], "`"), "`, `") {
			for _, name := range filesOf(t, pattern) {
				listed[name] = true
				lines += strings.Count(read(t, name), "\n")
			}
		}
		stated, _ := strconv.Atoi(strings.ReplaceAll(row[2], ",", ""))
		if lines < stated*9/10 || lines > stated*11/10 {
			t.Errorf("%s: the guide says %d lines, want about %d", row[1], stated, lines)
		}
	}
	for _, name := range sourceFiles(t) {
		decides := strings.HasPrefix(name, "policy/gate/") || strings.HasPrefix(name, "policy/readonly/") || strings.HasPrefix(name, "policy/shell/")
		if decides && !listed[name] {
			t.Errorf("the guide does not list %s", name)
		}
	}
}

func TestTheGuideTracesFunctionsThatExist(t *testing.T) {
	places := regexp.MustCompile("`([\\w/]+\\.go)`: ((`\\w+`(, )?)+)").FindAllStringSubmatch(read(t, "docs/architecture.md"), -1)
	if len(places) < 10 {
		t.Errorf("found only %d places", len(places))
	}
	for _, place := range places {
		for function := range strings.SplitSeq(strings.Trim(place[2], "`"), "`, `") {
			if !regexp.MustCompile(`func (\(.*\) )?` + function + `[(\[]`).MatchString(read(t, place[1])) {
				t.Errorf("%s has no function %s", place[1], function)
			}
		}
	}
}
