// Package tree makes a path on a node hold what a source holds. It decides
// nothing: the gate says what may be looked at, and which changes are approved.
//
// [Scan] lists an [Origin], which is a local path, a path on a node, or a tar
// archive in either place, and gives a [Source] with a digest for each file.
// [Source.Compare] gives the [Plan] for one destination. Before approval both see
// only what their [Sight] allows. After it, [Source.Confirm] sees the rest, and
// [Source.Apply] compares again, has that plan admitted, and carries it out:
//
//	stage    all that is new is built in one private directory, checked and synced
//	commit   a last look, the renames, and only then deletions and attributes
//
// The staging directory has the same name each time, so a repeat after a cut
// finds what has arrived. Nothing is ever written below a link: a listing follows
// none, and in the staging directory links are made last.
//
// # Goroutines and locks
//
// All goroutines end with the call that started them. A Source is shared by the
// nodes of one sync, and only its cache changes, under cache.mu. Semaphores bound
// the memory of the whole process. They are taken in this order: listingRoom,
// cache.mu, streamRoom or readRoom, and then those of package files.
package tree
