package inspect

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"xops/policy"
	"xops/policy/readonly"
)

// addWalk sets the variables that walk.sh and search_files.sh describe.
func (q Question) addWalk(s *script, excluded policy.Exclusions, root Root) {
	names := excluded.Names
	if q.Kind == kindSearch {
		names = append(names, "core") // its name is harmless, but it holds a process's memory
		s.setList("state_paths", readonly.AnyMatches("-ipath", excluded.State))
	}
	s.set("root", root.Path)
	s.set("root_glob", literalGlob(root.Path))
	s.setList("wanted", q.wanted())
	s.set("deepest_glob", q.deepest(root))
	s.setList("secret_names", readonly.AnyMatches("-iname", names))
	s.setList("secret_dirs", readonly.AnyMatches("-iname", excluded.Dirs))
	s.setList("secret_paths", readonly.AnyMatches("-ipath", q.pathGlobs(excluded.Paths, root)))
	s.include("walk.sh")
}

// wanted are the tests of find that an entry must pass.
func (q Question) wanted() []string {
	tests := []string{"!", "-name", "."} // all pass; BusyBox has no -true
	switch {
	case q.Name == "":
	case q.IgnoreCase && q.Kind == kindFind:
		tests = []string{"-iname", q.Name}
	default:
		tests = []string{"-name", q.Name}
	}
	if q.Type != "" {
		tests = append(tests, "-type", q.Type[:1]) // f, d or l
	}
	if q.MinBytes > 0 {
		tests = append(tests, "-size", fmt.Sprintf("+%dc", q.MinBytes-1))
	}
	return tests
}

// deepest is a glob of the paths that lie MaxDepth below root. Without a limit, it matches none.
func (q Question) deepest(root Root) string {
	if q.MaxDepth == 0 {
		return ""
	}
	return strings.TrimSuffix(literalGlob(root.Path), "/") + strings.Repeat("/?*", q.MaxDepth)
}

// pathGlobs returns globs, and the other spellings under which a walk from root may meet their paths.
func (q Question) pathGlobs(globs []string, root Root) []string {
	all := slices.Clone(globs)
	named := path.Clean(q.Path)
	for _, glob := range globs {
		// The brackets may be part of a file's own name.
		if strings.ContainsAny(glob, `[\`) {
			all = append(all, literalGlob(glob))
		}
		// The operator may have named it through the link that led to root.
		if rest, below := strings.CutPrefix(glob, named+"/"); below && named != root.Path {
			all = append(all, path.Join(literalGlob(root.Path), rest))
		}
	}
	return all
}

var globEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// literalGlob is the glob that matches name alone.
func literalGlob(name string) string { return globEscapes.Replace(name) }
