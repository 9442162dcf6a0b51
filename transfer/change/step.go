package change

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
)

const (
	// MaxSteps is the most steps that a caller may give one change.
	MaxSteps = 100
	// MaxKeptFile and MaxKeptChange bound the old content that is kept.
	MaxKeptFile   = 16 << 20
	MaxKeptChange = 64 << 20

	// maxEditBytes bounds a file to edit, and the content that all changes together
	// begin to hold in memory.
	maxEditBytes = 32 << 20
	// smallFile is the size up to which content takes no share of that memory, and
	// stays in it during an approval.
	smallFile = 64 << 10
	// maxComparedBytes bounds what is read only to be compared or shown. Beyond it,
	// size and time have to tell whether a file has changed.
	maxComparedBytes = 1 << 20
	// filesAtOnce is how many files of a node are looked at or written together.
	filesAtOnce = 16
)

// A Step is one thing that a change does on a node.
type Step interface {
	// Action is its name in a form, a result and the journal.
	Action() string
	// Places are the paths that it reads or changes. The last is its main one.
	Places() []Place
	// Preview says what it will do, and changes nothing. An error refuses the change.
	Preview(ctx context.Context, v *View) (Preview, error)
	// Apply does it. It must first keep what it replaces, and record an Entry.
	Apply(ctx context.Context, w *Work) (Outcome, error)
}

// A Place is a path that a step names, and what the step does there.
type Place struct {
	Name   string
	Access policy.Access
	Follow bool   // a link as the last name
	Inside string // if Name is a directory, the entry in it that is meant
}

// Resolve finds where the place leads.
func (p Place) Resolve(ctx context.Context, remote *files.Files) (files.Location, error) {
	found, err := remote.Resolve(ctx, p.Name, p.Follow)
	switch {
	case err != nil || found.Info == nil:
		return found, err
	case found.IsDir() && p.Inside != "":
		return remote.Resolve(ctx, p.Name+"/"+p.Inside, p.Follow)
	case !found.IsDir() && strings.HasSuffix(p.Name, "/"):
		return found, fault.New(fault.NotDirectory, "%q ends in a slash but is a file or a link; leave the slash out", p.Name)
	}
	return found, nil
}

// ErrLeadsElsewhere refuses a place that no longer leads where it was approved.
func (p Place) ErrLeadsElsewhere(now, approved string) error {
	return fault.New(fault.PathChanged,
		"%q leads to %q, not to %q as approved, so nothing was done; call again with the path you mean", p.Name, now, approved)
}

// A Sighting is what the login account finds at a place before approval.
type Sighting struct {
	files.Location
	Rating policy.Rating
	// Told says that the node answered, and that the caller may learn the answer
	// unasked. Otherwise not even the path's existence may show before approval.
	Told bool
	// Readable says that the caller could also read the file, or list the tree, unasked.
	Readable bool
	// Private says that a new file here is for its owner alone.
	Private bool
	// RatedAsFile says that a removal was rated as that of one file, and not of a tree.
	RatedAsFile bool
	// Err is why the node showed nothing there, if the caller may be told that.
	Err error

	planned bool   // an earlier step decides what is here, or where the name leads
	awaited bool   // nothing is here yet, and an earlier command may make it
	content []byte // of a file; nil if it is not known
}

// A Preview is what a step will do on one node.
type Preview struct {
	Does      string   // one line, the same on all nodes where the step does the same
	Diff      string   // the node's text in it is masked
	Line      int      // where an edit starts
	Unchanged bool     // it is already true
	Unmasked  []string // the masks that it takes off
	// Version is what an approval depends on. A step from another package compares
	// it again in Apply.
	Version string

	Keep    int64  // bytes of old content
	KeepKey string // for a step from another package: equal where that content is
	Lost    string // why the step cannot be undone, if so
	Unseen  bool   // what it replaces could not be looked at
	// Private is the step's own, for its Apply.
	Private any

	expect  []State // the main place must be in one of these, if there are any
	result  *State  // what it makes of the main place, which another node that shares it may have done
	leaves  *trace  // what is at the main place afterwards; nil if that is not known
	allNew  bool    // the diff has only the new content
	wasRead bool    // the old content is what the caller could read unasked
}

// accepted are the states in which the step may find its main place. None mean any.
func (p Preview) accepted() []State {
	if p.expect == nil || p.result == nil {
		return p.expect
	}
	return append(slices.Clone(p.expect), *p.result)
}

// An Outcome is what a step did.
type Outcome struct {
	Unchanged bool
	Details   string // for the audit log: digests and counts, never content

	Path    string // with its links resolved
	Entries int    // files, links and directories that were copied or removed
	Line    int
	Size    int
	SHA256  string
}

// Check refuses a file step that could work on no node.
func Check(step Step) error {
	for _, place := range step.Places() {
		if err := files.CheckPath(place.Name); err != nil {
			return err
		}
	}
	switch step := step.(type) {
	case Edit:
		if step.OldText == "" || step.OldText == step.NewText {
			return fault.New(fault.InvalidArguments, "oldText must not be empty or equal to newText")
		}
	case Remove:
		return checkOwnName(step.Path)
	case Move:
		return checkOwnName(step.From)
	case Link:
		return cmp.Or(checkOwnName(step.Path), files.CheckPath(step.Target))
	}
	return nil
}
