package transfer

import (
	"errors"
	"io/fs"
	"strings"
	"sync"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/store"
)

// Locks tells any process of the gateway which remote paths are locked by an
// upload whose outcome is unknown. It only reads the state directory.
//
// A check lists the directory and reads the records that are new to it. Of the
// others it reads only those that could lock the path in question.
type Locks struct {
	dir stateDir

	mu sync.Mutex
	// known has the records that were read before, by ID. It has nil for one
	// that can never lock anything again.
	known map[string]*record
}

// NewLocks touches no file. The directory need not exist.
func NewLocks(stateDir string) *Locks {
	return &Locks{dir: newStateDir(stateDir)}
}

// Held returns an error if changing path would spoil what an operator needs to
// settle an upload. It fills files.Options.Held, so the caller has the path's
// lock. An upload keeps that lock until its outcome is on record, so a commit
// that is still on record by now was cut short.
func (l *Locks) Held(n *sshx.Node, path string) error {
	return l.check(target{machine: n.Machine(), account: n.TargetID()}, path, func() bool { return true })
}

// heldNow is Held for a caller without the path's lock, to whom a commit on
// record may be one that the service is still making.
func (l *Locks) heldNow(on target, path string) error {
	return l.check(on, path, func() bool { return !store.Held(l.dir.lockPath()) })
}

func (l *Locks) check(on target, path string, commitWasCutShort func() bool) error {
	records, err := l.uploadsAt(on, path)
	if err != nil {
		return fault.New(fault.TransferUnavailable, "cannot tell whether an upload has locked %q: %w; %s",
			path, err, unreadableAdvice)
	}
	for _, r := range records {
		if r.inDoubt() || r.State == Committing && commitWasCutShort() {
			return r.lockError()
		}
	}
	return nil
}

// uploadsAt returns the unsettled uploads that a change to path would touch, as
// they are on disk now.
func (l *Locks) uploadsAt(on target, path string) ([]*record, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ids, err := l.dir.taskIDs()
	if err != nil {
		return nil, err
	}
	var found []*record
	known := make(map[string]*record, len(ids))
	for _, id := range ids {
		r, wasRead := l.known[id]
		if !wasRead || r != nil && r.touchedBy(on, path) {
			r, err = l.readUnsettled(id)
			if errors.Is(err, errIncomplete) || errors.Is(err, fs.ErrNotExist) {
				continue // the service is creating it, or has just removed it
			}
			if err != nil {
				return nil, err
			}
		}
		known[id] = r
		if r != nil && r.touchedBy(on, path) {
			found = append(found, r)
		}
	}
	l.known = known
	return found, nil
}

// readUnsettled returns nil for a download, and for an upload whose outcome is known.
func (l *Locks) readUnsettled(id string) (*record, error) {
	r, err := l.dir.read(id)
	if err != nil {
		return nil, err
	}
	if r.Spec.Direction != Upload || r.State.final() && !r.inDoubt() {
		return nil, nil
	}
	return r, nil
}

// touchedBy reports whether a path is an upload's destination, its temporary
// file, or a directory above them.
func (r *record) touchedBy(on target, path string) bool {
	destination := r.Spec.RemotePath
	above := strings.HasPrefix(destination, strings.TrimSuffix(path, "/")+"/")
	if path != destination && path != r.tempPath() && !above {
		return false
	}
	return r.Spec.mayBeOn(on)
}

// mayBeOn reports whether the transfer's machine may be the target's, whichever the
// accounts. Older records say less of their machine, and so match more.
func (s *spec) mayBeOn(on target) bool {
	if s.Host == "" { // versions 1 and 2 name it only together with the account
		return s.TargetID == on.account
	}
	// Earlier releases left the jump hosts out.
	address, _, _ := strings.Cut(on.machine, " ")
	return s.Host == on.machine || s.Host == address
}

func (r *record) lockError() error {
	return fault.New(fault.TransferConflict,
		"%q is locked, because the outcome of upload %s to it is unknown; "+
			"use another name, or ask an operator to settle that task with `xops mcp recover`",
		r.Spec.RemotePath, r.ID)
}
