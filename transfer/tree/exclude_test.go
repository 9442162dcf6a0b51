package tree

import (
	"strings"
	"testing"
)

func TestExcludeReadsPatternsAsGitDoes(t *testing.T) {
	for _, c := range []struct{ pattern, covered, others string }{
		{"*.log", "/a.log /x/y/b.log /c.log/in", "/a.logs /log"},
		{"cache/", "/cache/ /x/cache/y", "/cache /cached/"},
		{"/tmp", "/tmp /tmp/x", "/x/tmp"},
		{"./tmp/", "/tmp/x", "/x/tmp/"},
		{"conf/local.yml", "/conf/local.yml", "/x/conf/local.yml /conf/"},
		{"**/a/b", "/a/b /x/a/a/b", "/a/x/b"},
		{"a/**/b", "/a/b /a/x/y/b", "/a/ /x/a/b"},
		{"logs/**", "/logs/a /logs/a/b", "/logs/ /x/logs/a"},
		{"[!a]x", "/bx", "/ax"},
		{"[id].js", "/[id].js /i.js", "/x.js"},
		{"none", "/.xops-sync-0123456789abcdef/x", "/.xops-sync-notes/"},
	} {
		exclude, err := ParseExclude([]string{c.pattern})
		if err != nil {
			t.Fatal(err)
		}
		for names, want := range map[string]bool{c.covered: true, c.others: false} {
			for name := range strings.FieldsSeq(names) {
				trimmed, isDir := strings.CutSuffix(name, "/")
				if got := exclude.covers(trimmed, isDir); got != want {
					t.Errorf("%q covers %q: got %t, want %t", c.pattern, name, got, want)
				}
			}
		}
	}
	for _, bad := range []string{"", "/", ".", "!keep", "../x", "[a"} {
		if _, err := ParseExclude([]string{bad}); err == nil {
			t.Errorf("%q was taken, want an error", bad)
		}
	}
}

func TestLinksThatMayLeadOut(t *testing.T) {
	for target, want := range map[string]bool{
		"b": false, "../x": false, "./../x/y": false, "../../x": true, "/etc": true, "up/../x": true,
	} {
		if got := leadsOut(&Entry{Name: "/dir/link", Target: target}); got != want {
			t.Errorf("dir/link -> %s: got %t, want %t", target, got, want)
		}
	}
}
