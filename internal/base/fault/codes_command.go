package fault

// Starting a command.
var (
	ExecRefused      = newCode("exec_refused")
	InvalidCommand   = newCode("invalid_command")
	InvalidCwd       = newCode("invalid_cwd")
	InvalidExecution = newCode("invalid_execution")
	ProbeFailed      = newCode("probe_failed")
	ShellUnknown     = newCode("shell_unknown")
	SudoFailed       = newCode("sudo_failed")
	SudoUnavailable  = newCode("sudo_unavailable")
)
