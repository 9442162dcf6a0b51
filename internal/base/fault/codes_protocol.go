package fault

// The HTTP door.
var (
	AuthenticationRequired = newCode("authentication_required")
	BodyAdmissionLimit     = newCode("body_admission_limit")
	ControlLimit           = newCode("control_limit")
	HostOrOriginDenied     = newCode("host_or_origin_denied")
	InvalidMCPBody         = newCode("invalid_mcp_body")
	MCPBodyLimit           = newCode("mcp_body_limit")
	MethodNotAllowed       = newCode("method_not_allowed")
	RequestLimit           = newCode("request_limit")
	Unhealthy              = newCode("unhealthy")
)
