// Package clientsetup writes the lines with which a user adds XOps to an AI client.
// `xops init` and the demo print them, and the tests of real clients run them.
package clientsetup

import (
	"fmt"
	"strings"

	"xops/internal/base/shellquote"
	"xops/internal/base/text"
)

const antigravity = "# Antigravity: under mcpServers in ~/.gemini/config/mcp_config.json"

// Stdio is for a client that starts the command itself.
func Stdio(argv ...string) string {
	// Strings always encode.
	program, _ := text.JSON(argv[0])
	args, _ := text.JSON(argv[1:])
	return indent(`claude mcp add --scope user xops -- %[1]s
codex mcp add xops -- %[1]s
gemini mcp add --scope user xops %[2]s -- %[3]s
%[4]s
#   "xops": {"command": %[5]s, "args": %[6]s}
`, shellquote.Quote(argv...), shellquote.Quote(argv[0]), shellquote.Quote(argv[1:]...), antigravity, program, args)
}

// HTTP is for a running service. The single quotes keep the token out of the
// clients' files; they read it from the environment when they connect.
func HTTP(url, tokenFile string) string {
	return withToken(url, `"$(cat `+shellquote.Quote(tokenFile)+`)"`)
}

// Person is HTTP for somebody who is handed a token, and has no file with it.
func Person(url string) string { return withToken(url, "THE_TOKEN") }

// withToken takes the token as a word of the shell.
func withToken(url, token string) string {
	return indent(`export XOPS_MCP_TOKEN=%[2]s
claude mcp add --scope user --transport http xops %[1]s --header 'Authorization: Bearer ${XOPS_MCP_TOKEN}'
codex mcp add xops --url %[1]s --bearer-token-env-var XOPS_MCP_TOKEN
gemini mcp add --scope user --transport http xops %[1]s --header 'Authorization: Bearer ${XOPS_MCP_TOKEN}'
%[3]s
#   "xops": {"serverUrl": %[4]q, "headers": {"Authorization": "Bearer THE_TOKEN"}}
`, shellquote.Quote(url), token, antigravity, url)
}

// indent formats a block of lines, and sets it in by two spaces.
func indent(format string, args ...any) string {
	var block strings.Builder
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		block.WriteString("  " + line)
	}
	return block.String()
}
