package command

import (
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/lazy"
)

const handleRandomBytes = 12

// A Shield has a command run detached from its SSH channel, so that it outlives
// the link and this process.
type Shield struct {
	// Handle comes from NewHandle, and serves one Start only.
	Handle Handle
	// Update, if set, is told of each change to the handle, so that a stored copy
	// stays true. Before a command runs attached after all, it is called with
	// Attached set, and if it fails then, nothing is run.
	Update func(Handle) error
}

// A Handle names a shielded command on its node. It holds no secret, and can be
// stored as JSON before the command is sent.
type Handle struct {
	ID    string    `json:"id"`
	Made  time.Time `json:"made"`
	Sudo  bool      `json:"sudo,omitempty"`
	RunAs string    `json:"runAs,omitempty"`
	// TimeoutSeconds is how long the node lets the command run. Zero is no limit.
	TimeoutSeconds int `json:"timeoutSeconds,omitempty"`

	// Started says that the command was seen to start. Without it, it may have.
	Started bool `json:"started,omitempty"`
	// Attached says that the command has no spool, so nobody can find it again.
	Attached bool `json:"attached,omitempty"`
}

// NewHandle returns a handle for one run of c on one node. It uses no network.
func NewHandle(c Command, timeout time.Duration) Handle {
	return Handle{
		ID:             digest.Random(handleRandomBytes),
		Made:           time.Now(),
		Sudo:           c.Sudo,
		RunAs:          c.RunAs,
		TimeoutSeconds: int((timeout + time.Second - 1) / time.Second),
		Attached:       !c.Shell.hasPrologue(),
	}
}

var handleID = lazy.Compile(`^[0-9a-f]{24}$`)

// validate keeps a damaged record from naming any other path on the node.
func (h Handle) validate() error {
	if !handleID.MatchString(h.ID) {
		return fault.New(fault.InvalidCommand, "%q is not the ID of a shielded command", h.ID)
	}
	return nil
}

// A GapWriter is an output that wants to know where bytes are missing. Any other
// output gets a line that says so.
type GapWriter interface {
	// Gap comes between two writes. The second starts with a whole line.
	Gap(droppedBytes int64)
}
