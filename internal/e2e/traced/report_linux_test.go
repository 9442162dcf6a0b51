package traced

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"xops/policy/readonly"
)

var (
	//go:embed testdata/method.md
	method string
	//go:embed testdata/manuals.txt
	manualsFile string
)

// report returns the text of docs/traced.md.
func report(all []result) string {
	var page strings.Builder
	page.WriteString(method)
	names := bestEndings(all)
	writeCounts(&page, all, names)
	writeKnown(&page)
	page.WriteString("\n## Not run\n\nA model read these rows against the manual that is named, in most cases only the entries concerned.\n")
	page.WriteString("\n### The program was not installed\n")
	writeNames(&page, names[missing])
	page.WriteString("\n### No command succeeded\n\nThe program was traced, but stopped early. " +
		"Most of these need a daemon, a device or a privilege that the sandbox lacks; " +
		"a few only lacked something to show.\n")
	writeNames(&page, names[failed])
	page.WriteString("\n### No proven command was built\n")
	writeNames(&page, names[unproven])
	writeUntriedOptions(&page, all)
	return page.String()
}

// bestEndings sorts the rows' names by the furthest that a command of theirs came.
func bestEndings(all []result) map[ending][]string {
	order := []ending{"", missing, unproven, secret, failed, succeeded}
	best := map[string]ending{}
	for _, res := range all {
		end := res.Ending
		if end == stopped {
			end = succeeded
		}
		if res.Name != "" && slices.Index(order, end) > slices.Index(order, best[res.Name]) {
			best[res.Name] = end
		}
	}
	names := map[ending][]string{}
	for _, name := range slices.Sorted(maps.Keys(best)) {
		names[best[name]] = append(names[best[name]], name)
	}
	return names
}

func writeCounts(page *strings.Builder, all []result, names map[ending][]string) {
	commands := map[ending]int{}
	for _, res := range all {
		commands[res.Ending]++
	}
	page.WriteString("\n## Counts\n\n| | |\n|---|---:|\n")
	count := func(what string, n int) { fmt.Fprintf(page, "| %s | %d |\n", what, n) }
	count("Rows", len(readonly.Rows()))
	count("Their names, such as `ls` and `git log`", len(readonly.FormNames()))
	count("Names with a command that succeeded or went on waiting", len(names[succeeded]))
	count("Names with no command that succeeded", len(names[failed]))
	count("Names whose program was not installed", len(names[missing]))
	count("Names that show a secret, and so never run unasked", len(names[secret]))
	count("Names for which no proven command was built", len(names[unproven]))
	count("Commands traced", commands[succeeded]+commands[failed]+commands[stopped])
	count("Commands that succeeded", commands[succeeded])
	count("Commands that ended with an error", commands[failed])
	count("Commands that were stopped at a time limit", commands[stopped])
}

func writeKnown(page *strings.Builder) {
	page.WriteString("\n## Exceptions\n\nThese acts are accepted.\n\n| Programs | Act | Reason |\n|---|---|---|\n")
	for _, e := range exceptions {
		object := strings.ReplaceAll(e.object, "|", `\|`)
		fmt.Fprintf(page, "| %s | %s `%s` | %s |\n", commas(e.programs), e.kind, object, e.reason)
	}
	page.WriteString("\n## Programs that start others\n\nWhat those do is traced too.\n\n" +
		"| Programs | May start |\n|---|---|\n")
	for _, h := range helpers {
		fmt.Fprintf(page, "| %s | %s |\n", commas(h.programs), commas(h.started))
	}
}

func commas(list string) string { return strings.Join(strings.Fields(list), ", ") }

// writeNames gives each program a line, with its subcommands among names.
func writeNames(page *strings.Builder, names []string) {
	if len(names) == 0 {
		page.WriteString("\nNone.\n")
		return
	}
	subcommands := map[string][]string{}
	for _, name := range names {
		program, rest, _ := strings.Cut(name, " ")
		if rest == "" {
			rest = "(alone)"
		}
		subcommands[program] = append(subcommands[program], rest)
	}
	page.WriteString("\n| Program | With | Manual |\n|---|---|---|\n")
	for _, program := range slices.Sorted(maps.Keys(subcommands)) {
		fmt.Fprintf(page, "| %s | %s | %s |\n", program, strings.Join(subcommands[program], ", "), manualOf(program))
	}
}

func manualOf(program string) string {
	for _, line := range entries(manualsFile) {
		programs, manual, _ := strings.Cut(line, ": ")
		if slices.Contains(strings.Fields(programs), program) {
			return manual
		}
	}
	return "none"
}

func writeUntriedOptions(page *strings.Builder, all []result) {
	untried := map[string][]string{}
	for _, res := range all {
		if res.Option != "" && res.Ending == unproven {
			untried[res.Name] = append(untried[res.Name], res.Option)
		}
	}
	page.WriteString("\n### Options for which no proven command was built\n\n" +
		"The test has no value or operand that their row accepts, or they show a secret and so always ask.\n\n")
	for _, name := range slices.Sorted(maps.Keys(untried)) {
		fmt.Fprintf(page, "- `%s`: `%s`\n", name, strings.Join(untried[name], " "))
	}
}
