package mask

import (
	"encoding/binary"
	"slices"
	"strings"
)

const (
	// pieceSize is the shortest run of a value that is masked wherever it stands.
	pieceSize = 8
	// minWord is the shortest value, or field of one, that is masked as a whole word.
	minWord = 4
	// maxCommonWord is the longest run of letters that is taken for a word of the language.
	maxCommonWord = 11
	// maxLearned is how many bytes of values a Writer learns. Past it, every line is masked.
	maxLearned = 1 << 20
)

// A valueSet finds given values in a line. A nil set finds none.
type valueSet struct {
	values []string
	size   int

	starts [1 << 16]bool       // by a hash of the first minWord bytes of all that is below
	long   map[uint64][]string // values, by their first pieceSize bytes
	pieces map[uint64]bool     // runs of pieceSize bytes
	words  wordSet             // under pieceSize bytes; masked as whole words
	lines  wordSet             // masked when alone on a line
	whole  wordSet             // the values again
}

func newValueSet() *valueSet {
	return &valueSet{
		long:   map[uint64][]string{},
		pieces: map[uint64]bool{},
		words:  wordSet{},
		lines:  wordSet{},
		whole:  wordSet{},
	}
}

func hashOfStart(text string) uint16 {
	const multiplier = 2654435761 // Knuth's
	return uint16(binary.LittleEndian.Uint32([]byte(text[:minWord])) * multiplier >> 16)
}

func pieceOf(text string) uint64 {
	return binary.LittleEndian.Uint64([]byte(text[:pieceSize]))
}

// linesOf returns the lines of a value that hold a secret.
func linesOf(value string) []string {
	var lines []string
	for text := range strings.Lines(value) {
		text = strings.TrimSpace(text)
		if text != "" && !strings.HasPrefix(text, "-----") {
			lines = append(lines, text)
		}
	}
	return lines
}

// with returns a set that also finds values, when they are whole. It leaves v as it is.
func (v *valueSet) with(values []string) *valueSet {
	var lines []string
	for _, value := range values {
		lines = append(lines, linesOf(value)...)
	}
	if v != nil {
		lines = slices.DeleteFunc(lines, func(text string) bool { return v.whole[text] })
	}
	if len(lines) == 0 {
		return v
	}
	if v != nil {
		lines = append(lines, v.values...)
	}
	next := newValueSet()
	for _, text := range lines {
		if next.note(text) && len(text) >= pieceSize {
			next.starts[hashOfStart(text)] = true
			next.long[pieceOf(text)] = append(next.long[pieceOf(text)], text)
		}
	}
	return next
}

// note records a value, and reports whether it is new.
func (v *valueSet) note(value string) bool {
	if v.whole[value] {
		return false
	}
	v.whole[value] = true
	v.values = append(v.values, value)
	v.addWord(value)
	return true
}

func (v *valueSet) addWord(word string) {
	if len(word) >= minWord && len(word) < pieceSize {
		v.starts[hashOfStart(word)] = true
		v.words[word] = true
	}
}

// addWithPieces adds a value, and what cut, awk or grep -o may leave of it.
func (v *valueSet) addWithPieces(value string) {
	for _, text := range linesOf(value) {
		if v.size > maxLearned || !v.note(text) {
			continue
		}
		v.size += len(text)
		v.lines[text] = true
		for i := 0; i+pieceSize <= len(text); i++ {
			v.starts[hashOfStart(text[i:])] = true
			v.pieces[pieceOf(text[i:])] = true
		}
		parts := strings.FieldsFunc(text, func(r rune) bool { return r < 0x80 && !alnum[r] })
		for size := minWord; size < min(pieceSize, len(text)); size++ {
			parts = append(parts, text[:size], text[len(text)-size:])
		}
		for _, part := range parts {
			if len(part) >= minWord {
				v.lines[part] = true
			}
			if !isCommon(part) {
				v.addWord(part)
			}
		}
	}
}

// isCommon reports whether a piece of a secret is a word or number that any text may hold.
func isCommon(piece string) bool {
	word := strings.Trim(piece, " -_.")
	return len(word) <= maxCommonWord && (letter.all(word) && changes(word) == 0 || len(word) <= minWord && digit.all(word))
}

func (v *valueSet) find(l *line) {
	if v == nil {
		return
	}
	start := l.while(0, endOfWord)
	end := max(start, l.back(len(l.text), endOfWord))
	if v.size > maxLearned || v.lines[l.text[start:end]] {
		l.add(start, end)
	}
	for i := v.nextStart(l.text, 0); i < len(l.text); i = v.nextStart(l.text, i+1) {
		v.findWhole(l, i)
		i = v.findPieces(l, i)
	}
}

// nextStart returns the first place from i on where something of the set may start.
func (v *valueSet) nextStart(text string, i int) int {
	for rest := text[i:]; len(rest) >= minWord; rest = rest[1:] {
		if v.starts[hashOfStart(rest)] {
			return len(text) - len(rest)
		}
	}
	return len(text)
}

func (v *valueSet) findWhole(l *line, i int) {
	rest := l.text[i:]
	for size := minWord; size < pieceSize && size <= len(rest) && l.startsWord(i); size++ {
		if !alnum[l.at(i+size)] && v.words[rest[:size]] {
			l.add(i, i+size)
		}
	}
	if len(rest) < pieceSize {
		return
	}
	for _, value := range v.long[pieceOf(rest)] {
		if strings.HasPrefix(rest, value) {
			l.add(i, i+len(value))
		}
	}
}

// findPieces masks the overlapping pieces from start on, and returns where the last one starts.
func (v *valueSet) findPieces(l *line, start int) int {
	next := start
	for next+pieceSize <= len(l.text) && v.pieces[pieceOf(l.text[next:])] {
		next++
	}
	if next == start {
		return start
	}
	run := l.text[start : next-1+pieceSize]
	if !isCommon(run) || v.whole[run] || len(run) == len(l.text) {
		l.add(start, start+len(run))
	}
	return next - 1
}

// unfinished returns where a value, or a piece of one, may be starting at the end of text.
func (v *valueSet) unfinished(text string) int {
	// A byte or two in the middle of a word match by chance, and tell nothing.
	const minTelling = 3
	start := len(text)
	if v == nil {
		return start
	}
	l := line{text: text}
	for _, value := range v.values {
		for i := max(0, len(text)-len(value)); i < start; i++ {
			tail := text[i:]
			isPiece := len(v.pieces) > 0 && len(tail) <= maxCommonWord && strings.Contains(value, tail)
			if (isPiece || strings.HasPrefix(value, tail)) && (len(tail) >= minTelling || l.startsWord(i)) {
				start = i
			}
		}
	}
	return start
}
