package inspect

import (
	"cmp"
	"embed"
	"strconv"
	"strings"

	"xops/internal/base/shellquote"
	"xops/policy"
)

// The values of Question.Limit where it is left out.
const (
	defaultLines       = 200
	defaultStatusLines = 10 // of the log that ends a unit's status
)

//go:embed scripts/*.sh
var scripts embed.FS

// Script is the sh text that answers q. root is ignored unless q Walks.
func (q Question) Script(rules *policy.Rules, root Root) string {
	var s script
	s.include("common.sh")
	switch q.Kind {
	case kindFacts:
		s.include("facts.sh")
	case kindPorts:
		s.include("ports.sh")
	case kindService:
		s.set("unit", q.Unit)
		s.set("limit", strconv.Itoa(cmp.Or(q.Limit, defaultStatusLines)))
		s.include("service.sh")
	case kindLogs:
		q.addReport(&s)
		q.addPattern(&s, q.Match)
		s.setParameters(q.journalFilters())
		s.include("logs.sh")
	case kindFind:
		q.addReport(&s)
		q.addWalk(&s, rules.Exclusions(), root)
		s.include("find.sh")
	case kindSearch:
		q.addReport(&s)
		q.addPattern(&s, q.Pattern)
		q.addWalk(&s, rules.Exclusions(), root)
		s.set("search_files", source("search_files.sh"))
		s.include("search.sh")
	}
	return s.String()
}

func (q Question) addReport(s *script) {
	s.set("limit", strconv.Itoa(cmp.Or(q.Limit, defaultLines)))
	s.include("report.sh")
}

func (q Question) addPattern(s *script, pattern string) {
	options := "-E"
	if q.IgnoreCase {
		options = "-Ei"
	}
	s.set("pattern", pattern)
	s.set("grep_options", options)
	s.include("pattern.sh")
}

// journalFilters are options for journalctl. Each holds its value, which so cannot be an option itself.
func (q Question) journalFilters() []string {
	var filters []string
	if q.Unit != "" {
		filters = append(filters, "--unit="+q.Unit)
	}
	if since, _ := q.since(); since != "" {
		filters = append(filters, "--since="+since)
	}
	if q.Priority != "" {
		filters = append(filters, "--priority="+q.Priority)
	}
	return filters
}

// A script is sh text under construction. Its methods quote every value, and
// are the only way by which a caller's words get into it.
type script struct{ text strings.Builder }

func (s *script) set(variable, value string) {
	s.text.WriteString(variable + "=" + shellquote.Quote(value) + "\n")
}

// setList sets a variable to words without newlines, one a line.
func (s *script) setList(variable string, words []string) {
	s.set(variable, strings.Join(words, "\n"))
}

// setParameters sets "$@".
func (s *script) setParameters(words []string) {
	s.text.WriteString("set -- " + shellquote.Quote(words...) + "\n")
}

func (s *script) include(name string) { s.text.WriteString(source(name)) }

func (s *script) String() string { return s.text.String() }

// source returns one of scripts, without its comments and indentation.
func source(name string) string {
	data, err := scripts.ReadFile("scripts/" + name)
	if err != nil {
		panic(err) // the names are constants, and the files are embedded
	}
	var code strings.Builder
	for line := range strings.Lines(string(data)) {
		line = strings.TrimLeft(line, "\t")
		if line != "\n" && !strings.HasPrefix(line, "#") {
			code.WriteString(line)
		}
	}
	return code.String()
}
