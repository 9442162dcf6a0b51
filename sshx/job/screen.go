package job

import (
	"bytes"
	"strconv"
	"unicode/utf8"
)

const (
	// heldBytes is how far back a program can still redraw what it has printed.
	heldBytes = 8 << 10
	// maxCodeBytes ends a terminal code that goes on and on: it was none.
	maxCodeBytes = 2 << 10

	escape    = 0x1b
	backspace = 0x08
	bell      = 0x07
)

// A screen turns what was written for a terminal into the text that a person
// would be left looking at. It drops colour and cursor codes, and keeps only
// the last state of a line that is redrawn. Text without such codes passes
// unchanged, and that includes CRLF line ends.
type screen struct {
	emit    func([]byte)
	dropped int64

	held     []byte   // the latest text, which ends with the cursor's line
	below    [][]byte // the lines under the cursor, nearest last
	code     []byte   // a terminal code that has not ended yet
	returned bool     // a CR came last; only the next byte tells whether it ends the line
	redraw   bool     // the next text replaces the cursor's line
	midLine  bool     // the start of the cursor's line has been emitted
}

func (s *screen) write(p []byte) {
	for len(p) > 0 {
		if s.code != nil {
			s.continueCode(p[0])
			p = p[1:]
			continue
		}
		n := s.plainPrefix(p)
		if n > 0 {
			s.print(p[:n])
			p = p[n:]
			continue
		}
		s.control(p[0])
		p = p[1:]
	}
	s.release()
}

// plainPrefix is the length of the text that moves the cursor only forwards.
func (s *screen) plainPrefix(p []byte) int {
	newlineIsPlain := !s.returned && !s.redraw && len(s.below) == 0
	for i, c := range p {
		if c <= escape && (c == escape || c == '\r' || c == backspace || c == '\n' && !newlineIsPlain) {
			return i
		}
	}
	return len(p)
}

func (s *screen) print(text []byte) {
	s.settleReturn()
	if s.redraw {
		s.eraseLine()
		s.redraw = false
	}
	s.held = append(s.held, text...)
}

func (s *screen) control(c byte) {
	switch c {
	case '\r':
		s.settleReturn()
		s.returned = true
	case '\n':
		s.newLine()
	case escape:
		s.code = []byte{escape}
	case backspace:
		_, size := utf8.DecodeLastRune(s.held[s.lineStart():])
		s.held = s.held[:len(s.held)-size]
		s.dropped += int64(size) + 1
	}
}

// settleReturn takes a CR that no LF has followed for the start of a redraw.
func (s *screen) settleReturn() {
	if s.returned {
		s.returned = false
		s.redraw = true
		s.dropped++
	}
}

func (s *screen) newLine() {
	if s.returned && !bytes.HasSuffix(s.held, []byte("\r")) {
		s.held = append(s.held, '\r')
	}
	s.returned = false
	s.redraw = len(s.below) > 0
	if s.redraw {
		s.moveDown(1)
	} else {
		s.held = append(s.held, '\n')
	}
}

func (s *screen) lineStart() int { return bytes.LastIndexByte(s.held, '\n') + 1 }

func (s *screen) eraseLine() {
	start := s.lineStart()
	s.dropped += int64(len(s.held) - start)
	s.held = s.held[:start]
	if start == 0 && s.midLine { // what has been emitted cannot be taken back
		s.held = append(s.held, '\n')
	}
}

func (s *screen) moveUp(lines int) {
	for ; lines > 0 && s.lineStart() > 0; lines-- {
		start := s.lineStart()
		s.below = append(s.below, bytes.Clone(s.held[start:]))
		s.held = s.held[:start-1]
		s.redraw = true
	}
}

func (s *screen) moveDown(lines int) {
	for ; lines > 0 && len(s.below) > 0; lines-- {
		last := len(s.below) - 1
		s.held = append(append(s.held, '\n'), s.below[last]...)
		s.below = s.below[:last]
	}
}

// continueCode takes the next byte of a code, as ECMA-48 shapes them.
func (s *screen) continueCode(c byte) {
	s.code = append(s.code, c)
	kind, length := s.code[1], len(s.code)
	isString := kind == ']' || kind == 'P' || kind == '_' // such as a window's title or a link
	switch {
	case isString && (c == bell || bytes.HasSuffix(s.code, []byte{escape, '\\'})):
		s.endCode()
	case c == '\n', length > maxCodeBytes, !isString && (c < ' ' || c > '~'):
		s.abandonCode()
	case isString, kind == '[' && (length == 2 || c < '@'), kind != '[' && c < '0':
		// More is to come.
	case kind == '[':
		s.obey(c, string(s.code[2:length-1]))
		s.endCode()
	default:
		s.endCode()
	}
}

func (s *screen) endCode() {
	s.dropped += int64(len(s.code))
	s.code = nil
}

// abandonCode shows what only began like a code, so that no text is lost.
func (s *screen) abandonCode() {
	last := len(s.code) - 1
	begun, next := s.code[:last], s.code[last:]
	s.code = nil
	s.print(begun)
	s.write(next)
}

// obey carries out the control sequences with which progress bars are redrawn.
func (s *screen) obey(action byte, parameter string) {
	number, _ := strconv.Atoi(parameter) // 0 selects the default
	switch action {
	case 'A', 'F':
		s.moveUp(max(number, 1))
	case 'B', 'E':
		s.moveDown(max(number, 1))
	case 'G': // to a column
		s.redraw = s.redraw || number <= 1
	case 'K': // erase in the line; 0 is only from the cursor on, which colours use too
		s.redraw = s.redraw || number > 0
	}
}

// release emits what is too far back to be redrawn.
func (s *screen) release() {
	if len(s.held) < 2*heldBytes {
		return
	}
	keepFrom := len(s.held) - heldBytes
	if newline := bytes.IndexByte(s.held[keepFrom:], '\n'); newline >= 0 {
		keepFrom += newline + 1
	}
	s.emitUpTo(keepFrom)
}

func (s *screen) emitUpTo(n int) {
	if n > 0 {
		s.emit(s.held[:n])
		s.midLine = s.held[n-1] != '\n'
		s.held = s.held[:copy(s.held, s.held[n:])]
	}
}

// flush emits the present state, for a reader. Offsets that a reader has seen
// must stay true, so a later redraw starts a new line.
func (s *screen) flush() {
	s.moveDown(len(s.below))
	s.emitUpTo(len(s.held))
}

// end emits everything, also what waited for a byte that never came.
func (s *screen) end() {
	if s.code != nil {
		s.print(s.code)
		s.code = nil
	}
	if s.returned {
		s.held = append(s.held, '\r')
		s.returned = false
	}
	s.flush()
	s.held = nil
}
