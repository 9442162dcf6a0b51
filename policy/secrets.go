package policy

import (
	"path"
	"slices"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/readonly"
)

// holdsSecrets reports whether an access to name may show a secret.
func holdsSecrets(name string, access Access) bool {
	p := pathname.Normal(name)
	if isSecret(p, access) {
		return true
	}
	// A relative path may start in a home directory, or just above one.
	return !pathname.IsAbs(name) && isSecret("/home"+p, access)
}

// isSecret reports whether p is secret by name, or, for a read of content, by place.
func isSecret(p string, access Access) bool {
	var places []string
	if access.readsContent() {
		places = placesOf(p)
	}
	switch {
	case slices.ContainsFunc(places, kernelSecret.MatchString):
		return true
	case publicPath.MatchString(p):
		return false
	}
	return isSecretByName(p) || slices.ContainsFunc(places, isSecretPlace)
}

func isSecretByName(p string) bool {
	for name := range strings.SplitSeq(p, "/") {
		if pathname.MatchAny(secretDirs, name) {
			return true
		}
	}
	// Many of the kernel's settings are named for keys, and hold only limits.
	if strings.HasPrefix(p, "/proc/sys/") {
		return false
	}
	return isSecretFileName(path.Base(p))
}

func isSecretPlace(p string) bool {
	if within(p, secretPaths) {
		return true
	}
	return programState.MatchString(p) && !knownState.MatchString(p)
}

// placesOf returns p, and what it would be if it lay in a copy of the system's
// tree: a backup, a container's root, /usr/local/etc or /export/home.
func placesOf(p string) []string {
	places := []string{p}
	for _, top := range []string{"/etc/", "/var/", "/run/", "/proc/", "/home/", "/root/"} {
		if i := strings.LastIndex(p, top); i > 0 {
			places = append(places, p[i:])
		}
	}
	return places
}

// maxBackupSuffixes is how many endings a backup may add, as in shadow.1.bak.gz.
const maxBackupSuffixes = 4

// isSecretFileName reports whether name is among secretNames, or is a backup of one.
func isSecretFileName(name string) bool {
	for range maxBackupSuffixes + 1 {
		if pathname.MatchAny(secretNames, name) {
			return true
		}
		start := backupSuffixStart(name)
		if start <= 0 {
			return false
		}
		name = name[:start]
	}
	return false
}

// backupWords may follow a - or _ in the name of a backup, as a date may.
var backupWords = []string{"old", "new", "bak", "backup", "orig", "copy", "save"}

// backupSuffixStart returns the index of the last ending of name that a backup may have added, or -1.
func backupSuffixStart(name string) int {
	dot := strings.LastIndexAny(name, ".~")
	dash := strings.LastIndexAny(name, "-_")
	if dash <= dot {
		return dot
	}
	word := name[dash+1:]
	onlyDigits := strings.Trim(word, "0123456789") == "" // or nothing, as in shadow-
	if onlyDigits || slices.Contains(backupWords, word) {
		return dash
	}
	return dot
}

// Exclusions are the secret and protected paths as globs, for a walk that runs
// on a node, where Secret cannot be asked.
type Exclusions = readonly.Exclusions

// Exclusions covers every path for which Secret is true, and some more.
func (r *Rules) Exclusions() Exclusions {
	e := Exclusions{Dirs: slices.Clone(secretDirs), State: slices.Clone(stateGlobs)}
	for _, name := range secretNames {
		e.Names = append(e.Names, name)
		if !strings.HasSuffix(name, "*") {
			e.Names = append(e.Names, name+`[.~_\-]*`) // its backups
		}
	}
	for _, glob := range secretPaths {
		e.Paths = append(e.Paths, "*"+strings.TrimPrefix(glob, "~")) // also in a copy of the system's tree
	}
	e.Paths = append(e.Paths, unwalkedGlobs...)
	e.Protected = spellings(r.ProtectedPaths)
	e.Paths = slices.Concat(e.Paths, e.Protected, spellings(r.OwnPaths))
	return e
}

// spellings returns globs as a walk may meet them: /var/run/app also under its real name, /run/app.
func spellings(globs []string) []string {
	var all []string
	for _, glob := range globs {
		if glob == "" {
			continue
		}
		glob = path.Clean(glob)
		all = append(all, glob)
		if resolved := pathname.Normal(glob); !strings.EqualFold(resolved, glob) {
			all = append(all, resolved)
		}
	}
	return all
}
