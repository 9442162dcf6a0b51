package files

import (
	"context"
	"fmt"
	"strings"

	"xops/internal/base/keyed"
	"xops/sshx"
	"xops/sshx/command"
)

// A Service keeps the SFTP channels and the path locks of one process.
type Service struct {
	pool      *sshx.Pool
	commands  *command.Runner
	options   Options
	waits     startWaits
	channels  channelCache
	spreading spreadCount
	pathLocks keyed.Mutex[string]
}

// Options say how writes to one path keep out of each other's way.
type Options struct {
	// LockDir is shared by all processes of the gateway. It is made at the first
	// write. Without it, a lock holds only within this process.
	LockDir string
	// Held returns an error if an upload whose outcome is unknown has locked the path.
	Held func(n *sshx.Node, path string) error
}

// NewService uses no network, and creates nothing.
func NewService(pool *sshx.Pool, commands *command.Runner, options Options) *Service {
	return &Service{pool: pool, commands: commands, options: options, waits: defaultStartWaits}
}

// Files reaches one node's files, as its account or as root. Every method
// connects when it must, and returns when its context ends.
type Files struct {
	service   *Service
	node      *sshx.Node
	sudo      bool
	onWarning func(string)
	tempID    string
}

// On uses no network, and needs no closing.
func (s *Service) On(n *sshx.Node, sudo bool) *Files {
	return &Files{service: s, node: n, sudo: sudo}
}

// WithWarnings returns Files whose Write and Copy tell report what a change that
// succeeded could not keep. They call it on the caller's goroutine.
func (f *Files) WithWarnings(report func(warning string)) *Files {
	reporting := *f
	reporting.onWarning = report
	return &reporting
}

// WithTempID returns Files whose Copy, Link, MakeDirWith and Restore stage at TempPath(path, id),
// so that what a cut leaves there can be found.
func (f *Files) WithTempID(id string) *Files {
	naming := *f
	naming.tempID = id
	return &naming
}

func (f *Files) warn(format string, args ...any) {
	if f.onWarning != nil {
		f.onWarning(fmt.Sprintf(format, args...))
	}
}

// Warm starts to open the channels that a file of this size will need. Several
// files that are announced so get the connections that one of their total size would.
func (f *Files) Warm(size int64) {
	if size > smallFile {
		set, release := f.holdChannels(true)
		set.lanes.expect(size)
		release()
	}
}

// Foresee opens at once all the connections that so many bytes of large files are
// sure to get, so that they log in while the work is being prepared.
func (f *Files) Foresee(bytes int64) {
	if bytes < hugeFile {
		return
	}
	set, release := f.holdChannels(true)
	go func() {
		defer release()
		set.lanes.foresee(bytes)
	}()
}

// CanReplace returns an error unless the server can replace a file in one step.
func (f *Files) CanReplace(ctx context.Context) error {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	if !r.client.offers(extRename) {
		return errNoReplace
	}
	return nil
}

// Extensions sorts those that safe writes use by whether the server offers them.
func (f *Files) Extensions(ctx context.Context) (has, lacks []string, err error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer r.release()
	for _, extension := range []string{extRename, extLink, extSync} {
		name, _, _ := strings.Cut(extension, "@")
		if r.client.offers(extension) {
			has = append(has, name)
		} else {
			lacks = append(lacks, name)
		}
	}
	return has, lacks, nil
}
