package policy

import (
	"path"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/policy/harm"
	"xops/policy/internal/show"
	"xops/policy/mask"
	"xops/policy/shell"
)

// Validate returns a *fault.BadSetting for the first pattern that would not do
// what it seems to. The decoder checks the keys that take one of a few words.
func (r *Rules) Validate() error {
	for _, pattern := range r.BlockedPatterns {
		if !validBlockedPattern(pattern) {
			return badSetting(`must be globs of commands, such as "docker rm *", not `+show.Text(pattern),
				"blocked_patterns")
		}
	}
	for _, glob := range r.ProtectedPaths {
		if !validProtectedPath(glob) {
			return badSetting("must be absolute paths or globs without **/ and braces, such as /srv/*/private, not "+
				show.Text(glob), "protected_paths")
		}
	}
	global := NodeRule{
		AllowedCommands: r.AllowedCommands,
		ProvenReads:     r.ProvenReads,
		RootReads:       r.RootReads,
		ProbeTargets:    r.ProbeTargets,
		MaskPatterns:    r.MaskPatterns,
	}
	if err := global.validate(); err != nil {
		return err
	}
	for _, node := range r.Nodes {
		if !validNodeGlob(node.Glob) {
			return badSetting("must be a glob of node IDs, such as db-*; tags, lists and ! would match no node",
				"nodes", node.Glob)
		}
		if err := node.validate("nodes", node.Glob); err != nil {
			return err
		}
	}
	return nil
}

// validate checks the keys that hold both globally and for a node. section is where they stand.
func (n NodeRule) validate(section ...string) error {
	bad := func(key, problem string) error {
		return badSetting(problem, slices.Concat(section, []string{key})...)
	}
	for _, pattern := range n.AllowedCommands {
		if !validAllowedCommand(pattern) {
			return bad("allowed_commands",
				"must be plain words that start with a program, such as systemctl reload app-*, not "+show.Text(pattern))
		}
	}
	choices := []string{"", readsAllow, readsAsk}
	if !slices.Contains(choices, n.ProvenReads) {
		return bad("proven_reads", "must be allow or ask, not "+show.Text(n.ProvenReads))
	}
	if !slices.Contains(choices, n.RootReads) {
		return bad("root_reads", "must be allow or ask, not "+show.Text(n.RootReads))
	}
	for _, glob := range n.ProbeTargets {
		if !validProbeTarget(glob) {
			return bad("probe_targets",
				"must be hosts or globs of hosts without scheme, port or prefix length, such as *.example.com or "+
					"10.0.0.*, not "+show.Text(glob))
		}
	}
	for _, pattern := range n.MaskPatterns {
		if _, err := mask.New(nil, []string{pattern}); err != nil {
			return bad("mask_patterns", "must be regular expressions: "+err.Error())
		}
	}
	return nil
}

var (
	hostGlob     = lazy.Compile(`^[\w.:*?-]+$`)
	hostWithPort = lazy.Compile(`^[^:]*:[^:]*$`)
)

func validProbeTarget(glob string) bool {
	return hostGlob.MatchString(glob) && !hostWithPort.MatchString(glob)
}

func badSetting(problem string, key ...string) error {
	return &fault.BadSetting{Key: slices.Concat([]string{"guardrail"}, key), Problem: problem}
}

func validBlockedPattern(pattern string) bool {
	// A regular expression would load, and block nothing.
	if strings.TrimSpace(pattern) == "" || strings.HasPrefix(pattern, "^") {
		return false
	}
	return harm.ValidPattern(pattern)
}

func validProtectedPath(glob string) bool {
	if strings.Contains(glob, "**/") || strings.Contains(glob, "{") {
		return false
	}
	return strings.HasPrefix(glob, "/") && wellFormed(glob)
}

func validNodeGlob(glob string) bool {
	if strings.HasPrefix(glob, "tag:") || strings.HasPrefix(glob, "!") || strings.ContainsAny(glob, ", ") {
		return false
	}
	return wellFormed(glob)
}

func validAllowedCommand(pattern string) bool {
	for _, c := range pattern {
		if !shell.IsPlain(c) && c != ' ' && c != '*' {
			return false
		}
	}
	words := strings.Fields(pattern)
	return len(words) > 0 && !strings.Contains(words[0], "*")
}

func wellFormed(glob string) bool {
	_, err := path.Match(glob, "")
	return err == nil
}
