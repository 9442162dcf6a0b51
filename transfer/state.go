// Package transfer moves single files between a client and a node so that the
// destination is always the old file or the whole new one. A task is prepared
// over MCP, run once over plain HTTP, and kept in a record that tells the truth
// after a crash. Nothing resumes and nothing is sent twice.
package transfer

import "time"

// A State is where a task stands.
type State string

const (
	Ready        State = "ready"
	Transferring State = "transferring"
	Verifying    State = "verifying"
	Committing   State = "committing"
	Completed    State = "completed" // an upload is in place
	Streamed     State = "streamed"  // a download's last byte was sent
	Failed       State = "failed"
	Cancelled    State = "cancelled"
	Expired      State = "expired"
	Unknown      State = "unknown" // the reply to an upload's rename was lost
)

type event int

const (
	onStart   event = iota // a data request is accepted
	onExpire               // the start window is over
	onBytes                // all bytes came, with the right digest
	onReserve              // the intent to commit is on disk
	onRenamed              // the node confirmed the rename
	onFlushed              // a download's last byte left
	onLost                 // the rename was sent and no reply came
	onCancel               // by request, disconnect or shutdown
	onFail                 // any other error
	onRestart              // the service found the task in its records
)

// machine is every change of state that a task can make.
var machine = map[State]map[event]State{
	Ready:        {onStart: Transferring, onExpire: Expired, onCancel: Cancelled, onFail: Failed, onRestart: Expired},
	Transferring: {onBytes: Verifying, onCancel: Cancelled, onFail: Failed, onRestart: Failed},
	Verifying:    {onReserve: Committing, onFlushed: Streamed, onCancel: Cancelled, onFail: Failed, onRestart: Failed},
	Committing:   {onRenamed: Completed, onLost: Unknown, onFail: Failed, onRestart: Unknown},
	Completed:    {},
	Streamed:     {},
	Failed:       {},
	Cancelled:    {},
	Expired:      {},
	Unknown:      {},
}

// Running reports whether bytes are moving or being committed.
func (s State) Running() bool { return s != Ready && !s.final() }

func (s State) final() bool { return len(machine[s]) == 0 }

// leadsTo reports whether any events, or none, take s to later.
func (s State) leadsTo(later State) bool {
	for _, next := range machine[s] {
		if next.leadsTo(later) {
			return true
		}
	}
	return s == later
}

// A Direction is seen from the client.
type Direction string

const (
	Upload   Direction = "upload"
	Download Direction = "download"
)

// Method is the HTTP method of the data request.
func (d Direction) Method() string {
	if d == Upload {
		return "PUT"
	}
	return "GET"
}

// Status is a task as clients see it.
type Status struct {
	ID              string    `json:"transferID"`
	OperationID     string    `json:"operationID"`
	Direction       Direction `json:"direction"`
	NodeID          string    `json:"nodeID"`
	RemotePath      string    `json:"remotePath"`
	State           State     `json:"state"`
	Size            int64     `json:"size"`
	Bytes           int64     `json:"bytes"`
	SHA256          string    `json:"sha256,omitempty"` // of the bytes that passed
	Error           string    `json:"error,omitempty"`
	Warning         string    `json:"warning,omitempty"`
	CleanupPending  bool      `json:"cleanupPending"`
	TempOwned       bool      `json:"temporaryOwnershipConfirmed"`
	CancelRequested bool      `json:"cancelRequested"`
	Resolved        bool      `json:"resolved"`
	StartBefore     time.Time `json:"startBefore"`
	StatusExpiresAt time.Time `json:"statusExpiresAt"`
	UpdatedAt       time.Time `json:"updatedAt"`
}

// A Reply is the body of every JSON response under /v1/transfers/.
type Reply struct {
	Task    *Status `json:"task,omitempty"`
	Error   string  `json:"error,omitempty"`   // a stable code
	Message string  `json:"message,omitempty"` // its cause and the next move
}

// Prepared is a task file: a task and the means to run it while it is ready.
type Prepared struct {
	Task      Status            `json:"task"`
	URL       string            `json:"url,omitempty"`
	Method    string            `json:"method,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	StatusURL string            `json:"statusURL"`
	CancelURL string            `json:"cancelURL"`
	Next      string            `json:"next,omitempty"`
	Run       *Commands         `json:"run,omitempty"`
}

// Commands are two ways to run a task, with LOCAL_FILE to fill in.
type Commands struct {
	Curl string `json:"curl"`
	XOps string `json:"xops"`
}

// PathPrefix is where the data plane is mounted.
const PathPrefix = "/v1/transfers/"

// Next is the client's next move.
func (s Status) Next() string {
	switch {
	case s.State == Ready:
		return "Run the transfer command before startBefore. If you lost it, repeat the prepare call with the same arguments."
	case s.State.Running():
		return "Wait and check again; do not resend the file."
	case s.State == Completed:
		return "The file is in place."
	case s.State == Streamed:
		return "All bytes were sent; check that your command saved the file."
	case s.State == Unknown && s.Resolved:
		return "An operator has checked it; a new upload may be prepared, with a new requestID."
	case s.State == Unknown:
		return "The file may or may not be in place; " + unknownAdvice + "."
	case s.State == Failed, s.State == Cancelled, s.State == Expired:
		return "Nothing on the node was replaced. Address the error, then prepare a task with a new requestID."
	}
	return "This xops does not know that state; ask xops_transfer_status."
}
