package inspect

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"xops/internal/base/shellquote"
	"xops/policy"
)

const (
	// An account's PATH often lacks the administrative programs.
	inspectPrelude = `export PATH="$PATH:/usr/sbin:/sbin" SYSTEMD_COLORS=0; `

	factsScript = `echo '# system'; uname -snrm; grep '^PRETTY_NAME=' /etc/os-release 2>/dev/null; date; ` +
		`echo '# load'; uptime 2>/dev/null || cat /proc/loadavg; echo "CPUs: $(getconf _NPROCESSORS_ONLN)"; ` +
		`echo '# memory (MiB)'; free -m 2>/dev/null || head -n 3 /proc/meminfo; ` +
		`echo '# disks'; df -hPl 2>/dev/null || df -hP; echo '# inodes'; df -iPl 2>/dev/null; exit 0`

	portsScript = `if command -v ss >/dev/null; then ss -tulnp; else netstat -tulnp; fi`
)

// script is the sh text that answers q. Every field reaches it through shellquote.Quote.
func (q Question) Script(rules *policy.Rules, root Root) string {
	limit := cmp.Or(q.Limit, defaultLines)
	script := ""
	switch q.Kind {
	case "facts":
		script = factsScript
	case "ports":
		script = portsScript
	case "service":
		script = "systemctl --no-pager --full --failed"
		if q.Unit != "" {
			// Status 3 says that the unit is not running, which is an answer.
			script = shellquote.Quote("systemctl", "--no-pager", "--full", "-n", strconv.Itoa(cmp.Or(q.Limit, 10)), "status", "--", q.Unit) + `; s=$?; [ $s = 3 ] || exit $s`
		}
	case "logs":
		script = q.logs(limit)
	case "search":
		script = q.search(rules, root, limit)
	case "find":
		script = firstLines(q.find(rules, root, "-exec", "ls", "-ld", "--", "{}", "+"), "", limit)
	}
	if q.Walks() {
		// What was rated, and what a walk skips, hold only for a path without links.
		script = "p=" + shellquote.Quote(root.Path) + `; r=$(readlink -f "$p"); [ "${r:-$p}" = "$p" ] || { printf '%s leads to %s; ask about that path\n' "$p" "$r"; exit 1; }; ` + script
	}
	return inspectPrelude + script
}

// grep returns a script that checks pattern, and then a command that looks for
// it. The pattern travels in a variable, since find would act on a ; or a {}.
func (q Question) grep(pattern string) (setUp, grep string) {
	grep = `grep -E -e "$pattern"`
	if q.IgnoreCase {
		grep += " -i"
	}
	return "export pattern=" + shellquote.Quote(pattern) + "; " + grep + ` </dev/null; [ $? = 1 ] || exit 2; `, grep
}

// search takes no match, grep's status 1, for an answer. One NUL makes a log
// binary to grep: in a tree such a match is named, and in one file it is shown.
func (q Question) search(rules *policy.Rules, root Root, limit int) string {
	setUp, grep := q.grep(q.Pattern)
	source := grep + " -aHn -- " + shellquote.Quote(root.Path) + ` || [ $? = 1 ]`
	if !root.File {
		source = q.find(rules, root, "-type", "f", "!", "-iname", "core", "-exec", "sh", "-c", grep+` -Hn -- "$@" || [ $? = 1 ]`, "sh", "{}", "+")
	}
	return setUp + firstLines(source, "", limit)
}

func (q Question) logs(limit int) string {
	argv := []string{"journalctl", "--no-pager", "--output=short-iso", "--reverse"}
	since, _ := q.since()
	for _, option := range [][2]string{{"--unit=", q.Unit}, {"--since=", since}, {"--priority=", q.Priority}} {
		if option[1] != "" {
			argv = append(argv, option[0]+option[1])
		}
	}
	// Reading from the newest entry ends as soon as there are enough.
	setUp, filter := "", ""
	if q.Match != "" {
		setUp, filter = q.grep(q.Match)
		filter = "| " + filter + " -a"
	}
	return setUp + "echo '[newest first]'; " + firstLines(shellquote.Quote(argv...), filter, limit)
}

// find walks from root without following links, and skips what policy hides.
func (q Question) find(rules *policy.Rules, root Root, action ...string) string {
	argv := []string{"find", "-H", root.Path}
	if q.MaxDepth > 0 {
		argv = append(argv, "-maxdepth", strconv.Itoa(q.MaxDepth))
	}
	tests := q.findTests()
	if tests != nil { // an unwanted file is spared the long list below
		argv = slices.Concat(argv, []string{"!", "-type", "d", "!", "("}, tests, []string{")", "-o"})
	}
	// The root itself was rated, so it is never skipped.
	argv = append(argv, "!", "-path", globEscapes.Replace(root.Path), "(", "-name", "")
	e := rules.Exclusions()
	names, dirs, paths := e.Names, e.Dirs, e.Paths
	for _, name := range slices.Concat(names, dirs) {
		argv = append(argv, "-o", "-iname", name)
	}
	for _, p := range paths {
		if p = path.Clean(p); strings.ContainsAny(p, `[\`) {
			argv = append(argv, "-o", "-ipath", globEscapes.Replace(p)) // it may be a name, not a glob
		}
		argv = append(argv, "-o", "-ipath", p)
		// The operator may have named it through the link that led here.
		if rest, below := strings.CutPrefix(p, path.Clean(q.Path)+"/"); below && path.Clean(q.Path) != root.Path {
			argv = append(argv, "-o", "-ipath", path.Join(globEscapes.Replace(root.Path), rest))
		}
	}
	argv = append(argv, ")", "-prune", "-o")
	return shellquote.Quote(slices.Concat(argv, tests, action)...)
}

// findTests are what an entry must pass to be wanted.
func (q Question) findTests() (tests []string) {
	if q.Name != "" && q.IgnoreCase && q.Kind == "find" {
		tests = append(tests, "-iname", q.Name)
	} else if q.Name != "" {
		tests = append(tests, "-name", q.Name)
	}
	if q.Type != "" {
		tests = append(tests, "-type", q.Type[:1])
	}
	if q.MinBytes > 0 {
		tests = append(tests, "-size", fmt.Sprintf("+%dc", q.MinBytes-1))
	}
	return tests
}

var globEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// firstLines shows up to limit lines of "source | filter", and says if there
// are more. The status is the source's, unless it was cut short. Its complaints
// count as lines, or they could crowd out the answer.
func firstLines(source, filter string, limit int) string {
	return fmt.Sprintf(`exec 4>&1; s=$({ { { %s; echo $? >&3; } %s; } 2>&1 | { n=0; while IFS= read -r line; do `+
		`if [ $((n+=1)) -gt %d ]; then echo '[stopped after %[3]d lines; raise limit or narrow the question]'; echo more >&3; break; fi; `+
		`printf '%%s\n' "$line"; done; } >&4; } 3>&1); case $s in *more*) exit 0;; esac; exit ${s:-1}`, source, filter, limit)
}
