package store

import (
	"errors"
	"time"

	"xops/internal/base/text"
)

const (
	auditVersion  = 1
	maxAuditLine  = 2 << 20
	maxAuditError = 4 << 10
)

// An Entry is one line of the audit log. Write sets Version and Time.
type Entry struct {
	Version    int       `json:"v"`
	Time       time.Time `json:"ts"`
	OpID       string    `json:"op_id"`
	Tool       string    `json:"tool"`
	Endpoint   string    `json:"endpoint,omitempty"`
	Person     string    `json:"person,omitempty"`
	Client     string    `json:"client,omitempty"`
	Node       string    `json:"node,omitempty"`
	Nodes      []string  `json:"nodes,omitempty"`
	Command    string    `json:"command,omitempty"`
	Paths      []string  `json:"paths,omitempty"`
	Sudo       bool      `json:"sudo"`
	RunAs      string    `json:"run_as,omitempty"`
	Risk       string    `json:"risk,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	Effect     string    `json:"effect,omitempty"`
	Decision   string    `json:"decision,omitempty"`
	Outcome    string    `json:"outcome"`
	ApprovalID string    `json:"approval_id,omitempty"`
	ApprovedBy string    `json:"approved_by,omitempty"`
	Route      string    `json:"approval_route,omitempty"`
	ExitCode   *int      `json:"exit_code,omitempty"`
	Signal     string    `json:"signal,omitempty"`
	DurationMS *int64    `json:"duration_ms,omitempty"`
	Error      string    `json:"error,omitempty"`
	Details    string    `json:"details,omitempty"`
	Binding    string    `json:"binding,omitempty"`

	// These are the digests of what is kept beside the log: see [Audit.Keep].
	Diff   string `json:"diff_sha256,omitempty"`
	Output string `json:"output_sha256,omitempty"`
}

// encodeEntry returns the JSON object that seal makes into a line.
func encodeEntry(e Entry) ([]byte, error) {
	e.Version = auditVersion
	e.Time = time.Now().UTC()
	e.Error = text.Clip(e.Error, maxAuditError)
	body, err := text.JSON(e)
	if err != nil {
		return nil, err
	}
	if len(body) > maxAuditLine-maxSeal {
		return nil, errors.New("the audit line would exceed 2 MiB")
	}
	return body, nil
}
