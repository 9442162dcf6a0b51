package command

import (
	"embed"
	"strconv"
	"strings"
	"sync"

	"xops/internal/base/lazy"
)

//go:embed scripts/*.sh
var scriptFiles embed.FS

// The scripts that we send. Each file says what its script does.
var (
	readyScript    = oneLine("common.sh", "ready.sh")
	loadScript     = oneLine("common.sh", "load.sh")
	raiseScript    = oneLine("common.sh", "raise.sh")
	raisedScript   = oneLine("common.sh", "raised.sh")
	envScript      = oneLine("common.sh", "env.sh")
	namedScript    = oneLine("common.sh", "named.sh")
	findRootScript = oneLine("find_root.sh")
	probeScript    = oneLine("probe.sh")
	stopScript     = oneLine("stop.sh")
)

// The scripts of a shield are joined when the first is needed.
var (
	// shieldScripts are hide.sh and its first two arguments.
	shieldScripts = sync.OnceValue(func() []string {
		return shortened(oneLine("hide.sh"), oneLine("common.sh", "spool.sh", "shield.sh"), stopScript)
	})
	againScript     = lazily("again.sh")
	bashStateScript = lazily("bash_state.sh")
	followScript    = lazily("spool.sh", "follow.sh")
	collectScript   = lazily("spool.sh", "collect.sh")
)

func lazily(names ...string) func() string {
	return sync.OnceValue(func() string { return oneLine(names...) })
}

var longName = lazy.Compile(`\b[a-z]+(_[a-z]+)+\b`)

// shortened numbers the variables and functions that have an underscore in their
// names, and drops the blank after a semicolon. A shield then fits into a line
// that Dropbear takes, which saves a round trip.
func shortened(scripts ...string) []string {
	short := map[string]string{}
	rename := func(name string) string {
		if short[name] == "" {
			short[name] = "_" + strconv.FormatInt(int64(len(short)), 36)
		}
		return short[name]
	}
	for i, script := range scripts {
		scripts[i] = longName.ReplaceAllStringFunc(strings.ReplaceAll(script, "; ", ";"), rename)
	}
	return scripts
}

// systemShell is named by its path, which no alias, function or PATH of the account changes.
const systemShell = "/bin/sh"

// scriptArgv runs a script with arguments.
func scriptArgv(script string, args ...string) []string {
	return append([]string{systemShell, "-c", script, "sh"}, args...)
}

// takesNoSemicolon matches the end of a line after which a semicolon is an error.
var takesNoSemicolon = lazy.Compile(`(^|\s)(do|then|else|in|\{|\||&|;;)$`)

// oneLine joins scripts without their comments. csh cannot quote a newline,
// and a shell that we have mistaken would take each line for a command.
func oneLine(names ...string) string {
	var joined []string
	for _, name := range names {
		source, err := scriptFiles.ReadFile("scripts/" + name)
		if err != nil {
			panic(err)
		}
		for line := range strings.Lines(string(source)) {
			line = strings.TrimSpace(line)
			if line == "" || strings.HasPrefix(line, "#") {
				continue
			}
			if !takesNoSemicolon.MatchString(line) {
				line += ";"
			}
			joined = append(joined, line)
		}
	}
	return strings.Join(joined, " ")
}
