package fault

// Files on a node.
var (
	ConnectionLost   = newCode("connection_lost")
	FileChanged      = newCode("file_changed")
	FileExists       = newCode("file_exists")
	InvalidPath      = newCode("invalid_path")
	LockFailed       = newCode("lock_failed")
	NotAtomic        = newCode("not_atomic")
	NotDirectory     = newCode("not_directory")
	NotFound         = newCode("not_found")
	NotPrivate       = newCode("not_private")
	NotRegularFile   = newCode("not_regular_file")
	PathBusy         = newCode("path_busy")
	PermissionDenied = newCode("permission_denied")
	SameFile         = newCode("same_file")
	SFTPFailed       = newCode("sftp_failed")
	SFTPUnavailable  = newCode("sftp_unavailable")
	TooLarge         = newCode("too_large")
)
