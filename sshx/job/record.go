package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/sshx/command"
)

const (
	recordVersion      = 1
	maxSavedErrorBytes = 2 << 10
)

// A header is the first line of a record.
type header struct {
	Version int `json:"version"`
	About
	Sequel json.RawMessage `json:"sequel,omitempty"`

	// These are set once the job has ended.
	Status      Status    `json:"status,omitempty"`
	Ended       time.Time `json:"endedAt,omitzero"`
	Unconfirmed bool      `json:"unconfirmed,omitempty"`
	DiskBytes   int64     `json:"diskBytes,omitempty"` // roughly, of its output
}

// A line is any later one. It tells one of three things of a run: that it may
// have been sent, how it ended or, in a view, how far it has come.
type line struct {
	Run  int             `json:"run"`
	Sent json.RawMessage `json:"sent,omitempty"` // see [Sink.Sending]
	End  *savedEnd       `json:"end,omitempty"`

	Durable  *bool           `json:"durable,omitempty"`
	Output   *savedOutput    `json:"output,omitempty"`
	Progress json.RawMessage `json:"progress,omitempty"` // of a Work that has no result
}

// A savedEnd is an End in a record.
type savedEnd struct {
	Outcome       command.Outcome `json:"outcome,omitempty"`
	ExitCode      *int            `json:"exitCode,omitempty"`
	Signal        string          `json:"signal,omitempty"`
	Error         string          `json:"error,omitempty"`
	Cut           bool            `json:"cut,omitempty"`
	OutputOpen    bool            `json:"outputOpen,omitempty"`
	DroppedBytes  int64           `json:"droppedBytes,omitempty"`
	StopConfirmed *bool           `json:"stopConfirmed,omitempty"`
	Value         json.RawMessage `json:"result,omitempty"`
	Logged        bool            `json:"logged"`
}

func (j *Job) endLine(index int, run Run) line {
	end := run.End
	saved := &savedEnd{
		Outcome:       end.Outcome,
		ExitCode:      end.ExitCode,
		Signal:        end.Signal,
		Cut:           end.Cut,
		OutputOpen:    end.OutputOpen,
		DroppedBytes:  end.DroppedBytes,
		StopConfirmed: end.StopConfirmed,
		Value:         end.Value,
		Logged:        run.logged,
	}
	if end.Err != nil {
		saved.Error = text.Clip(end.Err.Error(), maxSavedErrorBytes)
	}
	ended := line{Run: index, End: saved, Durable: run.Durable, Output: new(run.Output.save(true))}
	if end.Value == nil {
		ended.Progress = j.Progress()
	}
	return ended
}

func (s savedEnd) restore() End {
	end := End{StopConfirmed: s.StopConfirmed, Value: s.Value}
	end.Result = command.Result{
		Outcome:      s.Outcome,
		ExitCode:     s.ExitCode,
		Signal:       s.Signal,
		Cut:          s.Cut,
		OutputOpen:   s.OutputOpen,
		DroppedBytes: s.DroppedBytes,
	}
	if s.Error == "" {
		return end
	}
	name, message, _ := strings.Cut(s.Error, ": ")
	code, known := fault.Lookup(name)
	switch {
	case !known:
		end.Err = errors.New(s.Error)
	case s.Outcome == command.Unknown:
		end.Err = &fault.Error{Code: code, Effect: fault.UnknownEffect, Err: errors.New(message)}
	default:
		end.Err = fault.New(code, "%s", message)
	}
	return end
}

// A record is all that is on disk of one job.
type record struct {
	header
	runs []line // for each run, the latest of each thing that was told of it
}

// errEmptyRecord is a record whose first line is still to be written, or never was.
var errEmptyRecord = errors.New("it is empty")

func parseHeader(first []byte) (header, error) {
	var version struct{ Version int }
	if err := json.Unmarshal(first, &version); err != nil {
		return header{}, err
	}
	if version.Version != recordVersion {
		return header{}, fmt.Errorf("format version %d is not one that this xops reads", version.Version)
	}
	var h header
	if err := json.Unmarshal(first, &h); err != nil {
		return header{}, err
	}
	if !isID(h.ID) || h.countRuns() == 0 {
		return header{}, errors.New("it names no job or no node")
	}
	return h, nil
}

func parseRecord(id string, lines [][]byte) (record, error) {
	if len(lines) == 0 {
		return record{}, errEmptyRecord
	}
	h, err := parseHeader(lines[0])
	if err != nil {
		return record{}, err
	}
	if h.ID != id {
		return record{}, fmt.Errorf("it is that of job %s", h.ID)
	}
	r := record{header: h, runs: make([]line, h.countRuns())}
	return r, r.add(lines[1:])
}

// add takes in more lines. A view is older than an end, and so never replaces one.
func (r *record) add(lines [][]byte) error {
	for _, data := range lines {
		var l line
		if err := json.Unmarshal(data, &l); err != nil {
			return err
		}
		if l.Run < 0 || l.Run >= len(r.runs) {
			return fmt.Errorf("it has no run %d", l.Run)
		}
		run := &r.runs[l.Run]
		if l.Sent == nil {
			l.Sent = run.Sent
		}
		if run.End == nil || l.End != nil {
			*run = l
		}
	}
	return nil
}

// job returns the job as its record shows it.
func (r record) job(dir directory) *Job {
	j := newJob(r.About, dir)
	j.sequel = r.Sequel
	j.progress = func() json.RawMessage { return r.runs[0].Progress }
	j.cancelledBy = dir.cancelledBy(r.ID)
	for index, saved := range r.runs {
		run := &j.runs[index]
		run.Durable = saved.Durable
		if saved.Output != nil {
			run.Output.restore(*saved.Output)
		}
		switch {
		case saved.End != nil:
			run.End = saved.End.restore()
			run.End.OutputBytes = run.Output.Summary().Size
			run.Status = statusAfter(run.End)
			run.logged = saved.End.Logged
		case saved.Sent != nil, r.ReadOnly, r.IsWork: // nothing is recorded as the last two start
			run.Status = Running
		}
	}
	return j
}
