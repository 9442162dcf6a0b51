package transfer

import (
	"fmt"
	"time"
)

// MaxSize is the largest size that a task can state.
const MaxSize = 1 << 50

// Limits bound transfers. The tags are their keys in the mcp section and their
// ceilings, for the configuration's reader, which also keeps them positive.
type Limits struct {
	MaxFileBytes int64         `yaml:"max_file_bytes" max:"1125899906842624"`
	MaxActive    int           `yaml:"max_active_transfers" max:"1024"`
	MaxPerTarget int           `yaml:"max_transfers_per_target" max:"1024"`
	MaxReady     int           `yaml:"max_ready_transfers" max:"65536"`
	MaxRecords   int           `yaml:"max_transfer_records" max:"65536"`
	StartWindow  time.Duration `yaml:"transfer_start_window"`
	Idle         time.Duration `yaml:"stream_idle_timeout"`
	Timeout      time.Duration `yaml:"transfer_timeout"`
	Commit       time.Duration `yaml:"commit_timeout"`
	Retention    time.Duration `yaml:"transfer_retention"`
}

// DefaultLimits returns the documented defaults.
func DefaultLimits() Limits {
	return Limits{
		MaxFileBytes: 10 << 30,
		MaxActive:    4,
		MaxPerTarget: 2,
		MaxReady:     256,
		MaxRecords:   4096,
		StartWindow:  5 * time.Minute,
		Idle:         time.Minute,
		Timeout:      2 * time.Hour,
		Commit:       30 * time.Second,
		Retention:    24 * time.Hour,
	}
}

// A LimitError names the configuration key whose value is not allowed.
type LimitError struct{ Key, Allowed string }

func (e *LimitError) Error() string { return e.Key + " must be " + e.Allowed }

// Validate returns a *LimitError for the first value that does not fit the others.
func (l Limits) Validate() error {
	switch life := l.StartWindow + l.Timeout + l.Commit; {
	case l.MaxPerTarget > l.MaxActive:
		return &LimitError{"max_transfers_per_target", fmt.Sprintf("from 1 to %d (max_active_transfers), not %d", l.MaxActive, l.MaxPerTarget)}
	case l.MaxReady > l.MaxRecords:
		return &LimitError{"max_ready_transfers", fmt.Sprintf("from 1 to %d (max_transfer_records), not %d", l.MaxRecords, l.MaxReady)}
	case l.Retention <= life:
		return &LimitError{"transfer_retention", fmt.Sprintf("above %v, the sum of transfer_start_window, transfer_timeout and commit_timeout", life)}
	}
	return nil
}
