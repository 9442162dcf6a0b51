package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// path makes a setting absolute: ~ is the home directory, and the rest is
// relative to the file.
func (l *loader) path(setting string) string {
	if rest, inHome := strings.CutPrefix(setting, "~"); inHome {
		home, err := os.UserHomeDir()
		namesUser := rest != "" && !os.IsPathSeparator(rest[0])
		if err != nil || namesUser {
			l.fail(key{}, "cannot expand the ~ in %q; write the whole path", setting)
		}
		return filepath.Join(home, rest)
	}
	if setting == "" || filepath.IsAbs(setting) {
		return setting
	}
	return filepath.Join(l.dir, setting)
}

func (l *loader) paths(settings []string) []string {
	var paths []string
	for _, setting := range settings {
		paths = append(paths, l.path(setting))
	}
	return paths
}

// localRoots defaults to the working directory, unless that would open up the
// home directory.
func (l *loader) localRoots() []string {
	if l.has("mcp", "local_roots") { // also with every item commented out
		return l.paths(l.MCP.LocalRoots)
	}
	cwd, err := os.Getwd()
	if err != nil {
		return nil
	}
	here, err := os.Stat(".")
	if err != nil {
		return nil
	}
	home, err := os.UserHomeDir()
	if err != nil || isAtOrAbove(here, home) || isAtOrAbove(here, resolveLinks(home)) {
		return nil
	}
	return []string{cwd}
}

// isAtOrAbove reports whether dir is the directory at path, or one of its parents.
func isAtOrAbove(dir os.FileInfo, path string) bool {
	for {
		info, err := os.Stat(path)
		if err == nil && os.SameFile(dir, info) {
			return true
		}
		parent := filepath.Dir(path)
		if parent == path {
			return false
		}
		path = parent
	}
}

// ownPaths are the files on which the gateway's safety rests, each also with its
// links resolved. They may hold globs.
func (c *Config) ownPaths() []string {
	own := []string{c.Path, c.StateDir, c.ApprovalsDir, c.TeamDir, c.ChangesDir, c.JobsDir, c.LockDir, c.MaskKey}
	own = append(own, auditLogGlobs(c.AuditLog)...)
	for _, e := range c.Endpoints {
		own = append(own, e.TokenFile)
	}
	for _, s := range c.Stores {
		own = append(own, s.Path, s.Command)
	}
	for _, n := range c.Nodes.All() {
		own = append(own, n.KeyPaths()...)
		own = append(own, n.KnownHosts...)
		own = append(own, proxyProgram(n.ProxyCommand))
	}
	own = slices.DeleteFunc(own, func(path string) bool { return !filepath.IsAbs(path) })
	slices.Sort(own)
	own = slices.Compact(own)

	var resolved []string
	for _, path := range own {
		if target := resolveLinks(path); target != path {
			resolved = append(resolved, target)
		}
	}
	return append(own, resolved...)
}

// auditLogGlobs covers the log, its lock, and its older parts as we or logrotate
// name them: audit.log.1, audit.log-20270131.gz and audit.1.log.
func auditLogGlobs(log string) []string {
	globs := []string{log, log + ".*", log + "-*"}
	if extension := filepath.Ext(log); extension != "" {
		stem := strings.TrimSuffix(log, extension)
		globs = append(globs, stem+".*"+extension+"*", stem+"-*"+extension+"*")
	}
	return globs
}

// proxyProgram is the first word of a proxy command, or "".
func proxyProgram(command string) string {
	program, _, _ := strings.Cut(strings.TrimSpace(command), " ")
	return program
}

// resolveLinks follows the links in as much of path as exists.
func resolveLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	dir := filepath.Dir(path)
	if dir == path {
		return path
	}
	return filepath.Join(resolveLinks(dir), filepath.Base(path))
}
