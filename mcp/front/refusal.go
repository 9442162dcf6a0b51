package front

import (
	"net/http"

	"xops/internal/base/fault"
)

// A refusal is a reply of the door itself: one line of plain text.
type refusal struct {
	status int
	code   fault.Code
	advice string // the cause and the next move
}

func newRefusal(status int, code fault.Code, advice string) *refusal {
	return &refusal{status: status, code: code, advice: advice}
}

func (r *refusal) line() []byte { return []byte(r.code.String() + ": " + r.advice + "\n") }

var (
	errStopping = newRefusal(http.StatusServiceUnavailable, fault.ServiceStopping,
		"nothing ran; try again when the service is back")
	errHost = newRefusal(http.StatusMisdirectedRequest, fault.HostOrOriginDenied,
		"the Host header is not this service's; use its public_url, or add the name to allowed_hosts")
	errOrigin = newRefusal(http.StatusForbidden, fault.HostOrOriginDenied,
		"the Origin is not allowed; add it to allowed_origins or cors")
	errRemote = newRefusal(http.StatusMisdirectedRequest, fault.HostOrOriginDenied,
		"an endpoint without a token takes only a loopback Host; give it a token, or set allow_remote")
	errPath = newRefusal(http.StatusNotFound, fault.NotFound,
		"no endpoint has this path; check the URL")
	errToken = newRefusal(http.StatusUnauthorized, fault.AuthenticationRequired,
		"send this endpoint's token, once, as Authorization: Bearer TOKEN")
	errMethod = newRefusal(http.StatusMethodNotAllowed, fault.MethodNotAllowed,
		"see the Allow header")

	errContentType = newRefusal(http.StatusUnsupportedMediaType, fault.InvalidMCPBody,
		"send Content-Type: application/json")
	errShortBody = newRefusal(http.StatusBadRequest, fault.InvalidMCPBody,
		"the body was cut short; nothing ran, so send it again")
	errSlowBody = newRefusal(http.StatusRequestTimeout, fault.InvalidMCPBody,
		"the body took longer than body_timeout; nothing ran, so send it again")
	errBodyTooLarge = newRefusal(http.StatusRequestEntityTooLarge, fault.MCPBodyLimit,
		"the body is over max_body_bytes; send less, or use a file transfer")

	errTooManyBodies = newRefusal(http.StatusTooManyRequests, fault.BodyAdmissionLimit,
		"too many bodies are being read; nothing ran, so try again shortly")
	errTooManyBytes = newRefusal(http.StatusTooManyRequests, fault.RequestLimit,
		"too many large calls are open; nothing ran, so send it again when one has ended")
	errTooManyRequests = newRefusal(http.StatusTooManyRequests, fault.RequestLimit,
		"too many requests are open; nothing ran, so try again shortly")
	errTooManyControls = newRefusal(http.StatusTooManyRequests, fault.ControlLimit,
		"too many replies and notifications are open; try again shortly")
)
