package transfer

import (
	"strings"
	"time"
)

const (
	idBytes         = 16
	credentialBytes = 32
	sha256Bytes     = 32

	unknownAdvice = "do not upload it again: an operator must check it with `xops mcp recover`"
)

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
	UpdatedAt       time.Time `json:"updatedAt"` // while it runs, also when any bytes last moved
}

// Next is the client's next move.
func (s Status) Next() string {
	switch {
	case s.State == Ready:
		return "Run the transfer command before startBefore. " +
			"If you lost it, repeat the prepare call with the same arguments."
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
	return "This xops does not know that state; ask for the task's status over MCP."
}

// A Reply is the body of every JSON response of the data plane.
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

// IsID reports whether s has the form of a task's ID.
func IsID(s string) bool { return isHex(s, idBytes) }

// IsCredential reports whether s has the form of a task's credential.
func IsCredential(s string) bool { return isHex(s, credentialBytes) }

// isHex reports whether s spells exactly that many bytes in lower-case hex.
func isHex(s string, bytes int) bool {
	return len(s) == 2*bytes && strings.Trim(s, "0123456789abcdef") == ""
}
