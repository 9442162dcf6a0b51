package command

import (
	"bytes"
	"strings"
)

// The first bytes of the two kinds of frames that spool.sh prints. Text has
// neither, so none of it is held back as the possible start of a frame.
const (
	innerLead = '\x1e' // among the command's output, and so in the spool
	outerLead = '\x1d' // about that output; it may come in the middle of an inner frame

	maxFrameBytes = 96
)

// A frame is a line from a shield: LEAD ID, then these three words.
type frame struct {
	event string
	a, b  string
}

// The events of frames.
const (
	frameProcess = "process" // PID PARENT
	frameTimeout = "timeout" // CODE of stop.sh, or "none" if it has not ended
	frameExit    = "exit"    // CODE SIGNAL; the code is "lost" if the shield did not see it
	frameClosed  = "closed"  // no more output can come
	frameGone    = "gone"    // the shield has given up this channel
	frameAt      = "at"      // OFFSET of the output that follows
	frameBroken  = "broken"  // output is missing
	frameAbsent  = "absent"  // VOIDED UPTIME: there is no spool
)

// A frameSplitter takes the frames of one kind out of a stream.
type frameSplitter struct {
	prefix  []byte
	onData  func([]byte)
	onFrame func(f frame)
	held    []byte // what may be the start of a frame
}

func newFrameSplitter(lead byte, id string, onData func([]byte), onFrame func(frame)) *frameSplitter {
	return &frameSplitter{prefix: append([]byte{lead}, id+" "...), onData: onData, onFrame: onFrame}
}

func (s *frameSplitter) write(data []byte) {
	if len(s.held) > 0 {
		data = append(s.held, data...)
		s.held = nil
	}
	for {
		start := bytes.Index(data, s.prefix)
		if start < 0 {
			s.passAllButAStart(data)
			return
		}
		s.pass(data[:start])
		data = data[start:]
		line, _, isWhole := bytes.Cut(data[:min(len(data), maxFrameBytes)], []byte("\n"))
		if !isWhole && len(data) < maxFrameBytes {
			s.held = bytes.Clone(data)
			return
		}
		words := strings.Fields(string(line[len(s.prefix):]))
		if !isWhole || len(words) != 3 {
			s.pass(data[:1])
			data = data[1:]
			continue
		}
		s.onFrame(frame{event: words[0], a: words[1], b: words[2]})
		data = data[len(line)+1:]
	}
}

// passAllButAStart takes data that holds no whole prefix.
func (s *frameSplitter) passAllButAStart(data []byte) {
	last := bytes.LastIndexByte(data, s.prefix[0])
	if last >= 0 && bytes.HasPrefix(s.prefix, data[last:]) {
		s.held = bytes.Clone(data[last:])
		data = data[:last]
	}
	s.pass(data)
}

func (s *frameSplitter) pass(data []byte) {
	if len(data) > 0 {
		s.onData(data)
	}
}

// flush passes on what was held, where nothing can follow to complete it.
func (s *frameSplitter) flush() {
	s.pass(s.held)
	s.held = nil
}
