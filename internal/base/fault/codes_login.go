package fault

// Finding a node and logging in to it.
var (
	CredentialUnavailable = newCode("credential_unavailable")
	HostKeyChanged        = newCode("host_key_changed")
	HostKeyRevoked        = newCode("host_key_revoked")
	HostKeyUnknown        = newCode("host_key_unknown")
	LoginFailed           = newCode("login_failed")
	NodeAmbiguous         = newCode("node_ambiguous")
	NodeBusy              = newCode("node_busy")
	NodeChanged           = newCode("node_changed")
	NodeNotFound          = newCode("node_not_found")
	NodeUnreachable       = newCode("node_unreachable")
	SessionRefused        = newCode("session_refused")
)
