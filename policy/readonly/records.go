package readonly

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"strings"

	"xops/internal/base/lazy"
)

// The limits of what the guards of one command may send.
const (
	maxRecordBytes  = 16 << 20 // where base64 breaks no lines, all content is one record
	maxContentBytes = 8 << 20  // of the files of one word; learn.sh sends one more to show that there is more
	maxTotalBytes   = 64 << 20 // of all content, packed and unpacked
	maxEarlyBytes   = 64 << 10 // of output before the first record
)

// recordStart comes before the nonce. The script has it only as an escape, so
// that a list of processes shows no record.
const recordStart = "\x1e"

// The letters of the records, as the guards write them.
var (
	letterOfReach = map[Reach]byte{
		Content: 'c', Walked: 'c', NoDirectory: 'c', ContentBelow: 'C', Names: 'n', NamesBelow: 'N',
	}
	reachOfLetter     = map[byte]Reach{'c': Content, 'C': ContentBelow, 'n': Names, 'N': NamesBelow}
	letterOfTreatment = map[treatment]byte{learn: 'l', withhold: 'w'}
)

var refusals = map[string]string{
	"option":    "on the node, a glob, a variable or another command gave a word that could act as an option",
	"count":     "on the node, a glob, a variable or another command gave no word, or several where one must stand",
	"many":      "on the node, a word came to more than 10,000",
	"character": "on the node, a computed word has a character that the program may act on",
	"name":      "on the node, a path has a newline or over 1,000 characters",
	"link":      "the node could not tell where a path leads; that takes readlink -f, by sudo too if the command has it",
	"device":    "on the node, a path leads to a device, a named pipe or a connection",
	"directory": "on the node, a path is a directory, whose files would all be read",
	"variable":  "it sets a variable that the node has already set, which may change what programs do",
	"tools":     "the node lacks one of find, head, dd, gzip and base64, which show XOps what to mask",
	"address":   "on the node, the host's name leads to a link-local or metadata address",
}

var (
	errGarbled    = errors.New("the node's answer to the checks was garbled")
	errNotStarted = errors.New("the node's shell did not run the checks")
	errTooMuch    = errors.New("it reads too many small files to look for secrets in them first; name fewer")
)

// A Judge decides on what the guards report. An error fails the check.
type Judge interface {
	// Path is given an absolute path that a program is about to use.
	Path(reach Reach, path string) error
	// Content is given what a program is about to read: a file, or a pipe if name
	// is empty. recoded says that no mask could follow a secret through the program.
	Content(name, content string, recoded bool) error
}

// A Reader takes the output of a script, and passes it on without the records.
// A record comes before the output that it concerns, and after a failed check
// nothing more is passed on.
//
// The command can learn the nonce, and so print records of its own. That gains
// it nothing: a record can only fail a check or add a mask, and a start of one
// that would swallow a true record is garbled.
type Reader struct {
	mark  []byte
	judge Judge
	out   io.Writer

	pending  []byte // an unfinished record, or what may be the start of one
	early    []byte // output before the first record
	started  bool
	terminal bool              // lines end in \r\n
	contents map[string][]byte // base64 so far, by site
	total    int
	failure  error
}

// NewReader returns a Reader for the script with this nonce.
func NewReader(nonce string, judge Judge, out io.Writer) *Reader {
	return &Reader{mark: []byte(recordStart + nonce), judge: judge, out: out, contents: map[string][]byte{}}
}

// Failure says why a check has failed, or is nil.
func (r *Reader) Failure() error { return r.failure }

// Write returns only the errors of the writer below. After a failed check it discards p.
func (r *Reader) Write(p []byte) (int, error) {
	if r.failure != nil {
		return len(p), nil
	}
	inRecord := bytes.HasPrefix(r.pending, r.mark)
	r.pending = append(r.pending, p...)
	if !inRecord || bytes.IndexByte(p, '\n') >= 0 {
		if err := r.drain(); err != nil {
			return 0, err
		}
	}
	if len(r.pending) > maxRecordBytes && r.failure == nil {
		r.failure = errGarbled
	}
	return len(p), nil
}

// drain leaves in pending only what cannot be told yet.
func (r *Reader) drain() error {
	rest := r.pending
	for r.failure == nil {
		start := r.nextMark(rest)
		if err := r.release(rest[:start]); err != nil {
			return err
		}
		rest = rest[start:]
		line, after, isWhole := bytes.Cut(rest, []byte("\n"))
		if !isWhole || r.failure != nil {
			break
		}
		r.failure = r.record(string(line[len(r.mark):]))
		rest = after
	}
	r.pending = append(r.pending[:0], rest...)
	return nil
}

// nextMark returns where in data a mark starts or may be starting, or else its length.
func (r *Reader) nextMark(data []byte) int {
	if i := bytes.Index(data, r.mark); i >= 0 {
		return i
	}
	if i := bytes.LastIndex(data, []byte(recordStart)); i >= 0 && bytes.HasPrefix(r.mark, data[i:]) {
		return i
	}
	return len(data)
}

func (r *Reader) release(output []byte) error {
	if !r.started {
		r.early = append(r.early, output...)
		if len(r.early) > maxEarlyBytes {
			r.failure = errNotStarted
		}
		return nil
	}
	if len(r.early) > 0 {
		output = append(r.early, output...)
		r.early = nil
	}
	if len(output) == 0 {
		return nil
	}
	_, err := r.out.Write(output)
	return err
}

// Close passes on what was held back in case it started a record. A record that
// was cut short is dropped: the output that it concerns has not come.
func (r *Reader) Close() error {
	if r.failure == nil && !r.started {
		r.failure = errNotStarted
	}
	if r.failure != nil || bytes.HasPrefix(r.pending, r.mark) {
		return nil
	}
	held := r.pending
	r.pending = nil
	return r.release(held)
}

func (r *Reader) record(line string) error {
	if !r.started {
		r.terminal = line == "s\r"
	}
	if r.terminal {
		line = strings.TrimSuffix(line, "\r")
	}
	if line == "s" {
		r.started = true
		return nil
	}
	if len(line) < len("pn/") || strings.Contains(line, string(r.mark)) {
		return errGarbled
	}
	switch kind := line[0]; kind {
	case 'r':
		if why, known := refusals[line[1:]]; known {
			return errors.New(why)
		}
	case 'p':
		reach, known := reachOfLetter[line[1]]
		if known && line[2] == '/' {
			return r.judge.Path(reach, line[2:])
		}
	case 'c':
		_, err := r.addContent(line[1:])
		return err
	case 'f', 't':
		return r.endContent(line[2:], kind == 'f', line[1] != letterOfTreatment[learn])
	}
	return errGarbled
}

func (r *Reader) addContent(fields string) (site string, err error) {
	site, chunk, _ := strings.Cut(fields, " ")
	r.total += len(fields)
	if r.total > maxTotalBytes {
		return "", errTooMuch
	}
	r.contents[site] = append(r.contents[site], chunk...)
	return site, nil
}

// fileHeader is the line with which head names a file.
var fileHeader = lazy.Compile(`(?m)^==> (.*) <==\n`)

func (r *Reader) endContent(fields string, isFiles, recoded bool) error {
	site, err := r.addContent(fields)
	if err != nil {
		return err
	}
	content, err := unpack(r.contents[site])
	if err != nil {
		return errGarbled
	}
	delete(r.contents, site)
	r.total += len(content)
	if len(content) > maxContentBytes || r.total > maxTotalBytes {
		return errTooMuch
	}
	name := ""
	for isFiles {
		header := fileHeader.FindStringSubmatchIndex(content)
		if header == nil {
			break
		}
		if err := r.judge.Content(name, content[:header[0]], recoded); err != nil {
			return err
		}
		name = content[header[2]:header[3]]
		content = content[header[1]:]
	}
	return r.judge.Content(name, content, recoded)
}

func unpack(packed []byte) (string, error) {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(packed)))
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(io.LimitReader(unzipped, maxContentBytes+1))
	return string(content), err
}
