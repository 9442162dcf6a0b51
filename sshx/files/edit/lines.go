package edit

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"strings"
)

const (
	// maxDiffedBytes bounds each of two versions that are compared line by line.
	maxDiffedBytes = 1 << 20
	// maxDiffDepth keeps the work near the length of the texts. Past it, lines are
	// shown as removed and added that could have been shown as kept.
	maxDiffDepth = 16

	noNewline = "\\ No newline at the end\n"
)

// A diffLine is a line with its mark: a space, a minus or a plus.
type diffLine struct {
	mark byte
	text string
}

// Lines shows each place where two texts differ, with a few lines around it.
func Lines(oldText, newText string) string {
	marked := compare(slices.Collect(strings.Lines(oldText)), slices.Collect(strings.Lines(newText)), 0)
	var out strings.Builder
	shownUpTo := 0
	for i, line := range marked {
		near := marked[max(i-contextLines, 0):min(i+contextLines+1, len(marked))]
		if !slices.ContainsFunc(near, func(l diffLine) bool { return l.mark != ' ' }) {
			continue
		}
		if shownUpTo > 0 && shownUpTo < i {
			out.WriteString("@@\n")
		}
		shownUpTo = i + 1
		out.WriteByte(line.mark)
		out.WriteString(line.text)
		if !strings.HasSuffix(line.text, lf) {
			out.WriteString(lf)
			if line.mark != ' ' {
				out.WriteString(noNewline)
			}
		}
	}
	return out.String()
}

// LinesOf is Lines for two versions of a file, which show turns into text.
func LinesOf(oldContent, newContent []byte, show func([]byte) string) string {
	isText := func(content []byte) bool {
		return len(content) <= maxDiffedBytes && !bytes.Contains(content, []byte{0})
	}
	if !isText(oldContent) || !isText(newContent) {
		return fmt.Sprintf("\\ %d bytes become %d; they are too many to compare, or are not text\n", len(oldContent), len(newContent))
	}
	return Lines(show(oldContent), show(newContent))
}

// Added shows a text as all new.
func Added(text string) string {
	var out strings.Builder
	out.Grow(len(text) + strings.Count(text, lf) + 1)
	for line := range strings.Lines(text) {
		out.WriteString("+")
		out.WriteString(line)
	}
	return out.String()
}

// Reverse turns a diff around. mask gets the text of each side, without marks.
func Reverse(diff string, mask func(string) string) string {
	var before, after strings.Builder
	for line := range strings.Lines(diff) {
		if line[0] == ' ' || line[0] == '-' {
			before.WriteString(strings.TrimSuffix(line[1:], lf) + lf)
		}
		if line[0] == ' ' || line[0] == '+' {
			after.WriteString(strings.TrimSuffix(line[1:], lf) + lf)
		}
	}
	return Lines(mask(after.String()), mask(before.String()))
}

// WithoutContext returns the lines that a diff removes or adds.
func WithoutContext(diff string) string {
	var out strings.Builder
	for line := range strings.Lines(diff) {
		if line[0] != ' ' {
			out.WriteString(line)
		}
	}
	return out.String()
}

// compare keeps the lines that both sides start and end with. Between those it
// keeps lines that occur once on each side, and compares what lies between them.
func compare(a, b []string, depth int) (marked []diffLine) {
	head := 0
	for head < min(len(a), len(b)) && a[head] == b[head] {
		head++
	}
	tail := 0
	for head+tail < min(len(a), len(b)) && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	marked = appendMarked(marked, ' ', a[:head])
	end := a[len(a)-tail:]
	a, b = a[head:len(a)-tail], b[head:len(b)-tail]

	var anchors []anchor
	if depth < maxDiffDepth && len(a) > 0 && len(b) > 0 {
		anchors = inOrder(uniqueInBoth(a, b))
	}
	if anchors == nil {
		marked = appendMarked(appendMarked(marked, '-', a), '+', b)
		return appendMarked(marked, ' ', end)
	}
	var from anchor
	for _, at := range anchors {
		marked = append(marked, compare(a[from.a:at.a], b[from.b:at.b], depth+1)...)
		marked = append(marked, diffLine{mark: ' ', text: a[at.a]})
		from = anchor{a: at.a + 1, b: at.b + 1}
	}
	marked = append(marked, compare(a[from.a:], b[from.b:], depth+1)...)
	return appendMarked(marked, ' ', end)
}

func appendMarked(marked []diffLine, mark byte, lines []string) []diffLine {
	for _, line := range lines {
		marked = append(marked, diffLine{mark: mark, text: line})
	}
	return marked
}

// An anchor is the index of one line on each side.
type anchor struct{ a, b int }

// uniqueInBoth returns the lines that each side has once, in the order of a.
func uniqueInBoth(a, b []string) (anchors []anchor) {
	const repeated = -1
	indexOf := func(lines []string) map[string]int {
		indexes := map[string]int{}
		for i, line := range lines {
			if _, seen := indexes[line]; seen {
				i = repeated
			}
			indexes[line] = i
		}
		return indexes
	}
	inA, inB := indexOf(a), indexOf(b)
	for i, line := range a {
		if j, found := inB[line]; found && j != repeated && inA[line] == i {
			anchors = append(anchors, anchor{a: i, b: j})
		}
	}
	return anchors
}

// inOrder returns the longest run of anchors that are also in the order of b.
func inOrder(anchors []anchor) (longest []anchor) {
	var ends []int // ends[n] is the anchor with the lowest b that ends a run of n+1
	previous := make([]int, len(anchors))
	for i, at := range anchors {
		length := sort.Search(len(ends), func(n int) bool { return anchors[ends[n]].b > at.b })
		previous[i] = -1
		if length > 0 {
			previous[i] = ends[length-1]
		}
		if length == len(ends) {
			ends = append(ends, i)
		}
		ends[length] = i
	}
	if ends == nil {
		return nil
	}
	for i := ends[len(ends)-1]; i >= 0; i = previous[i] {
		longest = append(longest, anchors[i])
	}
	slices.Reverse(longest)
	return longest
}
