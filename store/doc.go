// Package store keeps what must outlive a crash. A write that has returned is
// on disk, and a torn last line is the only damage tolerated.
//
// [Records] is a directory with one small append-only file for each task or
// approval. It has no lock of its own: its callers use [Lock] or [TryLock],
// which exclude other processes too.
//
// A [Journal] is a longer file of that kind, for a job. Its lock is on the file
// itself, and says which process may append to it.
//
// [Audit] appends to the audit log, in which each line holds the hash of the one
// before (chain.go). Any number of processes may share a log. They take turns
// through the file LOG.lock, in which each also notes the last line that it
// wrote, so that the chain goes on when logrotate has taken the log away. The
// log and its rotated files are its parts (parts.go); [ReadAudit] and
// [VerifyAudit] read them all, and take no lock.
//
// [Kept] holds what does not fit a record, each file under its digest. [Key]
// keeps one random key that all processes share.
//
// Two kinds of goroutine outlive a call: the one in which [LockContext] waits for
// the kernel, and the sweep of the texts that are kept beside the log. An audit
// line is written by a goroutine that called [Audit.Write].
package store
