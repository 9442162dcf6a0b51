package mcp

import (
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/strictjson"
	"xops/internal/base/text"
)

const (
	modernVersion       = "2026-07-28"
	newestLegacyVersion = "2025-11-25"
	firstFormsVersion   = "2025-06-18"
	// batchVersion is the only revision with batches.
	batchVersion = "2025-03-26"
	// oldestVersion has no annotations, structured content or progress messages.
	oldestVersion = "2024-11-05"
)

var (
	// offeredVersions leave out oldestVersion, since it defines another HTTP transport.
	offeredVersions = []string{modernVersion, newestLegacyVersion, firstFormsVersion, batchVersion}
	legacyVersions  = []string{newestLegacyVersion, firstFormsVersion, batchVersion, oldestVersion}

	logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}
)

const (
	headerVersion = "Mcp-Protocol-Version"
	headerSession = "Mcp-Session-Id"
	headerMethod  = "Mcp-Method"
	headerName    = "Mcp-Name"
)

const (
	maxClientName      = 96
	sessionRandomBytes = 16
)

// A clientProfile is what a client said of itself. None of it is verified.
type clientProfile struct {
	version  string // empty until it is known
	name     string
	hasForms bool
}

func (p clientProfile) modern() bool { return p.version == modernVersion }

func newClientProfile(version string, capabilities, clientInfo strictjson.Value) (clientProfile, *rpcError) {
	declared := capabilities.Members()
	modes := declared["elicitation"].Members()
	info := clientInfo.Members()
	err := errors.Join(
		declared.CheckSpelling("elicitation"),
		modes.CheckSpelling("form", "url"),
		info.CheckSpelling("name", "version"),
	)
	if err != nil {
		return clientProfile{}, malformed(codeInvalidParams, "%v", err)
	}
	// Elicitation that names no mode means forms. Revisions are dates, and compare as text.
	declaresForms := declared["elicitation"].IsObject() && (modes["form"].IsObject() || modes["url"].IsNull())
	return clientProfile{
		version:  version,
		name:     printableName(strings.TrimSpace(info["name"].Text() + " " + info["version"].Text())),
		hasForms: declaresForms && version >= firstFormsVersion,
	}, nil
}

func printableName(name string) string {
	visible := text.Visible(text.Clip(name, maxClientName))
	return text.Clip(visible, maxClientName) // the escapes may have made it longer
}

// sessionID spells out the profile, so that there is no table of sessions to fill
// or to lose in a restart. A client that forges one only lies about itself. The
// random part keeps its forms and cancellations apart from other clients'.
func (p clientProfile) sessionID() string {
	forms := "plain"
	if p.hasForms {
		forms = "forms"
	}
	name := base64.RawURLEncoding.EncodeToString([]byte(p.name))
	return strings.Join([]string{digest.Random(sessionRandomBytes), p.version, forms, name}, ".")
}

// parseSessionID returns the zero profile for an ID that is none of ours.
func parseSessionID(id string) clientProfile {
	parts := strings.SplitN(id, ".", 4)
	if len(id) > maxIDBytes || len(parts) != 4 {
		return clientProfile{}
	}
	randomHex, version, forms, encodedName := parts[0], parts[1], parts[2], parts[3]
	name, err := base64.RawURLEncoding.DecodeString(encodedName)
	if err != nil || len(randomHex) != 2*sessionRandomBytes || !slices.Contains(legacyVersions, version) {
		return clientProfile{}
	}
	return clientProfile{version: version, name: printableName(string(name)), hasForms: forms == "forms"}
}

var (
	errNoModernMeta = malformed(codeInvalidParams, "params._meta needs %s and %s", metaVersion, metaCapabilities)

	errNotInitialized = malformed(codeInvalidParams, "send initialize first, or the _meta of revision %s", modernVersion)

	// The status 404 makes a client initialize again.
	errUnknownSession = &rpcError{
		Code:    codeInvalidRequest,
		Message: "unknown session; send initialize again",
		status:  http.StatusNotFound,
	}
)

// identify chooses the era of a request and returns the profile of its sender.
func (conn *clientConn) identify(m *Message) (clientProfile, *rpcError) {
	stated := conn.header.Get(headerVersion)
	switch {
	case m.meta[metaVersion] != nil:
		return conn.identifyModern(m)
	case m.method == "initialize":
		version := m.params["protocolVersion"].Text()
		if !slices.Contains(legacyVersions, version) {
			version = newestLegacyVersion
		}
		return newClientProfile(version, m.params["capabilities"], m.params["clientInfo"])
	case m.method == "server/discover", m.method == "subscriptions/listen", stated == modernVersion:
		return clientProfile{}, errNoModernMeta
	case stated != "" && !slices.Contains(legacyVersions, stated):
		return clientProfile{}, badVersion(stated)
	case conn.profile.version != "":
		return conn.profile, nil
	case conn.isHTTP():
		return clientProfile{}, errUnknownSession
	case m.method == "ping": // allowed ahead of initialize
		return clientProfile{}, nil
	}
	return clientProfile{}, errNotInitialized
}

// identifyModern checks in the order that the specification's tests expect.
func (conn *clientConn) identifyModern(m *Message) (clientProfile, *rpcError) {
	if !m.meta[metaVersion].IsString() || !m.meta[metaCapabilities].IsObject() {
		return clientProfile{}, errNoModernMeta
	}
	if level := m.meta[metaLogLevel]; level != nil && !slices.Contains(logLevels, level.Text()) {
		return clientProfile{}, malformed(codeInvalidParams, "logLevel must be one of %s", strings.Join(logLevels, ", "))
	}
	if conn.isHTTP() {
		if err := checkHeaders(conn.header, m); err != nil {
			return clientProfile{}, err
		}
	}
	if version := m.meta[metaVersion].Text(); version != modernVersion {
		return clientProfile{}, badVersion(version)
	}
	return newClientProfile(modernVersion, m.meta[metaCapabilities], m.meta[metaClientInfo])
}

// checkHeaders wants the headers by which a proxy may route to agree with the body.
func checkHeaders(header http.Header, m *Message) *rpcError {
	if err := checkHeader(header, headerVersion, m.meta[metaVersion].Text()); err != nil {
		return err
	}
	if err := checkHeader(header, headerMethod, m.method); err != nil {
		return err
	}
	if m.method == "tools/call" {
		return checkHeader(header, headerName, m.toolName)
	}
	return nil
}

func checkHeader(header http.Header, name, want string) *rpcError {
	values := header[name]
	if len(values) == 1 && headerText(name, values[0]) == want {
		return nil
	}
	return malformed(codeHeaderMismatch, "send the header %s once, with the value %q as in the body", name, shown(want))
}

// headerText undoes the wrapping that a tool's name gets if a header cannot carry it.
func headerText(name, value string) string {
	inner, opened := strings.CutPrefix(value, "=?base64?")
	inner, closed := strings.CutSuffix(inner, "?=")
	if name != headerName || !opened || !closed {
		return value
	}
	decoded, err := base64.StdEncoding.Strict().DecodeString(inner)
	if err != nil {
		return ""
	}
	return string(decoded)
}

func badVersion(requested string) *rpcError {
	err := malformed(codeBadVersion, "protocol version %q is not supported here; use %s, or initialize with one of %s",
		shown(requested), modernVersion, strings.Join(legacyVersions, ", "))
	err.Data = &versionMismatch{Supported: offeredVersions, Requested: text.Clip(requested, maxShown)}
	return err
}
