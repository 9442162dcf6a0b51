package edit

import (
	"slices"
	"strings"
)

const (
	contextLines = 3
	contextBytes = 1 << 10 // on each side, should lines be long
)

// Diff shows the change with a few lines around it. It has the content's parts
// from show, and the new text from newText, so that both can be masked.
func (c Change) Diff(show func(Span) string, newText string) string {
	above := strings.SplitAfter(show(Span{Start: max(c.start-contextBytes, 0), End: c.start}), lf)
	below := strings.SplitAfter(show(Span{Start: c.end, End: min(c.end+contextBytes, len(c.content))}), lf)
	// One more on each side, for the rest of the lines that the change lies in.
	before := strings.Join(above[max(len(above)-contextLines-1, 0):], "")
	after := strings.Join(below[:min(contextLines+1, len(below))], "")
	return Diff(before+show(c.Replaced())+after, before+c.inDialect(newText)+after)
}

// Diff marks the lines between those that both texts begin and end with.
func Diff(oldText, newText string) string {
	oldLines := slices.Collect(strings.Lines(oldText))
	newLines := slices.Collect(strings.Lines(newText))
	shortest := min(len(oldLines), len(newLines))
	head := 0
	for head < shortest && oldLines[head] == newLines[head] {
		head++
	}
	tail := 0
	for head+tail < shortest && oldLines[len(oldLines)-1-tail] == newLines[len(newLines)-1-tail] {
		tail++
	}

	var out strings.Builder
	endsDiffer := strings.HasSuffix(oldText, lf) != strings.HasSuffix(newText, lf)
	write := func(mark string, lines []string) {
		for _, line := range lines {
			line, ended := strings.CutSuffix(line, lf)
			out.WriteString(mark + line + lf)
			if !ended && endsDiffer {
				out.WriteString("\\ No newline at the end\n")
			}
		}
	}
	tailStart := len(oldLines) - tail
	write(" ", oldLines[max(head-contextLines, 0):head])
	write("-", oldLines[head:tailStart])
	write("+", newLines[head:len(newLines)-tail])
	write(" ", oldLines[tailStart:tailStart+min(tail, contextLines)])
	return out.String()
}
