package job

import (
	"strings"
	"time"

	"xops/internal/base/lazy"
)

const (
	// A question is asked once the output has been quiet this long after it. One
	// on a line that has ended is less sure, and needs longer.
	quietAfterPrompt = 300 * time.Millisecond
	quietAfterLine   = time.Second
	lookInterval     = 50 * time.Millisecond

	lastLines      = 10
	lastLinesBytes = 2 << 10
)

var (
	// promptEnd matches the end of an unfinished line that waits for an answer.
	promptEnd = lazy.Compile(`(?i)[?:>\])$#？：»❯›]\s*$|[^\d\s]\s*%\s*$|\?\s|--more--|` + invitation)
	// questionLine matches a whole line that does.
	questionLine = lazy.Compile(`(?i)[?？]\s*$|` + invitation)
)

const invitation = `\b(y|yes) ?/ ?(n|no)\b|\b(press|hit) .{0,12}\b(enter|return|key)\b|` +
	`^\s*(please )?(enter|type|choose|select|confirm)\b`

// Asks reports whether a job's terminal has gone quiet on what looks like a
// question, which has not been answered.
func (j *Job) Asks() bool {
	if !j.Terminal || !j.followed {
		return false
	}
	run := j.run(0)
	quiet := run.Output.quietFor()
	if run.Status != Running || quiet < quietAfterPrompt || j.mayRun.Err() != nil {
		return false
	}
	return isQuestion(run.Output.LastLines(), quiet)
}

func isQuestion(text string, quiet time.Duration) bool {
	if prompt := LastLine(text); strings.TrimSpace(prompt) != "" {
		return promptEnd.MatchString(prompt)
	}
	return quiet >= quietAfterLine && questionLine.MatchString(LastLine(strings.TrimSpace(text)))
}

// LastLine returns what follows the last line break of a text.
func LastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }

// nextLook tells when to look for a question again.
func (j *Job) nextLook() <-chan time.Time {
	if !j.Terminal {
		return nil
	}
	return time.After(lookInterval)
}

// quietFor is zero if nothing was written since the last answer.
func (o *Output) quietFor() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lastWrite.IsZero() {
		return 0
	}
	return time.Since(o.lastWrite)
}

// LastLines returns the end of the output, as much as a person takes in at a glance.
func (o *Output) LastLines() string {
	text, _ := o.Page(max(o.Summary().Size-lastLinesBytes, 0), 2*lastLinesBytes)
	lines := strings.SplitAfter(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	return strings.Join(lines[max(len(lines)-lastLines, 0):], "")
}

// Answered says that the question so far, if any, no longer waits.
func (s Sink) Answered() {
	s.output.mu.Lock()
	defer s.output.mu.Unlock()
	s.output.lastWrite = time.Time{}
}
