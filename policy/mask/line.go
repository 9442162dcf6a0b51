package mask

import "strings"

// The detectors may look at each byte of a line workPerByte times, plus
// workPerLine bytes. Only a text made for the purpose needs more, and the rest
// of its line is then masked. This keeps the time linear.
const (
	workPerByte = 32
	workPerLine = 16 << 10
)

// A line is the text that the detectors look at, and what they have found in it.
type line struct {
	text   string
	file   fileKind
	memory *memory
	spans  []Span

	work    int // bytes looked at
	skipTo  int // cues before here are in something already dealt with
	keyEnd  int // the end of the last key that was judged
	content int // see contentStart; -1 until it is known
}

func (l *line) reset(text string) {
	*l = line{text: text, file: l.file, memory: l.memory, spans: l.spans[:0], content: -1}
}

// detect runs every detector.
func (l *line) detect() {
	if l.continueArmour() {
		return
	}
	l.continueBlock()
	l.continueData()
	l.continueProgram()
	l.memory.named.age()
	l.findRecord()
	l.followCues()
}

func (l *line) add(start, end int) {
	if start < end {
		l.spans = append(l.spans, Span{Start: start, End: end})
	}
}

// take adds a secret in which no other needs to be looked for.
func (l *line) take(start, end int) {
	l.add(start, end)
	l.skipTo = max(l.skipTo, end)
}

func (l *line) overworked() bool {
	return l.work > workPerLine+workPerByte*len(l.text)
}

// at returns the byte at i, or a newline outside the line.
func (l *line) at(i int) byte {
	if i < 0 || i >= len(l.text) {
		return '\n'
	}
	return l.text[i]
}

func (l *line) has(i int, prefix string) bool {
	return i >= 0 && i <= len(l.text) && strings.HasPrefix(l.text[i:], prefix)
}

// hasFold is has, ignoring the case of the line. The prefix is in lower case.
func (l *line) hasFold(i int, prefix string) bool {
	if i < 0 || i+len(prefix) > len(l.text) {
		return false
	}
	for j := range len(prefix) {
		if toLower(l.text[i+j]) != prefix[j] {
			return false
		}
	}
	return true
}

// while returns the end of the run of bytes of set that starts at i.
func (l *line) while(i int, set *byteSet) int {
	size := set.leading(l.text[min(i, len(l.text)):])
	l.work += size
	return i + size
}

// until returns the place of the first byte of set from i on, or the end of the line.
func (l *line) until(i int, set *byteSet) int {
	start := i
	for i < len(l.text) && !set[l.text[i]] {
		i++
	}
	l.work += i - start
	return i
}

// back returns the start of the run of bytes of set that ends at i.
func (l *line) back(i int, set *byteSet) int {
	end := i
	for i > 0 && set[l.text[i-1]] {
		i--
	}
	l.work += end - i
	return i
}

// index returns the place of the first s from i on, or -1.
func (l *line) index(i int, s string) int {
	skip := strings.Index(l.text[i:], s)
	if skip < 0 {
		l.work += len(l.text) - i
		return -1
	}
	l.work += skip
	return i + skip
}

// startsWord reports whether i follows no letter or digit, other than that of an escape such as \n or %20.
func (l *line) startsWord(i int) bool {
	return !alnum[l.at(i-1)] || l.at(i-2) == '\\' || l.at(i-3) == '%'
}

// wordBefore returns the word before the blanks and punctuation that end at i.
func (l *line) wordBefore(i int) string {
	end := l.back(i, beforeValue)
	return l.text[l.back(end, alnum):end]
}
