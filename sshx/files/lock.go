package files

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/store"
)

const maxLockWait = 2 * time.Minute

// Lock waits until no other call of the gateway is changing any of the resolved
// paths on this machine, under any account. The caller holds it from its last
// look at a path to the end of its change: no other method takes it.
// Calling unlock a second time does nothing.
func (f *Files) Lock(ctx context.Context, resolvedPaths ...string) (unlock func(), err error) {
	var releases []func()
	unlock = sync.OnceFunc(func() {
		for _, release := range releases {
			release()
		}
	})
	// All callers take paths in one order, so that none waits for its own waiter.
	for _, name := range slices.Compact(slices.Sorted(slices.Values(resolvedPaths))) {
		release, err := f.lockPath(ctx, name)
		if err != nil {
			unlock()
			return nil, err
		}
		releases = append(releases, release)
	}
	// Only under the lock is it certain that no upload is about to become unknown.
	if err := f.checkNotHeld(resolvedPaths); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func (f *Files) checkNotHeld(resolvedPaths []string) error {
	held := f.service.options.Held
	if held == nil {
		return nil
	}
	for _, name := range resolvedPaths {
		if err := held(f.node, name); err != nil {
			return err
		}
	}
	return nil
}

// lockPath queues behind this process's calls, and then behind other processes.
func (f *Files) lockPath(ctx context.Context, name string) (unlock func(), err error) {
	busy := fault.New(fault.PathBusy, "another call has been changing %q for %v; try again when it has ended",
		name, maxLockWait)
	ctx, cancel := context.WithTimeoutCause(ctx, maxLockWait, busy)
	defer cancel()

	key := digest.Of(f.node.Machine(), name)
	unlockProcess, err := f.service.pathLocks.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	dir := f.service.options.LockDir
	if dir == "" {
		return unlockProcess, nil
	}
	file, err := awaitLockFile(ctx, filepath.Join(dir, key))
	if err != nil {
		unlockProcess()
		return nil, err
	}
	return func() {
		removeLockFile(file)
		unlockProcess()
	}, nil
}

func awaitLockFile(ctx context.Context, name string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return nil, errLockFailed(err)
	}
	for {
		file, err := store.LockContext(ctx, name)
		if err != nil {
			return nil, firstError(context.Cause(ctx), errLockFailed(err))
		}
		if stillNamed(file) {
			return file, nil
		}
		file.Close() // its last holder removed it while we waited
	}
}

func errLockFailed(cause error) error {
	return fault.New(fault.LockFailed, "nothing was changed, because the gateway cannot lock the path (%v); "+
		"an operator must make that directory writable", cause)
}

func stillNamed(file *os.File) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(file.Name())
	return err == nil && os.SameFile(opened, named)
}

// removeLockFile releases the lock and leaves no file behind.
func removeLockFile(file *os.File) {
	if runtime.GOOS == "windows" {
		// Windows removes no file that is open, ours or the next holder's.
		file.Close()
		os.Remove(file.Name())
		return
	}
	os.Remove(file.Name())
	file.Close()
}
