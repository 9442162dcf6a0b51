package config

import (
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"xops/mcp/tools"
	"xops/policy/gate"
)

func page(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", "..", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func manual(t *testing.T) map[string]string {
	pages := map[string]string{"README.md": page(t, "README.md"), "CHANGELOG.md": page(t, "CHANGELOG.md")}
	names, _ := filepath.Glob("../../docs/*.md")
	for _, name := range names {
		pages["docs/"+filepath.Base(name)] = page(t, "docs/"+filepath.Base(name))
	}
	return pages
}

func allKeys(t reflect.Type) (names []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() == reflect.Struct {
		for _, f := range keysOf(t) {
			names = append(append(names, f.name), allKeys(f.Type)...)
		}
	}
	return names
}

func TestTheManualHasEveryKeyAndNoOther(t *testing.T) {
	doc, keys := page(t, "docs/configuration.md"), allKeys(reflect.TypeFor[file]())
	for _, key := range keys {
		if !regexp.MustCompile("[`.{ ]" + key + "[`:.]").MatchString(doc) {
			t.Errorf("%s is not documented", key)
		}
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(doc, -1) {
		for _, m := range regexp.MustCompile("`([a-z]+_[a-z_]+)`").FindAllStringSubmatch(row, -1) {
			if !slices.Contains(keys, m[1]) {
				t.Errorf("%s is documented, but is no key", m[1])
			}
		}
	}
}

func TestDocumentedDefaultsAreTheDefaults(t *testing.T) {
	_, table, _ := strings.Cut(page(t, "docs/configuration.md"), "## The service")
	table, _, _ = strings.Cut(table, "Key under `cors`")
	var settings []string
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*) \\| (`[^|]*`) \\|").FindAllStringSubmatch(table, -1) {
		quoted := regexp.MustCompile("`([^`]*)`")
		for i, value := range quoted.FindAllStringSubmatch(row[2], -1) {
			settings = append(settings, quoted.FindAllStringSubmatch(row[1], -1)[i][1]+": '"+value[1]+"'")
		}
	}
	yaml := "mcp: {" + strings.ReplaceAll(strings.Join(settings, ", "), "'false'", "false") + "}"
	if got := mustParse(t, yaml).source.MCP; len(settings) < 20 || !reflect.DeepEqual(got, defaults().MCP) {
		t.Errorf("%s\ngives %+v\n  not %+v", yaml, got, defaults().MCP)
	}
}

func TestTheManualListsEachToolOnItsSide(t *testing.T) {
	documented := map[string][]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\| (read|write|both) \\| ([^|]*)").FindAllStringSubmatch(page(t, "docs/tools.md"), -1) {
		for _, side := range []string{"read", "write"} {
			if row[2] == side || row[2] == "both" {
				documented[row[1]+side] = append(documented[row[1]+side], strings.Fields(strings.NewReplacer("`", "", ",", "").Replace(row[3]))...)
			}
		}
	}
	for _, pkg := range tools.Packages {
		for _, side := range []gate.Access{gate.Read, gate.Write} {
			if got, want := slices.Sorted(slices.Values(documented[pkg+string(side)])), toolsOf(pkg, side); !slices.Equal(got, want) {
				t.Errorf("%s %s: documented %q, served %q", pkg, side, got, want)
			}
		}
	}
}

func TestExampleConfigurationsLoad(t *testing.T) {
	found := 0
	for name, doc := range manual(t) {
		for _, m := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(doc, -1) {
			found++
			if _, err := parse(t, m[1], Flags{}); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	if found < 4 {
		t.Errorf("found only %d examples", found)
	}
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	pages, found := manual(t), 0
	anchors := func(doc string) (names []string) {
		for _, m := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(doc, -1) {
			names = append(names, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
		}
		return names
	}
	for name, doc := range pages {
		for _, m := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(doc, -1) {
			found++
			target := name
			if m[1] != "" {
				target = path.Join(path.Dir(name), m[1])
			}
			if _, err := os.Stat("../../" + target); err != nil || m[2] != "" && !slices.Contains(anchors(pages[target]), m[2]) {
				t.Errorf("%s: %s leads nowhere", name, m[0])
			}
		}
	}
	if found < 50 {
		t.Errorf("found only %d links", found)
	}
}
