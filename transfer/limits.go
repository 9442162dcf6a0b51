package transfer

import (
	"fmt"
	"time"
)

const (
	// MaxSize is the largest size that a task can state.
	MaxSize = 1 << 50

	maxActiveCeiling  = 1024
	maxRecordsCeiling = 65536
	maxDuration       = 10 * 365 * 24 * time.Hour // keeps sums of durations from overflowing
)

// Limits bound transfers. The tags are their keys in the mcp section.
type Limits struct {
	MaxFileBytes int64         `yaml:"max_file_bytes"`
	MaxActive    int           `yaml:"max_active_transfers"`
	MaxPerTarget int           `yaml:"max_transfers_per_target"`
	MaxReady     int           `yaml:"max_ready_transfers"`
	MaxRecords   int           `yaml:"max_transfer_records"`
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

// Validate returns a *LimitError for the first value out of range.
func (l Limits) Validate() error {
	for _, c := range []struct {
		key        string
		value, max int64
		maxKey     string
	}{
		{"max_file_bytes", l.MaxFileBytes, MaxSize, ""},
		{"max_active_transfers", int64(l.MaxActive), maxActiveCeiling, ""},
		{"max_transfers_per_target", int64(l.MaxPerTarget), int64(l.MaxActive), " (max_active_transfers)"},
		{"max_transfer_records", int64(l.MaxRecords), maxRecordsCeiling, ""},
		{"max_ready_transfers", int64(l.MaxReady), int64(l.MaxRecords), " (max_transfer_records)"},
	} {
		if c.value < 1 || c.value > c.max {
			return &LimitError{c.key, fmt.Sprintf("from 1 to %d%s, not %d", c.max, c.maxKey, c.value)}
		}
	}
	for _, d := range []struct {
		key   string
		value time.Duration
	}{
		{"transfer_start_window", l.StartWindow},
		{"stream_idle_timeout", l.Idle},
		{"transfer_timeout", l.Timeout},
		{"commit_timeout", l.Commit},
		{"transfer_retention", l.Retention},
	} {
		if d.value <= 0 || d.value > maxDuration {
			return &LimitError{d.key, fmt.Sprintf("a positive duration of at most ten years, not %v", d.value)}
		}
	}
	if life := l.StartWindow + l.Timeout + l.Commit; l.Retention <= life {
		return &LimitError{"transfer_retention", fmt.Sprintf("above %v, the sum of transfer_start_window, transfer_timeout and commit_timeout", life)}
	}
	return nil
}
