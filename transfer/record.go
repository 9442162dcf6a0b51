package transfer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/store"
)

const (
	recordVersion = 3
	// reserve is the room that preparing leaves in a record: enough for every
	// later line with the longest error, warning and reasons.
	reserve = 32 << 10
	// MaxReason bounds an operator's reason, in bytes of JSON content.
	MaxReason  = 4096
	maxError   = 1536
	maxWarning = 512
)

// A record is a task as it is stored. Version 3 writes all of it as the first
// line, and its progress as each later one. Versions 1 and 2 are one object with
// the same keys, which we read and never write.
type record struct {
	Version         int       `json:"version"`
	ID              string    `json:"id"`
	OperationID     string    `json:"operationID"`
	Spec            spec      `json:"spec"`
	Grant           grant     `json:"grant"`
	CreatedAt       time.Time `json:"createdAt"`
	StartBefore     time.Time `json:"startBefore"`
	StatusExpiresAt time.Time `json:"statusExpiresAt"`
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
	Host          string    `json:"host"`     // host and port
	RemotePath    string    `json:"remotePath"`
	Size          int64     `json:"size"`
	SHA256        string    `json:"sha256,omitempty"`
	Overwrite     bool      `json:"overwrite"`
	SourceModTime int64     `json:"sourceModTime,omitempty"` // Unix nanoseconds
}

// A grant is who was allowed the task, how, and under which configuration.
type grant struct {
	Endpoint   string `json:"endpoint"`
	Binding    string `json:"binding"`
	Tool       string `json:"tool"`
	Client     string `json:"client,omitempty"`
	Risk       string `json:"risk,omitempty"`
	Decision   string `json:"decision,omitempty"`
	Route      string `json:"approvalRoute,omitempty"`
	ApprovedBy string `json:"approvedBy,omitempty"`
	ApprovalID string `json:"approvalID,omitempty"`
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

func (r *record) overdue(now time.Time) bool { return r.State == Ready && !now.Before(r.StartBefore) }

// outlived reports whether the task can be forgotten.
func (r *record) outlived(now time.Time) bool {
	return r.State.final() && !now.Before(r.StatusExpiresAt) && !r.inDoubt() && !r.CleanupPending
}

// sameDestination holds whichever accounts the two uploads use. Old records name
// no host, so theirs is known only together with the account.
func (s *spec) sameDestination(o *spec) bool {
	return s.Direction == Upload && o.Direction == Upload && s.RemotePath == o.RemotePath &&
		(s.TargetID == o.TargetID || s.Host != "" && s.Host == o.Host)
}

func (r *record) status() Status {
	return Status{
		ID: r.ID, OperationID: r.OperationID, Direction: r.Spec.Direction, NodeID: r.Spec.NodeID, RemotePath: r.Spec.RemotePath,
		State: r.State, Size: r.Spec.Size, Bytes: r.Bytes, SHA256: r.SHA256, Error: r.Error, Warning: r.Warning,
		CleanupPending: r.CleanupPending && r.State.final(), TempOwned: r.TempOwned, CancelRequested: r.CancelRequested, Resolved: r.Resolved,
		StartBefore: r.StartBefore.UTC(), StatusExpiresAt: r.StatusExpiresAt.UTC(), UpdatedAt: r.UpdatedAt.UTC(),
	}
}

// apply makes the change of state that e calls for, and notes its cause.
func (r *record) apply(e event, cause error) error {
	next, ok := machine[r.State][e]
	if !ok {
		return fmt.Errorf("the task is %s", r.State)
	}
	if r.State = next; cause != nil {
		r.Error = clipJSON(cause.Error(), maxError)
	}
	return nil
}

var restartCauses = map[State]error{
	Expired: errors.New("the service restarted before the transfer began; prepare a new task with a new requestID"),
	Failed:  errors.New("the service stopped during the transfer, and nothing on the node was replaced; prepare a new task with a new requestID"),
	Unknown: errors.New("the service stopped while committing, so the file may or may not be in place; " + unknownAdvice),
}

const unknownAdvice = "do not upload it again: an operator must check it with `xops mcp recover`"

// restart classifies a task that its service left unfinished.
func (r *record) restart() error {
	err := r.apply(onRestart, restartCauses[machine[r.State][onRestart]])
	if err == nil && r.legacy() {
		r.Warning = fmt.Sprintf("recovered in memory; the version %d record is unchanged", r.Version)
	}
	return err
}

// clipJSON clips s until it takes at most limit bytes inside a JSON string.
func clipJSON(s string, limit int) string {
	for s = text.Clip(s, limit); jsonSize(s) > limit; {
		s = text.Clip(s, len(s)*3/4)
	}
	return s
}

func jsonSize(s string) int {
	quoted, _ := text.JSON(s) // a string always encodes
	return len(quoted) - len(`""`)
}

// IsHex reports whether s is exactly that many lower-case hex digits.
func IsHex(s string, digits int) bool {
	return len(s) == digits && strings.Trim(s, "0123456789abcdef") == ""
}

// errIncomplete is a record cut short in its first line. Nobody was told of its task.
var errIncomplete = errors.New("the record was never completed")

func parseRecord(id string, data []byte) (*record, error) {
	const opening = `{"version":3,`
	// Some file systems show the part that a crash lost as zeros.
	if start := string(bytes.TrimRight(data, "\x00")); !strings.Contains(start, "\n") &&
		(strings.HasPrefix(start, opening) || strings.HasPrefix(opening, start)) {
		return nil, errIncomplete
	}
	r := new(record)
	if !bytes.HasPrefix(data, []byte(opening)) {
		return r, r.parseLegacy(id, data)
	}
	lines := store.Lines(data)
	if err := errors.Join(decodeLine(lines[0], r), r.check(id)); err != nil {
		return nil, fmt.Errorf("line 1: %w", err)
	}
	for i, line := range lines[1:] {
		before := r.State
		r.progress = progress{}
		err := errors.Join(decodeLine(line, &r.progress), r.check(id))
		if err == nil && !before.leadsTo(r.State) {
			err = fmt.Errorf("a task cannot go from %s to %s", before, r.State)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+2, err)
		}
	}
	return r, nil
}

func decodeLine(line []byte, v any) error {
	dec := json.NewDecoder(bytes.NewReader(line))
	dec.DisallowUnknownFields()
	err := dec.Decode(v)
	if err == nil && dec.InputOffset() != int64(len(line)) {
		err = errors.New("text follows the object")
	}
	return err
}

func (r *record) parseLegacy(id string, data []byte) error {
	var head struct{ Version int }
	if err := json.NewDecoder(bytes.NewReader(data)).Decode(&head); err != nil {
		return err
	}
	if head.Version != 1 && head.Version != 2 {
		return fmt.Errorf("this xops cannot read it as a version %d record", head.Version)
	}
	if err := json.Unmarshal(data, r); err != nil {
		return err
	}
	r.Grant = grant{Tool: "xops_prepare_" + string(r.Spec.Direction)} // unbound, whatever it says
	return r.check(id)
}

func (r *record) check(id string) error {
	_, known := machine[r.State]
	switch s := r.Spec; {
	case r.ID != id:
		return errors.New("its id is not its file's name")
	case !known:
		return fmt.Errorf("%q is not a state", text.Clip(string(r.State), 40))
	case s.Direction != Upload && s.Direction != Download, !path.IsAbs(s.RemotePath), !IsHex(s.TargetID, 64),
		s.Size < 0, s.Size > MaxSize, r.Bytes < 0, r.StatusExpiresAt.IsZero():
		return errors.New("its direction, path, target, size or times are invalid")
	}
	return nil
}

// IsID reports whether s has the form of a task's ID.
func IsID(s string) bool { return IsHex(s, 32) }
