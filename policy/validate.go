package policy

import (
	"path"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/policy/harm"
	"xops/policy/internal/show"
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
	if err := validateAllowedCommands(r.AllowedCommands, "allowed_commands"); err != nil {
		return err
	}
	for _, node := range r.Nodes {
		if !validNodeGlob(node.Glob) {
			return badSetting("must be a glob of node IDs, such as db-*; tags, lists and ! would match no node",
				"nodes", node.Glob)
		}
		if err := validateAllowedCommands(node.AllowedCommands, "nodes", node.Glob, "allowed_commands"); err != nil {
			return err
		}
	}
	return nil
}

func validateAllowedCommands(patterns []string, key ...string) error {
	for _, pattern := range patterns {
		if !validAllowedCommand(pattern) {
			return badSetting("must be plain words that start with a program, such as systemctl reload app-*, not "+
				show.Text(pattern), key...)
		}
	}
	return nil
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
