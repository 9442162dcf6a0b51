package transfer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/text"
	"xops/policy/gate"
	"xops/sshx/files"
)

const (
	recordVersion = 3
	// reserve is the room that preparing leaves in a record: enough for every
	// later line with the longest error, warning and reasons.
	reserve = 32 << 10

	// These bound texts in a record, in bytes of JSON content.
	maxReason  = 4096
	maxError   = 1536
	maxWarning = 512
)

// A record is a task as it is stored. Version 3 writes all of it as the first
// line, and its progress as each later one. Versions 1 and 2 are one object with
// the same keys, which we read and never write.
type record struct {
	Version         int            `json:"version"`
	ID              string         `json:"id"`
	OperationID     string         `json:"operationID"`
	Spec            spec           `json:"spec"`
	Admission       gate.Admission `json:"grant"`
	CreatedAt       time.Time      `json:"createdAt"`
	StartBefore     time.Time      `json:"startBefore"`
	StatusExpiresAt time.Time      `json:"statusExpiresAt"`
	progress
}

// A spec is what moves where.
type spec struct {
	RequestID     string    `json:"requestID"`
	RequestDigest string    `json:"requestDigest"`
	RequestedPath string    `json:"requestedPath"`
	Direction     Direction `json:"direction"`
	NodeID        string    `json:"nodeID"`
	TargetID      string    `json:"targetID"` // host, port and account
	Host          string    `json:"host"`     // host, port and jump hosts
	RemotePath    string    `json:"remotePath"`
	Size          int64     `json:"size"`
	SHA256        string    `json:"sha256,omitempty"`
	Overwrite     bool      `json:"overwrite"`
	SourceModTime int64     `json:"sourceModTime,omitempty"` // Unix nanoseconds
}

// progress is the part of a record that changes.
type progress struct {
	State           State     `json:"state"`
	UpdatedAt       time.Time `json:"updatedAt"`
	TokenDigest     string    `json:"tokenDigest"`
	Bytes           int64     `json:"bytes,omitempty"`
	SHA256          string    `json:"sha256,omitempty"`
	Error           string    `json:"error,omitempty"`
	Warning         string    `json:"warning,omitempty"`
	CleanupPending  bool      `json:"cleanupPending,omitempty"` // the temporary file may exist
	TempOwned       bool      `json:"tempOwned,omitempty"`      // we saw it created
	CancelRequested bool      `json:"cancelRequested,omitempty"`
	Resolved        bool      `json:"resolved,omitempty"`
	Resolution      string    `json:"resolution,omitempty"`
}

func (r *record) legacy() bool { return r.Version < recordVersion }

// inDoubt reports whether nobody knows yet what is at the destination.
func (r *record) inDoubt() bool { return r.State == Unknown && !r.Resolved }

// overdue reports whether the task should have started by now.
func (r *record) overdue(now time.Time) bool { return r.State == Ready && !now.Before(r.StartBefore) }

// outlived reports whether the task can be forgotten.
func (r *record) outlived(now time.Time) bool {
	return r.State.final() && !now.Before(r.StatusExpiresAt) && !r.inDoubt() && !r.CleanupPending
}

// tempPath is empty for a download.
func (r *record) tempPath() string {
	if r.Spec.Direction != Upload {
		return ""
	}
	return files.TempPath(r.Spec.RemotePath, r.ID)
}

func (r *record) status() Status {
	return Status{
		ID:              r.ID,
		OperationID:     r.OperationID,
		Direction:       r.Spec.Direction,
		NodeID:          r.Spec.NodeID,
		RemotePath:      r.Spec.RemotePath,
		State:           r.State,
		Size:            r.Spec.Size,
		Bytes:           r.Bytes,
		SHA256:          r.SHA256,
		Error:           r.Error,
		Warning:         r.Warning,
		CleanupPending:  r.CleanupPending && r.State.final(),
		TempOwned:       r.TempOwned,
		CancelRequested: r.CancelRequested,
		Resolved:        r.Resolved,
		StartBefore:     r.StartBefore.UTC(),
		StatusExpiresAt: r.StatusExpiresAt.UTC(),
		UpdatedAt:       r.UpdatedAt.UTC(),
	}
}

// enter changes the state if that is allowed, and notes the cause of a failure.
func (r *record) enter(state State, cause error) error {
	if !slices.Contains(nextStates[r.State], state) {
		return fmt.Errorf("the task is %s", r.State)
	}
	r.State = state
	if cause != nil {
		r.Error = clipJSON(cause.Error(), maxError)
	}
	return nil
}

var (
	errRestartedEarly = errors.New("the service restarted before the transfer began; " +
		"prepare a new task with a new requestID")
	errStoppedMoving = errors.New("the service stopped during the transfer, and nothing on the node was replaced; " +
		"prepare a new task with a new requestID")
	errStoppedCommitting = errors.New("the service stopped while committing, " +
		"so the file may or may not be in place; " + unknownAdvice)
)

// endAfterRestart ends a task that its service left unfinished. It leaves any other as it is.
func (r *record) endAfterRestart() {
	switch r.State {
	case Ready:
		r.enter(Expired, errRestartedEarly)
	case Transferring, Verifying:
		r.enter(Failed, errStoppedMoving)
	case Committing:
		r.enter(Unknown, errStoppedCommitting)
	default:
		return
	}
	if r.legacy() {
		r.Warning = fmt.Sprintf("recovered in memory; the version %d record is unchanged", r.Version)
	}
}

// newCredential keeps only the digest of what it returns.
func (r *record) newCredential() string {
	credential := digest.Random(credentialBytes)
	r.TokenDigest = digest.Sum([]byte(credential))
	return credential
}

// clipJSON clips s until it takes at most limit bytes inside a JSON string.
func clipJSON(s string, limit int) string {
	s = text.Clip(s, limit)
	for jsonSize(s) > limit {
		s = text.Clip(s, len(s)*3/4)
	}
	return s
}

func jsonSize(s string) int {
	quoted, _ := text.JSON(s) // a string always encodes
	return len(quoted) - len(`""`)
}
