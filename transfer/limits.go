package transfer

import (
	"fmt"
	"time"

	"xops/internal/base/fault"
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

// Validate returns a *fault.BadSetting for the first value that does not fit the others.
func (l Limits) Validate() error {
	longestLife := l.StartWindow + l.Timeout + l.Commit
	switch {
	case l.MaxPerTarget > l.MaxActive:
		return badLimit("max_transfers_per_target",
			"must be from 1 to %d (max_active_transfers), not %d", l.MaxActive, l.MaxPerTarget)
	case l.MaxReady > l.MaxRecords:
		return badLimit("max_ready_transfers",
			"must be from 1 to %d (max_transfer_records), not %d", l.MaxRecords, l.MaxReady)
	case l.Retention <= longestLife:
		return badLimit("transfer_retention",
			"must be above %v, the sum of transfer_start_window, transfer_timeout and commit_timeout", longestLife)
	}
	return nil
}

func badLimit(key, format string, args ...any) error {
	return &fault.BadSetting{Key: []string{"mcp", key}, Problem: fmt.Sprintf(format, args...)}
}

func (l Limits) checkSize(size int64) error {
	if size < 0 || size > l.MaxFileBytes {
		return fault.New(fault.FileTooLarge,
			"%d bytes is not from 0 to mcp.max_file_bytes (%d); split the file, or have an operator raise the limit",
			size, l.MaxFileBytes)
	}
	return nil
}

// A usage counts, by endpoint, the tasks that take up places under one limit.
type usage map[string]int

func (u usage) total() int {
	total := 0
	for _, count := range u {
		total += count
	}
	return total
}

// allows reports whether an endpoint may have one more place. A limit that has
// been reached refuses only those endpoints that have an equal share of it. So no
// endpoint can shut out another, and none ever has more than the limit.
func (u usage) allows(endpoint string, limit int) bool {
	if u.total() < limit || u[endpoint] == 0 {
		return true
	}
	return u[endpoint] < limit/len(u)
}
