// Package interop tests XOps against the official Go SDK for MCP. It is a module
// of its own, so that the SDK is no dependency of the binary.
package interop
