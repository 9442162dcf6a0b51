package mask

import (
	"regexp"
	"slices"
	"strings"
)

const (
	segmentSize = 32 << 10
	maxLine     = 64 << 10
)

var firstPattern = regexp.MustCompile(`(?i)(?:password|secret|token|api_key)["']?[ \t]*[=:][ \t]*["']?([^\s"'$]{4,})` +
	`|://[^\s:/@]*:([^\s@/]+)@|^([A-Za-z0-9+/]{64,70})\s*$`)

type valueSet struct{ values []string }

func newValueSet() *valueSet { return &valueSet{} }

func (v *valueSet) addWithPieces(value string) { v.values = append(v.values, value) }

func (v *valueSet) with(values []string) *valueSet {
	if v == nil {
		v = newValueSet()
	}
	return &valueSet{values: slices.Concat(v.values, values)}
}

type scanner struct {
	masker  *Masker
	learned *valueSet
}

func newScanner(m *Masker, _ string) scanner { return scanner{masker: m} }

func (s *scanner) scan(text string, final bool) (spans []Span, settled int) {
	patterns := append([]*regexp.Regexp{firstPattern}, s.masker.patterns...)
	for _, value := range s.learned.with(s.masker.knownValues().with(nil).values).values {
		if len(value) >= 4 {
			patterns = append(patterns, regexp.MustCompile(regexp.QuoteMeta(strings.ToValidUTF8(value, "?"))))
		}
	}
	for line := range strings.Lines(text) {
		if !final && !strings.HasSuffix(line, "\n") && len(line) < maxLine {
			break
		}
		taken := Masks(line)
		for _, pattern := range patterns {
			for _, match := range pattern.FindAllStringSubmatchIndex(line, -1) {
				for i := min(2, len(match)-2); i < len(match); i += 2 {
					overlaps := func(t Span) bool { return t.Start < match[i+1] && match[i] < t.End }
					if match[i] >= 0 && !slices.ContainsFunc(taken, overlaps) {
						taken = append(taken, Span{Start: match[i], End: match[i+1]})
						spans = append(spans, Span{Start: settled + match[i], End: settled + match[i+1]})
					}
				}
			}
		}
		settled += len(line)
	}
	slices.SortFunc(spans, func(a, b Span) int { return a.Start - b.Start })
	return spans, settled
}

func (s scanner) preview(text string) ([]Span, int) {
	spans, _ := s.scan(text, true)
	if len(spans) > 0 {
		return nil, spans[0].Start
	}
	return nil, len(text)
}

// Command returns command with the secrets typed into it masked, for the log,
// and how many they are. It never hides anything that could execute.
func (m *Masker) Command(command string) (string, int) {
	if strings.ContainsAny(command, "$`;|&<>\n") {
		return command, 0
	}
	return m.Text("", command)
}
