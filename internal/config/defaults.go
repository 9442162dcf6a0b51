package config

import (
	"strings"
	"time"

	"xops/mcp/front"
	"xops/store"
	"xops/transfer"
)

const (
	defaultKnownHosts  = "~/.ssh/known_hosts"
	defaultPort        = 22
	defaultToolTimeout = 5 * time.Minute
	defaultJobTimeout  = 24 * time.Hour
	defaultMaxJobs     = 256

	defaultChangeRetention = 7 * 24 * time.Hour
	defaultMaxChangeBytes  = 1 << 30
)

// defaults is the file that the user's own is laid over.
func defaults() file {
	return file{
		KnownHosts: []string{defaultKnownHosts},
		Guardrail: guardrailKeys{
			Enabled:         true,
			AuditLog:        "audit.log",
			AuditMaxBytes:   store.DefaultRotateBytes,
			OutputRetention: store.DefaultTextAge,
			MaxOutputBytes:  store.DefaultTextBytes,
		},
		MCP: mcpKeys{
			startKeys: startKeys{
				Transport: "stdio",
				StateDir:  "mcp-transfers",
				Options:   front.DefaultOptions(),
				Limits:    transfer.DefaultLimits(),
			},
			ToolTimeout: defaultToolTimeout,
			JobTimeout:  defaultJobTimeout,
			MaxJobs:     defaultMaxJobs,

			ChangeRetention: defaultChangeRetention,
			MaxChangeBytes:  defaultMaxChangeBytes,
		},
	}
}

// fitDefaults makes a default follow the keys that bound it, so that setting one
// of those alone is no error. A value from the file is never changed.
func (l *loader) fitDefaults() {
	limits := &l.MCP.Limits
	if !l.hasValue["mcp.max_transfers_per_target"] {
		limits.MaxPerTarget = min(limits.MaxPerTarget, limits.MaxActive)
	}
	if !l.hasValue["mcp.max_ready_transfers"] {
		limits.MaxReady = min(limits.MaxReady, limits.MaxRecords)
	}
	longestLife := limits.StartWindow + limits.Timeout + limits.Commit
	if !l.hasValue["mcp.transfer_retention"] && limits.Retention <= longestLife {
		limits.Retention += longestLife
	}
}

// Flags are the settings of the command line. Those that are set beat the file.
type Flags struct {
	Transport      string
	Listen         string
	PublicURL      string
	TokenFile      string
	TokenEnv       string
	StateDir       string
	AllowedHosts   []string
	AllowedOrigins []string
	ConsoleListen  string // --listen of `xops console`
}

func (l *loader) applyFlags(flags Flags) {
	keys := &l.MCP
	if flags.TokenFile != "" || flags.TokenEnv != "" {
		keys.tokenKeys = tokenKeys{} // either flag replaces both keys
	}
	override(l, "transport", &keys.Transport, flags.Transport)
	override(l, "listen", &keys.Listen, flags.Listen)
	override(l, "public_url", &keys.PublicURL, flags.PublicURL)
	override(l, "token_file", &keys.TokenFile, flags.TokenFile)
	override(l, "token_env", &keys.TokenEnv, flags.TokenEnv)
	override(l, "state_dir", &keys.StateDir, flags.StateDir)
	override(l, "allowed_hosts", &keys.AllowedHosts, flags.AllowedHosts)
	override(l, "allowed_origins", &keys.AllowedOrigins, flags.AllowedOrigins)
	if flags.ConsoleListen != "" {
		l.Console.Listen = flags.ConsoleListen
		l.flags["console.listen"] = "--listen"
	}
}

// override lays a flag over the key of its name under mcp. Errors then name the flag.
func override[T string | []string](l *loader, name string, setting *T, flag T) {
	if len(flag) == 0 {
		return
	}
	*setting = flag
	l.flags["mcp."+name] = "--" + strings.ReplaceAll(name, "_", "-")
}
