package command

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"sync"

	"xops/internal/base/fault"
	"xops/internal/base/text"
)

// maxSkippedBytes bounds the search for the start of a line after a gap.
const maxSkippedBytes = 4 << 10

// A stream is what a shielded command has printed, put together from its own
// channel and from any number of followers. It counts bytes as the spool does,
// so it passes none on twice.
type stream struct {
	process *Process
	id      string
	mark    string
	output  io.Writer // only to tell it of gaps

	found  chan struct{} // closed after pid is set
	exited chan struct{} // closed after exit is set
	closed chan struct{} // no more output can come

	mu     sync.Mutex
	inner  *frameSplitter
	offset int64
	pid    processID

	noise   noise // of the stages between the shield and the command
	refusal event // of one of those, if it has ended the launch

	exit     frame
	hasTail  bool // the exit came in the stream, so all that the shell wrote came before
	isBroken bool
	timedOut bool
	stopSeen bool // the node saw every process end at its limit

	dropped int64
	gap     int64 // not yet told, since the next line has not begun
	skipped int
}

func newStream(p *Process, h Handle, output io.Writer) *stream {
	s := &stream{
		process: p,
		id:      h.ID,
		output:  output,
		found:   make(chan struct{}),
		exited:  make(chan struct{}),
		closed:  make(chan struct{}),
	}
	if h.validate() == nil {
		s.mark = h.mark()
	}
	s.inner = newFrameSplitter(innerLead, h.ID, s.takeOutput, s.takeInnerFrame)
	return s
}

// A source is one channel's part of a stream. It is written to by one goroutine.
type source struct {
	stream *stream
	outer  *frameSplitter
	offset int64

	gone chan struct{} // the shield writes no more to this channel
	// These may be read once the writing has ended.
	wasHeard bool
	verdict  frame // frameExit or frameAbsent
}

func (s *stream) newSource() *source {
	from := &source{stream: s, gone: make(chan struct{})}
	from.outer = newFrameSplitter(outerLead, s.id, from.takeData, from.takeFrame)
	return from
}

func (from *source) Write(data []byte) (int, error) {
	// Were only a follower to end, the next would meet the same bytes.
	defer from.stream.process.containPanic()
	from.stream.mu.Lock()
	defer from.stream.mu.Unlock()
	from.outer.write(data)
	return len(data), nil
}

func (from *source) takeData(data []byte) {
	s := from.stream
	repeated := min(s.offset-from.offset, int64(len(data)))
	from.offset += int64(len(data))
	if repeated < 0 {
		s.openGap(-repeated)
		repeated = 0
	}
	s.offset = max(s.offset, from.offset)
	s.inner.write(data[repeated:])
}

func (from *source) takeFrame(f frame) {
	s := from.stream
	from.wasHeard = true
	switch f.event {
	case frameAt:
		offset, _ := strconv.ParseUint(f.a, 10, 62)
		from.offset = int64(offset)
	case frameGone:
		closeOnce(from.gone)
	case frameAbsent:
		from.verdict = f
	case frameExit:
		from.verdict = f
		s.inner.flush()
		s.takeFrame(f)
	default:
		s.takeFrame(f)
	}
}

func (s *stream) takeInnerFrame(f frame) {
	s.hasTail = s.hasTail || f.event == frameExit
	s.takeFrame(f)
}

// takeFrame is for the events that may come in either kind of frame.
func (s *stream) takeFrame(f frame) {
	switch {
	case f.event == frameProcess && !isClosed(s.found):
		// stop.sh refuses the 0 that stands for anything else.
		s.pid.pid, _ = strconv.Atoi(f.a)
		s.pid.parent, _ = strconv.Atoi(f.b)
		close(s.found)
	case f.event == frameTimeout:
		s.timedOut = f.a != strconv.Itoa(stopNotFound) // or it had just ended by itself
		s.stopSeen = f.a == strconv.Itoa(stopEnded)
	case f.event == frameExit && !isClosed(s.exited):
		s.closeGap()
		s.exit = f
		close(s.exited)
	case f.event == frameBroken:
		s.isBroken = true
	case f.event == frameClosed:
		closeOnce(s.closed)
	}
}

func (s *stream) takeOutput(data []byte) {
	if !isClosed(s.process.started) {
		data = s.awaitReady(data)
	}
	if s.gap > 0 {
		data = s.skipToLine(data)
	}
	if len(data) > 0 {
		s.process.write(data)
	}
}

// awaitReady returns the part of data that is the command's.
func (s *stream) awaitReady(data []byte) []byte {
	for {
		found, ok := findAnnouncement(s.noise.add(data), s.mark)
		if !ok {
			return nil
		}
		s.noise.set(bytes.Clone(found.before))
		data = found.after
		switch found.event {
		case eventReady:
			close(s.process.started)
			return data
		case eventBadCwd, eventBadEnv, eventOtherShell:
			s.refusal = found.event
		}
	}
}

func (s *stream) openGap(size int64) {
	s.inner.flush()
	s.gap += size
	s.skipped = 0
}

// skipToLine drops the rest of a line whose start is lost, since a secret that
// is cut from its key would not be masked.
func (s *stream) skipToLine(data []byte) []byte {
	skip := min(len(data), maxSkippedBytes-s.skipped)
	end := bytes.IndexByte(data[:skip], '\n')
	if end >= 0 {
		skip = end + 1
	}
	s.skipped += skip
	s.gap += int64(skip)
	if end >= 0 || s.skipped == maxSkippedBytes {
		s.closeGap()
	}
	return data[skip:]
}

func (s *stream) closeGap() {
	size := s.gap
	if size == 0 {
		return
	}
	s.gap = 0
	s.dropped += size
	told, wantsGaps := s.output.(GapWriter)
	if !wantsGaps {
		s.process.write(fmt.Appendf(nil, "\n[%d bytes were dropped on the node]\n", size))
		return
	}
	s.process.mu.Lock()
	defer s.process.mu.Unlock()
	if s.process.output != nil {
		told.Gap(size)
	}
}

func (s *stream) position() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offset
}

// result is for a stream that has brought the exit. explainer has the words for
// a launch that ended before it came to the command.
func (s *stream) result(explainer *handshake) Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeGap()
	code, err := strconv.ParseUint(s.exit.a, 10, 16)
	if err != nil {
		return failedWith(fault.Unknown("the processes that watched the command on %s have gone, as after a reboot, "+
			"and left no exit status; it may still be running, so check its effects before repeating it", explainer.node.ID))
	}
	result := Result{
		Outcome:      Completed,
		ExitCode:     new(int(code)),
		Cut:          s.isBroken || !s.hasTail,
		OutputOpen:   s.hasTail && !isClosed(s.closed),
		TimedOut:     s.timedOut,
		StopSeen:     s.stopSeen,
		DroppedBytes: s.dropped,
	}
	if s.exit.b != "0" {
		result.ExitCode = nil
		result.Signal = text.Clip(s.exit.b, maxSignalNameBytes)
	}
	if isClosed(s.process.started) || (result.Cut && s.refusal == "") || result.Signal != "" {
		return result
	}
	return s.explainNoStart(explainer, result)
}

func (s *stream) explainNoStart(h *handshake, exit Result) Result {
	h.stdoutNoise.set([]byte(s.noise.String()))
	if s.refusal != "" {
		return failedWith(h.explainEvent(s.refusal))
	}
	if complaint := h.launch.syntaxErrorIn(s.noise.String()); complaint != "" && !exit.OK() {
		s.process.write([]byte(complaint))
		return exit
	}
	return failedWith(h.errShellEnded())
}

// closeOnce is for a channel that is closed under a lock, or by one goroutine.
func closeOnce(c chan struct{}) {
	if !isClosed(c) {
		close(c)
	}
}
