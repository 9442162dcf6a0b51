package transfer

import (
	"context"
	"time"

	"xops/internal/base/fault"
)

// This file decides whether there is room for one more task, ready or running.
// All its functions need Tasks.mu.

// checkUsableLocked refuses any task while the service cannot keep its promises,
// and an upload to a path that is locked.
func (ts *Tasks) checkUsableLocked(s *spec) error {
	if err := context.Cause(ts.life.ctx); err != nil {
		return err
	}
	if ts.broken != nil {
		return ts.broken
	}
	if s.Direction != Upload {
		return nil
	}
	for _, t := range ts.byID {
		r := t.record()
		if r.Spec.Direction == Upload && r.inDoubt() && r.touchedBy(s.target(), s.RemotePath) {
			return r.lockError()
		}
	}
	return nil
}

// checkRoomToPrepareLocked checks that a request can become a task.
func (ts *Tasks) checkRoomToPrepareLocked(endpoint string, s *spec) error {
	if err := ts.checkUsableLocked(s); err != nil {
		return err
	}
	now := time.Now()
	ready := usage{}
	recorded := usage{}
	for _, t := range ts.byID {
		r := t.record()
		if r.State == Ready && !r.overdue(now) {
			ready[ts.ownerOf(r)]++
		}
		if !r.outlived(now) {
			recorded[ts.ownerOf(r)]++
		}
	}
	limits := ts.options.Limits
	if !ready.allows(endpoint, limits.MaxReady) {
		return fault.New(fault.TransferBusy, "%d tasks wait to start (mcp.max_ready_transfers); "+
			"run or cancel some, then repeat this call", ready.total())
	}
	if !recorded.allows(endpoint, limits.MaxRecords) {
		return fault.New(fault.TransferBusy, "%d tasks are on record (mcp.max_transfer_records); "+
			"wait for old ones to pass mcp.transfer_retention, or have an operator raise the limit", recorded.total())
	}
	return nil
}

// checkRoomToStartLocked checks that a ready task can run. A task has its slot,
// and an upload its destination, for as long as its state is a running one.
func (ts *Tasks) checkRoomToStartLocked(starting *task) error {
	const retry = "the task is still ready, so run it again when one has ended"
	own := starting.record()
	if err := ts.checkUsableLocked(&own.Spec); err != nil {
		return err
	}
	active := usage{}
	onTarget := usage{}
	for _, t := range ts.byID {
		r := t.record()
		if !r.State.Running() {
			continue
		}
		if r.Spec.sameDestination(&own.Spec) {
			return fault.New(fault.TransferBusy, "another upload to this path is running; %s", retry)
		}
		active[ts.ownerOf(r)]++
		if r.Spec.target() == own.Spec.target() {
			onTarget[ts.ownerOf(r)]++
		}
	}
	limits := ts.options.Limits
	if !active.allows(ts.ownerOf(own), limits.MaxActive) {
		return fault.New(fault.TransferBusy,
			"%d transfers are running (mcp.max_active_transfers); %s", active.total(), retry)
	}
	if !onTarget.allows(ts.ownerOf(own), limits.MaxPerTarget) {
		return fault.New(fault.TransferBusy,
			"%d transfers are running on this host and account (mcp.max_transfers_per_target); %s",
			onTarget.total(), retry)
	}
	return nil
}

// sameDestination holds whichever accounts the two uploads use.
func (s *spec) sameDestination(other *spec) bool {
	bothUploads := s.Direction == Upload && other.Direction == Upload
	return bothUploads && s.Host == other.Host && s.RemotePath == other.RemotePath
}
