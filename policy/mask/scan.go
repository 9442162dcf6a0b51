package mask

import (
	"regexp"
	"slices"
	"strings"

	"xops/internal/base/order"
)

const (
	// A line of maxLine bytes or more is settled a segment at a time, with the
	// rest of maxLine in view after it, and segmentLead bytes before it.
	maxLine     = 64 << 10
	segmentSize = 32 << 10
	segmentLead = 4 << 10
)

// A scanner finds the secrets of one text, line by line. What it finds depends
// on the text alone, not on how much of it each call of scan was given.
type scanner struct {
	masker  *Masker
	learned *valueSet
	file    fileKind
	memory  memory

	lead     string // the end of the previous segment, within a long line
	inSecret bool   // the previous segment ended in the middle of a secret
}

// memory is what earlier lines say about the next one.
type memory struct {
	armour  armour   // the lines of a key or certificate
	named   named    // "name: PASSWORD" awaits its "value:"
	block   block    // "password: |" awaits its lines
	data    dataKind // the entries of a Kubernetes Secret
	program *program // a command that ended in a backslash
}

func newScanner(m *Masker, name string) scanner {
	return scanner{masker: m, file: kindOfFile(name)}
}

// scan returns the secrets in text[:settled], which is as much of text as later
// bytes cannot change: all of it, if final. The next call goes on from there.
func (s *scanner) scan(text string, final bool) (spans []Span, settled int) {
	known := s.masker.knownValues()
	l := &line{memory: &s.memory, file: s.file}
	for settled < len(text) {
		rest := text[settled:]
		size := strings.IndexByte(rest[:min(len(rest), maxLine)], '\n') + 1
		long := size == 0 && len(rest) >= maxLine
		if size == 0 && !long && !final {
			break
		}
		if size == 0 {
			size = min(len(rest), maxLine)
		}
		if !long && s.lead == "" && !s.memory.armour.lookAhead(rest, size, final) {
			break
		}
		found := s.findInLine(l, rest[:size], known)
		if long {
			found, size = s.endSegment(rest, found)
		}
		for _, span := range found {
			spans = append(spans, Span{Start: settled + span.Start, End: settled + span.End})
		}
		settled += size
	}
	return spans, settled
}

// findInLine returns the secrets in a line or segment. They are valid until l is used again.
func (s *scanner) findInLine(l *line, text string, known *valueSet) []Span {
	lead := len(s.lead)
	l.reset(s.lead + trimLineEnd(text))
	if s.inSecret {
		l.add(lead, l.until(lead, endOfWord))
	}
	s.lead = ""
	s.inSecret = false

	l.detect()
	l.findWide(s.masker)
	var masks []Span
	if len(l.spans) > 0 {
		masks = Masks(l.text)
		l.spans = slices.DeleteFunc(l.spans, func(span Span) bool { return overlaps(masks, span) })
	}
	known.find(l)
	s.learned.find(l)
	for _, pattern := range s.masker.patterns {
		l.findPattern(pattern)
	}
	if len(l.spans) == 0 {
		return nil
	}
	found := without(merged(l.spans), Masks(l.text))
	if lead == 0 {
		return found
	}
	found = without(found, []Span{{Start: 0, End: lead}})
	for i := range found {
		found[i].Start -= lead
		found[i].End -= lead
	}
	return found
}

// endSegment chooses where a segment ends, which is never inside a secret whose end is in view.
func (s *scanner) endSegment(text string, found []Span) ([]Span, int) {
	found = slices.DeleteFunc(found, func(span Span) bool { return span.Start >= segmentSize })
	size := segmentSize
	if len(found) > 0 {
		size = max(size, found[len(found)-1].End)
	}
	s.lead = strings.Clone(text[size-segmentLead : size])
	s.inSecret = size == maxLine
	return found, size
}

func (l *line) findPattern(pattern *regexp.Regexp) {
	for _, match := range pattern.FindAllStringSubmatchIndex(l.text, -1) {
		if len(match) > 2 {
			match = match[2:]
		}
		for bounds := range slices.Chunk(match, 2) {
			l.add(bounds[0], bounds[1])
		}
	}
}

func trimLineEnd(text string) string {
	return strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")
}

// merged sorts spans and joins those that overlap or touch.
func merged(spans []Span) []Span {
	order.Sort(spans, func(a, b Span) int { return a.Start - b.Start })
	joined := spans[:1]
	for _, span := range spans[1:] {
		last := &joined[len(joined)-1]
		if span.Start <= last.End {
			last.End = max(last.End, span.End)
		} else {
			joined = append(joined, span)
		}
	}
	return joined
}

// overlaps reports whether span shares a byte with one of sorted.
func overlaps(sorted []Span, span Span) bool {
	i, _ := slices.BinarySearchFunc(sorted, span.Start+1, func(s Span, end int) int { return s.End - end })
	return i < len(sorted) && sorted[i].Start < span.End
}

// without returns the parts of spans that lie outside holes. Both are sorted.
func without(spans, holes []Span) []Span {
	if len(holes) == 0 {
		return spans
	}
	var parts []Span
	for _, span := range spans {
		for len(holes) > 0 && holes[0].Start < span.End {
			if span.Start < holes[0].Start {
				parts = append(parts, Span{Start: span.Start, End: holes[0].Start})
			}
			span.Start = max(span.Start, holes[0].End)
			if holes[0].End > span.End {
				break
			}
			holes = holes[1:]
		}
		if span.Start < span.End {
			parts = append(parts, span)
		}
	}
	return parts
}
