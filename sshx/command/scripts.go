package command

import (
	"embed"
	"regexp"
	"strings"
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

// systemShell is named by its path, which no alias, function or PATH of the account changes.
const systemShell = "/bin/sh"

// scriptArgv runs a script with arguments.
func scriptArgv(script string, args ...string) []string {
	return append([]string{systemShell, "-c", script, "sh"}, args...)
}

// takesNoSemicolon matches the end of a line after which a semicolon is an error.
var takesNoSemicolon = regexp.MustCompile(`(^|\s)(do|then|else|in|\{|\||&|;;)$`)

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
