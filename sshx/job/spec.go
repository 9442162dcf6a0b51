package job

import (
	"context"
	"encoding/json"
	"time"

	"xops/sshx/command"
)

// An Owner is who may see and stop a job.
type Owner struct {
	Endpoint string `json:"endpoint"`
	Person   string `json:"person,omitempty"`
}

// About is what never changes of a job. It is part of a record.
type About struct {
	ID    string    `json:"jobID"`     // set by the table
	Began time.Time `json:"startedAt"` // set by the table
	Owner
	OperationID string `json:"operationID"`
	Tool        string `json:"tool"`
	Label       string `json:"command"` // masked, for lists
	Nodes       []Node `json:"nodes"`

	Fleet    bool `json:"fleet,omitempty"`    // it was asked for as a list of nodes, and is answered as one
	ReadOnly bool `json:"readOnly,omitempty"` // stopping it halfway does no harm
	Revealed bool `json:"revealed,omitempty"` // its output is not masked, and so is never put on disk
	Terminal bool `json:"terminal,omitempty"` // it may ask questions
	IsWork   bool `json:"work,omitempty"`     // it is a [Work], and has one run for all its nodes

	Timeout time.Duration `json:"timeoutNanos,omitempty"` // for the command on one node
}

func (a About) countRuns() int {
	if a.IsWork {
		return 1
	}
	return len(a.Nodes)
}

// A Node is where one run of a job takes place.
type Node struct {
	ID         string `json:"id"`
	Address    string `json:"address"`
	PlanDigest string `json:"planDigest,omitempty"` // of the command as it is sent there, if that is known
	Refusal    error  `json:"-"`                    // why nothing may be started there, if so
}

// A Spec says what a job is to do.
type Spec struct {
	About
	// Sequel is kept in the record until the job ends, for a process that adopts it.
	Sequel json.RawMessage

	Concurrency     int
	StopOnError     bool
	StartTimeout    time.Duration // for the login and the wait for a session
	ShutdownTimeout func() time.Duration

	// Start sends the command to Nodes[index]. After an error nothing has run. In
	// an adopted job, it attaches to a command that may have been sent.
	Start func(ctx context.Context, index int, output Sink) (*command.Process, error)
	// Conclude is called after a node's last write, and returns how it ended as
	// the record and the readers are to see that.
	Conclude func(index int, end End) End
	// Record is told how each node ended, before any reader is. After an error it
	// is told again, by whichever process adopts the job.
	Record func(index int, end End, output *Output) error

	Work Work // in the place of the three above, if IsWork is set
}

// Work is what a job does if it is no command. It logs its own outcome, and ends
// with the process. If that comes first, the next one passes it to Spec.Record.
type Work struct {
	// Do returns a result that encodes as an object, whose status is "success" if
	// it succeeded. Its context ends at a cancel, and at shutdown.
	Do func(ctx context.Context) (any, error)
	// Progress, if set, returns what to show until then. Any goroutine may call it.
	Progress func() any
}

// A Status is how far a job or a run has come.
type Status string

const (
	Queued  Status = "queued" // nothing has been sent yet
	Running Status = "running"
	Success Status = "success"
	Failed  Status = "failed"
	Skipped Status = "skipped" // never started, because another node failed or XOps stopped
)

// Ended reports whether the job or run is over.
func (s Status) Ended() bool { return s != Queued && s != Running }

// An End is how a run ended.
type End struct {
	command.Result
	StopConfirmed *bool // nil unless it was stopped
	OutputBytes   int64
	Value         json.RawMessage // the result of a Work
}

// A Run is the state of a job on one node, at one moment.
type Run struct {
	Node   Node
	Status Status
	End    End // zero while it is queued or running
	Output *Output
	// Durable says whether it outlives its link and this process. It is nil for a
	// read, and until that is known.
	Durable *bool

	logged bool // Spec.Record has taken its end
}

// StatusOf is the status of the job that has these runs.
func StatusOf(runs []Run) Status {
	count := countStatuses(runs)
	switch {
	case count[Queued] == len(runs):
		return Queued
	case count[Queued]+count[Running] > 0:
		return Running
	case count[Success] == len(runs):
		return Success
	}
	return Failed
}

func countStatuses(runs []Run) map[Status]int {
	count := map[Status]int{}
	for _, run := range runs {
		count[run.Status]++
	}
	return count
}
