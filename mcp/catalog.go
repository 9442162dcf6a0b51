package mcp

import (
	"bytes"
	"encoding/json"
	"sync"
)

// cacheHints tell a modern client how it may keep a result.
type cacheHints struct {
	TTLMillis  int    `json:"ttlMs,omitempty"`
	CacheScope string `json:"cacheScope,omitempty"`
}

// cacheForAMinute is private because another token may see other tools.
var cacheForAMinute = cacheHints{TTLMillis: 60_000, CacheScope: "private"}

type serverCapabilities struct {
	Tools toolsCapability `json:"tools"`
}

type toolsCapability struct {
	ListChanged bool `json:"listChanged,omitempty"`
}

type initializeResult struct {
	ProtocolVersion string             `json:"protocolVersion"`
	Capabilities    serverCapabilities `json:"capabilities"`
	ServerInfo      json.RawMessage    `json:"serverInfo"`
	Instructions    string             `json:"instructions"`
}

type discoverResult struct {
	ResultType        string             `json:"resultType"`
	SupportedVersions []string           `json:"supportedVersions"`
	Capabilities      serverCapabilities `json:"capabilities"`
	Instructions      string             `json:"instructions"`
	cacheHints
	Meta serverMeta `json:"_meta"`
}

// A listResult has only Tools in the legacy era.
type listResult struct {
	ResultType string        `json:"resultType,omitempty"`
	Tools      []toolListing `json:"tools"`
	cacheHints
	Meta serverMeta `json:"_meta,omitzero"`
}

// describeLegacy promises no notice of a changed list, since no stream would carry one.
func (s *Server) describeLegacy(version string) initializeResult {
	return initializeResult{ProtocolVersion: version, ServerInfo: s.serverInfo, Instructions: *s.instructions.Load()}
}

func (s *Server) describeModern() discoverResult {
	return discoverResult{
		ResultType:        resultComplete,
		SupportedVersions: offeredVersions,
		Capabilities:      serverCapabilities{Tools: toolsCapability{ListChanged: true}},
		Instructions:      *s.instructions.Load(),
		cacheHints:        cacheForAMinute,
		Meta:              serverMeta{ServerInfo: s.serverInfo},
	}
}

// A catalog is one set of tools. It never changes once it is in service.
type catalog struct {
	tools    map[string]*Tool
	replaced chan struct{} // closed when a list that differs takes its place

	// The results of tools/list, each encoded on its first use.
	modernList, legacyList, oldestList func() json.RawMessage
}

func (s *Server) newCatalog(tools []*Tool) *catalog {
	byName := map[string]*Tool{}
	annotated := []toolListing{}
	plain := []toolListing{}
	for _, tool := range tools {
		byName[tool.listing.Name] = tool
		listing := tool.listing
		annotated = append(annotated, listing)
		listing.Annotations = nil
		plain = append(plain, listing)
	}
	return &catalog{
		tools:    byName,
		replaced: make(chan struct{}),
		modernList: encodeOnce(listResult{
			ResultType: resultComplete,
			Tools:      annotated,
			cacheHints: cacheForAMinute,
			Meta:       serverMeta{ServerInfo: s.serverInfo},
		}),
		legacyList: encodeOnce(listResult{Tools: annotated}),
		oldestList: encodeOnce(listResult{Tools: plain}),
	}
}

func encodeOnce(list listResult) func() json.RawMessage {
	return sync.OnceValue(func() json.RawMessage { return encode(list) })
}

func (c *catalog) listFor(version string) json.RawMessage {
	switch version {
	case modernVersion:
		return c.modernList()
	case oldestVersion:
		return c.oldestList()
	}
	return c.legacyList()
}

// SetTools replaces the tools, and tells subscribers if their list has changed.
func (s *Server) SetTools(tools []*Tool) {
	next := s.newCatalog(tools)

	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.catalog.Load()
	if bytes.Equal(old.modernList(), next.modernList()) {
		next.replaced = old.replaced
		s.catalog.Store(next)
		return
	}
	s.catalog.Store(next)
	close(old.replaced)
}

// Stops reports whether m is one call of a tool that has [Hints.Stops].
func (s *Server) Stops(m *Message) bool {
	tool := s.catalog.Load().tools[m.toolName]
	return m.method == "tools/call" && tool != nil && tool.stops
}
