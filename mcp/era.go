package mcp

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/strictjson"
	"xops/internal/base/text"
)

// In the modern era each request says who sends it. In the legacy era, which is
// the three revisions of 2025, initialize says so once.
const (
	modernVersion = "2026-07-28"
	batchVersion  = "2025-03-26" // alone has batches, and alone has no forms
)

var (
	versions       = []string{modernVersion, "2025-11-25", "2025-06-18", batchVersion}
	legacyVersions = versions[1:]
	logLevels      = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}
)

const maxClientName = 96

// A peer is what a client said of itself. None of it is verified.
type peer struct {
	version string // empty until it is known
	client  string
	forms   bool
}

func (p peer) modern() bool { return p.version == modernVersion }

func newPeer(version string, capabilities, info strictjson.Value) (peer, *rpcError) {
	var elicitation, form, url, name, release strictjson.Value
	for _, err := range []error{
		capabilities.Pick([]string{"elicitation"}, &elicitation),
		elicitation.Pick([]string{"form", "url"}, &form, &url),
		info.Pick([]string{"name", "version"}, &name, &release),
	} {
		if err != nil {
			return peer{}, malformed(codeInvalidParams, "%v", err)
		}
	}
	return peer{
		version: version,
		client:  clientName(strings.TrimSpace(name.Text() + " " + release.Text())),
		forms:   version != batchVersion && elicitation.IsObject() && (form.IsObject() || url.IsNull()),
	}, nil
}

func clientName(s string) string {
	return text.Clip(text.Visible(text.Clip(s, maxClientName)), maxClientName)
}

// sessionID spells out the peer, so that there is no table of sessions to fill
// or to lose in a restart. A client that forges one only lies about itself. The
// random part keeps its forms and cancellations apart from other clients'.
func (p peer) sessionID() string {
	forms := "plain"
	if p.forms {
		forms = "forms"
	}
	return strings.Join([]string{digest.Random(16), p.version, forms, base64.RawURLEncoding.EncodeToString([]byte(p.client))}, ".")
}

func parseSessionID(id string) (peer, bool) {
	parts := strings.SplitN(id, ".", 4)
	if len(parts) != 4 || len(parts[0]) != 32 || len(id) > maxIDBytes || !slices.Contains(legacyVersions, parts[1]) {
		return peer{}, false
	}
	client, err := base64.RawURLEncoding.DecodeString(parts[3])
	return peer{parts[1], clientName(string(client)), parts[2] == "forms"}, err == nil
}

// identify chooses the era of a request and returns its sender.
func (l *link) identify(m *Message) (peer, *rpcError) {
	stated := l.header.Get("Mcp-Protocol-Version")
	switch {
	case m.meta.protocolVersion != nil:
		return l.identifyModern(m)
	case m.method == "initialize":
		version := m.params.protocolVersion.Text()
		if !slices.Contains(legacyVersions, version) {
			version = legacyVersions[0]
		}
		return newPeer(version, m.params.capabilities, m.params.clientInfo)
	case m.method == "server/discover", m.method == "subscriptions/listen", stated == modernVersion:
		return peer{}, errNoEnvelope
	case stated != "" && !slices.Contains(legacyVersions, stated):
		return peer{}, badVersion(stated)
	case l.peer.version != "", m.method == "ping" && l.header == nil:
		return l.peer, nil
	case l.header == nil:
		return peer{}, malformed(codeInvalidParams, "send initialize first, or the _meta of revision %s", modernVersion)
	}
	// Claiming a session that is none of ours makes the client initialize again.
	return peer{}, &rpcError{Code: codeInvalidRequest, Message: "unknown session; send initialize again", status: http.StatusNotFound}
}

var errNoEnvelope = malformed(codeInvalidParams, "params._meta needs %sprotocolVersion and %[1]sclientCapabilities", metaPrefix)

// identifyModern checks in the order that the specification's tests expect.
func (l *link) identifyModern(m *Message) (peer, *rpcError) {
	version := m.meta.protocolVersion.Text()
	if !m.meta.protocolVersion.IsString() || !m.meta.capabilities.IsObject() {
		return peer{}, errNoEnvelope
	}
	if m.meta.logLevel != nil && !slices.Contains(logLevels, m.meta.logLevel.Text()) {
		return peer{}, malformed(codeInvalidParams, "logLevel must be one of %s", strings.Join(logLevels, ", "))
	}
	if l.header != nil {
		mirrored := [][2]string{{"Mcp-Protocol-Version", version}, {"Mcp-Method", m.method}, {"Mcp-Name", m.params.name.Text()}}
		if m.method != "tools/call" {
			mirrored = mirrored[:2]
		}
		for _, pair := range mirrored {
			if values := l.header[pair[0]]; len(values) != 1 || headerText(pair[0], values[0]) != pair[1] {
				return peer{}, malformed(codeHeaderMismatch, "send the header %s once, with the value %q as in the body", pair[0], shown(pair[1]))
			}
		}
	}
	if version != modernVersion {
		return peer{}, badVersion(version)
	}
	return newPeer(version, m.meta.capabilities, m.meta.clientInfo)
}

// headerText undoes the wrapping that a name gets if a header cannot carry it.
func headerText(header, value string) string {
	inner, opened := strings.CutPrefix(value, "=?base64?")
	inner, closed := strings.CutSuffix(inner, "?=")
	if header != "Mcp-Name" || !opened || !closed {
		return value
	}
	decoded, err := base64.StdEncoding.Strict().DecodeString(inner)
	if err != nil {
		return ""
	}
	return string(decoded)
}

func badVersion(requested string) *rpcError {
	e := malformed(codeBadVersion, "protocol version %q is not supported here; use %s, or initialize with one of %s",
		shown(requested), modernVersion, strings.Join(legacyVersions, ", "))
	e.Data = struct {
		Supported []string `json:"supported"`
		Requested string   `json:"requested"`
	}{versions, text.Clip(requested, 64)}
	return e
}
