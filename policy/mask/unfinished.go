package mask

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// madeUp stands for the bytes of a secret that have not come yet.
var madeUp = strings.Repeat("A1b2", 12)

// endings are ways in which a line may go on, so that a secret in it is complete.
var endings = []string{"", madeUp, madeUp + `"`, madeUp + `\"`, madeUp + "'", madeUp + "@host", madeUp + "</"}

// safePart returns how much of text, which scan has left unsettled, can be shown now.
func (s *scanner) safePart(text string) int {
	if strings.Contains(text, "\n") {
		return 0 // lines that may be a key's
	}
	known := s.masker.knownValues()
	safe := min(unfinishedToken(text), known.unfinished(text), s.learned.unfinished(text))
	for _, pattern := range s.masker.patterns {
		safe = min(safe, unfinishedMatch(pattern, text))
	}
	for _, ending := range endings {
		trial := *s
		spans, _ := trial.scan(text+ending, true)
		if len(spans) > 0 {
			safe = min(safe, spans[0].Start)
		}
	}
	return safe
}

var tokenOrHashByte = bytesOf(alnums + "-_.+/=~${}*")

// unfinishedToken returns where the last word starts, if it may become a token or a line of a key.
func unfinishedToken(text string) int {
	l := line{text: text, content: -1}
	start := l.back(len(text), tokenOrHashByte)
	word := text[start:]
	if changes(word) > 0 && upper.count(word) > 0 && start <= l.contentStart() && base64Byte.all(word) || isRandom(word) {
		return start
	}
	for _, s := range shapes {
		for prefix := range strings.FieldsSeq(s.prefixes) {
			if len(word) > 1 && strings.HasPrefix(prefix, word) {
				return start
			}
		}
	}
	return len(text)
}

// unfinishedMatch returns the first place from which more text could complete a
// match of pattern. Package regexp cannot tell, so this runs its program.
func unfinishedMatch(pattern *regexp.Regexp, text string) int {
	parsed, err := syntax.Parse(pattern.String(), syntax.Perl)
	if err != nil {
		return 0
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return 0
	}
	alive := attempts{}
	for i, r := range text {
		alive.add(program, uint32(program.Start), i)
		next := attempts{}
		for step, start := range alive {
			if consumes(&program.Inst[step], r) {
				next.add(program, program.Inst[step].Out, start)
			}
		}
		alive = next
	}
	first := len(text)
	for _, start := range alive {
		first = min(first, start)
	}
	return first
}

// attempts holds, for each step of a program, the earliest start of a match that has reached it.
type attempts map[uint32]int

func (a attempts) add(program *syntax.Prog, step uint32, start int) {
	if earlier, found := a[step]; found && earlier <= start {
		return
	}
	a[step] = start
	switch inst := &program.Inst[step]; inst.Op {
	case syntax.InstAlt, syntax.InstAltMatch:
		a.add(program, inst.Out, start)
		a.add(program, inst.Arg, start)
	case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
		a.add(program, inst.Out, start)
	}
}

func consumes(inst *syntax.Inst, r rune) bool {
	switch inst.Op {
	case syntax.InstRune, syntax.InstRune1:
		return inst.MatchRune(r)
	case syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
		return true
	}
	return false
}
