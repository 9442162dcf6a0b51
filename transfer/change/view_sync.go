package change

import (
	"slices"

	"xops/policy"
	"xops/sshx/files"
)

// These are for a step whose paths lie below its place.

// SyncAction is the Action of such a step. It may take as long as a job, since it moves whole trees.
const SyncAction = "sync"

// MayTell reports whether the caller could list a resolved path unasked, or read it.
func (v *View) MayTell(path string, access policy.Access) bool {
	seen := v.previewer.plan.outlook.Judge(Place{Name: path, Access: access}, files.Location{Named: path, Path: path}, nil)
	return v.previewer.Reach != Blind && seen.Told && (access == policy.List || seen.Readable)
}

// Touches reports whether an earlier step changes a resolved path, or one above or below it.
func (v *View) Touches(path string) bool {
	return slices.ContainsFunc(v.previewer.traces, func(left trace) bool {
		_, isBelow := below(path, left.path)
		_, isAbove := below(left.path, path)
		return isBelow || isAbove
	})
}
