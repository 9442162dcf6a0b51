package config

import (
	"reflect"
	"time"

	"xops/mcp/front"
	"xops/transfer"
)

// These types are the file as written. docs/configuration.md explains each
// key, and the comment on decoder explains the tags.

type file struct {
	SchemaVersion  int                     `yaml:"schema_version" min:"2" max:"2"`
	KnownHosts     []string                `yaml:"known_hosts" one:"true"`
	AgentSocket    string                  `yaml:"agent_socket"`
	PasswordPrompt string                  `yaml:"password_prompt_pattern"`
	Hosts          map[string]hostKeys     `yaml:"hosts"`
	Identities     map[string]identityKeys `yaml:"identities"`
	Nodes          map[string]nodeKeys     `yaml:"nodes"`
	Execution      executionKeys           `yaml:"execution"`
	Credential     credentialKeys          `yaml:"credential"`
	Guardrail      guardrailKeys           `yaml:"guardrail"`
	MCP            mcpKeys                 `yaml:"mcp"`
	Endpoints      map[string]endpointKeys `yaml:"endpoints"`
	Console        consoleKeys             `yaml:"console"`
}

type hostKeys struct {
	Address          string   `yaml:"address"`
	Port             int      `yaml:"port" min:"0" max:"65535"`
	Alias            []string `yaml:"alias"`
	KnownHosts       []string `yaml:"known_hosts" one:"true"`
	HostKeyAlias     string   `yaml:"host_key_alias"`
	LegacyAlgorithms *bool    `yaml:"legacy_algorithms"`
}

type identityKeys struct {
	User           string    `yaml:"user"`
	AuthType       string    `yaml:"auth_type" enum:"key,password,agent,auto"`
	KeyPaths       []string  `yaml:"key_path" one:"true"`
	IdentitiesOnly *bool     `yaml:"identities_only"`
	KeyFingerprint string    `yaml:"key_fingerprint"`
	CertPath       string    `yaml:"cert_path"`
	AgentSocket    string    `yaml:"agent_socket"`
	Password       secretRef `yaml:"login_password_ref"`
	Passphrase     secretRef `yaml:"passphrase_ref"`
}

type nodeKeys struct {
	HostRef     string `yaml:"host_ref"`
	IdentityRef string `yaml:"identity_ref"`
	hostKeys
	identityKeys
	Tags              []string      `yaml:"tags"`
	ProxyJump         string        `yaml:"proxy_jump"`
	ProxyCommand      string        `yaml:"proxy_command"`
	SudoMode          string        `yaml:"sudo_mode"`
	PrivilegePassword secretRef     `yaml:"privilege_password_ref"`
	PasswordPrompt    string        `yaml:"password_prompt_pattern"`
	SFTPServer        string        `yaml:"sftp_server"`
	Execution         executionKeys `yaml:"execution"`
}

type executionKeys struct {
	Interpreter string `yaml:"interpreter"`
	Dialect     string `yaml:"launch_dialect"`
	Login       *bool  `yaml:"login"`
}

type secretRef struct {
	Store string `yaml:"store_id"`
	Item  string `yaml:"item_id"`
}

type credentialKeys struct {
	DefaultStore     string               `yaml:"default_store"`
	RememberPrompted string               `yaml:"remember_prompted" enum:"always,ask,never" inert:"true"`
	Stores           map[string]storeKeys `yaml:"stores"`
}

type storeKeys struct {
	Type           string        `yaml:"type" enum:"helper,pass,env,directory,encrypted-file,system,none"`
	Command        string        `yaml:"command"`
	Args           []string      `yaml:"args"`
	Prefix         string        `yaml:"prefix"`
	Path           string        `yaml:"path"`
	Timeout        time.Duration `yaml:"timeout" min:"0"`
	CacheTTL       time.Duration `yaml:"cache_ttl" min:"0"`
	ReadOnly       bool          `yaml:"read_only" inert:"true"`
	NonInteractive bool          `yaml:"non_interactive" inert:"true"`
	Unlock         string        `yaml:"unlock" inert:"true"`
	KeyFile        string        `yaml:"key_file" inert:"true"`
	UnlockIdleTTL  time.Duration `yaml:"unlock_idle_ttl" min:"0" inert:"true"`
	PromptTimeout  time.Duration `yaml:"prompt_timeout" min:"0" inert:"true"`
	UnlockTimeout  time.Duration `yaml:"unlock_timeout" min:"0" inert:"true"`
}

type guardrailKeys struct {
	Enabled         bool                `yaml:"enabled"`
	AuditLog        string              `yaml:"audit_log"`
	AuditMaxBytes   int64               `yaml:"audit_max_bytes" min:"4096"`
	OutputRetention time.Duration       `yaml:"output_retention"`
	MaxOutputBytes  int64               `yaml:"max_output_bytes" min:"1048576"`
	Fallback        string              `yaml:"no_elicit_fallback" enum:"deny,downgrade,allow"`
	BlockedPatterns []string            `yaml:"blocked_patterns"`
	ProtectedPaths  []string            `yaml:"protected_paths"`
	Nodes           map[string]ruleKeys `yaml:"nodes"`
	ruleKeys
}

// ruleKeys hold globally and per node.
type ruleKeys struct {
	Threshold       string   `yaml:"approval_threshold" enum:"safe,moderate,dangerous"`
	Approver        string   `yaml:"approver" enum:"client,operator"`
	AllowedCommands []string `yaml:"allowed_commands"`
	ProvenReads     string   `yaml:"proven_reads" enum:"allow,ask"`
	RootReads       string   `yaml:"root_reads" enum:"allow,ask"`
	ProbeTargets    []string `yaml:"probe_targets"`
	MaskSecrets     *bool    `yaml:"mask_secrets"`
	MaskPatterns    []string `yaml:"mask_patterns"`
}

type tokenKeys struct {
	TokenFile string `yaml:"token_file"`
	TokenEnv  string `yaml:"token_env"`
}

type endpointKeys struct {
	Packages    []string            `yaml:"packages" enum:"ssh,files,transfer,ssh:write,files:write,transfer:write,change:write"`
	Include     map[string][]string `yaml:"include"`
	Exclude     map[string][]string `yaml:"exclude"`
	Nodes       []string            `yaml:"nodes"`
	Auth        string              `yaml:"auth" enum:"bearer,none"`
	AllowRemote bool                `yaml:"allow_remote"`
	tokenKeys
}

type mcpKeys struct {
	startKeys
	tokenKeys
	LocalRoots      []string      `yaml:"local_roots"`
	ToolTimeout     time.Duration `yaml:"tool_timeout"`
	JobTimeout      time.Duration `yaml:"job_timeout"`
	MaxJobs         int           `yaml:"max_jobs" max:"65536"`
	ChangeRetention time.Duration `yaml:"change_retention"`
	MaxChangeBytes  int64         `yaml:"max_change_bytes"`
	SessionTimeout  time.Duration `yaml:"session_timeout" inert:"true"`
	MaxSessions     int           `yaml:"max_sessions" max:"1024" inert:"true"`
}

// startKeys are read once; a reload does not change them.
type startKeys struct {
	Transport string `yaml:"transport" enum:"stdio,http"`
	StateDir  string `yaml:"state_dir"`
	front.Options
	transfer.Limits
}

// A namedField is a struct's field with its key in the file.
type namedField struct {
	name string
	reflect.StructField
}

// keysOf lists the keys of a struct, those of embedded ones included.
func keysOf(t reflect.Type) []namedField {
	var keys []namedField
	for _, f := range reflect.VisibleFields(t) {
		if name := f.Tag.Get("yaml"); name != "" {
			keys = append(keys, namedField{name: name, StructField: f})
		}
	}
	return keys
}
