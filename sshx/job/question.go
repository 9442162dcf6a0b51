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
	promptEnd = lazy.Compile(`(?i)[?:>\])$#？：»❯›]$|(^|[^\d\s]\s*)%$|\?\s|--more--|` + invitation)
	// questionLine matches a whole line that does.
	questionLine = lazy.Compile(`(?i)[?？]\s*$|` + invitation)
	// passwordPrompt is not a shell's prompt, in whose host or directory such a word may stand.
	passwordPrompt = lazy.Compile(`(?i)(` + secretWords + `)(\s*[>.]*|.*[:?)\]：？])$`)
	repeatPrompt   = lazy.Compile(`(?i)\b(again|re-?type|re-?enter|repeat|confirm\w*|verif\w+)\b.*[:：]$`)
	maskShape      = lazy.Compile(`\[secret:[0-9a-f]+\]`)
	yesOrNo        = lazy.Compile(`(?i)\b(y|yes) ?[/|] ?(n|no)\b`)
)

const secretWords = `pass ?(word|phrase|code|wd|wort)|kennwort|mot de passe|contraseña|senha|пароль|密码|密碼|パスワード|암호|` +
	`secret|token|\b(pin|otp|pass|pwd?)\b|(api|access|private|unseal|licen[cs]e|recovery|encryption) key|(verification|one-time|mfa|2fa) code`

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
	output := run.Output.SinceAnswer()
	onOwnLine := strings.TrimSpace(LastLine(output)) == ""
	return Question(output) != "" && (!onOwnLine || quiet >= quietAfterLine)
}

// Question returns the line with which an output seems to ask something, or "".
func Question(output string) string {
	asks := promptEnd
	if strings.TrimSpace(LastLine(output)) == "" {
		asks = questionLine
	}
	line := LastLine(strings.TrimSpace(output))
	if !asks.MatchString(withoutMasks(line)) && !AsksForPassword(output) {
		return ""
	}
	return line
}

// AsksForPassword reports whether an output seems to end in a prompt for a secret.
func AsksForPassword(output string) bool { return endsInPrompt(output, passwordPrompt.MatchString) }

// AsksAgain reports whether an output seems to ask for the last answer once more.
func AsksAgain(output string) bool { return endsInPrompt(output, repeatPrompt.MatchString) }

func endsInPrompt(output string, isPrompt func(line string) bool) bool {
	line := withoutMasks(LastLine(strings.TrimSpace(output)))
	return isPrompt(line) && !yesOrNo.MatchString(line)
}

// withoutMasks is needed because a mask has both the word and the ending of a password prompt.
func withoutMasks(line string) string { return maskShape.ReplaceAllString(line, "x") }

// LastLine returns what follows the last line break of a text.
func LastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }

// nextLook tells when to look for a question again.
func (j *Job) nextLook() <-chan time.Time {
	if !j.Terminal {
		return nil
	}
	return time.After(lookInterval)
}

func (o *Output) quietFor() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Since(o.lastWrite)
}

// LastLines returns the end of the output, as much as a person takes in at a glance.
func (o *Output) LastLines() string { return o.lastLinesFrom(0) }

func (o *Output) lastLinesFrom(offset int64) string {
	text, _ := o.Page(max(o.Summary().Size-lastLinesBytes, offset), 2*lastLinesBytes)
	lines := strings.SplitAfter(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	return strings.Join(lines[max(len(lines)-lastLines, 0):], "")
}

// An answer is the last input to a terminal.
type answer struct {
	offset int64  // of the output that came after it
	echo   string // what the terminal may repeat of it
}

// SinceAnswer is the end of what the program has said since the last answer.
func (o *Output) SinceAnswer() string {
	o.mu.Lock()
	last := o.answer
	o.mu.Unlock()
	return strings.TrimPrefix(o.lastLinesFrom(last.offset), last.echo)
}

// Answering comes before an input is typed, after which no earlier question waits.
// It returns the offset of the output that will follow.
func (s Sink) Answering(echo string) (offset int64) {
	s.output.mu.Lock()
	defer s.output.mu.Unlock()
	s.output.answer = answer{offset: s.output.summary().Size, echo: echo}
	return s.output.answer.offset
}
