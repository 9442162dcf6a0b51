package mask

import "strings"

// contentStart returns where the line starts once indentation is set aside, and
// what grep, cat -n, diff, the journal and docker put before a file's own text.
func (l *line) contentStart() int {
	if l.content < 0 {
		l.content = l.while(l.afterMark(l.afterGrep(l.afterLogger())), blank)
	}
	return l.content
}

// maxPrefix is the longest prefix that contentStart looks for.
const maxPrefix = 200

// afterLogger skips "Mar 4 10:00:00 host app[12]: ", "web-1 | " and "2025-03-04T10:00:00Z ".
func (l *line) afterLogger() int {
	head := l.text[:min(len(l.text), maxPrefix)]
	if end := strings.Index(head, "]: "); end > 0 && digit[head[end-1]] {
		return end + len("]: ")
	}
	first := l.until(0, blank)
	if bar := l.while(first, blank); first > 0 && l.has(bar, "| ") {
		return bar + len("| ")
	}
	if l.at(4) == '-' && l.at(10) == 'T' && l.at(first) == ' ' {
		return first + 1
	}
	return 0
}

// afterGrep skips "path:12:", "path-12-", "12:", "path:" and "   12<tab>".
func (l *line) afterGrep(i int) int {
	number := l.while(i, blank)
	if end := l.while(number, digit); end > number && strings.IndexByte(":-\t", l.at(end)) >= 0 {
		return end + 1
	}
	pathEnd := l.while(i, pathByte)
	path := l.text[i:pathEnd]
	if !containsAny(path, ".", "/") {
		return i
	}
	if end, found := l.afterNumber(pathEnd, ':'); found {
		return end
	}
	for dash := i; dash < pathEnd; dash++ {
		if end, found := l.afterNumber(dash, '-'); found {
			return end
		}
	}
	if l.at(pathEnd) == ':' && (strings.Contains(path, "/") || l.at(pathEnd+1) != ' ') {
		return pathEnd + 1
	}
	return i
}

// afterNumber skips a number with sign on both sides.
func (l *line) afterNumber(i int, sign byte) (int, bool) {
	if l.at(i) != sign {
		return i, false
	}
	end := l.while(i+1, digit)
	return end + 1, end > i+1 && l.at(end) == sign
}

// afterMark skips the mark of a diff.
func (l *line) afterMark(i int) int {
	switch {
	case l.at(i) == '+', l.at(i) == '-' && l.at(i+1) != '-', l.has(i, "> "), l.has(i, "< "):
		return i + 1
	}
	return i
}

// startsStatement reports whether only a prefix, a comment sign or a list's dash comes before i.
func (l *line) startsStatement(i int) bool {
	return l.back(i, statementLead) <= l.contentStart()
}

// endsStatement reports whether only punctuation or a comment comes after i.
func (l *line) endsStatement(i int) bool {
	end := l.while(i, statementTail)
	return end == len(l.text) || l.at(end) == '#' || l.has(end, "//") || l.has(i, " ;")
}
