package mask

import "strings"

// findWide finds the secrets of a line in UTF-16 or UTF-32, as a command prints
// it: ASCII with NULs between. Their values keep those NULs.
func (l *line) findWide(m *Masker) {
	if strings.IndexByte(l.text, 0) < 0 {
		return
	}
	var narrow []byte
	var places []int
	for i := range len(l.text) {
		isOrderMark := l.text[i] >= 0xfe
		if l.text[i] != 0 && !isOrderMark {
			narrow = append(narrow, l.text[i])
			places = append(places, i)
		}
	}
	for _, span := range m.Find("", string(narrow)) {
		start := places[span.Start]
		if l.at(start+1) == 0 { // else the NULs stand between words of plain text
			l.add(start, places[span.End-1]+1)
		}
	}
}
